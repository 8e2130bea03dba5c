"""Times the schedules of a case. A long loop is extrapolated from short ones if its iterations cost the same."""

from collections.abc import Callable, Generator, Iterator, Sequence
from functools import cache, partial

import numpy as np

from simcore.arrays import Floats, Ints
from simcore.engine import costs
from simcore.engine.accuracy import tolerances
from simcore.engine.batch import Batch
from simcore.engine.graph.compiler import Compiled, Compiler
from simcore.engine.graph.form import Graph
from simcore.network import Platform, Protocol
from simcore.schedule import Schedule, Value
from simcore.schedule.repetition import Repetition, find_repetition

SHORTEST = 8
LEAST_REPEATS = 12 * SHORTEST
# A flow with less than this share of another's load on a link, such as an acknowledgement, hardly slows it.
_MINOR = 0.1
# Evenly spread events span sqrt(12) standard deviations.
_HALF_SPAN = 3**0.5
# Memory that is busy for less than this range of the time delays little, and for more has no gaps left to fill.
_PARTLY_BUSY = 0.1, 0.95
_SETTLING = 4  # iterations for each rank of a node


class Timer:
    """Times schedules on one set of hosts, as lanes of a batch."""

    def __init__(self, platform: Platform, hosts: Ints, batch: Batch) -> None:
        self.compile, self._batch = Compiler(platform, hosts), batch
        self._compilers = cache(lambda _length: Compiler(platform, hosts))

    def time(
        self, schedule: Schedule, receive: Callable[[float], None], protocol: Protocol | None = None
    ) -> Iterator[None]:
        """Gives `receive` the last rank's time, now or at a later flush. Yields whenever it needs a flush to go on."""
        seconds, batch = None, self._batch
        if batch.tolerances.drift and (repetition := find_repetition(schedule, LEAST_REPEATS)):
            seconds = yield from extrapolated(repetition, self._compilers, batch, protocol)
        if seconds is None:
            batch.add(self.compile(schedule), schedule.amounts, lambda ends: receive(float(ends.max())), protocol)
        else:
            receive(seconds)


def simulated_part(schedule: Schedule, accuracy: str) -> Schedule:
    """About as much of a schedule as a `Timer` runs, if its loop can be extrapolated."""
    if tolerances(accuracy).drift and (repetition := find_repetition(schedule, LEAST_REPEATS)):
        return repetition.shortened(LEAST_REPEATS)
    return schedule


class _Trial:
    """A run of the schedule with `cut` iterations fewer."""

    def __init__(self, cut: int, compiled: Compiled, amounts: Sequence[Value]) -> None:
        self.cut, self.overlaps = cut, False
        self.memory_seconds = _memory_seconds(compiled, amounts)
        self.last = self.mean = np.nan  # of the ranks' times
        self._ranks = compiled.hosts.size
        self._copies = compiled.symmetry.rank_copies[compiled.ranks] if compiled.symmetry else 1

    def receive(self, returns: Floats) -> None:
        self.last, self.mean = float(returns.max()), float((returns * self._copies).sum()) / self._ranks

    def watch(self, graph: Graph, ends: Floats, least: int) -> None:
        self.overlaps = _overlaps(graph, ends, least)


