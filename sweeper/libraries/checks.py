"""What a library supplies so that its file can be verified: the calls to make, and how to tell what ran."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from simcore.algorithms.registry import REDUCTIONS
from sweeper.inputs.errors import blamed
from sweeper.inputs.files import read_file
from sweeper.inputs.json_file import decode
from sweeper.libraries.assumptions import Version
from sweeper.libraries.header import Header, checksum
from sweeper.libraries.launching import Launch, Nodes
from sweeper.libraries.table import Table

T = TypeVar("T")

NO_RULE = "default"
# Those that a file can have rules for.
COLLECTIVES = (
    *("allgather", "allgatherv", "allreduce", "alltoall", "alltoallv", "barrier", "bcast", "exscan", "gather"),
    *("reduce", "reduce_scatter", "reduce_scatter_block", "scan", "scatter"),
)
TYPICAL_SIZE = 4096
# The sizes at which a rule without a threshold is tried. It is likely to differ from the default at one of them.
SIZES = (16, TYPICAL_SIZE, 128 << 10)
# Each copy of a file costs a launch.
MAX_COPIES = 12
# In other collectives, the size is one block of a buffer that has one for each rank.
WHOLE_BUFFER = frozenset({"allreduce", "barrier", "bcast", "exscan", "reduce", "scan"})

Spread = Literal["usual", "node", "column"]
"""A communicator's ranks: evenly on several nodes, on one node, or each on a node of its own."""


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
    spread: Spread = "usual"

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
        where = {"usual": "", "node": " of one node", "column": " of different nodes"}[self.spread]
        return f"{self.collective}{size} on {self.ranks} ranks{where}" + (f" with {unusual}" if unusual else "")


Pick = Callable[[Call], Hashable | None]
"""What a file chooses for a call; None where it leaves that to the library."""


@dataclass(frozen=True)
class Job:
    """Where the calls run."""

    version: Version
    nodes: Nodes
    folder: Path  # For scratch files.

    @property
    def ranks(self) -> int:
        return self.nodes.ranks

    @property
    def shares_nodes(self) -> bool:
        return max(self.nodes.counts) > 1

    @property
    def stand_ins(self) -> list[int]:
        """The rank counts that stand in for larger ones: one is a power of two. No node-aware step has as many."""
        steps = max(*self.nodes.counts, len(self.nodes.counts)) if self.shares_nodes else 2
        counts = sorted(range(steps + 1, self.ranks + 1), key=lambda ranks: (len({*self.counts(ranks)}) == 1, ranks))
        return sorted({ranks.bit_count() == 1: ranks for ranks in counts}.values())

    def spreads(self, ranks: int) -> list[Spread]:
        """The different communicators that there are of so many ranks."""
        room = self.nodes.counts
        possible: dict[Spread, bool] = {"node": ranks <= room[0], "column": ranks <= len(room)}
        usual = self.counts(ranks)
        return ["usual", *(way for way, fits in possible.items() if fits and self.counts(ranks, way) != usual)]

    def counts(self, ranks: int, spread: Spread = "usual") -> tuple[int, ...]:
        """A communicator's ranks on each node. Where they can, nodes get several ranks each, and equally many."""
        if spread != "usual":
            return (ranks,) if spread == "node" else (1,) * ranks
        room = self.nodes.counts
        if ranks == self.ranks:
            return room
        fewest = min(max(-(-ranks // max(room)), 2), len(room))
        nodes = max((nodes for nodes in range(fewest, min(len(room) + 1, ranks)) if ranks % nodes == 0), default=fewest)
        return Nodes.even(ranks, nodes).counts

    def members(self, ranks: int, spread: Spread = "usual") -> list[int]:
        """A communicator's ranks in the job."""
        left = Counter(dict(enumerate(self.counts(ranks, spread))))
        members = []
        for rank, node in enumerate(self.nodes.of_ranks):
            if left[node]:
                left[node] -= 1
                members.append(rank)
        return members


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
Made = tuple[Trial, Call, Seen, Seen]  # A call, with what it did under the trial's file and in a plain run.


class Finding(NamedTuple):
    call: Call
    rule_ranks: int  # The rank count that the rule is for. In a copy of the file, the call has fewer.
    rule: str  # What the file picks, or NO_RULE.
    obeyed: bool  # Without a rule: whether it sent what it sends in a plain run, but for steps that have a rule.
    unlike_default: bool  # Whether a plain run does something else.
    ran: str


class Rival(NamedTuple):
    """A component that is not simulated, and that outranks the files."""

    name: str
    override: Mapping[str, str]  # The variables that put it behind the files.
    flag: str  # The same, as on a launch line.


class FileCheck:
    """How to verify one file, with those beside it, on one installed release."""

    table: Table  # Every algorithm that the file picks, for looking up its flaws.
    hooks: Sequence[Path]  # C sources that note what the library does in a call.
    rehearsals: int  # The calls after which the library does the same in each.
    has_rules: bool
    misfits: Sequence[str]  # What keeps the files from working as they say, also in rules that no call reaches.
    rivals: Sequence[Rival]
    watching: Launch = Launch()  # What every watched job needs, with the files or without.
    as_deployed: Launch | None = None  # What undoes that, if it may hide a crash at the start of a job.
    defines: Mapping[str, str] = {}
    remarks: Sequence[str] = ()
    can_run = True  # False if the library would abort on loading the files.

    def pick(self, call: Call) -> Hashable | None:
        """What the file itself chooses."""
        raise NotImplementedError

    def thresholds(self, collective: str, ranks: int) -> Iterable[int]:
        """The sizes at which that may change."""
        raise NotImplementedError

    def trials(self) -> Iterator[Trial]:
        """The calls under the file itself, and then those under each copy."""
        raise NotImplementedError

    def loading(self, path: Path) -> Launch:
        """The settings of the file's launch line, as variables, for the file or for a copy."""
        raise NotImplementedError

    def findings(self, made: Sequence[Made], run: Run) -> Iterator[Finding]:
        """Whether each call obeyed. `run` makes further calls to compare with."""
        raise NotImplementedError


def text_of(path: Path) -> str | None:
    """None if there is no such file."""
    if not path.exists():
        return None
    with blamed(str(path)):
        return decode(read_file(path))


def second_file_fault(path: Path, header: Header, beside: Path, text: str | None) -> str | None:
    """Why the file beside `path` is not the one that was exported with it. `text` is None if it is missing."""
    if text is None:
        return f"there is no {beside}, which the launch line of {path.name} loads; copy it there, or export again"
    if header.beside.startswith("CRC") and header.beside != checksum(text):
        return (
            f"{beside} is not the one that was exported with {path.name}; copy that there, or export again. "
            f"If you changed it on purpose, delete the line 'Beside:' in {path.name}"
        )
    return None


def with_bystanders(calls: Sequence[Call], job: Job, pick: Pick) -> list[Call]:
    """The calls, each rule's also on the other communicators of its rank count, and some of every collective."""
    ruled = {(call.collective, call.ranks, rule): call for call in calls if (rule := pick(call)) is not None}
    found = {*calls, *(call._replace(spread=way) for call in ruled.values() for way in job.spreads(call.ranks))}
    for collective in COLLECTIVES:
        sizes = (0, 0, 0) if collective == "barrier" else SIZES
        found |= {Call(collective, job.ranks, size) for size in (sizes[0], sizes[2])}
        for ranks in {max(job.nodes.counts[0], 2), len(job.nodes.counts)}:
            found.add(Call(collective, ranks, sizes[1], spread=job.spreads(ranks)[-1]))
    return sorted(found)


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
