"""The work of timing a profile: each kind of call by itself, times its count."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from simcore.algorithms.call import Call, Selector, enter
from simcore.algorithms.registry import Algorithm
from simcore.estimates import Estimate
from simcore.network.protocol import FactorTable
from simcore.schedule import Comm
from simcore.status import Method, Status
from sweeper.execution.replays import selector_of
from sweeper.execution.series import Series
from sweeper.execution.tasks import Cell, Sizes
from sweeper.experiment.algorithms.candidate import Candidate
from sweeper.experiment.platform_source import PlatformSource
from sweeper.inputs.profile import Kind, Profile


class ProfileRun(NamedTuple):
    """The time that a rank spends in a profile's tunable calls under one selector. Its one cell has the size 0."""

    profile: Profile
    platform: PlatformSource
    placement: str
    selector: Candidate
    accuracy: str

    @property
    def key(self) -> bytes:
        content = (
            f"{self.profile.digest} {self.platform.digest} {self.placement} {self.selector.digest} {self.accuracy}"
        )
        return hashlib.blake2b(content.encode(), digest_size=16, person=b"profile").digest()

    @property
    def shares(self) -> None:
        return None

    def series(self, kind: Kind, algorithm: Candidate, element_bytes: int, sharing: int = 1) -> Series:
        """The communicator takes the job's first nodes. `sharing` such communicators divide the network's rate."""
        per_node = kind.ranks_per_node
        nodes = -(-kind.ranks // per_node)
        return Series(
            _shared(self.platform, sharing),
            kind.collective,
            algorithm,
            nodes,
            per_node,
            element_bytes,
            placement=self.placement,
            accuracy=self.accuracy,
            empty_slots=nodes * per_node - kind.ranks,
        )

    def kinds(self) -> dict[Series, list[Kind]]:
        """The calls that differ only in their size, in ascending order."""
        chosen, found = Candidate(self.selector.label, _Chosen(self.selector), {}), dict[Series, list[Kind]]()
        for kind, row in sorted(self.profile.tunable.items()):
            found.setdefault(self.series(kind, chosen, row.element_bytes, self.profile.sharing(kind)), []).append(kind)
        return found

    def estimate(self, sizes: Sizes) -> Estimate:
        parts = [series.estimate_as_default(_sizes(kinds)) for series, kinds in self.kinds().items()]
        return Estimate(sum(part.seconds for part in parts), max(part.memory_bytes for part in parts))

    @classmethod
    def simulate(cls, requests: Sequence[tuple[Self, Sizes]]) -> list[list[Cell]]:
        parts = [run.kinds() for run, _ in requests]
        rows = iter(Series.simulate([(series, _sizes(kinds)) for part in parts for series, kinds in part.items()]))
        return [
            [run._total({kind: cell for kinds in part.values() for kind, cell in zip(kinds, next(rows), strict=True)})]
            for (run, _), part in zip(requests, parts, strict=True)
        ]

    def _total(self, cells: dict[Kind, Cell]) -> Cell:
        """It has the status of the worst part."""
        kind = max(cells, key=lambda kind: (cells[kind].status != Status.DONE, cells[kind].status != Status.UNSURE))
        _, _, status, reason, _ = cells[kind]
        reason = "" if status == Status.DONE else f"{kind}: {reason}"
        if status not in (Status.DONE, Status.UNSURE):
            return Cell(0, np.nan, status, reason)
        seconds = math.fsum(self.profile.calls(kind) * cell.seconds for kind, cell in cells.items())
        return Cell(0, seconds, status, reason, Method(max(cell.method for cell in cells.values())))


def _sizes(kinds: Sequence[Kind]) -> Sizes:
    return tuple(kind.size for kind in kinds)


@dataclass(frozen=True)
class _Chosen:
    """A workload's selector as an algorithm of every collective."""

    candidate: Candidate

    @property
    def name(self) -> str:
        return self.candidate.origin.name

    @property
    def digest(self) -> str:
        return f"chosen by {self.candidate.digest}"

    def algorithm(self, collective: str) -> Algorithm:
        return Algorithm(collective, self.name, self._build, {}, "Runs what the selector picks.")

    def selector(self) -> Selector:
        return selector_of(self.candidate)

    def _build(self, comm: Comm, call: Call) -> None:
        enter(comm, call, *self.selector()(call.collective, comm, call), "chosen")


@lru_cache(maxsize=256)
def _shared(source: PlatformSource, communicators: int) -> PlatformSource:
    platform = source.load()
    if (sharing := communicators / (platform.nodes.spec.cards if platform.nodes else 1)) <= 1:
        return source
    between, within = platform.protocol.bandwidth_factor, platform.protocol.intra_node_bandwidth_factor
    factors = {
        "bandwidth_factor": _divided(between, sharing),
        "intra_node_bandwidth_factor": _divided(within or between),
    }
    return source.changed({"protocol": factors})


def _divided(table: FactorTable, divisor: float = 1) -> dict[int, float]:
    return {int(size): factor / divisor for size, factor in ((0, table.default), *table.rows)}
