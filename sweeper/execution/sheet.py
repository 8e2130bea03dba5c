"""The cells of a sweep while it runs."""

import copy
from collections.abc import Iterable, Sequence

import numpy as np

from simcore.arrays import Bools, Ints
from simcore.status import Status
from sweeper.execution.rows import CELL, Cell, Row
from sweeper.execution.tasks import Request, Sizes, Work


class Sheet:
    """Arrays with a line for each piece of work and a column for each size. Work with one key shares a line."""

    def __init__(self, sizes: Sizes) -> None:
        self.sizes = np.array(sizes, dtype=np.int64)
        self.work: list[Work] = []
        self.lines: dict[bytes, int] = {}
        self.reasons = {"": 0}
        self.want(np.zeros(0, dtype=np.int64), np.zeros((0, len(sizes)), dtype=bool))

    def add(self, work: Work) -> int:
        """The work's line."""
        line = self.lines.setdefault(work.key, len(self.work))
        if line == len(self.work):
            self.work.append(work)
        return line

    def want(self, lines: Ints, wanted: Bools) -> None:
        """Says which sizes each use of a line needs, once all work has been added."""
        shape = len(self.work), len(self.sizes)
        places = (lines[:, None] * shape[1] + np.arange(shape[1]))[wanted]
        self.uses = np.bincount(places, minlength=shape[0] * shape[1]).reshape(shape)
        self.seconds = np.full(shape, np.nan)
        self.status = np.where(self.uses > 0, Status.PENDING, Status.EXCLUDED).astype(np.int8)
        self.reason = np.zeros(shape, dtype=np.int32)

    @property
    def pending(self) -> Bools:
        pending: Bools = self.status == Status.PENDING
        return pending

    def requests(self, cells: Bools) -> list[Request]:
        lines = np.flatnonzero(cells.any(axis=1))
        patterns: dict[bytes, Sizes] = {}
        requests = []
        for line, wanted in zip(lines.tolist(), cells[lines], strict=True):
            if (pattern := wanted.tobytes()) not in patterns:
                patterns[pattern] = tuple(self.sizes[wanted].tolist())
            requests.append(Request(self.work[line], patterns[pattern]))
        return requests

    def fill(self, rows: Iterable[Row]) -> int:
        """Enters those cells of the rows that are pending here, and returns how many uses they have."""
        rows = [row for row in rows if row.key in self.lines]
        if not rows:
            return 0
        cells = np.frombuffer(b"".join(row.cells for row in rows), dtype=CELL)
        counts = [len(row.cells) // CELL.itemsize for row in rows]
        line = np.repeat([self.lines[row.key] for row in rows], counts)
        column = self.sizes.searchsorted(cells["size"]).clip(max=len(self.sizes) - 1)
        reasons = np.array([0, *(self.number(reason) for row in rows for reason in row.reasons)])
        first = np.repeat(np.cumsum([0, *(len(row.reasons) for row in rows[:-1])]), counts)
        reason = reasons[np.where(cells["reason"] > 0, first + cells["reason"], 0)]
        new = ((self.sizes[column] == cells["size"]) & (self.status[line, column] == Status.PENDING)).nonzero()[0]
        # Sweeps that share a cache can each have stored a cell.
        new = new[np.unique(line[new] * len(self.sizes) + column[new], return_index=True)[1]]
        places = line[new], column[new]
        self.seconds[places] = cells["seconds"][new]
        self.status[places] = cells["status"][new]
        self.reason[places] = reason[new]
        return int(self.uses[places].sum())

    def mark(self, cells: Bools, status: Status, reason: str) -> int:
        """Settles cells without a time, and returns how many uses they have."""
        if cells.any():
            self.status[cells] = status
            self.reason[cells] = self.number(reason)
        return int(self.uses[cells].sum())

    def cells(self, line: int, sizes: Sequence[int]) -> list[Cell]:
        texts = list(self.reasons)
        return [
            Cell(size, float(self.seconds[line, at]), Status(self.status[line, at]), texts[self.reason[line, at]])
            for size, at in zip(sizes, self.sizes.searchsorted(sizes).tolist(), strict=True)
        ]

    def blank(self) -> "Sheet":
        """The same lines, sizes and reasons, with every cell pending."""
        sheet = copy.copy(self)
        sheet.seconds, sheet.reason = np.full_like(self.seconds, np.nan), np.zeros_like(self.reason)
        sheet.status = np.full_like(self.status, Status.PENDING)
        return sheet

    def taking(self, cells: Bools, other: "Sheet") -> "Sheet":
        """A copy that has these cells from a sheet that `blank` gave."""
        sheet = copy.copy(self)
        sheet.seconds = np.where(cells, other.seconds, self.seconds)
        sheet.status = np.where(cells, other.status, self.status)
        sheet.reason = np.where(cells, other.reason, self.reason)
        return sheet

    def number(self, reason: str) -> int:
        return self.reasons.setdefault(reason, len(self.reasons))
