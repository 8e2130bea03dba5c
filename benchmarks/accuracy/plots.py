"""The plots of docs/accuracy.md."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.accuracy.judge import geometric_mean
from simcore.arrays import Floats
from sweeper.reporting.fit import against_measured, against_size, size_axis


def picks(rows: pd.DataFrame, cells: pd.DataFrame, path: Path) -> None:
    page = Figure(figsize=(10, 4.4), layout="constrained")
    slowdowns, times = page.subplots(1, 2)
    means = cells.groupby("collective")[["table", "default"]].agg(geometric_mean)
    for who, label, offset, colour in (("default", "the default", -0.2, "grey"), ("table", "the table", 0.2, "C0")):
        bars = slowdowns.barh(np.arange(len(means)) + offset, means[who] - 1, 0.38, left=1, color=colour, label=label)
        slowdowns.bar_label(bars, [f"{value:.2f}x" for value in means[who]], padding=2, fontsize="small")
    slowdowns.set_yticks(range(len(means)), means.index)
    slowdowns.set(xlabel="time over the best measured (geometric mean)", title="Choices in held-out calls")
    slowdowns.margins(x=0.15)
    slowdowns.invert_yaxis()
    slowdowns.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=2)
    first = rows[rows.seed == rows.seed.min()]
    against_measured(times, first.seconds.to_numpy(), first.predicted.to_numpy(), first.collective.tolist())
    times.set_title("Held-out times, first seed")
    times.legend(fontsize="small", frameon=False)
    _save(page, path)


def pingpong(curves: Mapping[str, tuple[pd.Series, Floats, Sequence[int]]], path: Path) -> None:
    page = Figure(figsize=(10, 4), layout="constrained")
    for axes, (machine, (medians, simulated, switches)) in zip(page.subplots(1, 2), curves.items(), strict=True):
        sizes = medians.index.to_numpy()
        against_size(axes, (sizes, medians.to_numpy()), (sizes, simulated), switches)
        axes.set_title(machine.capitalize())
        axes.legend(fontsize="small", frameon=False)
    _save(page, path)


def ratios(rows: pd.DataFrame, path: Path) -> None:
    page = Figure(figsize=(10, 3.6), layout="constrained")
    panels = page.subplots(1, rows.collective.nunique(), sharey=True)
    for axes, (collective, times) in zip(panels, rows.groupby("collective"), strict=True):
        axes.axhline(1, color="black", linewidth=0.6)
        for step, points in times.groupby("step", sort=False):
            ratio = points.groupby("size").ratio.agg(geometric_mean)
            axes.loglog(ratio.index, ratio, ".-", label=step)
        size_axis(axes, "size")
        axes.set_title(collective)
        axes.set_yticks([0.1, 0.2, 0.5, 1, 2], ["0.1", "0.2", "0.5", "1", "2"])
    panels[0].set_ylabel("simulated over measured")
    page.legend(*panels[-1].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    _save(page, path)


def _save(page: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    page.savefig(path, dpi=100)
