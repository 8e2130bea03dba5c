"""Finds ranks and links that behave alike, so that one of each class can stand for the rest.

Colour refinement gives the coarsest partition in which all ranks of a class post the same operations to peers of
the same classes, over links of the same classes, and all links of a class carry the same mix of messages.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simcore.arrays import Array, Hashes, Ints, distinct, mix
from simcore.network import Platform
from simcore.schedule import Kind, Value
from simcore.schedule.expand import Expansion
from simcore.schedule.lazy import Lazy, evaluate, varies_by_rank
from simcore.schedule.operations import Operations


@dataclass(frozen=True, eq=False)
class Symmetry:
    rank: Ints  # for each rank, the lowest of its class
    link: Ints  # for each link of the platform that is used, the number of its class
    link_copies: Ints  # by that number, how many links a class has

    @cached_property
    def rank_copies(self) -> Ints:
        """For each rank, how many its class has."""
        return np.bincount(self.rank)[self.rank]


class Partition:
    """Classes of 0..n-1, each named by its lowest member."""

    def __init__(self, names: Ints) -> None:
        self.names = names

    def split(self, marks: Hashes) -> bool:
        """Separates the members of a class whose marks differ, and says whether there were any."""
        if np.array_equal(marks, marks[self.names]):
            return False
        index = np.arange(marks.size)
        _, classes = np.unique(marks + mix(self.names), return_inverse=True)
        lowest = np.empty(marks.size, np.int64)
        lowest[classes[::-1]] = index[::-1]
        self.names = lowest[classes]
        return True

    @property
    def has_singleton(self) -> bool:
        return bool((np.bincount(self.names) == 1).any())


class _UsedLinks(Partition):
    """Classes of the links met so far, so that a small job costs no more on a large platform."""

    def __init__(self, platform: Platform) -> None:
        super().__init__(np.zeros(1, np.int64))
        self._links = platform.links
        self._number = np.zeros(len(platform.links), np.int64)
        self._met = np.zeros(1, np.int64)

    def numbered(self, route: Ints) -> Ints:
        """The same route, by the links' numbers here. 0 is still no link."""
        ids = route[(self._number[route] == 0) & (route > 0)]
        if ids.size:
            ids = np.flatnonzero(np.bincount(ids))
            links, new = self._links, Partition(np.zeros(ids.size, np.int64))
            new.split(_marks(links.bandwidth[ids], links.latency[ids], links.shared[ids].astype(np.int64)))
            self._number[ids] = self.names.size + np.arange(ids.size)
            self.names = np.concatenate([self.names, new.names + self.names.size])
            self._met = np.concatenate([self._met, ids])
        return self._number[route]

    def symmetry(self, ranks: Ints) -> Symmetry:
        self._number[self._met] = self.names
        return Symmetry(ranks, self._number, np.bincount(self.names))


