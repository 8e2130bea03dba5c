"""Reading a SimGrid platform file."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from simcore.errors import InputError
from simcore.network.links import LinkSpec
from simcore.network.platform import Network, Platform
from simcore.network.settings import parse_settings, protocol_fields
from simcore.network.simgrid.catalog import Catalog, Extent
from simcore.network.simgrid.clusters import ClusterReader, radical
from simcore.network.simgrid.config import override, read_config
from simcore.network.simgrid.document import Element, parse_document
from simcore.network.simgrid.members import Members
from simcore.network.simgrid.schema import check_schema
from simcore.network.simgrid.zones import ClusterZone, Zone, ZonedPlatform, ZoneNetwork, ZoneOutline, without_links
from simcore.network.topologies.flat import Flat


def parse_platform_xml(content: str | bytes, name: str, settings: Mapping[str, Any] | None = None) -> Platform:
    """The platform in a SimGrid file's content, with some dotted `settings` changed. `name` is for messages."""
    root = parse_document(content, name)
    check_schema(root)
    settings = dict(settings or {})
    try:
        values = parse_settings(settings)
        override(root, values)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    config = read_config(prop for child in root.children if child.tag == "config" for prop in child.children)
    tops = [child for child in root.children if child.tag in ("zone", "cluster")]
    if len(tops) != 1:
        raise root.error(f"it must hold one <zone> or <cluster>, not {len(tops)}; put everything inside one zone")
    reader = _Reader(config.loopback)
    top = reader.read(tops[0], depth=0)
    catalog = reader.catalog
    if not catalog.hosts:
        raise root.error("the platform has no hosts; declare a <host> or a <cluster>")
    points, cores, speed = catalog.host_columns()
    network: Network = ZoneNetwork(top, points, _summary(root))
    # A lone cluster routes itself, without the cost of the zones around it.
    while isinstance(top, Zone) and len(top.starts) == len(top.children) == 1:
        top = top.children[0]
    if isinstance(top, ClusterZone):
        network = top.cluster
    protocol = replace(config.protocol, **protocol_fields(values))
    links = catalog.links.build()
    warnings, zones = (*config.warnings, *reader.warnings), tuple(reader.zones)
    return ZonedPlatform(
        name, catalog.hosts, cores, speed, links, protocol, network, settings, content, warnings, zones=zones
    )


def _summary(root: Element) -> str:
    kinds = Counter(
        f"{element.text('routing')} zone" if element.tag == "zone" else f"{element.text('topology', 'FLAT')} cluster"
        for element in root.walk()
        if element.tag in ("zone", "cluster")
    )
    return ", ".join(f"{count} {kind}{'s' if count > 1 else ''}" for kind, count in kinds.items())


