"""The work of timing a trace: a whole replay, which is a cell of the group `workloads`, or its calls one by one."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from simcore.algorithms.call import Call, Named, Selector
from simcore.algorithms.registry import Algorithm, resolve
from simcore.arrays import Array, Ints
from simcore.cases import Case, run_cases
from simcore.estimates import Estimate, estimate
from simcore.labels import Label
from simcore.schedule import Comm
from simcore.status import Method, Status
from simcore.traces import ReplayCase, Trace, estimate_replays, run_replays
from sweeper.execution.series import cell_of
from sweeper.execution.tasks import Cell, Sizes
from sweeper.experiment.algorithms.candidate import Candidate, Catalogued
from sweeper.experiment.platform_source import PlatformSource


class Replay(NamedTuple):
    """A whole trace under one selector. It has no size axis, so its one cell has the size 0."""

    trace: Trace
    platform: PlatformSource
    hosts: Ints
    selector: Candidate
    accuracy: str

    @property
    def key(self) -> bytes:
        content = f"{self.trace.digest} {self.platform.digest} {self.selector.digest} {self.accuracy}"
        return hashlib.blake2b(content.encode() + self.hosts.tobytes(), digest_size=16).digest()

    @property
    def shares(self) -> str:
        return f"{self.trace.digest} {self.accuracy}"

    def estimate(self, sizes: Sizes) -> Estimate:
        return estimate_replays(self.trace, len(sizes))

    @classmethod
    def simulate(cls, requests: Sequence[tuple[Self, Sizes]]) -> list[list[Cell]]:
        cells = {}
        for shared in {replay.shares for replay, _ in requests}:
            batch = [replay for replay, _ in requests if replay.shares == shared]
            cases = [ReplayCase(replay.platform.load(), replay.hosts, selector_of(replay.selector)) for replay in batch]
            for replay, outcome in zip(batch, run_replays(batch[0].trace, cases, batch[0].accuracy), strict=True):
                method = Method.NONE if np.isnan(outcome.seconds) else Method.EVENTS
                cells[replay.key] = [cell_of(0, outcome)._replace(method=method)]
        return [cells[replay.key] for replay, _ in requests]


def selector_of(candidate: Candidate) -> Selector:
    if isinstance(candidate.origin, Catalogued):
        return Named(candidate.origin.name, candidate.parameters)
    return candidate.origin.selector() or _UserAlgorithm(candidate)


@dataclass(frozen=True)
class _UserAlgorithm:
    """A user's algorithm for the trace's calls of its collective, and SimGrid's default for all others."""

    candidate: Candidate

    def __call__(self, collective: str, comm: Comm, call: Call) -> tuple[Algorithm, Mapping[str, int]]:
        algorithm = None if call.depth else self.candidate.origin.algorithm(collective)
        return (algorithm, {}) if algorithm else Named("simgrid.default")(collective, comm, call)


class TraceCalls(NamedTuple):
    """A trace's calls that differ only in their size, under one algorithm."""

    platform: PlatformSource
    hosts: Ints
    accuracy: str
    collective: str
    label: Label
    root: int
    element_bytes: int
    weights: Array | None

    @property
    def key(self) -> bytes:
        content = f"{self.platform.digest} {self.hosts.size} {' '.join(map(str, self[2:-1]))}".encode()
        arrays = self.hosts.tobytes() + (b"" if self.weights is None else self.weights.tobytes())
        return hashlib.blake2b(content + arrays, digest_size=16, person=b"trace calls").digest()

    @property
    def shares(self) -> None:
        return None

    def estimate(self, sizes: tuple[int, ...]) -> Estimate:
        return estimate(self._case(sizes), self.accuracy)

    @classmethod
    def simulate(cls, requests: Sequence[tuple[Self, tuple[int, ...]]]) -> list[list[Cell]]:
        cases = [calls._case(sizes) for calls, sizes in requests]
        rows = run_cases(cases, requests[0][0].accuracy, check=True)
        return [
            [_unless_fallback(case, cell) for cell in map(cell_of, case.sizes, outcomes)]
            for case, outcomes in zip(cases, rows, strict=True)
        ]

    def _case(self, sizes: Sequence[int]) -> Case:
        algorithm, parameters = resolve(self.collective, self.label)
        platform = self.platform.load()
        return Case(platform, algorithm, self.hosts, sizes, self.root, self.element_bytes, self.weights, parameters)


def _unless_fallback(case: Case, cell: Cell) -> Cell:
    """A rule must run what it names, so an algorithm does not apply where it falls back to another."""
    ran = cell.status in (Status.DONE, Status.UNSURE) and not Label(case.algorithm.name).is_default
    if ran and any(step.reason == "fallback" and not step.depth for step in case.plan(cell.size)[1].trail):
        return Cell(cell.size, np.nan, Status.NOT_APPLICABLE, "it falls back to another algorithm")
    return cell
