"""Moving each change of algorithm from the size at which it was seen to the size at which it happens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from simcore.arrays import Bools
from simcore.status import Status
from sweeper.execution.rows import Cell
from sweeper.execution.series import Series
from sweeper.selection.contest import INSTANT, TIE, Contest
from sweeper.selection.cover import DEFAULT, Band, stretches
from sweeper.selection.curves import Curves

Timer = Callable[[Sequence[tuple[Series, Sequence[int]]]], list[list[Cell]]]
"""Times series at further sizes, such as `sweeper.execution.timing.time_cells` with a cache."""


@dataclass(eq=False)
class Crossover:
    """`labels[0]` is taken at `below` elements and `labels[1]` at `above`."""

    contest: Contest
    curves: Sequence[Curves]
    labels: tuple[str, str]
    onward_rows: Sequence[int]  # The rows whose gaps use the second label too.
    below: int
    above: int
    edges: list[int]
    column: int

    @property
    def unit(self) -> int:
        """The bytes, as a table sees them, by which a call can grow."""
        return min(own.table_size(1) for own in self.curves)

    def requests(self, size: int) -> list[tuple[Series, Sequence[int]]]:
        return [
            (own.series(label), [_swept_size(own, size)]) for own in self.curves if own.series for label in self.labels
        ]

    def second_wins(self, size: int, cells: Sequence[Cell]) -> bool:
        contest = self.contest
        if not all(contest.holds_onward(row, self.labels[1], size) for row in self.onward_rows):
            return False
        seconds = np.array([cell.seconds if cell.status == Status.DONE else np.inf for cell in cells]).reshape(-1, 2)
        seconds += INSTANT
        for side, label in enumerate(self.labels):
            if not all(contest.counts(own, label, _swept_size(own, size)) for own in self.curves):
                seconds[:, side] = np.inf
            elif label == contest.default:  # It is kept by the same margin as at swept sizes.
                seconds[:, side] /= (1 + contest.max_regret) * TIE
        if not np.isfinite(seconds).all():
            return bool(np.isfinite(seconds[:, 1]).all())
        return bool((seconds[:, 1] / seconds[:, 0]).max() * TIE < (seconds[:, 0] / seconds[:, 1]).max())


def _swept_size(curves: Curves, size: int) -> int:
    """The size to ask a sweep for, to get blocks whose mean is about `size`."""
    if curves.imbalance == 1:
        return size
    many = 1 << 20
    return size * many // curves.table_size(many * curves.element_bytes) * curves.element_bytes


def crossovers(contest: Contest, band: Band, onward: Bools, edges: list[int]) -> list[Crossover]:
    """Those that a simulation can place: both sides were simulated, and neither was measured."""
    found = []
    for column, _ in list(stretches(band.choices))[1:]:
        pair = band.choices[column - 1 : column + 1].tolist()
        first, second = (contest.default if choice == DEFAULT else contest.labels[choice] for choice in pair)
        curves = [own for row in band.rows for own in contest.rows[row]]
        curves = [own for own in curves if contest.cells[own][column - 1 : column + 1].min() >= 0]
        if curves and all(_simulated(contest, own, (first, second), column) for own in curves):
            rows = [row for row in band.rows if pair[1] != DEFAULT and onward[row, column, pair[1]]]
            below, above = edges[column - 1 : column + 1]
            found.append(Crossover(contest, curves, (first, second), rows, below, above, edges, column))
    return found


def _simulated(contest: Contest, curves: Curves, labels: tuple[str, str], column: int) -> bool:
    if curves.series is None or not set(labels) <= set(curves.labels):
        return False
    sizes = [curves.sizes[cell] for cell in contest.cells[curves][column - 1 : column + 1]]
    return not any(curves.was_measured(label, size) for label in labels for size in sizes)


def refine(found: Sequence[Crossover], timer: Timer) -> None:
    """Bisects all crossovers side by side down to one element, and moves their edges."""
    while True:
        middles = {each: (each.below + each.above + each.unit) // (2 * each.unit) * each.unit for each in found}
        middles = {each: size for each, size in middles.items() if each.below + each.unit <= size < each.above}
        if not middles:
            break
        requests = {each: each.requests(size) for each, size in middles.items()}
        cells = iter(timer([request for own in requests.values() for request in own]))
        for each, size in middles.items():
            if each.second_wins(size, [next(cells)[0] for _ in requests[each]]):
                each.above = size
            else:
                each.below = size
    for each in found:
        each.edges[each.column] = each.above
