"""What the summary of a sweep and the report say about the cells that were not timed by events."""

from collections.abc import Iterable

from simcore.arrays import Ints
from simcore.status import Method, Status
from sweeper.inputs.wording import count


def rounds_note(methods: Iterable[Ints]) -> str:
    """From each group's methods. Empty if no cell was timed by rounds."""
    whole, sampled = 0, 0
    for method in methods:
        whole += int((method == Method.ROUNDS).sum())
        sampled += int((method == Method.SAMPLED).sum())
    part = f", {sampled:,} of them on a sample" if sampled else ""
    return f"{count(whole + sampled, 'cell')} timed by rounds{part}." if whole + sampled else ""


def unsure_note(statuses: Iterable[Ints]) -> str:
    """From each group's statuses. Empty if no cell is unsure."""
    if not (cells := sum(int((status == Status.UNSURE).sum()) for status in statuses)):
        return ""
    return f"{count(cells, 'cell')} unsure. Such a time cannot win and makes no rule; accuracy=exact gives a sure one."
