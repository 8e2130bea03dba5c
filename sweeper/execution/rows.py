"""A row is the cells of one series. Workers return it, and the cache keeps it, packed into bytes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from simcore.status import Status

# `reason` is an index into the row's reasons, counted from 1; 0 means no reason.
CELL = np.dtype([("size", "<i8"), ("seconds", "<f8"), ("status", "i1"), ("reason", "<i4")])


class Cell(NamedTuple):
    size: int
    seconds: float
    status: Status
    reason: str = ""


class PackedRow(NamedTuple):
    key: bytes
    cells: bytes  # An array of CELL.
    reasons: tuple[str, ...] = ()
    failed: bool = False  # Failed cells are packed separately, because they are never cached.


def pack(key: bytes, cells: Iterable[Cell]) -> list[PackedRow]:
    cells = list(cells)
    rows = []
    for failed in (False, True):
        numbers = {"": 0}
        records = [
            (size, seconds, status, numbers.setdefault(reason, len(numbers)))
            for size, seconds, status, reason in cells
            if (status == Status.FAILED) == failed
        ]
        if records:
            rows.append(PackedRow(key, np.array(records, dtype=CELL).tobytes(), tuple(numbers)[1:], failed))
    return rows
