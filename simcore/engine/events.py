"""The event loop. Lanes lie side by side, each with its own clock, and a pass advances all of them."""

from collections.abc import Sequence

import numpy as np

from simcore.arrays import Floats, Ints, joined, lower_at
from simcore.engine.accuracy import Tolerances
from simcore.engine.agenda import Agenda
from simcore.engine.dependencies import Dependencies
from simcore.engine.graph import Graph, Progress
from simcore.engine.sharing import Sharing

_CROWD = 256
# A lane of fewer ranks has few events, so it can afford to lag less, unless it runs for many windows.
_WIDE = 128
_PASSES_PER_TIDY = 8


class Run:
    """Runs graphs, from their start or from `progress`, until each has ended or needs its next window.

    Every pass does the same to a lane whatever the others do, so that no bit of its times depends on them.
    """

    def __init__(
        self, graphs: Sequence[Graph], tolerances: Tolerances, progress: Sequence[Progress] | None = None
    ) -> None:
        self.graphs, self.passes = graphs, 0
        self._tolerances = tolerances
        self._net = net = Dependencies(graphs, joined([lane.end for lane in progress]) if progress else None)
        self._sharing = Sharing([graph.paths for graph in graphs], tolerances.tie)
        self._path = joined([graph.shape.vertices.path for graph in graphs], self._sharing.offsets)
        self._last_rate = self._sharing.cap.copy()
        widths = [1 if graph.shape.unfinished.size else graph.shape.ranks / _WIDE for graph in graphs]
        self._lag = tolerances.lag * np.clip(widths, 0.5, 1)
        self._never = np.full(len(graphs), np.inf)
        self._agenda = Agenda(len(graphs))
        self._flowing, self._due, self._rate = np.zeros(0, np.int64), np.zeros(0), np.zeros(0)
        if progress:
            self._flowing = joined([lane.flowing for lane in progress], net.offsets)
            self._due, self._rate = joined([lane.due for lane in progress]), joined([lane.rate for lane in progress])
            self._last_rate[self._path[self._flowing]] = self._rate
        self._lane = net.lanes(self._flowing)
        self._joined = net.ready[self._flowing] + net.delay[self._flowing]
        self._enqueue(net.start(self._flowing))
        # Links without flows and lanes without events divide by zero, and nobody reads the result.
        with np.errstate(divide="ignore", invalid="ignore"):
            while self._pass():
                self.passes += 1

    def ends(self, lane: int) -> Floats:
        """When each vertex of a lane ended; NaN if it never did."""
        return self._net.end[self._net.offsets[lane] :][: len(self.graphs[lane])]

    def starts(self, lane: int) -> Floats:
        """When the last edge of each vertex of a lane arrived."""
        return self._net.ready[self._net.offsets[lane] :][: len(self.graphs[lane])]

    def progress(self, lane: int) -> Progress:
        rows = self._lane == lane
        return Progress(
            self.ends(lane), self._flowing[rows] - self._net.offsets[lane], self._due[rows], self._rate[rows]
        )

    def _enqueue(self, vertices: Ints) -> None:
        if vertices.size:
            net = self._net
            lifetime = net.delay[vertices]
            joins = net.ready[vertices] + lifetime
            lifetime += net.work[vertices] / self._last_rate[self._path[vertices]]
            lane = net.lanes(vertices)
            self._agenda.add(vertices, lane, joins, joins + self._lag[lane] * lifetime)

    def _pass(self) -> bool:
        """Takes each lane's next events together. Every message keeps its own time stamps."""
        net, agenda = self._net, self._agenda
        flowing, lane, due = self._flowing, self._lane, self._due
        busy = bool(net.front.size)
        if not flowing.size and not agenda:
            self._enqueue(net.advance(flowing, due))
            return busy
        if self.passes % _PASSES_PER_TIDY == _PASSES_PER_TIDY - 1:
            agenda.tidy()

        horizon = self._horizon() if flowing.size else self._never.copy()
        stays = due > horizon[lane]
        ending = (~stays).nonzero()[0]
        ended, ended_lane = due[ending], lane[ending]
        self._enqueue(net.advance(flowing[ending], ended))
        if ending.size:
            self._keep(stays.nonzero()[0])

        # With no flow left to account for, a lane can go straight on to its next messages.
        ahead = self._never.copy()
        ahead[self._lane] = -np.inf
        if (idle := (ahead > 0).nonzero()[0]).size:
            agenda.limit(ahead)
            horizon[idle] = self._known(ahead)[idle]
        busy |= self._complete(horizon)

        joiners, joined_lane, joins = agenda.take(agenda.joins <= horizon[agenda.lane])
        if not (joiners.size or ending.size):
            return busy
        self._share(joiners, joined_lane, joins, ended_lane, ended)
        return True

    def _horizon(self) -> Floats:
        """How far each lane with flows can go before its rates must change."""
        lane, due, agenda, tolerances = self._lane, self._due, self._agenda, self._tolerances
        lifetime = due - self._net.ready[self._flowing]
        horizon = self._never.copy()
        lower_at(horizon, lane, due + self._lag[lane] * lifetime)
        horizon[horizon == np.inf] = -np.inf
        agenda.limit(horizon)
        if tolerances.crowd_lag and lane.size > _CROWD:
            flows = np.bincount(lane, minlength=horizon.size)
            mean = np.bincount(lane, lifetime, horizon.size) / flows
            horizon = np.where(flows > _CROWD, horizon + tolerances.crowd_lag * mean, horizon)
            agenda.recall(horizon)
        return self._known(horizon)

    def _known(self, horizon: Floats) -> Floats:
        """Stops a lane for this pass if its front, or its next window, may bring an event before its horizon."""
        net = self._net
        if net.leaves is not None:
            horizon[net.leaves <= horizon] = -np.inf
        if net.front.size:
            lane = net.lanes(net.front)
            horizon[lane[(net.front_times <= horizon[lane]) & (net.degree[net.front] > 0)]] = -np.inf
        return horizon

    def _complete(self, horizon: Floats) -> bool:
        """Frees the tickets of the any-order requests that have completed, and says whether there were any."""
        net, agenda, any_due = self._net, self._agenda, False
        while net.pools and (due := net.pools.arrivals[agenda.vertex] & (agenda.joins <= horizon[agenda.lane])).any():
            arrivals, _, times = agenda.take(due)
            net.end[arrivals], any_due = times, True
            self._enqueue(net.finish(*net.pools.free(arrivals, times)))
        return any_due

    def _share(self, joiners: Ints, joined_lane: Ints, joins: Floats, ended_lane: Ints, ended: Floats) -> None:
        lane, due, old, since = self._lane, self._due, self._rate, self._joined
        self._joined = np.concatenate([since, joins])
        self._flowing, self._lane = np.concatenate([self._flowing, joiners]), np.concatenate([lane, joined_lane])
        if not self._flowing.size:
            return
        path = self._path[self._flowing]
        self._rate = self._last_rate[path] = rate = self._sharing.rates(path)
        self._due = joins + self._net.work[joiners] / rate[due.size :]
        if due.size:
            # The rates change once, at the mean time of the events, so that early and late errors cancel.
            event_lane, lanes = np.concatenate([ended_lane, joined_lane]), self._never.size
            now = np.bincount(event_lane, np.concatenate([ended, joins]), lanes) / np.bincount(event_lane, None, lanes)
            left = due - np.fmax(now[lane], since)
            self._due = np.concatenate([due + left * (old / rate[: due.size] - 1), self._due])

    def _keep(self, rows: Ints) -> None:
        self._flowing, self._lane = self._flowing[rows], self._lane[rows]
        self._due, self._rate, self._joined = self._due[rows], self._rate[rows], self._joined[rows]
