"""Moving each change of algorithm from the size at which it was seen to the size at which it happens."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simcore.arrays import Bools
from simcore.labels import Label
from sweeper.execution.series import Series
from sweeper.execution.tasks import Cell
from sweeper.results.winners import TIE, ratio
from sweeper.selection.cover import DEFAULT, Band, equal_runs
from sweeper.selection.curves import Curves, Timer, seconds_of
from sweeper.selection.regret import RegretGrid


@dataclass(eq=False)
class Crossover:
    """`labels[0]` is taken at `below` bytes and `labels[1]` at `above`."""

    grid: RegretGrid
    curves: Sequence[Curves]
    labels: tuple[Label, Label]
    onward_rows: Sequence[int]  # The rows whose gaps use the second label too.
    below: int
    above: int
    edges: list[int]
    column: int

    @property
    def unit(self) -> int:
        """The bytes, as a table sees them, by which a call can grow."""
        return min(curve.table_size(1) for curve in self.curves)

    def requests(self, size: int) -> list[tuple[Series, Sequence[int]]]:
        return [curve.request(label, [_swept_size(curve, size)]) for curve in self.curves for label in self.labels]

    def second_wins(self, size: int, cells: Sequence[Cell]) -> bool:
        grid = self.grid
        if not all(grid.holds_onward(row, self.labels[1], size) for row in self.onward_rows):
            return False
        seconds = seconds_of(cells).reshape(-1, 2)
        for side, label in enumerate(self.labels):
            if not all(grid.runs_as_timed(curve, label, _swept_size(curve, size)) for curve in self.curves):
                seconds[:, side] = np.inf
            elif label == grid.default:  # It is kept by the same margin as at swept sizes.
                seconds[:, side] /= (1 + grid.max_regret) * TIE
        if not np.isfinite(seconds).all():
            return bool(np.isfinite(seconds[:, 1]).all())
        return bool(ratio(seconds[:, 1], seconds[:, 0]).max() * TIE < ratio(seconds[:, 0], seconds[:, 1]).max())


def _swept_size(curves: Curves, size: int) -> int:
    """The size to ask a sweep for, to get blocks whose mean is about `size`."""
    if curves.imbalance == 1:
        return size
    many = 1 << 20
    return size * many // curves.table_size(many * curves.element_bytes) * curves.element_bytes


def crossovers(grid: RegretGrid, band: Band, onward: Bools, edges: list[int]) -> list[Crossover]:
    """Those that a simulation can place: both sides were simulated, and neither was measured."""
    found = []
    for column, _ in list(equal_runs(band.choices))[1:]:
        pair = band.choices[column - 1 : column + 1].tolist()
        first, second = (grid.default if choice == DEFAULT else grid.labels[choice] for choice in pair)
        curves = [curve for row in band.rows for curve in grid.rows[row]]
        curves = [curve for curve in curves if grid.cells[curve][column - 1 : column + 1].min() >= 0]
        if curves and all(_simulated(grid, curve, (first, second), column) for curve in curves):
            rows = [row for row in band.rows if pair[1] != DEFAULT and onward[row, column, pair[1]]]
            below, above = edges[column - 1 : column + 1]
            found.append(Crossover(grid, curves, (first, second), rows, below, above, edges, column))
    return found


def _simulated(grid: RegretGrid, curves: Curves, labels: tuple[Label, Label], column: int) -> bool:
    if curves.series is None or not set(labels) <= set(curves.labels):
        return False
    sizes = [curves.sizes[cell] for cell in grid.cells[curves][column - 1 : column + 1]]
    return not any(curves.was_measured(label, size) for label in labels for size in sizes)


def refine(found: Sequence[Crossover], timer: Timer) -> None:
    """Bisects all crossovers side by side down to one element, and moves their edges."""
    while True:
        middles = {
            crossover: (crossover.below + crossover.above + crossover.unit) // (2 * crossover.unit) * crossover.unit
            for crossover in found
        }
        middles = {
            crossover: size
            for crossover, size in middles.items()
            if crossover.below + crossover.unit <= size < crossover.above
        }
        if not middles:
            break
        requests = {crossover: crossover.requests(size) for crossover, size in middles.items()}
        cells = iter(timer([request for asked in requests.values() for request in asked]))
        for crossover, size in middles.items():
            if crossover.second_wins(size, [next(cells)[0] for _ in requests[crossover]]):
                crossover.above = size
            else:
                crossover.below = size
    for crossover in found:
        crossover.edges[crossover.column] = crossover.above
