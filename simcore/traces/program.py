"""Compiles a trace to the schedule form: windows of operations, with each collective's schedule spliced in."""

import heapq
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from simcore.algorithms.call import Selector
from simcore.arrays import Bools, Ints, run_positions, stable_order
from simcore.engine import Traits, Window
from simcore.errors import TooLarge
from simcore.schedule import Kind
from simcore.schedule.operations import NEVER, Operations
from simcore.traces.expansions import Expansions
from simcore.traces.names import Action
from simcore.traces.plans import Plans, plan_calls
from simcore.traces.requests import NONE
from simcore.traces.trace import Trace

WINDOW = 2**16
"""Operations compiled at once. It is the same for any number of lanes, so that they cannot change a result."""

_KINDS = np.full(len(Action), Kind.WAIT, np.int8)  # which has no row
_KINDS[[Action.SEND, Action.SSEND, Action.ISSEND]] = Kind.SEND, Kind.SSEND, Kind.ISSEND
_KINDS[[Action.ISEND, Action.SENDRECV]] = Kind.ISEND
_KINDS[[Action.RECV, Action.IRECV]] = Kind.RECV
_KINDS[[Action.COMPUTE, Action.COMBINE]] = Kind.COMPUTE
_KINDS[[Action.SLEEP, Action.TEST, Action.POLL]] = Kind.SLEEP


_JOIN_SLOTS = 2
"""What follows a forked strand's last signal in a schedule: the rank's receive of it, and its wait."""


