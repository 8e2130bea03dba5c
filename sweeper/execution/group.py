"""One group of a result: its axes, and the work behind each of its cells."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simcore.arrays import Array, Bools, Ints
from sweeper.execution.sheet import Sheet
from sweeper.execution.tasks import Work
from sweeper.experiment.axes import Axis, Values, cells_excluded, cells_of
from sweeper.experiment.experiment import Grid

WORKLOADS = "workloads"


@dataclass(frozen=True)
class Group:
    """A collective, or the workloads. Its second axis is the algorithm or the selector, and its last the size."""

    name: str
    axes: Sequence[Axis]
    wanted: Bools  # Over all axes.
    lines: Ints  # The sheet's line for each point of the other axes; any line where no size is wanted.
    sheet: Sheet

    @classmethod
    def of(cls, name: str, axes: Sequence[Axis], wanted: Bools, work_at: Callable[[dict[str, Any]], Work]) -> "Group":
        """`work_at` gets a value for each dimension but the size."""
        sheet = Sheet(tuple(axes[-1].coordinate("size")))
        used = wanted.any(axis=-1)
        points = [[tuple(zip(axis.members, point, strict=True)) for point in axis.points] for axis in axes[:-1]]
        lines = np.zeros(used.shape, dtype=np.int64)
        lines[used] = [
            sheet.add(work_at({name: value for own, at in zip(points, index, strict=True) for name, value in own[at]}))
            for index in np.argwhere(used).tolist()
        ]
        sheet.want(lines[used], wanted[used])
        return cls(name, axes, wanted, lines, sheet)

    def only(self, cells: Bools) -> "Group":
        """The same group, and the same sheet, with just these of its wanted cells pending."""
        wanted = self.wanted & cells
        used = wanted.any(axis=-1)
        self.sheet.want(self.lines[used], wanted[used])
        return Group(self.name, self.axes, wanted, self.lines, self.sheet)

    def spread(self, values: Array, elsewhere: Any) -> Array:
        """One of the sheet's arrays over the group's axes."""
        return np.where(self.wanted, values[self.lines], values.dtype.type(elsewhere))

    def gather(self, cells: Bools) -> Bools:
        """The sheet's cells that any of these wanted cells uses."""
        *point, column = (cells & self.wanted).nonzero()
        gathered = np.zeros(self.sheet.status.shape, dtype=bool)
        gathered[self.lines[tuple(point)], column] = True
        return gathered


def wanted_cells(
    name: str, axes: Sequence[Axis], grids: Iterable[tuple[Grid, Values]], together: Sequence[tuple[str, ...]]
) -> Bools:
    """The cells that some grid has and does not exclude."""
    wanted = np.zeros([len(axis.points) for axis in axes], dtype=bool)
    for grid, values in grids:
        cells = cells_of(values, axes, together)
        for exclusion in grid.exclusions:
            cells = cells & ~cells_excluded(exclusion, name, axes)
        wanted |= cells
    return wanted
