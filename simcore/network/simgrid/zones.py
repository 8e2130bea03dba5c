"""Routes through nested zones, for many pairs at once.

Points are numbered in the order of the file, so every zone holds one run of them. Python loops run over zones.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from simcore.arrays import Bools, Ints
from simcore.errors import InputError
from simcore.network.links import NO_ROUTE
from simcore.network.platform import Platform
from simcore.network.simgrid.routing import RouteTable, Routing
from simcore.network.topologies.cluster import Cluster
from simcore.network.topologies.flat import Flat

# Some of a call's pairs, by position, and their links.
Piece = tuple[Ints, Ints]

_SHOWN = 8
_JOINING = "give it Full, Floyd or Dijkstra routing, and declare"


@dataclass(frozen=True)
class ClusterZone:
    """A `<cluster>`. The router of a flat one is the point after its hosts."""

    first: int
    cluster: Cluster

    def routes(self, src: Ints, dst: Ints) -> Ints:
        route = self.cluster.routes_with_router if isinstance(self.cluster, Flat) else self.cluster.routes
        return route(src - self.first, dst - self.first)


@dataclass(frozen=True)
class ZoneBypass:
    src: range  # points
    dst: range
    src_depth: int
    dst_depth: int
    exit: int
    entry: int
    links: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Zone:
    starts: Ints  # each member's first point
    children: Mapping[int, "Zone | ClusterZone"]  # the members that are zones
    nested: Bools  # per member, whether it is a zone
    depths: Ints  # per point of the platform up to this zone's last, the depth of its own zone
    routing: Routing
    loopback: int  # the route from a point to itself where none is declared, or 0
    bypasses: RouteTable
    zone_bypasses: Sequence[ZoneBypass]

    def routes(self, src: Ints, dst: Ints) -> Ints:
        source, target = self._member(src), self._member(dst)
        inside = (source == target) & self.nested[source]
        pieces = self._in_children(inside.nonzero()[0], src, dst, source)
        pairs = (~inside).nonzero()[0]
        if self.bypasses.count:
            routes = self.bypasses.find(source[pairs], target[pairs])
            pieces.append((pairs[routes >= 0], self.bypasses.hops(routes[routes >= 0])))
            pairs = pairs[routes < 0]
        if self.zone_bypasses:
            chosen = self._choose_bypass(src[pairs], dst[pairs])
            for index in np.unique(chosen[chosen >= 0]).tolist():
                some = pairs[chosen == index]
                pieces.append((some, self._bypass(self.zone_bypasses[index], src[some], dst[some])))
            pairs = pairs[chosen < 0]
        if len(pairs):
            pieces.append((pairs, self._across(src[pairs], dst[pairs], source[pairs], target[pairs])))
        return _assemble(pieces, len(src))

    def _member(self, points: Ints) -> Ints:
        return self.starts.searchsorted(points, side="right") - 1

    def _in_children(self, pairs: Ints, src: Ints, dst: Ints, member: Ints) -> list[Piece]:
        if not len(pairs):
            return []
        pairs = pairs[member[pairs].argsort(kind="stable")]
        groups = np.split(pairs, np.diff(member[pairs]).nonzero()[0] + 1)
        return [(group, self.children[member[group[0]]].routes(src[group], dst[group])) for group in groups]

    def _within(self, src: Ints, dst: Ints) -> Ints:
        return _assemble(self._in_children((src != dst).nonzero()[0], src, dst, self._member(src)), len(src))

    def _across(self, src: Ints, dst: Ints, source: Ints, target: Ints) -> Ints:
        exits, hops, entries = self.routing.cross(source, target, self._within)
        undeclared = exits < 0
        if self.loopback:
            hops[0, undeclared & (src == dst)] = self.loopback
        if not self.children:
            return hops
        # Between two points SimGrid takes a missing route as empty, but between zones it stops.
        hops[0, undeclared & (self.nested[source] | self.nested[target])] = NO_ROUTE
        before = self._within(src, np.where(undeclared, src, exits))
        return np.concatenate([before, hops, self._within(np.where(undeclared, dst, entries), dst)])

    def _choose_bypass(self, src: Ints, dst: Ints) -> Ints:
        """Per pair, the bypass whose zones enclose its ends most closely, or -1."""
        chosen, best = np.full_like(src, -1), np.full(len(src), np.iinfo(np.int64).max)
        for index, bypass in enumerate(self.zone_bypasses):
            applies = (src >= bypass.src.start) & (src < bypass.src.stop)
            applies &= (dst >= bypass.dst.start) & (dst < bypass.dst.stop)
            above_src, above_dst = self.depths[src] - bypass.src_depth, self.depths[dst] - bypass.dst_depth
            # By the end that is farther from its zone, then by the nearer; the source's zone breaks a tie.
            order = (np.maximum(above_src, above_dst) << 32) + (np.minimum(above_src, above_dst) << 16) + above_src
            applies &= order < best
            chosen[applies], best[applies] = index, order[applies]
        return chosen

    def _bypass(self, bypass: ZoneBypass, src: Ints, dst: Ints) -> Ints:
        # Unlike on other routes, an end that is the gateway adds its route to itself.
        before = self.routes(src, np.full_like(src, bypass.exit))
        links = np.array(bypass.links, dtype=np.int64)[:, None].repeat(len(src), axis=1)
        return np.concatenate([before, links, self.routes(np.full_like(dst, bypass.entry), dst)])


@dataclass(frozen=True, eq=False)
class ZoneNetwork:
    root: Zone | ClusterZone
    points: Ints  # of the hosts
    summary: str
    complete = False

    def routes(self, src: Ints, dst: Ints) -> Ints:
        hops = self.root.routes(self.points[src], self.points[dst])
        used = np.asarray(hops.any(axis=1))
        used[0] |= not used.any()
        return hops if used.all() else hops[used]


def _assemble(pieces: Sequence[Piece], count: int) -> Ints:
    hops = np.zeros((max((len(links) for _, links in pieces), default=0), count), dtype=np.int64)
    for pairs, links in pieces:
        hops[: len(links), pairs] = links
    return hops


@dataclass(frozen=True)
class ZoneOutline:
    name: str
    routing: str
    hosts: range  # at any depth
    unlinked: tuple[str, ...]  # the hosts of a Cluster zone that no <host_link> names


@dataclass(frozen=True, eq=False)
class ZonedPlatform(Platform):
    """Says what its SimGrid file lacks where two hosts have no route."""

    zones: tuple[ZoneOutline, ...] = field(default=(), repr=False)  # each before the zones that hold it

    def no_route(self, src: str, dst: str) -> InputError:
        if not (cause := self._cause(src, dst)):
            return super().no_route(src, dst)
        return InputError(f"{self.name} has no route from {src!r} to {dst!r}: {cause}")

    def _cause(self, src: str, dst: str) -> str | None:
        ends = self.host_indices([src, dst]).tolist()
        for zone in self.zones:
            inside = [end in zone.hosts for end in ends]
            if zone.routing == "None" and (all(inside) or (any(inside) and len(zone.hosts) > 1)):
                return f'the zone {zone.name!r} has routing="None"; {_JOINING} its routes'
            if not all(inside):
                continue
            if zone.routing != "Cluster":
                return None
            if src in zone.unlinked and dst in zone.unlinked:
                return without_links(zone.name, tuple(dict.fromkeys((src, dst, *zone.unlinked))))
            return f"the Cluster zone {zone.name!r} joins only hosts and routers; {_JOINING} a <zoneRoute>"
        return None


def without_links(zone: str, hosts: tuple[str, ...]) -> str:
    names = ", ".join(map(repr, hosts[:_SHOWN]))
    if len(hosts) > _SHOWN:
        names += f" and {len(hosts) - _SHOWN:,} more"
    return f"the Cluster zone {zone!r} has no <host_link> for {names}; give each one that names its up and down <link>"
