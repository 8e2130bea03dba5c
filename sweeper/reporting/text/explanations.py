"""Explanations as text for people."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from simcore.arrays import Ints
from simcore.explanation import Explanation
from simcore.units import format_size, format_time
from sweeper.execution.series import Series
from sweeper.inputs.wording import count, memory
from sweeper.reporting.text.layout import columns, heading, wrapped

_PARTS = ("latency", "transfer", "contention", "local_work")
_LINKS_SHOWN = 3
_NO_SHARE = " " * len(" 100%")


def call_text(series: Series, size: int) -> str:
    call = series.collective + ("" if series.collective == "barrier" else f" of {format_size(size)}")
    where = f"{count(series.nodes, 'node')} of {Path(series.platform.name).name}"
    return f"{call} on {where}, {count(series.ranks_per_node, 'rank')} per node"


def explanations_text(title: str, explanations: Mapping[str, Explanation], hosts: Ints) -> str:
    """A column for each algorithm."""
    letters = dict(zip(explanations, "AB", strict=False))
    keys = [
        wrapped(f"{letters[label]}  {label}" + ("" if why.runs == label else f", which runs {why.runs}"), hanging="   ")
        for label, why in explanations.items()
    ]
    figures = [_figures(why, hosts) for why in explanations.values()]
    rows = [
        ["", *(letter + _NO_SHARE for letter in letters.values())],
        *([row[0][0], *(text for _, text in row)] for row in zip(*figures, strict=True)),
    ]
    parts = [heading(wrapped(title)), "\n".join(keys), columns(rows, right=(1, 2))]
    parts += [_links(letters[label], why) for label, why in explanations.items() if why.busiest_links]
    parts += [wrapped(f"{label} is invalid here: {why.fault}.") for label, why in explanations.items() if why.fault]
    if len(explanations) == 2:
        parts.append(wrapped(_verdict(explanations)))
    return "\n\n".join(parts)


def _figures(why: Explanation, hosts: Ints) -> list[tuple[str, str]]:
    messages = why.timeline.messages
    between = hosts[messages.src] != hosts[messages.dst]
    shares = [
        (f"  {name.replace('_', ' ')}", f"{format_time(part := getattr(why, name))} {part / (why.seconds or 1):4.0%}")
        for name in _PARTS
    ]
    critical = sum(leg.message is not None for leg in why.timeline.critical_path)
    others = [
        ("lower bound", format_time(why.lower_bound)),
        ("time / lower bound", f"{why.seconds / why.lower_bound:,.2f}x" if why.lower_bound else "-"),
        ("messages", f"{len(messages):,}"),
        ("  between nodes", f"{between.sum():,}"),
        ("  most from one rank", f"{np.bincount(messages.src).max(initial=0):,}"),
        ("  on the critical path", f"{critical:,}"),
        ("bytes", _bytes(messages.nbytes.sum(dtype=float))),
        ("  between nodes", _bytes(messages.nbytes[between].sum(dtype=float))),
        ("  most from one rank", _bytes(np.bincount(messages.src, messages.nbytes).max(initial=0))),
    ]
    time = ("time (the critical path)", format_time(why.seconds) + _NO_SHARE)
    return [time, *shares, *((name, text + _NO_SHARE) for name, text in others)]


def _bytes(nbytes: float) -> str:
    return f"{nbytes:,.0f} B" if nbytes < 100_000 else memory(nbytes)


def _links(letter: str, why: Explanation) -> str:
    lines = [heading(f"Busiest links of {letter}")]
    for link in why.busiest_links[:_LINKS_SHOWN]:
        load = f"{_bytes(link.nbytes)} in {count(link.messages, 'message')}"
        lines.append(f"  {link.busy:4.0%} busy  {link.name}")
        lines.append(wrapped(f"{load} from {_ranks(link.senders)} to {_ranks(link.receivers)}", " " * 13))
    return "\n".join(lines)


def _ranks(ranks: list[int]) -> str:
    if len(ranks) == 1:
        return f"rank {ranks[0]}"
    return f"ranks {ranks[0]}..{ranks[-1]}" if ranks[-1] - ranks[0] < len(ranks) else count(len(ranks), "rank")


def _verdict(explanations: Mapping[str, Explanation]) -> str:
    (winner, fast), (loser, slow) = sorted(explanations.items(), key=lambda pair: pair[1].seconds)
    if slow.seconds <= fast.seconds * (1 + 1e-9):
        return "Both take the same time."
    saved = {name: getattr(slow, name) - getattr(fast, name) for name in _PARTS}
    most = max(saved, key=saved.__getitem__)
    return (
        f"{winner} takes {format_time(slow.seconds - fast.seconds)} less than {loser} "
        f"({1 - fast.seconds / slow.seconds:.1%}). "
        f"It saves most in {most.replace('_', ' ')}: {format_time(saved[most])}."
    )