class _Reader:
    def __init__(self, loopback: LinkSpec) -> None:
        self.catalog = Catalog()
        self.zones: list[ZoneOutline] = []
        self.warnings: list[str] = []
        self._loopback_spec = loopback
        self._clusters = ClusterReader(self.catalog.links)

    @cached_property
    def _loopback(self) -> int:
        return self.catalog.add_link("__loopback__", self._loopback_spec)

    def read(self, element: Element, depth: int) -> Zone | ClusterZone:
        first = len(self.catalog.points)
        with element.blamed():
            zone, gateway = (self._zone if element.tag == "zone" else self._cluster)(element, depth)
            points = range(first, len(self.catalog.points))
            self.catalog.add_zone(element.text("id"), Extent(points, depth, first if len(points) == 1 else gateway))
        return zone

    def _cluster(self, element: Element, depth: int) -> tuple[Zone | ClusterZone, int | None]:
        cluster = self._clusters.read(element)
        first = len(self.catalog.hosts)
        points = self.catalog.add_hosts(element, self.catalog.host_names(element, cluster.spec.numbers), depth)
        self.zones.append(ZoneOutline(element.text("id"), "", range(first, len(self.catalog.hosts)), ()))
        router = None
        if isinstance(cluster, Flat):
            usual = f"{element.text('prefix')}{element.text('id')}_router{element.text('suffix')}"
            router = self.catalog.add_points([element.text("router_id", "") or usual], depth).start
        return ClusterZone(points.start, cluster), router

    def _zone(self, element: Element, depth: int) -> tuple[Zone | ClusterZone, int | None]:
        members, first = Members(element, self.catalog, depth), len(self.catalog.hosts)
        for child in element.children:
            with child.blamed():
                self._declare(child, members)
        for child in element.children:
            with child.blamed():
                self._connect(child, members)
        self._outline(element, members, range(first, len(self.catalog.hosts)))
        routers = [child.text("id") for child in element.children if child.tag == "router"]
        zone = members.build(self._loopback if members.needs_loopback else 0)
        return zone, self.catalog.points[routers[0]] if len(routers) == 1 else None

    def _outline(self, element: Element, members: Members, hosts: range) -> None:
        names = [child.text("id") for child in element.children if child.tag == "host" and members.routing == "Cluster"]
        unlinked = tuple(name for name in names if members.point_member(name) not in members.host_links)
        self.zones.append(ZoneOutline(element.text("id"), members.routing, hosts, unlinked))
        # SimGrid routes past such a host's missing links. With no other way out, the missing route is the error.
        if unlinked and len(members.starts) > 1 and (members.host_links or members.depth):
            missing = without_links(element.text("id"), unlinked)
            self.warnings.append(f"{element.where}: {missing}. Until then, as in SimGrid, no link of its own slows it")

    def _declare(self, element: Element, members: Members) -> None:
        if element.tag in ("cabinet", "backbone", "host_link") and members.routing != "Cluster":
            raise InputError('this belongs in a zone with routing="Cluster"')
        match element.tag:
            case "zone" | "cluster":
                members.add_child(element.text("id"), self.read(element, members.depth + 1))
            case "host":
                members.starts += self.catalog.add_hosts(element, [element.text("id")], members.depth)
            case "router":
                members.starts += self.catalog.add_points([element.text("id")], members.depth)
            case "cabinet":
                self._cabinet(element, members)
            case "link":
                self._link(element)
            case "backbone":
                if members.backbone:
                    raise InputError("a zone has one backbone at most; remove one")
                members.backbone = self._link(element)

    def _connect(self, element: Element, members: Members) -> None:
        match element.tag:
            case "route" | "zoneRoute" | "bypassRoute":
                members.add_route(element)
            case "bypassZoneRoute":
                members.add_zone_bypass(element)
            case "host_link":
                links = self.catalog.link(element.text("up")), self.catalog.link(element.text("down"))
                if members.host_links.setdefault(members.point_member(element.text("id")), links) is not links:
                    raise InputError("this host already has its links; remove one <host_link>")

    def _link(self, element: Element) -> int:
        policy = element.choice("sharing_policy", ["SHARED", "FATPIPE", "SPLITDUPLEX", "FULLDUPLEX"])
        bandwidth, latency = element.positive("bandwidth", "bandwidth"), element.quantity("latency", "time", "0")
        spec = LinkSpec(bandwidth, latency, shared=policy != "FATPIPE", duplex="DUPLEX" in policy)
        return self.catalog.add_link(element.text("id"), spec)

    def _cabinet(self, element: Element, members: Members) -> None:
        names = self.catalog.host_names(element, radical(element))
        spec = LinkSpec(element.positive("bw", "bandwidth"), element.quantity("lat", "time"), duplex=True)
        first = self.catalog.links.add(len(names), spec, partial(_cabinet_link_name, names)).first
        for host in range(len(names)):
            members.host_links[len(members.starts) + host] = (first + 2 * host, first + 2 * host + 1)
        members.starts += self.catalog.add_hosts(element, names, members.depth)


def _cabinet_link_name(hosts: list[str], host: int) -> str:
    return f"link_{hosts[host]}"
