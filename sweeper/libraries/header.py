"""Reads the header of an exported file back."""

import json
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

_COMMENTS = re.compile(r"^[ \t]*#[ \t]*([A-Z]\w+: .*)", re.MULTILINE)
_STRINGS = re.compile(r'"(?:# )?([A-Z]\w+: (?:[^"\\]|\\.)*+)"')
_PREDICTED = re.compile(r"(\w+) on (\d{1,9}) x (\d{1,9}):(.*)")
_GAIN = re.compile(r"(?<!\S)(\d{1,18})=(\d{1,9}(?:\.\d+)?)(?!\S)")


class Header(NamedTuple):
    """A file that was written by hand has an empty one."""

    launch: str = ""
    beside: str = ""  # The checksum of the file that was exported with it.
    keeps: tuple[str, ...] = ()  # The site's files whose rules it holds, each quoted.
    ranks_per_node: tuple[int, ...] = ()
    placements: tuple[str, ...] = ()
    predicted: Mapping[tuple[str, int, int], Mapping[int, float]] = {}  # By collective, nodes, ranks per node and size.

    @property
    def cyclic(self) -> bool:
        return bool(self.placements) and all(text.partition(":")[0] == "cyclic" for text in self.placements)


def read_header(text: str) -> Header:
    entries = [line.partition(": ")[::2] for line in _lines(text)]
    first = dict(reversed(entries))
    layout = dict(part.strip().partition(" ")[::2] for part in first.get("Layout", "").split(";"))
    per_node = tuple(map(int, re.findall(r"\b[1-9]\d{0,8}\b", layout.get("ranks_per_node", ""))))
    keeps = tuple(value.strip() for key, value in entries if key == "Keeps")
    placements = tuple(layout.get("placement", "block").strip().split(", ")) if per_node else ()
    predicted = {
        (found[1], int(found[2]), int(found[3])): {int(size): float(gain) for size, gain in _GAIN.findall(found[4])}
        for key, value in entries
        if key == "Predicted" and (found := _PREDICTED.match(value))
    }
    return Header(first.get("Launch", ""), first.get("Beside", "").strip(), keeps, per_node, placements, predicted)


def checksum(text: str) -> str:
    """White space does not count, so that a file may be saved with other line ends."""
    return f"CRC-32 {zlib.crc32(''.join(text.split()).encode()):08x}"


def _lines(text: str) -> list[str]:
    if not text.lstrip().startswith("{"):
        return _COMMENTS.findall(text)
    with suppress(ValueError):
        return [json.loads(f'"{string}"') for string in _STRINGS.findall(text)]
    return []
