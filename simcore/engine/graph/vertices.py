"""The vertices of a dependency graph: the steps and messages of a window of operations, whatever their sizes."""

from functools import cached_property
from typing import Any

import numpy as np

from simcore.arrays import Array, Bools, Ints, distinct, stable_order
from simcore.engine.graph.fold import Symmetry
from simcore.engine.graph.form import ARRIVAL, ENTRY, EXIT, WAITANY, message_keys, split_keys, step_keys
from simcore.engine.graph.paths import CORES
from simcore.schedule import Kind
from simcore.schedule.operations import NEVER, Operations

_NO_KEYS = np.zeros(0, np.int64)


class Vertices:
    """The vertices of one window.

    A strand is a chain of steps: its entry, its waits and its exit. Each send or computation is a message vertex,
    which waits for the steps that post it and holds up the waits that cover it.

    `strands` are those simulated, and `goes_on` marks the ones with operations in later windows. `waits` is the
    `later_waits` of the window before. `sent_as` gives each receive the kind of its send, which may lie elsewhere.
    Unless ranks have `ports`, all messages within a host take one path.
    """

    def __init__(
        self,
        table: Operations,
        hosts: Ints,
        domains: Ints,
        slots: int,
        strands: Ints,
        goes_on: Bools,
        symmetry: Symmetry | None = None,
        waits: Ints = _NO_KEYS,
        sent_as: Array | None = None,
        *,
        ports: bool = True,
    ) -> None:
        order = stable_order(table.strand)
        self.table = table = table.take(order)
        self.slots, self._domains, self._symmetry, self._ports = slots, domains, symmetry, ports
        self.within = hosts[table.rank] == hosts[table.peer_rank]
        self.requests = np.flatnonzero(table.kind <= Kind.COMPUTE)
        self.receiving = table.kind[self.requests] == Kind.RECV
        self.sending = np.flatnonzero(~self.receiving)
        self.sends = self.requests[self.sending]
        self._number(strands, goes_on, waits)
        if sent_as is None:
            kind = np.full(self.keys.size, Kind.ISEND, np.int8)
            kind[self.sent] = table.kind[self.sends]
            self.message_kind = kind[self.message]
        else:
            self.message_kind = sent_as[order[self.requests]]
        self.shapes: dict[bytes, Any] = {}  # for pricing, which has one for each mix of protocols

    def _number(self, strands: Ints, goes_on: Bools, earlier: Ints) -> None:
        table, rows, slots = self.table, self.requests, self.slots
        strand, slot, peer, until = table.strand[rows], table.slot[rows], table.peer[rows], table.until[rows]
        if self._symmetry:
            rank = table.peer_rank[rows]
            peer = peer - rank + self._symmetry.rank[rank]
        self.waited = np.flatnonzero(until != NEVER)
        self.pooled = pooled = np.flatnonzero(table.pool[rows])
        end = max(table.end_slot, 1)
        parts = [
            step_keys(strands, table.first_slot, slots, ENTRY),
            step_keys(strands, end, slots, EXIT),
            step_keys(strands[goes_on], end, slots, ENTRY),
            earlier,
            step_keys(strand[self.waited], until[self.waited], slots),
            message_keys(
                np.where(self.receiving, peer, strand), np.where(self.receiving, table.partner[rows], slot), slots
            ),
            message_keys(strand[pooled], slot[pooled], slots, ARRIVAL),
            message_keys(strand[pooled], slot[pooled], slots, WAITANY),
        ]
        self.keys, index = distinct(np.concatenate(parts))
        parts = np.split(index, np.cumsum([part.size for part in parts[:-1]]))
        self.entries, self.exits, self.next_entries, earlier, self.wait, self.message, self.arrival, self.waitany = (
            parts
        )
        self.unfinished = self.exits[goes_on]
        self.sent = self.message[self.sending]

        is_step = np.zeros(self.keys.size, bool)
        is_step[earlier] = is_step[self.wait] = True
        later = _NO_KEYS
        if table.end_slot < slots:
            later = np.flatnonzero(is_step)
            later = later[split_keys(self.keys[later], slots)[1] >= end]
        self.later_waits = self.keys[later]
        is_step[later] = False
        is_step[self.entries] = is_step[self.exits] = True
        self.steps = np.flatnonzero(is_step)
        self.row_step = self.keys[self.steps].searchsorted(step_keys(table.strand, table.slot, slots)) - 1

    @cached_property
    def pairs(self) -> tuple[Ints, Ints, Ints]:
        """A source and a destination rank for each distinct path, and the path of each of `sends`."""
        table, domains, count = self.table, self._domains, self._domains.size
        # Folded ranks of one domain load its links alike only if their classes are of one size.
        sites = domains * (count + 1) + self._symmetry.rank_copies if self._symmetry else domains
        ranks, site = distinct(sites)
        ranks[site] = np.arange(count)
        src, dst = table.rank[self.sends], table.peer_rank[self.sends]
        kind, stand_in = table.kind[self.sends], ranks[site]
        by_rank = self.within[self.sends] & (kind < Kind.SIGNAL) & self._ports
        src, dst = np.where(by_rank, src, stand_in[src]), np.where(by_rank, dst, stand_in[dst])
        dst[kind == Kind.COMPUTE] = count
        keys, path = distinct(src * (count + 1) + dst)
        src, dst = np.divmod(keys, count + 1)
        return src, np.where(dst == count, CORES, dst), path

    @cached_property
    def exchanges(self) -> Ints:
        """For each of `sends`, what its step receives, as `costs.exchange_delay` counts it."""
        table, rows = self.table, self.requests
        reduces, plain = np.zeros(self.keys.size, bool), self.receiving.copy()
        reduces[self.steps[self.row_step[table.kind == Kind.REDUCE]]] = True
        plain[self.waited] &= ~reduces[self.wait]
        key = self.row_step[rows] * table.ranks + table.peer_rank[rows]
        duplex = np.isin(self.row_step[self.sends], self.row_step[rows[self.receiving]])
        return np.asarray(
            np.sum([duplex, *(np.isin(key[self.sending], key[own]) for own in (self.receiving, plain))], 0)
        )
