"""Runs tasks through a Dask client, and goes on when workers die."""

import itertools
import logging
import pickle
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, Future, KilledWorker, as_completed

from sweeper.execution.fingerprint import core_fingerprint
from sweeper.execution.tasks import PackedRow, Started, Task, identity, run_pickled
from sweeper.inputs.errors import SweepError

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_NAP_SECONDS = 0.01
_SUBMITTED_PER_WORKER = 8
_PARTS_AFTER_A_DEATH = 4
_KILLED = "its worker died each time, most likely out of memory; raise cluster.worker_memory"
_SAME_EVERYWHERE = "install the same collsweep and Dask on every worker and restart them"

Connected = list[dict[str, Any]]  # Workers, as the scheduler describes them.


class _Call:
    """Pickles as a call, so that `pickle.loads` makes it.

    The scheduler then needs none of our code, and a worker without it raises an ordinary error instead of exiting.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def connected_workers(client: Client) -> Connected:
    return [{**worker, "address": at} for at, worker in client.scheduler_info(n_workers=-1)["workers"].items()]


class Workers:
    """The workers behind a client. `advice` ends the error that is raised when none comes."""

    def __init__(
        self, client: Client, timeout: float, expected: int = 1, dashboard: str = "", advice: str = ""
    ) -> None:
        self.client = client
        self.threads = 0  # Of the workers that are connected.
        self.started: dict[Future[Any], Started] = {}
        self._timeout, self._expected, self._advice = timeout, expected, advice
        self._address: str = getattr(client.scheduler, "address", "")
        self._checked: set[str] = set()
        self._last_worker_seen = time.monotonic()
        self._waiting = False
        log.info("Dashboard: %s", dashboard or client.dashboard_link)
        with self._scheduler_watched():
            self._check_workers(connected_workers(client))

    @property
    def count(self) -> int:
        return max(self._expected, self.threads)

    def adapt(self, unfinished: int, workers: Connected) -> None:
        """Called often, for clusters that can grow and shrink."""

    def why_no_workers(self) -> str:
        return self._advice or f"start some with `dask worker {self._address}`"

    def run(self, tasks: Sequence[Task]) -> Generator[tuple[list[PackedRow], float], None, None]:
        """Starts the tasks in order. Yields each one's rows and estimated seconds, and no rows while it waits.

        Dask retries a task whose worker dies, as often as the scheduler allows, but then fails all its cells and those
        of the worker's other tasks. So such a task is split until one cell is left, which then runs with no neighbour.
        """
        waiting = deque(tasks)
        suspects: deque[Task] = deque()  # Single cells whose worker died.
        running: dict[Future[Any], Task] = {}
        with self.client.as_current():
            completed = as_completed(with_results=True, raise_errors=False)
        order = itertools.count()
        alone = False
        polled = 0.0

        def submit(task: Task) -> None:
            call = pickle.dumps(_Call(run_pickled, core_fingerprint(), pickle.dumps(task)))
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # A long trace makes a large task.
                future = self.client.submit(
                    pickle.loads, call, key=f"simulate-{uuid.uuid4().hex}", priority=-next(order)
                )
            running[future] = task
            completed.add(future)

        try:
            with self._scheduler_watched():
                while waiting or suspects or running:
                    while waiting and len(running) < _SUBMITTED_PER_WORKER * self.count:
                        submit(waiting.popleft())
                    if not running:
                        alone = True
                        submit(suspects.popleft())
                    # Dask does not say when a task starts, but they start in order, one for each thread.
                    for future, first in itertools.islice(running.items(), self.threads):
                        self.started.setdefault(future, Started(time.monotonic(), first.seconds))
                    if time.monotonic() - polled >= _POLL_SECONDS:
                        self._poll(len(waiting) + len(running))
                        polled = time.monotonic()
                        # `as_completed` loses a future whose result died with its worker, if the second attempt fails.
                        completed.update([future for future in running if future.status == "error"])
                        yield [], 0.0
                    if not completed.has_ready():  # It has no way to wait for a while.
                        time.sleep(_NAP_SECONDS)
                        continue
                    future, result = next(completed)
                    if (task := running.pop(future, None)) is None:
                        continue
                    self.started.pop(future, None)
                    future.release()
                    if (rows := self._rows(result)) is not None or alone:
                        yield rows or task.failed(_KILLED), task.seconds
                    else:
                        log.warning("A worker died; trying its %s cells again.", f"{task.cells:,}")
                        (waiting if task.cells > 1 else suspects).extendleft(task.split(_PARTS_AFTER_A_DEATH))
        finally:
            self.started.clear()
            # On a scheduler that outlives this sweep, abandoned tasks would keep the workers busy.
            for future in running:
                with suppress(Exception):
                    future.release()

    def _rows(self, result: Any) -> list[PackedRow] | None:
        """None if the task's worker died. `as_completed` gives an error as its type, value and traceback."""
        if isinstance(result, list):
            return result
        error = result[1] if isinstance(result, tuple) else result
        if isinstance(error, KilledWorker):
            return None
        if isinstance(error, SweepError | ImportError | AttributeError):
            self._check_workers(connected_workers(self.client))  # This names a worker that joined after the last check.
        if isinstance(error, ImportError | AttributeError):
            raise SweepError(f"a worker cannot run collsweep ({error}); {_SAME_EVERYWHERE}")
        raise error

    def _poll(self, unfinished: int) -> None:
        if self.client.status != "running":
            raise CancelledError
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

    def _check_workers(self, workers: Connected) -> None:
        self.threads = sum(worker["nthreads"] for worker in workers)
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
                for part, value in ours.items():
                    if theirs.get(part) != value:
                        raise SweepError(
                            f"{who} has {part} {theirs.get(part)}, but the client has {value}; {_SAME_EVERYWHERE}"
                        )
                self._checked.add(address)

    @contextmanager
    def _scheduler_watched(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            lost = isinstance(error, CancelledError | OSError) or self.client.status != "running"
            if isinstance(error, SweepError) or not lost:
                raise
            raise SweepError(
                f"lost the scheduler at {self._address}; finished cells are kept, and the same command resumes"
            ) from None
