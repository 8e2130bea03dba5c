"""The node-aware algorithms of Open MPI 5.0's han component.

han runs a collective in steps: *low* ones among the ranks of each node, and *up* ones among one leader of each. Its
blocking steps are calls of the library, so a table's rules reach them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import wraps
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from simcore.algorithms.call import Call, fall_back, nested, unless_empty
from simcore.algorithms.openmpi import libnbc
from simcore.algorithms.patterns.blocks import Segments, nearest_elements
from simcore.algorithms.patterns.nodes import is_blocked, is_uniform, node_sizes, within_nodes
from simcore.algorithms.patterns.primitives import one_buffer
from simcore.algorithms.registry import REDUCTIONS, Needs, algorithm
from simcore.schedule import Comm

HAN, SIMPLE = "openmpi.han", "openmpi.han_simple"

# No parameter: `coll_han_*_segsize` holds for a whole job, and a plain run has this one.
SEGMENT = 65536

SHARED_NODES = Needs(
    "several nodes, one of them with several ranks",
    lambda comm, call: 1 < len(node_sizes(comm)) < comm.size,
    declines=True,
)


class Levels:
    """A communicator's two levels. The leaders are the ranks that have the root's place on their nodes."""

    def __init__(self, comm: Comm, root: int) -> None:
        sizes = node_sizes(comm)
        self.low_root = int(np.count_nonzero(comm.node[:root] == comm.node[root]))
        leaders = np.sort(comm.node.argsort(kind="stable")[sizes.cumsum() - sizes + self.low_root])
        self.up_root = int(leaders.searchsorted(root))
        self.nodes, self.leaders = within_nodes(comm), comm.subset(leaders)
        self.per_node = int(sizes[0])

    def low(self, collective: str, call: Call) -> None:
        for node in self.nodes:
            nested(node, collective, call.of(root=self.low_root))
            if node.size == 1 and collective == "reduce":
                node.copy(call.nbytes)

    def up(self, collective: str, call: Call) -> None:
        nested(self.leaders, collective, replace(call.of(root=self.up_root), in_place=collective in REDUCTIONS))


def on_equal_nodes(build: Callable[[Comm, Call], None]) -> Callable[[Comm, Call], None]:
    """For the algorithms that leave unequal nodes to tuned."""

    @wraps(build)
    def guarded(comm: Comm, call: Call) -> None:
        if is_uniform(comm):
            build(comm, call)
        else:
            fall_back(comm, call, "openmpi.default")

    return unless_empty(guarded)


@algorithm("allreduce", HAN, SHARED_NODES)
@unless_empty
def allreduce(comm: Comm, call: Call) -> None:
    """Segments of 64 KiB are reduced within nodes and across them, then broadcast across nodes and within (5.0)."""
    up = [Stage(libnbc.ibcast, 2), Stage(libnbc.ireduce, 1)]
    _in_lockstep(Levels(comm, 0), call, up, {"reduce": 0, "bcast": 3})


@algorithm("allreduce", SIMPLE, SHARED_NODES)
@unless_empty
def simple_allreduce(comm: Comm, call: Call) -> None:
    """Reduce within nodes, allreduce across them, broadcast within them (5.0)."""
    levels = Levels(comm, 0)
    levels.low("reduce", call)
    levels.up("allreduce", call)
    levels.low("bcast", call)


@algorithm("bcast", HAN, SHARED_NODES)
@on_equal_nodes
def bcast(comm: Comm, call: Call) -> None:
    """Segments of 64 KiB are broadcast across nodes, then within them; the flat default on unequal nodes (5.0)."""
    levels = Levels(comm, call.root)
    levels.up("bcast", call.of(_segments(call)[0] // call.element_bytes))
    _in_lockstep(levels, call, [Stage(libnbc.ibcast, -1)], {"bcast": 0})


@algorithm("bcast", SIMPLE, SHARED_NODES)
@on_equal_nodes
def simple_bcast(comm: Comm, call: Call) -> None:
    """Broadcast across nodes, then within them; the flat default on unequal nodes (5.0)."""
    levels = Levels(comm, call.root)
    levels.up("bcast", call)
    levels.low("bcast", call)


@algorithm("reduce", HAN, SHARED_NODES)
@on_equal_nodes
def reduce(comm: Comm, call: Call) -> None:
    """Segments of 64 KiB are reduced within nodes, then across them; the flat default on unequal nodes (5.0)."""
    _in_lockstep(Levels(comm, call.root), call, [Stage(libnbc.ireduce, 1)], {"reduce": 0})


@algorithm("reduce", SIMPLE, SHARED_NODES)
@on_equal_nodes
def simple_reduce(comm: Comm, call: Call) -> None:
    """Reduce within nodes, then across them; the flat default on unequal nodes (5.0)."""
    levels = Levels(comm, call.root)
    levels.low("reduce", call)
    one_buffer(levels.leaders, call.nbytes, where=levels.leaders.rank != levels.up_root)
    levels.up("reduce", call)


@algorithm("allgather", HAN, SHARED_NODES)
@on_equal_nodes
def allgather(comm: Comm, call: Call) -> None:
    """Gather within nodes, allgather across them, broadcast within them; the flat default on unequal nodes (5.0)."""
    levels = Levels(comm, 0)
    levels.low("gather", call)
    one_buffer(levels.leaders, levels.per_node * call.nbytes)
    levels.up("allgather", call.of(levels.per_node * call.count))
    _reorder(comm, call, levels.leaders)
    levels.low("bcast", call.of(comm.size * call.count))


@algorithm("gather", HAN, SHARED_NODES)
@on_equal_nodes
def gather(comm: Comm, call: Call) -> None:
    """Gather within nodes, then across them; the flat default on unequal nodes (5.0)."""
    levels = Levels(comm, call.root)
    levels.low("gather", call)
    one_buffer(levels.leaders, levels.per_node * call.nbytes)
    levels.up("gather", call.of(levels.per_node * call.count))
    _reorder(comm, call, levels.leaders.subset([levels.up_root]))


@algorithm("scatter", HAN, SHARED_NODES)
@on_equal_nodes
def scatter(comm: Comm, call: Call) -> None:
    """Scatter across nodes, then within them; the flat default on unequal nodes (5.0)."""
    levels = Levels(comm, call.root)
    _reorder(comm, call, levels.leaders.subset([levels.up_root]))
    one_buffer(levels.leaders, levels.per_node * call.nbytes)
    levels.up("scatter", call.of(levels.per_node * call.count))
    levels.low("scatter", call)


@algorithm("barrier", HAN, SHARED_NODES)
def barrier(comm: Comm, call: Call) -> None:
    """A barrier within nodes, one across them, and another within them (5.0)."""
    levels = Levels(comm, 0)
    levels.low("barrier", call)
    levels.up("barrier", call)
    levels.low("barrier", call)


def _reorder(comm: Comm, call: Call, holders: Comm) -> None:
    """Blocks travel in the order of the nodes. If that is not the order of the ranks, all are copied."""
    if not is_blocked(comm):
        one_buffer(holders, comm.size * call.nbytes)
        holders.copy(comm.size * call.nbytes)


class Stage(NamedTuple):
    """A non-blocking step among the leaders. Round r of a pipeline runs it on segment r - `lag`."""

    run: Callable[[Comm, Call], None]
    lag: int


def _segments(call: Call) -> Segments:
    return nearest_elements(call.nbytes, call.element_bytes, SEGMENT)


def _in_lockstep(levels: Levels, call: Call, up: Sequence[Stage], low: dict[str, int]) -> None:
    """A round starts the `up` stages, runs the `low` collectives, each with its lag, and then waits for the former."""
    segments, leaders = _segments(call), levels.leaders
    strands = [leaders.fork() for _ in up] if segments.count > 1 else []
    for times, sizes in _rounds(segments, [*(stage.lag for stage in up), *low.values()]):
        calls = [nbytes and call.of(nbytes // call.element_bytes, root=levels.up_root) for nbytes in sizes]
        posted = [(stage, part) for stage, part in zip(up, calls, strict=False) if part]
        blocking = [(collective, part) for collective, part in zip(low, calls[len(up) :], strict=True) if part]
        for _ in leaders.repeat(times):
            for (stage, part), strand in zip(posted, strands or [leaders], strict=False):
                if strands:
                    strand.join(leaders)
                stage.run(strand, part)
            for collective, part in blocking:
                levels.low(collective, part)
            for strand in strands[: len(posted)]:
                leaders.join(strand)


def _rounds(segments: Segments, lags: Sequence[int]) -> Iterator[tuple[int, list[int]]]:
    """Each run of equal rounds: its length, and the bytes at each of the lags, or 0."""

    def sizes(span: tuple[int, int]) -> list[int]:
        return [int(segments[span[0] - lag]) if 0 <= span[0] - lag < segments.count else 0 for lag in lags]

    edges = sorted({max(lag + index, 0) for lag in lags for index in (0, segments.count - 1, segments.count)})
    for same, spans in groupby(pairwise(edges), sizes):
        yield sum(end - first for first, end in spans), same