def amount_classes(expansion: Expansion, amounts: Sequence[Value]) -> Ints | None:
    """Classes of ranks with the same amounts throughout, or None if some rank is like no other.

    Ranks that exchange messages have classes of one size, so one class of a single rank means that nothing folds.
    """
    marks = np.zeros(expansion.schedule.ranks, np.uint64)
    for active in expansion.actives():
        statement = active.statement
        amount = amounts[statement.index]
        if statement.kind == Kind.COMPUTE:
            return None
        if varies_by_rank(amount):
            total = np.zeros(active.local.size, np.uint64)
            iterations = statement.block.iterations if isinstance(amount, Lazy) else 1
            stride = max(expansion.window // active.local.size, 1)
            for first in range(0, iterations, stride):
                i = np.arange(first, min(first + stride, iterations))[:, None]
                values = np.asarray(evaluate(amount, i, active.local), float)
                total += mix(values.view(np.uint64) + mix(statement.slot(i))).sum(axis=0)
            marks[statement.group.members[:, active.local]] += total
    ranks = Partition(np.zeros(marks.size, np.int64))
    ranks.split(marks)
    return None if ranks.has_singleton else ranks.names


def fold(expansion: Expansion, classes: Ints, platform: Platform, hosts: Ints, exchanges: bool) -> Symmetry | None:
    """Refines `classes` until every window of the schedule respects them. None if nothing folds.

    With `exchanges`, it also matters whether a rank's peer sends back to that same rank.
    """
    ranks, links = Partition(classes), _UsedLinks(platform)
    # A split in one window can upset an earlier one, so go round until a whole lap has changed nothing.
    last_split = None
    traffic = None
    for lap, table in _laps(expansion):
        if lap and last_split in (None, table.first_slot):
            break
        changed = ranks.split(_sums(table.rank, _marks(table.slot, table.until, table.partner), len(hosts)))
        if ranks.has_singleton:
            return None
        traffic = _Traffic(table, platform, hosts, links, traffic)
        if exchanges:
            traffic.mark_replies()
        changed |= traffic.refine(ranks, links)
        if ranks.has_singleton:
            return None
        if changed:
            last_split = table.first_slot
        if last_split in (None, 0) and table.end_slot == expansion.schedule.slots:
            break
    return links.symmetry(ranks.names)


def _laps(expansion: Expansion) -> Iterator[tuple[bool, Operations]]:
    again = False
    while True:
        for table in expansion.windows():
            yield again, table
        again = True


class _Traffic:
    """The pairs of ranks that exchange messages in one window, and the links that they load."""

    def __init__(
        self, table: Operations, platform: Platform, hosts: Ints, links: _UsedLinks, previous: "_Traffic | None"
    ) -> None:
        sends = table.sends
        self._ranks = ranks = table.ranks
        self.pairs, pair = distinct(table.rank[sends] * ranks + table.peer_rank[sends])
        self.marks = _sums(pair, _marks(table.slot[sends], table.partner[sends]), self.pairs.size)
        self.src, self.dst = np.divmod(self.pairs, ranks)
        self.marks += hosts[self.src] == hosts[self.dst]
        # Rings keep their pairs from one window to the next.
        if previous and np.array_equal(previous.pairs, self.pairs):
            self.routes: list[Ints] = previous.routes
            self.pair_route: Ints = previous.pair_route
            return
        count, domains = len(platform.hosts) * platform.domains_per_host, platform.domains(hosts)
        ends, self.pair_route = distinct(domains[self.src] * count + domains[self.dst])
        src, dst = np.divmod(ends, count)
        if platform.protocol.cross_traffic:
            src, dst = np.concatenate([src, dst]), np.concatenate([dst, src])
        hops = links.numbered(platform.routes(src, dst))
        self.routes = np.split(hops, 2 if platform.protocol.cross_traffic else 1, axis=1)

    def mark_replies(self) -> None:
        reverse = self.dst * self._ranks + self.src
        reply = self.pairs.searchsorted(reverse).clip(max=self.pairs.size - 1)
        self.marks += mix(self.marks[reply]) * (self.pairs[reply] == reverse)

    def refine(self, ranks: Partition, links: Partition) -> bool:
        changed = False
        while not ranks.has_singleton:
            link_marks = mix(links.names)
            link_marks[0] = 0
            route_marks = _marks(*(link_marks[route].sum(axis=0) for route in self.routes))
            rank_marks = mix(ranks.names)
            marks = mix(self.marks + rank_marks[self.src] + 3 * rank_marks[self.dst] + route_marks[self.pair_route])
            on_ranks = _sums(self.src, marks, ranks.names.size) + _sums(self.dst, mix(marks), ranks.names.size)
            on_routes = _sums(self.pair_route, marks, route_marks.size)
            on_links = np.zeros(links.names.size, np.uint64)
            for route in self.routes:
                np.add.at(on_links, route.ravel(), np.tile(on_routes, len(route)))
                on_links *= np.uint64(0x2545F4914F6CDD1D)
            on_links[0] = 0
            if not ranks.split(on_ranks) | links.split(on_links):
                break
            changed = True
        return changed


def _marks(*columns: Array) -> Hashes:
    marks = mix(columns[0])
    for column in columns[1:]:
        marks += column.view(np.uint64)
        marks = mix(marks)
    return marks


def _sums(index: Ints, marks: Hashes, size: int) -> Hashes:
    sums = np.zeros(size, np.uint64)
    np.add.at(sums, index, marks)
    return sums
