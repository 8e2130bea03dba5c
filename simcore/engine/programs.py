"""Runs programs that come as windows of operations, as traces do, and tells when chosen steps end."""

import typing
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from simcore.arrays import Array, Floats, Ints
from simcore.engine.accuracy import tolerances
from simcore.engine.costs import charges_local_work
from simcore.engine.graph.bottlenecks import without_negligible_sharing
from simcore.engine.graph.edges import build_graph
from simcore.engine.graph.form import Graph, split_keys, step_keys
from simcore.engine.graph.paths import find_paths
from simcore.engine.graph.vertices import Vertices
from simcore.engine.solver.ahead import run_ahead
from simcore.engine.solver.stream import run_streams, shared
from simcore.errors import InputError
from simcore.network import Platform
from simcore.schedule import Kind
from simcore.schedule.operations import NEVER, Operations

# Windows that run side by side are narrow, but long enough for ranks to forget how they entered one.
_OPERATIONS_PER_RANK, _NARROWEST, _OPERATIONS_AT_ONCE = 256, 2**12, 2**20


@dataclass(frozen=True)
class Traits:
    """What a program's vertices depend on, of a platform and its hosts. Lanes with equal traits can share a program."""

    nodes: tuple[int, ...]  # each rank's node
    domains: tuple[int, ...]  # each rank's socket and card on it
    crowded: tuple[bool, ...]  # whether its host has more ranks than cores
    local_work: bool
    computing: bool
    call_overhead: float
    unwaited_below: int  # A smaller send completes when posted, so a wait for it needs no step.

    @staticmethod
    def of(platform: Platform, hosts: Ints) -> "Traits":
        _, first, node, ranks = np.unique(hosts, return_index=True, return_inverse=True, return_counts=True)
        crowded, protocol = ranks[node] > platform.cores[hosts], platform.protocol
        charged = charges_local_work(protocol), protocol.simulate_computation, protocol.call_overhead
        # Where swaps have a price, steps tell them from a send and a later receive.
        limits = protocol.detached_threshold, protocol.intra_node_eager_threshold
        unwaited_below = 0 if protocol.exchange_per_byte else min(limit for limit in limits if limit is not None)
        domains = first[node] * platform.domains_per_host + platform.domains(hosts) % platform.domains_per_host
        places = tuple(first[node].tolist()), tuple(domains.tolist()), tuple(crowded.tolist())
        return Traits(*places, *charged, unwaited_below)


@dataclass(frozen=True, eq=False)
class Window:
    table: Operations
    amounts: Floats
    sent_as: Array  # each row's kind; for a receive, that of its send
    forks: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # a collective's further strands that go on


class Program(typing.Protocol):
    traits: Traits
    slots: int
    window: int  # about how many operations its next window has; it may change between windows
    timed_steps: tuple[Ints, Ints]  # the strands and slots at which the time is wanted

    def windows(self) -> Iterator[Window]: ...

    def whole_calls(self, table: Operations) -> Ints: ...


class _Part(typing.NamedTuple):
    """What the lanes of a program share of one window."""

    vertices: Vertices
    amounts: Floats
    flops: Ints  # the rows that compute alone on a core, and so only take time
    messages: Ints  # the vertices of the collectives that lie wholly in this window
    calls: Ints  # the collective of each


