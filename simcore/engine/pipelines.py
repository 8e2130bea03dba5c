"""Extrapolates a long pipeline from short ones, if its iterations cost the same."""

from collections.abc import Callable, Generator
from functools import partial

import numpy as np

from simcore.arrays import Floats
from simcore.engine.batch import Batch
from simcore.engine.graph.compiler import Compiled, Compiler
from simcore.engine.graph.form import Graph
from simcore.network import Protocol
from simcore.schedule.repetition import Repetition

SHORTEST = 8
LEAST_REPEATS = 12 * SHORTEST
# A flow with less than this share of another's load on a link, such as an acknowledgement, hardly slows it.
_MINOR = 0.1
# Evenly spread events span sqrt(12) standard deviations.
_HALF_SPAN = 3**0.5


class _Trial:
    """A run of the schedule with `cut` iterations fewer."""

    def __init__(self, cut: int, compiled: Compiled) -> None:
        self.cut, self.overlaps = cut, False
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
        trials.append(trial := _Trial(repetition.cut(length), compiled))
        watch = partial(trial.watch, least=length // 2) if len(trials) >= 3 else None
        batch.add(compiled, schedule.amounts, trial.receive, protocol, watch)
        if len(trials) >= 3:
            yield
            if not np.isfinite(trials[-1].last):
                return None
            if (seconds := _on_a_line(trials[-3:], batch.tolerances.drift)) is not None:
                return seconds
        length *= 2
    return None


def _on_a_line(trials: list[_Trial], drift: float) -> float | None:
    first, second, third = trials
    earlier = (second.last - first.last) / (first.cut - second.cut)
    slope = (third.last - second.last) / (second.cut - third.cut)
    others = (third.mean - second.mean) / (second.cut - third.cut)
    seconds = third.last + slope * third.cut
    allowed = drift * seconds / third.cut
    # Ranks that are slower than the last, as behind a slow hop of an eager chain, will pass it.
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
