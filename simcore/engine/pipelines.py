"""Extrapolates a long pipeline from short ones, if its iterations cost the same."""

from collections.abc import Callable, Generator
from functools import partial

import numpy as np

from simcore.arrays import Floats
from simcore.engine.batch import Batch
from simcore.engine.graph.compiler import Compiled, Compiler
from simcore.engine.graph.form import Graph
from simcore.engine.outline import AFFORDABLE, count_messages
from simcore.engine.timed import UNSETTLED, Timed
from simcore.network import Protocol
from simcore.schedule.repetition import Repetition
from simcore.status import Method

SHORTEST = 8
LEAST_REPEATS = 12 * SHORTEST
# A flow with less than this share of another's load on a link, such as an acknowledgement, hardly slows it.
_MINOR = 0.1
# Evenly spread events span sqrt(12) standard deviations.
_HALF_SPAN = 3**0.5
# With more messages than this, the line stands in for the whole even where it is only roughly straight.
_AFFORDABLE, ROUGHLY, FULL = 4 * AFFORDABLE, 0.1, 1.25
_FEW = 2**16  # messages, which cost no more than further trials would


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
        self.overlaps = not np.isnan(ends).any() and _overlaps(graph, ends, least)


def extrapolated(
    repetition: Repetition, compilers: Callable[[int], Compiler], batch: Batch, protocol: Protocol | None = None
) -> Generator[None, None, Timed | None]:
    """The time of the whole schedule, or None if it must be simulated. Yields whenever `batch` needs a flush.

    Lengths double until the last three lie on a line, or events cannot afford more. `compilers` gives one for each
    length. `protocol` replaces the platform's.
    """
    trials: list[_Trial] = []
    length = max(SHORTEST, 2 * repetition.lag)
    if repetition.length < 12 * length:
        return None
    messages = count_messages(repetition.schedule)
    affordable = max(_AFFORDABLE * repetition.length // max(messages, 1), LEAST_REPEATS)  # iterations

    def worth_trying() -> bool:
        if len(trials) < 3 or (messages > _FEW and 3 * length <= min(repetition.length, affordable)):
            return True
        return length <= affordable < repetition.length and _full(trials) and not _roughly_straight(trials)

    while worth_trying():
        schedule = repetition.shortened(length)
        compiled = compilers(length)(schedule)
        if compiled.whole and compiled.whole.table.unmatched.size:
            return None
        trials.append(trial := _Trial(repetition.cut(length), compiled))
        watch = partial(trial.watch, least=length // 2) if len(trials) >= 3 else None
        batch.add(compiled, schedule.amounts, trial.receive, protocol, watch)
        compiled.release()
        if len(trials) >= 3:
            yield
            if not np.isfinite(trial.last):
                return None
            if _on_a_line(trials[-3:], batch.tolerances.drift):
                return Timed(_line(*trials[-2:]), Method.EXTRAPOLATED)
        length *= 2
    if repetition.length <= affordable:
        return None
    doubt = "" if _full(trials) and _roughly_straight(trials) else UNSETTLED
    return Timed(max(_line(*trials[-2:]), trials[-1].last), Method.EXTRAPOLATED, doubt)


def _full(trials: list[_Trial]) -> bool:
    """The last doubling adds little to a pipeline that is longer than its segments."""
    return trials[-1].last > FULL * trials[-2].last


def _roughly_straight(trials: list[_Trial]) -> bool:
    return abs(_line(*trials[-3:-1]) - _line(*trials[-2:])) <= ROUGHLY * _line(*trials[-2:])


def _slope(shorter: _Trial, longer: _Trial) -> float:
    return (longer.last - shorter.last) / (shorter.cut - longer.cut)


def _line(shorter: _Trial, longer: _Trial) -> float:
    return longer.last + _slope(shorter, longer) * longer.cut


def _on_a_line(trials: list[_Trial], drift: float) -> bool:
    first, second, third = trials
    slope, others = _slope(second, third), (third.mean - second.mean) / (second.cut - third.cut)
    allowed = drift * _line(second, third) / third.cut
    # Ranks that are slower than the last, as behind a slow hop of an eager chain, will pass it.
    if others - slope > allowed or not third.overlaps:
        return False
    # Ranks that are much quicker will leave the links to it, so a line is weaker evidence.
    if slope - others > 1.5 * allowed:
        allowed /= 3
    return abs(slope - _slope(first, second)) <= allowed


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
