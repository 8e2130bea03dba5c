"""Times a burst: loops that post many messages, and wait for them all at the end.

The messages between two nodes become one flow, and the event engine shares the links among these.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simcore.arrays import Array, Floats, Ints, distinct, run_positions, run_sums
from simcore.engine import costs
from simcore.engine.accuracy import tolerances
from simcore.engine.graph.form import EdgeColumns, Graph, Paths, Shape, VertexColumns
from simcore.engine.graph.paths import host_paths
from simcore.engine.rounds.clocks import Lane
from simcore.engine.solver.events import Run
from simcore.engine.timed import UNEVEN, Estimate
from simcore.network import Platform, Protocol
from simcore.schedule import Kind
from simcore.schedule.form import Statement
from simcore.schedule.lazy import Lazy, is_constant
from simcore.schedule.phases import Phase
from simcore.schedule.sampling import Sample
from simcore.status import Method

# The iterations of a sample. It has the fewest for fixed peers, and where more would make over `_FLOWS` flows.
_FEWEST, _MOST, _FLOWS = 32, 128, 2**17
# Flows' bytes are rounded to this many steps for each doubling, so that sizes can share one solution.
_STEPS = 64
_CROWDED = 1.05


def time_burst(
    phase: Phase, platform: Platform, hosts: Ints, protocol: Protocol, lanes: Sequence[Lane]
) -> list[Estimate]:
    burst = _Burst(phase, platform, hosts)
    return [burst.time(protocol, lane) for lane in lanes]


def burst_sample_size(send: Statement, nodes: int) -> int:
    return min(max(_FLOWS // nodes, _FEWEST), _MOST) if isinstance(send.peer, Lazy) else _FEWEST


def _sample(send: Statement, nodes: int) -> Sample:
    """Ranks share their iterations, which keeps a shift balanced, unless they would then all turn to a few peers."""
    sample = Sample(send, count := burst_sample_size(send, nodes))
    crowded = np.bincount(sample.peer, sample.weight).max(initial=0) > _CROWDED * send.block.iterations
    return Sample(send, count, staggered=True) if crowded else sample


class _Burst:
    def __init__(self, phase: Phase, platform: Platform, hosts: Ints) -> None:
        used, node = distinct(hosts)
        self._ranks = hosts.size
        self._in_a_row = phase.loops[-1].iterations / (min(phase.lags) + 1) if phase.lags else 0  # windows
        self._sends = {send: _sample(send, used.size) for send in phase.sends}
        self._in_rank_order = any(sample.staggered for sample in self._sends.values())
        local = (statement for statement in phase.statements if Kind.COMPUTE < statement.kind < Kind.WAIT)
        self._local = {statement: Sample(statement, _FEWEST) for statement in local}
        self._sampled = not all(sample.whole for sample in self._sends.values())
        ends = [(sample.rank, sample.peer) for sample in self._sends.values()]
        src, dst = map(np.concatenate, zip(*ends, strict=True))
        pairs, path = distinct(node[src] * used.size + node[dst])
        self._path = np.split(path, np.cumsum([senders.size for senders, _ in ends[:-1]]))
        self._counts = [
            np.bincount(part, sample.weight, pairs.size)
            for part, sample in zip(self._path, self._sends.values(), strict=True)
        ]
        weight = np.concatenate([sample.weight for sample in self._sends.values()])
        self._messages = np.bincount(path, weight, pairs.size)
        self._from, self._to = np.divmod(pairs, used.size)
        self._within = self._from == self._to
        self._sharers = [np.bincount(node, np.bincount(end, minlength=hosts.size) > 0).clip(1) for end in (src, dst)]
        paths = host_paths(platform, used[self._from], used[self._to])
        self._alone, cap = paths.cap, paths.cap * self._messages
        if platform.port_bandwidth:
            inside = weight * self._within[path]
            by_rank = np.maximum(*(np.bincount(end, inside, hosts.size) for end in (src, dst)))
            busiest = np.ones(used.size)
            np.maximum.at(busiest, node, by_rank)
            cap = np.where(
                self._within, np.minimum(cap, platform.port_bandwidth * self._messages / busiest[self._from]), cap
            )
        self._paths = replace(paths, cap=cap, penalty=paths.penalty / self._messages)
        self._solved: dict[bytes, Floats] = {}

    def time(self, protocol: Protocol, lane: Lane) -> Estimate:
        method = Method.SAMPLED if self._sampled else Method.ROUNDS
        if not self._messages.size:
            return Estimate(0.0, method).distrusted(UNEVEN)
        weight: Array
        totals, runs_ahead = np.zeros((4, self._messages.size)), False
        for (send, sample), path, count in zip(self._sends.items(), self._path, self._counts, strict=True):
            # Equal messages are priced once for each path.
            if is_constant(lane[send]):
                nbytes, path, weight = np.full(count.size, float(lane[send])), np.arange(count.size), count
            else:
                nbytes, weight = sample.amounts(lane[send]), sample.weight
            if not 0 <= nbytes.min(initial=0) <= nbytes.max(initial=0) < np.inf:
                return Estimate(np.nan, method)
            within = self._within[path]
            _, detached = costs.send_modes(protocol, send.kind, nbytes)
            posting = costs.durations(protocol, send.kind, nbytes, within)
            receiving = costs.arrival_overhead(protocol, nbytes, detached, within)
            each = (*costs.transfer(protocol, nbytes, self._paths.latency[path], within), posting, receiving)
            totals += [np.bincount(path, values * weight, count.size) for values in each]
            runs_ahead |= bool(detached.any())
        latency, moved, posting, receiving = totals
        latency, flowing = latency / self._messages, self._flowing(moved)
        busy = np.bincount(self._from, posting, self._sharers[0].size) / self._sharers[0] + self._local_seconds(
            protocol, lane
        )
        # Near flows use the links while far ones wait out their latency.
        mean_latency = np.average(latency, weights=self._messages)
        last_posted = latency + busy[self._from] + moved / self._messages / self._alone
        ends = np.maximum(np.minimum(latency, mean_latency) + flowing, last_posted).clip(self._in_a_row * mean_latency)
        # A rank pays for its arrivals one after another, once it has posted all.
        order = np.lexsort((-ends, self._to))
        left = run_sums((receiving / self._sharers[1][self._to])[order], run_positions(self._to[order]))
        # Messages that are posted one after another also arrive so, though closer together. In rank order, the
        # last node gets all of its messages late.
        begins = np.maximum(ends - busy[self._from] / 2 * (not self._in_rank_order), busy[self._to])
        seconds = float(max((begins[order] + left).max(), (ends + receiving / self._messages).max()))
        shared = float(flowing.max()) * runs_ahead
        return Estimate(seconds, method, shared, shared)

    def _local_seconds(self, protocol: Protocol, lane: Lane) -> float:
        seconds = np.zeros(self._ranks)
        for statement, sample in self._local.items():
            each = costs.durations(protocol, statement.kind, sample.amounts(lane[statement]), np.zeros(1, bool))
            seconds += np.bincount(sample.rank, each * sample.weight, self._ranks)
        return float(seconds.max())

    def _flowing(self, moved: Floats) -> Floats:
        """The seconds that each flow takes, if all start together. They grow in proportion to the bytes."""
        most = moved.max()
        steps = np.rint(np.log2(moved / most) * _STEPS)
        if (key := steps.tobytes()) not in self._solved:
            work = 2 ** (steps / _STEPS)
            self._solved[key] = _solve(self._paths, work) / work
        seconds: Floats = self._solved[key] * moved
        return seconds


def _solve(paths: Paths, work: Floats) -> Floats:
    flow, none = np.arange(work.size), np.zeros(0, np.int64)
    vertices = VertexColumns(flow, flow, 0 * flow, 0 * flow - 1, 0 * flow - 1)
    shape = Shape(vertices, EdgeColumns(none, none, none > 0, none > 0), none, none, 1, work.size)
    shares = paths.hops > 0
    graph = Graph(shape, paths, work / paths.cap * ~shares, work * shares, None)
    return Run([graph], tolerances("fast")).ends(0)
