"""Times a node-aware schedule in two small parts: one node of each kind, and then the leaders of all nodes.

A node's leader is its only rank that deals with other nodes. Events time a node with nothing between its own steps.
Among the leaders, each then sleeps for as long as those steps have kept it.
"""

from collections.abc import Generator
from functools import cached_property

import numpy as np

from simcore.arrays import Floats, Hashes, Ints, distinct, mix, run_positions, stable_order
from simcore.engine.batch import Batch
from simcore.engine.graph.compiler import Compiler, Options
from simcore.engine.graph.form import Graph, message_keys
from simcore.engine.graph.paths import domain_paths
from simcore.engine.outline import LARGE, count_messages
from simcore.network import Platform, Protocol
from simcore.schedule import Comm, Kind, Lookup, Schedule
from simcore.schedule.form import Group, Statement
from simcore.schedule.lazy import ITERATION
from simcore.schedule.rewriting import Rewriter

NODE_OPTIONS = Options(fold=False, narrow_window=Options.window)

_FEW = 2**11  # messages within nodes, which events time about as quickly as two parts
_LEAST_ALIKE = 4  # nodes for each kind
_IDLE = 100.0  # seconds in which a node's other ranks go as far as they can without its leader
_BEHIND = 0.1  # If that saves them more than this share of the node's time, the leader's own times say too little.
_MARK_TAG = -1


class TwoLevels:
    """A schedule whose `inner` groups lie within nodes, while all others are of `leaders`: a rank for each node."""

    def __init__(self, schedule: Schedule, hosts: Ints, inner: set[Group], leaders: Ints, kinds: Ints) -> None:
        """`kinds` numbers the kind of each leader's node."""
        self._whole, self._inner, self._leaders, self._kinds = schedule, inner, leaders, kinds
        samples = leaders[np.unique(kinds, return_index=True)[1]]
        self._sampled = np.flatnonzero(np.isin(hosts, hosts[samples]))
        self.node_hosts, self.leader_hosts = hosts[self._sampled], hosts[leaders]
        self._marking = Group(self._sampled.searchsorted(samples)[:, None])

    @cached_property
    def _breaks(self) -> set[Statement]:
        """The statements at which a leader turns from its node to the others."""
        breaks, within = set(), True
        for block in self._whole.blocks:
            main = [statement for statement in block.statements if not statement.strand]
            within |= block.iterations > 1 and any(statement.group in self._inner for statement in main)
            for statement in main:
                if within and statement.group not in self._inner:
                    breaks.add(statement)
                within = statement.group in self._inner
        return breaks

    @cached_property
    def nodes(self) -> Schedule:
        """One node of each kind. At each break its leader sends a signal, which marks the time, and sleeps for 0 s."""
        whole, part = self._whole, Rewriter(self._sampled.size, 1)
        groups = {group: _among(group, self._sampled) for group in self._inner}

        def mark() -> None:
            for kind in (Kind.SIGNAL, Kind.SLEEP):
                part.schedule.add(Statement(kind, self._marking, 0, True, tag=_MARK_TAG), 0)

        for block in whole.blocks:
            part.begin(block.iterations if any(s.group in groups for s in block.statements) else 1)
            for statement in block.statements:
                if statement.group in groups:
                    part.copy(statement, whole.amounts[statement.index], group=groups[statement.group])
                elif statement in self._breaks:
                    mark()
        part.begin(1)
        mark()
        return part.finished()

    @cached_property
    def _marks(self) -> list[Statement]:
        return [statement for statement in self.nodes.statements() if statement.group is self._marking][::2]

    def leaders(self, kept: Floats | None = None) -> Schedule:
        """The leaders alone. `kept[k, kind]` is a sleep, in the order of `_mark_slots`, and by default 0."""
        whole, part = self._whole, Rewriter(self._leaders.size, self._whole.strands)
        outer = {s.group for s in whole.statements()} - self._inner
        groups = {group: _among(group, self._leaders) for group in outer}
        comm = Comm(part.schedule, Group(np.arange(self._leaders.size)[None]), self.leader_hosts)
        kept = np.zeros((self._mark_slots.size, len(self._marking.members))) if kept is None else kept
        sleeps = iter(np.split(kept, np.cumsum([mark.block.iterations for mark in self._marks])))

        def sleep() -> None:
            seconds = next(sleeps)
            comm.sleep(Lookup(seconds)[ITERATION if len(seconds) > 1 else 0, self._kinds])

        for block in whole.blocks:
            own = [statement for statement in block.statements if statement.group in groups]
            mixed = len(own) < len(block.statements)
            if not mixed and not self._breaks.isdisjoint(own):
                part.begin(1)
                sleep()
            part.begin(block.iterations if own else 1)
            for statement in own:
                if mixed and statement in self._breaks:
                    sleep()
                part.copy(statement, whole.amounts[statement.index], group=groups[statement.group])
        part.begin(1)
        sleep()
        return part.finished()

    @cached_property
    def _mark_slots(self) -> Ints:
        return np.concatenate([mark.slot(np.arange(mark.block.iterations)) for mark in self._marks])

    def measured(self, compiler: Compiler, batch: Batch, protocol: Protocol) -> Generator[None, None, Schedule | None]:
        """Times the nodes, and gives the leaders' schedule; None if they deadlock, or depend on the waits."""
        nodes, slots, samples = self.nodes, self._mark_slots, self._marking.members[:, 0]
        if not (compiled := compiler(nodes)).whole:
            return None
        own_ranks = self.node_hosts == self.node_hosts[samples, None]
        runs: list[tuple[Floats, Floats]] = []

        def watch(graph: Graph, ends: Floats) -> None:
            marks = graph.shape.vertices.key.searchsorted(message_keys(samples, slots[:, None], nodes.slots))
            runs.append((ends[marks], (ends[graph.shape.exits] * own_ranks).max(axis=1)))

        # In a pipeline the last wait is often too short to catch up in, as that for a short last segment is.
        idle, overlaps = list(nodes.amounts), self._whole.strands > 1
        brief = overlaps and self._marks[-2].block.iterations == 1
        for mark in self._marks[: -2 if brief else -1]:
            idle[mark.index + 1] = _IDLE
        for amounts in (nodes.amounts, idle):
            batch.add(compiled, amounts, lambda _: None, protocol, watch)
        yield
        (marks, busy), (idle_marks, idle_end) = runs
        order, kept = slots.argsort(), np.empty_like(marks)
        kept[order] = np.diff(marks[order], axis=0, prepend=0).clip(0)
        # What the other ranks do after their leader, without and with its waits.
        tail, least_tail = busy - marks[-1], idle_end - idle_marks[-1]
        kept[-1] += np.minimum(tail, least_tail).clip(0)
        # Steps that overlap the leader's messages hide what those waits save them, but for the tail.
        saved = tail - least_tail if overlaps else busy - (idle_end - _IDLE * (slots.size - 1))
        return self.leaders(kept) if (saved <= _BEHIND * busy).all() else None


