"""Runs one schedule with every rank and step kept, and reads its timeline. Times are seconds since its start."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simcore.arrays import Bools, Floats, Ints, run_positions, run_sums
from simcore.engine import costs
from simcore.engine.accuracy import tolerances
from simcore.engine.graph.compiler import Compiled, Compiler, Options
from simcore.engine.graph.form import Graph, split_keys
from simcore.engine.graph.paths import find_paths
from simcore.engine.graph.vertices import Vertices
from simcore.engine.solver.events import Run
from simcore.errors import TooLarge
from simcore.network import Platform
from simcore.schedule import Kind, Schedule
from simcore.schedule.expand import Expansion


@dataclass(frozen=True, eq=False)
class Transfers:
    """An entry for each message. From its start to its end pass its latency, its transfer and its contention."""

    src: Ints
    dst: Ints
    nbytes: Ints
    start: Floats
    end: Floats
    latency: Floats
    transfer: Floats  # What its bytes would take with the network to themselves.
    contention: Floats  # What other messages add to that.

    def __len__(self) -> int:
        return self.src.size


MAX_OPERATIONS = 2**22
"""These take up to about 4 GiB, as nothing is folded and everything is held at once."""

_START = -1


@dataclass(frozen=True, eq=False)
class Spans:
    """Stretches of the ranks' time. A rank that follows several chains of steps at once has a strand for each."""

    rank: Ints
    strand: Ints
    start: Floats
    end: Floats


class Leg(NamedTuple):
    """A part of the critical path: a message that `rank` sends, or local work on `rank`."""

    rank: int
    start: float
    end: float
    message: int | None = None  # An index into the transfers.


@dataclass(frozen=True, eq=False)
class Timeline:
    messages: Transfers
    working: Spans  # Overheads, reductions and copies.
    waiting: Spans
    critical_path: list[Leg]  # Without a gap, from the start until the last rank returns.


def compile_in_full(schedule: Schedule, platform: Platform, hosts: Ints) -> Compiled:
    """Compiles into one window, with no rank, link or step left out."""
    if Expansion(schedule, local_work=costs.charges_local_work(platform.protocol)).most_operations > MAX_OPERATIONS:
        raise TooLarge(
            f"on {hosts.size:,} ranks it has more than {MAX_OPERATIONS:,} sends, receives and reductions, which is the "
            "limit for an explanation; use fewer ranks or larger segments"
        )
    full = Options(fold=False, drop_links=False, drop_steps=False, window=MAX_OPERATIONS, narrow_window=MAX_OPERATIONS)
    return Compiler(platform, hosts, full)(schedule)


def record(compiled: Compiled, accuracy: str) -> tuple[float, Timeline, Floats] | None:
    """After `compile_in_full`: the time, the timeline and each message's bytes on the wire; None in a deadlock."""
    schedule, protocol = compiled.expansion.schedule, compiled.platform.protocol
    ((vertices, read),) = compiled.windows()
    amounts = read(schedule.amounts)
    graph = compiled.graph(vertices, amounts, protocol)
    run = Run([graph], tolerances(accuracy))
    if np.isnan(seconds := float(run.ends(0)[graph.shape.exits].max())):
        return None
    history = _History(graph, run.ends(0), schedule)
    sending = vertices.table.kind[vertices.sends] < Kind.SIGNAL
    sent = vertices.sent[sending]
    messages, wire_bytes = _transfers(compiled, vertices, amounts, sending, run.starts(0)[sent], history.end[sent])
    path = history.critical_path(sent, messages.start)
    if protocol.call_overhead:
        path.append(Leg(history.last_rank, seconds, seconds := seconds + protocol.call_overhead))
    return seconds, Timeline(messages, *history.spans(), path), wire_bytes


