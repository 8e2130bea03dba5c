"""Drops the sharing of links that cannot matter. A message left without links is timed in closed form."""

from dataclasses import replace

import numpy as np

from simcore.arrays import Bools, Ints, distinct, ranges
from simcore.engine.graph.form import Graph, Paths
from simcore.engine.graph.vertices import Vertices
from simcore.schedule import Kind
from simcore.schedule.operations import NEVER

_ROUNDING = 1e-12


def without_negligible_sharing(graph: Graph, messages: Ints, calls: Ints, negligible: float) -> Graph:
    """`messages` are the vertices of whole collectives, and `calls` says which collective each belongs to.

    Its own collective delays a message by no more than the time for which it keeps one of its links busy. If that
    is under the fraction `negligible` of its latency, the message takes the time that it would take alone.
    """
    paths, path = graph.paths, graph.shape.vertices.path[messages]
    work = graph.work[messages]
    alone, allowed = work / paths.cap[path], negligible * graph.delay[messages]
    if not ((work > 0) & (alone <= allowed)).any():
        return graph
    hops = paths.hops[path]
    entries, owner = ranges(paths.first[path], hops), np.arange(path.size).repeat(hops)
    _, link = distinct(calls[owner] * paths.links + paths.link[entries])
    most = alone.copy()
    np.maximum.at(most, owner, np.bincount(link, paths.load[entries] * work[owner])[link])
    free = most <= allowed
    delay, work = graph.delay.copy(), graph.work.copy()
    delay[messages[free]] += alone[free]
    work[messages[free]] = 0
    return replace(graph, delay=delay, work=work)


def bottlenecks(paths: Paths, vertices: Vertices, eager: Bools) -> Paths:
    """Paths that give a whole schedule the same rates with fewer links. `eager` has an entry per request."""
    flows, one_at_a_time = _flows_at_once(vertices, eager)
    paths, owner = paths.renumbered(), paths.owner
    # A link that one flow at a time has to itself is only a cap.
    private = (np.bincount(paths.link, flows[owner])[paths.link] <= 1) | one_at_a_time
    cap = paths.cap.copy()
    np.minimum.at(cap, owner[private], 1 / paths.load[private])
    can_fill = np.bincount(paths.link, paths.load * (flows * cap)[owner])[paths.link] > 1 + _ROUNDING
    paths = replace(paths, cap=cap).with_entries(can_fill & ~private).renumbered()
    # No flow gets less than its share of its worst link with every flow there.
    owner, slowest = paths.owner, 1 / cap
    demand = np.bincount(paths.link, paths.load * (flows / paths.penalty)[owner])
    np.maximum.at(slowest, owner, demand[paths.link] * paths.penalty[owner])
    return replace(paths, most_delay=slowest - 1 / cap)


def _flows_at_once(vertices: Vertices, eager: Bools) -> tuple[Ints, bool]:
    """A bound on each path's flows at one moment, and whether the whole lane has at most one.

    A message flows within a span of its receiver's program: from the post that it cannot start without, to its wait.
    """
    table, (src, _, path) = vertices.table, vertices.pairs
    path_of = np.full(vertices.keys.size, -1)
    path_of[vertices.sent] = path
    computing = vertices.message_kind == Kind.COMPUTE
    requests = np.flatnonzero((vertices.receiving | computing) & (path_of[vertices.message] >= 0))
    rows, message = vertices.requests[requests], vertices.message[requests]
    strand, held = table.strand[rows], path_of[message]
    sender = np.full(vertices.keys.size, -1)
    sender[vertices.sent] = table.strand[vertices.sends]
    sent_at = np.where(sender[message] == strand, table.partner[rows], 0)
    opened = np.where(eager[requests] & ~computing[requests], sent_at, table.slot[rows])
    closed = np.maximum(np.minimum(np.where(table.pool[rows], NEVER, table.until[rows]), vertices.slots), opened + 1)

    unreceived = np.bincount(path, minlength=src.size) - np.bincount(held, minlength=src.size)
    groups, group = distinct(strand * src.size + held)
    most = _most_open(group, opened, closed, groups.size, vertices.slots)
    flows = np.bincount(groups % max(src.size, 1), most, src.size).astype(np.int64) + unreceived
    alone = vertices.entries.size == 1 and not unreceived.any()
    return flows, bool(alone and _most_open(strand * 0, opened, closed, 1, vertices.slots)[0] <= 1)


def _most_open(group: Ints, opened: Ints, closed: Ints, groups: int, slots: int) -> Ints:
    """The most spans of each group that overlap."""
    most = np.ones(groups, np.int64)
    if group.size > groups:
        base = group * (slots + 2)
        opened, closed = np.sort(base + opened, kind="stable"), np.sort(base + closed, kind="stable")
        np.maximum.at(most, opened // (slots + 2), np.arange(1, group.size + 1) - closed.searchsorted(opened, "right"))
    return most
