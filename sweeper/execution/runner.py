"""Filling sheets: from the cache first, then from workers."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache as once
from typing import TYPE_CHECKING

from simcore.arrays import Bools
from simcore.status import Status
from sweeper.execution import clusters as pools
from sweeper.execution import tasks
from sweeper.execution.cache import Cache
from sweeper.execution.clusters.pool import Finished, Pool
from sweeper.execution.interrupts import uninterrupted
from sweeper.execution.sheet import Sheet
from sweeper.execution.tasks import Piece, Task
from sweeper.experiment.cluster import Cluster
from sweeper.inputs.wording import count, duration, memory

if TYPE_CHECKING:
    from distributed import Client

    from sweeper.selection.pruning import Pruner

log = logging.getLogger(__name__)

PRUNED = "its lower bound loses to a simulated algorithm of the same library"
_WORTH_A_WARNING_SECONDS = 300


@dataclass
class Tally:
    """Cells by what became of them in this run, and the estimated seconds of work on one worker."""

    total: int = 0
    reused: int = 0
    simulated: int = 0
    pruned: int = 0
    refused: int = 0
    seconds_done: float = 0.0
    seconds_left: float = 0.0
    seconds_pruned: float = 0.0
    worked: float = 0.0  # Seconds on the clock, without those of start-up and of waiting for workers.

    @property
    def settled(self) -> int:
        return self.reused + self.simulated + self.pruned + self.refused


Watch = Callable[[Tally], None]


class Runner:
    """Once made, it has taken what the cache holds, and refused the cells that would not fit into memory."""

    def __init__(self, sheets: Sequence[Sheet], cache: Cache, cluster: Cluster, client: "Client | None" = None) -> None:
        self._sheets, self._cache, self._cluster, self._client = sheets, cache, cluster, client
        self.tally = Tally(total=sum(int(sheet.uses.sum()) for sheet in sheets))
        self.tally.reused = sum(map(self._reuse, sheets))
        self.memory_limit = pools.memory_limit(cluster, client) if self.tally.reused < self.tally.total else 0
        self.pieces = self._pending(sheets)
        self._refuse()
        self.tally.seconds_left = _seconds(self.pieces)

    def run(self, watch: Watch = lambda _: None, pruners: Sequence["Pruner"] = ()) -> None:
        """Settles every cell. `watch` is called after each task and while waiting."""
        if not self.pieces:
            return
        self._watch = watch
        watch(self.tally)
        everything = self.tally.seconds_left
        if everything > _WORTH_A_WARNING_SECONDS:
            missing = count(self.tally.total - self.tally.settled, "cell")
            log.info("Simulating %s: roughly %s of work for one worker.", missing, duration(everything))
        with ExitStack() as stack:
            # Pruning may find that there is nothing to do, and then no worker need start.
            self._pool: Callable[[], Pool] = once(
                lambda: stack.enter_context(pools.open_pool(self._cluster, everything, self._client))
            )
            if pruners:
                self._run_pruned(pruners)
                self.tally.seconds_pruned = max(0.0, everything - self.tally.seconds_done)
            else:
                self._simulate(self.pieces)

    def _reuse(self, sheet: Sheet) -> int:
        return sheet.fill(self._cache.lookup(list(sheet.lines)))

    def _submit(self, pieces: Sequence[Piece], enter: Callable[[Finished], object]) -> None:
        """Runs the pieces, and enters each task's rows once they are in the cache."""
        if not pieces:
            return
        pool = self._pool()
        with closing(pool.run(tasks.batch(pieces, pool.workers, self.memory_limit, pool.least_tasks))) as results:
            before = time.monotonic()
            for finished in results:
                now = time.monotonic()
                self.tally.worked += (now - before) * pool.working
                before = now
                if finished.rows:
                    with uninterrupted():  # Or a partial result could lack cells that the cache has.
                        self._cache.store(finished.rows)
                        enter(finished)
                self._watch(self.tally)

    def _simulate(self, pieces: Sequence[Piece]) -> None:
        def enter(finished: Finished) -> None:
            self.tally.simulated += sum(sheet.fill(finished.rows) for sheet in self._sheets)
            self.tally.seconds_done += finished.seconds
            self.tally.seconds_left -= finished.seconds

        self._submit(pieces, enter)

    def _run_pruned(self, pruners: Sequence["Pruner"]) -> None:
        for pruner in pruners:
            pruner.want_bounds()
            self._reuse(pruner.bounds)
        bounds = [pruner.bounds for pruner in pruners]
        self._submit(self._pending(bounds), lambda finished: [sheet.fill(finished.rows) for sheet in bounds])
        for choices in zip(*(pruner.rounds() for pruner in pruners), strict=True):
            pieces: list[Piece] = []
            for pruner, (lost, chosen) in zip(pruners, choices, strict=True):
                self.tally.pruned += pruner.sheet.mark(lost, Status.PRUNED, PRUNED)
                pieces += self._fit(pruner.sheet, chosen)
            self.tally.seconds_left = _seconds(self._pending(self._sheets))
            self._simulate(pieces)
        self._simulate(self._pending(self._sheets))  # Those without a pruner.

    def _fit(self, sheet: Sheet, cells: Bools) -> Iterator[Piece]:
        return tasks.fit(sheet.requests(cells), self.memory_limit)

    def _pending(self, sheets: Sequence[Sheet]) -> list[Piece]:
        return [piece for sheet in sheets for piece in self._fit(sheet, sheet.pending)]

    def _refuse(self) -> None:
        large = [piece for piece in self.pieces if piece.cost.memory_bytes > self.memory_limit]
        if not large:
            return
        self.pieces = [piece for piece in self.pieces if piece.cost.memory_bytes <= self.memory_limit]
        rows = [row for own, cost in large for row in Task(own, 0.0).failed(self._too_large(cost.memory_bytes))]
        self.tally.refused = sum(sheet.fill(rows) for sheet in self._sheets)
        largest = self._too_large(max(piece.cost.memory_bytes for piece in large))
        log.warning("Refusing %s. The largest %s.", count(self.tally.refused, "cell"), largest)

    def _too_large(self, nbytes: int) -> str:
        return (
            f"needs about {memory(nbytes)}, past the limit of {memory(self.memory_limit)} "
            "(3/4 of a worker's memory); raise cluster.worker_memory or use fewer workers"
        )


def _seconds(pieces: Sequence[Piece]) -> float:
    return sum(piece.cost.seconds for piece in pieces)