def _transfers(
    compiled: Compiled, vertices: Vertices, amounts: Floats, sending: Bools, start: Floats, end: Floats
) -> tuple[Transfers, Floats]:
    table, protocol = vertices.table, compiled.platform.protocol
    rows, path = vertices.sends[sending], vertices.pairs[2][sending]
    nbytes, within = amounts[rows], vertices.within[rows]
    paths = find_paths(compiled.platform, compiled.hosts, *vertices.pairs[:2], None)
    latency, wire_bytes = costs.transfer(protocol, nbytes, paths.latency[path], within)
    if protocol.exchange_per_byte:
        latency += costs.exchange_delay(protocol, nbytes, within, vertices.exchanges[sending])
    per_byte = 1 / paths.cap
    np.maximum.at(per_byte, paths.owner, paths.load)
    # With `fast`, a message can end a little before it could alone.
    transfer = np.minimum(wire_bytes * per_byte[path], end - start - latency)
    contention = end - start - latency - transfer
    contention[contention < 1e-9 * end] = 0
    src, dst = table.rank[rows], table.peer_rank[rows]
    return Transfers(src, dst, nbytes.astype(np.int64), start, end, latency, transfer, contention), wire_bytes


class _History:
    """A graph that has run."""

    def __init__(self, graph: Graph, end: Floats, schedule: Schedule) -> None:
        self._graph, self.end = graph, end
        self._strand, self._rank = np.divmod(split_keys(graph.shape.vertices.key, schedule.slots)[0], schedule.ranks)
        edges, exits = graph.shape.edges, graph.shape.exits
        self._overheads = np.bincount(edges.dst[edges.serial], graph.lags[edges.serial], len(graph))
        self._last = int(exits[end[exits].argmax()])
        self.last_rank = int(self._rank[self._last])

    def spans(self) -> tuple[Spans, Spans]:
        """When the ranks work, and when they wait. Between two steps a rank works, waits, and pays for its receives."""
        edges = self._graph.shape.edges
        step, following = edges.src[edges.program], edges.dst[edges.program]
        begin, finish = self.end[step], self.end[following]
        posted, arrived = begin + self._graph.lags[edges.program], finish - self._overheads[following]
        working = self._spans(np.tile(step, 2), np.concatenate([begin, arrived]), np.concatenate([posted, finish]))
        return working, self._spans(step, posted, arrived)

    def _spans(self, step: Ints, start: Floats, end: Floats) -> Spans:
        kept = end > start * (1 + 1e-12)
        return Spans(self._rank[step[kept]], self._strand[step[kept]], start[kept], end[kept])

    def critical_path(self, messages: Ints, starts: Floats) -> list[Leg]:
        """Walks back from the last rank's return, always to the vertex that ended last. `messages` are vertices."""
        cause, number = self._causes(), np.full(self.end.size, -1)
        number[messages] = np.arange(messages.size)
        legs: list[Leg] = []
        vertex = self._last
        while vertex != _START:
            before, rank, end = int(cause[vertex]), int(self._rank[vertex]), float(self.end[vertex])
            if (message := int(number[vertex])) >= 0:
                legs.append(Leg(rank, float(starts[message]), end, message))
                # What came just before is the work of whichever side posted last.
                rank, end = int(self._rank[before]), legs[-1].start
            start = 0.0 if before == _START else float(self.end[before])
            if end > start:
                joins = legs and legs[-1].message is None and legs[-1].rank == rank
                legs.append(Leg(rank, start, legs.pop().end if joins else end))
            vertex = before
        return legs[::-1]

    def _causes(self) -> Ints:
        """For each vertex, the one whose end decided when it was ready."""
        shape, end = self._graph.shape, self.end
        edges, lag = shape.edges, self._graph.lags.copy()
        # A wait pays its receives' overheads one after another: after an arrival, its own and all later ones.
        serial = np.flatnonzero(edges.serial)
        serial = serial[np.lexsort((-end[edges.src[serial]], edges.dst[serial]))]
        lag[serial] = run_sums(lag[serial], run_positions(edges.dst[serial]))
        lag[edges.program] += self._overheads[edges.dst[edges.program]]
        arrival = end[edges.src] + lag
        latest = np.zeros(end.size)
        np.fmax.at(latest, edges.dst, arrival)
        deciding = arrival == latest[edges.dst]
        cause = np.full(end.size, _START)
        for preferred in (deciding, deciding & edges.serial):  # In a tie, the path follows the data.
            cause[edges.dst[preferred]] = edges.src[preferred]
        # The nth completion in a pool of any-order requests ends its nth waitany.
        pool = shape.vertices.pool
        completions, waitanys = (np.flatnonzero((pool * sign > 0) & ~np.isnan(end)) for sign in (1, -1))
        waitanys = waitanys[np.argsort(-pool[waitanys], kind="stable")]
        cause[waitanys] = completions[np.lexsort((end[completions], pool[completions]))]
        return cause
