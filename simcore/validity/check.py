"""Finds the first reason why a schedule cannot be its collective. Deadlock is left to the engine."""

from collections.abc import Sequence

import numpy as np

from simcore.algorithms.call import Call
from simcore.arrays import Floats, Ints, distinct
from simcore.engine import Compiled, Compiler, Reach
from simcore.network import Platform
from simcore.schedule import Kind, Schedule, Value
from simcore.schedule.expand import WINDOW
from simcore.schedule.form import SENDS
from simcore.schedule.lazy import Lazy, evaluate, varies_by_rank
from simcore.schedule.operations import NEVER, Operations
from simcore.schedule.sampling import Sample
from simcore.validity.demands import least_reduced, least_traffic, needed_flows

MAX_FOLLOWED = 2**21
"""Data is followed through schedules of up to this many operations. Larger ones get the other checks."""

# Sizes may be fractions, such as nbytes / 3, whose sum falls short by its rounding.
_ROUNDING = 1e-12
_SAMPLED, _SAMPLING_ERROR = 32, 0.1


class Checker:
    """Checks the sizes of one case in turn, reusing what those with one structure have in common."""

    def __init__(self) -> None:
        self._reach: Reach | None = None

    def __call__(self, compiled: Compiled, schedule: Schedule, call: Call) -> str:
        """The fault in words, or an empty text."""
        moved = np.zeros((2, 2, schedule.ranks))
        has_empty = False
        for table, nbytes in compiled.tables(schedule.amounts):
            if fault := _unmatched(table):
                return fault
            moved += _moved_bytes(table, nbytes, compiled.hosts)
            has_empty |= not nbytes[table.kind < Kind.SIGNAL].all()
        moved = moved[..., compiled.representatives]
        return (
            _too_few_moved(moved, call, compiled.hosts)
            or self._left_behind(
                compiled, schedule.amounts if has_empty and call.collective != "barrier" else None, call
            )
            or _too_few_reduced(schedule, moved[0, 1], call)
        )

    def _left_behind(self, compiled: Compiled, amounts: Sequence[Value] | None, call: Call) -> str:
        if compiled.expansion.most_operations > MAX_FOLLOWED:
            return ""
        if not self._reach or self._reach.expansion is not compiled.expansion:
            self._reach = Reach(compiled, call.root)
        src, dst = self._reach.missing(amounts)
        for at in np.flatnonzero(needed_flows(call, compiled.hosts.size)(src, dst))[:1]:
            return f"no chain of messages takes rank {src[at]}'s data to rank {dst[at]}"
        return ""


def find_fault(schedule: Schedule, call: Call, platform: Platform, hosts: Ints) -> str:
    """Why one schedule is not its collective, or an empty text."""
    return Checker()(Compiler(platform, hosts)(schedule), schedule, call)


def sampled_fault(schedule: Schedule, call: Call) -> str:
    """For a schedule too large to expand: whether all ranks together send and reduce enough, judged by a sample."""
    least = least_traffic(call, np.arange(schedule.ranks))
    sent = max(least.total, least.sends.sum(), least.receives.sum())
    for verb, kinds, needed in (("send", SENDS, sent), ("reduce", (Kind.REDUCE,), least_reduced(call, schedule.ranks))):
        total = 0.0
        for statement in (statement for statement in schedule.statements() if statement.kind in kinds):
            sample, amount = Sample(statement, _SAMPLED, staggered=True), schedule.amounts[statement.index]
            certain = sample.whole or (sample.all_act and not isinstance(amount, Lazy))
            total += float(sample.amounts(amount) @ sample.weight) * (1 if certain else 1 + _SAMPLING_ERROR)
        if total < needed * (1 - 1e3 * _ROUNDING):
            return f"the ranks {verb} about {total:,.0f} bytes in all, but the collective needs {needed:,.0f}"
    return ""


def _unmatched(table: Operations) -> str:
    for row in table.unmatched[:1]:
        verb = "receive from" if table.kind[row] == Kind.RECV else "send to"
        return f"nothing matches rank {table.rank[row]}'s {verb} rank {table.peer[row]}"
    return ""


def _moved_bytes(table: Operations, nbytes: Floats, hosts: Ints) -> Floats:
    """Bytes, by [with other ranks or other nodes, sent or received, rank]. A receive counts only if waited for."""
    rank, peer, receiving = table.rank, table.peer_rank, table.kind == Kind.RECV
    counted = nbytes * ((table.kind < Kind.SIGNAL) & ~(receiving & (table.until == NEVER)))
    index = rank + receiving * table.ranks
    sums = [np.bincount(index, counted * away, 2 * table.ranks) for away in (peer != rank, hosts[peer] != hosts[rank])]
    return np.array(sums, float).reshape(2, 2, -1)


def _too_few_moved(moved: Floats, call: Call, hosts: Ints) -> str:
    """A node is held to the same bounds as a rank, since messages within it bring it nothing new."""
    if fault := _short_traffic(moved[0], call, np.arange(hosts.size), "rank"):
        return fault
    nodes, node = distinct(hosts)
    return _short_traffic(moved[1], call, node, "node") if 1 < nodes.size < hosts.size else ""


def _short_traffic(moved: Floats, call: Call, part: Ints, noun: str) -> str:
    least = least_traffic(call, part)
    sent, received = (np.bincount(part, nbytes) for nbytes in moved)
    for verb, done, needed in (("receives", received, least.receives), ("sends", sent, least.sends)):
        for at in np.flatnonzero(done < needed * (1 - _ROUNDING))[:1]:
            who = f"rank {at}" if noun == "rank" else f"the node of rank {(part == at).argmax()}"
            return f"{who} {verb} {done[at]:,.0f} bytes, but the collective needs {needed[at]:,.0f}"
    if (total := received.sum()) < least.total * (1 - _ROUNDING):
        return f"the {noun}s send each other {total:,.0f} bytes in all, but the collective needs {least.total:,.0f}"
    return ""


def _too_few_reduced(schedule: Schedule, received: Floats, call: Call) -> str:
    """A rank's reductions count up to the bytes that it receives: each takes in one more operand from outside."""
    if not (needed := least_reduced(call, schedule.ranks)):
        return ""
    reduced = _reduced_bytes(schedule)
    if (total := np.minimum(reduced, received).sum()) >= needed * (1 - _ROUNDING):
        return ""
    return (
        f"the ranks reduce {total:,.0f} bytes of what they receive, but the collective needs {needed:,.0f}; "
        "declare each reduction with comm.reduce"
    )


def _reduced_bytes(schedule: Schedule) -> Floats:
    """What each rank reduces, read from the statements because compiling leaves out reductions that cost nothing."""
    reduced = np.zeros(schedule.ranks)
    for statement in schedule.statements():
        if statement.kind != Kind.REDUCE:
            continue
        members, iterations = statement.group.members, statement.block.iterations
        nbytes = np.where(statement.where, schedule.amounts[statement.index], 0)
        if not isinstance(nbytes, Lazy):
            reduced[members] += nbytes * float(iterations)
            continue
        ranks = np.arange(members.shape[1] if varies_by_rank(nbytes) else 1)
        stride = max(WINDOW // ranks.size, 1)
        for first in range(0, iterations, stride):
            i = np.arange(first, min(first + stride, iterations))[:, None]
            reduced[members] += evaluate(nbytes, i, ranks).sum(axis=0, dtype=float)
    return reduced
