"""A platform in words."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from simcore.network.links import Links
from simcore.network.platform import Platform
from simcore.network.protocol import FactorTable, OverheadTable, Protocol
from simcore.units import format_bandwidth, format_rate, format_size, format_speed, format_time

_MAX_KINDS = 8


def describe(platform: Platform) -> dict[str, dict[str, str]]:
    """Sections of labelled values: the hosts, the kinds of links, and the protocol by its keys."""
    return {
        "platform": {
            "name": platform.name,
            "topology": platform.network.summary,
            "hosts": f"{len(platform.hosts):,} ({_span(platform.hosts[0], platform.hosts[-1])})",
            "cores": _span(str(platform.cores.min()), str(platform.cores.max())),
            "speed": _span(format_speed(platform.speed.min()), format_speed(platform.speed.max())) + " per core",
            **_node(platform),
        },
        "links": _link_kinds(platform.links),
        "protocol": _protocol(platform.protocol),
    }


def _node(platform: Platform) -> dict[str, str]:
    """Only what differs from a node with one socket and one card."""
    if not platform.nodes:
        return {}
    spec, card_bytes = platform.nodes.spec, platform.protocol.card_bytes
    lines = {"sockets": f"{spec.sockets}, ranks {spec.binding}"} if spec.sockets > 1 else {}
    lines |= {"cards": f"{spec.cards}, {spec.card_use}"} if spec.cards > 1 else {}
    return lines | ({"message_rate": f"{format_rate(spec.card_bandwidth / card_bytes)} per card"} if card_bytes else {})


def _span(first: str, last: str) -> str:
    return first if first == last else f"{first} to {last}"


def _link_kinds(links: Links) -> dict[str, str]:
    # Like links lie in runs, so only the first of each run is looked at.
    changes = (np.diff(links.bandwidth) != 0) | (np.diff(links.latency) != 0) | np.diff(links.shared)
    starts = changes.nonzero()[0] + 1
    kinds: Counter[str] = Counter()
    for link, count in zip(starts.tolist(), np.diff(starts, append=len(links)).tolist(), strict=True):
        sharing = "shared" if links.shared[link] else "per flow"
        kinds[f"{format_bandwidth(links.bandwidth[link])} {sharing}, {format_time(links.latency[link])}"] += count
    shown = dict(kinds.most_common(_MAX_KINDS))
    if len(kinds) > len(shown):
        shown["of other kinds"] = kinds.total() - sum(shown.values())
    return {kind: f"{count:,}" for kind, count in shown.items()}


def _factors(table: FactorTable, shown: Callable[[float], str] = "{:g}".format) -> str:
    steps = [f"{shown(factor)} above {format_size(int(size))}" for size, factor in table.rows]
    return ", ".join(steps if table.rows and table.rows[0][0] == 0 else [shown(table.default), *steps])


def _refinements(protocol: Protocol) -> dict[str, str]:
    """The settings that few platforms but fitted ones have, where they are on."""
    factors = ("intra_node_latency_factor", "intra_node_bandwidth_factor", "intra_node_overhead_factor")
    costs = ("latency_per_byte", "intra_node_latency_per_byte", "exchange_per_byte", "page_fault_per_byte")
    lines = {key: _factors(table) for key in factors if (table := getattr(protocol, key))}
    lines |= {key: _factors(table, format_time) for key in costs if (table := getattr(protocol, key))}
    lines |= {
        key: f"{value:g}" for key in ("reducing_exchange_factor", "duplex_factor") if (value := getattr(protocol, key))
    }
    if (within := protocol.intra_node_eager_threshold) is not None:
        lines["intra_node_eager_threshold"] = format_size(within)
    if protocol.socket_buffer:
        lines["socket_buffer"] = format_size(protocol.socket_buffer)
    return lines | ({"call_overhead": format_time(protocol.call_overhead)} if protocol.call_overhead else {})


def _overheads(table: OverheadTable) -> str:
    steps = [
        format_time(fixed)
        + (f" + {format_time(per_byte)}/B" if per_byte else "")
        + (f" above {format_size(int(size))}" if row else "")
        for row, (size, fixed, per_byte) in enumerate(table.rows)
    ]
    return ", ".join(steps) or "0s"


def _protocol(protocol: Protocol) -> dict[str, str]:
    return {
        "eager_threshold": format_size(protocol.eager_threshold),
        "detached_threshold": format_size(protocol.detached_threshold),
        "latency_factor": _factors(protocol.latency_factor),
        "bandwidth_factor": _factors(protocol.bandwidth_factor),
        "send_overhead": _overheads(protocol.send_overhead),
        "isend_overhead": _overheads(protocol.isend_overhead),
        "recv_overhead": _overheads(protocol.recv_overhead),
        "reduce_per_byte": _factors(protocol.reduce_per_byte, format_time),
        "copy_per_byte": _factors(protocol.copy_per_byte, format_time),
        **_refinements(protocol),
        "cross_traffic": f"{protocol.cross_traffic:g}",
        "tcp_gamma": format_size(int(protocol.tcp_gamma)),
        "weight_s": f"{protocol.weight_s:g}",
        "simulate_computation": str(protocol.simulate_computation).lower(),
    }
