"""Slurm's node lists, such as `cn[001-016,020],login`."""

import re

from hostlist import MAX_SIZE, BadHostlist, expand_hostlist

from simcore.errors import InputError

_PART = re.compile(r"(?:[^\s,\[]++|\[[^\]]*+\]?)++")
_MOST_BRACKETS = 8


def parts(text: str) -> list[str]:
    """What the commas outside of brackets divide."""
    return _PART.findall(text)


def expand(text: str) -> list[str]:
    """The names in the order given, each once."""
    names: dict[str, None] = {}
    for part in parts(text):
        try:
            if part.count("[") > _MOST_BRACKETS or _longest_run(part) > MAX_SIZE:
                raise BadHostlist("too large")
            names.update(dict.fromkeys(expand_hostlist("".join(part.split()))))
        except (BadHostlist, ValueError) as error:
            raise InputError(
                f"{part!r:.80} is no node list ({error}); write up to {MAX_SIZE:,} names like cn[001-016,020]"
            ) from None
        if len(names) > MAX_SIZE:
            raise InputError(f"a node list has over {MAX_SIZE:,} names, which is the limit")
    return list(names)


def _longest_run(part: str) -> int:
    """The library limits each range and their product, but not the sum of the ranges within one pair of brackets."""
    lists = (re.findall(r"(?<!\d)(\d++)-(\d+)", inside) for inside in re.findall(r"\[([^\]]*)", part))
    return max((sum(int(last) - int(first) for first, last in ranges) for ranges in lists), default=0)
