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

    @property
    def measured_plain(self) -> float | None:
        """The plain time, if that cannot be simulated."""
        curves, nodes, ranks_per_node, _ = self.layout
        if not curves.measured_default or self.collective != curves.collective:
            return None
        return curves.measured_default.seconds(nodes, ranks_per_node, self.size)


def slowdowns(trials: Sequence[Trial], timer: Timer) -> list[float]:
    """Each ruled time over the plain one; infinite unless both are known, valid and sure."""
    wanted: dict[tuple[str, Layout, Candidate, int], set[int]] = {}
    measured = {trial: trial.measured_plain for trial in trials if trial.ruled != trial.plain}
    for trial, plain in measured.items():
        for run in [trial.ruled, trial.plain] if plain is None else [trial.ruled] if plain < np.inf else []:
            series, size = _cell(trial, run)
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

    def slowdown(trial: Trial) -> float:
        plain = measured[trial] or seconds[_cell(trial, trial.plain)]
        return ratio(seconds[_cell(trial, trial.ruled)], plain) if plain < np.inf else np.inf

    return [slowdown(trial) if trial in measured else 1.0 for trial in trials]


def _cell(trial: Trial, run: Candidate) -> tuple[tuple[str, Layout, Candidate, int], int]:
    collective, layout, size = trial[:3]
    element_bytes = layout.call(collective, run.label, size).element_bytes
    if collective == layout.curves.collective:
        size = layout.curves.swept_size(size) or size
    return (collective, layout, run, element_bytes), size
