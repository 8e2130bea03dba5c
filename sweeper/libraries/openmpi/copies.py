"""tuned's file with han's, and copies of both in which a small job reaches the rules for many ranks."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from sweeper.libraries.assumptions import Version
from sweeper.libraries.checks import Job
from sweeper.libraries.openmpi import reader, writer
from sweeper.libraries.openmpi.algorithms import HAN_SIMPLE, HAN_TAKES, SIMPLE, TIMES_RANKS
from sweeper.libraries.table import ENDLESS, Span, Table

_RANKS = attrgetter("ranks")
Edits = dict[tuple[int, int], int]  # The number that replaces a part of a text.


class Pair:
    def __init__(self, text: str, tuned: Table, han: writer.HanLevels) -> None:
        self._text, self._tuned, self._levels = text, tuned, han
        self._blocks = reader.classic_blocks(reader.Numbers(text)) if reader.is_classic(text) else None
        self._han = {name: han[name].get(writer.WHOLE_COMMUNICATOR, []) for name in HAN_TAKES if name in han}

    def table(self, version: Version) -> Table:
        rules = dict(self._tuned.rules)
        for name in SIMPLE if version >= (5,) else ():
            if simple := [rule for rule in self._han.get(name, ()) if rule.algorithm == "han @simple"]:
                rules[name] = (*(rule._replace(algorithm=HAN_SIMPLE) for rule in simple), *rules.get(name, ()))
        return replace(self._tuned, rules=rules)

    def far(self, ranks: int) -> dict[str, list[int]]:
        """Above `ranks`, the first count with each choice of algorithms. Open MPI's JSON is not copied."""
        if self._blocks is None:
            return {}
        return {name: self._far(name, ranks) for name in dict.fromkeys([*self._blocks, *self._han])}

    def _far(self, name: str, ranks: int) -> list[int]:
        tuned = (self._blocks or {}).get(name, [])
        han = {span: [rule.algorithm for rule in rules] for span, rules in groupby(self._han.get(name, ()), _RANKS)}
        spans = list(han)
        edges = {*(block.ranks for block in tuned), *(edge for first, last in spans for edge in (first, last + 1))}
        starts = sorted(edge for edge in edges if ranks < edge < ENDLESS)
        first: dict[object, int] = {}
        for start, following in zip(starts, [*starts[1:], None], strict=False):
            lines = [line[1:] for block in _at(tuned, start) for line in block.lines]
            at = bisect_right(spans, Span(start, ENDLESS))
            choices = han[spans[at - 1]] if at and spans[at - 1].holds(start) else []
            # han counts one block and tuned all, so their bounds agree only in a block for one rank count.
            inexact = name in TIMES_RANKS and len(choices) > 1 and following != start + 1
            if (any(line[0] for line in lines) or {*choices} - {"han"}) and not inexact:
                first.setdefault((*lines, *choices), start)
        return list(first.values())

    def copy(self, path: Path, moved: Mapping[str, int], job: Job) -> "Pair":
        """Writes a pair in which the job's stand-ins get the rules for these rank counts, and its steps do not.

        tuned's is the same text with other numbers, so Open MPI drops it if it would drop the file.
        """
        least, levels = job.stand_ins[0], dict(self._levels)
        edits: Edits = {}
        for name, ranks in moved.items():
            blocks = (self._blocks or {}).get(name, [])
            # Of blocks with one bound, the last decides. The first serves all smaller communicators.
            lowered = enumerate(block for block in blocks if block.ranks <= ranks)
            edits |= {block.written_at: least if at else 0 for at, block in lowered}
            for block in _at(blocks, ranks) if name in TIMES_RANKS else ():
                sizes = (-(-line.size // ranks) * job.ranks for line in block.lines)
                edits |= dict(zip(block.sizes_at, sizes, strict=True))
            if name in self._han:
                rules = [rule._replace(ranks=Span(least)) for rule in self._han[name] if rule.ranks.holds(ranks)]
                levels[name] = levels[name] | {writer.WHOLE_COMMUNICATOR: rules}
        path.write_text(text := _edited(self._text, edits), encoding="utf-8")
        Path(f"{path}{writer.HAN_SUFFIX}").write_text(writer.han_text(reader.as_table({}), (), job.version, levels))
        return Pair(text, reader.classic_table(text), levels)


def _at(blocks: Sequence[reader.Block], ranks: int) -> Sequence[reader.Block]:
    """The block for the rank count, if there is one."""
    at = bisect_right(blocks, ranks, key=_RANKS)
    return blocks[max(at - 1, 0) : at]


def _edited(text: str, edits: Edits) -> str:
    parts, done = [], 0
    for (start, stop), number in sorted(edits.items()):
        parts += [text[done:start], str(number)]
        done = stop
    return "".join([*parts, text[done:]])
