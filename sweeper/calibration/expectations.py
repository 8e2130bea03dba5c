"""The values that a fit may change, and what it expects of them.

Nearly every parameter is a time, or a time per byte, so that a collective's time is close to linear in them.
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from simcore import simulate
from simcore.engine import Cost
from simcore.network import Platform, with_settings
from simcore.network.description import DEFAULT_MEMORY_STREAMS
from simcore.network.settings import TOPOLOGY_KEYS, parse_settings
from sweeper.calibration.curve import Curve, Wire

_KIB, _MIB = 1 << 10, 1 << 20
# Without ping-pong, latency may grow up to each of these sizes, as packets, copies and pipelines fill.
RISES = {"rise_to_256B": 256, "rise_to_8KiB": 8 * _KIB, "rise_to_256KiB": 256 * _KIB}
# The cost of a byte may change at about the size of a core's cache, and again at that of a socket's.
TIERS = {"": 0, "_above_1MiB": _MIB, "_above_16MiB": 16 * _MIB}
# Orders of magnitude: memory at 10 GB/s, and a microsecond for a page.
MEMORY_COSTS = {"reduce_per_byte": 1e-10, "copy_per_byte": 1e-10, "page_fault_per_byte": 1e-6 / 4096}
EXCHANGE_FACTORS = ("reducing_exchange_factor", "duplex_factor")
NO_LIMIT = float(sys.maxsize)

_TYPICAL_RISES = (0.25, 1.5, 3)  # in latencies
_THRESHOLDS = tuple(256 << power for power in range(11))
_SOCKET_BUFFER = 4 * _MIB  # Linux lets a socket's send buffer grow to this.
_QUEUEING = 2  # Messages that are on the wire for this many latencies queue there, and leave one after another.
_STREAMS = (*(2 ** (power / 4) for power in range(25)), 1024)  # The last is more than a node has ranks.
_TAPERS = (1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 10, 12, 14, 16, 24, 32)
_SOCKETS, _CARDS = (1, 2, 4, 8, 16, 32), (1, 2, 4, 8)
_FARTHER = (0, 0.5, 1, 2, 4, 8)  # Another socket is this many latencies of a message within one farther away.
_EXITS = (0.25, 0.5, 1, 2, 4, 8, 16, 1024)  # messages that leave a socket at their full rate
_TYPICAL_FARTHER, _TYPICAL_EXITS = 2, 2
_CAUTION = 4  # for a part of the model that stays off unless the data needs it
_WITHIN = (Cost.INTRA_NODE_LATENCY, Cost.INTRA_NODE_TRANSFER)


class Parameter(NamedTuple):
    """A value that is expected within a factor of e^`spread` of `typical`."""

    setting: str  # The key of the platform file that it goes into.
    typical: float
    unit: str = ""  # The parameter of which `typical` is a multiple, if any.
    spread: float = 1.5
    optional: bool = False  # It is 0 unless the data shows otherwise; `typical` is then only its scale.
    positive: bool = False  # It cannot be 0.
    # Its `spread` is in multiples of `typical`, not on a logarithmic scale. Far above that, it could explain a few
    # cells at the cost of all the sizes that were not measured.
    firm: bool = False


class Choice(NamedTuple):
    """A setting that is searched, because times jump with it or the network must be routed again."""

    expected: float
    options: tuple[float, ...]  # ascending
    stride: int = 1  # A wide search tries every `stride`-th option.
    slows: tuple[Cost, ...] = ()  # for a setting of the links
    caution: float = 1  # It takes this many times the usual evidence to leave the expected option.
    # Choices that do nothing under the first option. The second one is judged with the best of them.
    opens: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Expectations:
    """`between` and `within` come from ping-pong. A missing curve is fitted to the collectives, if any depend on it."""

    base: Platform
    between: Curve | None = None
    within: Curve | None = None
    gap: float | None = None  # what a small message was measured to cost its sender
    bandwidth: float | None = None  # of a stream
    layouts: frozenset[tuple[int, int]] = frozenset()  # the cells' nodes and ranks per node
    largest: float = np.inf  # size of a cell

    @cached_property
    def crosses_nodes(self) -> bool:
        return any(nodes > 1 for nodes, _ in self.layouts)

    @cached_property
    def most_per_node(self) -> int:
        return max((ranks for _, ranks in self.layouts), default=1)

    @cached_property
    def most_per_card(self) -> int:
        """Of the ranks on a node in a job that uses the network."""
        return max((ranks for nodes, ranks in self.layouts if nodes > 1), default=1)

    @cached_property
    def keys(self) -> Mapping[str, Any]:
        keys, cabling = parse_settings(self.base.settings), self.base.cabling
        if cabling and cabling.counted:
            return {"bandwidth": cabling.usual_rate, "cards": cabling.most_cards} | keys
        return keys

    @cached_property
    def wires(self) -> list[Wire]:
        """Between two hosts, and within one. The bandwidth is simulated, as windows and acknowledgements lower it."""
        neutral = {"bandwidth_factor": 1, "latency_per_byte": 0}
        keys = {prefix + key: value for key, value in neutral.items() for prefix in ("", "intra_node_")}
        # Two ranks of a node are neighbours on one socket, however few cores it has.
        together = {"sockets": 1, "memory_bandwidth": None} if self.keys.get("sockets", 1) > 1 else {}
        bare, size, wires = with_settings(self.base, {"protocol": keys} | together), 1 << 40, []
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
                "rendezvous": Parameter("latency_factor", 2, "latency", 1, firm=True),
                "eager_copy": Parameter("send_overhead", 1, "per_byte", optional=True, firm=True),
                **{
                    name: Parameter("latency_per_byte", typical, "latency", 1, optional=True, firm=True)
                    for name, typical in zip(RISES, _TYPICAL_RISES, strict=True)
                },
            }
        if self.most_per_node > 1 and not self.within:
            found |= {
                "intra_node_latency": Parameter("intra_node_latency", node.latency + paid, positive=True),
                "intra_node_per_byte": Parameter("intra_node_bandwidth", 1 / node.bandwidth, positive=True),
                "intra_node_rendezvous": Parameter("intra_node_latency_factor", 1, "intra_node_latency"),
                "intra_node_rise": Parameter("intra_node_bandwidth_factor", 1, "intra_node_latency", optional=True),
                "intra_node_eager_copy": Parameter(
                    "intra_node_bandwidth_factor", 1, "intra_node_per_byte", optional=True
                ),
            }
        scale, unit = (1.0, "latency") if "latency" in found else (latency, "")
        sender = (self.gap, "", 0.5) if self.gap else (0.2 * scale, unit, 0.7)
        found["send_overhead"] = Parameter("send_overhead", *sender)
        found["recv_overhead"] = Parameter("recv_overhead", 1, "send_overhead", 0.7)
        found["call_overhead"] = Parameter("call_overhead", scale, unit, optional=True)
        if self.base.nodes and self.most_per_card > 1:
            known = 1 / self.keys.get("message_rate", np.inf)
            guess = Parameter("message_rate", 0.05 * scale, unit, optional=True, firm=True)
            found["message_gap"] = Parameter("message_rate", known) if known else guess
        for key, cost in MEMORY_COSTS.items():
            found |= self._tiers(Parameter(key, cost, optional=True))
        # Where the two messages of an exchange take turns, it costs one more transfer.
        scale, unit = (1.0, "per_byte") if "per_byte" in found else (1 / bandwidth, "")
        found |= self._tiers(Parameter("exchange_per_byte", scale, unit, optional=True))
        for key in EXCHANGE_FACTORS:
            known = getattr(old, key)
            found[key] = Parameter(key, known or 1, optional=not known)
        return found

    def _tiers(self, guess: Parameter) -> dict[str, Parameter]:
        """A parameter for each tier of a cost per byte. The `guess` serves where the base has no such cost."""
        key, found, below = guess.setting, {}, ""
        table = getattr(self.base.protocol, key)
        for tier, size in TIERS.items():
            known = float(table(size + 1))
            if below and known == table(size) and (size > _MIB or key in MEMORY_COSTS or size >= self.largest):
                found[key + tier] = Parameter(key, 1, below, 0.4)
            else:
                found[key + tier] = Parameter(key, known, spread=1) if known else guess
            below = key + tier
        return found

    @cached_property
    def choices(self) -> dict[str, Choice]:
        """In the order of their search. Bandwidths and latencies are multiples of those of a message within a node."""
        return self._protocol_choices() | (self._link_choices() if self.base.nodes else {})

    def _protocol_choices(self) -> dict[str, Choice]:
        old = self.base.protocol
        eager = (self.between and self.between.eager_threshold) or old.detached_threshold or 1
        found = {"eager_threshold": Choice(eager, _thresholds(self.between))}
        if self.most_per_node > 1 or self.within:
            own = (self.within and self.within.eager_threshold) or old.intra_node_eager_threshold
            found["intra_node_eager_threshold"] = Choice(own or eager, _thresholds(self.within))
        # Detached sends share a link and end together, so a pipeline's segments must not be, once they would queue.
        queueing = self.between and 1 << int(_QUEUEING * self.between.latency * self.between.bandwidth).bit_length()
        found["detached_threshold"] = Choice(queueing or NO_LIMIT, (*_THRESHOLDS, NO_LIMIT), 2, caution=_CAUTION)
        found["socket_buffer"] = Choice(old.socket_buffer, (0, _SOCKET_BUFFER), caution=_CAUTION)
        return found

    def _link_choices(self) -> dict[str, Choice]:
        """The numbers of sockets and of cards are facts, so those that the base states are kept."""
        keys, found, node = self.keys, {}, self.wires[1]
        if self.most_per_node > 1:
            memory = keys.get("memory_bandwidth")
            streams = memory / node.bandwidth if memory else DEFAULT_MEMORY_STREAMS
            found["memory_bandwidth"] = Choice(streams, _STREAMS, 4, (Cost.INTRA_NODE_TRANSFER,))
            sockets = () if "sockets" in keys else tuple(n for n in _SOCKETS if 2 * n <= self.most_per_node)
            opens = "inter_socket_bandwidth", "inter_socket_latency", "memory_bandwidth"
            found["sockets"] = Choice(keys.get("sockets", 1), sockets, 1, _WITHIN, _CAUTION, opens)
            farther = keys.get("inter_socket_latency", _TYPICAL_FARTHER * node.latency) / node.latency
            found["inter_socket_latency"] = Choice(farther, _FARTHER, 2, (Cost.INTRA_NODE_LATENCY,))
            exits = keys.get("inter_socket_bandwidth", _TYPICAL_EXITS * node.bandwidth) / node.bandwidth
            found["inter_socket_bandwidth"] = Choice(exits, _EXITS, 2, (Cost.INTRA_NODE_TRANSFER,))
        if self.most_per_card > 1 and "cards" not in keys:
            cards = tuple(n for n in _CARDS if n <= self.most_per_card)
            found["cards"] = Choice(1, cards, 1, (Cost.TRANSFER,), _CAUTION)
        if self.crosses_nodes and "taper" in TOPOLOGY_KEYS.get(keys.get("topology", ""), ()):
            found["taper"] = Choice(keys.get("taper", 1.0), _TAPERS, 4, (Cost.TRANSFER,))
        return found

    def start(self) -> dict[str, float]:
        """The expected values, from which a fit starts."""
        values: dict[str, float] = {}
        for name, parameter in self.parameters.items():
            values[name] = 0.0 if parameter.optional else parameter.typical * values.get(parameter.unit, 1.0)
        return values | {name: choice.expected for name, choice in self.choices.items()}


def _thresholds(curve: Curve | None) -> tuple[float, ...]:
    switches = [size for size in curve.switches if size >= _THRESHOLDS[0]] if curve else []
    return tuple(sorted({*switches, *_THRESHOLDS}))
