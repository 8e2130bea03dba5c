"""A table in the shape that the libraries' files have: blocks of rank counts, each with ascending sizes."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from simcore.cases import MAX_RANKS
from simcore.labels import Label
from sweeper.libraries.table import ENDLESS, Rule, Span, Table


class Step(NamedTuple):
    """From this size up to the next step's."""

    size: int
    algorithm: Label


class Block(NamedTuple):
    ranks: Span
    steps: tuple[Step, ...]  # The first is at size 0.

    def ranges(self) -> Iterator[tuple[Span, Label]]:
        ends = [*(step.size - 1 for step in self.steps[1:]), ENDLESS]
        return ((Span(step.size, end), step.algorithm) for step, end in zip(self.steps, ends, strict=True))


def blocks(table: Table, collective: str, times_ranks: bool = False) -> list[Block]:
    """They cover all rank counts from 0. With `times_ranks`, sizes are multiplied by each block's first count."""
    rules = table.rules.get(collective, ())
    found: list[Block] = []
    for ranks in _spans_between(_edges([rule.ranks for rule in rules])):
        steps = _steps([rule for rule in rules if rule.ranks.holds(ranks.first)], table.default)
        if found and found[-1].steps == steps:
            ranks = Span(found.pop().ranks.first, ranks.last)
        found.append(Block(ranks, steps))
    return [part for block in found for part in _multiplied(block, table.swept_ranks)] if times_ranks else found


def _edges(spans: Sequence[Span]) -> list[int]:
    return sorted({0, *(span.first for span in spans), *(span.last + 1 for span in spans if span.last < ENDLESS)})


def _spans_between(edges: Sequence[int], last: int = ENDLESS) -> list[Span]:
    return [Span(first, stop - 1) for first, stop in zip(edges, [*edges[1:], last + 1], strict=True)]


def _steps(rules: Sequence[Rule], default: Label) -> tuple[Step, ...]:
    edges = _edges([rule.sizes for rule in rules])
    chosen = [default] * len(edges)
    for rule in reversed(rules):  # The first rule that matches decides.
        start, stop = bisect_left(edges, rule.sizes.first), bisect_right(edges, rule.sizes.last)
        chosen[start:stop] = [rule.algorithm] * (stop - start)
    return tuple(Step(size, chosen[at]) for at, size in enumerate(edges) if not at or chosen[at] != chosen[at - 1])


def _multiplied(block: Block, swept: Sequence[int]) -> Iterator[Block]:
    """A threshold times the rank count is exact at one count, so the block is cut at each that matters.

    Those are the swept counts and the powers of two. In a table that does not list swept counts they are all up to
    16, and then eight in each doubling.
    """
    if len(block.steps) == 1:
        yield block
        return
    leading = [1] if swept else range(1, 16)
    round_counts = (digits << shift for digits in leading for shift in range(MAX_RANKS.bit_length()))
    inner = {n for n in (*swept, *round_counts) if max(block.ranks.first, 2) < n <= min(block.ranks.last, MAX_RANKS)}
    for ranks in _spans_between([block.ranks.first, *sorted(inner)], block.ranks.last):
        factor = max(ranks.first, 2)
        yield Block(ranks, tuple(Step(min(size * factor, ENDLESS), algorithm) for size, algorithm in block.steps))
