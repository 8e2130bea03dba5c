"""The plot of a fit against its data."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from simcore.arrays import Floats
from simcore.units import format_size
from sweeper.calibration.calibrate import Comparison
from sweeper.reporting.figures import rendered
from sweeper.reporting.wording import time_text

_BAND = 1.2
_COLOURS = [colormaps["tab20"](at) for at in (*range(0, 20, 2), *range(1, 20, 2))]


def image(comparisons: Sequence[Comparison], form: str) -> bytes:
    """A panel for each kind of measurement."""
    page = Figure(figsize=(5.2 * len(comparisons), 4.6), layout="constrained")
    for axes, comparison in zip(page.subplots(1, len(comparisons), squeeze=False)[0], comparisons, strict=True):
        if curve := comparison.curve:
            edges = [max(size - step, 1) for size in curve.switches for step in (0, 1)]
            sizes = np.union1d(np.geomspace(1, comparison.sizes[-1], 300), edges)
            against_size(axes, (comparison.sizes, comparison.measured), (sizes, curve(sizes)), curve.switches)
        else:
            groups = [row.collective for row in comparison.rows]
            against_measured(axes, comparison.measured, comparison.fitted, groups)
            if comparison.unseen.size:
                unseen = comparison.measured[comparison.held_out], comparison.unseen
                axes.plot(*unseen, "k+", markersize=5, markeredgewidth=0.6, label="while held out")
        axes.set_title(comparison.title.capitalize())
        axes.legend(fontsize="small", frameon=False, loc="upper left")
    return rendered(page, form)


def against_size(
    axes: Axes, measured: tuple[Floats, Floats], fitted: tuple[Floats, Floats], switches: Sequence[int]
) -> None:
    """`measured` and `fitted` are each sizes and times."""
    axes.loglog(np.maximum(measured[0], 1), measured[1], "o", markersize=3, alpha=0.7, label="measured")
    axes.plot(*fitted, color="black", linewidth=1, label="fitted")
    for at, size in enumerate(switches):
        axes.axvline(size, color="grey", linewidth=0.6, linestyle=":", label=None if at else "protocol switch")
    size_axis(axes, "message size")
    _time_axis(axes.yaxis, "one-way time")


def against_measured(axes: Axes, measured: Floats, predicted: Floats, groups: Sequence[str]) -> None:
    ends = np.array([min(measured.min(), predicted.min()) / 1.5, max(measured.max(), predicted.max()) * 1.5])
    axes.fill_between(ends, ends / _BAND, ends * _BAND, color="grey", alpha=0.25, linewidth=0, label="within 20 %")
    for colour, group in zip(_COLOURS, sorted(set(groups)), strict=False):
        own = np.array(groups) == group
        axes.loglog(measured[own], predicted[own], "o", markersize=3.5, alpha=0.8, color=colour, label=group)
    _time_axis(axes.xaxis, "measured")
    _time_axis(axes.yaxis, "simulated")


def size_axis(axes: Axes, text: str) -> None:
    axes.set_xlabel(text)
    axes.xaxis.set_major_locator(LogLocator(32))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda size, _: format_size(round(size))))
    axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)


def _time_axis(axis: Axis, text: str) -> None:
    axis.set_label_text(text)
    axis.set_major_formatter(FuncFormatter(lambda seconds, _: time_text(seconds)))
    axis.set_minor_formatter(NullFormatter())
