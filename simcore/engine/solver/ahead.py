"""Runs the windows of one program side by side, each from a guess at its start, and then mends their beginnings.

A pass costs little more for thirty lanes than for a few. And ranks that wait for each other, as in an allreduce, soon
forget how they started: from then on the guess has the true times, shifted by a constant. So each window is run again
from the end of the one before, but only until the two runs meet. If they never do, the second one takes over.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from simcore.arrays import Bools, Floats, Ints
from simcore.engine.accuracy import Tolerances
from simcore.engine.graph.form import Graph, split_keys
from simcore.engine.solver.events import Progress, Run
from simcore.engine.solver.stream import goes_on, leftover, splice, unstarted
from simcore.schedule.operations import NEVER

_TRIAL = 4  # windows at once, until a program has shown that it forgets
_FIRST_LOOK = 1 / 8  # of a window's passes, after which two runs are first compared
_ROUNDING = 1e-12

State = tuple[Graph, Progress]


class _Attempt(NamedTuple):
    """A run of one window, on a clock of its own."""

    graph: Graph
    first: Progress
    last: Progress
    starts: Floats

    def then(self, window: Graph) -> State:
        return splice(*leftover(self.graph, self.last), window)


def run_ahead(
    take: Callable[[int], list[Graph]], slots: int, tolerances: Tolerances, most: int
) -> Iterator[tuple[Graph, Floats]]:
    """Yields what `run_streams` would for one lane. `take` gives its next windows, of which `most` run at once."""
    before: _Attempt | None = None
    origin, lanes, done, retry = 0.0, _TRIAL, 0, 0
    while batch := take(min(lanes, most) if done >= retry else 1):
        first = before.then(batch[0]) if before else (batch[0], unstarted(batch[0]))
        stretch = _Stretch(first, batch, slots, tolerances)
        for head, tail, shift in stretch.windows():
            yield head.graph, origin + (ends := _completed(head, tail, shift))
            if not goes_on(head.graph, ends):
                return
            before, origin = tail, origin + shift
        done += len(batch)
        if not stretch.forgets:
            lanes, retry = _TRIAL, 2 * done
        elif len(batch) > 1:
            lanes = most
        del stretch, batch


class _Stretch:
    """Windows in a row. Each has a tail, which runs to its end, and a head, which leads from the tail before to it."""

    def __init__(self, first: State, windows: Sequence[Graph], slots: int, tolerances: Tolerances) -> None:
        self._windows, self._tolerances, self.forgets = windows, tolerances, True
        guesses = (_guess(window, earlier.shape.end_slot, slots) for earlier, window in pairwise(windows))
        states = [first, *guesses]
        self._tails, self._passes = self._run(states, [progress for _, progress in states], np.inf)
        self._heads = {0: (self._tails[0], 0.0)}

    def windows(self) -> Iterator[tuple[_Attempt, _Attempt, float]]:
        """Each one's head and tail, and what the head's clock shows more than the tail's."""
        for at in range(len(self._windows)):
            if at not in self._heads:
                # The first of these continues the true run, so it is settled whatever happens.
                missing = [later for later in range(at, len(self._windows)) if later not in self._heads]
                self._mend(missing if self.forgets else missing[:1])
            head, shift = self._heads.pop(at)
            yield head, self._tails[at], shift

    def _mend(self, missing: Sequence[int]) -> None:
        states = {at: self._tails[at - 1].then(self._windows[at]) for at in missing}
        first = {at: progress for at, (_, progress) in states.items()}
        passes, apart = max(_FIRST_LOOK * self._passes, 1) if self.forgets else np.inf, []
        while states:
            heads, made = self._run(list(states.values()), [first[at] for at in states], passes)
            for at, head in zip(list(states), heads, strict=True):
                if (shift := _meeting(head, self._tails[at])) is None and made >= passes:
                    states[at] = head.graph, head.last
                    continue
                del states[at]
                self._heads[at] = head, shift or 0.0
                if shift is None:
                    self._tails[at] = head
                    apart.append(at)
            passes *= 2
        for at in apart:
            self._heads.pop(at + 1, None)
        if len(apart) > max(2 * len(missing) / 3, 2):
            self.forgets = False

    def _run(self, states: Sequence[State], first: Sequence[Progress], passes: float) -> tuple[list[_Attempt], int]:
        graphs, progress = zip(*states, strict=True)
        run = Run(graphs, self._tolerances, progress, passes)
        attempts = [_Attempt(graph, first[at], run.progress(at), run.starts(at)) for at, graph in enumerate(graphs)]
        return attempts, run.passes


