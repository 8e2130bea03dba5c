"""Makes a window's vertices a graph: the protocol decides, for their sizes, which edges join them and at what cost."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from simcore.arrays import Bools, Floats, Ints, run_positions, run_sums, stable_order
from simcore.engine import costs
from simcore.engine.graph.form import ENTRY, EdgeColumns, Graph, Paths, Shape, VertexColumns, step_keys
from simcore.engine.graph.vertices import Vertices
from simcore.network import Protocol
from simcore.schedule import Kind
from simcore.schedule.operations import NEVER

_SHAPES_KEPT, _VERTICES_KEPT = 3, 2**22


class Edges:
    """The edges for one mix of eager and detached messages: the graph's `shape`, and where each cost goes in it.

    `eager` and `blocks` have an entry per request; one that does not block completes when posted. If `lean`, a wait
    for such requests alone gets no vertex, which is possible only where one window holds the whole schedule.
    """

    def __init__(self, vertices: Vertices, eager: Bools, blocks: Bools, lean: bool) -> None:
        # The vertices keep their edges. A reference back would leave both, often gigabytes, to the garbage collector.
        self.eager, self._requests = eager, vertices.requests
        pooled, table = vertices.pooled, vertices.table
        blocking = np.flatnonzero(blocks[pooled])
        # As in MPI_Waitany, the wait for an any-order request ends at the next completion in the request's pool.
        completer, holds = vertices.message, blocks
        if pooled.size:
            completer, holds = completer.copy(), holds.copy()
            completer[pooled], holds[pooled] = vertices.waitany, True
        holding = np.flatnonzero(holds[vertices.waited])
        waited, wait = vertices.waited[holding], vertices.wait[holding]

        keep = np.ones(vertices.keys.size, bool)
        if lean:
            keep[vertices.steps] = False
            keep[wait] = keep[vertices.entries] = keep[vertices.exits] = True
        index = keep.cumsum() - 1
        live = keep[vertices.steps]
        steps = vertices.steps[live]
        self._steps = steps.size
        self._row_step = (live.cumsum() - 1)[vertices.row_step]
        poster = steps[self._row_step[vertices.requests]]
        is_exit = np.zeros(keep.size, bool)
        is_exit[vertices.exits] = True
        inner = np.flatnonzero(~is_exit[steps])
        posts = np.flatnonzero(~(eager & vertices.receiving))

        # Each run of edges names the entries of `lags`' table that delay it.
        none, first_post, first_overhead = -1, steps.size, steps.size + vertices.requests.size
        runs = [
            (steps[inner], steps[inner + 1], inner),
            (vertices.unfinished, vertices.next_entries, np.full(vertices.unfinished.size, none)),
            (poster[posts], vertices.message[posts], first_post + posts),
            (completer[waited], wait, np.where(vertices.receiving[waited], first_overhead + waited, none)),
            (poster[pooled], vertices.arrival, first_post + pooled),
            (vertices.message[pooled[blocking]], vertices.arrival[blocking], np.full(blocking.size, none)),
        ]
        src, dst, source = map(np.concatenate, zip(*runs, strict=True))
        order = stable_order(src)
        self._lag_source = source = source[order]
        edges = EdgeColumns(index[src[order]], index[dst[order]], source >= first_overhead, order < inner.size)
        self.sent = index[vertices.sent]
        exits, unfinished = index[vertices.exits], index[vertices.unfinished]
        columns = self._columns(vertices, keep, index, steps)
        self.shape = Shape(columns, edges, exits, unfinished, table.end_slot, table.ranks)

    def _columns(self, vertices: Vertices, keep: Bools, index: Ints, steps: Ints) -> VertexColumns:
        table, key = vertices.table, vertices.keys[keep]
        arrival, waitany, pooled = index[vertices.arrival], index[vertices.waitany], vertices.requests[vertices.pooled]
        partner = table.partner[vertices.sends]
        path, pool = np.zeros(key.size, np.int64), np.zeros(key.size, np.int64)
        awaits, serves = np.full(key.size, NEVER), np.full(key.size, -1)
        path[self.sent] = vertices.pairs[2]
        pool[arrival] = step_keys(table.strand[pooled], table.pool[pooled], vertices.slots, ENTRY)
        pool[waitany] = -pool[arrival]
        awaits[index[steps]] = awaits[arrival] = awaits[waitany] = -1
        awaits[self.sent] = np.where(self.eager[vertices.sending], -1, partner)
        serves[self.sent] = partner & (NEVER - 1)
        return VertexColumns(key, path, pool, awaits, serves)

    def lags(self, durations: Floats, overheads: Floats) -> Floats:
        """Each edge's lag, from the time that each row takes and the receive overhead of each request."""
        elapsed = run_sums(durations, self._positions)
        spent = np.zeros(self._steps)
        np.maximum.at(spent, self._row_step, elapsed)
        sources: Floats = np.concatenate([spent, elapsed[self._requests], overheads, [0.0]])
        return sources.take(self._lag_source)

    @cached_property
    def _positions(self) -> Ints:
        return run_positions(self._row_step)


