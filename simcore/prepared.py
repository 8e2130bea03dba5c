"""Cells compiled once and timed under many protocols, as a fit needs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from simcore.arrays import Floats, Ints
from simcore.cases import Case
from simcore.engine import Batch, Compiled, Compiler, Options
from simcore.errors import NotApplicable
from simcore.network import Platform, Protocol
from simcore.schedule import Schedule


@dataclass(frozen=True, eq=False)
class Prepared:
    compiled: Compiled
    schedule: Schedule

    @property
    def operations(self) -> int:
        """About how many are simulated, once folded."""
        return self.compiled.operations


def prepare(case: Case) -> list[Prepared | None]:
    """A cell for each size; None where the algorithm does not apply."""
    schedules = {}
    for size in case.sizes:
        with suppress(NotApplicable):
            schedules[size], _ = case.plan(size)
    cells = dict(zip(schedules, compile_all(list(schedules.values()), case.platform, case.hosts), strict=True))
    return [cells.get(size) for size in case.sizes]


def compile_all(schedules: Sequence[Schedule], platform: Platform, hosts: Ints) -> list[Prepared]:
    """Neighbours that differ only in their amounts are compiled once."""
    compiler = Compiler(platform, hosts, Options(any_protocol=True))
    cells = [Prepared(compiler(schedule), schedule) for schedule in schedules]
    for cell in cells:
        cell.compiled.release()
    return cells


def rank_times(lanes: Sequence[tuple[Prepared, Protocol]], accuracy: str = "fast") -> list[Floats]:
    """When each rank returns. A protocol must keep its platform's cross_traffic, weight_s and tcp_gamma."""
    times = [np.zeros(0)] * len(lanes)

    def record(lane: int, simulated: Floats) -> None:
        compiled = lanes[lane][0].compiled
        times[lane] = simulated[compiled.ranks.searchsorted(compiled.representatives)]

    batch = Batch(accuracy)
    for lane, (cell, protocol) in enumerate(lanes):
        batch.add(cell.compiled, cell.schedule.amounts, partial(record, lane), protocol)
    batch.flush()
    return times
