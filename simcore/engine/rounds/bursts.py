"""Times a burst: loops that post many messages, and wait for them all at the end.

The messages between two domains become one flow, and the event engine shares the links among these.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simcore.arrays import Array, Floats, Ints, distinct, run_positions, run_sums
from simcore.engine import costs
from simcore.engine.accuracy import tolerances
from simcore.engine.graph.form import EdgeColumns, Graph, Paths, Shape, VertexColumns
from simcore.engine.graph.paths import domain_paths
from simcore.engine.outline import count_nodes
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
_CROWDED = 1.05  # messages to one rank, for each iteration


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


class _Flows:
    """A flow for each pair of domains that the given messages join. Each message stands for `weight` of them."""

    def __init__(self, src: Ints, dst: Ints, weight: Floats, platform: Platform, domains: Ints) -> None:
        used, node = distinct(domains)
        pairs, self.of_message = distinct(node[src] * used.size + node[dst])
        self.source, self.target = np.divmod(pairs, used.size)
        host = used // platform.domains_per_host
        self.within, self.messages = host[self.source] == host[self.target], np.bincount(self.of_message, weight)
        # In each domain, the ranks that send and those that receive.
        self.senders, self.receivers = (
            np.bincount(node, np.bincount(end, minlength=node.size) > 0).clip(1) for end in (src, dst)
        )
        self.paths = paths = domain_paths(platform, used[self.source], used[self.target])
        cap = paths.cap * self.messages
        if platform.port_bandwidth:
            inside, busiest_port = weight * self.within[self.of_message], np.ones(used.size)
            for end in (src, dst):
                np.maximum.at(busiest_port, node, np.bincount(end, inside, node.size))
            ports = platform.port_bandwidth * self.messages / busiest_port[self.source]
            cap = np.where(self.within, np.minimum(cap, ports), cap)
        self._joined = replace(paths, cap=cap, penalty=paths.penalty / self.messages)
        self._solved: dict[bytes, Floats] = {}

    def seconds(self, moved: Floats) -> Floats:
        """How long each flows, if all start together. That grows in proportion to their bytes."""
        steps = np.rint(np.log2(moved / moved.max()) * _STEPS)
        if (key := steps.tobytes()) not in self._solved:
            work = 2 ** (steps / _STEPS)
            self._solved[key] = _solve(self._joined, work) / work
        seconds: Floats = self._solved[key] * moved
        return seconds


def _solve(paths: Paths, work: Floats) -> Floats:
    """When flows end that wait for nothing."""
    flow, none, shares = np.arange(work.size), np.zeros(0, np.int64), paths.hops > 0
    never = np.full(work.size, -1)
    vertices = VertexColumns(key=flow, path=flow, pool=np.zeros_like(flow), awaits=never, serves=never)
    shape = Shape(vertices, EdgeColumns(none, none, none > 0, none > 0), none, none, 1, work.size)
    return Run([Graph(shape, paths, work / paths.cap * ~shares, work * shares, None)], tolerances("fast")).ends(0)


class _Totals(NamedTuple):
    """For each flow, sums over its messages."""

    latency: Floats
    moved: Floats
    posting: Floats
    receiving: Floats
    detached: Floats


class _Burst:
    def __init__(self, phase: Phase, platform: Platform, hosts: Ints) -> None:
        domains = platform.domains(hosts)
        self._ranks, nodes = hosts.size, count_nodes(domains)
        self._sends = {send: _sample(send, nodes) for send in phase.sends}
        samples = self._sends.values()
        local = (statement for statement in phase.statements if Kind.COMPUTE < statement.kind < Kind.WAIT)
        self._local = {statement: Sample(statement, _FEWEST) for statement in local}
        self._method = Method.ROUNDS if all(sample.whole for sample in samples) else Method.SAMPLED
        self._in_rank_order = any(sample.staggered for sample in samples)
        self._one_strand = len({statement.strand for statement in phase.statements}) == 1
        self._windows = phase.loops[-1].iterations / (min(phase.lags) + 1) if phase.lags else 0
        src, dst, weight = map(np.concatenate, zip(*((s.rank, s.peer, s.weight) for s in samples), strict=True))
        self._flows = flows = _Flows(src, dst, weight, platform, domains)
        parts = np.split(flows.of_message, np.cumsum([sample.weight.size for sample in samples])[:-1])
        # For each send: the flow of each sampled message, and its messages in each flow.
        self._shares = [
            (part, np.bincount(part, sample.weight, flows.messages.size))
            for part, sample in zip(parts, samples, strict=True)
        ]

    def time(self, protocol: Protocol, lane: Lane) -> Estimate:
        flows = self._flows
        if not flows.messages.size:
            return Estimate(0.0, self._method).distrusted(UNEVEN)
        if not (totals := self._totals(protocol, lane)):
            return Estimate(np.nan, self._method)
        latency, flowing = totals.latency / flows.messages, flows.seconds(totals.moved)
        busy = np.bincount(flows.source, totals.posting, flows.senders.size) / flows.senders
        busy += self._local_seconds(protocol, lane)
        # Near flows use the links while far ones wait out their latency.
        mean_latency = totals.latency.sum() / flows.messages.sum()
        last_posted = latency + busy[flows.source] + totals.moved / flows.messages / flows.paths.cap
        ends = np.maximum(np.minimum(latency, mean_latency) + flowing, last_posted).clip(self._windows * mean_latency)
        # Messages that are posted one after another also arrive so, though closer together. In rank order, the
        # last node gets all of its messages late.
        begins = ends if self._in_rank_order else ends - busy[flows.source] / 2
        # A rank pays for its arrivals in turn: once it has posted all, unless another strand does that.
        begins = np.maximum(begins, busy[flows.target]) if self._one_strand else ends - busy[flows.source]
        order = np.lexsort((-begins, flows.target))
        left = run_sums((totals.receiving / flows.receivers[flows.target])[order], run_positions(flows.target[order]))
        seconds = max((begins[order] + left).max(), (ends + totals.receiving / flows.messages).max())
        ahead = float(flowing.max()) if totals.detached.any() else 0.0
        return Estimate(float(seconds), self._method, ahead, ahead)

    def _totals(self, protocol: Protocol, lane: Lane) -> _Totals | None:
        """None if a size is negative or infinite."""
        flows = self._flows
        totals = np.zeros((len(_Totals._fields), flows.messages.size))
        weight: Array
        for (send, sample), (flow, weight) in zip(self._sends.items(), self._shares, strict=True):
            if is_constant(lane[send]):  # Equal messages are priced once for each flow.
                nbytes, flow = np.full(weight.size, float(lane[send])), np.arange(weight.size)
            else:
                nbytes, weight = sample.amounts(lane[send]), sample.weight
            if not 0 <= nbytes.min(initial=0) <= nbytes.max(initial=0) < np.inf:
                return None
            within = flows.within[flow]
            detached = costs.send_modes(protocol, send.kind, nbytes, within).detached
            each = (
                *costs.transfer(protocol, nbytes, flows.paths.latency[flow], within),
                costs.durations(protocol, send.kind, nbytes, within),
                costs.arrival_overhead(protocol, nbytes, detached, within),
                detached,
            )
            totals += [np.bincount(flow, values * weight, flows.messages.size) for values in each]
        return _Totals(*totals)

    def _local_seconds(self, protocol: Protocol, lane: Lane) -> float:
        seconds = np.zeros(self._ranks)
        for statement, sample in self._local.items():
            each = costs.durations(protocol, statement.kind, sample.amounts(lane[statement]), np.zeros(1, bool))
            seconds += np.bincount(sample.rank, each * sample.weight, self._ranks)
        return float(seconds.max())
