"""Putting measured times in the place of simulated ones, and correcting the simulated ones near them."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simcore.arrays import Array, Floats, Ints
from simcore.errors import InputError
from simcore.labels import Label
from simcore.status import Status
from sweeper.inputs.measurements.records import Measured
from sweeper.inputs.wording import count
from sweeper.libraries.dispatch import dispatch
from sweeper.results.winners import TIE
from sweeper.selection.curves import Curves
from sweeper.selection.vendor import MeasuredDefault, measured_only, unsimulated_defaults

log = logging.getLogger(__name__)

# Two cells' errors are less alike by a factor of e over this many doublings of the nodes, ranks per node and size.
_REACH = np.array([1.0, 2.0, 6.0])
_COMMON = 0.3  # The share of an error that all algorithms have.
_NOISE = 0.3  # The variance of a cell's own error, over that of the error which its neighbours share.
_MOST_ERROR = 1.5  # on a logarithmic scale. A larger one is an accident of its cell.
_NEAREST = 500  # measurements that correct one layout


class _Match(NamedTuple):
    """A measurement at a cell of the sweep."""

    cell: Measured
    curves: Curves
    at: tuple[int, int]

    @property
    def simulated(self) -> float | None:
        """An unsure time says nothing of the others' error."""
        seconds = float(self.curves.seconds[self.at])
        return seconds if self.curves.status[self.at] == Status.DONE and 0 < seconds < np.inf else None


def overridden(curves: Sequence[Curves], cells: Sequence[Measured]) -> list[Curves]:
    """The curves with each measurement in place of its swept cell, unless that cell is invalid."""
    platforms = list(dict.fromkeys(str(curve.place.get("platform")) for curve in curves))
    if len(platforms) > 1:
        keywords = (f"`platform={name!r}`" for name in platforms)
        raise InputError(f"measurements are of one machine; say which with {' or '.join(keywords)}")
    by_collective = defaultdict(list)
    for cell in cells:
        by_collective[cell.collective].append(cell)
    fitting = {curve: [cell for cell in by_collective[curve.collective] if _suits(cell, curve)] for curve in curves}
    matches = [match for curve in curves for match in _matches(curve, fitting[curve])]
    unsimulated = unsimulated_defaults(cells, {match.cell: match.simulated for match in matches if match.simulated})
    unsimulated |= {curve.collective for curve in curves if curve.measured_default}
    apart = measured_only(cells, unsimulated)
    used = {match.cell for match in matches}
    alike = defaultdict(list)
    for match in (match for match in matches if match.cell not in apart):
        alike[_apart_from_layout(match.curves)].append(match)
    found = [_override(curve, alike[_apart_from_layout(curve)]) for curve in curves]
    for at, curve in enumerate(curves):
        if curve.collective in unsimulated:
            plain = [cell for cell in fitting[curve] if cell in apart]
            found[at] = replace(found[at], measured_default=MeasuredDefault(plain))
            used.update(plain)
    # A plan's marks give the placement. Its first round is for the fit, and need not have a job of the sweep.
    if not used and not any(cell.placement for cell in cells):
        raise InputError("no measured cell is one of the sweep's; sweep the same algorithms, nodes and sizes")
    others = len(cells) - len(used)
    outside = f"; {others:,} more match no valid cell of the sweep" if others else ""
    log.info("Using %s%s.", count(len(used), "measured cell"), outside)
    return found


def _apart_from_layout(curves: Curves) -> object:
    return curves.collective, frozenset(pair for pair in curves.place.items() if pair[0] != "ranks_per_node")


def _suits(cell: Measured, curves: Curves) -> bool:
    same_elements = cell.element_bytes in (None, curves.element_bytes) or cell.collective == "barrier"
    placed_alike = cell.placement in (None, curves.mapping) or 1 in (cell.nodes, cell.ranks_per_node)
    return same_elements and placed_alike


