"""One trace on one platform under one selector: a cell of the group `workloads`."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from simcore.algorithms.call import Call, Named, Selector
from simcore.algorithms.registry import Algorithm
from simcore.arrays import Ints
from simcore.estimates import Estimate
from simcore.schedule import Comm
from simcore.traces import ReplayCase, Trace, estimate_replays, run_replays
from sweeper.execution.rows import Cell
from sweeper.execution.series import cell_of
from sweeper.execution.tasks import Sizes
from sweeper.experiment.algorithms.candidate import Candidate, Catalogued
from sweeper.experiment.platforms.source import PlatformSource


class Replay(NamedTuple):
    """A trace has no size axis, so its one cell has the size 0."""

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
                cells[replay.key] = [cell_of(0, outcome)]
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
