"""Simulating the cells that a comparison needs and that the sweep left out."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simcore.algorithms.registry import lookup
from simcore.arrays import Bools
from simcore.status import Status
from sweeper.inputs.wording import count
from sweeper.libraries.registry import WITH_FILES
from sweeper.selection.curves import Curves, Timer, seconds_of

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
        curve.request(curve.labels[row], [curve.sizes[column] for column in columns]) for curve, row, columns in missing
    ]
    for (curve, row, columns), cells in zip(missing, timer(requests), strict=True):
        assert curve.status is not None
        curve.status[row, columns] = [cell.status for cell in cells]
        curve.seconds[row, columns] = seconds_of(cells)
    return widened


def _with_defaults(curves: Curves) -> Curves:
    """A copy, in which a default that was not swept is excluded."""
    if curves.status is None:
        return curves
    families = {label.family for label in curves.labels}
    defaults = (library.default for name, library in WITH_FILES.items() if name in families)
    added = [label for label in defaults if label not in curves.labels and lookup(curves.collective, label)]
    rows = (0, len(added)), (0, 0)
    seconds = np.pad(curves.seconds, rows, constant_values=np.inf)
    status = np.pad(curves.status, rows, constant_values=Status.EXCLUDED)
    return replace(curves, labels=[*curves.labels, *added], seconds=seconds, status=status)


def _missing(curves: Curves, pruned: bool) -> list[tuple[int, Bools]]:
    if curves.status is None or curves.series is None:
        return []
    wanted = (curves.status == Status.PRUNED) & pruned
    families = np.array([label.family for label in curves.labels])
    for library in WITH_FILES.values():
        if library.default in curves.labels:
            row, rivals = list(curves.labels).index(library.default), curves.status[families == library.name]
            wanted[row] = (curves.status[row] == Status.EXCLUDED) & (rivals == Status.DONE).any(axis=0)
    return [(row, cells) for row, cells in enumerate(wanted) if cells.any()]
