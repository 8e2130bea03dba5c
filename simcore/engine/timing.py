"""Times the schedules of a case, and chooses the method for each."""

from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np

from simcore.arrays import Ints
from simcore.engine.batch import Batch
from simcore.engine.graph.compiler import Compiler
from simcore.engine.leaders import NODE_OPTIONS, TwoLevels, find_levels
from simcore.engine.lockstep import find_lockstep, in_lockstep
from simcore.engine.outline import Outline, Rest, count_nodes, is_large
from simcore.engine.pipelines import LEAST_REPEATS, extrapolated
from simcore.engine.rounds.bursts import time_burst
from simcore.engine.rounds.clocks import Lane
from simcore.engine.rounds.loops import time_loop, time_whole
from simcore.engine.rounds.walk import OutOfStep
from simcore.engine.timed import OUT_OF_STEP, UNEVEN, Estimate, Timed
from simcore.network import Platform, Protocol
from simcore.schedule import Schedule, Value
from simcore.schedule.expand import BAD_AMOUNT
from simcore.schedule.form import Statement
from simcore.schedule.lazy import identity, is_constant
from simcore.schedule.phases import Phase
from simcore.schedule.repetition import find_repetition
from simcore.status import Method

# The shares of a cell's time that may be doubtful, and unsure.
_DOUBTFUL, _UNSURE = 0.25, 0.35

Timing = Callable[[Platform, Ints, Protocol, Sequence[Lane]], list[Estimate]]


class _Together:
    """Lanes that one walk will time. Their statements are like these, in the same order."""

    def __init__(self, statements: Sequence[Statement], run: Callable[[Sequence[Lane]], list[Estimate]]) -> None:
        self._statements, self._run = statements, run
        self._lanes: list[Lane] = []
        self._estimates: Sequence[Estimate | None] | None = None

    def add(self, amounts: Sequence[Value]) -> int:
        self._lanes.append(dict(zip(self._statements, amounts, strict=True)))
        return len(self._lanes) - 1

    def estimate(self, lane: int) -> Estimate | None:
        if self._estimates is None:
            self._estimates = []
            with suppress(Exception):  # One size's expression may raise anything, so each is then timed alone.
                self._estimates = self._timed(self._lanes)
        estimate = self._estimates[lane] if self._estimates else self._timed([self._lanes[lane]])[0]
        if estimate and np.isnan(estimate.seconds):
            raise ValueError(BAD_AMOUNT)
        return estimate

    def _timed(self, lanes: Sequence[Lane]) -> Sequence[Estimate | None]:
        try:
            return self._run(lanes)
        except OutOfStep:
            return [None] * len(lanes)


class _Shared:
    """The timing of a schedule that several cells wait for. The first to ask after a flush takes it on."""

    def __init__(self, time: Callable[[Callable[[Timed], None]], Iterator[None]]) -> None:
        self._timed: list[Timed] = []
        self._steps, self._flushes = time(self._timed.append), -1
        self._error: Exception | None = None

    def timed(self, flushes: int) -> Timed | None:
        if flushes != self._flushes:
            self._flushes = flushes
            try:
                next(self._steps, None)
            except Exception as error:  # It is that of every cell that waits.
                self._error = error
        if self._error:
            raise self._error
        return self._timed[0] if self._timed else None


