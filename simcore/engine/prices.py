"""What a protocol charges schedules for each kind of cost, found without simulating them."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from simcore.arrays import Floats, Ints, distinct, mix
from simcore.engine import costs
from simcore.engine.graph.compiler import Compiled
from simcore.network import Protocol
from simcore.schedule import Kind, Value
from simcore.schedule.form import SENDS


class Cost(IntEnum):
    """If all of these grow by one factor, so does a schedule's time, apart from `call_overhead`."""

    LATENCY = 0
    TRANSFER = 1
    INTRA_NODE_LATENCY = 2
    INTRA_NODE_TRANSFER = 3
    SEND = 4
    RECEIVE = 5
    REDUCE = 6
    COPY = 7
    PAGE_FAULT = 8


_WORK = {Kind.RECV: Cost.RECEIVE, Kind.REDUCE: Cost.REDUCE, Kind.COPY: Cost.COPY, Kind.ALLOCATE: Cost.PAGE_FAULT}


class Prices:
    """Operations that cost the same count as often as the rank with the most of them has one.

    That is about how often the longest chain of a tree, a ring or a pipeline meets them, relative to each other.
    """

    def __init__(self, tallies: Sequence[Floats]) -> None:
        """Each schedule is given by its `tally`."""
        self._schedules = len(tallies)
        self._owner = np.arange(len(tallies)).repeat(list(map(len, tallies)))
        self._kind, self._amount, within, self._exchanges, self._count, self._latency, self._per_byte = np.concatenate(
            tallies
        ).T.copy()
        self._within, self._sends = within > 0, np.isin(self._kind, SENDS)
        self._work = np.select([self._kind == kind for kind in _WORK], list(_WORK.values()), Cost.SEND)

    def __call__(self, protocol: Protocol) -> Floats:
        """The seconds of each schedule (row) and `Cost` (column)."""
        amount, within = self._amount, self._within
        latency, moved = costs.transfer(protocol, amount, self._latency, within)
        latency += costs.exchange_delay(protocol, amount, within, self._exchanges.astype(int))
        pays = (self._work == Cost.RECEIVE) & costs.send_modes(protocol, Kind.SEND, amount, within).detached
        work = costs.durations(protocol, self._kind, amount, within)
        work += costs.arrival_overhead(protocol, amount, pays, within)
        return (
            self._totals(np.where(within, Cost.INTRA_NODE_LATENCY, Cost.LATENCY), latency * self._sends)
            + self._totals(np.where(within, Cost.INTRA_NODE_TRANSFER, Cost.TRANSFER), moved * self._per_byte)
            + self._totals(self._work, work)
        )

    def modes(self, protocol: Protocol) -> Ints:
        """For each schedule, a number that changes when a threshold passes the size of one of its messages."""
        modes = np.array(costs.send_modes(protocol, self._kind, self._amount, self._within)) & self._sends
        marks = np.zeros(self._schedules, np.uint64)
        np.add.at(marks, self._owner, mix(np.arange(self._owner.size) * 8 + [1, 2, 4] @ modes))
        return marks.view(np.int64)

    def _totals(self, cost: Ints, seconds: Floats) -> Floats:
        totals = np.bincount(self._owner * len(Cost) + cost, self._count * seconds, self._schedules * len(Cost))
        return np.asarray(totals, float).reshape(-1, len(Cost))


def tally(compiled: Compiled, amounts: Sequence[Value], repeats: Sequence[float] = ()) -> Floats:
    """A row for the operations of each kind, amount, locality and exchange: those, their count and their mean path.

    For a schedule whose loops were cut short, `repeats` says for how many each operation of a statement stands.
    """
    windows = []
    for vertices, read in compiled.windows():
        table, nbytes, path = vertices.table, read(amounts), vertices.pairs[2]
        paths = compiled.graph(vertices, nbytes, compiled.platform.protocol).paths
        of_sends = np.zeros((3, len(table)))
        of_sends[:, vertices.sends] = vertices.exchanges, paths.latency[path], 1 / paths.cap[path]
        of_sends[:, table.kind >= Kind.SIGNAL] = 0
        weight = read(repeats) if repeats else np.ones(len(table))
        windows.append(np.vstack([table.rank, table.kind, nbytes, vertices.within, weight, of_sends]))
    rank, kind, nbytes, within, weight, exchanges, latency, per_byte = np.hstack(windows)
    size = np.unique(nbytes, return_inverse=True)[1]
    keys = ((size * len(Kind) + kind) * 2 + within) * 4 + exchanges
    _, first, alike, total = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    pairs, pair = distinct(alike * compiled.hosts.size + rank.astype(np.int64))
    most = np.zeros(first.size)
    np.maximum.at(most, pairs // compiled.hosts.size, np.bincount(pair, weight))
    means = (np.bincount(alike, column, first.size) / total for column in (latency, per_byte))
    return np.column_stack([kind[first], nbytes[first], within[first], exchanges[first], most, *means])
