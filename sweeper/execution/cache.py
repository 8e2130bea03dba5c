"""The SQLite cache of finished cells. Only the client touches it."""

import json
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from simcore.errors import InputError
from sweeper.execution.fingerprint import core_fingerprint
from sweeper.execution.lockless import Record, SideFiles, journal_of, locks_work, private_copy
from sweeper.execution.tasks import CELL, PackedRow
from sweeper.inputs.errors import SweepError, check_version
from sweeper.inputs.files import replace_files

T = TypeVar("T")

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"CSWP")
_LOCK_SECONDS = 2  # No signal is handled while SQLite waits.
_LOCK_ERRORS = ("SQLITE_BUSY", "SQLITE_IOERR_LOCK", "SQLITE_IOERR_RDLOCK", "SQLITE_IOERR_CHECKRESERVEDLOCK")
_MOST_SIDE_FILES = 32
_KEYS_PER_QUERY = 900

# Rows are only ever added, so sweeps that share the file cannot undo each other's work.
# SQLite checks its own structure, not the bytes of a value: hence the checksum.
_SCHEMA = """CREATE TABLE series (
    core TEXT NOT NULL, key BLOB NOT NULL, cells BLOB NOT NULL, reasons BLOB NOT NULL, checksum INTEGER NOT NULL,
    UNIQUE (core, key, checksum))"""
_ROWS = "SELECT key, CAST(cells AS BLOB), CAST(reasons AS BLOB), checksum FROM series"

# Checking a file's structure takes 1 ms for each MiB, so it is skipped while the file is as this process left it.
_left_as: dict[Path | None, tuple[int, ...] | None] = {}


class Usage(NamedTuple):
    nbytes: int
    core: str  # The fingerprint of the installed core.
    cells: int
    stale_cells: int  # From another version of the core, so never used.
    removed_cells: int = 0
    freed_bytes: int = 0