class Program:
    """A trace under one selector. Row k of the trace starts at `slot[k]` and is over at `last_slot[k]`.

    The engine times the ends of `timed_rows`: each rank's last row. If `itemised`, they include the rows whose duration
    only the engine knows, and it times their starts as well.
    """

    def __init__(self, trace: Trace, selector: Selector, traits: Traits, *, itemised: bool = False) -> None:
        self.trace, self.selector, self.traits = trace, selector, traits
        self.plans = plans = plan_calls(trace, np.array(traits.nodes), selector, traits.call_overhead)
        self.window = max(WINDOW, 4 * trace.ranks)
        widths = np.array([schedule.slots for schedule in plans.schedules], np.int64)[plans.sequence]
        self.slot, self.last_slot, self._call_slots = _slots(trace, widths)
        self._call_ends = self._call_slots + widths
        self.slots = int(self.last_slot[-1]) + 1
        if self.slots >= NEVER:
            raise TooLarge(f"{trace.name} has {self.slots:,} steps in a row; the limit is {NEVER:,}")
        self._background = _Background(trace, plans, self.last_slot)
        rows = trace.rows
        self.kind = _KINDS[rows.action]
        self.kind[(self.kind >= Kind.COMPUTE) & (rows.amount == 0)] = Kind.WAIT
        if not traits.computing:
            self.kind[rows.action == Action.COMPUTE] = Kind.WAIT
        timed = rows.action == Action.END
        if itemised:
            shares_cores = (self.kind == Kind.COMPUTE) & np.array(traits.crowded)[rows.rank]
            timed |= shares_cores | (rows.action == Action.COLLECTIVE)
        self.timed_rows = np.flatnonzero(timed)
        strand, slot = self._background.ends(self.timed_rows)
        if itemised:
            strand, slot = np.append(strand, rows.rank[timed]), np.append(slot, self.slot[timed] - 1)
        self.timed_steps = strand, slot

    def rows_at(self, strand: Ints, slot: Ints) -> Ints:
        """The rows of the trace in which these steps lie. Steps of forked strands are left out."""
        ends = self.trace.rows.rank.astype(np.int64) * self.slots + self.last_slot
        return ends.searchsorted((strand * self.slots + slot)[strand < self.trace.ranks])

    def windows(self) -> Iterator[Window]:
        parts: list[Window] = []
        size = 0
        for piece in self._pieces():
            if size and size + len(piece.table) > self.window:
                yield _joined(parts)
                parts, size = [], 0
            parts.append(piece)
            size += len(piece.table)
        yield _joined(parts)

    def whole_calls(self, table: Operations) -> Ints:
        """For each row of a window, the number of its collective if the window holds all of that, or else NONE."""
        starts, ends = np.append(self._call_slots, NEVER), np.append(self._call_ends, NEVER)
        call = ends.searchsorted(table.slot, "right")
        whole = (table.first_slot <= starts[call]) & (starts[call] <= table.slot) & (ends[call] <= table.end_slot)
        return np.where(whole, call, NONE)

    def _pieces(self) -> Iterator[Window]:
        """The program in slot order: the ranks' actions up to the first collective, that collective, and so on."""
        index = np.flatnonzero(self.kind != Kind.WAIT)
        index = index[stable_order(self.slot[index])]
        slot = self.slot[index]
        covered, expansions = 0, Expansions(self.plans, self.traits.local_work)
        starts, calls = [*self._call_slots.tolist(), self.slots], [*self.plans.sequence.tolist(), None]
        for number, (start, call) in enumerate(zip(starts, calls, strict=True)):
            while (first := covered) < start:
                end = covered = min(first + max(self.window // self.trace.ranks, 1), start)
                yield self._actions(index[slice(*slot.searchsorted([first, end]))], first, end)
            if call is None:
                return
            for piece in expansions.windows(call, self.window):
                table, forks = self._background.placed(number, _shifted(piece.table, start), piece.forks)
                yield replace(piece, table=table, forks=forks)
            covered = start + self.plans.schedules[call].slots

    def _actions(self, index: Ints, first_slot: int, end_slot: int) -> Window:
        rows = self.trace.rows
        kind, none = self.kind[index], np.zeros(index.size, np.int64)
        until = np.where(kind == Kind.COMPUTE, index, rows.until[index])
        partner = rows.partner[index]
        table = Operations(
            self.trace.ranks,
            first_slot,
            end_slot,
            slot=self.slot[index],
            strand=rows.rank[index].astype(np.int64),
            kind=kind,
            peer=rows.peer[index].astype(np.int64),
            tag=none,
            until=np.where(until == NONE, NEVER, self.last_slot[until]),
            pool=none,
            partner=np.where(partner == NONE, NEVER, self.slot[partner]),
        )
        sender = np.where((kind == Kind.RECV) & (partner != NONE), partner, index)
        return Window(table, rows.amount[index], self.kind[sender])


def _slots(trace: Trace, widths: Ints) -> tuple[Ints, Ints, Ints]:
    """Each row's first and last slot, and the first slot of each collective, whose `widths` are given.

    Between two collectives every rank's rows are spread over the same slots, so that ranks with few rows and
    ranks with many reach the end of a window at about the same time.
    """
    rows = trace.rows
    calling: Bools = rows.action == Action.COLLECTIVE
    closing = calling | (rows.action == Action.END)
    run = closing.cumsum() - closing
    phase = run % (widths.size + 1)
    length = np.bincount(run) - 1
    longest = length.reshape(trace.ranks, -1).max(axis=0)
    span = 2 * longest + np.append(widths, 1) + 2
    first = span.cumsum() - span + 1
    position = np.where(closing, longest[phase], run_positions(run) * longest[phase] // np.maximum(length[run], 1))
    slot = first[phase] + 2 * position
    return slot, slot + np.where(closing, np.append(widths, 1)[phase], 1), (first + 2 * longest)[:-1]


def _shifted(table: Operations, slots: int) -> Operations:
    return replace(
        table,
        first_slot=table.first_slot + slots,
        end_slot=table.end_slot + slots,
        slot=table.slot + slots,
        until=np.minimum(table.until + slots, NEVER),
        partner=np.minimum(table.partner + slots, NEVER),
    )


def _joined(parts: list[Window]) -> Window:
    """One window, strand by strand."""
    table = Operations.join([part.table for part in parts])
    order = stable_order(table.strand)
    amounts = np.concatenate([part.amounts for part in parts])
    sent_as = np.concatenate([part.sent_as for part in parts])
    return Window(table.take(order), amounts[order], sent_as[order], parts[-1].forks)


class _Background:
    """Puts non-blocking collectives on further strands, beside the ranks' programs.

    Collectives are numbered in the order of the program. `last_slot` is that of each row of the trace.
    """

    def __init__(self, trace: Trace, plans: Plans, last_slot: Ints) -> None:
        self._trace, self._last_slot = trace, last_slot
        self._rows = np.flatnonzero(trace.rows.action == Action.COLLECTIVE).reshape(trace.ranks, -1)
        self._offsets = np.zeros(trace.sequence.size, np.int64)  # added to a collective's forked strands; 0 if blocking
        # A collective on one rank has no operations.
        numbers = np.flatnonzero((trace.rows.until[self._rows[0]] != NONE) & (trace.ranks > 1))
        if numbers.size:
            waits = trace.rows.until[self._rows[:, numbers]]
            begun = self._rows.ravel().searchsorted(waits) - np.arange(trace.ranks)[:, None] * trace.sequence.size
            width = max(schedule.strands for schedule in plans.schedules) * trace.ranks
            self._offsets[numbers] = width * _strand_numbers(numbers.tolist(), begun.max(axis=0).tolist())

    def placed(self, number: int, table: Operations, forks: Ints) -> tuple[Operations, Ints]:
        """A piece of a collective, and its forks that go on, where they belong in the program."""
        if not (offset := self._offsets[number]):
            return table, forks
        ranks = self._trace.ranks
        joins = np.flatnonzero((table.strand < ranks) & (table.kind == Kind.RECV))
        until = table.until.copy()
        until[joins] = self._last_slot[self._trace.rows.until[self._rows[table.strand[joins], number]]]
        strand, peer = (np.where(column < ranks, column, column + offset) for column in (table.strand, table.peer))
        return replace(table, strand=strand, peer=peer, until=until), forks + offset

    def ends(self, rows: Ints) -> tuple[Ints, Ints]:
        """The strand and the slot at which the work of each of the trace's `rows` is over."""
        strand, slot = self._trace.rows.rank[rows].astype(np.int64), self._last_slot[rows]
        calls = np.flatnonzero(self._trace.rows.action[rows] == Action.COLLECTIVE)
        offsets = self._offsets[self._rows.ravel().searchsorted(rows[calls]) % max(self._offsets.size, 1)]
        forked = calls[offsets > 0]
        strand[forked] += offsets[offsets > 0] + self._trace.ranks
        slot[forked] -= _JOIN_SLOTS + 1
        return strand, slot


def _strand_numbers(numbers: list[int], free_from: list[int]) -> Ints:
    """Numbers from 1 that differ for collectives pending at once. Each ends before collective `free_from` begins."""
    taken: list[tuple[int, int]] = []
    strands = []
    for number, free in zip(numbers, free_from, strict=True):
        strand = heapq.heappop(taken)[1] if taken and taken[0][0] <= number else len(taken) + 1
        heapq.heappush(taken, (free, strand))
        strands.append(strand)
    return np.array(strands, np.int64)
