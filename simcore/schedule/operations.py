"""A window of a schedule as a flat table, and the matching of its sends with its receives."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from simcore.arrays import Array, Ints, run_positions, stable_order
from simcore.errors import TooLarge
from simcore.schedule.form import Kind

NEVER = 2**36
"""The slot of a wait or a partner that does not exist. Real slots are smaller."""

MAX_HELD = 2**25
"""The most operations held in memory at once, at about 300 bytes each in the engine."""

_COLUMNS = ("slot", "strand", "kind", "peer", "tag", "until", "pool", "partner")

Item = TypeVar("Item")


@dataclass(eq=False)
class Operations:
    """A row per operation with a slot in `first_slot <= slot < end_slot`, each strand's rows in slot order.

    Waits have no rows: a request names the slot of its wait.
    """

    ranks: int
    first_slot: int
    end_slot: int
    slot: Ints
    strand: Ints  # strand number x ranks + rank
    kind: Array
    peer: Ints  # a rank; once matched, the partner's strand
    tag: Ints
    until: Ints  # the slot of the wait, or NEVER
    pool: Ints  # 0, or a number that a strand's any-order requests share
    partner: Ints  # the slot of the matching send or receive, or NEVER

    def __len__(self) -> int:
        return self.slot.size

    @property
    def rank(self) -> Ints:
        return self._rank_of(self.strand)

    @property
    def peer_rank(self) -> Ints:
        return self._rank_of(self.peer)

    def _rank_of(self, strand: Ints) -> Ints:
        return strand % self.ranks if strand.max(initial=0) >= self.ranks else strand

    @property
    def sends(self) -> Ints:
        """The rows that send a message over the network."""
        return np.flatnonzero((self.kind > Kind.RECV) & (self.kind < Kind.SIGNAL))

    @property
    def unmatched(self) -> Ints:
        return np.flatnonzero((self.kind <= Kind.SIGNAL) & (self.partner == NEVER))

    def take(self, rows: Array | slice) -> "Operations":
        return replace(self, **{name: getattr(self, name)[rows] for name in _COLUMNS})

    @staticmethod
    def join(parts: Sequence["Operations"]) -> "Operations":
        if len(filled := [part for part in parts if len(part)]) <= 1:
            return replace((filled or parts)[0], first_slot=parts[0].first_slot, end_slot=parts[-1].end_slot)
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS}
        return Operations(parts[0].ranks, parts[0].first_slot, parts[-1].end_slot, **columns)


def match(table: Operations) -> None:
    """Fills in partners: messages between two ranks with one tag match in the order posted."""
    rows = table.unmatched
    if not rows.size:
        return
    receiving = table.kind[rows] == Kind.RECV
    sends, receives = rows[~receiving], rows[receiving]
    rank = table.rank
    send_channel = rank[sends] * table.ranks + table.peer[sends]
    receive_channel = table.peer[receives] * table.ranks + rank[receives]
    if table.tag.any():
        tags, tag = np.unique(table.tag[rows], return_inverse=True)
        send_channel = send_channel * tags.size + tag[~receiving]
        receive_channel = receive_channel * tags.size + tag[receiving]
    order = stable_order(send_channel)
    sends, send_channel = sends[order], send_channel[order]
    order = stable_order(receive_channel)
    receives, receive_channel = receives[order], receive_channel[order]
    if not np.array_equal(send_channel, receive_channel):
        index = receive_channel.searchsorted(send_channel) + run_positions(send_channel)
        found = index < receive_channel.searchsorted(send_channel, "right")
        sends, receives = sends[found], receives[index[found]]
    for one, other in ((sends, receives), (receives, sends)):
        table.partner[one] = table.slot[other]
        table.peer[one] = table.strand[other]


def matched(windows: Iterable[Operations], slots: int) -> Iterator[Operations]:
    """The same rows with their partners. Rows are held back until their partner appears or the schedule ends."""
    held: list[Operations] = []
    for window in windows:
        table = Operations.join([*held, window])
        if len(table) > MAX_HELD:
            raise TooLarge(f"more than {MAX_HELD:,} operations lie between a message and its match")
        match(table)
        cut = int(table.slot[table.unmatched].min(initial=table.end_slot))
        if table.end_slot in (cut, slots):
            held = []
            yield table
            continue
        early = table.slot < cut
        held = [replace(table.take(~early), first_slot=cut)]
        if cut > table.first_slot:
            yield replace(table.take(early), end_slot=cut)


def gathered(windows: Iterable[Operations], rows: int) -> Iterator[Operations]:
    """Joins neighbouring windows, up to about `rows` rows each."""
    return map(Operations.join, batched(windows, len, rows))


def batched(items: Iterable[Item], size: Callable[[Item], int], limit: int) -> Iterator[list[Item]]:
    """Runs of items whose sizes add up to at most `limit`. A larger item is a run by itself."""
    run: list[Item] = []
    total = 0
    for item in items:
        if run and total + size(item) > limit:
            yield run
            run, total = [], 0
        run.append(item)
        total += size(item)
    yield run