class Cache:
    """Rows by key, for this version of the core. With `path` None they last only as long as this object.

    It never waits long for SQLite's lock. Where locks fail, or once another process keeps this one, it goes on with
    a private copy and adds its rows to a side file. Whoever next has the lock moves them into the database.
    """

    def __init__(self, path: str | Path | None) -> None:
        self.path = None if path is None else Path(path)
        self._core = core_fingerprint()
        self._side = SideFiles(self.path) if self.path else None
        self._is_copy = False
        self._db = sqlite3.connect(":memory:")
        try:
            with self._reported():
                self._open()
        except BaseException:
            self._db.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._db.close()
        _left_as[self.path] = None if error_type else stamp(self.path)

    def lookup(self, keys: Sequence[bytes]) -> list[PackedRow]:
        rows = []
        with self._reported():
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                batch = keys[start : start + _KEYS_PER_QUERY]
                query = f"{_ROWS} WHERE core = ? AND key IN ({','.join('?' * len(batch))})"
                rows += [_checked(*record) for record in self._query(query, self._core, *batch)]
        return rows

    def verify(self) -> None:
        """Checks every entry; a sweep checks only those that it uses."""
        with self._reported():
            for record in self._query(_ROWS):
                _checked(*record)

    def store(self, rows: Iterable[PackedRow]) -> None:
        """Commits the rows, except failures: the next run tries those again."""
        records = []
        for row in rows:
            if not row.failed:
                reasons = json.dumps(row.reasons).encode() if row.reasons else b""
                records.append((self._core, row.key, row.cells, reasons, zlib.crc32(row.key + row.cells + reasons)))
        with self._reported():
            self._despite_locks(lambda: self._insert(records))
            if self._side and self._is_copy:
                self._side.append(records)

    def usage(self) -> Usage:
        with self._reported():
            nbytes = dict(self._query("SELECT core = ?, SUM(LENGTH(cells)) FROM series GROUP BY 1", self._core))
            size = self.path.stat().st_size + self._side.nbytes if self.path and self._side else 0
        return Usage(size, self._core, nbytes.get(1, 0) // CELL.itemsize, nbytes.get(0, 0) // CELL.itemsize)

    def remove_stale(self) -> None:
        """Also moves the rows of the side files into the database."""
        with self._reported():
            self._despite_locks(self._shrink)
            if self.path and self._is_copy:
                if locks_work(self.path.resolve().parent) or journal_of(self.path).exists():
                    raise SweepError(f"another sweep is writing the cache {self.path}; try again once it has ended")
                replace_files({self.path.resolve(): self._db.serialize()})
            if self._side:
                self._side.remove()

    def _open(self) -> None:
        if self.path is None:
            return self._prepare()
        if self.path.is_dir():
            raise InputError(f"the cache {self.path} is a folder; name a file, such as {self.path / 'cache.sqlite'}")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not locks_work(self.path.resolve().parent):
            return self._use_a_copy(self.path)
        self._db.close()
        # The rollback journal stays: WAL needs shared memory, which network file systems lack.
        self._db = sqlite3.connect(self.path, timeout=_LOCK_SECONDS)
        return self._despite_locks(self._load)

    def _use_a_copy(self, path: Path) -> None:
        self._db.close()
        if not path.exists():
            path.touch()
        self._db, self._is_copy = private_copy(path), True
        self._load()

    def _despite_locks(self, step: Callable[[], T]) -> T:
        try:
            return step()
        except sqlite3.OperationalError as error:
            if self.path is None or not error.sqlite_errorname.startswith(_LOCK_ERRORS):
                raise
        self._use_a_copy(self.path)
        return step()

    def _load(self) -> None:
        self._prepare()
        if self._side:
            self._insert(self._side.read())
            idle = self._side.idle()
            if not self._is_copy:
                self._side.remove(idle)
            elif len(idle) > _MOST_SIDE_FILES:
                with suppress(OSError):  # A cache that cannot be written can still be read.
                    self._side.append(self._side.read(idle))
                    self._side.remove(idle)

    def _query(self, query: str, *values: str | bytes) -> sqlite3.Cursor:
        return self._despite_locks(lambda: self._db.execute(query, values))

    def _insert(self, records: Iterable[Record]) -> None:
        with self._db:
            self._db.executemany("INSERT OR IGNORE INTO series VALUES (?, ?, ?, ?, ?)", records)

    def _shrink(self) -> None:
        with self._db:
            self._db.execute("DELETE FROM series WHERE core != ?", [self._core])
        self._db.execute("VACUUM")

    def _prepare(self) -> None:
        if not self._pragma("page_count"):
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                if not self._pragma("application_id"):  # Another sweep may have been quicker.
                    self._db.execute(_SCHEMA)
                    self._db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                    self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        if self._pragma("application_id") != _APPLICATION_ID:
            raise SweepError(f"{self.path} is a database, but no collsweep cache; choose another file with `cache=`")
        check_version(f"the cache {self.path}", self._pragma("user_version"), FORMAT_VERSION)
        unchanged = (now := stamp(self.path)) is not None and _left_as.get(self.path) == now
        if not unchanged and (verdict := self._db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict.splitlines()[-1])

    def _pragma(self, name: str) -> int:
        return int(self._db.execute(f"PRAGMA {name}").fetchone()[0])

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            raise SweepError(
                f"cannot use the cache {self.path}: {error}; free some space or choose another file with `cache=`. "
                "Finished cells are kept, and the same command resumes"
            ) from None
        except (sqlite3.DatabaseError, UnicodeError, TypeError) as error:
            raise SweepError(
                f"the cache {self.path} is damaged ({error}); move it away or choose another file with `cache=`"
            ) from None


def stamp(path: Path | None) -> tuple[int, ...] | None:
    """Changes whenever the file does. None if there is no file."""
    with suppress(OSError):
        return None if path is None else attrgetter("st_ino", "st_mtime_ns", "st_size")(path.stat())
    return None


def _checked(key: bytes, cells: bytes, reasons: bytes, checksum: int) -> PackedRow:
    if zlib.crc32(key + cells + reasons) != checksum:
        raise sqlite3.DatabaseError("an entry does not match its checksum")
    return PackedRow(key, cells, tuple(json.loads(reasons)) if reasons else ())
