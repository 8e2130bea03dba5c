"""A task is the cells that a worker simulates in one call. It returns them as packed rows, which the cache keeps.

Running a task reads and writes no file.
"""

import itertools
import math
import pickle
import socket
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from simcore.estimates import Estimate
from simcore.status import Method, Status
from sweeper.execution.fingerprint import core_fingerprint
from sweeper.experiment.platform_source import PlatformSource
from sweeper.inputs.errors import SweepError

# `reason` is an index into the row's reasons, counted from 1; 0 means no reason.
# `codes` is `method * STATUSES + status`: a cell's width is part of the cache's format, so the two share a byte.
CELL = np.dtype([("size", "<i8"), ("seconds", "<f8"), ("codes", "u1"), ("reason", "<i4")])
STATUSES = 16
# A task costs Dask and the cache about 10 ms, and a fault loses the tasks that were running.
_SHORTEST, _LONGEST = 0.25, 5.0
_TASKS_PER_WORKER = 16
_BATCH_MEMORY = 1 << 30
_MOST_SHARING = 32

T = TypeVar("T")
Sizes = tuple[int, ...]


class Cell(NamedTuple):
    size: int
    seconds: float
    status: Status
    reason: str = ""
    method: Method = Method.NONE


class PackedRow(NamedTuple):
    key: bytes
    cells: bytes  # An array of CELL.
    reasons: tuple[str, ...] = ()
    failed: bool = False  # Failed cells are packed separately, because they are never cached.


def pack(key: bytes, cells: Iterable[Cell]) -> list[PackedRow]:
    cells = list(cells)
    rows = []
    for failed in (False, True):
        numbers = {"": 0}
        records = [
            (size, seconds, method * STATUSES + status, numbers.setdefault(reason, len(numbers)))
            for size, seconds, status, reason, method in cells
            if (status == Status.FAILED) == failed
        ]
        if records:
            rows.append(PackedRow(key, np.array(records, dtype=CELL).tobytes(), tuple(numbers)[1:], failed))
    return rows


class Work(Protocol):
    """Something to time at several sizes. It is pickled for a worker, so it holds contents and no paths."""

    @property
    def key(self) -> bytes:
        """A digest of all that its times depend on, but for the size and the core."""

    @property
    def platform(self) -> PlatformSource: ...

    @property
    def shares(self) -> str | None:
        """Works with the same value, other than None, are much cheaper in one batch than apart."""

    def estimate(self, sizes: Sizes) -> Estimate:
        """The time and memory that simulating these sizes takes."""

    @classmethod
    def simulate(cls, requests: Sequence[tuple[Self, Sizes]]) -> list[list[Cell]]: ...


class Task(NamedTuple):
    requests: Sequence[tuple[Work, Sizes]]  # Their work is of one type.
    seconds: float  # Estimated, as is the memory.
    memory_bytes: int

    @classmethod
    def of(cls, requests: Sequence[tuple[Work, Sizes]]) -> "Task":
        """A task for one series, or for several that share their work."""
        cost = requests[0][0].estimate(tuple(size for _, sizes in requests for size in sizes))
        return cls(requests, cost.seconds, cost.memory_bytes)

    @property
    def cells(self) -> int:
        return sum(len(sizes) for _, sizes in self.requests)

    def split(self, count: int = 2) -> list["Task"]:
        """Up to `count` tasks with the same cells, each with an equal share of the estimated time."""
        work, sizes = self.requests[0]
        parts = _parts(self.requests, count)
        if len(self.requests) == 1:
            parts = [[(work, tuple(part))] for part in _parts(sizes, count)]
        return [Task(part, self.seconds / len(parts), self.memory_bytes) for part in parts]

    def run(self) -> list[PackedRow]:
        """Simulates all its cells. A cell that raises fails alone."""
        try:
            results = type(self.requests[0][0]).simulate(self.requests)
        except (Exception, SystemExit) as error:
            reason = "out of memory" if isinstance(error, MemoryError) else f"{type(error).__name__}: {error}"
        else:
            pairs = zip(self.requests, results, strict=True)
            return [row for (work, _), cells in pairs for row in pack(work.key, cells)]
        # Outside the handler, whose traceback would keep the failed attempt's arrays alive.
        return self.failed(reason) if self.cells == 1 else [row for part in self.split() for row in part.run()]

    def failed(self, reason: str) -> list[PackedRow]:
        return [
            row
            for work, sizes in self.requests
            for row in pack(work.key, (Cell(size, math.nan, Status.FAILED, reason) for size in sizes))
        ]


