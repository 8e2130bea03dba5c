"""Single values and lists of them, as people type them."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from simcore import units
from simcore.algorithms.registry import COLLECTIVES
from simcore.cases import MAX_BYTES
from simcore.errors import InputError, unknown
from sweeper.inputs.errors import blamed

T = TypeVar("T")

_COMMA = re.compile(r",(?![^(\[]*[)\]])")  # Not within a label's brackets.


def listed(value: Any) -> list[Any]:
    """A list, one value, or text with commas, as a list."""
    if isinstance(value, str):
        if re.search(r"\d,\d{3}\b", value):
            raise InputError(f"{value!r} could be one number or several; drop the commas, or write a list in brackets")
        return [item.strip() for item in _COMMA.split(value) if item.strip()]
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def several(value: Any, parse: Callable[[Any], T]) -> tuple[T, ...]:
    """At least one value, in the order given."""
    values = tuple(map(parse, listed(value)))
    if not values:
        raise InputError("the list is empty; give at least one value")
    return values


def numbers(value: Any, parse: Callable[[Any], int]) -> tuple[int, ...]:
    """Numbers, where `8..64` stands for 8, 16, 32 and 64."""
    runs = several(value, lambda item: _doubling(*ends) if (ends := span(item, parse)) else (parse(item),))
    return tuple(number for run in runs for number in run)


def span(value: Any, parse: Callable[[Any], int]) -> tuple[int, int] | None:
    """The ends of `first..last`, or None if the value is no range."""
    if not isinstance(value, str) or ".." not in value:
        return None
    first, last = (parse(end.strip()) for end in value.split("..", 1))
    if first > last:
        raise InputError(f"the range {value!r} runs backwards; put the smaller end first")
    return first, last


def _doubling(first: int, last: int) -> tuple[int, ...]:
    run = [first]
    while run[-1] < last:
        run.append(min(2 * run[-1] or 1, last))
    return tuple(run)


def whole(value: Any, least: int = 1) -> int:
    if isinstance(value, str) and re.fullmatch(r"\d{1,30}", value.strip()):
        value = int(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise InputError(f"{value!r} is not a whole number of {least} or more")
    return value


def size(value: Any) -> int:
    nbytes = units.parse_size(scalar(value, "a size such as 4KiB"))
    if nbytes > MAX_BYTES:
        raise InputError(f"{value!r} is past the limit of {units.format_size(MAX_BYTES)}; check its unit")
    return nbytes


def scalar(value: Any, expected: str) -> str | int | float:
    if value is None:
        raise InputError("the value is missing; give one, or remove the key")
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InputError(f"{value!r} is not {expected}")
    return value


def text(value: Any) -> str:
    return str(scalar(value, "text; put it in quotes")).strip()


def path(value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"expected the path of a file, but got a value of type {type(value).__name__}")
    return Path(os.path.expanduser(value))  # noqa: PTH111 (Path's raises on a name such as ~old.txt)


def flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{value!r} is neither true nor false")
    return value


def choice(value: Any, kind: str, choices: Iterable[str]) -> str:
    name = text(value).lower()
    if name not in choices:
        raise unknown(kind, value, choices)
    return name


def collective(value: Any) -> str:
    """Also as MPI spells it: `MPI_Allreduce`."""
    return choice(re.sub(r"(?i)^mpi_", "", text(value)), "collective", COLLECTIVES)


def share(value: Any) -> float:
    """3% or 0.03."""
    match = re.fullmatch(r"((?:\d{1,6}(?:\.\d*)?|\.\d+)(?:e-?\d{1,2})?)\s*(%?)", text(value).lower())
    if not match or (not match[2] and float(match[1]) >= 1):
        raise InputError(f"{value!r} is no percentage; write it like 3% or 0.03")
    return float(match[1]) / 100 if match[2] else float(match[1])


def version(value: Any) -> tuple[int, ...]:
    """At least two numbers: 5 is 5.0."""
    if not (match := re.fullmatch(r"v?(\d{1,3}(?:\.\d{1,3}){0,2})(?:\.x|[a-z]+\d+)?", text(value).lower())):
        raise InputError(f"{value!r} is no version; write it like 4.1 or 5.0.7")
    numbers = tuple(map(int, match[1].split(".")))
    return numbers if len(numbers) > 1 else (*numbers, 0)


def keyword(name: str, value: Any, parse: Callable[[Any], T]) -> T:
    """Parses an argument of the API, and names it in an error. NumPy's and xarray's scalars count as Python's."""
    with blamed(f"`{name}=`"):
        return parse(value.item() if getattr(value, "ndim", None) == 0 else value)


def optional(name: str, value: Any, parse: Callable[[Any], T]) -> T | None:
    return None if value is None else keyword(name, value, parse)


def mapping(value: Any, keys: Iterable[str] | None = None) -> dict[str, Any]:
    """Keys and values, with no key but those given."""
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f"{value!r} has no keys; write {{key: value}}")
    values = {str(key): item for key, item in (value or {}).items()}
    for key in values:
        if keys is not None and key not in keys:
            raise unknown("key", key, keys)
    return values
