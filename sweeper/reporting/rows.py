"""A table's rules, and between them what its default runs, each with its score."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from simcore.labels import Label
from sweeper.libraries.probes import dispatch
from sweeper.libraries.table import Rule, Span
from sweeper.selection.selection import Choice, Score, Selection, score


class Row(NamedTuple):
    rule: Rule  # Names the default where the table has no rule.
    runs: Label | None  # What the default picks, where that is known.
    score: Score | None


def rows_of(selection: Selection, collective: str) -> list[Row]:
    choices = [choice for choice in selection.choices if choice.curves.collective == collective]
    found: dict[tuple[Rule, Label | None], list[Choice]] = {
        (rule, None): [] for rule in selection.table.rules[collective]
    }
    previous: dict[tuple[Span, Label | None], Rule] = {}
    for ranks, by_size in itertools.groupby(sorted(choices, key=_position), lambda choice: choice.curves.ranks):
        current = {}
        for rule, sizes, runs, cells in _ranges(selection, list(by_size)):
            if rule is None:
                before = previous.get((sizes, runs))
                cells = found.pop((before, runs), []) + cells if before else cells
                rule = Rule(selection.table.default, Span(before.ranks.first if before else ranks, ranks), sizes)
                current[sizes, runs] = rule
            found.setdefault((rule, runs), []).extend(cells)
        previous = current
    rows = [Row(rule, runs, score(cells) if cells else None) for (rule, runs), cells in found.items()]
    return sorted(rows, key=lambda row: (row.rule.ranks.first, row.rule.sizes.first))


def _position(choice: Choice) -> tuple[int, int]:
    curves = choice.curves
    return curves.ranks, choice.size if curves.imbalance == 1 else curves.table_size(choice.size)


def _ranges(
    selection: Selection, by_size: Sequence[Choice]
) -> Iterator[tuple[Rule | None, Span, Label | None, list[Choice]]]:
    """The runs of one rank count's cells that have the same rule, or the same pick of the default."""
    table = selection.table

    def decision(choice: Choice) -> tuple[Rule | None, Label | None]:
        curves = choice.curves
        if rule := table.lookup(curves.collective, curves.ranks, curves.table_size(choice.size)):
            return rule, None
        if table.default not in curves.labels:
            return None, None
        runs = dispatch(curves.probe(table.default, choice.size)).runs
        return None, None if runs == table.default else runs

    groups = [(rule, runs, list(cells)) for (rule, runs), cells in itertools.groupby(by_size, decision)]
    first = _position(by_size[0])[1]
    for at, (rule, runs, cells) in enumerate(groups):
        last = _position(cells[-1])[1]
        if rule:
            last = rule.sizes.last
        elif at + 1 < len(groups):
            following, _, after = groups[at + 1]
            last = max(last, (following.sizes.first if following else _position(after[0])[1]) - 1)
        sizes = Span() if cells[0].curves.collective == "barrier" else Span(min(first, _position(cells[0])[1]), last)
        yield rule, sizes, runs, cells
        first = last + 1
