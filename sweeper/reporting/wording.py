"""Coordinates and gains as plots show them."""

import re
from collections.abc import Mapping
from typing import Any

from simcore import units
from sweeper.reporting.styles import GAINS

TIMES = "\N{MULTIPLICATION SIGN}"
# Results hold base units. The end of a dimension's name tells which.
_FORMATS: Mapping[tuple[str, ...], Any] = {
    ("bandwidth",): units.format_bandwidth,
    ("latency", "overhead", "per_byte"): units.format_time,
    ("threshold", "bytes"): units.format_size,
}


def time_text(seconds: float) -> str:
    return _typeset(units.format_time(seconds)).replace(" us", " \N{MICRO SIGN}s")


def bandwidth_text(bytes_per_second: float) -> str:
    return _typeset(units.format_bandwidth(bytes_per_second))


def _typeset(quantity: str) -> str:
    return re.sub(r"(?<=\d)(?=[A-Za-z/]+$)", " ", quantity)


def dimension_text(name: str) -> str:
    return name.replace("_", " ")


def value_text(name: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    return str(next((form for ends, form in _FORMATS.items() if name.endswith(ends)), "{:.10g}".format)(value))


def place_text(place: Mapping[str, Any]) -> str:
    return ", ".join(f"{dimension_text(name)} {value_text(name, value)}" for name, value in place.items())


def gain_classes() -> list[str]:
    _, first, *others = GAINS
    return [f"< {first:g}{TIMES}", *(f"\N{GREATER-THAN OR EQUAL TO} {start:g}{TIMES}" for start in (first, *others))]
