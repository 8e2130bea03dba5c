"""A trace, parsed and matched: all that does not depend on the platform or on the algorithms."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from simcore.arrays import Array, Floats, Ints
from simcore.traces.actions import parse_rows
from simcore.traces.byte_counts import STAMP, is_old_recording
from simcore.traces.calls import TraceCall, find_calls
from simcore.traces.dialect import CURRENT, detect, parse_dialect
from simcore.traces.files import TraceFile, read_files
from simcore.traces.lines import and_more, split_lines
from simcore.traces.names import Action
from simcore.traces.requests import drop_free_messages, empty_unsized_sends, find_partners, find_waits

_VERSION_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*#\s*version:\s*1\.0")


@dataclass(frozen=True, eq=False, repr=False)
class Rows:
    """A row per action, rank by rank in program order. Each rank's last row is an END."""

    rank: Array
    action: Array
    peer: Array
    amount: Floats  # bytes, flops or seconds
    until: Array  # the row at whose end a request is over
    partner: Array  # the row of a send's receive, or of a receive's send
    file: Array
    line: Array


@dataclass(frozen=True, eq=False)
class Trace:
    name: str
    ranks: int
    lines: int
    dialect: str
    warnings: tuple[str, ...]
    files: tuple[str, ...] = field(repr=False)  # Their names, for messages.
    rows: Rows = field(repr=False)
    all_calls: tuple[TraceCall, ...] = field(repr=False)  # The distinct calls of collectives, the tunable ones first.
    sequence: Ints = field(repr=False)  # Which of them is made first, second...
    sized: bool  # False if derived datatypes hide the size of some messages, which are replayed as empty.
    is_recording: bool  # Whether SimGrid's recorder wrote it, which drops the communicators of collectives.

    @cached_property
    def calls(self) -> tuple[TraceCall, ...]:
        """The distinct calls that a table can have rules for."""
        return tuple(call for call in self.all_calls if call.tunable)

    @cached_property
    def digest(self) -> str:
        """A hash that is equal for traces that do the same, however they are written."""
        rows = self.rows
        digest = hashlib.sha256(repr([rows.rank.size, *(call.key for call in self.all_calls)]).encode())
        for column in (rows.action, rows.peer, rows.amount, rows.until, rows.partner, self.sequence):
            digest.update(column.tobytes())
        return digest.hexdigest()

    @property
    def repeats(self) -> Ints:
        """How often each of `calls` is made."""
        return np.bincount(self.sequence, minlength=len(self.calls))[: len(self.calls)]

    def where(self, row: int) -> str:
        return f"{self.files[self.rows.file[row]]}, line {self.rows.line[row]}"

    def where_called(self, call: int) -> str:
        """The line on which rank 0 first makes one of `all_calls`."""
        return self.where(np.flatnonzero(self.rows.action == Action.COLLECTIVE)[(self.sequence == call).argmax()])


def read_trace(path: str | os.PathLike[str], dialect: str | None = None) -> Trace:
    """Reads a SimGrid time-independent trace.

    `path` is one file for all ranks, or an index of files. `dialect` is "current", "3.20-3.28" or "no-tags". By default
    it is detected, and a trace that two dialects read differently raises InputError.
    """
    return parse_trace(str(path), read_files(path), dialect)


def parse_trace(name: str, files: Sequence[TraceFile], dialect: str | None = None) -> Trace:
    """The trace in one file for all ranks, or in one for each. `name` stands for it in messages."""
    warnings: list[str] = []
    lines = split_lines(name, files, warnings)
    chosen = None if dialect is None else parse_dialect(dialect)
    marked = CURRENT if _VERSION_LINE.match(files[0].content) else None
    form = detect(lines, chosen or marked)
    parsed = parse_rows(lines, form)
    if not chosen and is_old_recording(parsed, lines, replace(form, recorded=False) if marked else form, warnings):
        form = replace(form, shifted=True)
        parsed = parse_rows(lines, form)
        warnings.append(f"{name}: repaired the waits and counts that SimGrid 3.20-3.28 recorded wrongly")
    calls = find_calls(parsed, lines, form, warnings)
    until = find_waits(parsed, lines, form.recorded, warnings)
    drop_free_messages(parsed)
    unsized = np.append(empty_unsized_sends(parsed), calls.unsized)
    partner = find_partners(parsed, lines, warnings)
    if unsized.size:
        warnings.append(
            f"{name}: derived datatypes (id -1) are recorded without a size, so the size is unknown at "
            f"{lines.where(unsized.min())}{and_more(unsized.size)}. Such messages are replayed as empty, and the times "
            "are too short; write their counts in bytes, with type 6"
        )
    peer = np.where(parsed.action < Action.IRECV, parsed.dst, parsed.src) * (parsed.action <= Action.RECV)
    rank, peer, *references = (
        column.astype(np.int32)
        for column in (parsed.rank, peer, until, partner, lines.file[parsed.entry], lines.number[parsed.entry])
    )
    rows = Rows(rank, parsed.action, peer, parsed.amount, *references)
    # The recorder always writes an index. A trace that was typed may have a bare `init` too.
    indexed = len(files) > 1 or Path(files[0].name).name != Path(name).name or bool(STAMP.search(name))
    recorded = (form.recorded and indexed) or any(text.lower().startswith("comm_split") for text in lines.texts)
    about = name, lines.ranks, lines.rank.size, form.name, tuple(warnings), lines.files
    return Trace(*about, rows, calls.distinct, calls.sequence, sized=not unsized.size, is_recording=recorded)
