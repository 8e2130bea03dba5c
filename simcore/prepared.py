"""Cells compiled once and timed under many protocols, as a fit needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from simcore.arrays import Floats
from simcore.cases import Case
from simcore.engine import Batch, Compiled, Compiler, Options
from simcore.errors import NotApplicable
from simcore.network import Protocol
from simcore.schedule import Value


@dataclass(frozen=True, eq=False)
class Prepared:
    compiled: Compiled
    amounts: Sequence[Value]
    operations: int  # about how many are simulated, once folded


def prepare(case: Case) -> list[Prepared | None]:
    """A cell for each size; None where the algorithm does not apply."""
    compiler = Compiler(case.platform, case.hosts, Options(any_protocol=True))
    cells: list[Prepared | None] = []
    for size in case.sizes:
        try:
            schedule, _ = case.plan(size)
        except NotApplicable:
            cells.append(None)
        else:
            cells.append(Prepared(compiled := compiler(schedule), schedule.amounts, compiled.operations))
    for cell in filter(None, cells):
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
        batch.add(cell.compiled, cell.amounts, partial(record, lane), protocol)
    batch.flush()
    return times
