"""From the choices that each cell allows to a table's rules, whose bounds on the size can be refined by bisection."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from simcore.arrays import Bools
from simcore.labels import Label
from simcore.status import Status
from sweeper.execution.series import Series
from sweeper.execution.tasks import Cell
from sweeper.libraries.registry import new_table
from sweeper.libraries.table import ENDLESS, Rule, Span, Table
from sweeper.results.winners import TIE, ratio
from sweeper.selection.cover import DEFAULT, Band, cover, equal_runs
from sweeper.selection.curves import Curves, Timer, seconds_of
from sweeper.selection.regret import RegretGrid


class Edges(NamedTuple):
    """For each column of a band: where a rule that begins there starts, and where the rule before it stops."""

    starts: list[int]
    stops: list[int]


def table_of(grids: Sequence[RegretGrid], plain: Table, timer: Timer | None = None) -> Table:
    """`plain` is the table without rules."""
    covered = []
    for grid in grids:
        in_gap = grid.gaps_held(regret := grid.regret())
        bands = [(band, Edges(list(grid.edges), list(grid.edges))) for band in cover(regret, in_gap)]
        covered.append((grid, bands, in_gap))
    if timer:
        found = (crossovers(grid, band, in_gap, edges) for grid, bands, in_gap in covered for band, edges in bands)
        refine([crossover for some in found for crossover in some], timer)
    rules = {grid.collective: _rules(grid, bands, in_gap) for grid, bands, in_gap in covered}
    new = new_table(plain.library, rules, {ranks for grid in grids for ranks in grid.ranks})
    shared_nodes_only = plain.shared_nodes_only or new.shared_nodes_only
    return replace(plain, rules=rules, swept_ranks=new.swept_ranks, shared_nodes_only=shared_nodes_only)


def _rules(grid: RegretGrid, bands: Sequence[tuple[Band, Edges]], in_gap: Bools) -> tuple[Rule, ...]:
    """A rule for each run of one choice, grown over the following rank counts that have the same run."""
    rules: list[Rule] = []
    latest: dict[tuple[str, Span], int] = {}
    for band, (starts, stops) in bands:
        last = band.rows[-1]
        parts = [(Span(grid.ranks[band.rows[0]], grid.ranks[last]), band.choices)]
        if gap := grid.gap(last):
            parts.append((gap, np.where(in_gap[last, np.arange(len(starts)), band.choices], band.choices, DEFAULT)))
        for ranks, choices in parts:
            for start, stop in equal_runs(choices):
                if choices[start] == DEFAULT:
                    continue
                label = grid.labels[choices[start]]
                sizes = Span(starts[start], stops[stop] - 1 if stop < len(stops) else ENDLESS)
                at = latest.get((label, sizes))
                if at is not None and rules[at].ranks.last + 1 == ranks.first:
                    rules[at] = Rule(label, Span(rules[at].ranks.first, ranks.last), sizes)
                else:
                    latest[label, sizes] = len(rules)
                    rules.append(Rule(label, ranks, sizes))
    return tuple(rules)


@dataclass(eq=False)
class Crossover:
    """`labels[0]` is taken at `below` bytes and `labels[1]` at `above`."""

    grid: RegretGrid
    curves: Sequence[Curves]
    labels: tuple[Label, Label]
    gap_rows: Sequence[int]  # The rows whose gaps use the second label too.
    below: int
    above: int
    edges: Edges
    column: int

    @property
    def unit(self) -> int:
        return min(curve.table_size(1) for curve in self.curves)

    def middle(self) -> int | None:
        """The next size to try, in whole elements; None once there is no such size between the two."""
        unit = self.unit
        size = (self.below + self.above + unit) // (2 * unit) * unit
        return size if self.below + unit <= size < self.above else None

    def requests(self, size: int) -> list[tuple[Series, Sequence[int]]]:
        return [curve.request(label, [curve.swept_size(size)]) for curve in self.curves for label in self.labels]

    def narrow(self, size: int, cells: Sequence[Cell]) -> None:
        """Gives the size to one of the two labels, but never to a rule where its time or the default's is unsure."""
        unsure = [any(cell.status == Status.UNSURE for cell in cells[side::2]) for side in (0, 1)]
        if any(unsure) and self.grid.default in self.labels:
            side = self.labels.index(self.grid.default)
        elif unsure[side := int(self.second_wins(size, cells))]:
            # Neither rule can have it, so the sizes that are still open keep the default.
            self.edges.stops[self.column] = -(-self.below // self.unit) * self.unit + 1
            self.below = self.above
            return
        if side:
            self.above = self.edges.starts[self.column] = self.edges.stops[self.column] = size
        else:
            self.below = size

    def second_wins(self, size: int, cells: Sequence[Cell]) -> bool:
        grid = self.grid
        if not all(grid.holds_in_gap(row, self.labels[1], size) for row in self.gap_rows):
            return False
        seconds = seconds_of(cells).reshape(-1, 2)
        for side, label in enumerate(self.labels):
            if not all(grid.runs_as_timed(curve, label, curve.swept_size(size)) for curve in self.curves):
                seconds[:, side] = np.inf
            elif label == grid.default:  # It is kept by the same margin as at swept sizes.
                margins = np.array([max(grid.max_regret, grid.min_gain(curve, size)) for curve in self.curves])
                seconds[:, side] /= (1 + margins) * TIE
        if not np.isfinite(seconds).all():
            return bool(np.isfinite(seconds[:, 1]).all())
        return bool(ratio(seconds[:, 1], seconds[:, 0]).max() * TIE < ratio(seconds[:, 0], seconds[:, 1]).max())


def crossovers(grid: RegretGrid, band: Band, in_gap: Bools, edges: Edges) -> list[Crossover]:
    """The band's changes of algorithm that can be refined: both sides were simulated, and neither was measured."""
    found = []
    for column, _ in list(equal_runs(band.choices))[1:]:
        pair = band.choices[column - 1 : column + 1].tolist()
        first, second = (grid.default if choice == DEFAULT else grid.labels[choice] for choice in pair)
        curves = [curve for row in band.rows for curve in grid.rows[row]]
        curves = [curve for curve in curves if grid.cells[curve][column - 1 : column + 1].min() >= 0]
        if curves and all(_simulated(grid, curve, (first, second), column) for curve in curves):
            rows = [row for row in band.rows if pair[1] != DEFAULT and in_gap[row, column, pair[1]]]
            below, above = edges.starts[column - 1 : column + 1]
            found.append(Crossover(grid, curves, (first, second), rows, below, above, edges, column))
    return found


def _simulated(grid: RegretGrid, curves: Curves, labels: tuple[Label, Label], column: int) -> bool:
    if curves.series is None or not set(labels) <= set(curves.labels):
        return False
    if curves.measured_default and grid.default in labels:
        return False
    sizes = [curves.sizes[cell] for cell in grid.cells[curves][column - 1 : column + 1]]
    return not any(curves.was_measured(label, size) for label in labels for size in sizes)


def refine(found: Sequence[Crossover], timer: Timer) -> None:
    """Bisects all crossovers side by side down to one element, and moves their edges."""
    while sizes := {crossover: size for crossover in found if (size := crossover.middle())}:
        requests = {crossover: crossover.requests(size) for crossover, size in sizes.items()}
        cells = iter(timer([request for asked in requests.values() for request in asked]))
        for crossover, size in sizes.items():
            crossover.narrow(size, [next(cells)[0] for _ in requests[crossover]])