def extrapolated(
    repetition: Repetition, compilers: Callable[[int], Compiler], batch: Batch, protocol: Protocol | None = None
) -> Generator[None, None, float | None]:
    """The time of the whole schedule, or None if it must be simulated. Yields whenever `batch` needs a flush.

    Lengths double until the last three lie on a line. `compilers` gives one for each length. `protocol` replaces
    the platform's.
    """
    trials: list[_Trial] = []
    length = max(SHORTEST, 2 * repetition.lag)
    if repetition.length < 12 * length:
        return None
    while 3 * length <= repetition.length:
        schedule = repetition.shortened(length)
        compiled = compilers(length)(schedule)
        if not compiled.whole or compiled.whole.table.unmatched.size:
            return None
        trials.append(trial := _Trial(repetition.cut(length), compiled, schedule.amounts))
        watch = partial(trial.watch, least=length // 2) if len(trials) >= 3 else None
        batch.add(compiled, schedule.amounts, trial.receive, protocol, watch)
        if len(trials) >= 3:
            yield
            if not np.isfinite(trials[-1].last):
                return None
            # Ranks that start in step all copy at once, then all work. They drift apart by about a rank an iteration,
            # and then fill each other's gaps, so a line through shorter runs is too steep.
            if length < (settled := _SETTLING * _most_per_node(compiled)) and _has_gaps(*trials[-2:]):
                if 3 * settled > repetition.length:
                    return None
            elif (seconds := _on_a_line(trials[-3:], batch.tolerances.drift)) is not None:
                return seconds
        length *= 2
    return None


def _most_per_node(compiled: Compiled) -> int:
    return int(np.unique(compiled.hosts, return_counts=True)[1].max())


def _memory_seconds(compiled: Compiled, amounts: Sequence[Value]) -> float:
    """How long eager messages keep the mean node's memory busy; 0 if its ranks cannot fill it.

    Other messages wait for their receivers, which keeps the ranks in step.
    """
    platform, hosts = compiled.platform, compiled.hosts
    if not platform.port_bandwidth:
        return 0.0
    host = platform.hosts[hosts[0]]
    memory = min(link.bandwidth for link in platform.route(host, host).links if link.shared)
    if _most_per_node(compiled) * platform.port_bandwidth <= memory:
        return 0.0
    ((table, nbytes),) = compiled.tables(amounts)
    rank, nbytes = table.rank[table.sends], nbytes[table.sends]
    within = hosts[rank] == hosts[table.peer_rank[table.sends]]
    _, moved = costs.transfer(platform.protocol, nbytes, np.zeros(nbytes.size), within)
    moved *= within & (nbytes < platform.protocol.detached_threshold)
    copies = compiled.symmetry.rank_copies[rank] if compiled.symmetry else 1
    return float((moved * copies).sum()) / np.unique(hosts).size / memory


def _has_gaps(shorter: _Trial, longer: _Trial) -> bool:
    """Whether the memory is busy for only a part of each iteration."""
    busy, seconds = longer.memory_seconds - shorter.memory_seconds, longer.last - shorter.last
    return _PARTLY_BUSY[0] * seconds < busy < _PARTLY_BUSY[1] * seconds


def _on_a_line(trials: list[_Trial], drift: float) -> float | None:
    first, second, third = trials
    earlier = (second.last - first.last) / (first.cut - second.cut)
    slope = (third.last - second.last) / (second.cut - third.cut)
    others = (third.mean - second.mean) / (second.cut - third.cut)
    seconds = third.last + slope * third.cut
    allowed = drift * seconds / third.cut
    # Ranks that are slower than the last, as behind a slow hop of an eager ring, will pass it.
    if others - slope > allowed or not third.overlaps:
        return None
    # Ranks that are much quicker will leave the links to it, so a line is weaker evidence.
    if slope - others > 1.5 * allowed:
        allowed /= 3
    return seconds if abs(slope - earlier) <= allowed else None


def _overlaps(graph: Graph, ends: Floats, least: int) -> bool:
    """Whether the busy paths of each link were busy together. In a short pipeline, far stages never meet."""
    flows, paths = np.flatnonzero(graph.work), graph.paths
    if not flows.size:
        return True
    path, times = graph.shape.vertices.path[flows], ends[flows]
    count = np.bincount(path, minlength=paths.hops.size)
    middle = np.bincount(path, times, count.size) / np.maximum(count, 1)
    spread = np.sqrt(np.bincount(path, (times - middle[path]) ** 2, count.size) / np.maximum(count, 1))
    paths = paths.with_entries(count[paths.owner] >= least)
    heaviest = np.zeros(paths.links)
    np.maximum.at(heaviest, paths.link, paths.load)
    paths = paths.with_entries(paths.load >= _MINOR * heaviest[paths.link])
    owner, latest = paths.owner, np.zeros(paths.links)
    np.maximum.at(latest, paths.link, middle[owner])
    return bool((latest[paths.link] - middle[owner] <= _HALF_SPAN * spread[owner]).all())
