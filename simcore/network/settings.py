"""The keys of a platform description, and how their values are read."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from simcore.errors import InputError, suggestion
from simcore.network.node import BINDINGS, CARD_USES, MAX_PARTS
from simcore.network.platform import MAX_HOSTS
from simcore.network.protocol import FactorTable, OverheadTable, Protocol
from simcore.network.topologies.cluster import MAX_LEVELS
from simcore.units import parse_bandwidth, parse_number, parse_rate, parse_size, parse_speed, parse_time

VERSION = 1
PROTOCOL, FIT = "protocol.", "fit"
# The keys that only some topologies have.
TOPOLOGY_KEYS = {
    "crossbar": (),
    "backbone": ("backbone_bandwidth", "backbone_latency"),
    "fat-tree": ("nodes_per_switch", "taper", "switches_per_pod", "pod_taper"),
    "torus": ("dimensions", "injection_bandwidth"),
    "dragonfly": ("nodes_per_switch", "taper", "switches_per_group", "local_cables", "global_latency"),
}
SLURM_KEYS = ("taper", "pod_taper", "uplinks")  # They stand for the cables that Slurm's files do not count.
SHAPE_KEYS = frozenset({"topology", "nodes", *SLURM_KEYS}).union(*TOPOLOGY_KEYS.values())


def _count(value: object, most: int = MAX_HOSTS) -> int:
    number = parse_number(value)
    if number % 1 or not 1 <= number <= most:
        raise InputError(f"{value!r} is not a whole number from 1 to {most:,}")
    return int(number)


def _version(value: object) -> int:
    if _count(value) > VERSION:
        raise InputError(f"format {value} is newer than this collsweep reads ({VERSION}); upgrade collsweep")
    return VERSION


def _word(value: object, known: Collection[str]) -> str:
    word = re.sub(r"[ _]", "-", f"{value!s:.80}".strip().lower())
    if word not in known:
        raise InputError(f"{value!r:.80} is unknown; {suggestion(word, known)}")
    return word


def _ratio(value: object) -> float:
    number = parse_number(value)
    if not 1e-6 <= number <= 1e6:
        raise InputError(f"{value!r} is not from 0.000001 to 1,000,000")
    return number


def _taper(value: object) -> float:
    if isinstance(value, str) and ":" in value:
        down, _, up = value.partition(":")
        return _ratio(_ratio(down) / _ratio(up))
    # YAML 1.1 reads an unquoted 2:1 in base 60.
    if isinstance(value, int) and value > 60 and value % 60 == 1:
        raise InputError(f"YAML reads {value // 60}:1 as {value}; write {value // 60}, or {value}.0 if you mean that")
    return _ratio(value)


def _dimensions(value: object) -> tuple[int, ...]:
    lengths = re.split(r"[xX,\N{MULTIPLICATION SIGN}]", value) if isinstance(value, str) else value
    lengths = lengths if isinstance(lengths, Sequence) else [lengths]
    if not 1 <= len(lengths) <= MAX_LEVELS:
        raise InputError(f"a torus has 1 to {MAX_LEVELS} dimensions, not {len(lengths)}; write it like 8x8x16")
    return tuple(_count(length) for length in lengths)


def _delay(value: object) -> float:
    seconds = parse_time(value)
    if seconds >= 0.1 and not str(value).strip()[-1].isalpha():
        raise InputError(f"{value!r} would be seconds; add a unit, such as {value}us")
    return seconds


def _record(value: object) -> object:
    """What a fit says of its own errors. It changes no time, and whoever chooses from the times reads it."""
    if not isinstance(value, Mapping):
        raise InputError(f"{value!r:.80} has no keys; fit the platform again, or remove it")
    return value


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{value!r:.80} is neither true nor false")
    return value


def _cross_traffic(value: object) -> float:
    return Protocol.cross_traffic * value if isinstance(value, bool) else parse_number(value)


def _weight(value: object) -> float:
    if not (weight := parse_number(value)):
        raise InputError("0 leaves a route without latency no share of its links; make it positive")
    return weight


def _by_size(table: Mapping[Any, Any]) -> list[tuple[int, Any]]:
    rows = {parse_size(size): value for size, value in table.items()}
    if len(rows) < len(table):
        raise InputError("a size is listed twice; keep one")
    return sorted(rows.items())


def _factors(value: object) -> FactorTable:
    if isinstance(value, Mapping):
        return FactorTable(tuple((size, _ratio(factor)) for size, factor in _by_size(value)))
    return FactorTable(default=_ratio(value))


def _per_byte(value: object) -> FactorTable:
    if isinstance(value, Mapping):
        return FactorTable(tuple((size, _delay(cost)) for size, cost in _by_size(value)), 0.0)
    return FactorTable(default=_delay(value))


def _overhead(value: object) -> tuple[float, float]:
    if isinstance(value, str) or not isinstance(value, Sequence):
        return _delay(value), 0.0
    if len(value) != 2:
        raise InputError("an overhead is a time, or [time, time per byte] such as [200ns, 0.05ns]")
    return _delay(value[0]), _delay(value[1])


def _overheads(value: object) -> OverheadTable:
    rows = _by_size(value) if isinstance(value, Mapping) else [(0, value)]
    return OverheadTable(tuple((size, *_overhead(cost)) for size, cost in rows))


_READERS: dict[str, Callable[[object], Any]] = {
    "version": _version,
    FIT: _record,
    "topology": partial(_word, known=TOPOLOGY_KEYS),
    "nodes": _count,
    "cores": _count,
    "speed": parse_speed,
    "bandwidth": parse_bandwidth,
    "latency": _delay,
    "intra_node_bandwidth": parse_bandwidth,
    "intra_node_latency": _delay,
    "memory_bandwidth": parse_bandwidth,
    "sockets": partial(_count, most=MAX_PARTS),
    "inter_socket_latency": _delay,
    "inter_socket_bandwidth": parse_bandwidth,
    "binding": partial(_word, known=BINDINGS),
    "cards": partial(_count, most=MAX_PARTS),
    "card_use": partial(_word, known=CARD_USES),
    "message_rate": parse_rate,
    "backbone_bandwidth": parse_bandwidth,
    "backbone_latency": _delay,
    "nodes_per_switch": _count,
    "taper": _taper,
    "switches_per_pod": _count,
    "pod_taper": _taper,
    "uplinks": _count,
    "dimensions": _dimensions,
    "injection_bandwidth": parse_bandwidth,
    "switches_per_group": _count,
    "local_cables": _count,
    "global_latency": _delay,
    "protocol.latency_factor": _factors,
    "protocol.bandwidth_factor": _factors,
    "protocol.send_overhead": _overheads,
    "protocol.isend_overhead": _overheads,
    "protocol.recv_overhead": _overheads,
    "protocol.eager_threshold": parse_size,
    "protocol.detached_threshold": parse_size,
    "protocol.intra_node_eager_threshold": parse_size,
    "protocol.socket_buffer": parse_size,
    "protocol.cross_traffic": _cross_traffic,
    "protocol.weight_s": _weight,
    "protocol.tcp_gamma": parse_size,
    "protocol.reduce_per_byte": _per_byte,
    "protocol.copy_per_byte": _per_byte,
    "protocol.page_fault_per_byte": _per_byte,
    "protocol.latency_per_byte": _per_byte,
    "protocol.exchange_per_byte": _per_byte,
    "protocol.reducing_exchange_factor": parse_number,
    "protocol.duplex_factor": parse_number,
    "protocol.call_overhead": _delay,
    "protocol.intra_node_latency_factor": _factors,
    "protocol.intra_node_bandwidth_factor": _factors,
    "protocol.intra_node_overhead_factor": _factors,
    "protocol.intra_node_latency_per_byte": _per_byte,
    "protocol.simulate_computation": _flag,
}


def flatten(description: Mapping[Any, Any]) -> dict[str, Any]:
    """The same settings with the `protocol` section as dotted keys."""
    flat = {str(key): value for key, value in description.items()}
    section = flat.pop("protocol", None) or {}
    if not isinstance(section, Mapping):
        raise InputError("protocol must hold keys and values, such as eager_threshold: 8KiB")
    return {f"{PROTOCOL}{key}": value for key, value in section.items()} | flat


def parse_setting(key: str, value: object) -> Any:
    """The value of one dotted key in base units: bytes, seconds, a count or a table."""
    if key not in _READERS:
        raise InputError(f"the key {key!r:.80} is unknown; {suggestion(key, _READERS)}")
    try:
        return _READERS[key](value)
    except ValueError as error:  # InputError, or Python's refusal to print a number of thousands of digits.
        raise InputError(f"{key}: {error}") from None


def parse_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys and their values in base units. A key set to null counts as left out."""
    # A newer format may have keys that this one lacks, so its version is the error to report.
    keys = sorted(settings, key=lambda key: key != "version")
    return {key: parse_setting(key, settings[key]) for key in keys if settings[key] is not None or key not in _READERS}


def protocol_fields(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key.removeprefix(PROTOCOL): value for key, value in values.items() if key.startswith(PROTOCOL)}
