"""Turns lines into rows of actions. The arguments of collectives are read later, a whole call at a time."""

from array import array
from dataclasses import dataclass
from functools import cache

import numpy as np

from simcore.arrays import Array, Floats, Ints, ranges
from simcore.errors import InputError, unknown
from simcore.traces import fields, names
from simcore.traces.dialect import Dialect, is_block
from simcore.traces.lines import Lines
from simcore.traces.names import Action

POLL_SECONDS = 1e-4
"""What SimGrid charges for one look at a request or at the incoming messages."""

NULL, LATEST, EVERYONE = -1, -3, -4
"""In place of a rank: the null process, a wait that names no request, and the peers of a non-blocking collective."""
NULL_OR_ANY = -5
"""The source -333, which SimGrid records both for the null process and for a wildcard."""
ANY_TAG = -444
NULL_WORDS = ("-666", "-333")
_THIS_RANK = -2
_COLLECTIVE_TAGS = {tag: tag for tag in names.WAIT_TAGS.values()} | {
    names.IALLTOALLW_TAG: names.WAIT_TAGS["ialltoallv"]
}
_BUFFERED = {"bsend": "send", "ibsend": "isend"}
_SENDS = {"send": Action.SEND, "isend": Action.ISEND, "ssend": Action.SSEND, "issend": Action.ISSEND}
_RECEIVES = {"recv": Action.RECV, "irecv": Action.IRECV}

# action, src, dst, tag, amount
Row = tuple[Action, int, int, int, float]


@dataclass(eq=False)
class Parsed:
    """Rank by rank in program order. A line gives up to two rows, and each rank's last row is an END."""

    entry: Ints  # in `Lines`; that of a rank without lines is a neighbour's
    rank: Ints
    action: Array
    src: Ints
    dst: Ints
    tag: Ints  # for a waitall, the most requests that the application gave it
    amount: Floats  # bytes (a receive's room; NaN for a send of a derived type), flops or seconds


def parse_rows(lines: Lines, dialect: Dialect) -> Parsed:
    values, lengths = array("d"), np.zeros(len(lines.texts), np.int64)
    for text in range(len(lines.texts)):
        try:
            rows = _parse(lines.words(text), dialect)
        except InputError as error:
            raise InputError(f"{lines.where_first(text)}: {error}") from None
        lengths[text] = len(rows)
        for row in rows:
            values.extend(row)
    values.extend((Action.END, 0, 0, 0, 0))
    table = np.array(values).reshape(-1, 5)
    index = ranges((lengths.cumsum() - lengths)[lines.text], lengths[lines.text])
    entry = np.arange(lines.text.size).repeat(lengths[lines.text])
    everyone, rank = np.arange(lines.ranks), lines.rank[entry]
    ends = rank.searchsorted(everyone, "right")
    index, rank = np.insert(index, ends, -1), np.insert(rank, ends, everyone)
    entry = np.insert(entry, ends, lines.rank.searchsorted(everyone, "right") - 1)
    action, src, dst, tag = (table[:, column].astype(np.int64)[index] for column in range(4))
    src, dst = np.where(src == _THIS_RANK, rank, src), np.where(dst == _THIS_RANK, rank, dst)
    return Parsed(entry, rank, action.astype(np.int8), src, dst, tag, table[index, 4])


def _parse(words: list[str], dialect: Dialect) -> list[Row]:
    name, arguments = words[0].lower() if words else "", words[1:]
    if name in names.IGNORED:
        return []
    if name in _BUFFERED and arguments and arguments[0] in NULL_WORDS:
        name = _BUFFERED[name]
    if name not in names.USAGE:
        raise _unknown(words)
    if is_block(names.NONBLOCKING.get(name, name), arguments, dialect):
        return [_collective(name)]
    if name != "test" or arguments:  # Recordings before SimGrid 3.31 leave its arguments out.
        _check_length(name, len(arguments), dialect)
    if name == "compute":
        return [(Action.COMPUTE, 0, 0, 0, fields.amount(arguments[0], "flops"))]
    if name in _SENDS or name in _RECEIVES:
        return _message(name, arguments if dialect.tags else [arguments[0], "0", *arguments[1:]], dialect)
    if name in ("wait", "test"):
        return [_wait(Action[name.upper()], arguments, dialect)]
    if name == "sendrecv":
        return _exchange(arguments, dialect)
    if name == "sleep":
        return [(Action.SLEEP, 0, 0, 0, fields.amount(arguments[0], "seconds"))]
    if name == "waitall":
        counted = arguments and arguments[0].isdecimal() and len(arguments[0]) < 10
        return [(Action.WAITALL, 0, 0, int(arguments[0]) if counted else fields.MAX_COUNT, 0)]
    return [_collective(name), *_combining(names.NONBLOCKING.get(name, name), arguments, dialect)]


