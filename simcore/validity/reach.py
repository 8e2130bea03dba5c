"""Follows data along messages: a send carries all that its rank has received by the time it is posted."""

import numpy as np

from simcore.arrays import Array, Bools, Ints, ranges, stable_order
from simcore.engine.wiring import Wiring
from simcore.schedule import Kind

# The sources followed at once are as many as fit in this many 64-bit words, over all vertices.
_WORDS = 2**19


def followed_sources(wiring: Wiring, root: int) -> Ints:
    """Every rank if they fit, else the root and at least 63 others, evenly spread."""
    ranks = wiring.table.ranks
    count = 64 * max(_WORDS // wiring.keys.size, 1)
    if ranks <= count:
        return np.arange(ranks)
    return np.union1d(np.linspace(0, ranks - 1, count - 1).astype(np.int64), [root])


def reached(wiring: Wiring, carries: Bools, sources: Ints) -> Bools:
    """Whether each rank (a row) can have data of each source (a column). `carries` marks the rows that hold data."""
    table = wiring.table
    at_start = np.zeros((table.ranks, sources.size), bool)
    at_start[sources, np.arange(sources.size)] = True
    known = np.zeros((wiring.keys.size, -(-sources.size // 64)), np.uint64)
    known.view(np.uint8)[wiring.entries[: table.ranks], : -(-sources.size // 8)] = np.packbits(at_start, axis=1)
    done = _spread(known, *_data_edges(wiring, carries))
    exits = wiring.exits[: table.ranks]
    has: Bools = np.unpackbits(known[exits].view(np.uint8), axis=1, count=sources.size).view(bool)
    # Any-order requests are followed in posting order. Should that order wait in a circle, nothing is proven.
    return has | ~done[exits, None]


def _data_edges(wiring: Wiring, carries: Bools) -> tuple[Ints, Ints]:
    """Along each strand, and from the step that posts a send to the wait for its receive."""
    poster = np.full(wiring.keys.size, -1)
    sends = wiring.sends
    holds = carries[sends] | (wiring.table.kind[sends] == Kind.SIGNAL)
    poster[wiring.sent[holds]] = wiring.steps[wiring.row_step[sends[holds]]]
    sender = poster[wiring.message[wiring.waited]]
    arrives = wiring.receiving[wiring.waited] & (sender >= 0)
    inner = np.delete(wiring.steps, wiring.steps.searchsorted(wiring.exits))
    return np.concatenate([inner, sender[arrives]]), np.concatenate([inner + 1, wiring.wait[arrives]])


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
