"""Wording that keeps a message short, however many lines or ranks it concerns."""

SHOWN = 8


def and_more(count: int) -> str:
    """Ends a warning that names the first of `count` lines."""
    return f" ({count:,} such lines)" if count > 1 else ""


def stuck_ranks(first: list[str], total: int) -> str:
    """Ends the message of a deadlock, given a line for each of the first SHOWN ranks."""
    rest = [f"and {total - SHOWN:,} more ranks"] if total > SHOWN else []
    return "".join(f"\n  {line}" for line in first + rest)
