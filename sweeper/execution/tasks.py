"""Batching the missing cells into tasks."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, Self

from simcore.estimates import Estimate
from simcore.status import Status
from sweeper.execution.rows import Cell, Row, pack
from sweeper.experiment.platforms.source import PlatformSource

# A task costs Dask and the cache about 10 ms, and a fault loses the tasks that were running.
_SHORTEST, _LONGEST = 0.25, 5.0
_TASKS_PER_WORKER = 16
_BATCH_MEMORY = 1 << 30
_MOST_SHARING = 32

Sizes = tuple[int, ...]


class Work(Protocol):
    """Something to time at several sizes. It is pickled for a worker, so it holds contents and no paths."""

    @property
    def key(self) -> bytes:
        """A digest of all that its times depend on, but for the size and the core."""

    @property
    def platform(self) -> PlatformSource: ...

    @property
    def shares(self) -> str | None:
        """Names what it has in common with other work that is much cheaper in the same batch."""

    def estimate(self, sizes: Sizes) -> Estimate:
        """The cost of a lane for each size."""

    @classmethod
    def simulate(cls, requests: Sequence[tuple[Self, Sizes]]) -> list[list[Cell]]: ...


class Request(NamedTuple):
    work: Work
    sizes: Sizes


class Task(NamedTuple):
    requests: list[Request]  # Their work is of one type.
    seconds: float  # Estimated.

    @property
    def cells(self) -> int:
        return sum(len(request.sizes) for request in self.requests)

    def split(self, pieces: int = 2) -> list["Task"]:
        """Smaller tasks with the same cells, for finding the cell that fails."""
        if len(self.requests) > 1:
            parts = [self.requests[start::pieces] for start in range(pieces)]
        else:
            work, sizes = self.requests[0]
            parts = [[Request(work, sizes[start::pieces])] for start in range(min(pieces, len(sizes)))]
        parts = [part for part in parts if part]
        return [Task(part, self.seconds / len(parts)) for part in parts]

    def failed(self, reason: str) -> list[Row]:
        return [
            row
            for work, sizes in self.requests
            for row in pack(work.key, (Cell(size, float("nan"), Status.FAILED, reason) for size in sizes))
        ]


class Piece(NamedTuple):
    """One request, or several that share their work. A task is made of whole pieces."""

    requests: list[Request]
    cost: Estimate

    @classmethod
    def of(cls, requests: list[Request]) -> "Piece":
        return cls(requests, requests[0].work.estimate(tuple(size for _, sizes in requests for size in sizes)))

    def halves(self) -> list["Piece"]:
        """None, if it is one cell."""
        if middle := len(self.requests) // 2:
            return [Piece.of(self.requests[:middle]), Piece.of(self.requests[middle:])]
        work, sizes = self.requests[0]
        middle = len(sizes) // 2
        return [Piece.of([Request(work, half)]) for half in (sizes[:middle], sizes[middle:]) if middle]


def fit(requests: Iterable[Request], memory: int) -> Iterator[Piece]:
    """The requests with their costs, their lanes split until each piece fits into `memory` or is one cell."""
    sharing: dict[str, list[Request]] = {}
    for request in requests:
        if request.work.shares is None:
            yield from _fitted(Piece.of([request]), memory)
        else:
            sharing.setdefault(request.work.shares, []).append(request)
    for together in sharing.values():
        yield from _fitted(Piece.of(together), memory)


def batch(pieces: Sequence[Piece], workers: int, memory: int, least: int = 1) -> list[Task]:
    """Tasks, the longest first, so that no worker is left alone with a long one at the end.

    However little the work seems, there are about `least` of them, if there are that many pieces.
    """
    total = sum(piece.cost.seconds for piece in pieces)
    target = min(max(total / (workers * _TASKS_PER_WORKER), _SHORTEST), _LONGEST, total / least * (1 + 1e-9))
    if workers > 1:
        pieces = [part for piece in pieces for part in _shared_out(piece, max(total / (2 * workers), _LONGEST))]
    memory = min(memory, _BATCH_MEMORY)
    tasks: list[Task] = []
    requests: list[Request] = []
    seconds = used = 0.0
    for own, cost in sorted(pieces, key=_place):
        full = seconds + cost.seconds > target or used + cost.memory_bytes > memory
        if requests and (full or type(own[0].work) is not type(requests[0].work)):
            tasks.append(Task(requests, seconds))
            requests, seconds, used = [], 0.0, 0.0
        requests += own
        seconds += cost.seconds
        used += cost.memory_bytes
    if requests:
        tasks.append(Task(requests, seconds))
    return sorted(tasks, key=lambda task: -task.seconds)


def _place(piece: Piece) -> tuple[int, str, float]:
    """Neighbours in cost keep the engine's lanes full to the end, and those on one platform load it once."""
    return -math.frexp(piece.cost.seconds)[1], piece.requests[0].work.platform.digest, -piece.cost.seconds


def _fitted(piece: Piece, memory: int) -> list[Piece]:
    fits = piece.cost.memory_bytes <= memory and len(piece.requests) <= _MOST_SHARING
    return [piece] if fits else [part for half in piece.halves() for part in _fitted(half, memory)] or [piece]


def _shared_out(piece: Piece, longest: float) -> list[Piece]:
    """Splits a series that would hold up the whole sweep. Lanes share passes, so this often gains too little."""
    halves = piece.halves() if piece.cost.seconds > longest and len(piece.requests) == 1 else []
    if not halves or sum(half.cost.seconds for half in halves) > 1.5 * piece.cost.seconds:
        return [piece]
    return [part for half in halves for part in _shared_out(half, longest)]
