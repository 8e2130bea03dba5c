"""Finds the long loops that make a schedule large, and takes them out of it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simcore.arrays import Ints
from simcore.schedule.expand import Active
from simcore.schedule.form import SENDS, Block, Group, Kind, Schedule, Statement, structure
from simcore.schedule.lazy import Lazy, Value, evaluate
from simcore.schedule.sampling import Sample, spread

# A loop of fewer ranks, such as a root's over all others, has no more messages than a constant times its length.
_WIDE = 64
_DEEPEST_WINDOW = 32
_PROBES, _UNEQUAL = 16, 0.25


@dataclass(frozen=True, eq=False)
class Phase:
    """Neighbouring loops that begin and end their own requests. Only a last wait may follow them."""

    loops: list[Block]
    staggered: bool  # whether messages among only some ranks come before it, as in a tree

    @cached_property
    def statements(self) -> list[Statement]:
        return [statement for loop in self.loops for statement in loop.statements]

    @cached_property
    def sends(self) -> list[Statement]:
        return [statement for statement in self.statements if statement.kind in SENDS]

    @cached_property
    def groups(self) -> set[Group]:
        return {statement.group for statement in self.statements}

    @cached_property
    def ranks(self) -> Ints:
        return np.flatnonzero(np.bincount(np.concatenate([group.members.ravel() for group in self.groups])))

    @cached_property
    def lags(self) -> list[int]:
        """For each wait within the loops, how many iterations it trails its request."""
        return [lag for statement in self.statements for wait, lag in statement.waits if wait.block in self.loops]

    @property
    def steps(self) -> bool:
        """Whether its ranks wait as they go. If not, or only with very many requests under way, it is a burst."""
        return any(lag < _DEEPEST_WINDOW for lag in self.lags)

    @cached_property
    def fixed_peers(self) -> bool:
        """Whether each rank sends to the same one or two peers throughout."""
        for send in self.sends:
            if isinstance(send.peer, Lazy):
                i, local = spread(send.block.iterations, _PROBES), np.arange(send.group.members.shape[1])
                peers, first = (evaluate(send.peer, at, local) for at in (i, i % 2))
                if ((peers != first) & (peers >= 0) & (first >= 0)).any():
                    return False
        return True

    @cached_property
    def structure(self) -> Hashable:
        return self.staggered, structure(self.statements)


def find_phases(schedule: Schedule, least: int) -> list[Phase]:
    """The phases that have a wide loop of at least `least` iterations, and share no message with other statements."""
    wide = min(_WIDE, schedule.ranks // 2)
    long = (s for block in schedule.blocks if block.iterations >= least for s in block.statements)
    if not (heavy := {s.block for s in long if s.kind < Kind.SIGNAL and Active.of(s).width >= wide}):
        return []
    entered = {wait.block for s in schedule.statements() if s.block.iterations <= 1 for wait, _ in s.waits}
    phases, reach = [], -1  # the start of the last loop that waits for a request so far
    loops: list[Block] = []
    outside, inside = np.zeros((2, 2))  # the sends and receives so far
    for block in schedule.blocks[: max(map(schedule.blocks.index, heavy)) + 2]:
        if block not in heavy and not (loops and block.iterations > 1):
            outside += _count(block, block.iterations)
            continue
        loops.append(block)
        inside += _count(block, _PROBES)
        waited_in = (wait.block for s in block.statements for wait, _ in s.waits)
        reach = max([reach, *(loop.first_slot for loop in waited_in if loop.iterations > 1)])
        if reach <= block.first_slot and abs(inside[0] - inside[1]) < _UNEQUAL * inside[0]:
            if outside[0] == outside[1] and entered.isdisjoint(loops):
                earlier = (s for block in schedule.blocks[: schedule.blocks.index(loops[0])] for s in block.statements)
                phases.append(Phase(loops, any(s.kind in SENDS and Active.of(s).width < wide for s in earlier)))
            loops, inside = [], np.zeros(2)
    return phases


def _count(block: Block, probes: int) -> list[int]:
    """A block's sends and its receives, judged by some of its iterations."""
    counts = [0, 0]
    for s in block.statements:
        if s.kind <= Kind.SIGNAL:
            varying = isinstance(s.where, Lazy) or isinstance(s.peer, Lazy)
            counts[s.kind == Kind.RECV] += Sample(s, probes).total if varying else Active.of(s).width * block.iterations
    return counts


class Remainder:
    """A schedule in which the ranks of some phases sleep in their place."""

    def __init__(self, whole: Schedule, phases: Sequence[Phase]) -> None:
        self.schedule = rest = Schedule(whole.ranks, strands=whole.strands)
        first = {phase.loops[0]: at for at, phase in enumerate(phases)}
        left_out = {loop for phase in phases for loop in phase.loops}
        copies: dict[Statement, Statement] = {}
        # Its own amounts say where each comes from: those of the whole schedule, followed by the phases' times.
        for block in whole.blocks:
            rest.looping = block.iterations != 1 and block not in left_out
            if block in first:
                phase = phases[first[block]]
                for strand in sorted({statement.strand for statement in phase.statements}):
                    sleep = Statement(Kind.SLEEP, Group(phase.ranks[None]), strand, True)
                    rest.add(sleep, len(whole.amounts) + first[block])
            if rest.looping:
                rest.blocks.append(Block(rest.slots, block.iterations))
            for s in () if block in left_out else block.statements:
                copies[s] = rest.add(Statement(s.kind, s.group, s.strand, s.where, s.peer, s.tag, s.any_order), s.index)
        rest.looping = False
        for statement, copy in copies.items():
            copy.waits = [(copies[wait], lag) for wait, lag in statement.waits]

    def amounts(self, whole: Sequence[Value], seconds: Sequence[float]) -> list[Value]:
        """Its amounts, from those of the whole schedule and the time of each phase."""
        given = [*whole, *seconds]
        return [given[index] for index in self.schedule.amounts]
