"""What a case will cost to simulate, and the least time that it can take, both without simulating it."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

import numpy as np

from simcore.arrays import Floats
from simcore.cases import Case
from simcore.engine import Batch, Effort, effort_for, schedule_bounds
from simcore.errors import TooLarge
from simcore.schedule import Schedule
from simcore.schedule.expand import WINDOW

# Fitted to random cases of the catalogue on the presets: nine in ten take from a quarter to 2.5 times their estimate.
_CELL_SECONDS, _OPERATION_SECONDS, _STEP_SECONDS = 1e-3, 5e-7, 2.5e-4
# Set roughly, from large cells on the presets.
_WALK_SECONDS, _WALKED_SECONDS, _ROUND_SECONDS = 1e-7, 1.2e-8, 4e-4
_OPERATION_BYTES, _WALKED_BYTES = 400, 80
_QUICK_OPERATIONS = 1 << 13


class Estimate(NamedTuple):
    seconds: float
    memory_bytes: int


def estimate(case: Case, accuracy: str = "exact") -> Estimate:
    """The CPU time and memory that a case needs, judged by its largest size and as if nothing folded."""
    try:
        schedule, _ = case.plan(max(case.sizes))
        work = effort_for(schedule, case.platform, case.hosts, accuracy)
    except Exception:  # Simulating it gives the cell its reason.
        work = Effort()
    lanes = len(case.sizes)
    seconds = lanes * (_CELL_SECONDS + work.operations * _OPERATION_SECONDS) + work.steps * _STEP_SECONDS
    seconds += work.walked * (_WALK_SECONDS + lanes * _WALKED_SECONDS) + work.rounds * _ROUND_SECONDS
    held = min(work.operations, 4 * WINDOW) + min(lanes * work.operations, Batch.VERTICES)
    return Estimate(seconds, held * _OPERATION_BYTES + work.widest * (_OPERATION_BYTES + lanes * _WALKED_BYTES))


def lower_bounds(case: Case, *, quick: bool = False) -> Floats:
    """For each size, a time that the exact simulation cannot go under; 0 where there is no schedule.

    `quick` bounds are lower for a large schedule, but cost a fraction of its simulation.
    """
    bounds, most = np.zeros(len(case.sizes)), _QUICK_OPERATIONS if quick else np.inf
    for _, alike in groupby(_planned(case), lambda planned: planned[1].structure()):
        indices, schedules = zip(*alike, strict=True)
        with suppress(TooLarge):
            bounds[list(indices)] = schedule_bounds(schedules, case.platform, case.hosts, case.root, most)
    return bounds


def _planned(case: Case) -> Iterator[tuple[int, Schedule]]:
    for at, size in enumerate(case.sizes):
        with suppress(Exception):  # Simulating it gives the cell its reason.
            yield at, case.plan(size)[0]