def _matches(curves: Curves, cells: Sequence[Measured]) -> Iterator[_Match]:
    labels, sizes = ({value: at for at, value in enumerate(axis)} for axis in (curves.labels, curves.sizes))
    for cell in cells:
        size = 0 if cell.collective == "barrier" else cell.size
        here = (cell.ranks, cell.ranks_per_node) == (curves.ranks, curves.ranks_per_node) and curves.is_alone
        if here and cell.algorithm in labels and size in sizes:
            at = labels[cell.algorithm], sizes[size]
            if curves.status[at] not in (Status.INVALID, Status.NOT_APPLICABLE):
                yield _Match(cell, curves, at)


def _override(curves: Curves, matches: Sequence[_Match]) -> Curves:
    """`matches` are those of all layouts."""
    if not matches:
        return curves
    seconds, status = curves.seconds.astype(float), curves.status.copy()
    for cell, _, at in (match for match in matches if match.curves is curves):
        seconds[at], status[at] = cell.seconds, Status.MEASURED
    _carry_to_defaults(curves, seconds, status)
    # At a measured size the other times are raised by the most that a measurement exceeds its simulated time. A
    # measured algorithm then loses only to one that the simulation prefers too.
    measured = status == Status.MEASURED
    telling = measured & (curves.status != Status.UNSURE) & (curves.seconds > 0)
    optimism = np.divide(seconds, curves.seconds, out=np.ones_like(seconds), where=telling).max(axis=0, initial=1)
    factors = np.where(measured.any(axis=0), optimism, _factors(curves, matches))
    unsure = {
        (label, size): time
        for (label, size), time in curves.unsure.items()
        if not measured[curves.labels.index(label), curves.sizes.index(size)]
    }
    seconds, corrections = (
        np.where(measured, seconds, seconds * factors),
        dict(zip(curves.labels, factors, strict=True)),
    )
    return replace(curves, seconds=seconds, status=status, corrections=corrections, unsure=unsure)


def _factors(curves: Curves, matches: Sequence[_Match]) -> Floats:
    """[label, size]: measured over simulated time, as kriging expects it from the measurements around."""
    layout = np.log2([curves.nodes, curves.ranks_per_node])
    known = [(match, np.log2(np.maximum(match.cell.call[1:], 1))) for match in matches if match.simulated]
    known = sorted(known, key=lambda pair: np.abs((pair[1][:2] - layout) / _REACH[:2]).sum())[:_NEAREST]
    if not known:
        return np.ones(curves.seconds.shape)
    picks = {curve: _picks(curve) for curve in {curves, *(match.curves for match, _ in known)}}
    points, names = np.array([point for _, point in known]), np.array([picks[m.curves][m.at] for m, _ in known])
    errors = np.log([match.cell.seconds / match.curves.seconds[match.at] for match, _ in known])

    def likeness(others: Floats, other_names: Array) -> Floats:
        near = np.exp(-(np.abs(others[..., None, :] - points) / _REACH).sum(axis=-1))
        return np.asarray(near * np.where(other_names[..., None] == names, 1, _COMMON))

    weights = np.linalg.solve(
        likeness(points, names) + _NOISE * np.eye(names.size), errors.clip(-_MOST_ERROR, _MOST_ERROR)
    )
    sizes = np.array([[*layout, np.log2(max(size, 1))] for size in curves.sizes])
    return np.exp(likeness(sizes, picks[curves]) @ weights)


def _picks(curves: Curves) -> Array:
    """[label, size]: the label, or for a default the algorithm that has its time, and so is the one that it picks."""
    names = np.array(curves.labels, dtype=object)[:, None].repeat(len(curves.sizes), axis=1)
    named = np.array([not label.is_default for label in curves.labels])
    for row in np.flatnonzero(~named).tolist():
        own = curves.seconds[row]
        same = (curves.seconds <= own * TIE) & (own <= curves.seconds * TIE) & named[:, None]
        names[row] = np.where(same.any(axis=0), names[same.argmax(axis=0), 0], names[row])
    return names.astype(str)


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
