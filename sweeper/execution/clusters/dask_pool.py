"""Running tasks through a Dask client, whatever dies on the way."""

import asyncio
import itertools
import logging
import pickle
import queue
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager, suppress
from typing import Any, cast

from distributed import Client, Future, KilledWorker

from sweeper.execution.clusters.pool import Finished
from sweeper.execution.fingerprint import core_fingerprint
from sweeper.execution.rows import Row
from sweeper.execution.tasks import Task
from sweeper.execution.worker import identity, run_sent
from sweeper.inputs.errors import SweepError

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_SUBMITTED_PER_WORKER = 8
_PIECES_OF_A_SUSPECT = 4
_NOISY = ("distributed", "dask_jobqueue", "tornado", "asyncio", "bokeh")
_KILLED = "its worker died each time, most likely out of memory; raise cluster.worker_memory"
_SAME_EVERYWHERE = "install the same collsweep and Dask on every worker and restart them"

Workers = list[dict[str, Any]]  # As the scheduler describes them.
_Fetch = futures.Future[list[Row]]


class _Call:
    """Pickles as a call, so that `pickle.loads` makes it.

    The scheduler then needs none of our code, and a worker without it raises an ordinary error instead of exiting.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def connected_workers(client: Client) -> Workers:
    return [{**worker, "address": at} for at, worker in client.scheduler_info(n_workers=-1)["workers"].items()]


@contextmanager
def quiet_dask() -> Iterator[None]:
    """Dask logs tracebacks for faults that we recover from or report in one line."""
    names = {*_NOISY, *(name for name in list(logging.root.manager.loggerDict) if name.split(".")[0] in _NOISY)}
    loggers = [logging.getLogger(name) for name in names]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


class DaskPool:
    least_tasks = 16  # No estimate knows how slow a user's function is.

    def __init__(self, client: Client, timeout: float, workers: int = 1, dashboard: str | None = None) -> None:
        self.client = client
        self._address: str = cast(Any, client.scheduler).address
        self._loop = cast(Any, client.loop).asyncio_loop
        self._timeout = timeout
        self._expected = workers
        self._threads = 0
        self._checked: set[str] = set()
        self._last_worker_seen = time.monotonic()
        self._waiting = False
        log.info("Dashboard: %s", dashboard or client.dashboard_link)
        with self._scheduler_watched():
            self._check_workers(connected_workers(client))

    @property
    def workers(self) -> int:
        return max(self._expected, self._threads)

    @property
    def working(self) -> bool:
        return self._threads > 0

    def adapt(self, unfinished: int, workers: Workers) -> None:
        """Called often, for pools that can grow and shrink."""

    def why_no_workers(self) -> str:
        return f"start some with `dask worker {self._address}`"

    def run(self, tasks: Sequence[Task]) -> Generator[Finished, None, None]:
        waiting = deque(tasks)
        suspects: deque[Task] = deque()  # Single cells whose worker died, which may be a neighbour's fault.
        running: dict[_Fetch, tuple[Task, Future[Any]]] = {}
        ended: queue.SimpleQueue[_Fetch] = queue.SimpleQueue()
        order = itertools.count()
        alone = False
        polled = 0.0

        def submit(task: Task) -> None:
            call = pickle.dumps(_Call(run_sent, core_fingerprint(), pickle.dumps(task)))
            key = f"simulate-{uuid.uuid4().hex}"
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # A long trace makes a large task.
                future = self.client.submit(pickle.loads, call, key=key, priority=-next(order))
            fetch = asyncio.run_coroutine_threadsafe(self._fetch(future), self._loop)
            running[fetch] = task, future
            fetch.add_done_callback(ended.put)

        try:
            with self._scheduler_watched():
                while waiting or suspects or running:
                    while waiting and len(running) < _SUBMITTED_PER_WORKER * self.workers:
                        submit(waiting.popleft())
                    if not running:
                        alone = True
                        submit(suspects.popleft())
                    if time.monotonic() - polled >= _POLL_SECONDS:
                        self._poll(len(waiting) + len(running))
                        polled = time.monotonic()
                    try:
                        fetch = ended.get(timeout=_POLL_SECONDS)
                    except queue.Empty:
                        yield Finished([], 0.0)
                        continue
                    task, future = running.pop(fetch)
                    try:
                        rows = self._rows(fetch)
                    except KilledWorker:
                        if not alone:
                            log.warning("A worker died; trying its %s cells again.", f"{task.cells:,}")
                            (waiting if task.cells > 1 else suspects).extendleft(task.split(_PIECES_OF_A_SUSPECT))
                            continue
                        rows = task.failed(_KILLED)
                    finally:
                        future.release()
                    yield Finished(rows, task.seconds)
        finally:
            # On a scheduler that outlives this sweep, abandoned tasks would keep the workers busy.
            for _, future in running.values():
                with suppress(Exception):
                    future.release()

    async def _fetch(self, future: "Future[Any]") -> list[Row]:
        """In the background: a result that dies with its worker is computed again, perhaps by a job yet to submit."""
        rows: list[Row] = await self.client.gather(future, asynchronous=True)
        return rows

    def _rows(self, fetch: _Fetch) -> list[Row]:
        try:
            return fetch.result()
        except SweepError:  # From a worker that joined after the last check, which knows its name.
            self._check_workers(connected_workers(self.client))
            raise
        except (ImportError, AttributeError) as error:
            self._check_workers(connected_workers(self.client))
            raise SweepError(f"a worker cannot run collsweep ({error}); {_SAME_EVERYWHERE}") from None

    def _poll(self, unfinished: int) -> None:
        if self.client.status != "running":
            raise futures.CancelledError
        workers = connected_workers(self.client)
        self._check_workers(workers)
        self.adapt(unfinished, workers)
        idle = time.monotonic() - self._last_worker_seen
        if workers:
            self._last_worker_seen, self._waiting = time.monotonic(), False
        elif idle > self._timeout:
            raise SweepError(f"no worker came within {self._timeout:g} s (cluster.timeout): {self.why_no_workers()}")
        elif idle > 1 and not self._waiting:
            log.info("Waiting up to %g s for workers.", self._timeout)
            self._waiting = True

    def _check_workers(self, workers: Workers) -> None:
        self._threads = sum(worker["nthreads"] for worker in workers)
        new = {worker["address"]: worker["name"] for worker in workers if worker["address"] not in self._checked}
        if not new:
            return
        answers = self.client.run(pickle.loads, pickle.dumps(_Call(identity)), workers=list(new), on_error="return")
        ours = identity()
        for address, theirs in answers.items():
            who = f"the worker {new[address]}" + (f" at {address}" if new[address] != address else "")
            if isinstance(theirs, ImportError | AttributeError):
                raise SweepError(f"{who} cannot run collsweep ({theirs}); {_SAME_EVERYWHERE}")
            if isinstance(theirs, dict):  # Otherwise it has just died.
                for part, version in ours.items():
                    if theirs.get(part) != version:
                        raise SweepError(
                            f"{who} has {part} {theirs.get(part)}, but the client has {version}; {_SAME_EVERYWHERE}"
                        )
                self._checked.add(address)

    @contextmanager
    def _scheduler_watched(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            lost = isinstance(error, futures.CancelledError | OSError) or self.client.status != "running"
            if isinstance(error, SweepError) or not lost:
                raise
            raise SweepError(
                f"lost the scheduler at {self._address}; finished cells are kept, and the same command resumes"
            ) from None
