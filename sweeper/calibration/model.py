"""How the values of a fit become a platform's protocol and links."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from simcore.network import Protocol, with_settings
from simcore.network.protocol import FactorTable
from sweeper.calibration.curve import Curve, Overheads, Segment, by_size
from sweeper.calibration.expectations import EXCHANGE_FACTORS, MEMORY_COSTS, RISES, TIERS, Expectations

Values = Mapping[str, float]

_KERNEL_LATENCY = 6e-6  # A faster network bypasses the kernel, and so has no socket buffers.


class Model(Expectations):
    def links(self, values: Values, layout: tuple[float, float] = (np.inf, np.inf)) -> dict[str, float]:
        """The keys outside the protocol, as far as a job of this many nodes and ranks per node can tell them apart."""
        (nodes, ranks_per_node), node, keys = layout, self.wires[1], {}
        if "taper" in values and nodes > self.keys["nodes_per_switch"]:
            keys["taper"] = values["taper"]
        # The links between switches are as wide as all of a node's cards.
        if values.get("cards", 1) > 1 and nodes > 1 and (ranks_per_node > 1 or self.keys.get("topology") != "crossbar"):
            keys["cards"] = values["cards"]
        if "memory_bandwidth" in values and ranks_per_node > 1:
            # A rank's port carries one message's rate, so the ranks cannot fill more, even with acknowledgements.
            streams = min(values["memory_bandwidth"], 2 * ranks_per_node * values["sockets"])
            keys["memory_bandwidth"] = streams * node.bandwidth
            if values["sockets"] > 1:
                keys["sockets"] = values["sockets"]
                keys["inter_socket_latency"] = values["inter_socket_latency"] * node.latency
                keys["inter_socket_bandwidth"] = min(values["inter_socket_bandwidth"], streams) * node.bandwidth
        return keys

    def link_keys(self, values: Values) -> dict[str, float | None]:
        """All keys outside the protocol, as the fitted platform has them."""
        gap = values.get("message_gap")
        return {**self.links(values), **({} if gap is None else {"message_rate": 1 / gap if gap else None})}

    def protocol(self, values: Values) -> Protocol:
        (eager, detached), (between, within) = _thresholds(values), self.curves(values)
        fields: dict[str, Any] = {
            key: by_size((size, values[key + tier]) for tier, size in TIERS.items())
            for key in (*MEMORY_COSTS, "exchange_per_byte")
        }
        fields |= {key: values[key] for key in (*EXCHANGE_FACTORS, "call_overhead")}
        fields |= {"eager_threshold": eager, "detached_threshold": detached}
        if "intra_node_eager_threshold" in values:
            fields["intra_node_eager_threshold"] = int(values["intra_node_eager_threshold"])
        if between and between.latency >= _KERNEL_LATENCY:
            fields["socket_buffer"] = int(values["socket_buffer"])
        # Only messages that wait for a handshake take turns.
        exchange = fields["exchange_per_byte"]
        sizes = sorted({0, eager - 1, *TIERS.values()})
        fields["exchange_per_byte"] = by_size((size, float(exchange(size + 1)) * (size + 1 >= eager)) for size in sizes)
        if "message_gap" in values:
            fields["card_bytes"] = values["message_gap"] * self.keys["bandwidth"]
        if between:
            overheads = Overheads(values["send_overhead"], values["recv_overhead"], values.get("eager_copy", 0.0))
            on_card = fields.get("card_bytes", self.base.protocol.card_bytes) / self.wires[0].bandwidth
            fields |= between.overhead_tables(overheads, detached)
            fields |= between.transfer_tables(self.wires[0], overheads, detached, on_card)
        protocol = replace(self.base.protocol, **fields)
        return replace(protocol, **self._within_fields(within, protocol))

    def curves(self, values: Values) -> tuple[Curve | None, Curve | None]:
        """The one-way times between nodes and within one; None where the base's times are kept."""
        between = _between_curve(values) if "latency" in values else self.between
        return between, _within_curve(values) if "intra_node_latency" in values else self.within

    def with_fitted_links(self, values: Values, keep_network: bool) -> "Model":
        """A model of the same times whose links have the fitted latency and bandwidth, so its factors start at 1.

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
        old, detached = self.base.protocol, new.intra_node_eager_threshold or new.detached_threshold
        overheads = Overheads(float(new.send_overhead(0)), float(new.recv_overhead(0)))
        if not curve:
            # Overheads that were fitted between nodes must not slow the messages within one.
            before, paid = float(old.send_overhead(0) + old.recv_overhead(0)), overheads.send + overheads.recv
            share = float(np.clip(before / paid, 1e-3, 1)) if paid else 1.0
            return {
                "intra_node_latency_factor": old.intra_node_latency_factor or old.latency_factor,
                "intra_node_bandwidth_factor": old.intra_node_bandwidth_factor or old.bandwidth_factor,
                "intra_node_overhead_factor": old.intra_node_overhead_factor or FactorTable(default=share),
            }
        tables = curve.transfer_tables(self.wires[1], overheads, detached, within=True)
        return tables | {"intra_node_overhead_factor": by_size(curve.overhead_shares(overheads, detached))}


def _thresholds(values: Values) -> tuple[int, int]:
    """The eager one and the detached one."""
    return int(values["eager_threshold"]), int(min(values["eager_threshold"], values["detached_threshold"]))


def _between_curve(values: Values) -> Curve:
    (eager, detached), per_byte, segments = _thresholds(values), values["per_byte"], []
    for first in sorted({0, detached, eager, *RISES.values()}):
        latency = values["latency"] + sum(values[name] for name, size in RISES.items() if size <= first)
        slope = per_byte + sum(values[name] / size for name, size in RISES.items() if size > first)
        if first < eager:
            latency += values["send_overhead"] + values["recv_overhead"]
            slope += 2 * values["eager_copy"]
        else:
            latency += values["rendezvous"]
        segments.append(Segment(first, latency, slope))
    return Curve(tuple(segments), 1 / per_byte)


def _within_curve(values: Values) -> Curve:
    """An eager message is copied twice, and a larger one once, after a handshake."""
    latency, per_byte = values["intra_node_latency"], values["intra_node_per_byte"]
    eager, rise, segments = int(values["intra_node_eager_threshold"]), values["intra_node_rise"], []
    for first in sorted({0, 256, eager}):
        fixed = latency + rise * (first >= 256) + values["intra_node_rendezvous"] * (first >= eager)
        slope = per_byte + rise / 256 * (first < 256) + values["intra_node_eager_copy"] * (first < eager)
        segments.append(Segment(first, fixed, slope))
    return Curve(tuple(segments), 1 / per_byte)
