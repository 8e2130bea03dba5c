"""Solves many graphs together, each as a lane, and hands each caller its times."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from simcore.arrays import Floats
from simcore.engine.accuracy import tolerances
from simcore.engine.graph.compiler import Compiled
from simcore.engine.graph.form import Graph, split_keys
from simcore.engine.graph.vertices import Vertices
from simcore.engine.solver.chain import chain_ends
from simcore.engine.solver.events import Run
from simcore.engine.solver.stream import run_streams, shared
from simcore.network import Protocol
from simcore.schedule import Value
from simcore.schedule.expand import Amounts

Receiver = Callable[[Floats], None]
Watcher = Callable[[Graph, Floats], None]


class _Lane(NamedTuple):
    compiled: Compiled
    amounts: Sequence[Value]
    protocol: Protocol
    receive: Receiver
    watch: Watcher | None


class Batch:
    """Collects lanes and runs them together whenever they fill the memory set aside for them."""

    VERTICES = 2**21
    STREAMS = 20

    def __init__(self, accuracy: str) -> None:
        self.tolerances = tolerances(accuracy)
        self._lanes: list[tuple[Graph, Receiver]] = []
        self._vertices = 0
        self._streams: list[_Lane] = []
        self.flushes = 0

    def add(
        self,
        compiled: Compiled,
        amounts: Sequence[Value],
        receive: Receiver,
        protocol: Protocol | None = None,
        watch: Watcher | None = None,
    ) -> None:
        """Calls `receive`, now or at a later flush, with the time at which each of `compiled.ranks` returns.

        It is infinite for a rank that never does. `protocol` replaces the platform's. If one window holds the
        whole schedule, `watch` gets its graph and the end of each vertex.
        """
        lane = _Lane(compiled, amounts, protocol or compiled.platform.protocol, receive, watch)
        if compiled.side_by_side:
            for _ in compiled.tables(amounts):  # A bad amount must fail this lane, not the one that flushes it.
                pass
            if self._streams and (self._streams[0].compiled is not compiled or len(self._streams) == self.STREAMS):
                self._flush_streams()
            self._streams.append(lane)
        elif not compiled.whole:
            self._stream([lane])
        else:
            self._add_whole(lane, next(self._graphs(lane, compiled.windows())))

    def _add_whole(self, lane: _Lane, graph: Graph) -> None:
        deliver = partial(
            _deliver, graph, lane.compiled.ranks.size, lane.protocol.call_overhead, lane.receive, lane.watch
        )
        if lane.compiled.options.sum_chains and (ends := chain_ends(graph)) is not None:
            deliver(ends)
            return
        if self._vertices + len(graph) > self.VERTICES:
            self._flush_whole()
        self._lanes.append((graph, deliver))
        self._vertices += len(graph)
        if self._vertices > self.VERTICES:
            self._flush_whole()

    def flush(self) -> None:
        self.flushes += 1
        self._flush_whole()
        self._flush_streams()

    def _flush_whole(self) -> None:
        lanes, self._lanes, self._vertices = self._lanes, [], 0
        if lanes:
            run = Run([graph for graph, _ in lanes], self.tolerances)
            for lane, (_, deliver) in enumerate(lanes):
                deliver(run.ends(lane))

    def _flush_streams(self) -> None:
        lanes, self._streams = self._streams, []
        if lanes:
            self._stream(lanes)

    def _stream(self, lanes: list[_Lane]) -> None:
        """Runs lanes of one compiled schedule window by window."""
        compiled, last = lanes[0].compiled, {}
        streams = list(map(self._graphs, lanes, shared(compiled.windows(), len(lanes))))
        for at, graph, ends in run_streams(streams, self.tolerances):
            last[at] = graph.shape.vertices.key[graph.shape.exits], ends[graph.shape.exits]
        for at, (exits, times) in last.items():
            order = split_keys(exits, compiled.expansion.schedule.slots)[0].argsort()
            lanes[at].receive(_returns(times[order], compiled.ranks.size, lanes[at].protocol.call_overhead))

    def _graphs(self, lane: _Lane, windows: Iterator[tuple[Vertices, Amounts]]) -> Iterator[Graph]:
        for vertices, read in windows:
            yield lane.compiled.graph(vertices, read(lane.amounts), lane.protocol, self.tolerances.negligible)


def _deliver(graph: Graph, ranks: int, overhead: float, receive: Receiver, watch: Watcher | None, ends: Floats) -> None:
    receive(_returns(ends[graph.shape.exits], ranks, overhead))
    if watch:
        watch(graph, ends)


def _returns(exits: Floats, ranks: int, overhead: float) -> Floats:
    """When each rank returns, given when each strand ends."""
    last: Floats = exits.reshape(-1, ranks).max(axis=0) + overhead
    last[np.isnan(last)] = np.inf
    return last
