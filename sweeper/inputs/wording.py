"""The wording that messages share."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from simcore import units

_KEYWORD = re.compile(r"`([a-z_]+)=(?:True|'([^`]*)'|(\d[^`]*)|\{'(\w+)': '?([^`]*?)'?\})?`")
# Results hold base units. The end of a dimension's name tells which.
_FORMATS: Mapping[tuple[str, ...], Callable[[Any], str]] = {
    ("bandwidth",): units.format_bandwidth,
    ("latency", "overhead", "per_byte"): units.format_time,
    ("threshold", "bytes", "size", "buffer", "gamma"): units.format_size,
    ("speed",): units.format_speed,
    ("rate",): units.format_rate,
}


def as_options(text: str) -> str:
    """A message names keywords, as in `out=`, `force=True` or `library='mpich'`. This gives the command's options."""

    def option(keyword: re.Match[str]) -> str:
        value = f"{keyword[4]}={keyword[5]}" if keyword[4] else keyword[2] or keyword[3]
        return shlex.join(filter(None, [f"--{keyword[1].replace('_', '-')}", value]))

    return _KEYWORD.sub(option, text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def spaced(quantity: str) -> str:
    return re.sub(r"(?<=\d)(?=[A-Za-z/]+$)", " ", quantity)


def value_text(name: str, value: Any) -> str:
    """A dimension's value with its unit, such as 300 ns. A table for several places has a list of values."""
    if isinstance(value, list):
        return " and ".join(value_text(name, item) for item in value)
    if not isinstance(value, int | float):
        return str(value)
    form = next((form for ends, form in _FORMATS.items() if name.endswith(ends)), None)
    return spaced(form(value)) if form else f"{value:.10g}"


def typed_value(name: str, value: Any) -> str:
    """The same as one word of a command."""
    return value_text(name, value).replace(" ", "") if isinstance(value, int | float) else str(value)


def typed_argument(name: str, value: Any) -> Any:
    """The same for Python, where a plain number needs no quotes."""
    return value if (text := typed_value(name, value)) == str(value) else text


def memory(nbytes: float) -> str:
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB")):
        if nbytes >= 1 << power:
            return f"{nbytes / (1 << power):,.1f} {unit}"
    return f"{nbytes / 1024:.0f} KiB"


def duration(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 120 else f"{seconds:.{1 if seconds < 10 else 0}f} s"


def version_text(version: Sequence[int]) -> str:
    return ".".join(map(str, version))


def some(names: Sequence[str], most: int = 4) -> str:
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most} more" if len(names) > most else listed


def file_stem(parts: Sequence[str]) -> str:
    return re.sub(r"[^\w.=-]+", "_", "-".join(parts), flags=re.ASCII)[:200]
