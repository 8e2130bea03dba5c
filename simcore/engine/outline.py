"""Which schedules are large, and which of their parts events can afford."""

from functools import cached_property

import numpy as np

from simcore.arrays import Ints
from simcore.schedule import Schedule
from simcore.schedule.expand import Active
from simcore.schedule.form import SENDS
from simcore.schedule.phases import Phase, Remainder, find_phases

LARGE = 96
"""A schedule is large from this many ranks, or iterations of a loop."""

AFFORDABLE = 2**18
"""The messages that events time in about a second."""

_QUICK_ITERATIONS = 2**12
_MOST_FOR_A_RANK = 256  # messages: more than any pipeline has that is too short to extrapolate
_LEAST_ITERATIONS = 48  # of a phase among many ranks
# A walk pays for all ranks in every statement, and events only for those that act, but this many times as much.
_EVENT_COST = 64
# Messages for each rank. Those of a tree overlap across its levels, and are few enough for events.
_TREE = 4
_MOST_NODES = 2**15  # A walk visits each node's links, while events fold those of a regular machine.
_FEW = 2**11  # messages, which events time about as quickly as a walk


def is_large(schedule: Schedule) -> bool:
    return schedule.ranks >= LARGE or any(block.iterations >= LARGE for block in schedule.blocks)


def count_nodes(hosts: Ints) -> int:
    return int(np.count_nonzero(np.bincount(hosts)))


def count_messages(schedule: Schedule) -> int:
    """At most this many are sent."""
    sends = (statement for statement in schedule.statements() if statement.kind in SENDS)
    return sum(Active.of(send).width * send.block.iterations for send in sends)


class Rest(Remainder):
    @cached_property
    def messages(self) -> int:
        return count_messages(self.schedule)

    def walks(self, nodes: int) -> bool:
        """Whether to time all of it by rounds."""
        return self._brief and not (nodes > _MOST_NODES and self.affordable)

    @cached_property
    def _brief(self) -> bool:
        schedule = self.schedule
        if not self.messages:
            return schedule.slots < LARGE
        if schedule.ranks < LARGE or any(block.iterations >= _LEAST_ITERATIONS for block in schedule.blocks):
            return False
        return max(_FEW, _TREE * schedule.ranks, schedule.slots * schedule.ranks // _EVENT_COST) <= self.messages

    @property
    def affordable(self) -> bool:
        """Whether it has few messages, or no more than a few for each doubling of its ranks."""
        ranks = self.schedule.ranks
        return self.messages <= max(AFFORDABLE, 3 * ranks * ranks.bit_length())

    @property
    def hopeless(self) -> bool:
        """Whether its loops have too many messages for events, unless they repeat themselves."""
        loops = any(block.iterations >= _LEAST_ITERATIONS for block in self.schedule.blocks)
        return loops and self.messages > max(16 * AFFORDABLE, _MOST_FOR_A_RANK * self.schedule.ranks)


class Outline:
    """A large schedule's phases and the rest. It serves all sizes that have the same structure."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule, self._structure = schedule, schedule.structure()
        self.phases = find_phases(schedule, _LEAST_ITERATIONS if schedule.ranks >= LARGE else LARGE)
        self._rests: dict[tuple[Phase, ...], Rest] = {}

    def fits(self, schedule: Schedule) -> bool:
        return schedule.blocks is self.schedule.blocks or schedule.structure() == self._structure

    @cached_property
    def affordable(self) -> bool:
        return count_messages(self.schedule) <= AFFORDABLE

    @property
    def quick(self) -> bool:
        """Whether it is affordable, and has no phase so long that events would be slow all the same."""
        return self.affordable and all(phase.loops[-1].iterations <= _QUICK_ITERATIONS for phase in self.phases)

    @property
    def huge(self) -> bool:
        """Whether it has long loops that must never be expanded."""
        return not self.affordable and (bool(self.phases) or self.without(()).hopeless)

    def overlaps(self, phase: Phase, hosts: Ints) -> bool:
        """Whether another strand, or other ranks of its hosts, may run a phase at the same time."""
        if len({statement.strand for statement in phase.statements}) < self.schedule.strands and len(self.phases) > 1:
            return True
        others = (other.ranks for other in self.phases if other.groups != phase.groups)
        return any(
            not np.isin(ranks, phase.ranks).any() and np.isin(hosts[ranks], hosts[phase.ranks]).any()
            for ranks in others
        )

    def without(self, phases: tuple[Phase, ...]) -> Rest:
        if phases not in self._rests:
            self._rests[phases] = Rest(self.schedule, phases)
        return self._rests[phases]