class ProgramLane:
    """A program on a platform. After `run_programs` it has the times of its steps, or an error."""

    def __init__(self, program: Program, platform: Platform, hosts: Ints) -> None:
        self.program, self.platform, self.hosts = program, platform, hosts
        self.keys, self._order = np.unique(step_keys(*program.timed_steps, program.slots), return_inverse=True)
        self._times = np.full(self.keys.size, np.nan)
        self.stuck = self.keys[:0], self.keys[:0]  # the strands and slots of the waits that never end
        self.error: InputError | None = None

    @property
    def times(self) -> Floats:
        """When the program's `timed_steps` ended; NaN for those never reached."""
        return self._times[self._order]

    def graphs(self, parts: Iterator[_Part], negligible: float) -> Iterator[Graph]:
        pairs, paths = b"", None
        for part in parts:
            vertices, amounts = part.vertices, part.amounts.copy()
            src, dst, _ = vertices.pairs
            if pairs != (pairs := src.tobytes() + dst.tobytes()) or paths is None:
                try:
                    paths = find_paths(self.platform, self.hosts, src, dst, None)
                except InputError as error:  # A missing route must not stop the other lanes.
                    self.error = error
                    return
            amounts[part.flops] /= self.platform.speed[self.hosts[vertices.table.rank[part.flops]]]
            graph = build_graph(vertices, amounts, self.platform.protocol, paths)
            yield without_negligible_sharing(graph, part.messages, part.calls, negligible) if negligible else graph

    def note(self, graph: Graph, ends: Floats) -> None:
        keys, edges, ended = graph.shape.vertices.key, graph.shape.edges, ~np.isnan(ends)
        index = self.keys.searchsorted(keys).clip(max=self.keys.size - 1)
        found = ended & (self.keys[index] == keys)
        self._times[index[found]] = ends[found]
        waits = edges.dst[edges.program & ended[edges.src] & ~ended[edges.dst]]
        self.stuck = split_keys(keys[waits], self.program.slots)


def run_programs(lanes: Sequence[ProgramLane], accuracy: str) -> None:
    streams, allowed = {}, tolerances(accuracy)
    for program in dict.fromkeys(lane.program for lane in lanes):
        group = [lane for lane in lanes if lane.program is program]
        for lane, parts in zip(group, shared(_parts(program, group[0].keys), len(group)), strict=True):
            streams[lane] = lane.graphs(parts, allowed.negligible)
    for index, graph, ends in run_streams([streams[lane] for lane in lanes], allowed):
        lanes[index].note(graph, ends)


def run_program(lane: ProgramLane, accuracy: str) -> None:
    """Gives the times of `run_programs` up to rounding, and sooner if the program is long."""
    program, allowed = lane.program, tolerances(accuracy)
    graphs = lane.graphs(_parts(program, lane.keys), allowed.negligible)
    wide, needed = program.window, max(_OPERATIONS_PER_RANK * len(program.traits.nodes), _NARROWEST)
    # A swap is recognised only within a window, so where it has a price the windows must be those of a sweep.
    narrow = wide if lane.platform.protocol.exchange_per_byte else min(needed, wide)

    def take(count: int) -> list[Graph]:
        program.window = narrow if count > 1 else wide
        return list(islice(graphs, count))

    # The times of `fast` depend on where windows end, and very many ranks do too little in one to forget.
    at_once = 1 if allowed.negligible or needed > 2 * wide else max(_OPERATIONS_AT_ONCE // narrow, 1)
    for graph, ends in run_ahead(take, program.slots, allowed, at_once):
        lane.note(graph, ends)


def _parts(program: Program, timed: Ints) -> Iterator[_Part]:
    """`timed` are the keys of further steps, which wait for nothing and only tell the time."""
    slots, traits = program.slots, program.traits
    nodes, domains, crowded = np.array(traits.nodes), np.array(traits.domains), np.array(traits.crowded)
    timed_slots = split_keys(timed, slots)[1]
    order = timed_slots.argsort()
    timed, timed_slots = timed[order], timed_slots[order]
    strands, waits = np.arange(nodes.size), np.zeros(0, np.int64)
    for window in program.windows():
        table = window.table
        alone = (table.kind == Kind.COMPUTE) & ~crowded[table.rank]
        standard = np.isin(table.kind, (Kind.SEND, Kind.ISEND)) & (table.pool == 0)
        until = np.where(alone | standard & (window.amounts < traits.unwaited_below), NEVER, table.until)
        strands = np.union1d(strands, table.strand[table.strand >= nodes.size])
        goes_on = (strands < nodes.size) & (table.end_slot < slots) | np.isin(strands, window.forks)
        waits = np.append(waits, timed[slice(*timed_slots.searchsorted([table.first_slot, table.end_slot]))])
        table = replace(table, kind=np.where(alone, np.int8(Kind.SLEEP), table.kind), until=until)
        vertices = Vertices(table, nodes, domains, slots, strands, goes_on, None, waits, window.sent_as)
        calls = program.whole_calls(table)[vertices.sends]
        yield _Part(vertices, window.amounts, np.flatnonzero(alone), vertices.sent[calls >= 0], calls[calls >= 0])
        strands, waits = strands[goes_on], vertices.later_waits
