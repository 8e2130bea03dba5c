"""Tells the recordings of SimGrid 3.20-3.28, in which many counts are already bytes, from those of today."""

import re

from simcore.errors import InputError
from simcore.traces import fields
from simcore.traces.actions import NULL_WORDS, Parsed
from simcore.traces.dialect import MESSAGES, OLD_RECORDING, Buffer, Dialect, ambiguous, is_block, split_arguments
from simcore.traces.lines import Lines
from simcore.traces.names import COLLECTIVES, NONBLOCKING
from simcore.traces.requests import matched_waits

# The recorder names its files by the Unix time.
STAMP = re.compile(r"(\d{10})\.\d+_rank-\d+\.txt$")
_YEAR_2022 = 1_640_995_200


def is_old_recording(rows: Parsed, lines: Lines, dialect: Dialect, warnings: list[str]) -> bool:
    """An old recording's waits count ranks from 1. Raises InputError if no line tells, and the sizes depend on it."""
    as_written, from_one = matched_waits(rows)
    if as_written != from_one:
        return from_one > as_written
    if not (dialect.recorded and dialect.tags and (doubt := _first_doubt(lines, dialect))):
        return False
    text, count, element_bytes = doubt
    readings = (
        f"the count {count} means {count * element_bytes:,} bytes today, but {count:,} bytes "
        "if SimGrid 3.20 to 3.28 (2018 to 2021) recorded it"
    )
    if not ((stamp := STAMP.search(lines.files[0])) and int(stamp[1]) >= _YEAR_2022):
        raise ambiguous(lines.where_first(text), readings, OLD_RECORDING)
    warnings.append(
        f"{lines.where_first(text)}: {readings}. The date in the file's name is later, so it is read as today's; "
        f"otherwise give `dialect='{OLD_RECORDING}'`"
    )
    return False


def _first_doubt(lines: Lines, dialect: Dialect) -> tuple[int, int, int] | None:
    """A text, with its count and element size, that the two read differently. None if any line rules the old out."""
    doubt = None
    for text in range(len(lines.texts)):
        name, *words = lines.words(text)
        name = NONBLOCKING.get(name.lower(), name.lower())
        # Those recorders gave every message a type, and no test any arguments.
        if (name in MESSAGES and len(words) < 4) or (name == "test" and words):
            return None
        for buffer in _buffers(name, words, dialect):
            element_bytes = _scale(name, buffer)
            for word in buffer.counts if element_bytes > 1 else ():
                if not word.isdecimal() or len(word) > 15 or int(word) % element_bytes:
                    return None
                if int(word) and not doubt:
                    doubt = text, int(word), element_bytes
    return doubt


def _buffers(name: str, words: list[str], dialect: Dialect) -> list[Buffer]:
    if name in MESSAGES and words[0] not in NULL_WORDS:
        return [Buffer(words[2:3], words[3:4])]
    if name == "sendrecv":
        return [Buffer(words[:1], words[4:5]), Buffer(words[2:3], words[5:6])]
    if name not in COLLECTIVES or is_block(name, words, dialect):
        return []
    if name in ("gather", "scatter") and len(words) == 4:  # The recorder left out a receive count of 0.
        words = [words[0], "0", *words[1:]]
    sent, received, _ = split_arguments(name, words, dialect)
    return [sent, received]


def _scale(name: str, buffer: Buffer) -> int:
    """By how much an old recorder would have multiplied the buffer's counts."""
    try:
        datatype = fields.whole("".join(buffer.datatype), "the datatype")
    except InputError:  # Left out, or a fault that the reader of the line names.
        return 1
    return fields.TYPE_BYTES.get(datatype, 1) if name == "alltoallv" or datatype not in fields.BASIC_TYPES else 1
