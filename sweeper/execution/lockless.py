"""Sharing the cache without its lock: reading a private copy, and adding rows to side files."""

import filecmp
import logging
import os
import re
import shutil
import sqlite3
import sys
import tempfile
import time
import uuid
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

log = logging.getLogger(__name__)

Record = tuple[str, bytes, bytes, bytes, int]
"""The core, the key, the cells, their reasons and the checksum."""

_MOUNTS = Path("/proc/self/mounts")
# With these options of Lustre and NFS a lock succeeds, but other nodes do not see it.
_NODE_LOCAL_LOCKS = re.compile(r"\b(localflock|nolock|local_lock=(all|posix))\b")
_NO_LOCKS = "win32-none" if sys.platform == "win32" else "unix-none"  # With nolock=1, SQLite still tests one.
_COPY_TRIES = 10
_IDLE_SECONDS = 3600
_PROCESS = uuid.uuid4().hex  # Unlike a process id, it is not used on another node too.


def locks_work(folder: Path) -> bool:
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            fcntl.lockf(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return not _NODE_LOCAL_LOCKS.search(_mount_options(folder.resolve()))


def _mount_options(folder: Path) -> str:
    lines = _MOUNTS.read_text(errors="replace").splitlines() if _MOUNTS.exists() else []
    options = {point: listed for _, point, _, listed, *_ in (line.split(" ") for line in lines)}
    return next((options[str(above)] for above in (folder, *folder.parents) if str(above) in options), "")


def journal_of(database: Path) -> Path:
    return Path(f"{database.resolve()}-journal")


def private_copy(database: Path) -> sqlite3.Connection:
    """The database as it was last committed, even if a sweep that has the lock is writing it, or died doing so."""
    private = sqlite3.connect("")
    for _ in range(_COPY_TRIES):
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copyfile(database, Path(folder, "copy"))
            with suppress(FileNotFoundError):
                shutil.copyfile(journal_of(database), journal_of(copy))
            if filecmp.cmp(database, copy, shallow=False):
                with closing(sqlite3.connect(f"{copy.as_uri()}?vfs={_NO_LOCKS}", uri=True)) as source:
                    if source.execute("PRAGMA page_count").fetchone()[0]:  # The backup of nothing has a page.
                        source.backup(private)
                return private
        time.sleep(0.1)
    log.warning("Another sweep keeps changing %s, so its cells are not used this time.", database)
    return private


class SideFiles:
    """A folder beside the cache, in which each process appends to a file of its own, a line for each record."""

    def __init__(self, database: Path) -> None:
        self._folder = Path(f"{database.resolve()}.rows")
        self._sizes_read: dict[Path, int] = {}

    @property
    def nbytes(self) -> int:
        return sum(stat.st_size for stat in self._stats().values())

    def append(self, records: Iterable[Record]) -> None:
        # A line starts with its break, so that one that a kill cut short does not spoil the next.
        lines = [
            b"\n%s %s %d" % (core.encode(), b" ".join(map(b64encode, blobs)), crc) for core, *blobs, crc in records
        ]
        if lines:
            self._folder.mkdir(exist_ok=True)
            with (self._folder / f"{_PROCESS}-{os.getpid()}").open("ab") as file:
                file.write(b"".join(lines))

    def read(self, paths: Iterable[Path] | None = None) -> Iterator[Record]:
        """A line that is unfinished or damaged is skipped, so its cells are simulated again."""
        for path in self._stats() if paths is None else paths:
            with suppress(FileNotFoundError), path.open("rb") as file:
                for line in file:
                    with suppress(ValueError):
                        core, *blobs, checksum = line.split(b" ")
                        key, cells, reasons = map(b64decode, blobs)
                        if zlib.crc32(key + cells + reasons) == int(checksum):
                            yield core.decode(), key, cells, reasons, int(checksum)
                self._sizes_read[path] = file.tell()

    def idle(self) -> list[Path]:
        return [path for path, stat in self._stats().items() if time.time() - stat.st_mtime > _IDLE_SECONDS]

    def remove(self, paths: Iterable[Path] | None = None) -> None:
        """Removes the files that were read to their end. A process that is still alive then starts a new one."""
        for path in self._sizes_read if paths is None else paths:
            with suppress(OSError):
                if path.stat().st_size == self._sizes_read.get(path):
                    path.unlink()

    def _stats(self) -> dict[Path, os.stat_result]:
        stats = {}
        for path in self._folder.glob("[!.]*"):
            with suppress(FileNotFoundError):
                stats[path] = path.stat()
        return stats