class Started(NamedTuple):
    """A task that is running."""

    at: float  # By `time.monotonic`.
    seconds: float  # Estimated.


def identity() -> dict[str, str]:
    """What must be the same on the client and on every worker."""
    return {"core": core_fingerprint(), "collsweep": version("collsweep"), "distributed": version("distributed")}


def run_pickled(core: str, pickled_task: bytes) -> list[PackedRow]:
    """Every task checks the core, because a worker can join at any moment."""
    if core != core_fingerprint():
        raise SweepError(
            f"a worker on {socket.gethostname()} has core {core_fingerprint()}, but the client has {core}; "
            "install the same collsweep on every worker and restart them"
        )
    task: Task = pickle.loads(pickled_task)
    return task.run()


def fit(requests: Iterable[tuple[Work, Sizes]], memory: int) -> Iterator[Task]:
    """A task for each series, split until it fits into `memory` or is one cell. Series that share work get one task."""
    sharing: dict[str, list[tuple[Work, Sizes]]] = {}
    for work, sizes in requests:
        if work.shares is None:
            yield from _fitted(Task.of([(work, sizes)]), memory)
        else:
            sharing.setdefault(work.shares, []).append((work, sizes))
    for together in sharing.values():
        yield from _fitted(Task.of(together), memory)


def batch(tasks: Sequence[Task], workers: int, memory: int, least: int = 1) -> list[Task]:
    """Joins short tasks, though not into fewer than about `least`, and splits very long ones.

    The longest come first, so that no worker is left alone with a long one at the end.
    """
    total = sum(task.seconds for task in tasks)
    target = min(max(total / (workers * _TASKS_PER_WORKER), _SHORTEST), _LONGEST, total / least * (1 + 1e-9))
    if workers > 1:
        tasks = [part for task in tasks for part in _shortened(task, max(total / (2 * workers), _LONGEST))]
    memory = min(memory, _BATCH_MEMORY)
    joined: list[Task] = []
    requests: list[tuple[Work, Sizes]] = []
    seconds, used = 0.0, 0
    for task in sorted(tasks, key=_order):
        full = seconds + task.seconds > target or used + task.memory_bytes > memory
        if requests and (full or type(task.requests[0][0]) is not type(requests[0][0])):
            joined.append(Task(requests, seconds, used))
            requests, seconds, used = [], 0.0, 0
        requests += task.requests
        seconds += task.seconds
        used += task.memory_bytes
    return sorted([*joined, Task(requests, seconds, used)], key=lambda task: -task.seconds)


def _order(task: Task) -> tuple[int, str, float]:
    """Series of a similar cost keep the engine's lanes full to the end, and those on one platform load it once."""
    return -math.frexp(task.seconds)[1], task.requests[0][0].platform.digest, -task.seconds


def _fitted(task: Task, memory: int) -> list[Task]:
    if (task.memory_bytes <= memory and len(task.requests) <= _MOST_SHARING) or task.cells == 1:
        return [task]
    return [part for half in task.split() for part in _fitted(Task.of(half.requests), memory)]


def _shortened(task: Task, longest: float) -> list[Task]:
    """Splits a series that would hold up the whole sweep, unless its halves together take much longer than it does."""
    if task.seconds <= longest or len(task.requests) > 1 or task.cells == 1:
        return [task]
    halves = [Task.of(half.requests) for half in task.split()]
    if sum(half.seconds for half in halves) > 1.5 * task.seconds:
        return [task]
    return [part for half in halves for part in _shortened(half, longest)]


def _parts(items: Sequence[T], count: int) -> list[Sequence[T]]:
    ends = [len(items) * number // count for number in range(count + 1)]
    return [items[start:end] for start, end in itertools.pairwise(ends) if start < end]
