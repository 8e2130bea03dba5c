"""Writing a calibration as an ordinary platform file, with a comment on each value."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from simcore.network.protocol import FactorTable, OverheadTable
from simcore.network.settings import PROTOCOL, VERSION, parse_setting
from simcore.units import format_bandwidth, format_size, format_time
from sweeper.calibration.findings import Calibration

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
    "detached_threshold": "smaller sends return at once",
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
