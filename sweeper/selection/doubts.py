"""How sure the predictions behind a table are, on a fitted platform."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from sweeper.libraries.table import Span
from sweeper.results.winners import TIE
from sweeper.selection.selection import Selection


class DoubtRange(NamedTuple):
    """Neighbouring sizes of one job that are in the same doubt."""

    collective: str
    nodes: int
    ranks_per_node: int
    sizes: Span
    points: int
    error: float
    min_gain: float
    beyond: tuple[str, ...]  # In what they lie beyond the measurements.


def doubt_ranges(selection: Selection) -> Iterator[DoubtRange]:
    for grid in selection.grids.values():
        for curve in (curve for row in grid.rows for curve in row):
            for doubt, run in groupby(curve.sizes, curve.doubt):
                if doubt and (sizes := list(run)):
                    job = curve.collective, curve.nodes, curve.ranks_per_node, Span(sizes[0], sizes[-1]), len(sizes)
                    yield DoubtRange(*job, doubt.error, grid.min_gain(curve, sizes[0]), doubt.beyond)


def points_in_doubt(selection: Selection) -> int:
    """Those that keep the default, but would have had a rule if the predictions were sure."""
    sure = 1 + selection.policy.min_gain_of(selection.library)
    return sum(
        sure
        <= choice.regret + 1
        < (1 + selection.grids[choice.curves.collective].min_gain(choice.curves, choice.size)) / TIE
        for choice in selection.choices
        if choice.curves.fit and choice.label == selection.table.default
    )
