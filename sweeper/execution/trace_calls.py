"""A trace's calls of one collective, each timed alone under one algorithm."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from simcore.arrays import Array, Ints
from simcore.cases import Case, run_cases
from simcore.estimates import Estimate, estimate
from simcore.labels import Label
from simcore.status import Status
from sweeper.execution.rows import Cell
from sweeper.experiment.platforms import PlatformSource
from sweeper.libraries.table import resolve


class TraceCalls(NamedTuple):
    """Calls that differ only in their size."""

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
        """A rule must run what it names, so an algorithm does not apply where it falls back to another."""
        cases = [calls._case(sizes) for calls, sizes in requests]
        rows = []
        for (calls, sizes), case, outcomes in zip(
            requests, cases, run_cases(cases, requests[0][0].accuracy, check=True), strict=True
        ):
            rows.append(
                [
                    Cell(size, np.nan, Status.NOT_APPLICABLE, "it falls back to another algorithm")
                    if outcome.status == Status.DONE and not calls.label.is_default and _falls_back(case, size)
                    else Cell(size, outcome.seconds, outcome.status, outcome.reason)
                    for size, outcome in zip(sizes, outcomes, strict=True)
                ]
            )
        return rows

    def _case(self, sizes: Sequence[int]) -> Case:
        algorithm, parameters = resolve(self.collective, self.label)
        platform = self.platform.load()
        return Case(platform, algorithm, self.hosts, sizes, self.root, self.element_bytes, self.weights, parameters)


def _falls_back(case: Case, size: int) -> bool:
    return any(step.reason == "fallback" and not step.depth for step in case.plan(size)[1].trail)
