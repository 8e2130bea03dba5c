"""The cells of a sweep while it runs: a group for each collective, whose times and statuses are in a `CellArray`."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simcore.arrays import Array, Bools, Ints
from simcore.status import Method, Status
from sweeper.execution.tasks import CELL, STATUSES, Cell, PackedRow, Sizes, Work
from sweeper.experiment.axes import Axis

WORKLOADS = "workloads"


class CellArray:
    """Times, statuses, reasons and methods, with a row for each work and a column for each size, in ascending order.

    `wanted` says which sizes each of the given works needs. Works with equal keys share a row, and so run once.
    """

    def __init__(self, works: Iterable[Work], sizes: Iterable[int], wanted: Bools) -> None:
        self.sizes = np.fromiter(sizes, dtype=np.int64)
        self.works: list[Work] = []
        self.row_of: dict[bytes, int] = {}  # By key.
        self.given_rows = np.fromiter(map(self._add, works), dtype=np.int64)
        self.reasons = {"": 0}
        self.want(self.given_rows, wanted)

    def _add(self, work: Work) -> int:
        row = self.row_of.setdefault(work.key, len(self.works))
        if row == len(self.works):
            self.works.append(work)
        return row

    def want(self, rows: Ints, wanted: Bools) -> None:
        """Makes these cells pending, and excludes all others. `uses` counts how often each is wanted."""
        shape = len(self.works), len(self.sizes)
        places = (rows[:, None] * shape[1] + np.arange(shape[1]))[wanted]
        self.uses = np.bincount(places, minlength=shape[0] * shape[1]).reshape(shape)
        self.seconds = np.full(shape, np.nan)
        self.status = np.where(self.uses > 0, Status.PENDING, Status.EXCLUDED).astype(np.int8)
        self.reason = np.zeros(shape, dtype=np.int32)
        self.method = np.full(shape, Method.NONE, dtype=np.int8)

    def count(self, *statuses: Status) -> int:
        return int(self.uses[np.isin(self.status, statuses)].sum())

    @property
    def pending(self) -> Bools:
        pending: Bools = self.status == Status.PENDING
        return pending

    def requests(self, cells: Bools) -> list[tuple[Work, Sizes]]:
        rows = np.flatnonzero(cells.any(axis=1))
        patterns: dict[bytes, Sizes] = {}
        requests = []
        for row, wanted in zip(rows.tolist(), cells[rows], strict=True):
            if (pattern := wanted.tobytes()) not in patterns:
                patterns[pattern] = tuple(self.sizes[wanted].tolist())
            requests.append((self.works[row], patterns[pattern]))
        return requests

    def fill(self, packed: Iterable[PackedRow]) -> int:
        """Enters those of the cells that are pending here, and returns how many cells of the sweep they stand for."""
        packed = [row for row in packed if row.key in self.row_of]
        if not packed:
            return 0
        cells = np.frombuffer(b"".join(row.cells for row in packed), dtype=CELL)
        counts = [len(row.cells) // CELL.itemsize for row in packed]
        rows = np.repeat([self.row_of[row.key] for row in packed], counts)
        column = self.sizes.searchsorted(cells["size"]).clip(max=len(self.sizes) - 1)
        reasons = np.array([0, *(self.reason_number(reason) for row in packed for reason in row.reasons)])
        first = np.repeat(np.cumsum([0, *(len(row.reasons) for row in packed[:-1])]), counts)
        reason = reasons[np.where(cells["reason"] > 0, first + cells["reason"], 0)]
        new = ((self.sizes[column] == cells["size"]) & (self.status[rows, column] == Status.PENDING)).nonzero()[0]
        # Sweeps that share a cache can each have stored a cell.
        new = new[np.unique(rows[new] * len(self.sizes) + column[new], return_index=True)[1]]
        places = rows[new], column[new]
        self.seconds[places] = cells["seconds"][new]
        self.method[places], self.status[places] = np.divmod(cells["codes"][new], STATUSES)
        self.reason[places] = reason[new]
        return int(self.uses[places].sum())

    def read(self, row: int, sizes: Sequence[int]) -> list[Cell]:
        texts, columns = list(self.reasons), self.sizes.searchsorted(sizes)
        values = (array[row, columns].tolist() for array in (self.seconds, self.status, self.reason, self.method))
        return [
            Cell(size, seconds, Status(status), texts[reason], Method(method))
            for size, seconds, status, reason, method in zip(sizes, *values, strict=True)
        ]

    def blank(self) -> "CellArray":
        """The same rows, sizes and reasons, with every cell pending."""
        array = copy.copy(self)
        array.seconds, array.reason = np.full_like(self.seconds, np.nan), np.zeros_like(self.reason)
        array.status = np.full_like(self.status, Status.PENDING)
        array.method = np.full_like(self.method, Method.NONE)
        return array

    def taking(self, cells: Bools, other: "CellArray") -> "CellArray":
        """A copy that has these cells from an array that `blank` gave."""
        array = copy.copy(self)
        array.seconds = np.where(cells, other.seconds, self.seconds)
        array.status = np.where(cells, other.status, self.status)
        array.reason = np.where(cells, other.reason, self.reason)
        array.method = np.where(cells, other.method, self.method)
        return array

    def reason_number(self, reason: str) -> int:
        return self.reasons.setdefault(reason, len(self.reasons))


@dataclass(frozen=True)
class Group:
    """A collective, or the workloads. Its second axis is the algorithm or the selector, and its last the size."""

    name: str
    axes: Sequence[Axis]
    wanted: Bools  # Over all axes.
    rows: Ints  # The row of `cells` for each point of the axes before the size; any row where no size is wanted.
    cells: CellArray

    @classmethod
    def of(cls, name: str, axes: Sequence[Axis], wanted: Bools, work_at: Callable[[dict[str, Any]], Work]) -> "Group":
        """`work_at` gets a value for each dimension except the size."""
        used = wanted.any(axis=-1)
        points = [[tuple(zip(axis.members, point, strict=True)) for point in axis.points] for axis in axes[:-1]]
        works = (
            work_at({name: value for pairs, at in zip(points, index, strict=True) for name, value in pairs[at]})
            for index in np.argwhere(used).tolist()
        )
        cells = CellArray(works, axes[-1].coordinate("size"), wanted[used])
        rows = np.zeros(used.shape, dtype=np.int64)
        rows[used] = cells.given_rows
        return cls(name, axes, wanted, rows, cells)

    def only(self, chosen: Bools) -> "Group":
        """The group with just these of its wanted cells. It takes over this group's `cells`."""
        wanted = self.wanted & chosen
        used = wanted.any(axis=-1)
        self.cells.want(self.rows[used], wanted[used])
        return Group(self.name, self.axes, wanted, self.rows, self.cells)

    def spread(self, values: Array, elsewhere: Any) -> Array:
        """Lays an array by row and size out over the group's axes."""
        return np.where(self.wanted, values[self.rows], values.dtype.type(elsewhere))

    def gather(self, chosen: Bools) -> Bools:
        """The reverse of `spread`: a mask by row and size of the cells that any of the chosen ones uses."""
        *point, column = (chosen & self.wanted).nonzero()
        gathered = np.zeros(self.cells.status.shape, dtype=bool)
        gathered[self.rows[tuple(point)], column] = True
        return gathered
