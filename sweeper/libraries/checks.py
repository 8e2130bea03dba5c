"""What a library supplies so that its file can be verified: the calls to make, and how to tell what ran."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from simcore.algorithms.registry import REDUCTIONS
from sweeper.libraries.assumptions import Version
from sweeper.libraries.launching import Launch
from sweeper.libraries.table import Table

T = TypeVar("T")

TYPICAL_SIZE = 4096
# The sizes at which a rule without a threshold is tried. It is likely to differ from the default at one of them.
SIZES = (16, TYPICAL_SIZE, 128 << 10)
# Each copy of a file costs a launch.
MAX_COPIES = 12
# In other collectives, the size is one block of a buffer that has one for each rank.
WHOLE_BUFFER = frozenset({"allreduce", "barrier", "bcast", "exscan", "reduce", "scan"})


class Call(NamedTuple):
    """A call to make. By default its elements are bytes, so that it can be one byte below a threshold."""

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


class Trial(NamedTuple):
    """Calls under the file, or under a copy in which few ranks reach a block of rules for many."""

    path: Path
    calls: list[Call]
    pick: Pick
    rule_ranks: Mapping[str, int]  # For each collective whose block was moved, the rank count that it was for.


class Seen(NamedTuple):
    notes: tuple[tuple[str, ...], ...]  # For each rank, what the hooks noted.
    right: bool


Observed = dict[Call, Seen]
Run = Callable[[list[Call], Launch], Observed]
Made = tuple[Trial, Call, Seen, Seen]  # A call, with what it did under the trial's file and without a file.


class Finding(NamedTuple):
    call: Call
    rule_ranks: int  # The rank count that the rule is for. In a copy of the file, the call has fewer.
    rule: str  # What the file picks, or "default".
    obeyed: bool
    unlike_default: bool  # Whether a run without the file does something else.
    ran: str


class FileCheck:
    """How to verify one file on one installed release."""

    table: Table  # Every algorithm that the file picks, for looking up its flaws.
    hooks: Path  # C source that notes what the library does in a call.
    has_rules: bool
    misfits: Sequence[str]  # What this release cannot load, also in rules that no call reaches.
    defines: Mapping[str, str] = {}
    remarks: Sequence[str] = ()
    can_run = True  # False if the library would abort on loading the file.

    def trials(self) -> Iterator[Trial]:
        """The calls under the file itself, and then those under each copy."""
        raise NotImplementedError

    def launch(self, path: Path | None) -> Launch:
        """How to start a job on this host alone, under that file or under none."""
        raise NotImplementedError

    def findings(self, made: Sequence[Made], run: Run) -> Iterator[Finding]:
        """Whether each call obeyed. `run` makes further calls to compare with."""
        raise NotImplementedError


def around_thresholds(
    collective: str, counts: Sequence[int], thresholds: Callable[[int], Iterable[int]], pick: Pick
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


def copies(far: Mapping[str, Sequence[T]], folder: Path) -> Iterator[tuple[Path, dict[str, T]]]:
    """Deals each collective's blocks of rules for more ranks than the job has to copies of the file, one to a copy.

    If a collective has more blocks than there may be copies, they are sampled evenly from the first to the last.
    """
    for number in range(min(max(map(len, far.values()), default=0), MAX_COPIES)):
        evenly = {name: max(number, number * (len(far[name]) - 1) // (MAX_COPIES - 1)) for name in far}
        yield folder / f"copy{number}", {name: far[name][at] for name, at in evenly.items() if at < len(far[name])}
