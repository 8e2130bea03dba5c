"""A call's timeline, with a line for each rank: as a picture, and in Chrome's trace event format for Perfetto."""

import heapq
import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from simcore.engine import Spans, Timeline, Transfers
from simcore.explanation import Explanation
from sweeper.reporting.figures import ShownFigure, literal
from sweeper.reporting.styles import time_text

_WORKING, _WAITING, _MESSAGE, _CRITICAL = "#0072B2", "#E4E7ED", "#55595F", "#D55E00"
_MESSAGES_DRAWN = 2000  # More would hide the ranks.
_SHAPES_AS_VECTORS = 5000
# A thread's place and name, then the slice's name, start, end and arguments.
_Slice = tuple[tuple[int, ...], str, str, float, float, dict[str, Any]]


def timeline_figure(title: str, explanations: Mapping[str, Explanation], ranks: int) -> Figure:
    """One below the other, on one axis of time."""
    height = min(max(0.11 * ranks, 1.5), 3.6) + 0.5
    figure = ShownFigure((9, height * len(explanations) + 0.9), layout="constrained")
    figure.suptitle(literal(title), fontsize=11, fontweight="bold")
    column = figure.subplots(len(explanations), sharex=True, squeeze=False)[:, 0]
    for axes, (label, explanation) in zip(column, explanations.items(), strict=True):
        axes.set_title(literal(f"{label}: {time_text(explanation.seconds)}"), loc="left", fontsize=10)
        _draw(axes, explanation, ranks)
    column[-1].set_xlim(0, 1.01 * max(explanation.seconds for explanation in explanations.values()) or 1e-6)
    column[-1].xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: time_text(seconds)))
    keys = [
        Patch(color=_WORKING, label="local work"),
        Patch(color=_WAITING, label="waiting"),
        Line2D([], [], color=_MESSAGE, linewidth=0.6, label="message"),
        Line2D([], [], color=_CRITICAL, linewidth=2, label="critical path"),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False, fontsize=9)
    return figure


def _draw(axes: Axes, explanation: Explanation, ranks: int) -> None:
    timeline, messages = explanation.timeline, explanation.timeline.messages
    half = 0.36 if ranks <= 64 else 0.5
    _bars(axes, timeline.waiting, half, _WAITING)
    _bars(axes, timeline.working, half, _WORKING)
    lines = np.stack([messages.start, messages.src, messages.end, messages.dst], axis=-1).reshape(-1, 2, 2)
    if len(lines) > _MESSAGES_DRAWN:
        # At random, as every nth could be one step of each rank.
        lines = lines[np.random.default_rng(0).choice(len(lines), _MESSAGES_DRAWN, replace=False)]
        axes.set_title(f"{_MESSAGES_DRAWN:,} of {len(messages):,} messages drawn", loc="right", fontsize=8)
    alpha = min(0.7, 9 / math.sqrt(len(lines) or 1))
    axes.add_collection(LineCollection(list(lines), colors=_MESSAGE, linewidths=0.5, alpha=alpha))
    path = [
        [(leg.start, leg.rank), (leg.end, leg.rank if leg.message is None else messages.dst[leg.message])]
        for leg in timeline.critical_path
    ]
    axes.add_collection(LineCollection(path, colors=_CRITICAL, linewidths=2, capstyle="round", zorder=3))
    # The path changes ranks where a message waited for its receiver, or a sender for its message.
    jumps = [(before[1], after[0]) for before, after in itertools.pairwise(path) if before[1][1] != after[0][1]]
    axes.add_collection(LineCollection(jumps, colors=_CRITICAL, linewidths=0.8, linestyles=":", zorder=3))
    axes.set_ylim(ranks - 0.4, -0.6)
    axes.set_ylabel("rank", fontsize=9)
    axes.yaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 4, 8], min_n_ticks=1))
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)


def _bars(axes: Axes, spans: Spans, half: float, colour: str) -> None:
    x = np.stack([spans.start, spans.end, spans.end, spans.start], axis=-1)
    y = spans.rank[:, None] + half * np.array([-1, -1, 1, 1])
    many = len(x) > _SHAPES_AS_VECTORS
    # As a list, Matplotlib would close each polygon in a loop.
    corners: Any = np.stack([x, y], axis=-1)
    axes.add_collection(PolyCollection(corners, facecolors=colour, linewidths=0, rasterized=many))


def chrome_trace(explanations: Mapping[str, Explanation], hosts: Sequence[str]) -> str:
    """A process is an algorithm. Its threads are its critical path, then each rank and the messages that it sends."""
    events: list[dict[str, Any]] = []
    tid = len(explanations)  # Perfetto takes a thread with a process's number for that process.
    for pid, (label, explanation) in enumerate(explanations.items(), 1):
        events.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": label}})
        current = None
        for place, thread, name, start, end, arguments in sorted(
            _slices(explanation.timeline, hosts), key=itemgetter(0, 3, 4)
        ):
            if place != current:
                current, tid = place, tid + 1
                for key, value in (("name", thread), ("sort_index", tid)):
                    events.append({"ph": "M", "name": f"thread_{key}", "pid": pid, "tid": tid, "args": {key: value}})
            # Perfetto counts whole nanoseconds, and rounding must not make neighbours overlap.
            first, last = round(start * 1e9), round(end * 1e9)
            times = {"ts": first / 1000, "dur": (last - first) / 1000}
            events.append({"ph": "X", "name": name, "pid": pid, "tid": tid, **times, "args": arguments})
    return json.dumps({"displayTimeUnit": "ns", "traceEvents": events}, separators=(",", ":")) + "\n"


def _slices(timeline: Timeline, hosts: Sequence[str]) -> Iterator[_Slice]:
    messages = timeline.messages
    for rank, start, end, message in timeline.critical_path:
        name = f"local work on {rank}" if message is None else f"{rank} to {messages.dst[message]}"
        yield (-1,), "critical path", name, start, end, {} if message is None else _arguments(messages, message)
    for name, spans in (("local work", timeline.working), ("waiting", timeline.waiting)):
        columns = (column.tolist() for column in (spans.rank, spans.strand, spans.start, spans.end))
        for rank, strand, start, end in zip(*columns, strict=True):
            thread = f"rank {rank} on {hosts[rank]}" + (f", strand {strand}" if strand else "")
            yield (rank, 0, strand), thread, name, start, end, {}
    # The slices of a thread must not overlap, so a rank has as many for its messages as are ever under way at once.
    threads: list[list[tuple[float, int]]] = [[] for _ in hosts]
    for at in np.argsort(messages.start, kind="stable").tolist():
        rank, start, end = int(messages.src[at]), float(messages.start[at]), float(messages.end[at])
        busy = threads[rank]
        number = heapq.heappop(busy)[1] if busy and busy[0][0] <= start else len(busy)
        heapq.heappush(busy, (end, number))
        yield (rank, 1, number), f"rank {rank} sends", f"to {messages.dst[at]}", start, end, _arguments(messages, at)


def _arguments(messages: Transfers, at: int) -> dict[str, Any]:
    parts = {
        f"{name}_us": round(float(getattr(messages, name)[at]) * 1e6, 4)
        for name in ("latency", "transfer", "contention")
    }
    return {"src": int(messages.src[at]), "dst": int(messages.dst[at]), "bytes": int(messages.nbytes[at]), **parts}
