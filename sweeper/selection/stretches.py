"""A table's rules, and between them what its default runs, each with its score."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sweeper.libraries.probes import course
from sweeper.libraries.table import Rule, Span
from sweeper.selection.selection import Choice, Score, Selection, score


class Stretch(NamedTuple):
    collective: str
    rule: Rule  # Names the default where the table has no rule.
    runs: str | None  # What the default picks, where that is known.
    score: Score | None


def stretches_of(selection: Selection, collective: str) -> list[Stretch]:
    choices = [choice for choice in selection.choices if choice.curves.collective == collective]
    found: dict[tuple[Rule, str | None], list[Choice]] = {
        (rule, None): [] for rule in selection.table.rules[collective]
    }
    previous: dict[tuple[Span, str | None], Rule] = {}
    for ranks, row in itertools.groupby(sorted(choices, key=_position), lambda choice: choice.curves.ranks):
        current = {}
        for rule, sizes, runs, own in _row(selection, list(row)):
            if rule is None:
                before = previous.get((sizes, runs))
                own = found.pop((before, runs), []) + own if before else own
                rule = Rule(selection.table.default, Span(before.ranks.first if before else ranks, ranks), sizes)
                current[sizes, runs] = rule
            found.setdefault((rule, runs), []).extend(own)
        previous = current
    rows = [Stretch(collective, rule, runs, score(own) if own else None) for (rule, runs), own in found.items()]
    return sorted(rows, key=lambda row: (row.rule.ranks.first, row.rule.sizes.first))


def _position(choice: Choice) -> tuple[int, int]:
    own = choice.curves
    return own.ranks, choice.size if own.imbalance == 1 else own.table_size(choice.size)


def _row(selection: Selection, row: Sequence[Choice]) -> Iterator[tuple[Rule | None, Span, str | None, list[Choice]]]:
    """The runs of one rank count's cells that have the same rule, or the same pick of the default."""
    table = selection.table

    def decision(choice: Choice) -> tuple[Rule | None, str | None]:
        own = choice.curves
        if rule := table.lookup(own.collective, own.ranks, own.table_size(choice.size)):
            return rule, None
        if table.default not in own.labels:
            return None, None
        runs = course(own.probe(table.default, choice.size)).runs
        return None, None if runs == table.default else runs

    groups = [(rule, runs, list(own)) for (rule, runs), own in itertools.groupby(row, decision)]
    first = _position(row[0])[1]
    for at, (rule, runs, own) in enumerate(groups):
        last = _position(own[-1])[1]
        if rule:
            last = rule.sizes.last
        elif at + 1 < len(groups):
            following, _, cells = groups[at + 1]
            last = max(last, (following.sizes.first if following else _position(cells[0])[1]) - 1)
        sizes = Span() if own[0].curves.collective == "barrier" else Span(min(first, _position(own[0])[1]), last)
        yield rule, sizes, runs, own
        first = last + 1
