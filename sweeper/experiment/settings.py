"""The axes of a grid: their keys and dimensions, how one value of each is read, and the rules that exclude some."""

import itertools
import json
import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from simcore.errors import InputError, unknown
from simcore.labels import Label
from simcore.network import Protocol
from simcore.network.settings import PROTOCOL, flatten, parse_setting
from simcore.network.settings import parse_settings as parse_platform_settings
from sweeper.inputs import values
from sweeper.inputs.errors import blamed
from sweeper.inputs.placement import placements
from sweeper.inputs.yaml_file import MAX_VALUES

# The dimension of each key that lists an axis, where it has another name.
DIMENSIONS = {f"{name}s": name for name in ("platform", "collective", "algorithm", "size", "workload", "selector")}
# A platform's `nodes` is its size, not the part of it that a job gets.
_PLATFORM_NODES = "platform_nodes"
_QUANTITY = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)\s*([^\d.,:]*)")
Condition = Callable[[Any], bool]
Exclusion = Mapping[str, Condition]
"""Leaves out the cells that meet its condition in every dimension that it names."""


@dataclass(frozen=True)
class Setting:
    """One value of a platform's key. None leaves the key as the platform has it."""

    value: Any = None  # In base units.
    typed: Any = field(default=None, compare=False)

    @property
    def text(self) -> str:
        if self.typed is None:
            return "default"
        return self.typed if isinstance(self.typed, str) else json.dumps(self.typed)


def _imbalance(value: Any) -> int:
    if isinstance(value, int | float) and (value < 1 or value % 1):
        raise InputError(f"{value!r} is not the whole ratio of the largest block to the smallest; 1 is even")
    return values.whole(value)


NUMBERS: dict[str, Callable[[Any], int]] = {
    "nodes": values.whole,
    "ranks_per_node": values.whole,
    "size": values.size,
    "element_bytes": lambda value: values.whole(values.size(value)),
    "root": lambda value: values.whole(value, least=0),
    "imbalance": _imbalance,
}


def parse_axis(value: Any, dimension: str) -> tuple[Any, ...]:
    """The values of any dimension but platform, collective and algorithm."""
    if dimension == "placement":
        return tuple(map(str, placements(value)))
    listed = with_steps(value)
    if dimension in NUMBERS:
        return values.numbers(listed, NUMBERS[dimension])
    if dimension == "dimensions" and all(isinstance(length, int) for length in listed):
        raise InputError(f"{value!r} could be one torus or several; write each like 8x8x16")
    runs = values.several([None] if value is None else listed, lambda item: _doubled(dimension, item))
    key = platform_key(dimension)
    return tuple(Setting(None if typed is None else parse_setting(key, typed), typed) for run in runs for typed in run)


def with_steps(value: Any) -> list[Any]:
    """The value as a list, with each `range(...)` written out."""
    return _stepped(value) or [step for item in values.listed(value) for step in _stepped(item) or [item]]


def magnitude(dimension: str, typed: Any) -> float:
    """One value of a dimension as a number in base units, for the ends of a range."""
    if dimension in NUMBERS:
        return NUMBERS[dimension](typed)
    if dimension in ("placement", "dimensions") or not _QUANTITY.fullmatch(str(typed)):
        raise InputError(f"{typed!r} cannot be the end of a range; list the values")
    value = parse_setting(platform_key(dimension), typed)
    return float(value(0) if callable(value) else value)  # A factor or an overhead is a function of the size.


def span(dimension: str, item: Any) -> tuple[Any, Any] | None:
    """The ends of `first..last` in base units, or None if the item is no range."""
    parse: Any = partial(magnitude, dimension)
    return values.span(item, parse)


def is_between(dimension: str, value: Any, ends: tuple[float, float]) -> bool:
    if isinstance(value, Setting):
        return bool(_QUANTITY.fullmatch(str(value.typed))) and ends[0] <= magnitude(dimension, value.typed) <= ends[1]
    return bool(ends[0] <= value <= ends[1])


