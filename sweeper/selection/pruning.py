"""Skipping the cells that provably cannot enter a table."""

from collections.abc import Collection, Iterator, Sequence
from typing import cast

import numpy as np

from simcore.algorithms.registry import FAMILIES
from simcore.arrays import Bools, Floats
from simcore.labels import Label
from simcore.status import Status
from sweeper.execution.group import WORKLOADS, CellArray, Group
from sweeper.execution.runner import Runner
from sweeper.execution.series import LOWER_BOUND, Series
from sweeper.execution.tasks import Task
from sweeper.libraries.dispatch import AlgorithmCall, is_node_aware, runs_as_named
from sweeper.libraries.policy import Policy

# Fast mode may come out a few percent under the exact time that the bound is for, and a table of few rules
# may choose a cell that is a few percent off the best.
MARGIN = 1.1
# How many of each library's most promising algorithms a round simulates. A last round takes the rest.
_ROUNDS = (1, 2, 4)
_REASON = "its lower bound loses to a simulated algorithm of the same library"


def prune(groups: Sequence[Group], runner: Runner) -> None:
    """Simulates the collectives' cells in rounds, the lowest bounds first, and skips those whose bounds have lost."""
    collectives = {group.name: group for group in groups if group.name != WORKLOADS}
    pruners = [_Pruner(group, frozenset(collectives)) for group in collectives.values()]
    runner.fill_extra([pruner.bounds for pruner in pruners])
    for choices in zip(*(pruner.rounds() for pruner in pruners), strict=True):
        tasks: list[Task] = []
        for pruner, (lost, chosen) in zip(pruners, choices, strict=True):
            runner.skip(pruner.cells, lost, Status.PRUNED, _REASON)
            tasks += runner.tasks_for(pruner.cells, chosen)
        runner.update_tasks()
        runner.run(tasks)
    runner.update_tasks()


class _Pruner:
    """Algorithms compete within their library, because a table is for one library.

    Defaults, node-aware algorithms, users' functions and tables are there to be scored, so they are always
    simulated. So are the collectives for which a library takes one algorithm for all sizes.
    """

    def __init__(self, group: Group, swept: Collection[str]) -> None:
        self.cells = group.cells
        self._group, self._swept = group, swept
        self._labels: list[str] = group.axes[1].labels()
        libraries = [name for name in FAMILIES if not Policy().is_sizeless(name, group.name)]
        families = ([at for at, label in enumerate(self._labels) if Label(label).family == name] for name in libraries)
        self._families = [members for members in families if members]
        exempt = np.array(
            [
                label.family not in libraries or label.is_default or is_node_aware(group.name, label)
                for label in map(Label, self._labels)
            ]
        )
        self._exempt = np.broadcast_to(exempt.reshape(1, -1, *[1] * (group.wanted.ndim - 2)), group.wanted.shape)
        self._unusable = np.zeros(group.wanted.shape, dtype=bool)
        bounds = (cast(Series, work)._replace(accuracy=LOWER_BOUND) for work in self.cells.works)
        self.bounds = CellArray(bounds, self.cells.sizes, self.cells.pending & group.gather(~self._exempt))

    def rounds(self) -> Iterator[tuple[Bools, Bools]]:
        """The cells that have lost, and those to simulate next. Needs `bounds` filled."""
        group = self._group
        bounds = np.nan_to_num(group.spread(self.bounds.seconds, 0.0))
        for count in (*_ROUNDS, None):
            status = group.spread(self.cells.status, Status.EXCLUDED)
            times = np.where(status == Status.DONE, group.spread(self.cells.seconds, np.inf), np.inf)
            pending = status == Status.PENDING
            chosen = self._exempt.copy()
            for members in self._families:
                contends = pending[:, members] & ~self._exempt[:, members]
                lost = contends & self._beaten(np.where(contends, bounds[:, members], 0), times, members)
                pending[:, members] &= ~lost
                order = np.where(contends & ~lost, bounds[:, members], np.inf).argsort(axis=1, kind="stable")
                chosen[:, members] |= order.argsort(axis=1) < (count or len(members))
            yield self.cells.pending & ~group.gather(pending), group.gather(pending & chosen)

    def _beaten(self, bounds: Floats, times: Floats, members: list[int]) -> Bools:
        """Which bounds lose to an algorithm that a table may name. Only a leader that would prune is checked."""
        while True:
            usable = np.where(self._unusable[:, members], np.inf, times[:, members])
            beaten: Bools = bounds > MARGIN * usable.min(axis=1, keepdims=True)
            platform, *rest = np.nonzero(beaten.any(axis=1))
            leaders = zip(platform, np.take(members, usable.argmin(axis=1)[platform, *rest]), *rest, strict=True)
            unusable = [cell for cell in leaders if not self._usable(cell)]
            if not unusable:
                return beaten
            self._unusable[tuple(np.transpose(unusable))] = True

    def _usable(self, cell: tuple[int, ...]) -> bool:
        """Whether any table may name the cell's algorithm, whatever its other rules, and would then get its time."""
        series = cast(Series, self.cells.works[self._group.rows[cell[:-1]]])
        collective, label, size = self._group.name, self._labels[cell[1]], int(self.cells.sizes[cell[-1]])
        if Label(label).is_default:  # A plain run may be node-aware, and slower.
            return series.ranks_per_node == 1
        if Policy().refuses(collective, label) or is_node_aware(collective, Label(label)):
            return False
        call = AlgorithmCall(collective, label, series.ranks, size, series.ranks_per_node, series.element_bytes)
        return runs_as_named(call, self._swept)
