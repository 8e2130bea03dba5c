"""The values that a fit may change, what it expects of them, and how they become a platform's protocol and links.

Nearly every parameter is a time, or a time per byte, so that a collective's time is close to linear in them.
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from simcore import simulate
from simcore.engine import Cost
from simcore.network import Platform, Protocol, with_settings
from simcore.network.description import DEFAULT_MEMORY_STREAMS
from simcore.network.protocol import FactorTable
from simcore.network.settings import TOPOLOGY_KEYS, parse_settings
from sweeper.calibration.curve import Curve, Overheads, Segment, Wire, by_size

Values = Mapping[str, float]

_KIB, _MIB = 1 << 10, 1 << 20
# Without ping-pong, latency may grow up to each of these sizes, as packets, copies and pipelines fill.
_RISES = {"rise_to_256B": 256, "rise_to_8KiB": 8 * _KIB, "rise_to_256KiB": 256 * _KIB}
# The cost of a byte may change at about the size of a core's cache, and again at that of a socket's.
_TIERS = {"": 0, "_above_1MiB": _MIB, "_above_16MiB": 16 * _MIB}
# Orders of magnitude: memory at 10 GB/s, and a microsecond for a page.
_MEMORY_COSTS = {"reduce_per_byte": 1e-10, "copy_per_byte": 1e-10, "page_fault_per_byte": 1e-6 / 4096}
_TIERED_COSTS = (*_MEMORY_COSTS, "exchange_per_byte")
_EAGER_THRESHOLDS = tuple(256 << power for power in range(11))
_EXCHANGE_FACTORS = ("reducing_exchange_factor", "duplex_factor")
_QUEUEING = 2  # Messages that are on the wire for this many latencies queue there, and leave one after another.
_STREAMS = (*(2 ** (power / 4) for power in range(25)), 1024)  # The last is more than a node has ranks.
_TAPERS = (1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 10, 12, 14, 16, 24, 32)


class Parameter(NamedTuple):
    """A value that is expected within a factor of e^`spread` of `typical`."""

    setting: str  # The key of the platform file that it goes into.
    typical: float
    unit: str = ""  # The parameter of which `typical` is a multiple, if any.
    spread: float = 1.0
    optional: bool = False  # It is 0 unless the data shows otherwise; `typical` is then only its scale.
    positive: bool = False  # It cannot be 0.


class Choice(NamedTuple):
    """A setting that is searched, because times jump with it or the network must be routed again."""

    expected: float
    options: tuple[float, ...]  # ascending
    stride: int  # A wide search tries every `stride`-th option.
    slows: Cost | None = None  # for a setting of the links


@dataclass(frozen=True, eq=False)
class Model:
    """`between` and `within` come from ping-pong. A missing curve is fitted to the collectives, if any depend on it."""

    base: Platform
    between: Curve | None = None
    within: Curve | None = None
    gap: float | None = None  # what a small message was measured to cost its sender
    bandwidth: float | None = None  # of a stream
    crosses_nodes: bool = False  # Whether any cell has several nodes.
    shares_nodes: bool = False  # Whether any cell has several ranks on a node.
    largest: float = np.inf  # size of a cell

    @cached_property
    def wires(self) -> list[Wire]:
        """Between two hosts, and within one. The bandwidth is simulated, as windows and acknowledgements lower it."""
        neutral = {"bandwidth_factor": 1, "latency_per_byte": 0}
        keys = {prefix + key: value for key, value in neutral.items() for prefix in ("", "intra_node_")}
        bare, size, wires = with_settings(self.base, {"protocol": keys}), 1 << 40, []
        for pair in ([bare.hosts[0], bare.hosts[:2][-1]], [bare.hosts[0]] * 2):
            (seconds,) = simulate(bare, "bcast", "openmpi.basic_linear", pair, [size])
            wires.append(Wire(self.base.route(*pair).latency, size / float(seconds)))
        return wires

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """A parameter comes after the one that is its unit."""
        (network, node), old = self.wires, self.base.protocol
        paid = float(old.send_overhead(0) + old.recv_overhead(0))
        latency = network.latency * float(old.latency_factor(1)) + paid
        bandwidth = self.bandwidth or network.bandwidth * float(old.bandwidth_factor(np.inf))
        found: dict[str, Parameter] = {}
        if self.between:
            latency, bandwidth = self.between.latency, self.between.bandwidth
        elif latency and bandwidth and (self.crosses_nodes or self.bandwidth):
            found |= {
                "latency": Parameter("latency", latency, spread=4, positive=True),
                "per_byte": Parameter("bandwidth", 1 / bandwidth, spread=0.02 if self.bandwidth else 4, positive=True),
                "rendezvous": Parameter("latency_factor", 2, "latency"),
                "eager_copy": Parameter("send_overhead", 1, "per_byte", optional=True),
                **dict.fromkeys(_RISES, Parameter("latency_per_byte", 1, "latency", 2, optional=True)),
            }
        if self.shares_nodes and not self.within:
            found |= {
                "intra_node_latency": Parameter("intra_node_latency", node.latency + paid, positive=True),
                "intra_node_per_byte": Parameter("intra_node_bandwidth", 1 / node.bandwidth, positive=True),
                "intra_node_rendezvous": Parameter("intra_node_latency_factor", 1, "intra_node_latency"),
            }
        scale, unit = (1.0, "latency") if "latency" in found else (latency, "")
        sender = (self.gap, "", 0.5) if self.gap else (0.2 * scale, unit, 1.0)
        found["send_overhead"] = Parameter("send_overhead", *sender)
        found["recv_overhead"] = Parameter("recv_overhead", 1, "send_overhead")
        found["call_overhead"] = Parameter("call_overhead", scale, unit, optional=True)
        for key, cost in _MEMORY_COSTS.items():
            found |= self._tiers(Parameter(key, cost, optional=True))
        # Where the two messages of an exchange take turns, it costs one more transfer.
        scale, unit = (1.0, "per_byte") if "per_byte" in found else (1 / bandwidth, "")
        found |= self._tiers(Parameter("exchange_per_byte", scale, unit, optional=True))
        for key in _EXCHANGE_FACTORS:
            known = getattr(old, key)
            found[key] = Parameter(key, known or 1, optional=not known)
        return found

    def _tiers(self, guess: Parameter) -> dict[str, Parameter]:
        """A parameter for each tier of a cost per byte. The `guess` serves where the base has no such cost."""
        key, found, below = guess.setting, {}, ""
        table = getattr(self.base.protocol, key)
        for tier, size in _TIERS.items():
            known = float(table(size + 1))
            if below and known == table(size) and (size > _MIB or key in _MEMORY_COSTS or size >= self.largest):
                found[key + tier] = Parameter(key, 1, below, 0.7)
            else:
                found[key + tier] = Parameter(key, known) if known else guess
            below = key + tier
        return found

    @cached_property
    def _keys(self) -> Mapping[str, Any]:
        return parse_settings(self.base.settings)

    @cached_property
    def choices(self) -> dict[str, Choice]:
        """`memory_bandwidth` is searched as the number of messages that the memory carries at their full rate."""
        curve = self.between or self.within
        eager = (curve and curve.eager_threshold) or self.base.protocol.detached_threshold
        switches = [size for size in curve.switches if size >= _EAGER_THRESHOLDS[0]] if curve else []
        limits = tuple(sorted({*switches, *_EAGER_THRESHOLDS}))
        found = {"eager_threshold": Choice(eager or 1, limits, 1)}
        if self.base.xml is None:
            keys = self._keys
            if self.shares_nodes:
                memory = keys.get("memory_bandwidth")
                streams = memory / self.wires[1].bandwidth if memory else DEFAULT_MEMORY_STREAMS
                found["memory_bandwidth"] = Choice(streams, _STREAMS, 4, Cost.INTRA_NODE_TRANSFER)
            if self.crosses_nodes and "taper" in TOPOLOGY_KEYS[keys["topology"]]:
                found["taper"] = Choice(keys.get("taper", 1.0), _TAPERS, 4, Cost.TRANSFER)
        return found

    def start(self) -> dict[str, float]:
        """The expected values, from which a fit starts."""
        values: dict[str, float] = {}
        for name, parameter in self.parameters.items():
            values[name] = 0.0 if parameter.optional else parameter.typical * values.get(parameter.unit, 1.0)
        return values | {name: choice.expected for name, choice in self.choices.items()}

    def links(self, values: Values, layout: tuple[float, float] = (np.inf, np.inf)) -> dict[str, float]:
        """The keys outside the protocol, as far as a job of this many nodes and ranks per node can tell them apart."""
        nodes, ranks_per_node = layout
        keys = {"taper": values["taper"]} if "taper" in values and nodes > self._keys["nodes_per_switch"] else {}
        if (streams := values.get("memory_bandwidth")) and ranks_per_node > 1:
            # A rank's port carries one message's rate, so the ranks cannot fill more, even with acknowledgements.
            keys["memory_bandwidth"] = min(streams, 2 * ranks_per_node) * self.wires[1].bandwidth
        return keys

    def protocol(self, values: Values) -> Protocol:
        eager, (between, within) = int(values["eager_threshold"]), self.curves(values)
        detached = min(eager, self._queueing_size)
        fields: dict[str, Any] = {
            key: by_size((size, values[key + tier]) for tier, size in _TIERS.items()) for key in _TIERED_COSTS
        }
        fields |= {"eager_threshold": eager, "detached_threshold": detached, "call_overhead": values["call_overhead"]}
        fields |= {key: values[key] for key in _EXCHANGE_FACTORS}
        # Only messages that wait for a handshake take turns.
        exchange = fields["exchange_per_byte"]
        sizes = sorted({0, eager - 1, *_TIERS.values()})
        fields["exchange_per_byte"] = by_size((size, float(exchange(size + 1)) * (size + 1 >= eager)) for size in sizes)
        if between:
            overheads = Overheads(values["send_overhead"], values["recv_overhead"], values.get("eager_copy", 0.0))
            fields |= between.overhead_tables(overheads, detached)
            fields |= between.transfer_tables(self.wires[0], overheads, detached)
        protocol = replace(self.base.protocol, **fields)
        return replace(protocol, **self._within_fields(within, protocol))

    @cached_property
    def _queueing_size(self) -> int:
        """Detached sends share a link and end together, so a pipeline's segments from this size on must not be."""
        if not self.between:
            return sys.maxsize
        return 1 << int(_QUEUEING * self.between.latency * self.between.bandwidth).bit_length()

    def curves(self, values: Values) -> tuple[Curve | None, Curve | None]:
        """The one-way times between nodes and within one; None where the base's times are kept."""
        between, within, eager = self.between, self.within, int(values["eager_threshold"])
        if "latency" in values:
            between = _between_curve(values, eager)
        if "intra_node_latency" in values:
            latency, per_byte = values["intra_node_latency"], values["intra_node_per_byte"]
            handshake = Segment(eager, latency + values["intra_node_rendezvous"], per_byte)
            within = Curve((Segment(0, latency, per_byte), handshake), 1 / per_byte)
        return between, within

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
        old, detached = self.base.protocol, new.detached_threshold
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
        tables = curve.transfer_tables(self.wires[1], overheads, detached, "intra_node_")
        return tables | {"intra_node_overhead_factor": by_size(curve.overhead_shares(overheads, detached))}


def _between_curve(values: Values, eager: int) -> Curve:
    per_byte, segments = values["per_byte"], []
    for first in sorted({0, eager, *_RISES.values()}):
        latency = values["latency"] + sum(values[name] for name, size in _RISES.items() if size <= first)
        slope = per_byte + sum(values[name] / size for name, size in _RISES.items() if size > first)
        if first < eager:
            latency += values["send_overhead"] + values["recv_overhead"]
            slope += 2 * values["eager_copy"]
        else:
            latency += values["rendezvous"]
        segments.append(Segment(first, latency, slope))
    return Curve(tuple(segments), 1 / per_byte)
