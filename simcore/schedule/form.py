"""The schedule form: who sends what to whom, and who waits for it.

A schedule is a list of blocks, each repeating a few statements. A statement acts on many ranks at once. Each
(statement, iteration) has a slot, and every rank carries out its operations in slot order.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np

from simcore.arrays import Ints
from simcore.schedule.lazy import Value, identity


class Kind(IntEnum):
    """What an operation does. The order matters: messages first, then local work."""

    RECV = 0
    SEND = 1  # pays the overhead of a blocking send
    ISEND = 2
    SSEND = 3  # synchronous: neither eager nor detached
    ISSEND = 4
    SIGNAL = 5  # takes no time: orders two strands of one rank, or two ranks of one node
    COMPUTE = 6  # flops on the host's shared cores
    REDUCE = 7
    COPY = 8
    ALLOCATE = 9
    SLEEP = 10
    WAIT = 11


SENDS = Kind.SEND, Kind.ISEND, Kind.SSEND, Kind.ISSEND


class Group:
    """Communicators of one size that do the same thing side by side: `members[c, r]` is rank r of communicator c."""

    def __init__(self, members: Ints) -> None:
        self.members = members

    @cached_property
    def key(self) -> Hashable:
        return identity(self.members)

    @cached_property
    def local(self) -> Ints:
        """Each member's rank within its communicator, by world rank."""
        local = np.zeros(self.members.max() + 1, np.int64)
        local[self.members] = np.arange(self.members.shape[1])
        return local


@dataclass(eq=False, slots=True)
class Statement:
    kind: Kind
    group: Group
    strand: int
    where: Value
    peer: Value = 0
    tag: Value = 0
    any_order: bool = False
    index: int = 0  # among all statements of the schedule
    block: "Block" = field(init=False)
    position: int = 0  # within the block
    waits: list[tuple["Statement", int]] = field(default_factory=list)  # each with its lag, in program order

    def slot(self, iteration: Value) -> Value:
        return self.block.first_slot + iteration * len(self.block.statements) + self.position


@dataclass(eq=False, slots=True)
class Block:
    first_slot: int
    iterations: int
    statements: list[Statement] = field(default_factory=list)
    alike: bool = False  # Whether it is a `comm.repeat`, in which nothing depends on the iteration.

    @property
    def end_slot(self) -> int:
        return self.first_slot + self.iterations * len(self.statements)


@dataclass(eq=False)
class Schedule:
    """Amounts (bytes, flops or seconds, one per statement) stand apart, so that sizes can share one structure."""

    ranks: int
    blocks: list[Block] = field(default_factory=list)
    amounts: list[Value] = field(default_factory=list)
    strands: int = 1
    looping: bool = False

    @property
    def slots(self) -> int:
        return self.blocks[-1].end_slot if self.blocks else 0

    def statements(self) -> Iterator[Statement]:
        for block in self.blocks:
            yield from block.statements

    def add(self, statement: Statement, amount: Value) -> Statement:
        if not self.looping and (not self.blocks or self.blocks[-1].iterations != 1):
            self.blocks.append(Block(self.slots, 1))
        statement.block = self.blocks[-1]
        statement.position = len(statement.block.statements)
        statement.index = len(self.amounts)
        statement.block.statements.append(statement)
        self.amounts.append(amount)
        return statement

    def structure(self) -> Hashable:
        """A key that is equal for schedules that differ only in their amounts."""
        return self.ranks, structure(list(self.statements()))


def structure(statements: Sequence[Statement]) -> Hashable:
    """A key for neighbouring statements without their amounts, wherever they stand in a schedule."""
    return tuple(
        (
            (s.kind, s.group.key, s.strand, s.any_order, s.block.iterations, s.position),
            (identity(s.where), identity(s.peer), identity(s.tag)),
            *((wait.index - s.index, lag) for wait, lag in s.waits),
        )
        for s in statements
    )
