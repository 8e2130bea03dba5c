"""The `<cluster>` element."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from math import prod

from simcore.errors import InputError
from simcore.network.links import LinkBuilder, LinkSpec
from simcore.network.platform import MAX_HOSTS
from simcore.network.simgrid.document import Element, integer
from simcore.network.topologies.cluster import MAX_LEVELS, Cluster, ClusterSpec
from simcore.network.topologies.dragonfly import ChassisDragonfly, ChassisShape
from simcore.network.topologies.fat_tree import FatTree, Level, SimGridCounters
from simcore.network.topologies.flat import Flat
from simcore.network.topologies.torus import Torus


def radical(element: Element, wanted: int | None = None) -> Sequence[int]:
    """The numbers in the hosts' names: all of them, or the first `wanted`."""
    runs = []
    with element.blamed("radical"):
        for part in element.text("radical").split(","):
            first, dash, last = part.partition("-")
            runs.append(range(integer(first), integer(last if dash else first) + 1))
    listed = sum(map(len, runs))
    count = listed if wanted is None else wanted
    if count > MAX_HOSTS:
        raise element.error(f"{count:,} hosts exceed the limit of {MAX_HOSTS:,}")
    if listed < count:
        raise element.error(f"topo_parameters needs {count:,} hosts, but radical lists {listed:,}; extend radical")
    return runs[0][:count] if len(runs) == 1 else list(islice(chain(*runs), count))


class ClusterReader:
    """Builds the clusters of one file, whose links SimGrid numbers on from one cluster to the next."""

    def __init__(self, links: LinkBuilder) -> None:
        self._links = links
        self._fat_trees = SimGridCounters()
        self._dragonfly_serial = 0

    def read(self, element: Element) -> Cluster:
        readers = {"FLAT": self._flat, "TORUS": self._torus, "FAT_TREE": self._fat_tree, "DRAGONFLY": self._dragonfly}
        with element.blamed():
            return readers[element.choice("topology", list(readers))](element)

    def _flat(self, element: Element) -> Cluster:
        shared = element.choice("bb_sharing_policy", ["SHARED", "FATPIPE"]) == "SHARED"
        return Flat(_spec(element), self._links, _optional_link(element, "bb_bw", "bb_lat", shared))

    def _torus(self, element: Element) -> Cluster:
        match _parameters(element):
            case [dimensions]:
                return Torus(_spec(element, prod(dimensions)), self._links, dimensions, simgrid=True)
        raise _wrong_parameters(element, "the length of each dimension, such as 4,4,8")

    def _fat_tree(self, element: Element) -> Cluster:
        match _parameters(element):
            case [[height], children, parents, cables] if height == len(children) == len(parents) == len(cables):
                levels = [Level(*level) for level in zip(children, parents, cables, strict=True)]
                before = self._fat_trees
                tree = FatTree(_spec(element, prod(children)), self._links, levels, before)
                self._fat_trees = replace(
                    before, hosts=before.hosts + tree.size, cables=before.cables + tree.cable_count
                )
                return tree
        raise _wrong_parameters(element, "levels;children;parents;cables with a count per level, such as 2;4,4;1,2;1,2")

    def _dragonfly(self, element: Element) -> Cluster:
        match _parameters(element):
            case [[groups, blue], [chassis, black], [routers, green], [nodes]]:
                if groups > routers:
                    raise InputError(
                        f"a dragonfly of {groups} groups needs at least as many routers per chassis, not {routers}"
                    )
                spec = _spec(element, groups * chassis * routers * nodes)
                shape = ChassisShape(groups, blue, chassis, black, routers, green, nodes)
                dragonfly = ChassisDragonfly(spec, self._links, shape, self._dragonfly_serial)
                self._dragonfly_serial = dragonfly.next_serial
                return dragonfly
        raise _wrong_parameters(element, "groups,links;chassis,links;routers,links;nodes, such as 3,4;4,3;5,1;2")


def _parameters(element: Element) -> list[list[int]]:
    with element.blamed("topo_parameters"):
        parts = [part.split(",") for part in element.text("topo_parameters").split(";")]
        if any(len(part) > MAX_LEVELS for part in parts):
            raise InputError(f"more than {MAX_LEVELS} levels or dimensions, which is the limit")
        return [[integer(number, least=1) for number in part] for part in parts]


def _wrong_parameters(element: Element, form: str) -> InputError:
    return InputError(f"topo_parameters={element.text('topo_parameters')!r} should be {form}")


def _spec(element: Element, hosts: int | None = None) -> ClusterSpec:
    # SimGrid accepts FATPIPE here, but builds shared links.
    policy = element.choice("sharing_policy", ["SPLITDUPLEX", "FULLDUPLEX", "SHARED", "FATPIPE"])
    limiter = element.quantity("limiter_link", "bandwidth", "0")
    return ClusterSpec(
        element.text("id"),
        radical(element, hosts),
        LinkSpec(element.positive("bw", "bandwidth"), element.quantity("lat", "time"), duplex="DUPLEX" in policy),
        _optional_link(element, "loopback_bw", "loopback_lat", shared=False),
        LinkSpec(limiter, 0.0) if limiter else None,
    )


def _optional_link(element: Element, bandwidth: str, latency: str, shared: bool) -> LinkSpec | None:
    link = LinkSpec(element.quantity(bandwidth, "bandwidth", "0"), element.quantity(latency, "time", "0"), shared)
    if link.latency and not link.bandwidth:
        raise element.error(f"{latency} without {bandwidth} makes a link that carries nothing; add {bandwidth}")
    return link if link.bandwidth else None
