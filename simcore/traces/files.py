"""Finding the files of a trace, which is one file or an index of them."""

import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from simcore.errors import InputError, TooLarge
from simcore.traces.names import NAMES

MAX_BYTES = 1 << 30
MAX_RANKS = 1 << 20

RANK = re.compile(r"([pP]?)([0-9]{1,9})")


class TraceFile(NamedTuple):
    name: str  # Stands for it in messages.
    content: bytes

    def lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self.content), "utf-8-sig", "replace")


def read_files(path: str | os.PathLike[str]) -> list[TraceFile]:
    """The trace itself, or the files that its index lists. Of several, file k is rank k's."""
    path = Path(path)
    first = _read(path, MAX_BYTES)
    if b"\0" in first.content[:1024]:
        raise InputError(f"{path} is not UTF-8 text; unpack it, or save it as UTF-8")
    paths: list[Path] = []
    for number, line in enumerate(first.lines(), 1):
        if not (entry := line.strip()) or entry.startswith("#"):
            continue
        found = _locate(entry, path.parent)
        if not paths and not found and _is_action(entry):
            return [first]
        if not found:
            what = "not a file" if paths else "neither an action such as `0 init` nor a file"
            raise InputError(
                f"{path}, line {number}: {entry!r:.200} is {what} beside this index or in the working folder"
            )
        if len(paths) == MAX_RANKS:
            raise TooLarge(f"{path} lists more than {MAX_RANKS:,} files, which is the limit")
        paths.append(found)
    files, room = {}, MAX_BYTES
    for found in dict.fromkeys(paths):
        files[found] = _read(found, room)
        room -= len(files[found].content)
    return [files[found] for found in paths] if len(files) > 1 else list(files.values()) or [first]


def _is_action(line: str) -> bool:
    rank, name = [*line.split(None, 2), ""][:2]
    return bool(RANK.fullmatch(rank)) or name.lower() in NAMES


def _locate(entry: str, folder: Path) -> Path | None:
    # The last candidate finds a recording that has moved: its index names the files by their old path.
    listed = Path(entry)
    candidates = (folder / listed, listed, folder / listed.parent.name / listed.name)
    return next(filter(os.path.isfile, candidates), None)  # Path.is_file raises on a name that is too long.


def _read(path: Path, room: int) -> TraceFile:
    try:
        if path.stat().st_size > room:
            raise TooLarge(f"with {path} the trace is larger than {MAX_BYTES >> 30} GiB, which is the limit")
        if not path.is_file():
            raise InputError(f"{path} is not a plain file; give the trace, or the index that lists its files")
        return TraceFile(str(path), path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read the trace {path}: {error.strerror}") from None
