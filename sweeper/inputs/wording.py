"""The wording that messages share."""

import re
import shlex
from collections.abc import Sequence

_KEYWORD = re.compile(r"`([a-z_]+)=(?:True|'([^`]*)'|(\d[^`]*)|\{'(\w+)': '?([^`]*?)'?\})?`")


def as_options(text: str) -> str:
    """A message names keywords, as in `out=`, `force=True` or `library='mpich'`. This gives the command's options."""

    def option(keyword: re.Match[str]) -> str:
        value = f"{keyword[4]}={keyword[5]}" if keyword[4] else keyword[2] or keyword[3]
        return shlex.join(filter(None, [f"--{keyword[1].replace('_', '-')}", value]))

    return _KEYWORD.sub(option, text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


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
