"""A fitted platform as the API returns it, and the plot of a fit against its measurements."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from simcore.arrays import Floats
from simcore.errors import InputError
from simcore.network import Platform, with_settings
from simcore.network.load import described
from simcore.units import format_size
from sweeper.calibration.findings import Calibration
from sweeper.reporting.figures import ShownFigure
from sweeper.reporting.styles import time_text
from sweeper.reporting.text.layout import Printable, paragraphs

_BAND = 1.2
_COLOURS = [colormaps["tab20"](at) for at in (*range(0, 20, 2), *range(1, 20, 2))]
_CELL = ("collective", "algorithm", "nodes", "ranks_per_node")
_TIMES = ("measured", "fitted", "held_out")


class FittedPlatform(Printable):
    """What `sweeper.calibrate` returns. It prints as its findings and doubts."""

    def __init__(self, calibration: Calibration, settings: dict[str, Any]) -> None:
        self._base, self._comparisons = calibration.platform, calibration.comparisons
        self.settings = settings  # The keys of the platform's file.
        self.findings = calibration.findings
        self.doubts = calibration.doubts
        self.written: list[Path] = []

    @cached_property
    def platform(self) -> Platform:
        """The platform for `simcore.simulate`. It gives the same times as the file."""
        keys = {key: value for key, value in self.settings.items() if key not in ("version", "defaults")}
        base = self._base
        return with_settings(base, keys) if base.xml else described(keys, "the fitted platform", base.cabling)

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each size of a ping-pong and each cell of a collective, with three times in seconds.

        `fitted` is the fit's time for the `measured` one. `held_out` is what a fit predicted without having seen
        the row, and NaN for the sizes of a ping-pong that were never held out.
        """
        rows = [
            {"benchmark": comparison.title, "size": round(size)}
            | {name: getattr(comparison, name)[at] for name in _TIMES}
            | {name: getattr(comparison.rows[at], name) for name in _CELL if comparison.rows}
            for comparison in self._comparisons
            for at, size in enumerate(comparison.sizes)
        ]
        frame = pd.DataFrame(rows, columns=["benchmark", *_CELL, "size", *_TIMES])
        return frame.astype({"nodes": "Int64", "ranks_per_node": "Int64"})

    def figure(self) -> Figure:
        """The fit against the measurements, with a panel for each kind of benchmark."""
        if not (panels := len(self._comparisons)):
            raise InputError("a stream alone gives no times to plot; add ping-pong or collectives")
        page = ShownFigure(figsize=(5.2 * panels, 4.6), layout="constrained")
        for axes, comparison in zip(page.subplots(1, panels, squeeze=False)[0], self._comparisons, strict=True):
            if curve := comparison.curve:
                edges = [max(size - step, 1) for size in curve.switches for step in (0, 1)]
                sizes = np.union1d(np.geomspace(1, comparison.sizes[-1], 300), edges)
                against_size(axes, (comparison.sizes, comparison.measured), (sizes, curve(sizes)), curve.switches)
            else:
                groups = [row.collective for row in comparison.rows]
                against_measured(axes, comparison.measured, comparison.fitted, groups)
                if comparison.held_out_errors.size:
                    held_out = comparison.measured, comparison.held_out
                    axes.plot(*held_out, "k+", markersize=3, markeredgewidth=0.4, label="while held out")
            axes.set_title(comparison.title.capitalize())
            axes.legend(fontsize="small", frameon=False, loc="upper left")
        return page

    def __str__(self) -> str:
        return paragraphs([*self.findings, *(f"Assumed: {doubt}." for doubt in self.doubts)])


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
        member = np.array(groups) == group
        axes.loglog(measured[member], predicted[member], "o", markersize=3.5, alpha=0.8, color=colour, label=group)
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