def _guess(window: Graph, first_slot: int, slots: int) -> State:
    """All ranks start together, and all earlier messages have arrived."""
    vertices = window.shape.vertices
    earlier = (split_keys(vertices.key, slots)[1] < first_slot) & (vertices.awaits == NEVER)
    return window, replace(unstarted(window), end=np.where(earlier, 0.0, np.nan))


def _counterparts(attempt: _Attempt, other: _Attempt) -> Ints:
    """For each vertex, the same one of the other run, or -1."""
    keys, others = attempt.graph.shape.vertices.key, other.graph.shape.vertices.key
    index = others.searchsorted(keys).clip(max=others.size - 1)
    return np.where(others[index] == keys, index, -1)


def _completed(head: _Attempt, tail: _Attempt, shift: float) -> Floats:
    if head is tail:
        return head.last.end
    return np.where(np.isnan(head.last.end), tail.last.end[_counterparts(head, tail)] + shift, head.last.end)


def _meeting(head: _Attempt, tail: _Attempt) -> float | None:
    """What the head's clock shows more than the tail's, if all that it has still to run is the same in the tail."""
    theirs = _counterparts(head, tail)
    ends, ended = head.last.end, ~np.isnan(head.last.end)
    shifts = np.where(theirs >= 0, ends - tail.last.end[theirs], np.nan)
    if not (known := np.flatnonzero(~np.isnan(shifts))).size:
        return None
    latest = known[ends[known].argmax()]
    shift, rounding = float(shifts[latest]), _ROUNDING * (ends[latest] + tail.last.end[theirs[latest]])
    same = (np.abs(shifts - shift) <= rounding) & (np.abs(head.starts - tail.starts[theirs] - shift) <= rounding)
    alike = (theirs >= 0) & (same | ~ended) & ~_inherited(head) & ~_inherited(tail)[theirs]
    tail_differs, tail_is_open = np.ones((2, len(tail.graph)), bool)
    tail_differs[theirs[alike]] = tail_is_open[theirs[ended & (theirs >= 0)]] = False
    if _lingers(head, ~alike, ~ended) or _lingers(tail, tail_differs, tail_is_open & ~tail_differs):
        return None
    # Rates depend only on which flows there are. So a flow that joins after all that differ is the same in both.
    calm = max(_last_flow(head, ~alike), _last_flow(tail, tail_differs) + shift)
    pending = theirs[~ended & (head.graph.work > 0)]
    pending = np.intersect1d(pending, np.append(np.flatnonzero(~np.isnan(tail.last.end)), tail.last.flowing))
    return None if (tail.starts[pending] + tail.graph.delay[pending] + shift < calm).any() else shift


def _inherited(attempt: _Attempt) -> Bools:
    """Marks the vertices that depend on more than the graph shows: on earlier windows, or on their pool."""
    inherited: Bools = ~np.isnan(attempt.first.end) | (attempt.graph.shape.vertices.pool != 0)
    inherited[attempt.first.flowing] = True
    return inherited


def _lingers(attempt: _Attempt, differs: Bools, is_open: Bools) -> bool:
    """Whether a vertex that differs between two runs can still delay one that is open, or one of a later window."""
    shape = attempt.graph.shape
    unfinished = np.isnan(attempt.last.end) | (shape.vertices.serves >= shape.end_slot)
    return bool((differs & unfinished).any() or (differs[shape.edges.src] & is_open[shape.edges.dst]).any())


def _last_flow(attempt: _Attempt, among: Bools) -> float:
    return float(attempt.last.end[among & (attempt.graph.work > 0)].max(initial=-np.inf))
