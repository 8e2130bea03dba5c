"""The dimensions of a collective's results, and which of their cells are wanted."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simcore.algorithms.registry import ROOTED, WEIGHTED
from simcore.arrays import Bools
from sweeper.experiment.algorithms.candidate import Candidate
from sweeper.experiment.experiment import Experiment, Grid
from sweeper.experiment.settings import Exclusion, Setting
from sweeper.experiment.workloads import Workload
from sweeper.inputs.placement import BLOCK

# A group has those of these dimensions that apply to it, even with one value. Further ones follow them.
FIXED = ("platform", "algorithm", "selector", "workload", "nodes", "ranks_per_node", "size")

Values = Mapping[str, tuple[Any, ...]]


@dataclass(frozen=True)
class Axis:
    """One dimension. Settings that move together are its members; a point has a value for each."""

    members: tuple[str, ...]
    points: tuple[tuple[Any, ...], ...]

    @property
    def name(self) -> str:
        return "_and_".join(self.members)

    def coordinate(self, member: str) -> list[Any]:
        """The member's values as a result shows them: numbers in base units, or else text."""
        column = [point[self.members.index(member)] for point in self.points]
        if isinstance(column[0], Candidate):
            return [candidate.label for candidate in column]
        if not isinstance(column[0], Setting):
            return column
        numeric = all(type(setting.value) in (int, float) for setting in column)
        return [setting.value if numeric else setting.text for setting in column]

    def labels(self) -> list[Any]:
        if len(self.members) == 1:
            return self.coordinate(self.name)
        return [
            ", ".join(value.text if isinstance(value, Setting) else str(value) for value in point)
            for point in self.points
        ]


def values_for(collective: str, grid: Grid) -> dict[str, tuple[Any, ...]]:
    """The grid's values in the dimensions that apply to this collective, except the algorithm."""
    values = dict(grid.axes)
    if collective not in ROOTED:
        del values["root"]
    if collective not in WEIGHTED:
        del values["imbalance"]
    if collective == "barrier":
        del values["element_bytes"]
        values["size"] = (0,)
    return values


def further_axes(experiment: Experiment, collective: str) -> list[Axis]:
    """The dimensions after the fixed ones, even those with one point."""
    grids = [values_for(collective, grid) for grid in experiment.grids if collective in grid.collectives]
    return beyond_fixed(grids, experiment.together) if grids else []


def workload_places(experiment: Experiment, workloads: Iterable[Workload]) -> list[dict[str, tuple[Any, ...]]]:
    """Each grid's values in the dimensions that apply to workloads. The placement does if it can move their ranks."""
    moves = any(grid.axes["placement"] != (BLOCK,) for grid in experiment.grids)
    placed = ["placement"] if moves and not all(workload.is_placed for workload in workloads) else []
    return [
        {name: grid.axes[name] for name in ("platform", *placed, *experiment.settings)} for grid in experiment.grids
    ]


def beyond_fixed(grids: Sequence[Values], together: Sequence[tuple[str, ...]]) -> list[Axis]:
    return [union(members, grids) for members in _partition([name for name in grids[0] if name not in FIXED], together)]


def union(members: tuple[str, ...], grids: Sequence[Values]) -> Axis:
    points = list(dict.fromkeys(point for grid in grids for point in _zipped(members, grid)))
    if len(members) == 1 and isinstance(points[0][0], int):
        points.sort()
    return Axis(members, tuple(points))


def cells_of(grid: Values, axes: Sequence[Axis], together: Sequence[tuple[str, ...]]) -> Bools:
    """Which cells of the axes belong to the grid."""
    inside = np.ones([1] * len(axes), dtype=bool)
    for members in _partition(list(grid), together):
        places = {
            at: {point: place for place, point in enumerate(axis.points)}
            for at, axis in enumerate(axes)
            if axis.members[0] in members
        }
        factor = np.zeros([len(places[at]) if at in places else 1 for at in range(len(axes))], dtype=bool)
        for point in _zipped(members, grid):
            value = dict(zip(members, point, strict=True))
            index = [
                places[at][tuple(value[name] for name in axis.members)] if at in places else 0
                for at, axis in enumerate(axes)
            ]
            factor[tuple(index)] = True
        inside = inside & factor
    return inside


def cells_excluded(exclusion: Exclusion, collective: str, axes: Sequence[Axis]) -> Bools:
    known = {"collective", *(member for axis in axes for member in axis.members)}
    applies = set(exclusion) <= known and exclusion.get("collective", bool)(collective)
    excluded = np.full([1] * len(axes), applies)
    for at, axis in enumerate(axes):
        for place, member in enumerate(axis.members):
            if member in exclusion:
                met = np.array([exclusion[member](point[place]) for point in axis.points])
                excluded = excluded & met.reshape([-1 if other == at else 1 for other in range(len(axes))])
    return excluded


def _partition(names: Sequence[str], together: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    partners = {name: tuple(member for member in group if member in names) for group in together for name in group}
    return list(dict.fromkeys(partners.get(name, (name,)) for name in names))


def _zipped(members: tuple[str, ...], grid: Values) -> list[tuple[Any, ...]]:
    """A single value goes with every value of its partners."""
    length = max(len(grid[name]) for name in members)
    return list(zip(*(grid[name] * (length // len(grid[name])) for name in members), strict=True))
