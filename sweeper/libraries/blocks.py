"""A table's rules in the shape of the libraries' files: blocks of rank counts, each with steps of sizes."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby, repeat
from typing import NamedTuple

import numpy as np

from simcore.arrays import Array, run_starts
from simcore.cases import MAX_RANKS
from simcore.errors import InputError
from simcore.labels import Label
from sweeper.libraries.table import ENDLESS, Rule, Span, Table

# Rules that overlap can cut each other into as many ranges as the square of their number.
MAX_RANGES = 1_000_000
READABLE_RANGES = 2_000  # Nobody reads a file with more, so it is written tersely.


class Step(NamedTuple):
    """The algorithm from this size up to the size of the next step."""

    size: int
    algorithm: Label


class Block(NamedTuple):
    ranks: Span
    steps: tuple[Step, ...]  # The first is at size 0.

    def ranges(self) -> Iterator[tuple[Span, Label]]:
        ends = [*(step.size - 1 for step in self.steps[1:]), ENDLESS]
        return ((Span(step.size, end), step.algorithm) for step, end in zip(self.steps, ends, strict=True))


def blocks(table: Table, collective: str, times_ranks: bool = False) -> list[Block]:
    """The rules as blocks that cover all rank counts. `times_ranks` multiplies sizes by a block's first count."""
    found: list[Block] = []
    room = MAX_RANGES
    for whole in _merged(table.spelled_out(collective), table.default):
        for block in _multiplied(whole, table.swept_ranks) if times_ranks else [whole]:
            if (room := room - len(block.steps)) < 0:
                raise InputError(
                    f"the rules of {collective} cut each other into over {MAX_RANGES:,} ranges, which is the limit for "
                    "a library's file; give them fewer different bounds"
                )
            found.append(block)
    return found


def _merged(rules: Sequence[Rule], default: Label) -> Iterator[Block]:
    """Neighbouring rank counts that have the same steps are one block."""
    rank_edges, size_edges = _edges([rule.ranks for rule in rules]), _edges([rule.sizes for rule in rules])
    boxes = [
        _Box(number, *_indices(rank_edges, rule.ranks), slice(*_indices(size_edges, rule.sizes)))
        for number, rule in enumerate(rules)
    ]
    algorithms = [*(rule.algorithm for rule in rules), default]
    labels = list(dict.fromkeys(algorithms))
    codes = np.array(list(map({label: code for code, label in enumerate(labels)}.get, algorithms)))
    step = cache(lambda edge, code: Step(size_edges[edge], labels[code]))
    rows = _first_rules(boxes, 0, len(rank_edges), np.full(len(size_edges), len(rules), np.int32))
    spans = iter(spans_between(rank_edges))
    for row, alike in groupby(codes[numbers].tobytes() for numbers in rows):
        chosen, ranks = np.frombuffer(row, codes.dtype), [next(spans) for _ in alike]
        starts = np.flatnonzero(run_starts(chosen))
        yield Block(Span(ranks[0].first, ranks[-1].last), tuple(map(step, starts.tolist(), chosen[starts].tolist())))


class _Box(NamedTuple):
    """A rule on the grid of all rules' bounds, whose rows are rank counts and whose columns are sizes."""

    number: int
    start: int
    stop: int
    columns: slice


def _first_rules(boxes: Sequence[_Box], start: int, stop: int, numbers: Array) -> Iterator[Array]:
    """For each of these rows, the first rule of each column. `numbers` has those of the rules that were entered.

    The rows are halved again and again, so a rule is entered for a few stretches of rows and not for each row.
    """
    numbers, partial = numbers.copy(), []
    for box in boxes:
        if box.start <= start and stop <= box.stop:
            np.minimum(numbers[box.columns], box.number, out=numbers[box.columns])
        elif box.start < stop and start < box.stop:
            partial.append(box)
    if partial:
        yield from _first_rules(partial, start, middle := (start + stop) // 2, numbers)
        yield from _first_rules(partial, middle, stop, numbers)
    else:
        yield from repeat(numbers, stop - start)


def _indices(edges: Sequence[int], span: Span) -> tuple[int, int]:
    return bisect_left(edges, span.first), bisect_right(edges, span.last)


def _edges(spans: Sequence[Span]) -> list[int]:
    return sorted({0, *(span.first for span in spans), *(span.last + 1 for span in spans if span.last < ENDLESS)})


def spans_between(edges: Sequence[int], last: int = ENDLESS) -> list[Span]:
    return [Span(first, stop - 1) for first, stop in zip(edges, [*edges[1:], last + 1], strict=True)]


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
    for ranks in spans_between([block.ranks.first, *sorted(inner)], block.ranks.last):
        factor = max(ranks.first, 2)
        yield Block(ranks, tuple(Step(min(size * factor, ENDLESS), algorithm) for size, algorithm in block.steps))


def count_ranges(found: Sequence[Block]) -> int:
    return sum(len(block.steps) for block in found)
