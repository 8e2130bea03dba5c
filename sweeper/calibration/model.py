"""How a set of fitted values becomes a platform's protocol and links."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from simcore.network import Platform, Protocol, with_settings
from simcore.network.description import DEFAULT_MEMORY_STREAMS
from simcore.network.protocol import FactorTable
from simcore.network.settings import TOPOLOGY_KEYS, parse_settings
from sweeper.calibration import parameters
from sweeper.calibration.curve import Curve, Segment
from sweeper.calibration.parameters import BENDS, TIERED, TIERS, Choice, Parameter
from sweeper.calibration.protocol_tables import (
    Overheads,
    Wire,
    by_size,
    overhead_share,
    overhead_tables,
    transfer_tables,
    wires,
)

Values = Mapping[str, float]

_EAGER_THRESHOLDS = tuple(256 << power for power in range(11))
_STREAMS = (*(2 ** (power / 4) for power in range(25)), 1024)  # The last is more than a node has ranks.
_TAPERS = (1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 10, 12, 14, 16, 24, 32)


@dataclass(frozen=True, eq=False)
class Model:
    """`between` and `within` come from ping-pong. Without one, its curve is fitted if there are cells to show it."""

    base: Platform
    between: Curve | None = None
    within: Curve | None = None
    gap: float | None = None  # what a small message costs its sender
    bandwidth: float | None = None  # of a stream
    crosses_nodes: bool = False  # Whether any cell does.
    shares_nodes: bool = False

    @cached_property
    def wires(self) -> tuple[Wire, Wire]:
        return wires(self.base)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """Each follows the one that it is like."""
        (network, node), old = self.wires, self.base.protocol
        paid = float(old.send_overhead(0) + old.recv_overhead(0))
        latency: float | None = network.latency * float(old.latency_factor(1)) + paid
        bandwidth: float | None = self.bandwidth or network.bandwidth * float(old.bandwidth_factor(np.inf))
        found: dict[str, Parameter] = {}
        if self.between:
            latency, bandwidth = self.between.latency, self.between.bandwidth
        elif latency and bandwidth and (self.crosses_nodes or self.bandwidth):
            found |= parameters.between_nodes(latency, bandwidth, bool(self.bandwidth))
            latency = bandwidth = None
        if self.shares_nodes and not self.within:
            found |= parameters.within_node(node.latency + paid, node.bandwidth)
        return found | parameters.overheads(latency, self.gap) | parameters.per_byte_costs(old, bandwidth)

    @cached_property
    def choices(self) -> dict[str, Choice]:
        """Memory is searched as the number of messages that it carries at their full rate."""
        curve = self.between or self.within
        eager = (curve and curve.eager_threshold) or self.base.protocol.detached_threshold
        switches = [size for size in curve.switches if size >= _EAGER_THRESHOLDS[0]] if curve else []
        limits = tuple(sorted({*switches, *_EAGER_THRESHOLDS}))
        found = {"eager_threshold": Choice(eager or 1, limits, 1, ("rendezvous", "eager_copy"))}
        if self.base.xml is None:
            keys = parse_settings(self.base.settings)
            if self.shares_nodes:
                memory = keys.get("memory_bandwidth")
                streams = memory / self.wires[1].bandwidth if memory else DEFAULT_MEMORY_STREAMS
                found["memory_bandwidth"] = Choice(streams, _STREAMS, 4, ("intra_node_per_byte",))
            if self.crosses_nodes and "taper" in TOPOLOGY_KEYS[keys["topology"]]:
                found["taper"] = Choice(keys.get("taper", 1.0), _TAPERS, 4, ("per_byte",))
        return found

    def start(self) -> dict[str, float]:
        """The values that hold where no collective says otherwise."""
        values: dict[str, float] = {}
        for name, parameter in self.parameters.items():
            values[name] = 0.0 if parameter.off else parameter.typical * values.get(parameter.like, 1.0)
        return values | {name: choice.expected for name, choice in self.choices.items()}

    def links(self, values: Values) -> dict[str, float]:
        """The keys outside the protocol."""
        keys = {"taper": values["taper"]} if "taper" in values else {}
        if streams := values.get("memory_bandwidth"):
            keys["memory_bandwidth"] = streams * self.wires[1].bandwidth
        return keys

    def protocol(self, values: Values) -> Protocol:
        eager, (between, within) = int(values["eager_threshold"]), self.curves(values)
        fields: dict[str, Any] = {
            key: by_size((size, values[key + tier]) for tier, size in TIERS.items()) for key in TIERED
        }
        fields |= {"eager_threshold": eager, "detached_threshold": eager, "call_overhead": values["call_overhead"]}
        if between:
            overheads = Overheads(values["send_overhead"], values["recv_overhead"], values.get("eager_copy", 0.0))
            fields |= overhead_tables(between, overheads, eager)
            fields |= transfer_tables(between, self.wires[0], overheads, eager)
        protocol = replace(self.base.protocol, **fields)
        return replace(protocol, **self._within_fields(within, protocol))

    def curves(self, values: Values) -> tuple[Curve | None, Curve | None]:
        """The one-way times between nodes and within one; None where the base's own stay."""
        between, within, eager = self.between, self.within, int(values["eager_threshold"])
        if "latency" in values:
            between = _between_curve(values, eager)
        if "intra_node_latency" in values:
            latency, per_byte = values["intra_node_latency"], values["intra_node_per_byte"]
            handshake = Segment(eager, latency + values["intra_node_rendezvous"], per_byte)
            within = Curve((Segment(0, latency, per_byte), handshake), 1 / per_byte)
        return between, within

    def with_fitted_links(self, values: Values, keep_network: bool) -> "Model":
        """The same times from links that have the fitted latency and bandwidth, so that the factors start at 1.

        `keep_network` leaves the links between nodes alone, because in a user's topology their ratios matter.
        """
        protocol, (between, within) = self.protocol(values), self.curves(values)
        keys: dict[str, str] = {}
        if between and not keep_network:
            latency = self.wires[0].latency * protocol.latency_factor.default
            keys |= {"latency": f"{latency / 2:.4g}s", "bandwidth": f"{between.bandwidth:.4g}B/s"}
        if within and protocol.intra_node_latency_factor and self.base.xml is None:
            latency = self.wires[1].latency * protocol.intra_node_latency_factor.default
            keys |= {"intra_node_latency": f"{latency:.4g}s", "intra_node_bandwidth": f"{within.bandwidth:.4g}B/s"}
        return replace(self, base=with_settings(self.base, keys))

    def _within_fields(self, curve: Curve | None, new: Protocol) -> dict[str, Any]:
        old, eager = self.base.protocol, new.eager_threshold
        overheads = Overheads(float(new.send_overhead(0)), float(new.recv_overhead(0)))
        if not curve:
            # What was learnt about the network must not slow messages that never reach it.
            before, paid = float(old.send_overhead(0) + old.recv_overhead(0)), overheads.send + overheads.recv
            share = float(np.clip(before / paid, 1e-3, 1)) if paid else 1.0
            return {
                "intra_node_latency_factor": old.intra_node_latency_factor or old.latency_factor,
                "intra_node_bandwidth_factor": old.intra_node_bandwidth_factor or old.bandwidth_factor,
                "intra_node_overhead_factor": old.intra_node_overhead_factor or FactorTable(default=share),
            }
        shares = by_size((max(s.first - 1, 0), overhead_share(s, overheads)) for s in curve.segments if s.first < eager)
        tables = transfer_tables(curve, self.wires[1], overheads, eager, "intra_node_")
        return tables | {"intra_node_overhead_factor": shares}


def _between_curve(values: Values, eager: int) -> Curve:
    per_byte, segments = values["per_byte"], []
    for first in sorted({0, eager, *BENDS.values()}):
        latency = values["latency"] + sum(values[name] for name, size in BENDS.items() if size <= first)
        slope = per_byte + sum(values[name] / size for name, size in BENDS.items() if size > first)
        if first < eager:
            latency += values["send_overhead"] + values["recv_overhead"]
            slope += 2 * values["eager_copy"]
        else:
            latency += values["rendezvous"]
        segments.append(Segment(first, latency, slope))
    return Curve(tuple(segments), 1 / per_byte)
