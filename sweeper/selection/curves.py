"""The timings that a table is derived from, with those that it needs and the sweep left out."""

import logging
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from simcore.algorithms.registry import lookup
from simcore.arrays import Bools, Floats, Ints
from simcore.labels import TABLE, Label
from simcore.status import Status
from sweeper.execution.series import Series
from sweeper.execution.tasks import Cell, Work
from sweeper.experiment.algorithms.candidate import Candidate
from sweeper.inputs.fit_record import Doubt, FitRecord
from sweeper.inputs.placement import BLOCK, Placement
from sweeper.inputs.wording import count
from sweeper.libraries.dispatch import AlgorithmCall
from sweeper.libraries.registry import WITH_FILES
from sweeper.results.reader import Result
from sweeper.results.slices import Place, Slice
from sweeper.results.winners import undecided
from sweeper.selection.vendor import MeasuredDefault

Timer = Callable[[Sequence[tuple[Work, Sequence[int]]]], list[list[Cell]]]
"""Times further cells: a `CellTimer`, with the caller's cache and client."""
log = logging.getLogger(__name__)


class Job(NamedTuple):
    """For the curves of a profile: the job that their communicator is part of, and what it calls there."""

    nodes: int
    ranks_per_node: int
    calls: Floats  # [size]: the weight of each cell.
    sharing: int  # The communicators that divide a node's network rate.