def build_graph(
    vertices: Vertices,
    amounts: Floats,
    protocol: Protocol,
    paths: Paths | Callable[[Vertices, Bools], Paths],
    *,
    lean: bool = False,
    negligible: float = 0.0,
) -> Graph:
    """The graph of one lane, from the amount of each row. See `Edges` for `lean`.

    If sharing links can lengthen no message by more than the fraction `negligible`, none is left to the clock.
    """
    kind, nbytes, within = vertices.message_kind, amounts[vertices.requests], vertices.within[vertices.requests]
    eager, detached, returns = costs.send_modes(protocol, kind, nbytes, within)
    eager |= kind >= Kind.SIGNAL
    if (key := np.packbits([eager, returns]).tobytes() + bytes([lean])) not in vertices.shapes:
        if vertices.shapes and len(vertices.shapes) >= min(_SHAPES_KEPT, _VERTICES_KEPT // vertices.keys.size):
            del vertices.shapes[next(iter(vertices.shapes))]
        vertices.shapes[key] = Edges(vertices, eager, vertices.receiving | ~(returns | (kind == Kind.SIGNAL)), lean)
    edges: Edges = vertices.shapes[key]

    paths = paths(vertices, edges.eager) if callable(paths) else paths
    delay, work = np.zeros(len(edges.shape)), np.zeros(len(edges.shape))
    delay[edges.sent], moved = _messages(vertices, amounts[vertices.sends], protocol, paths, negligible)
    if moved is not None:
        work[edges.sent] = moved
    durations = costs.durations(protocol, vertices.table.kind, amounts, vertices.within)
    overheads = costs.arrival_overhead(protocol, nbytes, detached, within)
    lag = edges.lags(durations, overheads) if durations.any() or overheads.any() else None
    return Graph(edges.shape, paths, delay, work, lag)


def _messages(
    vertices: Vertices, nbytes: Floats, protocol: Protocol, paths: Paths, negligible: float
) -> tuple[Floats, Floats | None]:
    """Each send's delay, and the bytes that it then moves over shared links, if any does."""
    path, within = vertices.pairs[2], vertices.within[vertices.sends]
    latency, moved = costs.transfer(protocol, nbytes, paths.latency[path], within)
    if protocol.exchange_per_byte:
        latency += costs.exchange_delay(protocol, nbytes, within, vertices.exchanges)
    if protocol.detached_threshold < protocol.eager_threshold:
        modes = costs.send_modes(protocol, vertices.table.kind[vertices.sends], nbytes, within)
        latency += costs.queueing_delay(modes, moved / paths.cap[path] * ~within, vertices.row_step[vertices.sends])
    if (local := vertices.message_kind[vertices.sending] >= Kind.SIGNAL).any():
        latency[local], moved[local] = 0, nbytes[local]
    alone = latency + moved / paths.cap[path]
    if not paths.link.size:
        return alone, None
    if negligible and ((most := moved * paths.most_delay[path]) <= negligible * alone).all():
        return alone + most / 2, None
    shares = (paths.hops > 0)[path]
    return np.where(shares, latency, alone), moved * shares
