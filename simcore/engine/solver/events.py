"""The event loop and its queue. Each lane has a clock, and one pass of the loop advances all lanes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simcore.arrays import Bools, Floats, Ints, joined, lower_at
from simcore.engine.accuracy import Tolerances
from simcore.engine.graph.form import Graph
from simcore.engine.solver.sharing import Sharing
from simcore.engine.solver.traversal import Traversal

_CROWD = 256
# A lane of fewer ranks has few events, so it can afford to lag less, unless it runs for many windows.
_WIDE = 128
_PASSES_PER_TIDY = 8

# A pass reads the whole queue, so a lane with more entries than this has its latest ones put aside, in order.
_NEAR = 256


@dataclass(frozen=True, eq=False)
class Progress:
    """How far a graph has run."""

    end: Floats  # per vertex; NaN until it has ended
    flowing: Ints
    due: Floats
    rate: Floats


class Run:
    """Runs graphs, from their start or from `progress`, until each has ended or needs its next window.

    It stops sooner after `most_passes`. Every pass does the same to a lane whatever the others do, so that no bit of
    its times depends on them.
    """

    def __init__(
        self,
        graphs: Sequence[Graph],
        tolerances: Tolerances,
        progress: Sequence[Progress] | None = None,
        most_passes: float = np.inf,
    ) -> None:
        self.graphs, self.passes = graphs, 0
        self._tolerances = tolerances
        self._dag = dag = Traversal(graphs, joined([lane.end for lane in progress]) if progress else None)
        self._sharing = Sharing([graph.paths for graph in graphs], tolerances.tie)
        self._path = joined([graph.shape.vertices.path for graph in graphs], self._sharing.offsets)
        self._last_rate = self._sharing.cap.copy()
        widths = [1 if graph.shape.unfinished.size else graph.shape.ranks / _WIDE for graph in graphs]
        self._lag = tolerances.lag * np.clip(widths, 0.5, 1)
        # Messages that are posted in quick succession can each end before the next one counts, though together they
        # overfill a link. So their lag is a share of their flow alone, without their latency.
        self._in_train = joined([graph.in_train for graph in graphs])
        self._never = np.full(len(graphs), np.inf)
        self._queue = EventQueue(len(graphs))
        self._flowing, self._due, self._rate = np.zeros(0, np.int64), np.zeros(0), np.zeros(0)
        if progress:
            self._flowing = joined([lane.flowing for lane in progress], dag.offsets)
            self._due, self._rate = joined([lane.due for lane in progress]), joined([lane.rate for lane in progress])
            self._last_rate[self._path[self._flowing]] = self._rate
        self._lane = dag.lanes(self._flowing)
        self._joined = dag.ready[self._flowing] + dag.delay[self._flowing]
        self._enqueue(dag.start(self._flowing))
        # Links without flows and lanes without events divide by zero, and nobody reads the result.
        with np.errstate(divide="ignore", invalid="ignore"):
            while self.passes < most_passes and self._pass():
                self.passes += 1

    def ends(self, lane: int) -> Floats:
        """When each vertex of a lane ended; NaN if it never did."""
        return self._dag.end[self._dag.offsets[lane] :][: len(self.graphs[lane])]

    def starts(self, lane: int) -> Floats:
        """When the last edge of each vertex of a lane arrived."""
        return self._dag.ready[self._dag.offsets[lane] :][: len(self.graphs[lane])]

    def progress(self, lane: int) -> Progress:
        rows = self._lane == lane
        return Progress(
            self.ends(lane), self._flowing[rows] - self._dag.offsets[lane], self._due[rows], self._rate[rows]
        )

    def _enqueue(self, vertices: Ints) -> None:
        if vertices.size:
            dag = self._dag
            lifetime = dag.delay[vertices]
            joins = dag.ready[vertices] + lifetime
            lifetime[self._in_train[vertices]] = 0
            lifetime += dag.work[vertices] / self._last_rate[self._path[vertices]]
            lane = dag.lanes(vertices)
            self._queue.add(vertices, lane, joins, joins + self._lag[lane] * lifetime)

    def _pass(self) -> bool:
        """Takes each lane's next events together. Every message keeps its own time stamps."""
        dag, queue = self._dag, self._queue
        flowing, lane, due = self._flowing, self._lane, self._due
        busy = bool(dag.front.size)
        if not flowing.size and not queue:
            self._enqueue(dag.advance(flowing, due))
            return busy
        if self.passes % _PASSES_PER_TIDY == _PASSES_PER_TIDY - 1:
            queue.tidy()

        horizon = self._horizon() if flowing.size else self._never.copy()
        stays = due > horizon[lane]
        ending = (~stays).nonzero()[0]
        ended, ended_lane = due[ending], lane[ending]
        self._enqueue(dag.advance(flowing[ending], ended))
        if ending.size:
            self._keep(stays.nonzero()[0])

        # With no flow left to account for, a lane can go straight on to its next messages.
        ahead = self._never.copy()
        ahead[self._lane] = -np.inf
        if (idle := (ahead > 0).nonzero()[0]).size:
            queue.limit(ahead)
            horizon[idle] = self._known(ahead)[idle]
        busy |= self._complete(horizon)

        joiners, joined_lane, joins = queue.take(queue.joins <= horizon[queue.lane])
        if not (joiners.size or ending.size):
            return busy
        self._share(joiners, joined_lane, joins, ended_lane, ended)
        return True

    def _horizon(self) -> Floats:
        """How far each lane with flows can go before its rates must change."""
        lane, due, queue, tolerances = self._lane, self._due, self._queue, self._tolerances
        lifetime = due - self._dag.ready[self._flowing]
        horizon = self._never.copy()
        lower_at(horizon, lane, due + self._lag[lane] * lifetime)
        horizon[horizon == np.inf] = -np.inf
        queue.limit(horizon)
        if tolerances.crowd_lag and lane.size > _CROWD:
            flows = np.bincount(lane, minlength=horizon.size)
            mean = np.bincount(lane, lifetime, horizon.size) / flows
            horizon = np.where(flows > _CROWD, horizon + tolerances.crowd_lag * mean, horizon)
            queue.recall(horizon)
        return self._known(horizon)

    def _known(self, horizon: Floats) -> Floats:
        """Stops a lane for this pass if its front, or its next window, may bring an event before its horizon."""
        dag = self._dag
        if dag.leaves is not None:
            horizon[dag.leaves <= horizon] = -np.inf
        if dag.front.size:
            lane = dag.lanes(dag.front)
            horizon[lane[(dag.front_times <= horizon[lane]) & (dag.degree[dag.front] > 0)]] = -np.inf
        return horizon

    def _complete(self, horizon: Floats) -> bool:
        """Ends a waitany for each any-order request that has completed, and says whether there were any."""
        dag, queue, any_due = self._dag, self._queue, False
        while dag.pools and (due := dag.pools.arrivals[queue.vertex] & (queue.joins <= horizon[queue.lane])).any():
            arrivals, _, times = queue.take(due)
            dag.end[arrivals], any_due = times, True
            self._enqueue(dag.finish(*dag.pools.complete(arrivals, times)))
        return any_due

    def _share(self, joiners: Ints, joined_lane: Ints, joins: Floats, ended_lane: Ints, ended: Floats) -> None:
        lane, due, old, since = self._lane, self._due, self._rate, self._joined
        self._joined = np.concatenate([since, joins])
        self._flowing, self._lane = np.concatenate([self._flowing, joiners]), np.concatenate([lane, joined_lane])
        if not self._flowing.size:
            return
        path = self._path[self._flowing]
        self._rate = self._last_rate[path] = rate = self._sharing.rates(path)
        self._due = joins + self._dag.work[joiners] / rate[due.size :]
        if due.size:
            # The rates change once, at the mean time of the events, so that early and late errors cancel.
            event_lane, lanes = np.concatenate([ended_lane, joined_lane]), self._never.size
            now = np.bincount(event_lane, np.concatenate([ended, joins]), lanes) / np.bincount(event_lane, None, lanes)
            left = due - np.fmax(now[lane], since)
            self._due = np.concatenate([due + left * (old / rate[: due.size] - 1), self._due])

    def _keep(self, rows: Ints) -> None:
        self._flowing, self._lane = self._flowing[rows], self._lane[rows]
        self._due, self._rate, self._joined = self._due[rows], self._rate[rows], self._joined[rows]