def _doubled(dimension: str, item: Any) -> list[Any]:
    """`100Gbps..400Gbps` as 100Gbps, 200Gbps and 400Gbps. Each is read as if it had been typed."""
    if not (ends := span(dimension, item)):
        return [item]
    first, last = map(str.strip, item.split("..", 1))
    number, unit = _quantity(first)
    run = []
    if not number and type(parse_setting(platform_key(dimension), last)) is int:  # As for `sizes`: 0, 1, 2, 4.
        run, number, unit, ends = [first] if ends[1] else [], Decimal(1), "", (1, ends[1])
    if not number:
        raise InputError(f"the range {item!r} cannot double from 0; list the 0 apart")
    for doubling in itertools.count():
        if ends[0] * 2**doubling >= ends[1] * (1 - 1e-9):
            break
        run.append(_written(number * 2**doubling, unit))
    return [*run, last]


def _stepped(item: Any) -> list[str] | None:
    """Hydra's `range(start, stop, step)` as text, which may have a unit: the values below `stop`."""
    if not (match := isinstance(item, str) and re.fullmatch(r"\s*range\(([^()]*)(\))?\s*", item)):
        return None
    if not match[2]:
        raise InputError(f"{item!r} is half a range; within brackets, put a range in quotes")
    numbers, units = zip(*map(_quantity, match[1].split(",")), strict=True)
    if len(numbers) not in (2, 3) or len(set(units)) > 1 or not (step := (*numbers, Decimal(1))[2]):
        raise InputError(f"{item!r} needs a start, a stop and a step in one unit, as in range(1us,5us,2us)")
    if not 0 < (count := math.ceil((numbers[1] - numbers[0]) / step)) <= MAX_VALUES:
        raise InputError(f"{item!r} must have 1 to {MAX_VALUES:,} values; check its ends and its step")
    return [_written(numbers[0] + at * step, units[0]) for at in range(count)]


def _quantity(text: str) -> tuple[Decimal, str]:
    if not (match := _QUANTITY.fullmatch(text.strip())):
        raise InputError(f"{text!r} is no number with a unit, such as 100Gbps")
    return Decimal(match[1]), match[2]


def _written(number: Decimal, unit: str) -> str:
    return f"{number.normalize():f}{unit}"


def parse_settings(section: Any) -> dict[str, tuple[Setting, ...]]:
    """The swept keys of platforms, by their dimensions."""
    parsed = {}
    for key, value in flatten(values.mapping(section)).items():
        dimension = _PLATFORM_NODES if key == "nodes" else key.removeprefix(PROTOCOL)
        if dimension in NUMBERS or dimension == "placement":
            raise InputError(f"{key} is no setting of a platform; move it out of settings")
        parsed[dimension] = parse_axis(value, dimension)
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
    """The dimension that `together` or `exclude` means, by its name or by its key."""
    name = values.text(name).removeprefix("settings.").removeprefix(PROTOCOL)
    return DIMENSIONS.get(name, name)


def parse_exclusions(section: Any, dimensions: Collection[str], platforms: Mapping[str, str]) -> list[Exclusion]:
    """`platforms` gives the label of each platform by its name as typed."""
    exclusions: list[Exclusion] = []
    for rule in values.listed(section):
        exclusion = {}
        for key, listed in values.mapping(rule).items():
            if (dimension := dimension_named(key)) not in dimensions:
                raise unknown("dimension", key, dimensions)
            with blamed(key):
                exclusion[dimension] = _any_of(dimension, listed, platforms)
        if not exclusion:
            raise InputError("an empty rule would leave out every cell; write {algorithm: NAME, nodes: 64..1024}")
        exclusions.append(exclusion)
    return exclusions


def _any_of(dimension: str, listed: Any, platforms: Mapping[str, str]) -> Condition:
    if dimension == "placement":
        return parse_axis(listed, dimension).__contains__
    conditions = values.several(listed, lambda item: _condition(dimension, item, platforms))
    return lambda value: any(condition(value) for condition in conditions)


def _condition(dimension: str, item: Any, platforms: Mapping[str, str]) -> Condition:
    if dimension == "workload":
        return lambda name: fnmatchcase(name, values.text(item))
    if dimension in ("algorithm", "selector"):
        pattern, fixed = Label(values.text(item)).parts()
        return lambda found: fnmatchcase(found.origin.name, pattern) and fixed.items() <= found.parameters.items()
    if dimension == "platform":
        return lambda label: fnmatchcase(label, platforms.get(values.text(item), values.text(item)))
    if dimension == "collective":
        return {values.collective(item)}.__contains__
    if ends := span(dimension, item):
        return lambda value: is_between(dimension, value, ends)
    return parse_axis([item], dimension).__contains__
