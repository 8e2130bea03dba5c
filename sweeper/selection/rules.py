"""From the choices that each cell allows to a table's rules."""

from collections.abc import Sequence

import numpy as np

from simcore.arrays import Bools
from sweeper.libraries.table import ENDLESS, Rule, Span, Table
from sweeper.selection.contest import Contest
from sweeper.selection.cover import DEFAULT, Band, cover, stretches
from sweeper.selection.refine import Timer, crossovers, refine


def table_of(contests: Sequence[Contest], library: str, timer: Timer | None = None) -> Table:
    covered = []
    for contest in contests:
        onward = contest.onward(regret := contest.regret())
        covered.append((contest, [(band, list(contest.edges)) for band in cover(regret, onward)], onward))
    if timer:
        found = (crossovers(own, band, onward, edges) for own, bands, onward in covered for band, edges in bands)
        refine([crossover for some in found for crossover in some], timer)
    rules = {contest.collective: _rules(contest, bands, onward) for contest, bands, onward in covered}
    return Table(rules, library, tuple(sorted({ranks for contest in contests for ranks in contest.ranks})))


def _rules(contest: Contest, bands: Sequence[tuple[Band, list[int]]], onward: Bools) -> tuple[Rule, ...]:
    """A rule for each run of one choice, grown over the following rank counts that have the same run."""
    rules: list[Rule] = []
    latest: dict[tuple[str, Span], int] = {}
    for band, edges in bands:
        last = band.rows[-1]
        parts = [(Span(contest.ranks[band.rows[0]], contest.ranks[last]), band.choices)]
        if gap := contest.gap(last):
            parts.append((gap, np.where(onward[last, np.arange(len(edges)), band.choices], band.choices, DEFAULT)))
        for ranks, choices in parts:
            for start, stop in stretches(choices):
                if choices[start] == DEFAULT:
                    continue
                label = contest.labels[choices[start]]
                sizes = Span(edges[start], edges[stop] - 1 if stop < len(edges) else ENDLESS)
                at = latest.get((label, sizes))
                if at is not None and rules[at].ranks.last + 1 == ranks.first:
                    rules[at] = Rule(label, Span(rules[at].ranks.first, ranks.last), sizes)
                else:
                    latest[label, sizes] = len(rules)
                    rules.append(Rule(label, ranks, sizes))
    return tuple(rules)