class EventQueue:
    """The messages that are ready, and wait out their latency.

    An entry joins the flows at `joins`. The rates must have taken it into account by its `deadline`.
    """

    def __init__(self, lanes: int) -> None:
        self.vertex, self.lane = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self.joins, self._deadline = np.zeros(0), np.zeros(0)
        self._aside: dict[int, tuple[Ints, Floats, Floats]] = {}
        self._next_aside = np.full(lanes, np.inf)

    def __bool__(self) -> bool:
        return bool(self.vertex.size or self._aside)

    def add(self, vertex: Ints, lane: Ints, joins: Floats, deadline: Floats) -> None:
        if self.vertex.size:
            vertex, lane = np.concatenate([self.vertex, vertex]), np.concatenate([self.lane, lane])
            joins, deadline = np.concatenate([self.joins, joins]), np.concatenate([self._deadline, deadline])
        self.vertex, self.lane, self.joins, self._deadline = vertex, lane, joins, deadline

    def limit(self, horizon: Floats) -> None:
        """Lowers each lane's horizon to its first deadline."""
        lower_at(horizon, self.lane, self._deadline)
        if self._aside:
            self.recall(horizon, limiting=True)

    def recall(self, horizon: Floats, limiting: bool = False) -> None:
        """Brings back what was put aside and joins by the horizon."""
        for lane in (self._next_aside <= horizon).nonzero()[0].tolist():
            if lane not in self._aside:
                continue
            vertex, joins, deadline = self._aside.pop(lane)
            count = _NEAR
            while True:
                if limiting:
                    horizon[lane] = min(horizon[lane], deadline[:count].min())
                if count >= joins.size or joins[count] > horizon[lane]:
                    break
                count *= 2
            self.add(vertex[:count], np.full(min(count, joins.size), lane), joins[:count], deadline[:count])
            self._put_aside(lane, vertex[count:], joins[count:], deadline[count:])

    def take(self, leaving: Bools) -> tuple[Ints, Ints, Floats]:
        """Removes entries, and returns their vertices, lanes and joining times."""
        rows = leaving.nonzero()[0]
        if rows.size == leaving.size:
            taken = self.vertex, self.lane, self.joins
            self._keep(slice(0))
        else:
            taken = self.vertex[rows], self.lane[rows], self.joins[rows]
            if rows.size:
                self._keep((~leaving).nonzero()[0])
        return taken

    def tidy(self) -> None:
        if self.vertex.size <= 4 * _NEAR:
            return
        crowded = np.bincount(self.lane) > 4 * _NEAR
        for lane in crowded.nonzero()[0].tolist():
            rows = (self.lane == lane).nonzero()[0]
            columns = [self.vertex[rows], self.joins[rows], self._deadline[rows]]
            if lane in self._aside:
                columns = [np.concatenate(pair) for pair in zip(self._aside[lane], columns, strict=True)]
            order = columns[1].argsort(kind="stable")
            self._put_aside(lane, *(column[order] for column in columns))
        self._keep((~crowded[self.lane]).nonzero()[0])

    def _put_aside(self, lane: int, vertex: Ints, joins: Floats, deadline: Floats) -> None:
        self._next_aside[lane] = joins[0] if joins.size else np.inf
        if joins.size:
            self._aside[lane] = vertex, joins, deadline

    def _keep(self, rows: Ints | slice) -> None:
        self.vertex, self.lane = self.vertex[rows], self.lane[rows]
        self.joins, self._deadline = self.joins[rows], self._deadline[rows]