def find_levels(schedule: Schedule, platform: Platform, hosts: Ints) -> TwoLevels | None:
    """None unless most of a large schedule's messages stay within nodes that are alike, and share no link."""
    if schedule.ranks < LARGE:
        return None
    groups = dict.fromkeys(statement.group for statement in schedule.statements())
    inner = {group for group in groups if _is_inner(group, hosts)}
    within = [statement for statement in schedule.statements() if statement.group in inner]
    if not within or any(statement.strand or statement.kind == Kind.COMPUTE for statement in within):
        return None
    leading = np.zeros(schedule.ranks, bool)
    for group in groups.keys() - inner:
        leading[group.members] = True
    leaders, (used, node) = np.flatnonzero(leading), distinct(hosts)
    if (np.bincount(node[leaders], minlength=used.size) != 1).any() or count_messages(schedule) < _FEW:
        return None
    marks = _link_marks(platform, used)
    if marks is None:
        return None
    # Nodes are alike if the ranks at the same places on them have the same ranks in the same groups.
    order, place = stable_order(node), np.empty_like(node)
    place[order] = run_positions(node[order])
    marks[node[leaders]] += mix(place[leaders])
    for number, group in enumerate(group for group in groups if group in inner):
        ranks = mix(place[group.members] * schedule.ranks + np.arange(group.members.shape[1]))
        np.add.at(marks, node[group.members[:, 0]], mix(ranks.sum(axis=1) + np.uint64(number)))
    kinds, kind = np.unique(marks[node[leaders]], return_inverse=True)
    return TwoLevels(schedule, hosts, inner, leaders, kind) if _LEAST_ALIKE * kinds.size <= used.size else None


def _is_inner(group: Group, hosts: Ints) -> bool:
    members = group.members
    ends_alike = members.shape[1] > 1 and hosts[members[0, 0]] == hosts[members[0, -1]]
    return bool(ends_alike and (hosts[members] == hosts[members[:, :1]]).all())


def _link_marks(platform: Platform, nodes: Ints) -> Hashes | None:
    """A mark of each node's route to itself; None if that shares a link with another node's, or with the way there."""
    first = nodes * platform.domains_per_host
    own, onward = (domain_paths(platform, first, to) for to in (first, np.roll(first, 1)))
    links = distinct(own.link * nodes.size + own.owner)[0] // nodes.size
    if (np.diff(links) == 0).any() or np.isin(links, onward.link).any():
        return None
    marks = mix(own.latency) + mix(mix(own.cap))
    np.add.at(marks, own.owner, mix(mix(mix(own.load))))
    return marks


def _among(group: Group, ranks: Ints) -> Group:
    """Those of its communicators that lie among the sorted `ranks`, numbered as in that list."""
    return Group(ranks.searchsorted(group.members[np.isin(group.members[:, 0], ranks)]))
