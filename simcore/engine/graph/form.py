"""The dependency graph: steps and messages, who waits for whom, and what each costs. The solver reads only this."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from simcore.arrays import Bools, Floats, Ints, distinct, ranges


@dataclass(frozen=True, eq=False)
class Paths:
    """Path p loads the next `hops[p]` entries of `link`. A path without links always flows at its cap."""

    latency: Floats
    cap: Floats
    penalty: Floats
    most_delay: Floats  # the most seconds that sharing can add to a byte
    hops: Ints
    link: Ints
    load: Floats  # the fraction of the link that one byte per second fills

    @cached_property
    def first(self) -> Ints:
        ends: Ints = self.hops.cumsum()
        return ends - self.hops

    @cached_property
    def links(self) -> int:
        return int(self.link.max(initial=-1)) + 1

    @property
    def owner(self) -> Ints:
        return np.arange(self.hops.size).repeat(self.hops)

    def take(self, paths: Ints) -> "Paths":
        hops = self.hops[paths]
        entries = ranges(self.first[paths], hops)
        latency, cap, penalty, delay = (c[paths] for c in (self.latency, self.cap, self.penalty, self.most_delay))
        return Paths(latency, cap, penalty, delay, hops, self.link[entries], self.load[entries])

    def with_entries(self, keep: Bools) -> "Paths":
        hops = np.bincount(self.owner[keep], minlength=self.hops.size)
        return replace(self, hops=hops, link=self.link[keep], load=self.load[keep])

    def renumbered(self) -> "Paths":
        return replace(self, link=distinct(self.link)[1])

    @staticmethod
    def join(parts: Sequence["Paths"]) -> "Paths":
        return Paths(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Paths)))


ENTRY, MAIN, ARRIVAL, WAITANY, EXIT = 0, 1, 2, 3, -1
_ROLES = 4
_TRAIN = 8


@dataclass(frozen=True, eq=False)
class VertexColumns:
    key: Ints
    path: Ints
    pool: Ints  # p > 0: a completion that ends the next waitany of pool p; -p: such a waitany; else 0
    awaits: Ints  # the slot whose window brings its last edge
    serves: Ints  # the slot whose window brings its last dependant


@dataclass(frozen=True, eq=False)
class EdgeColumns:
    """Sorted by `src`. A step's first edge is the one to its next step, which is the next vertex."""

    src: Ints
    dst: Ints
    serial: Bools  # its lag is a receive overhead: those into one vertex are paid one after another
    program: Bools  # from one step of a strand to its next


@dataclass(frozen=True, eq=False)
class Shape:
    """Who waits for whom. Lanes whose messages follow the same protocols share one."""

    vertices: VertexColumns
    edges: EdgeColumns
    exits: Ints  # the vertex at which each strand leaves the window
    unfinished: Ints  # those exits whose strand goes on
    end_slot: int
    ranks: int  # before folding

    def __len__(self) -> int:
        return self.vertices.key.size

    @cached_property
    def degree(self) -> Ints:
        return np.bincount(self.edges.src, minlength=len(self))

    @cached_property
    def in_degree(self) -> Ints:
        """The edges into each vertex, plus one if it also waits for a later window or for its pool."""
        held = (self.vertices.awaits >= self.end_slot) | (self.vertices.pool < 0)
        return np.bincount(self.edges.dst, minlength=len(self)) + held

    @cached_property
    def leads(self) -> Bools:
        """The steps that have a next one."""
        leads = np.zeros(len(self), bool)
        leads[self.edges.src[self.edges.program]] = True
        return leads

    @cached_property
    def has_pools(self) -> bool:
        return bool(self.vertices.pool.any())


@dataclass(frozen=True, eq=False)
class Graph:
    """An edge arrives `lag` after its source has ended, and a vertex is ready once all its edges have arrived.

    It then waits `delay`, moves `work` along its path and ends.
    """

    shape: Shape
    paths: Paths
    delay: Floats
    work: Floats  # 0 if it shares no link
    lag: Floats | None  # None if all are 0

    def __len__(self) -> int:
        return self.delay.size

    @property
    def lags(self) -> Floats:
        return np.zeros(self.shape.edges.src.size) if self.lag is None else self.lag

    @property
    def in_train(self) -> Bools:
        """The messages that a step posts one after another, along with many others."""
        in_train, src, dst = np.zeros(len(self), bool), self.shape.edges.src, self.shape.edges.dst
        if self.lag is not None:
            follows = (src[1:] == src[:-1]) & (self.lag[1:] > self.lag[:-1]) & (self.shape.degree > _TRAIN)[src[1:]]
            in_train[dst[1:][follows]] = True
        return in_train


def step_keys(strand: Ints, slot: Ints | int, slots: int, role: int = MAIN) -> Ints:
    """A key names a vertex across windows, and sorts each strand's steps next to each other, in order.

    `slots` is the schedule's count. All slots past it, such as NEVER, are one.
    """
    keys: Ints = strand * (2 * _ROLES * (slots + 2)) + (np.minimum(slot, slots + 1) * _ROLES + role)
    return keys


def message_keys(strand: Ints, slot: Ints, slots: int, role: int = MAIN) -> Ints:
    return step_keys(strand, slot, slots, role + _ROLES * (slots + 2))


def split_keys(keys: Ints, slots: int) -> tuple[Ints, Ints]:
    """The strand and the slot of each key."""
    side, slot = np.divmod(keys // _ROLES, slots + 2)
    return side // 2, slot
