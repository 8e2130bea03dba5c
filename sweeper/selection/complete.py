"""Simulating the cells that a comparison needs and that the sweep left out."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simcore.algorithms.registry import lookup
from simcore.arrays import Bools
from simcore.labels import Label
from simcore.status import Status
from sweeper.inputs.wording import count
from sweeper.libraries.policy import OLDEST
from sweeper.selection.curves import Curves
from sweeper.selection.refine import Timer

log = logging.getLogger(__name__)


def completed(curves: Sequence[Curves], timer: Timer, pruned: bool) -> list[Curves]:
    """With the default of each swept library, which a rule must beat, and if asked with the `pruned` cells."""
    widened = [_with_defaults(curve) for curve in curves]
    missing = [
        (curve, row, np.flatnonzero(cells).tolist()) for curve in widened for row, cells in _missing(curve, pruned)
    ]
    if missing:
        log.info("Simulating %s that the sweep left out.", count(sum(len(cells) for *_, cells in missing), "cell"))
    requests = [
        (curve.series(curve.labels[row]), [curve.sizes[column] for column in columns])
        for curve, row, columns in missing
        if curve.series
    ]
    for (curve, row, columns), cells in zip(missing, timer(requests), strict=True):
        assert curve.status is not None
        curve.status[row, columns] = [cell.status for cell in cells]
        curve.seconds[row, columns] = [cell.seconds if cell.status == Status.DONE else np.inf for cell in cells]
    return widened


def _with_defaults(curves: Curves) -> Curves:
    """A copy, in which a default that was not swept is excluded."""
    if curves.status is None:
        return curves
    defaults = (
        f"{library}.default" for library in OLDEST if library in (Label(label).family for label in curves.labels)
    )
    added = [label for label in defaults if label not in curves.labels and lookup(curves.collective, label)]
    rows = (0, len(added)), (0, 0)
    seconds = np.pad(curves.seconds, rows, constant_values=np.inf)
    status = np.pad(curves.status, rows, constant_values=Status.EXCLUDED)
    return replace(curves, labels=[*curves.labels, *added], seconds=seconds, status=status)


def _missing(curves: Curves, pruned: bool) -> list[tuple[int, Bools]]:
    if curves.status is None or curves.series is None:
        return []
    wanted = (curves.status == Status.PRUNED) & pruned
    families = np.array([Label(label).family for label in curves.labels])
    for library in OLDEST:
        if (default := f"{library}.default") in curves.labels:
            row, rivals = list(curves.labels).index(default), curves.status[families == library]
            wanted[row] = (curves.status[row] == Status.EXCLUDED) & (rivals == Status.DONE).any(axis=0)
    return [(row, cells) for row, cells in enumerate(wanted) if cells.any()]
