"""The ways in which a zone joins its members.

Members are numbered within their zone; hosts and routers, together "points", across the platform.
"""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simcore.arrays import Array, Ints
from simcore.network.links import NO_ROUTE

# Gives the links between pairs of gateways that lie in the same member, and none where they are the same point.
Within = Callable[[Ints, Ints], Ints]


class Crossing(NamedTuple):
    """For pairs of members: where each route leaves the one, its links (hops, pairs), where it enters the other."""

    exits: Ints
    hops: Ints
    entries: Ints


@dataclass(frozen=True)
class Declared:
    """One direction of a declared route."""

    src: int
    dst: int
    exit: int
    entry: int
    links: tuple[int, ...]


class RouteTable:
    """Declared routes in arrays. Route -1 stands for none: it has no links, and its gateways are -1."""

    def __init__(self, routes: Sequence[Declared], members: int) -> None:
        self.members = members
        self.count = len(routes)
        columns = [(route.src, route.dst, route.exit, route.entry, len(route.links)) for route in routes]
        self.src, self.dst, self.exit, self.entry, self.length = np.array([*columns, (-1, -1, -1, -1, 0)]).T.copy()
        self._offset = self.length.cumsum() - self.length
        self._links = np.array([*(link for route in routes for link in route.links), 0])
        keys = np.append((self.src * members + self.dst)[:-1], members * members)
        self._order = keys.argsort()
        self._keys = keys[self._order]

    def find(self, src: Ints, dst: Ints) -> Ints:
        keys = src * self.members + dst
        index = self._keys.searchsorted(keys)
        return np.where(self._keys[index] == keys, self._order[index], -1)

    def hops(self, routes: Ints) -> Ints:
        length = self.length[routes]
        step = np.arange(length.max(initial=1))[:, None]
        hops: Ints = self._links.take(self._offset[routes] + step, mode="clip") * (step < length)
        return hops


class Routing(ABC):
    @abstractmethod
    def cross(self, src: Ints, dst: Ints, within: Within) -> Crossing:
        """The routes between members. A gateway of -1 means that no route is declared."""


class Unrouted(Routing):
    def cross(self, src: Ints, dst: Ints, within: Within) -> Crossing:
        return Crossing(np.full_like(src, -1), np.full((1, len(src)), NO_ROUTE), np.full_like(src, -1))


class Full(Routing):
    """Routes only between the members for which one is declared."""

    def __init__(self, table: RouteTable) -> None:
        self._table = table

    def cross(self, src: Ints, dst: Ints, within: Within) -> Crossing:
        routes = self._table.find(src, dst)
        return Crossing(self._table.exit[routes], self._table.hops(routes), self._table.entry[routes])


class Star(Routing):
    """SimGrid's Cluster routing: the source's up link, the backbone and the target's down link, each once."""

    def __init__(self, up: Ints, backbone: int, down: Ints) -> None:
        self._up, self._backbone, self._down = up, backbone, down

    def cross(self, src: Ints, dst: Ints, within: Within) -> Crossing:
        up, down = self._up[src], self._down[dst]
        # The backbone comes with a host's links, so two routers have nothing between them.
        backbone = ((up != self._backbone) & (up + down > 0)) * self._backbone
        down = down * ((down != up) & (down != backbone))
        hops = np.array([up, backbone, down] if self._backbone else [up, down])
        return Crossing(np.full_like(src, -1), hops, np.full_like(src, -1))


class _ShortestPaths(Routing):
    """Chains of declared routes with the fewest links."""

    def __init__(self, table: RouteTable) -> None:
        self._table = table

    @abstractmethod
    def _last_routes(self, source: int) -> Ints:
        """Per member, the declared route by which the chain from `source` arrives, or -1."""

    def cross(self, src: Ints, dst: Ints, within: Within) -> Crossing:
        table = self._table
        pairs, inverse = np.unique(src * table.members + dst, return_inverse=True)
        src, at = np.divmod(pairs, table.members)
        sources, row = np.unique(src, return_inverse=True)
        trees = np.array([self._last_routes(source) for source in sources.tolist()])
        # Walk all chains at once, backwards from their targets.
        routes = np.where(src == at, table.find(src, at), trees[row, at])
        entries, exits = table.entry[routes], table.exit[routes]
        legs = [np.where((routes < 0) & (src != at), NO_ROUTE, table.hops(routes))]
        while True:
            at = np.where(routes < 0, src, table.src[routes])
            routes = np.where(at == src, -1, trees[row, at])
            going = routes >= 0
            if not going.any():
                return Crossing(exits[inverse], np.concatenate(legs[::-1]).take(inverse, axis=1), entries[inverse])
            legs += [within(np.where(going, table.entry[routes], exits), exits), table.hops(routes)]
            exits = np.where(going, table.exit[routes], exits)


class Floyd(_ShortestPaths):
    """Ties fall as in Floyd-Warshall with the members as pivots in order, replacing only on a strict gain."""

    MAX_MEMBERS = 4096

    @cached_property
    def _trees(self) -> Array:
        table = self._table
        routes = (table.src != table.dst).nonzero()[0]
        src, dst = table.src[routes], table.dst[routes]
        far = np.iinfo(np.int32).max // 2
        cost = np.full((table.members, table.members), far, dtype=np.int32)
        last = np.full_like(cost, -1)
        cost[src, dst], last[src, dst] = table.length[routes], routes
        # A member with one neighbour shortens no chain, and most hosts are such members.
        neighbours = ((last >= 0) | (last.T >= 0)).sum(axis=1)
        np.fill_diagonal(cost, 0)
        for pivot in (neighbours > 1).nonzero()[0]:
            rows = (cost[:, pivot] < far).nonzero()[0]
            known, through = cost[rows], cost[rows, pivot, None] + cost[pivot]
            last[rows] = np.where(through < known, last[pivot], last[rows])
            cost[rows] = np.minimum(through, known)
        return last

    def _last_routes(self, source: int) -> Ints:
        tree: Ints = self._trees[source]
        return tree


class Dijkstra(_ShortestPaths):
    """Ties go to the predecessor nearest the source, then to the one that the routes mention first."""

    MAX_MEMBERS = 16384

    def __init__(self, table: RouteTable) -> None:
        super().__init__(table)
        self._trees: dict[int, Ints] = {}
        self._mention: dict[int, int] = {}
        self._leaving: list[list[tuple[int, int, int]]] = [[] for _ in range(table.members)]
        columns = (column[:-1].tolist() for column in (table.src, table.dst, table.length))
        for route, (src, dst, length) in enumerate(zip(*columns, strict=True)):
            self._mention.setdefault(src, len(self._mention))
            self._mention.setdefault(dst, len(self._mention))
            self._leaving[src].append((route, dst, length))

    def _last_routes(self, source: int) -> Ints:
        if source not in self._trees:
            last, cost, queue = [-1] * self._table.members, {source: 0}, [(0, 0, source)]
            while queue:
                distance, _, member = heapq.heappop(queue)
                if distance > cost[member]:
                    continue
                for route, dst, length in self._leaving[member]:
                    if dst not in cost or distance + length < cost[dst]:
                        cost[dst], last[dst] = distance + length, route
                        heapq.heappush(queue, (cost[dst], self._mention[dst], dst))
            self._trees[source] = np.array(last, dtype=np.int32)
        return self._trees[source]
