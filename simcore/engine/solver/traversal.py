"""Carries end times along the edges of many lanes' graphs at once.

Nothing here needs a clock: a vertex that shares no link ends as soon as its edges say when, however far ahead that is.
"""

from collections.abc import Callable, Sequence

import numpy as np

from simcore.arrays import Bools, Floats, Ints, distinct, joined, ranges_before, run_positions, run_sums, stable_order
from simcore.engine.graph.form import Graph, Shape

_HELD = 2**40
# A strand with this many free steps ahead takes them all at once, and not one per level.
_RUN = 4
_NO_VERTICES, _NO_TIMES = np.zeros(0, np.int64), np.zeros(0)


class Overheads:
    """A wait for several receives pays their overheads one after another, as they arrive."""

    def __init__(self, src: Ints, wait: Ints, cost: Floats, lengths: Ints) -> None:
        order = stable_order(wait)
        self._src, self._cost, self._lengths = src[order], cost[order], lengths
        self._last = lengths.cumsum()

    @staticmethod
    def of(shapes: Sequence[Shape], offsets: Ints, dst: Ints, lag: Floats, size: int) -> "Overheads | None":
        """Adds each wait's overheads to the lag of its program edge. That is all, unless some wait has several."""
        serial = np.flatnonzero(joined([shape.edges.serial for shape in shapes]) & (lag > 0))
        if not serial.size:
            return None
        wait, cost = dst[serial], lag[serial]
        program = np.flatnonzero(joined([shape.edges.program for shape in shapes]))
        lag[program] += np.bincount(wait, cost, size)[dst[program]]
        if (lengths := np.bincount(wait, minlength=size)).max() == 1:
            return None
        return Overheads(joined([shape.edges.src for shape in shapes], offsets)[serial], wait, cost, lengths)

    def pay(self, vertices: Ints, end: Floats, ready: Floats) -> None:
        """A wait is ready no earlier than any arrival plus the overheads of that message and all later ones."""
        waits = vertices[self._lengths[vertices] > 1]
        if waits.size:
            lengths = self._lengths[waits]
            entries = ranges_before(self._last[waits], lengths)
            arrival, wait = end[self._src[entries]], np.arange(waits.size).repeat(lengths)
            order = np.lexsort((-arrival, wait))
            remaining = run_sums(self._cost[entries[order]], run_positions(wait))
            np.maximum.at(ready, waits[wait], arrival[order] + remaining)


