"""The legal but unusual forms of a call, on which algorithms that a file can name go wrong."""

import itertools
from collections.abc import Collection, Hashable, Iterator, Sequence

from simcore.algorithms.registry import ROOTED
from sweeper.libraries.assumptions import COMMUTATIVE, UNIFORM_TYPES
from sweeper.libraries.checks import SIZES, Call, Pick

# buffers.c builds them.
_DERIVED = ("strided", "displaced", "interleaved", "struct")
_REDUCED = ("bytes", *_DERIVED, "pairs", "floats", "empty")
_MOVED = ("bytes", *_DERIVED, "pairs", "sent-strided", "received-strided", "mixed", "mixed-strided", "empty")
_UNEVEN = frozenset({"allgatherv", "alltoallv", "reduce_scatter"})
_ELEMENT = 12  # A block of a multiple of this has whole elements of every datatype.
# Past the eager limits, and quick to check. A rule with only larger calls is tried at its smallest.
_SIZE = 32 << 10


def forms(call: Call) -> Iterator[Call]:
    """Each datatype with each operation, also in place and with unequal blocks. The root takes turns."""
    if call.collective == "barrier":
        return
    roots = itertools.cycle([call.ranks - 1, 0, 1] if call.collective in ROOTED else [0])
    for datatype, commutative, in_place, uneven in itertools.product(
        _REDUCED if call.reduces else _MOVED,
        (True, False) if call.reduces else (True,),
        (False, True) if call.collective != "bcast" else (False,),
        (False, True) if call.collective in _UNEVEN else (False,),
    ):
        if _suits(datatype, call) and (commutative or datatype not in ("pairs", "floats")):
            form = Call(*call[:3], datatype, commutative, in_place, "null", next(roots), uneven)
            yield form
            if datatype == "bytes" and not call.reduces and (in_place or call.collective in ("gather", "scatter")):
                yield from (form._replace(ignored=ignored) for ignored in ("given", "differing"))


def _suits(datatype: str, call: Call) -> bool:
    if datatype == "struct" and not call.reduces and call.size > _SIZE:
        return False  # With any algorithm, Open MPI loses what follows 64 KiB in a copy between two struct types.
    if datatype in ("struct", "pairs", "floats"):
        return call.size % _ELEMENT == 0
    return datatype != "empty" or not call.size


def ruled_out(call: Call, assumes: Collection[str]) -> bool:
    """Whether a program that keeps the promises never makes the call."""
    if call.reduces:
        return COMMUTATIVE in assumes and (not call.commutative or call.datatype == "displaced")
    return UNIFORM_TYPES in assumes and (call.datatype not in ("bytes", "strided") or call.ignored == "differing")


def unusual_calls(calls: Sequence[Call], pick: Pick, assumes: Collection[str], buffer: int) -> list[Call]:
    """The unusual forms that a rule decides, for each rule and rank count of the calls, at one size and at size 0."""
    reached: dict[tuple[str, int, Hashable], set[int]] = {}
    for call in calls:
        if (rule := pick(call)) is not None:
            reached.setdefault((call.collective, call.ranks, rule), set()).add(call.size)
    found = []
    for (collective, ranks, rule), sizes in reached.items():
        rounded = {size // _ELEMENT * _ELEMENT + up for size in (*sizes, *SIZES, _SIZE) for up in (0, _ELEMENT)}
        options = [Call(collective, ranks, size) for size in sorted({0, *rounded, *sizes})]
        options = [call for call in options if pick(call) == rule and call.buffer <= buffer]
        whole = [call for call in options if call.size and call.size % _ELEMENT == 0] or options
        chosen = [call for call in whole if call.size <= _SIZE][-1:] or whole[:1]
        found += [form for call in sorted({*chosen, *(c for c in options if not c.size)}) for form in forms(call)]
    return [call for call in found if pick(call) is not None and not ruled_out(call, assumes)]
