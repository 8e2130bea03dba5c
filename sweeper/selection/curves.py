"""The timings that a table is derived from."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from simcore.arrays import Bools, Floats, Ints
from simcore.status import Status
from sweeper.execution.series import Series
from sweeper.libraries.probes import Probe

if TYPE_CHECKING:
    from sweeper.results import Result

Place = Mapping[str, Any]
"""A value for each dimension that a rule cannot see: platform, ranks per node, placement and so on."""


@dataclass(frozen=True, eq=False)
class Curves:
    """The times of several algorithms over the size, for one collective on one allocation."""

    collective: str
    ranks: int
    sizes: Sequence[int]  # Ascending.
    labels: Sequence[str]
    seconds: Floats  # [label, size]; infinite where an algorithm has no valid time.
    ranks_per_node: int = 1
    element_bytes: int = 8
    imbalance: int = 1
    series: Callable[[str], Series] | None = None  # For timing a label at further sizes.
    status: Ints | None = None  # [label, size]
    place: Place = field(default_factory=dict)
    fixed: Place = field(default_factory=dict)  # The placement and settings that have one value in the whole sweep.
    optimism: Floats | None = None  # [size]: the factor by which measurements have raised the simulated times.

    def table_size(self, size: int) -> int:
        """What a table sees of a call of this size: whole elements, and the mean of unequal blocks."""
        size = -(-size // self.element_bytes) * self.element_bytes
        if self.imbalance == 1:
            return size
        sums = np.arange(2 * self.ranks - 1 if self.collective == "alltoallv" else self.ranks)
        # In alltoallv, this many pairs of ranks have each sum.
        uses = self.ranks - abs(sums - self.ranks + 1) if self.collective == "alltoallv" else np.ones_like(sums)
        return size * int(uses @ (1 + sums % self.imbalance)) // int(uses.sum())

    def probe(self, label: str, size: int) -> Probe:
        return Probe(self.collective, label, self.ranks, size, self.ranks_per_node, self.element_bytes)

    def unfinished(self, labels: Collection[str]) -> Bools:
        """[size]: whether one of the labels is pending or has failed, and so might be the fastest."""
        if self.status is None:
            return np.zeros(len(self.sizes), dtype=bool)
        rows = self.status[[label in labels for label in self.labels]]
        return np.asarray(((rows == Status.PENDING) | (rows == Status.FAILED)).any(axis=0))

    def corrected(self, seconds: float, size: int) -> float:
        """A further simulated time, made comparable with those of the curves."""
        return seconds if self.optimism is None else seconds * float(self.optimism[list(self.sizes).index(size)])

    def was_measured(self, label: str, size: int) -> bool:
        if self.status is None or label not in self.labels:
            return False
        return bool(self.status[list(self.labels).index(label), list(self.sizes).index(size)] == Status.MEASURED)

    def has_measured(self, size: int) -> bool:
        return self.status is not None and Status.MEASURED in self.status[:, list(self.sizes).index(size)]

    def starts(self) -> list[int]:
        """The least size at which a rule for each cell starts."""
        return [size if self.imbalance == 1 else self.table_size(size) for size in self.sizes]


def curves_of(result: "Result") -> list[Curves]:
    """All of a result's valid times. A size at which nothing was asked for is left out."""
    return [curves for collective in result.collectives for curves in _curves(result, collective)]


def _curves(result: "Result", collective: str) -> Iterator[Curves]:
    group = result.collectives[collective]
    dims = [str(dim) for dim in group["time"].dims if dim not in ("algorithm", "size")]
    times, status = (group[name].transpose(*dims, "algorithm", "size").to_numpy() for name in ("time", "status"))
    times = np.where(np.isin(status, [Status.DONE, Status.MEASURED]), times, np.inf)
    labels, sizes = group["algorithm"].to_numpy().tolist(), group["size"].to_numpy()
    coordinates = {dim: group[dim].to_numpy().tolist() for dim in dims}
    arguments = {name: group[name] for name in ("element_bytes", "imbalance") if name in group.coords}
    scalars = {str(name): values.item() for name, values in group.coords.items() if not values.dims}
    fixed = {name: value for name, value in scalars.items() if name not in ("element_bytes", "imbalance", "root")}
    for index in itertools.product(*(range(len(own)) for own in coordinates.values())):
        swept = (status[index] != Status.EXCLUDED).any(axis=0)
        if not swept.any():
            continue
        at = dict(zip(dims, index, strict=True))
        point = {dim: coordinates[dim][at[dim]] for dim in dims}
        given = {name: int(own.to_numpy()[tuple(at[str(dim)] for dim in own.dims)]) for name, own in arguments.items()}
        yield Curves(
            collective,
            point["nodes"] * point["ranks_per_node"],
            sizes[swept].tolist(),
            labels,
            times[index][:, swept],
            point["ranks_per_node"],
            given.get("element_bytes", 8),
            given.get("imbalance", 1),
            partial(_series, result, collective, point),
            status[index][:, swept],
            {dim: value for dim, value in point.items() if dim != "nodes"},
            fixed,
        )


def _series(result: "Result", collective: str, point: Mapping[str, Any], label: str) -> Series:
    return result.series(collective, algorithm=label, **point)