class Traversal:
    """The graphs' vertices side by side: lane k's start at `offsets[k]`. `end` is NaN for those still to end.

    The front holds the vertices whose end is known, but not yet passed on.
    """

    def __init__(self, graphs: Sequence[Graph], end: Floats | None) -> None:
        shapes = [graph.shape for graph in graphs]
        bounds = np.cumsum([0, *map(len, graphs)])
        self.offsets, self._limits, size = bounds[:-1], bounds[1:], bounds[-1]
        self.end = np.full(size, np.nan) if end is None else end
        self.ready = np.zeros(size)
        self.delay = joined([graph.delay for graph in graphs])
        self.work = joined([graph.work for graph in graphs])
        self._timed = self.work > 0
        self.degree = joined([shape.degree for shape in shapes])
        self._last = self.degree.cumsum()  # just past a vertex's edges
        self._dst = joined([shape.edges.dst for shape in shapes], self.offsets)
        self._leads = joined([shape.leads for shape in shapes])
        self._has_run = self._leads.copy()  # whether its strand has `_RUN` more steps
        for ahead in range(1, _RUN):
            self._has_run[:-ahead] &= self._leads[ahead:]
        self._pending = joined([*(shape.in_degree for shape in shapes), np.full(_RUN, _HELD)])
        self._pending_ahead = self._pending[_RUN:]
        self._scratch = np.empty(size, np.int64)
        self._lag = self._overheads = self.pools = None
        if any(graph.lag is not None for graph in graphs):
            self._lag = joined([graph.lags for graph in graphs])
            self._overheads = Overheads.of(shapes, self.offsets, self._dst, self._lag, size)
        if any(shape.has_pools for shape in shapes):
            self.pools = Pools(joined([shape.vertices.pool for shape in shapes]), self.end, self.lanes)
            self._timed |= self.pools.arrivals
        self.front, self.front_times = _NO_VERTICES, _NO_TIMES
        self.leaves: Floats | None = None  # for each lane, when a strand first goes on to the next window
        if (unfinished := joined([shape.unfinished for shape in shapes], self.offsets)).size:
            self.leaves, self._leaving = np.full(len(graphs), np.inf), np.zeros(size, bool)
            self._leaving[unfinished] = True
            np.fmin.at(self.leaves, self.lanes(unfinished), self.end[unfinished])
        if end is not None:
            ended = np.flatnonzero(~np.isnan(end))
            self._arrive(ended, end[ended])
            self._pending[ended] = _HELD

    def lanes(self, vertices: Ints) -> Ints:
        return self._limits.searchsorted(vertices, "right")

    def start(self, flowing: Ints) -> Ints:
        """Puts in the front what waits for nothing. Returns the vertices that need the clock, apart from `flowing`."""
        self._pending[flowing] = _HELD
        ready = np.flatnonzero(self._pending == 0)
        timed = self._timed[ready]
        self.front = ready[~timed]
        self.front_times = self._end_times(self.front)
        return ready[timed]

    def advance(self, vertices: Ints, times: Floats) -> Ints:
        """Like `finish`, for the whole front as well."""
        if self.front.size:
            vertices, times = np.concatenate([self.front, vertices]), np.concatenate([self.front_times, times])
            self.front, self.front_times = _NO_VERTICES, _NO_TIMES
        return self.finish(vertices, times)

    def finish(self, vertices: Ints, times: Floats) -> Ints:
        """Ends `vertices` and the next level. Returns the ready vertices that need the clock; others join the front.

        Going to the end of every chain would cost many thin levels a pass. This way all chains advance together.
        """
        if not vertices.size:
            return vertices
        first, vertices, times = self._level(vertices, times)
        if not vertices.size:
            return first
        heads = ((self._pending_ahead[vertices] == 1) & self._has_run[vertices]).nonzero()[0]
        if heads.size:
            vertices, times = self._with_runs(vertices, times, heads)
        second, vertices, times = self._level(vertices, times)
        if self.front.size:
            vertices, times = np.concatenate([self.front, vertices]), np.concatenate([self.front_times, times])
        self.front, self.front_times = vertices, times
        return np.concatenate([first, second]) if first.size else second

    def _level(self, vertices: Ints, times: Floats) -> tuple[Ints, Ints, Floats]:
        """Ends `vertices`. Returns the newly ready ones that need the clock, and the others with their end times."""
        self.end[vertices] = times
        if self.leaves is not None and (exits := self._leaving[vertices].nonzero()[0]).size:
            np.minimum.at(self.leaves, self.lanes(vertices[exits]), times[exits])
        reached = self._arrive(vertices, times)
        # A vertex that several edges reached counts once, at the last.
        order = np.arange(reached.size)
        self._scratch[reached] = order
        reached = reached[(self._scratch[reached] + self._pending[reached] == order).nonzero()[0]]
        timed: Bools = self._timed[reached]
        clocked = reached[timed]
        if clocked.size == reached.size:
            return clocked, _NO_VERTICES, _NO_TIMES
        if clocked.size:
            reached = reached[~timed]
        return clocked, reached, self._end_times(reached)

    def _arrive(self, vertices: Ints, times: Floats) -> Ints:
        degree = self.degree[vertices]
        edges = ranges_before(self._last[vertices], degree)
        reached: Ints = self._dst[edges]
        times = times.repeat(degree)
        if self._lag is not None:
            times += self._lag[edges]
        np.maximum.at(self.ready, reached, times)
        np.subtract.at(self._pending, reached, 1)
        return reached

    def _end_times(self, vertices: Ints) -> Floats:
        if self._overheads:
            self._overheads.pay(vertices, self.end, self.ready)
        return self.ready[vertices] + self.delay[vertices]

    def _with_runs(self, vertices: Ints, times: Floats, heads: Ints) -> tuple[Ints, Floats]:
        """Adds the steps after each head that wait for nothing but the step before: a running maximum times them."""
        all_vertices, all_times = [vertices], [times]
        heads, times, width = vertices[heads], times[heads], 8 * _RUN
        while heads.size:
            before = np.minimum(heads[:, None] + np.arange(width), self.end.size - 1)
            free = np.logical_and.accumulate(self._leads[before] & (self._pending[1:][before] == 1), axis=1)
            run = before[free] + 1
            self._pending[run] = _HELD
            ends = np.zeros(free.shape)
            ends[free] = self._end_times(run)
            if self._lag is None:
                ends[:, 0] = np.maximum(ends[:, 0], times)
                np.maximum.accumulate(ends, axis=1, out=ends)
            else:
                spent = self._lag.take(self._last[before] - self.degree[before], mode="clip").cumsum(axis=1)
                ends = np.maximum(np.maximum.accumulate(ends - spent, axis=1), times[:, None]) + spent
            all_vertices.append(run)
            all_times.append(ends[free])
            goes_on = free[:, -1]
            heads, times, width = heads[goes_on] + width, ends[goes_on, -1], width * 8
        return np.concatenate(all_vertices), np.concatenate(all_times)


class Pools:
    """Any-order requests: each one that completes ends the next waitany of its pool."""

    def __init__(self, pool: Ints, end: Floats, lanes: Callable[[Ints], Ints]) -> None:
        self.arrivals = pool > 0
        members = np.flatnonzero((pool != 0) & np.isnan(end))
        names, number = distinct(np.abs(pool[members]))
        names, number = distinct(lanes(members) * names.size + number)
        self._pool_of = np.zeros(pool.size, np.int64)
        self._pool_of[members] = number
        waitanys = members[pool[members] < 0]
        self._waitanys = waitanys[stable_order(self._pool_of[waitanys])]
        self._next = self._pool_of[self._waitanys].searchsorted(np.arange(names.size))

    def complete(self, arrivals: Ints, times: Floats) -> tuple[Ints, Floats]:
        """The waitanys that these completions end, and when."""
        order = np.lexsort((times, self._pool_of[arrivals]))
        pool = self._pool_of[arrivals[order]]
        waitanys = self._waitanys[self._next[pool] + run_positions(pool)]
        np.add.at(self._next, pool, 1)
        return waitanys, times[order]
