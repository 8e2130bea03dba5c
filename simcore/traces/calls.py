"""Puts the ranks' lines of each collective together into one call."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from simcore.algorithms.call import Call, Selector
from simcore.arrays import Array, Floats, Ints
from simcore.errors import InputError
from simcore.traces import fields
from simcore.traces.actions import Parsed
from simcore.traces.dialect import Buffer, Dialect, split_arguments
from simcore.traces.lines import SHOWN, Lines, and_more, stuck_ranks
from simcore.traces.names import NONBLOCKING, Action

_LOST = "a trace's collectives run on all its ranks, since SimGrid does not record communicators"


@dataclass(frozen=True, eq=False)
class TraceCall:
    """A distinct call of a collective, in the terms of `simcore.simulate`."""

    collective: str
    count: int  # with `counts`, their mean rounded up
    element_bytes: int
    root: int = 0
    counts: Ints | None = None  # the elements of each rank's or pair's block, if they differ
    blocking: bool = True
    sized: bool = True  # False if a derived datatype hides a size, which then counts as 0

    @property
    def name(self) -> str:
        return self.collective if self.blocking else f"i{self.collective}"

    @property
    def tunable(self) -> bool:
        """Tuning files govern only blocking collectives, and a rule needs a size."""
        return self.blocking and self.sized

    @property
    def size(self) -> int:
        return self.count * self.element_bytes

    @property
    def weights(self) -> Array | None:
        return None if self.counts is None else self.counts / self.count

    @property
    def key(self) -> Hashable:
        counts = None if self.counts is None else self.counts.tobytes()
        return self.collective, self.count, self.element_bytes, self.root, counts

    def under(self, selector: Selector) -> Call:
        return Call(self.collective, self.count, self.element_bytes, selector, self.root, self.weights)


class _Buffer(NamedTuple):
    element_bytes: int
    sizes: Floats  # in bytes; NaN where unknown


class _Part(NamedTuple):
    """What one rank's line says."""

    name: str
    root: int
    sent: _Buffer
    received: Buffer  # Read only if needed, since off the root it may hold anything.


class Calls(NamedTuple):
    distinct: tuple[TraceCall, ...]  # the tunable ones first
    sequence: Ints  # the one that each rank's k-th collective makes
    unsized: Ints  # rank 0's entry of each call of unknown size


def find_calls(rows: Parsed, lines: Lines, dialect: Dialect, warnings: list[str]) -> Calls:
    calls: dict[Hashable, tuple[int, TraceCall]] = {}
    known: dict[bytes, int] = {}
    sequence, uneven = [], []
    for entries in (aligned := _aligned(rows, lines)):
        if (texts := lines.text[entries].tobytes()) not in known:
            parts = _parts(entries, lines, dialect)
            try:
                call, even = _call(parts, dialect)
            except InputError as error:
                raise InputError(f"{lines.where(entries[0])}: on some rank, {error}") from None
            known[texts] = calls.setdefault((call.key, call.blocking, call.sized), (len(calls), call))[0]
            if not even:
                uneven.append(entries[0])
        sequence.append(known[texts])
    if uneven:
        warnings.append(
            f"{lines.where(uneven[0])}: the ranks give this collective different sizes, "
            f"and the largest is used{and_more(len(uneven))}"
        )
    numbered = sorted(calls.values(), key=lambda pair: not pair[1].tunable)
    distinct = tuple(call for _, call in numbered)
    made = np.argsort([number for number, _ in numbered]).astype(np.int64)[sequence]
    return Calls(distinct, made, aligned[~np.array([call.sized for call in distinct], bool)[made], 0])


def _aligned(rows: Parsed, lines: Lines) -> Ints:
    """The entries of the collectives, with a row per call and a column per rank."""
    calling = np.flatnonzero(rows.action == Action.COLLECTIVE)
    made = np.bincount(rows.rank[calling], minlength=lines.ranks)
    if made.min() < made.max():
        stuck = np.flatnonzero(made > made.min())
        entries = rows.entry[calling[(made.cumsum() - made)[stuck] + made.min()]]
        raise InputError(
            f"deadlock: rank {made.argmin()} ends after {made.min():,} collectives, but others wait in one more; "
            + _LOST
            + _listed(entries, lines)
        )
    return rows.entry[calling].reshape(lines.ranks, -1).T


def _listed(entries: Ints, lines: Lines) -> str:
    return stuck_ranks(
        [f"rank {lines.rank[e]} at {lines.where(e)}: {lines.words(lines.text[e])[0]}" for e in entries[:SHOWN]],
        entries.size,
    )


