"""Times statements round by round: a short schedule in full, and a long loop on some of its iterations."""

from collections.abc import Iterable, Sequence

import numpy as np

from simcore.arrays import Floats, Ints
from simcore.engine import costs
from simcore.engine.rounds.clocks import Clocks, Lane
from simcore.engine.rounds.traffic import Router
from simcore.engine.rounds.walk import OutOfStep, Seats, Step, Walk
from simcore.engine.timed import OUT_OF_STEP, UNEVEN, Estimate
from simcore.network import Platform, Protocol
from simcore.schedule import Kind, Schedule, Value
from simcore.schedule.expand import LOCAL_WORK
from simcore.schedule.form import Block, Statement
from simcore.schedule.lazy import Lazy, evaluate, varies_by_rank
from simcore.schedule.phases import Phase
from simcore.schedule.sampling import Sample, spread
from simcore.status import Method

# A sample has this many iterations, or fewer if each rank would send more than `_MESSAGES` in them.
TURNS, _FEWEST_TURNS, _MESSAGES = 96, 16, 512
# A loop with fixed peers runs from its start, until doubling the run moves the whole time by less than `_SETTLED`.
_FIRST_RUN, _LONGEST_RUN, _SETTLED = 8, 256, 0.005
_PROBES, _UNLIKE = 16, 0.1
# Messages that wait for their receivers cannot pile up. Over a long loop their errors cancel, and else they are half.
_WAITING = 0.5
_STEADY = 0.93  # See `Links.steadiness`.
_CLOCKS_AT_ONCE = 2**16  # so that they stay in the processor's cache