class Timer:
    """Times schedules on one set of hosts. Its generators yield whenever they need a flush of the batch to go on."""

    def __init__(self, platform: Platform, hosts: Ints, batch: Batch) -> None:
        self.compile, self._batch = Compiler(platform, hosts), batch
        self._platform, self._hosts = platform, hosts
        self._compilers = cache(lambda _length: Compiler(platform, hosts))
        self._latest: Outline | None = None
        self._waiting: dict[Hashable, _Together] = {}
        self._shared: dict[Hashable, _Shared] = {}
        self._parts: dict[Hashable, tuple[Compiler, Timer]] = {}

    def outline(self, schedule: Schedule) -> Outline | None:
        """None unless the schedule is large and the accuracy allows rounds."""
        if not self._batch.tolerances.rounds or not is_large(schedule):
            return None
        if not self._latest or not self._latest.fits(schedule):
            self._latest = Outline(schedule)
        return self._latest

    def time(
        self,
        schedule: Schedule,
        receive: Callable[[Timed], None],
        protocol: Protocol | None = None,
        lumpy: bool = False,
    ) -> Iterator[None]:
        """Gives `receive` the last rank's time, now or at a later flush. If `lumpy`, a few blocks outweigh the rest."""
        protocol, tolerances = protocol or self._platform.protocol, self._batch.tolerances
        if tolerances.rounds and (loop := find_lockstep(schedule)):
            timed = yield from in_lockstep(schedule, loop, partial(self._once, protocol), tolerances.drift)
            if timed:
                return receive(timed)
        if tolerances.rounds and (levels := find_levels(schedule, self._platform, self._hosts)):
            nodes, timer = self._timers(levels)
            if leaders := (yield from levels.measured(nodes, self._batch, protocol)):
                return (yield from timer.time(leaders, partial(_as_extrapolated, receive), protocol, lumpy))
        if outline := self.outline(schedule):
            return (yield from self._by_rounds(outline, schedule.amounts, receive, protocol, lumpy))
        return self._by_events(schedule, receive, protocol)

    def _once(self, protocol: Protocol, schedules: Sequence[Schedule]) -> Generator[None, None, list[Timed]]:
        """Times schedules side by side, unless another size has asked for the same."""
        shared = [
            self._shared.setdefault(
                (schedule.structure(), *map(identity, schedule.amounts), protocol),
                _Shared(partial(self.time, schedule, protocol=protocol)),
            )
            for schedule in schedules
        ]
        while len(timed := list(filter(None, [each.timed(self._batch.flushes) for each in shared]))) < len(shared):
            yield
        return timed

    def _timers(self, levels: TwoLevels) -> tuple[Compiler, "Timer"]:
        if (key := (identity(levels.node_hosts), identity(levels.leader_hosts))) not in self._parts:
            nodes = Compiler(self._platform, levels.node_hosts, NODE_OPTIONS)
            self._parts[key] = nodes, Timer(self._platform, levels.leader_hosts, self._batch)
        return self._parts[key]

    def _by_events(self, schedule: Schedule, receive: Callable[[Timed], None], protocol: Protocol) -> None:
        compiled = self.compile(schedule)
        self._batch.add(
            compiled, schedule.amounts, lambda ends: receive(Timed(float(ends.max()), Method.EVENTS)), protocol
        )

    def _by_rounds(
        self, outline: Outline, amounts: list[Value], receive: Callable[[Timed], None], protocol: Protocol, lumpy: bool
    ) -> Iterator[None]:
        loops = {}
        for phase in outline.phases:
            if estimate := (yield from self._phase(outline, phase, amounts, protocol)):
                if lumpy and estimate.method == Method.SAMPLED and not (phase.steps and phase.fixed_peers):
                    estimate = estimate.distrusted(UNEVEN)
                loops[phase] = estimate.distrusted(OUT_OF_STEP) if outline.overlaps(phase, self._hosts) else estimate
        in_loops = sum(estimate.seconds for estimate in loops.values())
        if outline.quick and sum(estimate.doubtful for estimate in loops.values()) > _DOUBTFUL * in_loops:
            self._by_events(replace(outline.schedule, amounts=amounts), receive, protocol)
        else:
            yield from self._rest(outline.without(tuple(loops)), amounts, list(loops.values()), receive, protocol)

    def _rest(
        self,
        remainder: Rest,
        amounts: list[Value],
        loops: list[Estimate],
        receive: Callable[[Timed], None],
        protocol: Protocol,
    ) -> Iterator[None]:
        def finish(rest: Timed) -> None:
            unsure = sum(estimate.unsure for estimate in loops) > _UNSURE * rest.seconds
            doubt = max(loops, key=lambda estimate: estimate.unsure).reason if unsure else rest.doubt
            receive(Timed(rest.seconds, max([rest.method, *(estimate.method for estimate in loops)]), doubt))

        rest = replace(remainder.schedule, amounts=remainder.amounts(amounts, [e.seconds for e in loops]))
        estimate = None
        if remainder.walks(count_nodes(self._hosts)):
            walk = partial(time_whole, rest)
            estimate = yield from self._walk(remainder, list(rest.statements()), rest.amounts, walk, protocol)
        if estimate and not (remainder.affordable and estimate.doubtful > _DOUBTFUL * estimate.seconds):
            doubt = estimate.reason if estimate.unsure > _UNSURE * estimate.seconds else ""
            finish(Timed(estimate.seconds + protocol.call_overhead, estimate.method, doubt))
        elif repetition := find_repetition(rest, LEAST_REPEATS):
            if timed := (yield from extrapolated(repetition, self._compilers, self._batch, protocol)):
                finish(timed)
            else:
                self._by_events(rest, finish, protocol)
        elif remainder.hopeless:
            seconds = yield from self._roughly(rest, protocol)
            finish(Timed(seconds + sum(estimate.seconds for estimate in loops), Method.SAMPLED, OUT_OF_STEP))
        else:
            self._by_events(rest, finish, protocol)

    def _roughly(self, schedule: Schedule, protocol: Protocol) -> Generator[None, None, float]:
        """The time that its loops would take as bursts."""
        seconds = 0.0
        for phase in (Phase([block], False) for block in schedule.blocks if block.iterations > 1):
            if phase.sends and (
                estimate := (yield from self._walk_phase(phase, schedule.amounts, time_burst, protocol))
            ):
                seconds += estimate.seconds
        return seconds

    def _phase(
        self, outline: Outline, phase: Phase, amounts: list[Value], protocol: Protocol
    ) -> Generator[None, None, Estimate | None]:
        """None if the phase is left to events."""
        if not phase.steps:
            estimate = yield from self._walk_phase(phase, amounts, time_burst, protocol)
            # Only the ranks that finish a burst early can pile into another.
            if estimate and estimate.doubtful < np.inf and not outline.without((phase,)).messages:
                return Estimate(estimate.seconds, estimate.method)
            return estimate
        estimate = yield from self._walk_phase(phase, amounts, time_loop, protocol)
        if estimate and estimate.reason != OUT_OF_STEP:
            return estimate
        if outline.affordable or phase.fixed_peers:
            return None
        rough = yield from self._walk_phase(phase, amounts, time_burst, protocol)
        return rough and rough.distrusted(OUT_OF_STEP)

    def _walk_phase(
        self, phase: Phase, amounts: list[Value], timing: Callable[..., list[Estimate]], protocol: Protocol
    ) -> Generator[None, None, Estimate | None]:
        own = [amounts[statement.index] for statement in phase.statements]
        return self._walk((phase.structure, timing), phase.statements, own, partial(timing, phase), protocol)

    def _walk(
        self,
        key: Hashable,
        statements: Sequence[Statement],
        amounts: Sequence[Value],
        timing: Timing,
        protocol: Protocol,
    ) -> Generator[None, None, Estimate | None]:
        """Waits for the other sizes that have the same key, and is timed with them. None if ranks are out of step."""
        key = key, protocol, *map(is_constant, amounts)
        if not (together := self._waiting.get(key)):
            together = self._waiting[key] = _Together(
                statements, partial(timing, self._platform, self._hosts, protocol)
            )
        lane = together.add(amounts)
        yield
        if self._waiting.get(key) is together:
            del self._waiting[key]
        return together.estimate(lane)


def _as_extrapolated(receive: Callable[[Timed], None], timed: Timed) -> None:
    receive(timed._replace(method=max(timed.method, Method.EXTRAPOLATED)))
