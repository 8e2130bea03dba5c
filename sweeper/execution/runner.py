"""Fills the pending cells of arrays: from the cache first, then by running tasks."""

import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Self, TypeAlias

from simcore.arrays import Bools
from simcore.status import Status
from sweeper.execution.cache import Cache
from sweeper.execution.group import CellArray
from sweeper.execution.interrupts import uninterrupted
from sweeper.execution.tasks import PackedRow, Started, Task, batch, fit
from sweeper.experiment.cluster import Cluster
from sweeper.inputs.wording import count, duration, memory

if TYPE_CHECKING:
    from distributed import Client

    from sweeper.execution.clusters.workers import Workers

DaskClient: TypeAlias = "Client"

log = logging.getLogger(__name__)

_WORTH_A_WARNING_SECONDS = 300
_LEAST_TASKS_FOR_DASK = 16  # No estimate knows how slow a user's function is.


@dataclass
class Progress:
    """Cells by what became of them in this run, and the estimated seconds of work on one worker."""

    total: int = 0
    reused: int = 0
    simulated: int = 0
    skipped: int = 0
    refused: int = 0
    seconds_planned: float = 0.0
    seconds_done: float = 0.0
    seconds_left: float = 0.0
    worked: float = 0.0  # Seconds on the clock, without those of start-up and of waiting for workers.
    running: Sequence[Started] = ()

    @property
    def settled(self) -> int:
        return self.reused + self.simulated + self.skipped + self.refused


Watch = Callable[[Progress], None]


class Runner:
    """Making one takes what the cache holds, refuses the cells that would not fit into memory, and lists `tasks`.

    Run them inside `with`: workers start at the first task, and stop at the end of the block. `watch` is called after
    each task and while waiting.
    """

    def __init__(
        self,
        arrays: Sequence[CellArray],
        cache: Cache,
        cluster: Cluster,
        client: "DaskClient | None" = None,
        watch: Watch = lambda _: None,
        workers: "Workers | None" = None,  # The cluster's, if they are running already. They are left running.
    ) -> None:
        self._arrays, self._cache, self._watch = arrays, cache, watch
        self._serial = client is None and cluster.kind == "serial"
        self._workers = workers
        self._stack = ExitStack()
        self.progress = Progress(total=sum(int(array.uses.sum()) for array in arrays), reused=self._reuse(arrays))
        self.memory_limit = 0
        if self.progress.reused < self.progress.total:
            from sweeper.execution.clusters import start  # Dask takes half a second to import.

            self.memory_limit = start.memory_limit(cluster, client)
            self._open_workers = partial(start.open_workers, cluster, client=client)
        self.update_tasks()
        self.progress.seconds_planned = self.progress.seconds_left

    def __enter__(self) -> Self:
        if self.tasks:
            self._watch(self.progress)
        if (seconds := self.progress.seconds_left) > _WORTH_A_WARNING_SECONDS:
            missing = count(self.progress.total - self.progress.settled, "cell")
            log.info("Simulating %s: roughly %s of work for one worker.", missing, duration(seconds))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def update_tasks(self) -> None:
        """Lists the tasks of the cells that are still pending."""
        tasks = [task for array in self._arrays for task in self.tasks_for(array, array.pending)]
        self.tasks = [task for task in tasks if task.memory_bytes <= self.memory_limit]
        self.progress.seconds_left = sum(task.seconds for task in self.tasks)
        if large := [task for task in tasks if task.memory_bytes > self.memory_limit]:
            rows = [row for task in large for row in task.failed(self._too_large(task.memory_bytes))]
            self.progress.refused += (refused := sum(array.fill(rows) for array in self._arrays))
            largest = self._too_large(max(task.memory_bytes for task in large))
            log.warning("Refusing %s. The largest %s.", count(refused, "cell"), largest)

    def tasks_for(self, array: CellArray, cells: Bools) -> Iterator[Task]:
        return fit(array.requests(cells), self.memory_limit)

    def seconds_on(self, workers: int) -> float:
        """The estimated time of `tasks` on this many workers."""
        return max(self.progress.seconds_left / workers, *(task.seconds for task in self.tasks))

    def run(self, tasks: Sequence[Task] | None = None) -> None:
        """Runs these tasks, or else all of `self.tasks`."""
        self._run(self.tasks if tasks is None else tasks, self._arrays)

    def fill_extra(self, arrays: Sequence[CellArray]) -> None:
        """Fills other arrays through the same cache and workers. Their cells do not count in `progress`."""
        self._reuse(arrays)
        self._run([task for array in arrays for task in self.tasks_for(array, array.pending)], arrays)

    def skip(self, array: CellArray, cells: Bools, status: Status, reason: str) -> None:
        """Gives cells a status without a time."""
        if cells.any():
            array.status[cells], array.reason[cells] = status, array.reason_number(reason)
            self.progress.skipped += int(array.uses[cells].sum())

    def _reuse(self, arrays: Sequence[CellArray]) -> int:
        return sum(array.fill(self._cache.lookup(list(array.row_of))) for array in arrays)

    def _run(self, tasks: Sequence[Task], arrays: Sequence[CellArray]) -> None:
        if not tasks:
            return
        if self._serial:
            finished = self._run_here(batch(tasks, 1, self.memory_limit))
        else:
            self._workers = self._workers or self._stack.enter_context(
                self._open_workers(self.progress.seconds_planned)
            )
            finished = self._workers.run(batch(tasks, self._workers.count, self.memory_limit, _LEAST_TASKS_FOR_DASK))
        with closing(finished):
            before = time.monotonic()
            for rows, seconds in finished:
                now = time.monotonic()
                if self._workers is None or self._workers.threads:
                    self.progress.worked += now - before
                before = now
                self.progress.running = tuple(self._workers.started.values()) if self._workers else ()
                if rows:
                    with uninterrupted():  # Or a partial result could lack cells that the cache has.
                        self._cache.store(rows)
                        cells = sum(array.fill(rows) for array in arrays)
                        if arrays is self._arrays:
                            self.progress.simulated += cells
                            self.progress.seconds_done += seconds
                            self.progress.seconds_left -= seconds
                self._watch(self.progress)

    def _run_here(self, tasks: Sequence[Task]) -> Generator[tuple[list[PackedRow], float], None, None]:
        for task in tasks:
            self.progress.running = (Started(time.monotonic(), task.seconds),)
            yield task.run(), task.seconds

    def _too_large(self, nbytes: int) -> str:
        return (
            f"needs about {memory(nbytes)}, past the limit of {memory(self.memory_limit)} "
            "(3/4 of a worker's memory); raise cluster.worker_memory or use fewer workers"
        )
