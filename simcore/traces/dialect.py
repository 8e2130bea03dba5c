"""The forms that SimGrid's traces have had: how to tell them apart, and where each puts a collective's arguments."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simcore.errors import InputError
from simcore.traces import fields
from simcore.traces.lines import Lines
from simcore.traces.names import COLLECTIVES

CURRENT, OLD_RECORDING, NO_TAGS = "current", "3.20-3.28", "no-tags"
# The other names that a replay prints. The forms without tags tell themselves apart.
_PRINTED = {"recorded-by-3.20-3.28": OLD_RECORDING} | dict.fromkeys(
    ("early-2018", "displacements", "named-ranks"), NO_TAGS
)

MESSAGES = frozenset({"send", "isend", "ssend", "issend", "recv", "irecv"})
_OLD_NAMES = frozenset(
    {"Isend", "Irecv", "waitAll", "allReduce", "allToAll", "allToAllV", "gatherV", "scatterV", "allGather"}
    | {"allGatherV", "reduceScatter"}
)
_TYPE_WORDS = frozenset(map(str, [-1, *fields.BASIC_TYPES]))


class Buffer(NamedTuple):
    counts: list[str]
    datatype: list[str]  # empty where it is left out


@dataclass(frozen=True)
class Dialect:
    ranks: int
    default_bytes: int  # of an element whose type is left out
    tags: bool
    named: bool = False
    allgatherv_displaced: bool = False  # displacements come before the types
    alltoallv_displaced: bool = False
    one_type: bool = False  # allgatherv has one type for both sides
    shifted: bool = False  # waits count ranks from 1, and most counts are already bytes
    recorded: bool = False  # it has a bare `init`, as every recording does

    @property
    def name(self) -> str:
        if self.named:
            return "named ranks"
        if self.allgatherv_displaced or self.alltoallv_displaced:
            return "displacements"
        if self.tags:
            return "recorded by 3.20-3.28" if self.shifted else "current"
        return "early 2018" if self.one_type else "no tags"

    def element_bytes(self, words: list[str], at: int) -> int:
        """The size of the datatype `words[at]`, which may be left out."""
        if at >= len(words):
            return self.default_bytes
        datatype = fields.whole(words[at], "the datatype")
        if datatype not in fields.BASIC_TYPES and (self.shifted or not self.tags):
            return 1 if self.shifted else self.default_bytes
        if datatype not in fields.TYPE_BYTES:
            raise InputError(f"the datatype is {datatype}, but SimGrid's ids run from -1 to {max(fields.TYPE_BYTES)}")
        return fields.TYPE_BYTES[datatype]


def parse_dialect(text: str) -> str:
    """CURRENT, OLD_RECORDING or NO_TAGS, from what a user wrote."""
    word = re.sub(r"[\s_]+", "-", text.strip().lower())
    if (word := _PRINTED.get(word, word)) not in (CURRENT, OLD_RECORDING, NO_TAGS):
        raise InputError(f"the dialect {text!r:.80} is unknown; choose from {CURRENT}, {OLD_RECORDING}, {NO_TAGS}")
    return word


def ambiguous(where: str, readings: str, other: str) -> InputError:
    return InputError(
        f"{where}: the trace is ambiguous: {readings}, and no other line decides; "
        f"give `dialect='{CURRENT}'` or `dialect='{other}'`, or under `workloads` the key `dialect`"
    )


def detect(lines: Lines, chosen: str | None) -> Dialect:
    """The dialect that is `chosen`, or else the one that most lines point to, so that one bad line cannot decide."""
    signs: Counter[str] = Counter()
    inits = {}
    either: list[int] = []
    for text, times in enumerate(np.bincount(lines.text).tolist()):
        if lines.texts[text].startswith("compute") or not (words := lines.words(text)):
            continue
        signs["old names"] += words[0] in _OLD_NAMES
        signs[sign := _sign(words[0].lower(), words[1:], lines.ranks)] += times
        if sign == "either":
            either.append(text)
        if words[0].lower() == "init":
            inits[text] = 8 if len(words) > 1 else 1
    if chosen:
        tags = chosen != NO_TAGS
    elif signs["tags"] or signs["no tags"]:
        tags = signs["tags"] >= signs["no tags"]
    elif either and not (signs["old names"] or lines.named):
        readings = f"`{' '.join(lines.words(either[0])):.80}` ends with a tag and a count, or with a count and a type"
        raise ambiguous(lines.where_first(either[0]), readings, NO_TAGS)
    else:
        tags = not signs["old names"]
    tags = tags and not lines.named
    last_init = lines.text[np.isin(lines.text, list(inits))][-1:].tolist()
    return Dialect(
        lines.ranks,
        inits[last_init[0]] if last_init and not lines.named else 1,
        tags,
        lines.named,
        allgatherv_displaced=not tags and bool(signs["allgatherv displaced"]),
        alltoallv_displaced=not tags and signs["alltoallv displaced"] > signs["alltoallv"],
        one_type=bool(signs["one type"]),
        shifted=tags and chosen == OLD_RECORDING,
        recorded=1 in inits.values(),
    )


def _sign(name: str, arguments: list[str], ranks: int) -> str:
    given = len(arguments)
    if name in MESSAGES:
        if given == 3 and arguments[2] in _TYPE_WORDS:
            return "either" if arguments[1].removeprefix("-").isdecimal() else "no tags"
        return "tags" if given >= 3 else "no tags"
    if name == "wait" or (name == "test" and given):
        return "tags" if given else "no tags"
    if name == "alltoallv":
        return "alltoallv displaced" if given >= max(4 * ranks + 2, 2 * ranks + 5) else "alltoallv"
    if name == "allgatherv":
        after = given - ranks - 1
        if after > 2 and after in (ranks, ranks + 2):
            return "allgatherv displaced"
        return "one type" if after in (1, ranks + 1) else ""
    return ""


def split_arguments(name: str, words: list[str], dialect: Dialect) -> tuple[Buffer, Buffer, str]:
    """What is sent, what is received, and the root. `name` is the blocking collective's, and `words` are enough."""
    ranks, usage = dialect.ranks, COLLECTIVES[name].split()
    if name == "barrier":
        return Buffer(["0"], []), Buffer(["0"], []), "0"
    if is_block(name, words, dialect):
        blocks = Buffer([str(len(words) - 1)] * ranks, words[-1:])
        return blocks, blocks, "0"
    if name == "alltoallv":
        side = 1 + (2 * ranks if dialect.alltoallv_displaced else ranks)
        sent, received, rest = words[1 : ranks + 1], words[side + 1 : side + ranks + 1], words[2 * side :]
    else:
        first = ranks if usage[0].endswith("*P") else 1
        second = 0 if name == "bcast" else ranks if usage[1].endswith("*P") else 1
        sent, received, rest = words[:first], words[first : first + second], words[first + second :]
    root = rest.pop(0) if rest and "[root" in usage else "0"
    if name == "allgatherv" and len(rest) > 2:  # It has displacements.
        rest = rest[ranks:] if dialect.allgatherv_displaced else rest[:-ranks]
    if name == "bcast" or "flops" in usage:
        return Buffer(sent, rest[:1]), Buffer(sent, rest[:1]), root
    return Buffer(sent, rest[:1]), Buffer(received, rest[1:2]), root


def is_block(name: str, words: list[str], dialect: Dialect) -> bool:
    """SimGrid records MPI_Reduce_scatter_block as a zero for each element of a block, and then the datatype."""
    if name != "reducescatter" or not dialect.tags or not words or words[-1] not in fields.TYPE_WORDS:
        return False
    fits_the_usual_form = len(words) - dialect.ranks in (1, 2)
    return set(words[:-1]) <= {"0"} and (dialect.recorded or not fits_the_usual_form)
