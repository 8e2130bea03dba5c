"""What a calibration found, in sentences and as an ordinary platform file with a comment on each value."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import yaml

from simcore.arrays import Floats
from simcore.network import Platform, Protocol
from simcore.network.protocol import FactorTable, OverheadTable
from simcore.network.settings import FIT, PROTOCOL, VERSION, parse_setting
from simcore.units import format_bandwidth, format_rate, format_size, format_time
from sweeper.calibration.curve import Curve
from sweeper.inputs.fit_record import KINDS, Coverage, FitRecord, range_text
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
    "sockets": "groups of cores that share a memory, in effect",
    "inter_socket_latency": "more for a message to another socket",
    "inter_socket_bandwidth": "of all messages that leave a socket for another",
    "cards": "that a node's ranks use side by side, in effect",
    "message_rate": "of a card",
    "taper": "how far the uplinks are oversubscribed, in effect",
}
_PROTOCOL = {
    "eager_threshold": "smaller messages leave without waiting for their receiver",
    "detached_threshold": "smaller sends return at once; larger ones leave one after another",
    "socket_buffer": "a send that waits for its receiver returns at once, up to this size",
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
    "intra_node_eager_threshold": "as both thresholds, within a node",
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
    held_out: Floats  # What a fit predicted that had not seen the measurement; NaN if there was none.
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
            held_out = f"on {count(self.held_out_errors.size, 'held-out size')}" if curve else "while held out"
            error = f"{median:.1%} {held_out} (9 in 10 within {high:.1%}), {fitted}"
        return f"{self.title.capitalize()}: {subject}. Median error {error}."


class Calibration(NamedTuple):
    platform: Platform  # Its links are fitted, but its protocol is still the base's.
    protocol: Protocol
    fitted: frozenset[str]  # The keys that the measurements determine.
    kept: frozenset[str]  # The keys that keep the base's value, because the protocol's factors hold their fit.
    comparisons: list[Comparison]
    record: FitRecord

    @property
    def findings(self) -> list[str]:
        found = [comparison.finding for comparison in self.comparisons]
        for kind, words in KINDS.items():
            if groups := {name: of for (name, at), of in self.record.groups.items() if at == kind}:
                found.append(f"With {words}: {_coverage(groups)}")
        if names := ", ".join(sorted(self.record.unsimulated_defaults)):
            found.append(
                f"A plain run of {names} is not the simulated one, and was not fitted. A table needs its times."
            )
        return found

    @property
    def doubts(self) -> list[str]:
        """The keys that the measurements leave open, with the benchmarks that would determine them."""
        absent = {"taper": "taper" not in self.platform.settings, "memory_bandwidth": self.platform.xml is not None}
        doubts = []
        for benchmarks, keys in _NEEDED.items():
            if assumed := [key for key in keys if key not in self.fitted and not absent.get(key)]:
                doubts.append(f"{', '.join(assumed)} (measure {benchmarks})")
        return doubts


def _coverage(groups: Mapping[str, Coverage]) -> str:
    """Of the collectives that were fitted in one kind of layout."""
    ends = {key: [end for of in groups.values() for end in of.ranges[key]] for key in ("nodes", "ranks_per_node")}
    nodes, ranks = (range_text(key, (min(each), max(each))) for key, each in ends.items())
    errors = (f"{name} {of.error:.0%}" if of.held_out else name for name, of in groups.items())
    return f"fitted on {nodes} x {ranks} ranks. Mean held-out error: {', '.join(errors)}."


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
        elif key not in ("version", FIT) and not key.startswith(PROTOCOL):
            lines.append(f"{key}: {_plain(value)}")
    protocol = [f"  {line}" for line in _protocol(calibration, settings, complete=bool(extends))]
    return "\n".join([*lines, "protocol:", *protocol, *_record(calibration.record), ""])


def _record(record: FitRecord) -> Iterator[str]:
    yield f"{FIT}: # what was fitted, and the mean error on it while held out. Any other call is an extrapolation"
    for key, value in record.document().items():
        if isinstance(value, dict):
            yield f"  {key}:"
            yield from (f"    {kind}: {_plain(keys)}" for kind, keys in value.items())
        else:
            yield f"  {key}: {_plain(value)}"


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
        rows = [(0, format_size(int(value)) if key.endswith(("threshold", "buffer")) else format_time(value))]
    return {int(size): text for at, (size, text) in enumerate(rows) if not at or text != rows[at - 1][1]}


def _factor(number: float) -> str:
    return "1" if abs(number - 1) < 1e-3 else f"{min(max(number, 1e-6), 1e6):.4g}"


def _overhead(fixed: float, per_byte: float) -> str:
    return f"[{format_time(fixed)}, {format_time(per_byte)}]" if per_byte else format_time(fixed)


def _link(key: str, value: object) -> str:
    number = parse_setting(key, value)
    formats = {"latency": format_time, "bandwidth": format_bandwidth, "rate": format_rate}
    return formats.get(key.rpartition("_")[2], "{:.4g}".format)(number)


def _origin(calibration: Calibration, key: str) -> str:
    if key in calibration.kept:
        return "the base's"
    return "fitted" if _SOURCES.get(key, key) in calibration.fitted else "assumed"


def _plain(value: object) -> str:
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=1 << 30).strip()[1:-1]


def _comment(text: str) -> list[str]:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return textwrap.wrap(printable, _WIDTH, initial_indent="# ", subsequent_indent="#   ", break_on_hyphens=False)
