"""From the choices that each cell allows to a table's rules."""

from collections.abc import Sequence

import numpy as np

from simcore.arrays import Bools
from sweeper.libraries.library import Library
from sweeper.libraries.table import ENDLESS, Rule, Span, Table
from sweeper.selection.cover import DEFAULT, Band, cover, equal_runs
from sweeper.selection.curves import Timer
from sweeper.selection.refine import crossovers, refine
from sweeper.selection.regret import RegretGrid


def table_of(grids: Sequence[RegretGrid], library: Library, timer: Timer | None = None) -> Table:
    covered = []
    for grid in grids:
        onward = grid.onward(regret := grid.regret())
        covered.append((grid, [(band, list(grid.edges)) for band in cover(regret, onward)], onward))
    if timer:
        found = (crossovers(grid, band, onward, edges) for grid, bands, onward in covered for band, edges in bands)
        refine([crossover for some in found for crossover in some], timer)
    rules = {grid.collective: _rules(grid, bands, onward) for grid, bands, onward in covered}
    return library.table(rules, sorted({ranks for grid in grids for ranks in grid.ranks}))


def _rules(grid: RegretGrid, bands: Sequence[tuple[Band, list[int]]], onward: Bools) -> tuple[Rule, ...]:
    """A rule for each run of one choice, grown over the following rank counts that have the same run."""
    rules: list[Rule] = []
    latest: dict[tuple[str, Span], int] = {}
    for band, edges in bands:
        last = band.rows[-1]
        parts = [(Span(grid.ranks[band.rows[0]], grid.ranks[last]), band.choices)]
        if gap := grid.gap(last):
            parts.append((gap, np.where(onward[last, np.arange(len(edges)), band.choices], band.choices, DEFAULT)))
        for ranks, choices in parts:
            for start, stop in equal_runs(choices):
                if choices[start] == DEFAULT:
                    continue
                label = grid.labels[choices[start]]
                sizes = Span(edges[start], edges[stop] - 1 if stop < len(edges) else ENDLESS)
                at = latest.get((label, sizes))
                if at is not None and rules[at].ranks.last + 1 == ranks.first:
                    rules[at] = Rule(label, Span(rules[at].ranks.first, ranks.last), sizes)
                else:
                    latest[label, sizes] = len(rules)
                    rules.append(Rule(label, ranks, sizes))
    return tuple(rules)
