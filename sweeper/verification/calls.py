"""The calls that put a file's rules to the test."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from simcore.algorithms.registry import REDUCTIONS

T = TypeVar("T")

TYPICAL_SIZE = 4096
# For a rule without a threshold. It is likely to differ from the default at one of them.
SIZES = (16, TYPICAL_SIZE, 128 << 10)
# Each copy of a file costs a launch.
MAX_COPIES = 12
_WHOLE_BUFFER = frozenset({"allreduce", "barrier", "bcast", "exscan", "reduce", "scan"})


class Call(NamedTuple):
    """A plain one's elements are bytes, so that "just below a threshold" is one byte below."""

    collective: str
    ranks: int
    size: int
    datatype: str = "bytes"
    commutative: bool = True
    in_place: bool = False
    ignored: str = "given"  # The arguments that MPI ignores: "given" as if they counted, "null" or "differing".
    root: int = 0
    uneven: bool = False

    @property
    def buffer(self) -> int:
        return self.size * (1 if self.collective in _WHOLE_BUFFER else self.ranks)

    @property
    def reduces(self) -> bool:
        return self.collective in REDUCTIONS

    def described(self) -> str:
        traits = {
            f"{self.datatype} datatypes": self.datatype != "bytes",
            "a non-commutative operation": not self.commutative,
            "MPI_IN_PLACE": self.in_place,
            "ignored arguments that differ between ranks": self.ignored == "differing",
            "unequal blocks": self.uneven,
            f"root {self.root}": bool(self.root),
        }
        size = "" if self.collective == "barrier" else f" of {self.size:,} bytes"
        unusual = " and ".join(trait for trait, present in traits.items() if present)
        return f"{self.collective}{size} on {self.ranks} ranks" + (f" with {unusual}" if unusual else "")


class Limits(NamedTuple):
    ranks: int
    buffer: int


def around_thresholds(
    collective: str,
    counts: Sequence[int],
    thresholds: Callable[[int], Iterable[int]],
    pick: Callable[[Call], Hashable | None],
) -> list[Call]:
    """Calls on both sides of every size and every rank count at which the file's pick changes.

    `thresholds` gives the sizes at which it may change, for a rank count. `pick` is None for the default.
    """
    picks: dict[int, dict[int, Hashable | None]] = {}
    for ranks in counts:
        at = partial(Call, collective, ranks)
        changes = [size for size in thresholds(ranks) if size > 1 and pick(at(size - 1)) != pick(at(size))]
        spanning = [size for size in ([0] if collective == "barrier" else SIZES) if pick(at(size)) is not None]
        picks[ranks] = {size: pick(at(size)) for size in [*changes, *(size - 1 for size in changes)] or spanning}
    calls = set()
    for ranks, own in picks.items():
        if own == picks.get(ranks - 1) == picks.get(ranks + 1):
            continue
        calls |= {Call(collective, ranks, size) for size in own}
        for other in (other for other in (ranks - 1, ranks + 1) if other in picks and not picks[other]):
            calls.update([Call(collective, other, size) for size in sorted(own) if own[size] is not None][:1])
    return sorted(calls)


def spread(items: Sequence[T]) -> list[T]:
    """As many as there may be copies, from the first to the last."""
    if len(items) <= MAX_COPIES:
        return list(items)
    return [items[at * (len(items) - 1) // (MAX_COPIES - 1)] for at in range(MAX_COPIES)]
