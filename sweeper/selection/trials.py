"""Timing calls under rules against the same calls in a plain run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sweeper.execution.series import Series
from sweeper.experiment.algorithms.candidate import Candidate
from sweeper.results.winners import ratio
from sweeper.selection.curves import Timer, seconds_of
from sweeper.selection.samples import Layout


class Trial(NamedTuple):
    collective: str
    layout: Layout
    size: int  # As a rule counts it.
    ruled: Candidate
    plain: Candidate


def slowdowns(trials: Sequence[Trial], timer: Timer) -> list[float]:
    """Each ruled time over the plain one; infinite unless both are valid and sure."""
    wanted: dict[tuple[str, Layout, Candidate, int], set[int]] = {}
    cells = [
        [_cell(trial, run) for run in (trial.ruled, trial.plain)] for trial in trials if trial.ruled != trial.plain
    ]
    for series, size in (cell for pair in cells for cell in pair):
        wanted.setdefault(series, set()).add(size)
    requests: list[tuple[Series, list[int]]] = [
        (layout.series(collective, run, element_bytes), sorted(sizes))
        for (collective, layout, run, element_bytes), sizes in wanted.items()
    ]
    seconds = {
        (series, cell.size): time
        for series, row in zip(wanted, timer(requests), strict=True)
        for cell, time in zip(row, seconds_of(row).tolist(), strict=True)
    }
    timed = (ratio(seconds[ruled], seconds[plain]) if np.isfinite(seconds[plain]) else np.inf for ruled, plain in cells)
    return [1.0 if trial.ruled == trial.plain else next(timed) for trial in trials]


def _cell(trial: Trial, run: Candidate) -> tuple[tuple[str, Layout, Candidate, int], int]:
    collective, layout, size = trial[:3]
    element_bytes = layout.call(collective, run.label, size).element_bytes
    if collective == layout.curves.collective:
        size = layout.curves.swept_size(size) or size
    return (collective, layout, run, element_bytes), size
