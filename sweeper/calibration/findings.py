"""What a calibration found, in sentences and as an ordinary platform file with a comment on each value."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import yaml

from simcore.arrays import Floats
from simcore.network import Platform, Protocol
from simcore.network.protocol import FactorTable, OverheadTable
from simcore.network.settings import PROTOCOL, VERSION, parse_setting
from simcore.units import format_bandwidth, format_size, format_time
from sweeper.calibration.curve import Curve
from sweeper.inputs.measurements.records import Measured
from sweeper.inputs.wording import count

# The keys that every platform needs, under the benchmarks that determine them.
_NEEDED = {
    "ping-pong between two nodes, from 1 B to some MiB": ("latency", "bandwidth", "eager_threshold"),
    "ping-pong within a node": ("intra_node_latency", "intra_node_bandwidth"),
    "linear gathers and scatters of small blocks": ("send_overhead", "recv_overhead"),
    "large reductions and alltoalls": ("reduce_per_byte", "copy_per_byte"),
    "large collectives on full nodes, with ping-pong within one": ("memory_bandwidth",),
    "a large alltoall across several switches": ("taper",),
}
_LINKS = {
    "bandwidth": "of a link, each way",
    "latency": "of a link",
    "intra_node_bandwidth": "of one message within a node",
    "intra_node_latency": "within a node, without the overheads",
    "memory_bandwidth": "of all messages within a node together",
    "taper": "how far the uplinks are oversubscribed, in effect",
}
_PROTOCOL = {
    "eager_threshold": "smaller messages leave without waiting for their receiver",
    "detached_threshold": "smaller sends return at once; larger ones leave one after another",
    "latency_factor": "on a route's latency, for messages above each size",
    "bandwidth_factor": "on the links' bandwidth",
    "latency_per_byte": "delay that loads no link",
    "send_overhead": "the sender's time for a message, or [time, time per byte]",
    "isend_overhead": "the same for a non-blocking send",
    "recv_overhead": "the receiver's time for an eager message",
    "call_overhead": "once in a collective",
    "reduce_per_byte": "by the size of the buffer",
    "copy_per_byte": "by the size of the buffer",
    "page_fault_per_byte": "for scratch memory that is new from the kernel",
    "exchange_per_byte": "more where two nodes swap messages that they do not reduce",
    "reducing_exchange_factor": "on exchange_per_byte, where they reduce them",
    "duplex_factor": "on exchange_per_byte, where a rank sends to one and receives from another",
    "intra_node_latency_factor": "as latency_factor, within a node",
    "intra_node_bandwidth_factor": "as bandwidth_factor, within a node",
    "intra_node_latency_per_byte": "as latency_per_byte, within a node",
    "intra_node_overhead_factor": "on the overheads, within a node",
}
# These keys count as fitted when another one is.
_SOURCES = {
    "detached_threshold": "eager_threshold",
    "isend_overhead": "send_overhead",
    "intra_node_overhead_factor": "intra_node_latency",
}
_WIDTH = 100


class Comparison(NamedTuple):
    """The measured and the fitted times of one kind of benchmark."""

    title: str
    sizes: Floats
    measured: Floats
    fitted: Floats
    held_out: Floats  # What a first fit predicted for the measurements that it had not seen. NaN for the others.
    curve: Curve | None = None  # of ping-pong
    rows: Sequence[Measured] = ()  # of collectives

    @property
    def errors(self) -> Floats:
        return np.abs(self.fitted / self.measured - 1)

    @property
    def held_out_errors(self) -> Floats:
        return np.abs(self.held_out / self.measured - 1)[~np.isnan(self.held_out)]

    @property
    def finding(self) -> str:
        subject = count(self.measured.size, "cell")
        if curve := self.curve:
            switches = ", ".join(map(format_size, curve.switches))
            subject = f"latency {format_time(curve.latency)}, bandwidth {format_bandwidth(curve.bandwidth)}, "
            subject += f"protocol switches at {switches}" if switches else "no protocol switch"
        fitted = f"{np.median(self.errors):.1%} on all as fitted"
        error = f"{fitted}; too few for a held-out error"
        if self.held_out_errors.size:
            median, high = np.percentile(self.held_out_errors, [50, 90])
            held_out = count(self.held_out_errors.size, "held-out size" if curve else "held-out cell")
            error = f"{median:.1%} on {held_out} (9 in 10 within {high:.1%}), {fitted}"
        return f"{self.title.capitalize()}: {subject}. Median error {error}."


class Calibration(NamedTuple):
    platform: Platform  # Its links are fitted, but its protocol is still the base's.
    protocol: Protocol
    fitted: frozenset[str]  # The keys that the measurements determine.
    kept: frozenset[str]  # The keys that keep the base's value, because the protocol's factors hold their fit.
    comparisons: list[Comparison]

    @property
    def doubts(self) -> list[str]:
        """The keys that the measurements leave open, with the benchmarks that would determine them."""
        absent = {"taper": "taper" not in self.platform.settings, "memory_bandwidth": self.platform.xml is not None}
        doubts = []
        for benchmarks, keys in _NEEDED.items():
            if assumed := [key for key in keys if key not in self.fitted and not absent.get(key)]:
                doubts.append(f"{', '.join(assumed)} (measure {benchmarks})")
        return doubts


def platform_text(calibration: Calibration, extends: Sequence[str] = (), notes: Sequence[str] = ()) -> str:
    """`extends` becomes the file's `defaults`, and `notes` open it as comments."""
    settings = {key: value for key, value in calibration.platform.settings.items() if value is not None}
    lines = [line for note in notes for line in _comment(note)]
    lines.append(f"version: {VERSION}")
    if extends:
        lines.append(f"defaults: {json.dumps(extends)}")
    for key, value in settings.items():
        if key in _LINKS:
            lines.append(f"{key}: {_link(key, value)} # {_origin(calibration, key)}: {_LINKS[key]}")
        elif key != "version" and not key.startswith(PROTOCOL):
            lines.append(f"{key}: {_plain(value)}")
    protocol = [f"  {line}" for line in _protocol(calibration, settings, complete=bool(extends))]
    return "\n".join([*lines, "protocol:", *protocol, ""])


