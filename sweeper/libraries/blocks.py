"""A table's rules in the shape of the libraries' files: blocks of rank counts, each with steps of sizes."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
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
# Every rank parses the file, so only this many of a collective's rank counts get exact bounds. In MPICH's JSON, each
# takes about 12 kB of every rank's memory while it starts.
EXACT_COUNTS = 1_024
_USUAL_STEPS = 6  # A count with more steps takes the room of several.
_CUT_BITS = 5  # Beyond that, each doubling of the rank count is cut into 2**this blocks.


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


def blocks(table: Table, collective: str, times_ranks: bool = False, exact: int = EXACT_COUNTS) -> list[Block]:
    """The rules as blocks that cover all rank counts. `times_ranks` multiplies sizes by the rank count."""
    shaped = joined(_cut(table.spelled_out(collective), table.default))
    found: list[Block] = []
    room = MAX_RANGES
    for block in _rescaled(shaped, table, _multiplied, exact) if times_ranks else shaped:
        if (room := room - len(block.steps)) < 0:
            raise InputError(
                f"the rules of {collective} cut each other into over {MAX_RANGES:,} ranges, which is the limit for "
                "a library's file; give them fewer different bounds"
            )
        found.append(block)
    return found


def per_rank(found: Iterable[Block], table: Table, exact: int = EXACT_COUNTS) -> Iterator[Block]:
    """Blocks whose sizes are multiplied by the rank count, with the size of one rank's block instead."""
    return joined(_rescaled(found, table, _divided, exact))


def rules_in(found: Iterable[Block], default: Label) -> list[Rule]:
    """A rule for each range that does not have the default."""
    return [Rule(label, block.ranks, sizes) for block in found for sizes, label in block.ranges() if label != default]


def laid_over(found: Iterable[Block], beneath: Sequence[Rule], default: Label) -> list[Block]:
    """The blocks, with the choices of other rules wherever they have the default."""
    return list(joined(_cut([*rules_in(found, default), *beneath], default)) if beneath else found)


def joined(found: Iterable[Block]) -> Iterator[Block]:
    """Neighbouring rank counts that have the same steps are one block."""
    for steps, alike in groupby(found, lambda block: block.steps):
        spans = [block.ranks for block in alike]
        yield Block(Span(spans[0].first, spans[-1].last), steps)


def distinct(steps: Iterable[Step]) -> tuple[Step, ...]:
    """Without the steps that repeat the algorithm before them."""
    return tuple(next(run) for _, run in groupby(steps, lambda step: step.algorithm))


def overlapping(rules: Sequence[Rule]) -> Iterator[tuple[Span, list[Rule]]]:
    """Ranges of rank counts that no rule crosses, from 0 and without a gap. Each has its rules, in their order."""
    starts, reach = [0], -1
    for first, last in sorted({rule.ranks for rule in rules}):
        if first > reach:
            starts += [reach + 1, first]
        reach = max(reach, last)
    starts = sorted({*starts, reach + 1} - {ENDLESS + 1})
    groups: list[list[Rule]] = [[] for _ in starts]
    for rule in rules:
        groups[bisect_right(starts, rule.ranks.first) - 1].append(rule)
    return zip(spans_between(starts), groups, strict=True)


def _cut(rules: Sequence[Rule], default: Label) -> Iterator[Block]:
    """A library's file has thousands of blocks with sizes of their own, so they must not share one grid."""
    possible = [rule for rule in rules if rule.ranks.first <= rule.ranks.last]
    for ranks, group in overlapping(possible):
        yield from _cut_on_grid(ranks, group, default)


