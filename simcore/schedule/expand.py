"""Expands a schedule's loops into tables of operations, a window at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simcore.arrays import Array, Floats, Ints, stable_order
from simcore.errors import TooLarge
from simcore.schedule.form import Kind, Schedule, Statement
from simcore.schedule.lazy import Lazy, Value, evaluate, is_constant, support
from simcore.schedule.operations import NEVER, Operations, batched, gathered, matched

WINDOW = 2**20
"""Operations expanded at once."""

BAD_AMOUNT = "the schedule has a negative or infinite size"

LOCAL_WORK = (Kind.REDUCE, Kind.COPY, Kind.ALLOCATE)


@dataclass(slots=True)
class Active:
    """A statement and the ranks of its communicators that may carry it out."""

    statement: Statement
    local: Ints

    @staticmethod
    def of(statement: Statement) -> "Active":
        size = statement.group.members.shape[1]
        mask = support(statement.where)
        if statement.kind <= Kind.SIGNAL and not isinstance(statement.peer, Lazy):
            mask = np.logical_and(mask, (statement.peer >= 0) & (statement.peer < size))
        return Active(statement, np.arange(size if mask else 0) if is_constant(mask) else mask.nonzero()[0])

    @property
    def ranks(self) -> Ints:
        return self.statement.group.members[:, self.local].ravel()

    @property
    def width(self) -> int:
        return self.local.size * len(self.statement.group.members)


class Expansion:
    """The operations of a schedule. Unless `local_work`, reductions, copies and allocations are left out as free."""

    def __init__(self, schedule: Schedule, *, local_work: bool = True, window: int = WINDOW) -> None:
        if schedule.slots >= NEVER:
            raise TooLarge(f"the schedule has {schedule.slots:,} steps in a row; the limit is {NEVER:,}")
        self.schedule = schedule
        self.window = window
        skipped = (Kind.WAIT,) if local_work else (Kind.WAIT, *LOCAL_WORK)
        self.blocks = []
        for block in schedule.blocks:
            actives = [Active.of(s) for s in block.statements if s.kind not in skipped]
            if block.iterations and (actives := [active for active in actives if active.local.size]):
                self.blocks.append(actives)
        self.most_operations = sum(a.width * a.statement.block.iterations for a in self.actives())
        self._kept: list[Operations] | None = None

    def actives(self) -> Iterator[Active]:
        for block in self.blocks:
            yield from block

    def windows(self, ranks: Ints | None = None) -> Iterator[Operations]:
        """Matched operations of all ranks or the given ones, in windows that cover all slots."""
        if ranks is None:
            return self._windows()
        wanted = np.zeros(self.schedule.ranks, bool)
        wanted[ranks] = True
        return (table.take(np.flatnonzero(wanted[table.rank])) for table in self._windows())

    def forget(self) -> None:
        self._kept = None

    def _windows(self) -> Iterator[Operations]:
        windows = matched(gathered(self._pieces(), self.window), self.schedule.slots)
        if self.most_operations > 4 * self.window:
            return windows
        if self._kept is None:
            self._kept = list(windows)
        return iter(self._kept)

    @cached_property
    def last_slots(self) -> Ints:
        """For each strand, a slot after which it neither posts nor waits."""
        last = np.full(self.schedule.strands * self.schedule.ranks, -1)
        for active in self.actives():
            statement = active.statement
            slot = max(s.slot(s.block.iterations - 1) for s in [statement, *(wait for wait, _ in statement.waits)])
            strands = active.ranks + statement.strand * self.schedule.ranks
            last[strands] = np.maximum(last[strands], slot)
        return last

    def _pieces(self) -> Iterator[Operations]:
        covered = 0
        for actives in self.blocks:
            block = actives[0].statement.block
            parts = list(batched(actives, lambda active: active.width, self.window))
            stride = max(self.window // sum(active.width for active in actives), 1)
            for first in range(0, block.iterations, stride):
                iterations = np.arange(first, min(first + stride, block.iterations))
                for part in parts:
                    end = int(part[-1].statement.slot(iterations[-1])) + 1
                    yield _expand(self.schedule.ranks, part, iterations, covered, end)
                    covered = end
        if covered < self.schedule.slots or not covered:
            yield _expand(self.schedule.ranks, [], np.arange(0), covered, self.schedule.slots)


def _expand(ranks: int, actives: list[Active], iterations: Ints, first_slot: int, end_slot: int) -> Operations:
    """Fills a matrix with a row per iteration and a column per (statement, rank): row by row, that is slot order."""
    shape = (iterations.size, sum(active.width for active in actives))
    slot, strand, peer, tag, until, pool = (np.zeros(shape, np.int64) for _ in range(6))
    kind, acts = np.zeros(shape, np.int8), np.ones(shape, bool)
    i = iterations[:, None, None]
    column = 0
    for active in actives:
        s, local = active.statement, active.local
        members = s.group.members
        cells = (iterations.size, len(members), local.size)
        values: list[tuple[Array, Value]] = [(slot, s.slot(i)), (kind, s.kind), (until, _wait_slots(s, i, local))]
        values.append((strand, members[:, local] + s.strand * ranks))
        mask = evaluate(s.where, i, local) if isinstance(s.where, Lazy) else True
        if s.kind <= Kind.SIGNAL:
            to = evaluate(s.peer, i, local)
            if isinstance(s.peer, Lazy):
                mask = np.logical_and(mask, (to >= 0) & (to < members.shape[1]))
            offsets = np.arange(0, members.size, members.shape[1])[:, None]
            values.append((peer, members.take(to + offsets if len(members) > 1 else to, mode="clip")))
            if not is_constant(s.tag) or s.tag:
                values.append((tag, evaluate(s.tag, i, local)))
            if s.any_order:
                values.append((pool, s.index + 1))
        if mask is not True:
            values.append((acts, mask))
        for matrix, value in values:
            matrix[:, column : column + active.width].reshape(cells)[...] = value
        column += active.width
    rows = slice(None) if acts.all() else np.flatnonzero(acts)
    columns: list[Array] = [matrix.ravel()[rows] for matrix in (slot, strand, kind, peer, tag, until, pool)]
    columns.append(np.full(columns[0].size, NEVER))  # No row has a partner yet.
    return Operations(ranks, first_slot, end_slot, *columns)


def _wait_slots(request: Statement, i: Ints, local: Ints) -> Value:
    slots: Value = NEVER
    for wait, lag in reversed(request.waits):
        iteration = 0 if lag < 0 else i + lag
        covers = evaluate(wait.where, iteration, local)
        if lag > 0 or (lag == 0 and wait.block is not request.block):
            covers = np.logical_and(covers, iteration < wait.block.iterations)
        slots = wait.slot(iteration) if covers is True else np.where(covers, wait.slot(iteration), slots)
    return slots


class Amounts:
    """Reads the amounts of chosen operations, for any schedule of one structure."""

    def __init__(self, schedule: Schedule, slot: Ints, rank: Ints) -> None:
        self._statements = list(schedule.statements())
        blocks = [block for block in schedule.blocks if block.end_slot > block.first_slot]
        layout = [(block.first_slot, len(block.statements), block.statements[0].index) for block in blocks]
        # The last row takes slot NEVER to the spare amount, 0.
        first_slot, length, first_index = np.array([*layout, (NEVER, 1, len(self._statements))]).T
        block = first_slot.searchsorted(slot, "right") - 1
        self._iteration, position = np.divmod(slot - first_slot[block], length[block])
        self._index = first_index[block] + position
        self._rank = rank

    @cached_property
    def _rows(self) -> dict[int, tuple[Ints, Ints, Ints]]:
        """For each statement present: its rows, their iterations and their ranks in its communicator."""
        order = stable_order(self._index)
        bounds = self._index[order].searchsorted(np.arange(len(self._statements) + 1))
        parts = {int(k): order[bounds[k] : bounds[k + 1]] for k in np.flatnonzero(np.diff(bounds))}
        return {
            k: (rows, self._iteration[rows], self._statements[k].group.local[self._rank[rows]])
            for k, rows in parts.items()
        }

    def __call__(self, amounts: Sequence[Value]) -> Floats:
        varying = {k: amount for k, amount in enumerate(amounts) if not is_constant(amount)}
        constants = [0 if k in varying else amount for k, amount in enumerate(amounts)]
        values: Floats = np.array([*constants, 0], float)[self._index]
        for k, amount in varying.items():
            if k in self._rows:
                rows, iteration, local = self._rows[k]
                values[rows] = evaluate(amount, iteration, local)
        if not 0 <= values.min(initial=0) <= values.max(initial=0) < np.inf:
            raise ValueError(BAD_AMOUNT)
        return values


def message_amounts(schedule: Schedule, table: Operations) -> Amounts:
    """Reads the amount of every row, a receive's being that of its send."""
    receiving = table.kind == Kind.RECV
    rank = np.where(receiving, table.peer_rank, table.rank)
    return Amounts(schedule, np.where(receiving, table.partner, table.slot), rank)