def _protocol(calibration: Calibration, settings: dict[str, Any], complete: bool) -> Iterator[str]:
    """Unless `complete`, keys that would only repeat their default are left out."""
    protocol = calibration.protocol
    implied = {"detached_threshold": protocol.eager_threshold, "isend_overhead": protocol.send_overhead}
    for key, meaning in _PROTOCOL.items():
        value = getattr(protocol, key)
        if value is None or not (complete or (value and value != implied.get(key))):
            continue
        comment, entries = f"# {_origin(calibration, key)}: {meaning}", _entries(key, value)
        if len(entries) == 1:
            yield f"{key}: {entries[0]} {comment}"
        else:
            yield f"{key}: {comment}"
            yield from (f"  {format_size(size) if size else 0}: {text}" for size, text in entries.items())
    for key, value in settings.items():
        if key.startswith(PROTOCOL) and key.removeprefix(PROTOCOL) not in _PROTOCOL:
            yield f"{key.removeprefix(PROTOCOL)}: {_plain(value)}"


def _entries(key: str, value: FactorTable | OverheadTable | float) -> dict[int, str]:
    """The text for the sizes above each threshold, from 0."""
    if isinstance(value, OverheadTable):
        rows = [(size, _overhead(fixed, per_byte)) for size, fixed, per_byte in value.rows or [(0, 0, 0)]]
        rows[0] = (0, rows[0][1])
    elif isinstance(value, FactorTable):
        shown = format_time if key.endswith("per_byte") else _factor
        rows = list({size: shown(number) for size, number in [(0, value.default), *value.rows]}.items())
    elif key.endswith("factor"):
        rows = [(0, f"{value:.3g}")]
    else:
        rows = [(0, format_size(int(value)) if key.endswith("threshold") else format_time(value))]
    return {int(size): text for at, (size, text) in enumerate(rows) if not at or text != rows[at - 1][1]}


def _factor(number: float) -> str:
    return "1" if abs(number - 1) < 1e-3 else f"{min(max(number, 1e-6), 1e6):.4g}"


def _overhead(fixed: float, per_byte: float) -> str:
    return f"[{format_time(fixed)}, {format_time(per_byte)}]" if per_byte else format_time(fixed)


def _link(key: str, value: object) -> str:
    number = parse_setting(key, value)
    return f"{number:.4g}" if key == "taper" else (format_time if "latency" in key else format_bandwidth)(number)


def _origin(calibration: Calibration, key: str) -> str:
    if key in calibration.kept:
        return "the base's"
    return "fitted" if _SOURCES.get(key, key) in calibration.fitted else "assumed"


def _plain(value: object) -> str:
    return yaml.safe_dump([value], default_flow_style=True, width=1 << 30).strip()[1:-1]


def _comment(text: str) -> list[str]:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return textwrap.wrap(printable, _WIDTH, initial_indent="# ", subsequent_indent="#   ", break_on_hyphens=False)
