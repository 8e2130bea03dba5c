"""Walks through statements in program order, for all ranks at once, and groups their messages into rounds.

Nothing here depends on a size, so one walk serves all lanes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from simcore.arrays import Array, Bools, Ints
from simcore.engine.rounds.traffic import Router, Traffic
from simcore.schedule import NOBODY, Kind, Value
from simcore.schedule.form import Group, Statement
from simcore.schedule.lazy import evaluate, is_constant

_GROUPS_KEPT = 4


class OutOfStep(Exception):
    """A rank waits for a message that its peer posts in a later statement, as in a chain. That needs events."""


@dataclass(eq=False)
class Operation:
    """One iteration of one statement. Its arrays have an entry for each seat."""

    statement: Statement
    iteration: Value
    local: Ints  # the rank within the statement's communicator
    active: Bools
    within: Bools  # whether the peer is on the same host
    early: bool  # whether it was posted before the loop began


@dataclass(eq=False)
class Round:
    """Messages that flow together. They come in parts, each from one send's `senders` to one receive's `receivers`."""

    sends: list[Operation]
    receives: list[Operation]
    senders: list[Ints]
    receivers: list[Ints]
    traffic: Traffic

    def gathered(self, values: Sequence[Array], seats: Sequence[Ints]) -> Array:
        """From each part's columns by seat, a column for each message of `traffic`."""
        if len(seats) == 1:
            return values[0].take(seats[0][self.traffic.order], axis=1)
        parts = [columns.take(chosen, axis=1) for columns, chosen in zip(values, seats, strict=True)]
        return np.concatenate(parts, axis=1).take(self.traffic.order, axis=1)


class Completion(NamedTuple):
    round: Round
    receives: bool
    message: Ints  # for each seat, its message in the round, or -1


class Wait(NamedTuple):
    strand: int
    completions: list[Completion]


class Unawaited(NamedTuple):
    """Ranks go on before the receives of these sends are posted, which is right only if the sends are detached."""

    send: Operation
    seats: Bools


Step = Operation | Round | Wait | Unawaited


class Seats:
    """The ranks that take part in a walk, numbered from 0."""

    def __init__(self, ranks: Ints, hosts: Ints) -> None:
        self.size, self.host = ranks.size, hosts[ranks]
        seat = np.zeros(hosts.size, np.int64)
        seat[ranks] = np.arange(ranks.size)
        self.members = lru_cache(_GROUPS_KEPT)(partial(_members, seat, ranks.size))


def _members(seat: Ints, size: int, group: Group) -> tuple[Bools, Ints, Ints, Ints]:
    """Which seats are members, their ranks in the group, and how to find a peer: `seats[first + peer]`."""
    seats, place = seat[group.members.ravel()], np.full(size, -1)
    place[seats] = np.arange(seats.size)
    local = np.maximum(place, 0) % group.members.shape[1]
    return place >= 0, local, seats, place - local


@dataclass(eq=False)
class _Request:
    operation: Operation
    tag: Value
    peer: Ints  # the seat of each one's peer until the two are matched, and then NOBODY
    uncovered: Bools  # by any wait so far
    unmatched: int
    completions: list[Completion] = field(default_factory=list)

    def covered(self, seats: Bools) -> list[Completion]:
        if seats is self.operation.active:
            return self.completions
        return [part._replace(message=np.where(seats, part.message, -1)) for part in self.completions]