def _cut_on_grid(ranks: Span, rules: Sequence[Rule], default: Label) -> Iterator[Block]:
    rank_edges, size_edges = (
        _edges([rule.ranks for rule in rules], ranks),
        _edges([rule.sizes for rule in rules], Span()),
    )
    boxes = [
        _Box(number, *_indices(rank_edges, rule.ranks), slice(*_indices(size_edges, rule.sizes)))
        for number, rule in enumerate(rules)
    ]
    algorithms = [*(rule.algorithm for rule in rules), default]
    labels = list(dict.fromkeys(algorithms))
    codes = np.array(list(map({label: code for code, label in enumerate(labels)}.get, algorithms)))
    step = cache(lambda edge, code: Step(size_edges[edge], labels[code]))
    rows = _first_rules(boxes, 0, len(rank_edges), np.full(len(size_edges), len(rules), np.int32))
    spans = iter(spans_between(rank_edges, ranks.last))
    for row, alike in groupby(codes[numbers].tobytes() for numbers in rows):
        chosen, run = np.frombuffer(row, codes.dtype), [next(spans) for _ in alike]
        starts = np.flatnonzero(run_starts(chosen))
        yield Block(Span(run[0].first, run[-1].last), tuple(map(step, starts.tolist(), chosen[starts].tolist())))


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


def _edges(spans: Sequence[Span], whole: Span) -> list[int]:
    ends = (span.last + 1 for span in spans if span.last < whole.last)
    return sorted({whole.first, *(span.first for span in spans), *ends})


def spans_between(edges: Sequence[int], last: int = ENDLESS) -> list[Span]:
    return [Span(first, stop - 1) for first, stop in zip(edges, [*edges[1:], last + 1], strict=True)]


def _rescaled(
    found: Iterable[Block], table: Table, scale: Callable[[Span, Span], Span], counts: int
) -> Iterator[Block]:
    """A bound times the rank count is exact at one count, so each count gets a block of its own while there is room.

    A block for several counts keeps an algorithm only at the sizes that have it on all of them.
    """
    room = counts * _USUAL_STEPS
    for block in found:
        if len(block.steps) == 1:
            yield block
            continue
        first, last = max(block.ranks.first, 1), min(block.ranks.last, MAX_RANKS)
        cost = max(len(block.steps), _USUAL_STEPS)
        exact = range(first, min(last + 1, first + room // cost))
        room -= len(exact) * cost
        edges = {*exact, *_coarse_edges(Span(exact.stop, last), table.swept_ranks), last + 1}
        inner = sorted(edge for edge in edges if first < edge <= block.ranks.last)
        ruled = [(sizes, label) for sizes, label in block.ranges() if label != table.default]
        for ranks in spans_between([block.ranks.first, *inner], block.ranks.last):
            factors = Span(max(ranks.first, 1), max(ranks.last, 1))
            yield Block(ranks, _steps([(scale(sizes, factors), label) for sizes, label in ruled], table.default))


def _coarse_edges(ranks: Span, swept: Sequence[int]) -> Iterator[int]:
    """Where blocks begin. Swept counts and powers of two stay alone."""
    edge = ranks.first
    while edge <= ranks.last:
        yield edge
        width = 1 << max(edge.bit_length() - 1 - _CUT_BITS, 0)
        edge = edge + 1 if edge.bit_count() == 1 else edge - edge % width + width
    yield from (edge for count in swept if ranks.holds(count) for edge in (count, count + 1))


def _multiplied(sizes: Span, ranks: Span) -> Span:
    return Span(sizes.first * ranks.last, min((sizes.last + 1) * ranks.first - 1, ENDLESS))


def _divided(sizes: Span, ranks: Span) -> Span:
    return Span(-(-sizes.first // ranks.first), ENDLESS if sizes.last == ENDLESS else sizes.last // ranks.last)


def _steps(ranges: Sequence[tuple[Span, Label]], default: Label) -> tuple[Step, ...]:
    """The ranges ascend and may be empty. The default fills the gaps."""
    starts = {0: default}
    for (first, last), label in ranges:
        if first <= last:
            starts |= {first: label, last + 1: default}
    return distinct(Step(size, label) for size, label in starts.items() if size < ENDLESS)


def count_ranges(found: Sequence[Block]) -> int:
    return sum(len(block.steps) for block in found)