def _unknown(words: list[str]) -> InputError:
    if not words:
        return InputError("the rank has no action after it; a line reads `rank action arguments`")
    if words[0].lower() in names.UNSUPPORTED:
        return InputError(f"{words[0]} cannot be replayed, here or by SimGrid; rewrite it with the actions that can")
    return unknown("action", words[0], sorted(names.NAMES))


@cache
def _length(usage: str, ranks: int) -> tuple[int, int]:
    """The least and the most arguments."""
    required = usage.partition("[")[0]
    return len(required.split()) + required.count("*P") * (ranks - 1), len(usage.split())


def _check_length(name: str, given: int, dialect: Dialect) -> None:
    usage = (names.USAGE if dialect.tags else names.UNTAGGED_USAGE)[name]
    if name.endswith("alltoallv") and dialect.alltoallv_displaced:
        usage = "stotal scount*P sdispl*P rtotal rcount*P rdispl*P [stype [rtype]]"
    least, most = _length(usage, dialect.ranks)
    # Surplus fields are ignored, except where they may be a tag that would shift the others.
    if given < least or (given > most and not dialect.tags and usage != names.USAGE[name] and name != "alltoallv"):
        form = f"`{name} {usage}`".replace(" `", "`") + (f", with P = {dialect.ranks}" if "*P" in usage else "")
        arguments = "1 argument" if given == 1 else f"{given} arguments"
        raise InputError(f"{name} has {arguments}, but in this trace ({dialect.name} dialect) it reads {form}")


def _message(name: str, arguments: list[str], dialect: Dialect) -> list[Row]:
    tag = fields.whole(arguments[1], "the tag")
    if name in _SENDS:
        dst = _destination(arguments[0], dialect)
        return [(_SENDS[name], _THIS_RANK, dst, tag, _sent_bytes(arguments[2], arguments[3:4], dialect))]
    src = _source(arguments[0], dialect)
    element_bytes = dialect.element_bytes(arguments, 3)
    if tag == ANY_TAG and src >= 0:
        raise InputError("a receive with any tag (MPI_ANY_TAG, -444) is not supported; write the tag of its message")
    count = fields.count(arguments[2], -fields.MAX_COUNT) if len(arguments) > 2 else None
    room = np.inf if count is None or count < 0 else _room(count, element_bytes)
    poll: list[Row] = [(Action.POLL, 0, 0, 0, POLL_SECONDS)] if count and count < 0 and src >= 0 else []
    return [*poll, (_RECEIVES[name], src, _THIS_RANK, tag, room)]


def _exchange(arguments: list[str], dialect: Dialect) -> list[Row]:
    nbytes = _sent_bytes(arguments[0], arguments[4:5], dialect)
    room = _room(fields.count(arguments[2]), dialect.element_bytes(arguments, 5))
    dst, src = _destination(arguments[1], dialect), _source(arguments[3], dialect)
    return [(Action.SENDRECV, _THIS_RANK, dst, 0, nbytes), (Action.RECV, src, _THIS_RANK, 0, room)]


def _sent_bytes(word: str, datatype: list[str], dialect: Dialect) -> float:
    count, element_bytes = fields.count(word), dialect.element_bytes(datatype, 0)
    return np.nan if count and not element_bytes and datatype == [fields.DERIVED] else count * element_bytes


def _room(count: int, element_bytes: int) -> float:
    """A derived type's size is not recorded, so a receive of one takes whatever comes."""
    return count * element_bytes if element_bytes else np.inf


def _destination(word: str, dialect: Dialect) -> int:
    return NULL if word in NULL_WORDS else fields.rank(word, "the destination", dialect.ranks)


def _source(word: str, dialect: Dialect) -> int:
    if word == "-555":
        raise InputError(
            "a wildcard receive (any source, MPI_ANY_SOURCE, -555) is not supported; write the sender's rank"
        )
    if word == "-333":
        return NULL_OR_ANY
    return NULL if word in NULL_WORDS else fields.rank(word, "the source", dialect.ranks)


def _wait(action: Action, arguments: list[str], dialect: Dialect) -> Row:
    if not arguments:
        return action, LATEST, 0, 0, 0
    src, dst, tag = map(fields.whole, arguments, ("the source", "the destination", "the tag"))
    if tag in _COLLECTIVE_TAGS:
        return action, EVERYONE, EVERYONE, _COLLECTIVE_TAGS[tag], 0
    src, dst = (NULL if peer < 0 else peer - dialect.shifted for peer in (src, dst))
    return action, src, dst, tag, 0


def _collective(name: str) -> Row:
    if name in names.NONBLOCKING:
        return Action.COLLECTIVE, EVERYONE, EVERYONE, names.WAIT_TAGS[name], 0
    return Action.COLLECTIVE, 0, 0, 0, 0


def _combining(name: str, arguments: list[str], dialect: Dialect) -> list[Row]:
    if "flops" not in names.COLLECTIVES[name]:
        return []
    flops = fields.amount(arguments[dialect.ranks if name == "reducescatter" else 1], "flops")
    return [(Action.COMBINE, 0, 0, 0, flops)] if flops else []
