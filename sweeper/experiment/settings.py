"""The axes of a grid: their keys, their dimensions, and how one value of each is read."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from simcore.errors import InputError
from simcore.network import Protocol
from simcore.network.settings import PROTOCOL, flatten, parse_setting
from simcore.network.settings import parse_settings as parse_platform_settings
from sweeper.inputs import values

# The dimension of each key that lists an axis, where it has another name.
DIMENSIONS = {f"{name}s": name for name in ("platform", "collective", "algorithm", "size", "workload", "selector")}
# A platform's own `nodes` is its size, not the part of it that a job gets.
_PLATFORM_NODES = "platform_nodes"


@dataclass(frozen=True)
class Setting:
    """One value of a platform's key. None leaves the platform's own."""

    value: Any = None  # In base units.
    typed: Any = field(default=None, compare=False)

    @property
    def text(self) -> str:
        if self.typed is None:
            return "default"
        return self.typed if isinstance(self.typed, str) else json.dumps(self.typed)


def _placement(value: Any) -> str:
    kind, colon, seed = values.text(value).lower().partition(":")
    if kind != "random":
        return values.choice(value, "placement", ("block", "cyclic", "random:1"))
    if colon and not re.fullmatch(r"\s*\d{1,9}", seed):
        raise InputError(f"the seed in {value!r} is not a whole number of up to nine digits; write random:1")
    return f"random:{int(seed or 0)}"


def _element_bytes(value: Any) -> int:
    return values.whole(values.size(value))


def _imbalance(value: Any) -> int:
    if isinstance(value, int | float) and (value < 1 or value % 1):
        raise InputError(f"{value!r} is not the whole ratio of the largest block to the smallest; 1 is even")
    return values.whole(value)


NUMBERS: dict[str, Callable[[Any], int]] = {
    "nodes": values.whole,
    "ranks_per_node": values.whole,
    "size": values.size,
    "element_bytes": _element_bytes,
    "root": lambda value: values.whole(value, least=0),
    "imbalance": _imbalance,
}


def parse_axis(dimension: str, value: Any) -> tuple[Any, ...]:
    """The values of any dimension but platform, collective and algorithm."""
    if dimension in NUMBERS:
        return values.numbers(value, NUMBERS[dimension])
    if dimension == "placement":
        return values.several(value, _placement)
    if dimension == "dimensions" and all(isinstance(length, int) for length in values.listed(value)):
        raise InputError(f"{value!r} could be one torus or several; write each like 8x8x16")
    key = platform_key(dimension)
    return values.several(
        [None] if value is None else value,
        lambda typed: Setting() if typed is None else Setting(parse_setting(key, typed), typed),
    )


def parse_settings(section: Any) -> dict[str, tuple[Setting, ...]]:
    """The swept keys of platforms, by their dimensions."""
    parsed = {}
    for key, value in flatten(values.mapping(section)).items():
        dimension = _PLATFORM_NODES if key == "nodes" else key.removeprefix(PROTOCOL)
        if dimension in NUMBERS or dimension == "placement":
            raise InputError(f"{key} is no setting of a platform; move it out of settings")
        parsed[dimension] = parse_axis(dimension, value)
    return parsed


def platform_key(dimension: str) -> str:
    if dimension in Protocol.__dataclass_fields__:
        return PROTOCOL + dimension
    return "nodes" if dimension == _PLATFORM_NODES else dimension


def is_setting(dimension: str) -> bool:
    try:
        parse_platform_settings({platform_key(dimension): None})  # Null passes for every known key.
    except InputError:
        return False
    return True


def dimension_named(name: Any) -> str:
    """The dimension that `together` or `exclude` means, by its own name or by its key."""
    name = values.text(name).removeprefix("settings.").removeprefix(PROTOCOL)
    return DIMENSIONS.get(name, name)