class _Run:
    """A walk, and the clocks of its lanes."""

    def __init__(
        self,
        statements: Sequence[Statement],
        ranks: Ints,
        platform: Platform,
        hosts: Ints,
        protocol: Protocol,
        lanes: Sequence[Lane],
        early: Sequence[Statement] = (),
    ) -> None:
        seats, skipped = Seats(ranks, hosts), () if costs.charges_local_work(protocol) else LOCAL_WORK
        self.walk = Walk(statements, seats, Router(platform, platform.domains(hosts)[ranks]), skipped, early)
        crowding = np.bincount(seats.host)[seats.host] / platform.cores[seats.host]
        speed, self._each = platform.speed[seats.host] / crowding.clip(1), max(_CLOCKS_AT_ONCE // ranks.size, 1)
        self.clocks = [Clocks(speed, protocol, lanes[at : at + self._each]) for at in range(0, len(lanes), self._each)]

    def take(self, steps: Iterable[Step]) -> None:
        for step in steps:
            for clocks in self.clocks:
                clocks.take(step)

    def stagger(self, seconds: Floats) -> None:
        for clocks, part in zip(
            self.clocks, np.split(seconds, range(self._each, seconds.size, self._each)), strict=True
        ):
            clocks.stagger(part)

    def last(self) -> Floats:
        return np.concatenate([np.maximum(c.times.max(axis=1), c.arrived.max(axis=1)) for c in self.clocks])

    def mean(self) -> Floats:
        return np.concatenate([clocks.times.mean(axis=1) for clocks in self.clocks])

    def estimates(self, seconds: Floats, method: Method, scale: float, waiting: float) -> list[Estimate]:
        """`scale` is the whole over the part that has run. `waiting` weighs doubt about messages that are not eager."""
        found: list[Estimate] = []
        for clocks in self.clocks:
            links = clocks.links
            piled = waiting * links.staggered + (1 - waiting) * links.staggered_eager
            for at, (doubtful, steadiness) in enumerate(zip(piled * scale, links.steadiness, strict=True)):
                # A link that is the busiest throughout sets the pace, in whatever order it serves its messages.
                unsure = doubtful * (steadiness < _STEADY)
                # Small eager messages catch up with a large one, and slow it by about as much again.
                convoy = 2 * clocks.uneven[at] * scale
                estimate = Estimate(float(seconds[len(found)]), method, max(doubtful, convoy), max(unsure, convoy))
                if clocks.blocked[at]:
                    estimate = estimate.distrusted(OUT_OF_STEP)
                found.append(estimate._replace(seconds=np.nan) if clocks.invalid[at] else estimate)
        return found


def time_whole(
    schedule: Schedule, platform: Platform, hosts: Ints, protocol: Protocol, lanes: Sequence[Lane]
) -> list[Estimate]:
    run = _Run(list(schedule.statements()), np.arange(schedule.ranks), platform, hosts, protocol, lanes)
    for block in schedule.blocks:
        for iteration in range(block.iterations):
            run.take(run.walk.run(block.statements, iteration, iteration))
    run.take(run.walk.finish())
    seconds = np.concatenate([clocks.times.max(axis=1) for clocks in run.clocks])
    return run.estimates(seconds, Method.ROUNDS, 1, _WAITING)


def time_loop(
    phase: Phase, platform: Platform, hosts: Ints, protocol: Protocol, lanes: Sequence[Lane]
) -> list[Estimate]:
    """The phase's last loop waits in each iteration. Loops before it may post its receives."""
    loop = _Loop(phase, platform, hosts, protocol)
    found = loop.from_start(lanes) if phase.fixed_peers else [None] * len(lanes)
    left = [lane for lane, estimate in zip(lanes, found, strict=True) if estimate is None]
    sampled = iter(loop.sampled(left) if left else ())
    return [estimate or next(sampled) for estimate in found]


def in_step(phase: Phase, platform: Platform, hosts: Ints) -> bool:
    """Whether `time_loop` gets through its first iterations."""
    try:
        loop = _Loop(phase, platform, hosts, platform.protocol)
        run = loop.start([])
        for turn in range(3):
            loop.turn(run, turn, turn)
    except OutOfStep:
        return False
    return True


def sample_size(phase: Phase) -> int:
    return min(max(min(_MESSAGES // len(phase.sends), phase.loops[-1].iterations // 2), _FEWEST_TURNS), TURNS)


class _Loop:
    def __init__(self, phase: Phase, platform: Platform, hosts: Ints, protocol: Protocol) -> None:
        *before, loop = phase.loops
        self._early = [statement for block in before for statement in block.statements]
        if any(s.kind != Kind.RECV or s.block.iterations != loop.iterations for s in self._early):
            raise OutOfStep
        if any(s.kind == Kind.RECV and all(wait.block is not loop for wait, _ in s.waits) for s in phase.statements):
            raise OutOfStep
        self._phase, self._where, self._iterations = phase, (platform, hosts, protocol), loop.iterations
        self._delay = _delays(phase, loop)
        self._turns = loop.iterations + int(np.max(self._delay))
        self._windowed = any(lag > 0 for send in phase.sends for _, lag in send.waits)
        self._probes: dict[Statement, Sample] = {}

    def start(self, lanes: Sequence[Lane]) -> _Run:
        return _Run(self._phase.statements, self._phase.ranks, *self._where, lanes, self._early)

    def turn(self, run: _Run, turn: int, at: int) -> None:
        iteration, live = at - self._delay, True
        if self._turns > self._iterations:
            iteration, live = iteration.clip(0, self._iterations - 1), (iteration >= 0) & (iteration < self._iterations)
        run.take(run.walk.run(self._phase.statements, turn, iteration, live))
        if run.walk.unmatched > len(self._phase.statements) * (max(self._phase.lags) + 1):
            raise OutOfStep

    def from_start(self, lanes: Sequence[Lane]) -> list[Estimate | None]:
        """None for a lane whose first iterations are unlike the rest."""
        run = self.start(lanes)
        found: dict[int, Estimate | None] = {}
        length = max(_FIRST_RUN, 2 * max(self._phase.lags))
        done, (last, mean, earlier) = 0, np.zeros((3, len(lanes)))
        while len(found) < len(lanes):
            for turn in range(done, length := min(length, self._turns)):
                self.turn(run, turn, turn)
            run.take(run.walk.release())
            # The last rank's pace misses a slow hop that lies ahead of it, and the mean one that has yet to spread.
            last_before, mean_before, last, mean = last, mean, run.last(), run.mean()
            pace = np.maximum(last - last_before, mean - mean_before) / (length - done)
            seconds, scale = last + pace * (self._turns - length), self._turns / length
            method = Method.SAMPLED if scale > 1 else Method.ROUNDS
            # Ranks that drift apart on their links show that only slowly.
            drifts = np.concatenate([clocks.links.staggered for clocks in run.clocks]) > _SETTLED * last
            settled = (abs(seconds - earlier) <= _SETTLED * seconds) & (done > _FIRST_RUN * drifts)
            if (ended := np.flatnonzero(settled | (length >= min(_LONGEST_RUN, self._turns)))).size:
                estimates, sent = run.estimates(seconds, method, scale, self._windowed), _sent(run)
                for at in set(ended.tolist()) - found.keys():
                    alike = scale == 1 or self._like_the_whole(lanes[at], sent[at] * scale)
                    found[at] = estimates[at] if alike else None
            if self._phase.staggered and not done:  # Ranks that began together could stay together for good.
                run.stagger(pace)
            done, length, earlier = length, 2 * length, seconds
        return [found[at] for at in range(len(lanes))]

    def sampled(self, lanes: Sequence[Lane]) -> list[Estimate]:
        run, chosen = self.start(lanes), spread(self._turns, sample_size(self._phase)).ravel().tolist()
        scale = self._turns / len(chosen)
        for turn, at in enumerate(chosen):
            if turn and at - chosen[turn - 1] > 1 and self._turns == self._iterations:
                run.take(run.walk.release())
                for clocks in run.clocks:
                    clocks.links.skip()
            self.turn(run, turn, at)
        run.take(run.walk.release())
        method = Method.SAMPLED if scale > 1 else Method.ROUNDS
        estimates = run.estimates(run.last() * scale, method, scale, self._windowed)
        return [
            estimate if scale == 1 or self._like_the_whole(lane, sent) else estimate.distrusted(UNEVEN)
            for estimate, lane, sent in zip(estimates, lanes, _sent(run) * scale, strict=True)
        ]

    def _like_the_whole(self, lane: Lane, sent: float) -> bool:
        """Whether another sample, which touches every iteration, finds about as many bytes."""
        sends = self._phase.sends
        if not any(isinstance(lane[send], Lazy) or isinstance(send.where, Lazy) for send in sends):
            return True
        if not self._probes:
            self._probes = {send: Sample(send, _PROBES, staggered=True) for send in sends}
        whole = sum((probe.amounts(lane[send]) * probe.weight).sum() for send, probe in self._probes.items())
        return bool(abs(sent - whole) <= _UNLIKE * whole)


def _sent(run: _Run) -> Floats:
    return np.concatenate([clocks.sent_bytes for clocks in run.clocks])


def _delays(phase: Phase, loop: Block) -> Value:
    """How many iterations each rank trails the first.

    Where all ranks turn to one peer in an iteration, a rank is served in the iteration that names it.
    """
    send = phase.sends[0]
    if not isinstance(send.peer, Lazy) or varies_by_rank(send.peer):
        return 0
    iterations, size = np.arange(loop.iterations), send.group.members.shape[1]
    peers = evaluate(send.peer, iterations, 0)
    named = np.flatnonzero((peers >= 0) & (peers < size))[::-1]
    served = np.zeros(size, np.int64)
    served[peers[named]] = named
    delays = np.zeros(phase.ranks[-1] + 1, np.int64)
    delays[send.group.members] = served
    return delays[phase.ranks]
