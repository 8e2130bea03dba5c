"""The settings of a SimGrid file: the options of its `<config>`, and our keys that override what it says."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from simcore.errors import InputError
from simcore.network.links import LinkSpec
from simcore.network.protocol import FactorTable, OverheadTable, Protocol
from simcore.network.settings import FIT, PROTOCOL
from simcore.network.simgrid.document import Element, quantity


@dataclass(frozen=True)
class Config:
    protocol: Protocol
    loopback: LinkSpec  # The route from a host outside any cluster to itself.
    warnings: tuple[str, ...]


# Our key -> the attribute that it sets, by tag.
_ATTRIBUTES = {
    "bandwidth": {"cluster": "bw", "cabinet": "bw", "link": "bandwidth"},
    "latency": {"cluster": "lat", "cabinet": "lat", "link": "latency"},
    "intra_node_bandwidth": {"cluster": "loopback_bw"},
    "intra_node_latency": {"cluster": "loopback_lat"},
    "backbone_bandwidth": {"cluster": "bb_bw", "backbone": "bandwidth"},
    "backbone_latency": {"cluster": "bb_lat", "backbone": "latency"},
    "cores": {"cluster": "core", "host": "core"},
    "speed": {"cluster": "speed", "cabinet": "speed", "host": "speed"},
}


def _number(text: str) -> float:
    return quantity(text, "number")


def _bytes(text: str) -> int:
    return int(min(_number(text), 2**62))


def _flag(text: str) -> bool:
    word = text.strip().lower()
    if word not in ("1", "yes", "on", "true", "0", "no", "off", "false"):
        raise InputError(f"{text!r} is neither yes nor no")
    return word in ("1", "yes", "on", "true")


def _rows(text: str) -> list[list[str]]:
    return [row.split(":") for row in text.split(";") if row.strip()]


def _factors(text: str) -> FactorTable:
    rows, default = {}, 1.0
    for row in _rows(text):
        if len(row) > 2:
            raise InputError(f"{':'.join(row)!r} is not size:factor")
        if len(row) == 1:
            default = _number(row[0])
        else:
            rows[_number(row[0])] = _number(row[1])
    return FactorTable(tuple(sorted(rows.items())), default)


def _bandwidth_factors(text: str) -> FactorTable:
    table = _factors(text)
    if not (table.default and all(factor for _, factor in table.rows)):
        raise InputError("a bandwidth factor of 0 lets nothing through; make it positive")
    return table


def _signed_time(text: str) -> float:
    # Fitted tables have the odd negative intercept or slope.
    text = text.strip()
    return -quantity(text[1:], "time") if text.startswith("-") else quantity(text, "time")


def _overheads(text: str) -> OverheadTable:
    rows = []
    for row in _rows(text):
        size, fixed, per_byte = [*row, "0", "0"][:3]
        rows.append((_number(size), _signed_time(fixed), _signed_time(per_byte)))
    return OverheadTable(tuple(sorted(rows)))


# Option -> the field that it sets, and its reader.
_PROTOCOL: dict[str, tuple[str, Callable[[str], Any]]] = {
    "smpi/lat-factor": ("latency_factor", _factors),
    "network/latency-factor": ("latency_factor", _factors),
    "smpi/bw-factor": ("bandwidth_factor", _bandwidth_factors),
    "network/bandwidth-factor": ("bandwidth_factor", _bandwidth_factors),
    "smpi/os": ("send_overhead", _overheads),
    "smpi/ois": ("isend_overhead", _overheads),
    "smpi/or": ("recv_overhead", _overheads),
    "smpi/async-small-thresh": ("eager_threshold", _bytes),
    "smpi/send-is-detached-thresh": ("detached_threshold", _bytes),
    "network/crosstraffic": ("cross_traffic", lambda text: Protocol.cross_traffic * _flag(text)),
    "network/weight-s": ("weight_s", _number),
    "network/tcp-gamma": ("tcp_gamma", _number),
    "smpi/simulate-computation": ("simulate_computation", _flag),
}
# These steer SimGrid's solver or its execution of real code.
_NO_EFFECT = frozenset(
    {"network/optim", "cpu/optim", "maxmin/precision", "surf/precision", "precision/timing"}
    | {"precision/work-amount", "smpi/host-speed", "smpi/running-power", "smpi/cpu-threshold", "smpi/privatization"}
    | {"smpi/display-timing", "contexts/stack-size", "contexts/factory", "contexts/nthreads", "path"}
)
# Choices of a model, with the values that mean the one that we have.
_MODELS = {"network/model": ("smpi",), "host/model": ("default", "compound"), "cpu/model": ("cas01",)}


def read_config(props: Iterable[Element]) -> Config:
    protocol, loopback, warnings = Protocol(), LinkSpec(10e9, 0.0, shared=False), []
    for prop in props:
        key = prop.text("id").lower().replace("_", "-")
        key += "h" if key.endswith("-thres") else ""
        if key in _PROTOCOL:
            name, read = _PROTOCOL[key]
            with prop.blamed():
                protocol = replace(protocol, **{name: read(prop.text("value"))})
        elif key == "network/loopback-bw":
            loopback = replace(loopback, bandwidth=prop.positive("value", "bandwidth"))
        elif key == "network/loopback-lat":
            loopback = replace(loopback, latency=prop.quantity("value", "time"))
        elif key not in _NO_EFFECT and prop.text("value").lower() not in _MODELS.get(key, ()):
            warnings.append(f"{prop.where}: this option is not modelled and has no effect")
    return Config(protocol, loopback, tuple(warnings))


def override(root: Element, values: Mapping[str, Any]) -> None:
    """Writes every value but the protocol's into the elements that it concerns, as if the file had been edited."""
    for key, value in values.items():
        if key.startswith(PROTOCOL) or key == FIT:
            continue
        if key not in _ATTRIBUTES:
            raise InputError(
                f"{key} cannot be set on a SimGrid file; edit the file, "
                f"or set one of {', '.join(_ATTRIBUTES)} or a {PROTOCOL}* key"
            )
        attributes = _ATTRIBUTES[key]
        elements = [element for element in root.walk() if element.tag in attributes]
        if key.startswith("backbone"):
            elements = [element for element in elements if element.text("topology", "FLAT").upper() == "FLAT"]
        # Beside clusters, the links are those that join them, which are another kind of link.
        elements = [element for element in elements if element.tag != "link"] or elements
        if not elements:
            raise InputError(f"the file has nothing that {key} could change; leave that setting out")
        for element in elements:
            element.attributes[attributes[element.tag]] = repr(value)
            if key == "speed":
                element.attributes.pop("pstate", None)
