"""Building a platform from our own description: the keys of a platform YAML file."""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil, prod
from typing import Any

import numpy as np

from simcore.errors import InputError
from simcore.network.cabling import Cabling
from simcore.network.links import LinkBuilder, LinkSpec
from simcore.network.node import Nodes, NodeSpec
from simcore.network.platform import MAX_HOSTS, Platform
from simcore.network.protocol import NO_OVERHEAD, FactorTable, Protocol
from simcore.network.settings import SHAPE_KEYS, SLURM_KEYS, TOPOLOGY_KEYS, parse_settings, protocol_fields
from simcore.network.topologies.cluster import Cluster, ClusterSpec
from simcore.network.topologies.dragonfly import Dragonfly, DragonflyShape
from simcore.network.topologies.fabric import Fabric
from simcore.network.topologies.fat_tree import FatTree, Level
from simcore.network.topologies.flat import Flat
from simcore.network.topologies.torus import Torus

_DEFAULTS = {
    "cores": 1,
    "speed": 10e9,
    "intra_node_bandwidth": 10e9,
    "intra_node_latency": 200e-9,
    "sockets": 1,
    "inter_socket_latency": 0.0,
    "binding": "packed",
    "cards": 1,
    "card_use": "nearest",
    "backbone_latency": 0.0,
    "taper": 1.0,
    "pod_taper": 1.0,
    "local_cables": 1,
}
DEFAULT_MEMORY_STREAMS = 10
"""Without `memory_bandwidth`, a host carries this many messages at their full rate. See docs/platforms.md."""

_EXAMPLES = {
    "topology": "fat-tree",
    "nodes": "128",
    "bandwidth": "100Gbps",
    "latency": "500ns",
    "backbone_bandwidth": "400Gbps",
    "nodes_per_switch": "16",
    "switches_per_group": "8",
    "dimensions": "8x8x16",
}
_NEUTRAL = Protocol(FactorTable(), FactorTable(), eager_threshold=8192, cross_traffic=0.0, tcp_gamma=0.0)