@dataclass(frozen=True, eq=False)
class Curves:
    """The times of several algorithms over the size, for one collective on one allocation."""

    collective: str
    ranks: int
    sizes: list[int]  # Ascending.
    labels: list[Label]
    seconds: Floats  # [label, size]; infinite where an algorithm has no valid time.
    status: Ints  # [label, size]
    ranks_per_node: int = 1
    element_bytes: int = 8
    imbalance: int = 1
    series: Callable[[str], Series] | None = None  # For timing a label at further sizes.
    place: Place = field(default_factory=dict)
    fixed: Place = field(default_factory=dict)  # The placement and settings that have one value in the whole sweep.
    fit: FitRecord | None = None  # of a fitted platform
    measured_default: MeasuredDefault | None = None  # Gives the plain run's times, where they cannot be simulated.
    # For each label and size, the factor that measurements have put on its simulated time.
    corrections: Mapping[Label, Floats] = field(default_factory=dict)
    unsure: dict[tuple[Label, int], float] = field(default_factory=dict)  # The unsure cells' times, by label and size.
    # For a label whose row has the times of something else, as the default's has those of a plain run.
    stand_ins: Mapping[str, Candidate] = field(default_factory=dict)
    job: Job | None = None

    @property
    def nodes(self) -> int:
        return -(-self.ranks // self.ranks_per_node)

    @property
    def job_layout(self) -> tuple[int, int]:
        """The nodes of the whole job, and the ranks on each."""
        return (self.job.nodes, self.job.ranks_per_node) if self.job else (self.nodes, self.ranks_per_node)

    @property
    def is_alone(self) -> bool:
        """Whether its calls have the network to themselves, as in a benchmark."""
        return not self.job or self.job.sharing == 1

    @property
    def mapping(self) -> str:
        """How the ranks are dealt to the nodes. A random placement fills scattered nodes in blocks."""
        return Placement.parse({**self.fixed, **self.place}.get("placement", BLOCK)).mapping

    def doubt(self, size: int) -> Doubt | None:
        return self.fit.doubt(self.collective, self.nodes, self.ranks_per_node, size) if self.fit else None

    def fitted_by(self, fit: FitRecord | None) -> "Curves":
        """With what a fit says of them. A default that it could not simulate has no times until some are given."""
        unsimulated = fit and self.collective in fit.unsimulated_defaults
        return replace(self, fit=fit, measured_default=MeasuredDefault() if unsimulated else None)

    def table_size(self, size: int) -> int:
        """The size that a table's rules compare for this swept size: whole elements, and the mean of unequal blocks."""
        size = -(-size // self.element_bytes) * self.element_bytes
        if self.imbalance == 1:
            return size
        sums = np.arange(2 * self.ranks - 1 if self.collective == "alltoallv" else self.ranks)
        # In alltoallv, this many pairs of ranks have each sum.
        uses = self.ranks - abs(sums - self.ranks + 1) if self.collective == "alltoallv" else np.ones_like(sums)
        return size * int(uses @ (1 + sums % self.imbalance)) // int(uses.sum())

    def swept_size(self, size: int) -> int:
        """The size to ask a sweep for, to get blocks whose mean is about `size`."""
        if self.imbalance == 1:
            return size
        many = 1 << 20
        return size * many // self.table_size(many * self.element_bytes) * self.element_bytes

    def cell_holding(self, size: int) -> int | None:
        """The swept size whose rule runs on to a size as rules count it; None outside the sweep."""
        at = bisect_right(self.sizes, size, key=self.table_size) - 1
        return self.sizes[at] if at >= 0 and size <= self.table_size(self.sizes[-1]) else None

    def times(self, label: Label) -> Floats:
        """[size]: infinite for a label that was not swept."""
        return self.seconds[self.labels.index(label)] if label in self.labels else np.full(len(self.sizes), np.inf)

    def request(self, label: str, sizes: Sequence[int]) -> tuple[Series, Sequence[int]]:
        assert self.series
        series = self.series(label)
        return series._replace(algorithm=self.stand_ins.get(label, series.algorithm)), sizes

    def call(self, label: str, size: int) -> AlgorithmCall:
        if (stand_in := self.stand_ins.get(label)) and Label(stand_in.label).family != TABLE:
            label = stand_in.label
        return AlgorithmCall(self.collective, label, self.ranks, size, self.ranks_per_node, self.element_bytes)

    def undecided(self, labels: Collection[str]) -> Bools:
        """[size]: whether one of the labels is pending or has failed, and so might be the fastest."""
        return undecided(self.status[[label in labels for label in self.labels]])

    def corrected(self, seconds: float, label: Label, size: int) -> float:
        """A further simulated time, made comparable with those of the curves."""
        return (
            seconds * float(self.corrections[label][self.sizes.index(size)]) if label in self.corrections else seconds
        )

    def measured(self, label: Label) -> Bools:
        """[size]"""
        status = self.status[self.labels.index(label)] if label in self.labels else np.zeros(len(self.sizes))
        return np.equal(status, Status.MEASURED)

    def was_measured(self, label: Label, size: int) -> bool:
        return bool(self.measured(label)[self.sizes.index(size)])

    def has_measured(self, size: int) -> bool:
        return Status.MEASURED in self.status[:, self.sizes.index(size)]

    def starts(self) -> list[int]:
        """The least size at which a rule for each cell starts."""
        return [size if self.imbalance == 1 else self.table_size(size) for size in self.sizes]


def curves_of(result: Result) -> list[Curves]:
    """All of a result's valid times. A size at which nothing was asked for is left out."""
    return [
        _curves(result, cells).fitted_by(result.fits.get(cells.scalars["platform"]))
        for collective, timings in result.collectives.items()
        for cells in Slice.each(collective, timings, ("algorithm", "size"), all_labels=True)
    ]


def _curves(result: Result, cells: Slice) -> Curves:
    scalars = cells.scalars
    return Curves(
        cells.group,
        scalars["nodes"] * scalars["ranks_per_node"],
        cells.axes[0],
        cells.labels,
        np.where(np.isnan(cells.seconds), np.inf, cells.seconds),
        cells.status,
        scalars["ranks_per_node"],
        scalars.get("element_bytes", 8),
        scalars.get("imbalance", 1),
        lambda label: result.series(cells.group, algorithm=label, **scalars),
        {name: value for name, value in cells.place.items() if name != "nodes"},
        {name: value for name, value in cells.fixed.items() if name not in ("element_bytes", "imbalance", "root")},
        unsure=unsure_times(cells.labels, cells.axes[0], cells.unsure_seconds, cells.status),
    )


def unsure_times(
    labels: Sequence[Label], sizes: Sequence[int], seconds: Floats, status: Ints
) -> dict[tuple[Label, int], float]:
    cells = np.argwhere(status == Status.UNSURE).tolist()
    return {(labels[row], sizes[column]): float(seconds[row, column]) for row, column in cells}


def seconds_of(cells: Iterable[Cell]) -> Floats:
    """Infinite where a cell has no valid time."""
    return np.array([cell.seconds if cell.status == Status.DONE else np.inf for cell in cells])


def completed(curves: Sequence[Curves], timer: Timer, pruned: bool) -> list[Curves]:
    """Simulates what the sweep left out: each library's default, which a rule must beat, and the `pruned` cells."""
    widened = [_with_defaults(curve) for curve in curves]
    missing = [(curve, row, cells) for curve in widened for row, cells in _missing(curve, pruned)]
    if missing:
        log.info(
            "Simulating %s that the sweep left out.", count(sum(int(cells.sum()) for *_, cells in missing), "cell")
        )
    fill(missing, timer)
    return widened


def fill(missing: Sequence[tuple[Curves, int, Bools]], timer: Timer) -> None:
    """Simulates these cells of a row of each of the curves, in place."""
    requests = [curve.request(curve.labels[row], list(compress(curve.sizes, wanted))) for curve, row, wanted in missing]
    for (curve, row, wanted), cells in zip(missing, timer(requests), strict=True):
        curve.status[row, wanted] = [cell.status for cell in cells]
        timed = zip(seconds_of(cells), compress(curve.sizes, wanted), strict=True)
        curve.seconds[row, wanted] = [curve.corrected(seconds, curve.labels[row], size) for seconds, size in timed]
        unsure = (cell for cell in cells if cell.status == Status.UNSURE)
        curve.unsure.update({(curve.labels[row], cell.size): cell.seconds for cell in unsure})


def _with_defaults(curves: Curves) -> Curves:
    """A copy with a row of excluded cells for each library's default that was not swept."""
    families = {label.family for label in curves.labels}
    defaults = (library.default for name, library in WITH_FILES.items() if name in families)
    added = [label for label in defaults if label not in curves.labels and lookup(curves.collective, label)]
    rows = (0, len(added)), (0, 0)
    seconds = np.pad(curves.seconds, rows, constant_values=np.inf)
    status = np.pad(curves.status, rows, constant_values=Status.EXCLUDED)
    return replace(curves, labels=[*curves.labels, *added], seconds=seconds, status=status, unsure=dict(curves.unsure))


def _missing(curves: Curves, pruned: bool) -> list[tuple[int, Bools]]:
    wanted = (curves.status == Status.PRUNED) & pruned
    families = np.array([label.family for label in curves.labels])
    for library in WITH_FILES.values():
        if library.default in curves.labels:
            row, rivals = curves.labels.index(library.default), curves.status[families == library.name]
            wanted[row] = (curves.status[row] == Status.EXCLUDED) & (rivals == Status.DONE).any(axis=0)
    return [(row, cells) for row, cells in enumerate(wanted) if cells.any()]
