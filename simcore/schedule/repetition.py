"""Finds the stretches in which a schedule's loops repeat themselves, and cuts iterations out of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from simcore.arrays import Bools, Ints
from simcore.schedule.form import Block, Schedule
from simcore.schedule.lazy import ITERATION, Lazy, Lookup, Value, evaluate, varies_by_rank
from simcore.schedule.rewriting import Rewriter

# Segments may alternate between two trees.
_PERIOD = 2
_FIRST_TRIED, _VALUES_AT_ONCE = 4, 2**17


@dataclass(frozen=True, eq=False)
class Repetition:
    """A schedule's longest stretches. All lose the same number of iterations, so sends keep their receives."""

    schedule: Schedule
    middles: dict[Block, list[int]]  # an iteration in the middle of each stretch
    length: int  # of the shortest
    lag: int  # the most iterations between a request and its wait

    def cut(self, length: int) -> int:
        """How many iterations each stretch must lose to leave about `length`."""
        return (self.length - length) // _PERIOD * _PERIOD

    def shortened(self, length: int) -> Schedule:
        whole, cut = self.schedule, self.cut(length)
        short = Rewriter(whole.ranks, whole.strands)
        for block in whole.blocks:
            kept = np.ones(block.iterations, bool)
            for middle in self.middles.get(block, ()):
                kept[middle - cut // 2 :][:cut] = False
            i = ITERATION if kept.all() else Lookup(np.flatnonzero(kept))[ITERATION]
            short.begin(int(kept.sum()))
            for s in block.statements:
                where, peer, tag = (_substituted(value, i) for value in (s.where, s.peer, s.tag))
                short.copy(s, _substituted(whole.amounts[s.index], i), where=where, peer=peer, tag=tag)
        return short.finished()


def find_repetition(schedule: Schedule, least: int) -> Repetition | None:
    """None unless some loop repeats itself for at least `least` iterations."""
    long = (block for block in schedule.blocks if block.iterations >= least and block.statements)
    stretches = [(end - first, first, block) for block in long for first, end in _stretches(schedule, block)]
    if (longest := max((length for length, *_ in stretches), default=0)) < least:
        return None
    stretches = [stretch for stretch in stretches if stretch[0] >= 0.9 * longest]
    middles: dict[Block, list[int]] = {}
    for length, first, block in stretches:
        middles.setdefault(block, []).append(first + length // 2)
    lag = max((lag for statement in schedule.statements() for _, lag in statement.waits), default=0)
    return Repetition(schedule, middles, min(length for length, *_ in stretches), lag)


def _stretches(schedule: Schedule, block: Block) -> Iterator[tuple[int, int]]:
    """Ranges of iterations in which each does the same as the one a period before."""
    repeats = np.ones(block.iterations - _PERIOD, bool)
    # Peers first, because they are what most often changes.
    values = [(s, s.peer) for s in block.statements]
    values += [(s, value) for s in block.statements for value in (s.tag, s.where, schedule.amounts[s.index])]
    for s, value in values:
        if isinstance(value, Lazy):
            ranks = np.arange(s.group.members.shape[1] if varies_by_rank(value) else 1)
            repeats &= _repeats(value, block.iterations, ranks)
            if not repeats.any():
                return
    for first, end in np.flatnonzero(np.diff(repeats, prepend=False, append=False)).reshape(-1, 2).tolist():
        yield first, end + _PERIOD


def _repeats(value: Lazy, iterations: int, ranks: Ints) -> Bools:
    repeats = np.zeros(iterations - _PERIOD, bool)
    first, stride = 0, _FIRST_TRIED if ranks.size > 1 else iterations
    while first < repeats.size:
        i = np.arange(first, min(first + stride + _PERIOD, iterations))[:, None]
        values = np.broadcast_to(evaluate(value, i, ranks), (i.size, ranks.size))
        same = (values[_PERIOD:] == values[:-_PERIOD]).all(axis=1)
        if not same.any():
            break
        repeats[first : first + stride] = same
        first, stride = first + stride, max(_VALUES_AT_ONCE // ranks.size, 8)
    return repeats


def _substituted(value: Value, iteration: Lazy) -> Value:
    if not isinstance(value, Lazy):
        return value
    if value.function is None:
        return iteration
    return Lazy(value.function, *(_substituted(argument, iteration) for argument in value.arguments))
