"""The picture of a call: a line for each rank, with its messages and the critical path."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from simcore.engine import Spans
from simcore.explanation import Explanation
from sweeper.reporting.figures import literal
from sweeper.reporting.wording import time_text

_WORKING, _WAITING, _MESSAGE, _CRITICAL = "#0072B2", "#E4E7ED", "#55595F", "#D55E00"
_MESSAGES_DRAWN = 2000  # More would hide the ranks.
_SHAPES_AS_VECTORS = 5000


def timeline_figure(title: str, explanations: Mapping[str, Explanation], ranks: int) -> Figure:
    """One below the other, on one axis of time."""
    height = min(max(0.11 * ranks, 1.5), 3.6) + 0.5
    figure = Figure((9, height * len(explanations) + 0.9), layout="constrained")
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
