"""What a library supplies so that its file can be verified: the calls to make, and how to tell what ran."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from simcore.algorithms.registry import REDUCTIONS
from sweeper.libraries.assumptions import Version
from sweeper.libraries.table import Table

T = TypeVar("T")

TYPICAL_SIZE = 4096
# For a rule without a threshold. It is likely to differ from the default at one of them.
SIZES = (16, TYPICAL_SIZE, 128 << 10)
# Each copy of a file costs a launch.
MAX_COPIES = 12
# In the others, the size is one block of a buffer that has one for each rank.
WHOLE_BUFFER = frozenset({"allreduce", "barrier", "bcast", "exscan", "reduce", "scan"})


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
        return self.size * (1 if self.collective in WHOLE_BUFFER else self.ranks)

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


Pick = Callable[[Call], Hashable | None]
"""What a file chooses for a call; None where it leaves that to the library."""


class Job(NamedTuple):
    """Where the calls run."""

    version: Version
    ranks: int
    folder: Path  # For scratch files.


class Launch(NamedTuple):
    options: Sequence[str]
    variables: Mapping[str, str]


class Trial(NamedTuple):
    """Calls under the file, or under a copy in which few ranks reach a block of rules for many."""

    path: Path
    calls: list[Call]
    pick: Pick
    rule_ranks: Mapping[str, int]  # For each collective whose block was moved, where it was.


class Seen(NamedTuple):
    notes: tuple[tuple[str, ...], ...]  # For each rank, what the hooks noted.
    right: bool


Observed = dict[Call, Seen]


class Finding(NamedTuple):
    call: Call
    rule_ranks: int  # More than the call's in a copy of the file.
    rule: str  # What the file picks, or "default".
    obeyed: bool
    unlike_default: bool  # Whether a run without the file does something else.
    ran: str


class FileCheck(Protocol):
    table: Table  # Every algorithm that the file picks, for looking up its flaws.
    hooks: Path  # C source that notes what the library does in a call.
    defines: dict[str, str]
    has_rules: bool
    can_run: bool  # False if the library would abort on loading the file.
    misfits: list[str]  # What this release cannot take, also in rules that no call reaches.
    remarks: list[str]

    def trials(self) -> Iterator[Trial]:
        """The file itself comes first."""

    def launch(self, path: Path | None) -> Launch:
        """On this host alone, under that file or under none."""

    def findings(
        self, runs: Sequence[tuple[Trial, Observed]], defaults: Observed, run: Callable[[list[Call], Launch], Observed]
    ) -> Iterator[Finding]:
        """`defaults` is what the same calls did without a file, and `run` makes further calls to compare with."""


def around_thresholds(
    collective: str,
    counts: Sequence[int],
    thresholds: Callable[[int], Iterable[int]],
    pick: Pick,
) -> list[Call]:
    """Calls on both sides of every size and every rank count at which the file's pick changes.

    `thresholds` gives the sizes at which it may change, for a rank count.
    """
    picks: dict[int, dict[int, Hashable | None]] = {}
    for ranks in counts:
        at = partial(Call, collective, ranks)
        changes = [size for size in thresholds(ranks) if size > 1 and pick(at(size - 1)) != pick(at(size))]
        spanning = [size for size in ([0] if collective == "barrier" else SIZES) if pick(at(size)) is not None]
        picks[ranks] = {size: pick(at(size)) for size in [*changes, *(size - 1 for size in changes)] or spanning}
    calls = set()
    for ranks, picked in picks.items():
        if picked == picks.get(ranks - 1) == picks.get(ranks + 1):
            continue
        calls |= {Call(collective, ranks, size) for size in picked}
        for other in (other for other in (ranks - 1, ranks + 1) if other in picks and not picks[other]):
            calls.update([Call(collective, other, size) for size in sorted(picked) if picked[size] is not None][:1])
    return sorted(calls)


def spread(items: Sequence[T]) -> list[T]:
    """As many as there may be copies, from the first to the last."""
    if len(items) <= MAX_COPIES:
        return list(items)
    return [items[at * (len(items) - 1) // (MAX_COPIES - 1)] for at in range(MAX_COPIES)]