def _parts(entries: Ints, lines: Lines, dialect: Dialect) -> list[_Part]:
    texts = lines.text[entries].tolist()
    words = {text: lines.words(text) for text in dict.fromkeys(texts)}
    longest = max(map(len, words.values()))
    parsed = {}
    for text, (name, *arguments) in words.items():
        # The recorder leaves out a receive count of 0: off the root, or everywhere if nothing is sent.
        shortened = len(arguments) == 4 and (
            longest == 6 or (dialect.recorded and dialect.tags and arguments[0] == "0")
        )
        if shortened and name.lower().removeprefix("i") in ("gather", "scatter"):
            arguments.insert(1, "0")
        try:
            parsed[text] = _part(name.lower(), arguments, dialect)
        except InputError as error:
            raise InputError(f"{lines.where(entries[texts.index(text)])}: {error}") from None
    parts = [parsed[text] for text in texts]
    if len({part[:2] for part in parsed.values()}) > 1:
        other = next(rank for rank, part in enumerate(parts) if part[:2] != parts[0][:2])
        what = "different collectives" if parts[other].name != parts[0].name else "a collective with different roots"
        raise InputError(f"deadlock: two ranks call {what}; {_LOST}" + _listed(entries[[0, other]], lines))
    return parts


def _part(name: str, words: list[str], dialect: Dialect) -> _Part:
    blocking = NONBLOCKING.get(name, name)
    sent, received, root = split_arguments(blocking, words, dialect)
    fields.counts(received.counts)
    return _Part(name, fields.rank(root, "the root", dialect.ranks), _read(blocking, sent, dialect), received)


def _read(name: str, buffer: Buffer, dialect: Dialect) -> _Buffer:
    in_bytes = name == "barrier" or (name == "alltoallv" and dialect.shifted)
    element_bytes = 1 if in_bytes else dialect.element_bytes(buffer.datatype, 0)
    counts = fields.counts(buffer.counts)
    derived = not element_bytes and buffer.datatype == [fields.DERIVED]
    return _Buffer(element_bytes, np.where(derived & (counts > 0), np.nan, counts * element_bytes))


def _call(parts: list[_Part], dialect: Dialect) -> tuple[TraceCall, bool]:
    """The call, and whether its ranks agree on its size."""
    name, root = NONBLOCKING.get(parts[0].name, parts[0].name), parts[0].root
    sent = [part.sent for part in _senders(name, root, parts)]
    sizes = np.array([buffer.sizes for buffer in sent])
    element_bytes = int(np.gcd.reduce([buffer.element_bytes for buffer in sent]))
    if (unknown := np.isnan(sizes)).any():
        received = _received(name, root, parts, dialect)
        sizes = np.where(unknown, _seen_from_receivers(name, sizes, received), sizes)
        known = sizes[~np.isnan(sizes)].astype(np.int64)
        element_bytes = int(np.gcd.reduce([element_bytes, *(buffer.element_bytes for buffer in received)]))
        element_bytes = int(np.gcd.reduce(np.append(known, element_bytes)))
    element_bytes = element_bytes or 1
    counts = np.nan_to_num(sizes).astype(np.int64) // element_bytes
    even = name.endswith("v") or not np.ptp(counts, axis=0).any()
    if name != "alltoallv":
        counts = counts[:, 0] if name in ("gatherv", "allgatherv") else counts.max(axis=0)
    collective = "reduce_scatter" if name == "reducescatter" else name
    call = TraceCall(collective, int(counts.max()), element_bytes, root)
    if counts.min() < counts.max():
        call = replace(call, count=int(np.ceil(counts.mean())), counts=counts)
    return replace(call, blocking=name == parts[0].name, sized=not np.isnan(sizes).any()), even


def _senders(name: str, root: int, parts: list[_Part]) -> list[_Part]:
    """The lines that say what travels."""
    if name in ("bcast", "scatter", "scatterv"):
        return [parts[root]]
    return parts[:root] + parts[root + 1 :] if name == "gather" and len(parts) > 1 else parts


def _received(name: str, root: int, parts: list[_Part], dialect: Dialect) -> list[_Buffer]:
    """The receive buffers. The size of one that leaves its datatype out is unknown."""
    buffers = [part.received for part in ([parts[root]] if name in ("gather", "gatherv") else parts)]
    return [_read(name, Buffer(counts, datatype or [fields.DERIVED]), dialect) for counts, datatype in buffers]


def _seen_from_receivers(name: str, sent: Floats, received: list[_Buffer]) -> Floats:
    """The sizes of `sent` by other lines: in a collective, both ends of a block must give it the same size."""
    sizes = np.array([buffer.sizes for buffer in received])
    if name in ("alltoallv", "scatterv"):
        return sizes.T
    if name in ("gatherv", "allgatherv"):
        return np.asarray(np.fmax.reduce(sizes)[:, None])
    both = np.concatenate([sent, sizes])
    return np.asarray(np.fmax.reduce(np.where(both > 0, both, np.nan)))