class _Values(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        if key not in _DEFAULTS:
            raise InputError(f"the key {key} is missing; add a line such as `{key}: {_EXAMPLES[key]}`")
        return _DEFAULTS[key]


def build_platform(settings: Mapping[str, Any], name: str, cabling: Cabling | None = None) -> Platform:
    """The platform that these dotted keys describe, on the cables of a topology file or else on their `topology`."""
    values, links = _Values(parse_settings(settings)), LinkBuilder()
    if cabling:
        warnings = (*cabling.warnings, *_assumed_uplinks(values, cabling, name))
        cluster: Cluster = (fabric := _fabric(values, links, cabling))
        hosts, joined = list(cabling.hosts), fabric.joined
    else:
        _check_keys(values)
        cluster, warnings, joined = _BUILDERS[values["topology"]](values, links), (), None
        hosts = [f"n{node}" for node in range(values.get("nodes", cluster.size))]
    insides = Nodes(_node(values), cluster.size, values["topology"], links, bool(cabling and cabling.counted))
    card_bytes = values["bandwidth"] / values.get("message_rate", np.inf)
    return Platform(
        name=name,
        hosts=hosts,
        cores=np.full(len(hosts), values["cores"]),
        speed=np.full(len(hosts), values["speed"]),
        links=links.build(),
        protocol=_protocol(protocol_fields(values) | {"card_bytes": card_bytes}),
        network=cluster,
        settings=settings,
        warnings=warnings,
        nodes=insides,
        cabling=cabling,
        joined=joined,
    )


def _check_keys(values: _Values) -> None:
    topology = values["topology"]
    for key in values:
        owners = [owner for owner, keys in (TOPOLOGY_KEYS | {"Slurm topology": SLURM_KEYS}).items() if key in keys]
        if owners and topology not in owners:
            raise InputError(f"{key} belongs to a {' or '.join(owners)}, not a {topology}; remove it or set it to null")


def _protocol(fields: dict[str, Any]) -> Protocol:
    implied = {
        "isend_overhead": fields.get("send_overhead", NO_OVERHEAD),
        "detached_threshold": fields.get("eager_threshold", _NEUTRAL.eager_threshold),
    }
    return replace(_NEUTRAL, **(implied | fields))


def _node(values: _Values) -> NodeSpec:
    port = values["intra_node_bandwidth"]
    memory = values.get("memory_bandwidth", DEFAULT_MEMORY_STREAMS * port)
    # Without a limit of its own, the way out of a socket is as wide as all memory, and so never the bottleneck.
    inter_socket = LinkSpec(values.get("inter_socket_bandwidth", memory), values["inter_socket_latency"])
    sockets = values["sockets"], inter_socket, values["binding"]
    return NodeSpec(values["cores"], port, memory, *sockets, values["cards"], values["bandwidth"], values["card_use"])


def _cable(values: _Values, latency: float, scale: float = 1.0) -> LinkSpec:
    """Each card has a rail of its own through the network, and one link stands for that of every rail."""
    return LinkSpec(values["bandwidth"] * values["cards"] * scale, latency, duplex=True)


def _spec(values: _Values, slots: int) -> ClusterSpec:
    """The network has whole switches, so it may have more slots than the platform has nodes."""
    if slots > MAX_HOSTS:
        raise InputError(f"this {values['topology']} has room for {slots:,} nodes, over the limit of {MAX_HOSTS:,}")
    return ClusterSpec(
        values["topology"],
        range(slots),
        _cable(values, values["latency"]),
        LinkSpec(values["intra_node_bandwidth"], values["intra_node_latency"], shared=False),
    )


def _whole_cables(worth: float) -> tuple[int, float]:
    """A count of cables and a multiple of their bandwidth that together carry as much as `worth` cables."""
    count = max(1, int(worth + 1e-9))
    return count, worth / count


def _crossbar(values: _Values, links: LinkBuilder) -> Cluster:
    return Flat(_spec(values, values["nodes"]), links)


def _backbone(values: _Values, links: LinkBuilder) -> Cluster:
    backbone = LinkSpec(values["backbone_bandwidth"], values["backbone_latency"])
    return Flat(_spec(values, values["nodes"]), links, backbone)


def _fat_tree(values: _Values, links: LinkBuilder) -> Cluster:
    per_leaf = values["nodes_per_switch"]
    leaves = ceil(values["nodes"] / per_leaf)
    if "pod_taper" in values and "switches_per_pod" not in values:
        raise InputError("pod_taper needs a third level of switches; add switches_per_pod")
    per_pod = min(leaves, values.get("switches_per_pod", leaves))
    levels = [Level(per_leaf, 1)]
    if leaves > 1:
        uplinks, scale = _whole_cables(per_leaf / values["taper"])
        levels.append(Level(per_pod, uplinks, scale=scale))
        if leaves > per_pod:
            uplinks, pod_scale = _whole_cables(per_pod / values["pod_taper"])
            levels.append(Level(ceil(leaves / per_pod), uplinks, scale=scale * pod_scale))
    return FatTree(_spec(values, prod(level.children for level in levels)), links, levels)


def _torus(values: _Values, links: LinkBuilder) -> Cluster:
    slots = prod(values["dimensions"])
    if values.get("nodes", slots) > slots:
        raise InputError(f"nodes is {values['nodes']:,}, but dimensions gives only {slots:,}; remove nodes")
    injection = LinkSpec(values["injection_bandwidth"], 0.0, duplex=True) if "injection_bandwidth" in values else None
    return Torus(_spec(values, slots), links, values["dimensions"], injection=injection)


def _dragonfly(values: _Values, links: LinkBuilder) -> Cluster:
    per_switch, switches = values["nodes_per_switch"], values["switches_per_group"]
    groups = ceil(values["nodes"] / (per_switch * switches))
    spec = _spec(values, groups * switches * per_switch)
    cables, scale = _whole_cables(per_switch * switches / values["taper"] / max(1, groups - 1))
    latency = values.get("global_latency", values["latency"])
    shape = DragonflyShape(groups, switches, per_switch, values["local_cables"], cables)
    return Dragonfly(spec, links, shape, _cable(values, latency, scale))


def _fabric(values: _Values, links: LinkBuilder, cabling: Cabling) -> Fabric:
    """Adds to the values what the file says."""
    for key in values:
        if key in (SHAPE_KEYS | {"cards"} if cabling.counted else SHAPE_KEYS - set(SLURM_KEYS)):
            raise InputError(f"its topology file decides what {key} would; remove that key, or set it to null")
    if "taper" in values and "uplinks" in values:
        raise InputError("taper and uplinks both count the cables up from a leaf; keep one, and set the other to null")
    if not np.isnan(cabling.rates).any():
        values.setdefault("bandwidth", cabling.usual_rate)
    if missing := [key for key in ("bandwidth", "latency") if key not in values]:
        lines = " and ".join(f"`{key}: {_EXAMPLES[key]}`" for key in missing)
        raise InputError(
            f"a topology file does not say its cables' {' and '.join(missing)}; write a YAML file that names it in "
            f"`defaults`, with {lines}"
        )
    values["topology"] = "fabric"
    if not cabling.counted:
        cabling = cabling.with_uplinks(values["taper"], values["pod_taper"], values.get("uplinks"))
        return Fabric(_spec(values, len(cabling.hosts)), links, cabling.at_rate(_cable(values, 0).bandwidth), 1)
    if (cards := cabling.most_cards) > 1 and values["card_use"] == "striped":
        raise InputError("card_use: each card has a route of its own here, so write nearest or round-robin")
    values["cards"] = cards
    return Fabric(_spec(values, len(cabling.hosts)), links, cabling.at_rate(values["bandwidth"]), cards)


def _assumed_uplinks(values: _Values, cabling: Cabling, name: str) -> list[str]:
    if cabling.counted or values.keys() & {"taper", "uplinks"} or len(cabling.ends) == cabling.of_hosts.size:
        return []
    return [
        f"{name}: Slurm does not say how many cables lead up from a leaf switch, so each has as many as it has hosts. "
        "Give `uplinks` or `taper`."
    ]


_BUILDERS = {
    "crossbar": _crossbar,
    "backbone": _backbone,
    "fat-tree": _fat_tree,
    "torus": _torus,
    "dragonfly": _dragonfly,
}
