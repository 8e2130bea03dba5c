"""Makes one loop of statements that have loops of their own, by writing those out."""

import numpy as np

from simcore.errors import TooLarge
from simcore.schedule.form import Block, Schedule, Statement
from simcore.schedule.lazy import Lazy, Value, evaluate

MAX_UNROLLED = 2**17
"""Statements. A bcast of 64 KiB in segments of 16 bytes fits."""


def repeat_from(schedule: Schedule, first: int, times: int) -> None:
    """Replaces the blocks from number `first` on by one that runs them `times` times."""
    body = schedule.blocks[first:]
    if (slots := schedule.slots - body[0].first_slot) > MAX_UNROLLED:
        raise TooLarge(f"a repeated part has {slots:,} steps in a row; the limit is {MAX_UNROLLED:,}")
    earlier = len(schedule.amounts) - sum(len(block.statements) for block in body)
    amounts, schedule.amounts = schedule.amounts, schedule.amounts[:earlier]
    schedule.blocks[first:] = [Block(body[0].first_slot, times, alike=True)]
    schedule.looping = True
    copies: dict[tuple[Statement, int], Statement] = {}
    for s, i in ((s, i) for block in body for i in range(block.iterations) for s in block.statements):
        if s.any_order and s.block.iterations > 1:
            raise ValueError("a loop within comm.repeat() cannot post requests with any_order")
        if np.any(where := _at(s.where, s, i)):
            copy = Statement(s.kind, s.group, s.strand, where, _at(s.peer, s, i), _at(s.tag, s, i), s.any_order)
            copies[s, i] = schedule.add(copy, _at(amounts[s.index], s, i))
    schedule.looping = False
    for (statement, i), copy in copies.items():
        waits = ((wait, 0 if lag < 0 else i + lag) for wait, lag in statement.waits)
        copy.waits = [(copies[wait], 0) for wait in waits if wait in copies]


def _at(value: Value, statement: Statement, iteration: int) -> Value:
    if not isinstance(value, Lazy):
        return value
    return np.asarray(evaluate(value, np.int64(iteration), np.arange(statement.group.members.shape[1])))[()]
