"""The clocks of a walk's seats, with a row for each lane, advanced by max-plus steps."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from simcore.arrays import Array, Bools, Floats
from simcore.engine import costs
from simcore.engine.rounds.links import Links
from simcore.engine.rounds.traffic import Traffic, padded
from simcore.engine.rounds.walk import Operation, Round, Step, Unawaited, Wait
from simcore.network import Protocol
from simcore.schedule import Kind, Value
from simcore.schedule.form import Statement
from simcore.schedule.lazy import evaluate, is_constant
from simcore.schedule.sampling import scattered

Lane = Mapping[Statement, Value]
"""The amounts of one size."""


class _Price(NamedTuple):
    """What a round's messages cost. A single column serves them all, and None stands for nothing anywhere."""

    latency: Floats
    moved: Floats
    alone: Floats  # the seconds of flowing, if no link is shared
    uneven: Floats  # the seconds by which the longest eager message outlasts one of the mean size
    eager: Bools  # whether a lane has any such message
    awaits_receive: Bools | None
    blocks_sender: Bools | None
    overhead: Floats | None


class Clocks:
    """A statement's amount must be one number in all of the lanes or in none, so that no lane affects another's bits.

    `speed` is each seat's flops a second.
    """

    def __init__(self, speed: Floats, protocol: Protocol, lanes: Sequence[Lane]) -> None:
        self._speed, self._protocol, self._lanes = speed, protocol, lanes
        self._start = np.zeros((len(lanes), speed.size))
        self._now: dict[int, Floats] = {}  # by strand; never changed in place, so a post can keep its array
        self.links = Links(len(lanes))
        self.arrived = self._start[:, :1]  # when the messages of the latest round did
        self.sent_bytes = np.zeros(len(lanes))
        self.uneven = np.zeros(len(lanes))  # summed over the rounds; see `_Price`
        self.invalid = np.zeros(len(lanes), bool)  # an amount is negative or infinite
        self.blocked = np.zeros(len(lanes), bool)  # a rank went on, though its send had to wait
        self._constants: dict[Statement, Floats | None] = {}
        self._posted: WeakKeyDictionary[Operation, tuple[Floats, Floats]] = WeakKeyDictionary()
        self._ended: WeakKeyDictionary[Round, tuple[Floats, Floats | None, Floats | None]] = WeakKeyDictionary()
        self._prices: WeakKeyDictionary[Traffic, tuple[Floats, _Price]] = WeakKeyDictionary()

    @property
    def times(self) -> Floats:
        times: Floats = np.max([*self._now.values()] or [self._start], axis=0)
        return times

    def stagger(self, seconds: Floats) -> None:
        """Delays the seats by anything up to each lane's `seconds`."""
        shares = scattered(np.arange(self._speed.size))
        self._now = {strand: now + seconds[:, None] * shares for strand, now in self._now.items()}

    def take(self, step: Step) -> None:
        match step:
            case Operation():
                self._operate(step)
            case Round():
                self._flow(step)
            case Wait():
                self._wait(step)
            case Unawaited(send, seats):
                modes = costs.send_modes(self._protocol, send.statement.kind, self._posted[send][1], send.within)
                self.blocked |= (seats & ~modes.returns).any(axis=1)

    def _amounts(self, operation: Operation) -> Floats:
        statement = operation.statement
        if (amounts := self._constants.get(statement)) is not None:
            return amounts
        if is_constant(self._lanes[0][statement]):
            amounts = self._constants[statement] = np.array([[lane[statement]] for lane in self._lanes], float)
        else:
            amounts = np.zeros_like(self._start)
            for row, lane in zip(amounts, self._lanes, strict=True):
                np.copyto(row, evaluate(lane[statement], operation.iteration, operation.local), where=operation.active)
        total = amounts.sum(axis=1)
        if (invalid := ~((amounts.min(axis=1) >= 0) & (total < np.inf))).any():
            amounts[invalid], self.invalid[invalid] = 0, True
        return amounts

    def _operate(self, operation: Operation) -> None:
        kind, strand = operation.statement.kind, operation.statement.strand
        now = self._now.get(strand, self._start)
        if kind == Kind.RECV:
            self._posted[operation] = self._start if operation.early else now, self._start
            return
        amounts = self._amounts(operation)
        if kind == Kind.COMPUTE:
            seconds = amounts / self._speed
        else:
            seconds = costs.durations(self._protocol, kind, amounts, operation.within)
        if seconds.any():
            self._now[strand] = now = now + (seconds if operation.active.all() else seconds * operation.active)
        if kind < Kind.SIGNAL:
            self._posted[operation] = now, amounts
            self.sent_bytes += amounts.sum(axis=1) * (
                np.count_nonzero(operation.active) if amounts.shape[1] == 1 else 1
            )

    def _flow(self, current: Round) -> None:
        traffic, price = current.traffic, self._price(current)
        joins = current.gathered([self._posted[send][0] for send in current.sends], current.senders)
        if price.awaits_receive is not None:
            ready = current.gathered([self._posted[receive][0] for receive in current.receives], current.receivers)
            np.maximum(joins, ready, out=joins, where=price.awaits_receive)
        joins += price.latency
        self.uneven += price.uneven
        ends = np.zeros((len(joins), joins.shape[1] + 1))
        np.add(joins, self.links.flow(traffic, joins, price.moved, price.alone, price.eager), out=ends[:, :-1])
        sent = None if price.blocks_sender is None else ends * price.blocks_sender
        self._ended[current], self.arrived = (ends, sent, price.overhead), ends

    def _price(self, current: Round) -> _Price:
        traffic, protocol, sends = current.traffic, self._protocol, current.sends
        sizes, kinds = [self._posted[send][1] for send in sends], [send.statement.kind for send in sends]
        kind: Array | Kind = kinds[0]
        first = self._lanes[0][sends[0].statement]
        if len(set(kinds)) > 1:
            kind = current.gathered([np.full((1, self._speed.size), each) for each in kinds], current.senders)
        if len(sends) > 1 or not is_constant(first):
            nbytes = current.gathered([np.broadcast_to(size, self._start.shape) for size in sizes], current.senders)
        elif (known := self._prices.get(traffic)) and known[0] is sizes[0]:
            return known[1]
        else:
            nbytes = sizes[0]
        eager, detached, returns = costs.send_modes(protocol, kind, nbytes, traffic.within)
        latency, moved = costs.transfer(protocol, nbytes, traffic.latency, traffic.within)
        if traffic.exchanges is not None:
            latency = latency + costs.exchange_delay(protocol, nbytes, traffic.within, traffic.exchanges)
        overhead = costs.arrival_overhead(protocol, nbytes, detached, traffic.within)
        alone, uneven = traffic.alone(moved), np.zeros(len(nbytes))
        if nbytes.shape[1] > 1 and eager.any():
            longest = (alone * eager).max(axis=1)
            uneven = longest * (1 - np.minimum(nbytes.mean(axis=1) / np.maximum((nbytes * eager).max(axis=1), 1), 1))
        price = _Price(
            latency,
            moved,
            alone,
            uneven,
            np.logical_or.reduce(eager, axis=1),
            None if eager.all() else ~eager,
            None if returns.all() else ~returns if returns.shape[1] == 1 else padded(~returns) > 0,
            padded(np.broadcast_to(overhead, latency.shape)) if overhead.any() else None,
        )
        if nbytes.shape[1] == 1:
            self._prices[traffic] = nbytes, price
        return price

    def _wait(self, wait: Wait) -> None:
        now = self._now.get(wait.strand, self._start)
        arrivals, overheads, others = [], [], []
        for current, receives, message in wait.completions:
            arrived, sent, overhead = self._ended[current]
            if receives and overhead is not None:
                arrivals.append(arrived.take(message, axis=1))
                overheads.append(overhead.take(message, axis=1))
            elif (ends := arrived if receives else sent) is not None:
                others.append(ends.take(message, axis=1))
        if len(arrivals) > 1:  # Overheads are paid in the order of arrival.
            order = np.argsort(arrivals, axis=0, kind="stable")
            arrivals, overheads = (list(np.take_along_axis(np.array(v), order, 0)) for v in (arrivals, overheads))
        for arrival, overhead in zip(arrivals, overheads, strict=True):
            now = np.maximum(now, arrival, out=arrival)
            now += overhead
        for end in others:
            now = np.maximum(now, end, out=end)
        self._now[wait.strand] = now
