"""How a round's messages share their links, and how far that rule is from its premise."""

import numpy as np

from simcore.arrays import Bools, Floats
from simcore.engine.rounds.traffic import Traffic


class Links:
    """When each link will be free, with a row for each lane.

    A link starts on a round's work when it is free and the first message has come, and holds up every message for
    as long as the last. That is right if the messages come together. The sums below say how far they did not.
    """

    def __init__(self, lanes: int) -> None:
        self._free, self._worked = np.zeros((2, lanes, 0))
        self._lanes, self._busiest_free, self._skipped = np.arange(lanes), np.zeros(lanes), False
        self.staggered = np.zeros(lanes)  # seconds of sharing among messages that did not come together
        self.staggered_eager = np.zeros(lanes)  # the same in rounds whose senders do not wait for their receivers
        self._busiest_work = np.zeros(lanes)

    @property
    def steadiness(self) -> Floats:
        """1 if one link was the busiest in every round, and less the more the bottleneck moved."""
        most: Floats = self._worked.max(axis=1, initial=0)
        return np.divide(most, self._busiest_work, out=np.ones_like(most), where=self._busiest_work > 0)

    def skip(self) -> None:
        """Iterations are left out. They would have used up the head start of the next round's busiest link."""
        self._skipped = True

    def flow(self, traffic: Traffic, joins: Floats, moved: Floats, alone: Floats, eager: Bools) -> Floats:
        """The seconds for which each message flows, given those that it would take `alone`."""
        if not (links := traffic.links).size:
            return alone
        if (lacking := links.max() + 1 - self._free.shape[1]) > 0:
            more = np.zeros((len(joins), lacking + self._free.shape[1] // 2))
            self._free, self._worked = (np.concatenate([old, more], axis=1) for old in (self._free, self._worked))
        work, (first, last) = traffic.work(moved), traffic.span(joins)
        begins, busiest = np.maximum(self._free.take(links, axis=1), first), (self._lanes, work.argmax(axis=1))
        backlog = begins - first
        if self._skipped:
            begins[busiest], self._skipped = np.maximum(begins[busiest], self._busiest_free), False
        self._free[:, links] = free = begins + work
        self._worked[:, links] += work
        self._busiest_free = free[busiest]
        self._busiest_work += work[busiest]
        apart = np.minimum(work - alone.take(traffic.a_message, axis=1), last - first + backlog)
        staggered = np.maximum(apart, np.minimum(work, backlog)).max(axis=1)
        self.staggered += staggered
        self.staggered_eager += staggered * eager
        return np.maximum(alone, traffic.worst(free - last))
