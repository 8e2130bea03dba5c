"""The timings of one series, in the form in which workers return them and the cache keeps them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from simcore.status import Status

# `reason` is a place in the row's reasons, counted from 1; 0 is none.
CELL = np.dtype([("size", "<i8"), ("seconds", "<f8"), ("status", "i1"), ("reason", "<i4")])


class Cell(NamedTuple):
    size: int
    seconds: float
    status: Status
    reason: str = ""


class Row(NamedTuple):
    key: bytes
    cells: bytes  # An array of CELL.
    reasons: tuple[str, ...] = ()
    failed: bool = False  # Failures have rows of their own, which are never cached.


def pack(key: bytes, cells: Iterable[Cell]) -> list[Row]:
    cells = list(cells)
    rows = []
    for failed in (False, True):
        places = {"": 0}
        records = [
            (size, seconds, status, places.setdefault(reason, len(places)))
            for size, seconds, status, reason in cells
            if (status == Status.FAILED) == failed
        ]
        if records:
            rows.append(Row(key, np.array(records, dtype=CELL).tobytes(), tuple(places)[1:], failed))
    return rows
