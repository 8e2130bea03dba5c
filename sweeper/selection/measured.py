"""Putting measured times in the place of simulated ones."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simcore.arrays import Floats, Ints
from simcore.errors import InputError
from simcore.labels import Label
from simcore.status import Status
from sweeper.inputs.measurements.records import Measured
from sweeper.inputs.wording import count
from sweeper.libraries.dispatch import dispatch
from sweeper.selection.curves import Curves

log = logging.getLogger(__name__)


def overridden(curves: Sequence[Curves], cells: Sequence[Measured]) -> list[Curves]:
    """The curves with each measurement in place of its swept cell, unless that cell is invalid."""
    platforms = list(dict.fromkeys(str(curve.place.get("platform")) for curve in curves))
    if len(platforms) > 1:
        keywords = (f"`platform={name!r}`" for name in platforms)
        raise InputError(f"measurements are of one machine; say which with {' or '.join(keywords)}")
    by_allocation: dict[tuple[str, int, int], list[Measured]] = {}
    for cell in cells:
        by_allocation.setdefault((cell.collective, cell.ranks, cell.ranks_per_node), []).append(cell)
    used: set[Measured] = set()
    found = [
        _override(curve, by_allocation.get((curve.collective, curve.ranks, curve.ranks_per_node), ()), used)
        for curve in curves
    ]
    if not used:
        raise InputError("no measured cell is one of the sweep's; sweep the same algorithms, nodes and sizes")
    others = len(cells) - len(used)
    outside = f"; {others:,} more match no valid cell of the sweep" if others else ""
    log.info("Using %s%s.", count(len(used), "measured cell"), outside)
    return found


def _override(curves: Curves, cells: Sequence[Measured], used: set[Measured]) -> Curves:
    seconds, status = curves.seconds.astype(float), curves.status.copy()
    labels, sizes = ({value: at for at, value in enumerate(axis)} for axis in (curves.labels, curves.sizes))
    for cell in cells:
        size = 0 if cell.collective == "barrier" else cell.size
        same_elements = cell.element_bytes in (None, curves.element_bytes) or cell.collective == "barrier"
        if cell.algorithm in labels and size in sizes and same_elements:
            at = labels[cell.algorithm], sizes[size]
            if status[at] not in (Status.INVALID, Status.NOT_APPLICABLE):
                seconds[at], status[at] = cell.seconds, Status.MEASURED
                used.add(cell)
    _carry_to_defaults(curves, seconds, status)
    # The other times are raised by the most that a measurement exceeds its simulated time. A measured algorithm then
    # loses only to one that the simulation prefers too. An unsure time says nothing of the others' error.
    measured = status == Status.MEASURED
    ratios = np.divide(
        seconds,
        curves.seconds,
        out=np.ones_like(seconds),
        where=measured & (curves.status != Status.UNSURE) & (curves.seconds > 0),
    )
    optimism = ratios.max(axis=0, initial=1)
    seconds = np.where(measured, seconds, seconds * optimism)
    unsure = {cell: time for cell, time in curves.unsure.items() if not measured[labels[cell[0]], sizes[cell[1]]]}
    return replace(curves, seconds=seconds, status=status, optimism=optimism, unsure=unsure)


def _carry_to_defaults(curves: Curves, seconds: Floats, status: Ints) -> None:
    """A default that picks a measured algorithm takes its time, or a table would keep what was measured as slow."""
    rows = {label: row for row, label in enumerate(curves.labels)}
    for label in (label for label in rows if label.is_default):
        measured = status == Status.MEASURED
        for column in np.flatnonzero(
            measured.any(axis=0) & np.isin(status[rows[label]], (Status.DONE, Status.UNSURE))
        ).tolist():
            picked = rows.get(dispatch(curves.call(label, curves.sizes[column])).runs or Label())
            if picked is not None and measured[picked, column]:
                seconds[rows[label], column], status[rows[label], column] = seconds[picked, column], Status.MEASURED
