"""One algorithm on one allocation of one platform: with a size, it is a cell."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from simcore import cases, estimates
from simcore.algorithms.registry import FAMILIES, lookup
from simcore.arrays import Ints
from simcore.errors import InputError
from simcore.status import Status
from sweeper.execution.tasks import Cell, Sizes
from sweeper.experiment.algorithms.candidate import Candidate, Catalogued
from sweeper.experiment.algorithms.user_function import UserFunction
from sweeper.experiment.platform_source import PlatformSource
from sweeper.inputs.placement import BLOCK, Placement

LOWER_BOUND = "lower bound"  # As an accuracy, it gives bounds, which are batched and cached as times are.
# A link's speed changes the times, but hardly the work of finding them, so one estimate serves all speeds.
_same_topology: dict[str, PlatformSource] = {}


class Series(NamedTuple):
    platform: PlatformSource
    collective: str
    algorithm: Candidate
    nodes: int
    ranks_per_node: int = 1
    element_bytes: int = 8
    root: int = 0
    placement: str = BLOCK  # The text of a `Placement`.
    imbalance: int = 1
    accuracy: str = "fast"
    empty_slots: int = 0  # Where the ranks do not fill their nodes evenly.

    @property
    def ranks(self) -> int:
        return self.nodes * self.ranks_per_node - self.empty_slots

    @property
    def key(self) -> bytes:
        content = f"{self.platform.digest} {self.collective} {self.algorithm.digest} {self[3:]}"
        return hashlib.blake2b(content.encode(), digest_size=16).digest()

    @property
    def shares(self) -> None:
        return None

    def hosts(self) -> Ints:
        """Each rank's place in the platform's hosts."""
        return Placement.parse(self.placement).hosts(self.platform.load(), self.nodes, self.ranks_per_node, self.ranks)

    def weights(self) -> Ints | None:
        """Rank i has 1 + i mod imbalance blocks; in alltoallv it sends 1 + (i + j) mod imbalance to rank j."""
        if self.imbalance == 1:
            return None
        cycle = 1 + np.arange(2 * self.ranks - 1) % self.imbalance
        if self.collective == "alltoallv":
            return np.lib.stride_tricks.sliding_window_view(cycle, self.ranks)
        return cycle[: self.ranks]

    def case(self, sizes: Sequence[int]) -> cases.Case:
        origin = self.algorithm.origin
        if (algorithm := origin.algorithm(self.collective)) is None:
            raise InputError(f"{self.collective} has no algorithm {origin.name!r}; `collsweep list` shows them all")
        return cases.Case(
            platform=self.platform.load(),
            algorithm=algorithm,
            hosts=self.hosts(),
            sizes=sizes,
            root=self.root,
            element_bytes=self.element_bytes,
            weights=self.weights(),
            parameters=self.algorithm.parameters,
            selector=origin.selector(),
        )

    def estimate(self, sizes: Sizes) -> estimates.Estimate:
        if isinstance(self.algorithm.origin, UserFunction):
            return self.estimate_as_default(sizes)
        alike = _same_topology.setdefault(self.platform.wiring, self.platform)
        return _estimate(self._replace(platform=alike, root=0), sizes)

    def estimate_as_default(self, sizes: Sizes) -> estimates.Estimate:
        """For what may be a user's algorithm. That runs on workers only, where it cannot take the sweep down."""
        return self._replace(algorithm=_default(self.collective)).estimate(sizes)

    @classmethod
    def simulate(cls, requests: Sequence[tuple[Self, Sizes]]) -> list[list[Cell]]:
        results = [series._without_engine(sizes) for series, sizes in requests]
        for accuracy in {series.accuracy for series, _ in requests} - {LOWER_BOUND}:
            todo = [at for at, (series, _) in enumerate(requests) if series.accuracy == accuracy and not results[at]]
            batch = [requests[at][0].case(requests[at][1]) for at in todo]
            for at, outcomes in zip(todo, cases.run_cases(batch, accuracy, check=True), strict=True):
                results[at] = list(map(cell_of, requests[at][1], outcomes))
        return results

    def _without_engine(self, sizes: Sizes) -> list[Cell]:
        """The cells, if they need no simulation."""
        if self.root >= self.ranks:
            return [
                Cell(size, np.nan, Status.NOT_APPLICABLE, f"there is no rank {self.root} to be root") for size in sizes
            ]
        if self.accuracy != LOWER_BOUND:
            return []
        bounds = estimates.lower_bounds(self.case(sizes), quick=True).tolist()
        return [Cell(size, bound, Status.DONE) for size, bound in zip(sizes, bounds, strict=True)]


def cell_of(size: int, outcome: cases.Outcome) -> Cell:
    return Cell(size, outcome.seconds, outcome.status, outcome.reason, outcome.method)


def _default(collective: str) -> Candidate:
    name = next(f"{family}.default" for family in FAMILIES if lookup(collective, f"{family}.default"))
    return Candidate(name, Catalogued(name), {})


@lru_cache(maxsize=1 << 16)
def _estimate(series: Series, sizes: Sizes) -> estimates.Estimate:
    return estimates.estimate(series.case(sizes), "fast" if series.accuracy == LOWER_BOUND else series.accuracy)