class Walk:
    """`skipped` are the kinds of local work that cost nothing, and `early` the receives of an earlier loop."""

    def __init__(
        self,
        statements: Sequence[Statement],
        seats: Seats,
        router: Router,
        skipped: Sequence[Kind],
        early: Sequence[Statement] = (),
    ) -> None:
        self._seats, self._router, self._skipped, self._early = seats, router, skipped, set(early)
        self._awaited: dict[Statement, list[tuple[Statement, int]]] = {}
        for statement in statements:
            for wait, lag in statement.waits:
                self._awaited.setdefault(wait, []).append((statement, lag))
        # Requests whose waits lie beyond the statements are not kept.
        self._posted: dict[Statement, dict[int, _Request]] = {
            request: {} for wait in statements for request, _ in self._awaited.get(wait, ())
        }
        self._sends: list[_Request] = []  # those that are not wholly matched, in the order posted
        self._receives: list[_Request] = []
        self._matched: list[tuple[_Request, _Request, Ints, Ints]] = []
        self._waits: list[tuple[int, Bools, list[tuple[_Request, Bools]]]] = []
        self._nowhere = np.zeros(seats.size, bool)

    @property
    def unmatched(self) -> int:
        """How many posts still lack some of their partners."""
        return len(self._sends) + len(self._receives)

    def run(self, statements: Sequence[Statement], turn: int, iteration: Value, live: Value = True) -> Iterator[Step]:
        """One turn of a loop's body, in which the `live` seats are each at their `iteration`."""
        group: Group | None = None
        known: dict[int, Value] = {}
        for statement in statements:
            if statement.kind in self._skipped:
                continue
            if statement.kind == Kind.SIGNAL:
                raise OutOfStep
            active, local, seats, first = self._seats.members(statement.group)
            if statement.group is not group:
                group, known = statement.group, {}
            if statement.where is not True:
                active = np.logical_and(active, evaluate(statement.where, iteration, local, known))
            if live is not True:
                active = active & live
            if statement.kind == Kind.WAIT:
                self._wait(statement, turn, active, statement.where is True and live is True)
                continue
            within, peer = self._nowhere, None
            if statement.kind < Kind.SIGNAL:
                to = evaluate(statement.peer, iteration, local, known)
                active = active & (to >= 0) & (to < statement.group.members.shape[1])
                peer = np.where(active, seats.take(first + to, mode="clip"), NOBODY)
                within = self._seats.host == self._seats.host[peer]
            if not (count := int(np.count_nonzero(active))):
                continue
            if any(strand == statement.strand and (waiting & active).any() for strand, waiting, _ in self._waits):
                yield from self.release(statement.strand, active)
            yield (operation := Operation(statement, iteration, local, active, within, statement in self._early))
            if peer is not None:
                request = _Request(operation, evaluate(statement.tag, iteration, local), peer, active, count)
                self._posted.get(statement, {})[turn] = request
                self._match(request)

    def release(self, strand: int = -1, needed: Value = False) -> Iterator[Step]:
        """Ends the waits whose messages are matched. The `needed` seats of `strand` must be able to go on."""
        if self._matched:
            yield self._round()
        waits, self._waits = self._waits, []
        for waiter, waiting, covers in waits:
            unmatched = [(r, seats) for r, cover in covers if r.unmatched and (seats := cover & (r.peer >= 0)).any()]
            if unmatched and not (waiter == strand and (waiting & needed).any()):
                self._waits.append((waiter, waiting, covers))
                continue
            for request, seats in unmatched:
                if request.operation.statement.kind == Kind.RECV:
                    raise OutOfStep
                yield Unawaited(request.operation, seats)
            yield Wait(waiter, [completion for request, cover in covers for completion in request.covered(cover)])

    def finish(self) -> Iterator[Step]:
        yield from self.release()
        if self._waits or self.unmatched:
            raise OutOfStep

    def _wait(self, wait: Statement, turn: int, active: Bools, everyone: bool) -> None:
        covers, waiting = [], self._nowhere
        for statement, lag in self._awaited.get(wait, ()):
            posted = self._posted[statement]
            for posted_in in list(posted) if lag < 0 else posted.keys() & {turn - lag}:
                request = posted[posted_in]
                cover = request.uncovered
                if not everyone and (later := cover & ~active).any():
                    cover, request.uncovered = cover & active, later
                else:
                    del posted[posted_in]
                covers.append((request, cover))
                waiting = waiting | cover
        if covers:
            self._waits.append((wait.strand, waiting, covers))

    def _match(self, request: _Request) -> None:
        """Messages between two ranks with one tag match in the order posted."""
        receiving = request.operation.statement.kind == Kind.RECV
        same, others = (self._receives, self._sends) if receiving else (self._sends, self._receives)
        for other in list(others):
            send, receive = (other, request) if receiving else (request, other)
            src = (send.peer >= 0).nonzero()[0]
            dst = send.peer[src]
            found = receive.peer[dst] == src
            if not (is_constant(send.tag) and is_constant(receive.tag) and send.tag == receive.tag):
                found &= evaluate(send.tag, 0, src) == evaluate(receive.tag, 0, dst)
            if not (count := int(np.count_nonzero(found))):
                continue
            if count < src.size:
                src, dst = src[found], dst[found]
            self._matched.append((send, receive, src, dst))
            send.peer[src] = receive.peer[dst] = NOBODY
            send.unmatched -= count
            receive.unmatched -= count
            if not other.unmatched:
                others.remove(other)
            if not request.unmatched:
                return
        same.append(request)

    def _round(self) -> Round:
        matched, self._matched = self._matched, []
        sends, receives = [part[0].operation for part in matched], [part[1].operation for part in matched]
        senders, receivers = [part[2] for part in matched], [part[3] for part in matched]
        plain = np.array([not _reduces(receive.statement) for receive in receives]).repeat(list(map(len, senders)))
        traffic = self._router(np.concatenate(senders), np.concatenate(receivers), plain)
        current, first = Round(sends, receives, senders, receivers, traffic), 0
        for send, receive, *ends in matched:
            for request, seats in zip((send, receive), ends, strict=True):
                message = np.full(self._seats.size, -1)
                message[seats] = current.traffic.place[first : first + seats.size]
                request.completions.append(Completion(current, request is receive, message))
            first += ends[0].size
        return current


def _reduces(receive: Statement) -> bool:
    """Whether a reduction follows the wait for a receive."""
    for wait, _ in receive.waits[:1]:
        for statement in wait.block.statements[wait.position + 1 :]:
            if statement.kind in (Kind.REDUCE, Kind.WAIT):
                return statement.kind == Kind.REDUCE
    return False
