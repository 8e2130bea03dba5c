"""Follows data along messages: a send carries all that its rank has received by the time it is posted."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from simcore.arrays import Array, Bools, Ints, ranges, stable_order
from simcore.engine.graph.compiler import Compiled
from simcore.engine.graph.vertices import Vertices
from simcore.schedule import Kind, Value
from simcore.schedule.expand import Amounts, message_amounts

# The sources followed at once are as many as fit in this many 64-bit words, over all vertices.
_WORDS = 2**19


class Reach:
    """Whose data can reach whom in one structure of schedule, for each pattern of empty messages."""

    def __init__(self, compiled: Compiled, root: int) -> None:
        self.expansion, self._vertices = compiled.expansion, compiled.unfolded()
        self._sources = _followed_sources(self._vertices, root)
        self._missing: dict[bytes, tuple[Ints, Ints]] = {}

    @cached_property
    def _amounts(self) -> Amounts:
        return message_amounts(self.expansion.schedule, self._vertices.table)

    def missing(self, amounts: Sequence[Value] | None) -> tuple[Ints, Ints]:
        """Sources, and the ranks that their data cannot reach. Without `amounts`, every message carries data."""
        carries: Bools = np.ones(len(self._vertices.table), bool) if amounts is None else self._amounts(amounts) > 0
        if (key := b"" if amounts is None else np.packbits(carries).tobytes()) not in self._missing:
            dst, column = np.nonzero(~_reached(self._vertices, carries, self._sources))
            self._missing[key] = self._sources[column], dst
        return self._missing[key]


def _followed_sources(vertices: Vertices, root: int) -> Ints:
    """Every rank if they fit, else the root and at least 63 others, evenly spread."""
    ranks = vertices.table.ranks
    count = 64 * max(_WORDS // vertices.keys.size, 1)
    if ranks <= count:
        return np.arange(ranks)
    return np.union1d(np.linspace(0, ranks - 1, count - 1).astype(np.int64), [root])


def _reached(vertices: Vertices, carries: Bools, sources: Ints) -> Bools:
    """Whether each rank (a row) can have data of each source (a column). `carries` marks the rows that hold data."""
    table = vertices.table
    at_start = np.zeros((table.ranks, sources.size), bool)
    at_start[sources, np.arange(sources.size)] = True
    known = np.zeros((vertices.keys.size, -(-sources.size // 64)), np.uint64)
    known.view(np.uint8)[vertices.entries[: table.ranks], : -(-sources.size // 8)] = np.packbits(at_start, axis=1)
    done = _spread(known, *_data_edges(vertices, carries))
    exits = vertices.exits[: table.ranks]
    has: Bools = np.unpackbits(known[exits].view(np.uint8), axis=1, count=sources.size).view(bool)
    # Any-order requests are followed in posting order. Should that order wait in a circle, nothing is proven.
    return has | ~done[exits, None]


def _data_edges(vertices: Vertices, carries: Bools) -> tuple[Ints, Ints]:
    """Data moves along each strand, and from the step that posts a send to the wait for its receive."""
    poster = np.full(vertices.keys.size, -1)
    sends = vertices.sends
    holds = carries[sends] | (vertices.table.kind[sends] == Kind.SIGNAL)
    poster[vertices.sent[holds]] = vertices.steps[vertices.row_step[sends[holds]]]
    sender = poster[vertices.message[vertices.waited]]
    arrives = vertices.receiving[vertices.waited] & (sender >= 0)
    inner = np.delete(vertices.steps, vertices.steps.searchsorted(vertices.exits))
    return np.concatenate([inner, sender[arrives]]), np.concatenate([inner + 1, vertices.wait[arrives]])


def _spread(known: Array, src: Ints, dst: Ints) -> Bools:
    """ORs `known` along the edges, level by level. Returns the vertices that all their edges have reached."""
    dst = dst[stable_order(src)]
    degree, pending = np.bincount(src, minlength=len(known)), np.bincount(dst, minlength=len(known))
    first = degree.cumsum() - degree
    level = np.flatnonzero((pending == 0) & (degree > 0))
    words = np.arange(known.shape[1])
    while level.size:
        targets = dst[ranges(first[level], degree[level])]
        cells = targets[:, None] * words.size + words
        np.bitwise_or.at(known.ravel(), cells.ravel(), known[level.repeat(degree[level])].ravel())
        np.subtract.at(pending, targets, 1)
        level = np.unique(targets[pending[targets] == 0])
    done: Bools = pending == 0
    return done
