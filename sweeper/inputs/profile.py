"""A profile: the kinds of collective calls that a run of an application made. Its file is CSV."""

import hashlib
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from simcore.algorithms.registry import COLLECTIVES
from simcore.cases import MAX_RANKS
from simcore.errors import InputError, unknown
from simcore.units import format_size, parse_number, parse_time
from sweeper.inputs import values
from sweeper.inputs.csv_file import Columns, Row
from sweeper.inputs.errors import blamed
from sweeper.inputs.placement import BLOCK, CYCLIC
from sweeper.inputs.wording import count

MAX_LINES = 200_000
PROFILE_SUFFIXES = (".csv", ".tsv", ".txt")
REQUIRED = ("collective", "ranks", "nodes", "size", "calls", "seconds")
PROMISES = ("commutative", "uniform_types")
_BLOCKING = (*COLLECTIVES, "alltoallw")
_KNOWN = (*_BLOCKING, *(f"i{name}" for name in _BLOCKING))
_ANSWERS = dict.fromkeys(("yes", "true", "y", "1"), True) | dict.fromkeys(("no", "false", "n", "0"), False)


class Kind(NamedTuple):
    """What tells calls apart."""

    collective: str
    ranks: int  # of the communicator
    nodes: int
    size: int  # As in a sweep.
    tunable: bool = True

    @property
    def ranks_per_node(self) -> int:
        return -(-self.ranks // self.nodes)

    def __str__(self) -> str:
        size = "" if self.collective.endswith("barrier") else f" of {format_size(self.size)}"
        return f"{self.collective}{size} on {count(self.ranks, 'rank')} of {count(self.nodes, 'node')}"


class Calls(NamedTuple):
    """The calls of one kind. The count and the time are those of one rank that makes them, in the mean."""

    calls: float
    seconds: float
    element_bytes: int = 8
    callers: int | None = None  # The ranks that make them, in all communicators together. None is the whole job.
    commutative: bool | None = None  # Whether they kept that promise, if the profile says.
    uniform_types: bool | None = None

    def plus(self, other: "Calls") -> "Calls":
        callers = self.callers and other.callers and max(self.callers, other.callers)
        shares = [(row.callers or 0) / callers if callers else 1 for row in (self, other)]
        return Calls(
            shares[0] * self.calls + shares[1] * other.calls,
            shares[0] * self.seconds + shares[1] * other.seconds,
            math.gcd(self.element_bytes, other.element_bytes),
            callers,
            _all_kept([self.commutative, other.commutative]),
            _all_kept([self.uniform_types, other.uniform_types]),
        )


class Job(NamedTuple):
    """The run as a whole. A profile may leave any of this out."""

    job_ranks: int | None = None
    job_nodes: int | None = None
    placement: str | None = None
    run_seconds: float | None = None  # From the end of MPI_Init to MPI_Finalize.
    library: str | None = None  # Such as "openmpi 5.0.8".


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    name: str  # Stands for it in messages.
    rows: Mapping[Kind, Calls]
    job: Job = field(default_factory=Job)

    @cached_property
    def tunable(self) -> dict[Kind, Calls]:
        """A call on one rank sends nothing."""
        return {kind: row for kind, row in self.rows.items() if kind.tunable and kind.ranks > 1 and row.calls}

    @cached_property
    def nodes(self) -> int:
        return self.job.job_nodes or max((kind.nodes for kind in self.rows), default=1)

    @cached_property
    def ranks(self) -> int:
        """Unless the profile says, the least job that has room for each communicator."""
        return self.job.job_ranks or self.nodes * max((kind.ranks_per_node for kind in self.rows), default=1)

    @cached_property
    def ranks_per_node(self) -> int:
        return max([-(-self.ranks // self.nodes), *(kind.ranks_per_node for kind in self.tunable)])

    @cached_property
    def digest(self) -> str:
        """Of all that its simulated time depends on."""
        rows = sorted(
            (kind, row.element_bytes, self.calls(kind), self.sharing(kind)) for kind, row in self.tunable.items()
        )
        return hashlib.sha256(repr((rows, self.job.placement)).encode()).hexdigest()

    def calls(self, kind: Kind) -> float:
        """In the mean over all the job's ranks."""
        return self.rows[kind].calls * self._share(kind)

    def seconds(self, kinds: Iterable[Kind]) -> float:
        """In the mean over all the job's ranks."""
        return sum(self.rows[kind].seconds * self._share(kind) for kind in kinds)

    @property
    def whole_seconds(self) -> float:
        """The run's time, or without it that of all its collectives."""
        return self.job.run_seconds or self.seconds(self.rows) or math.inf

    def _share(self, kind: Kind) -> float:
        return (self.rows[kind].callers or self.ranks) / self.ranks

    def sharing(self, kind: Kind) -> int:
        """How many such communicators have ranks on one node, and so share its way into the network."""
        communicators = (self.rows[kind].callers or 0) / kind.ranks
        return max(round(communicators * kind.nodes / self.nodes), 1) if kind.nodes > 1 else 1

    def kept(self, promise: str) -> bool | None:
        """Whether the run kept one of `PROMISES`; None if the profile does not say."""
        return _all_kept([getattr(row, promise) for row in self.tunable.values()])

    def breaking(self, promise: str) -> list[Kind]:
        return [kind for kind, row in self.tunable.items() if getattr(row, promise) is False]

    def release(self, library: str) -> tuple[int, ...] | None:
        """The one that it was recorded under, if that was of this library."""
        name, _, release = (self.job.library or "").partition(" ")
        with blamed(f"{self.name}: library"):
            return values.version(release) if name == library and release else None

    def on_nodes_of(self, ranks_per_node: int) -> "Profile":
        """For a profile that does not say how full the job's nodes were."""
        if ranks_per_node < self.ranks_per_node or (self.job.job_ranks and ranks_per_node > self.ranks_per_node):
            raise InputError(f"{self.name} has {self.ranks_per_node:,} ranks a node; drop `ranks_per_node=`")
        return replace(self, job=self.job._replace(job_ranks=self.job.job_ranks or self.nodes * ranks_per_node))

    def longest_first(self) -> list[tuple[Kind, Calls]]:
        return sorted(self.rows.items(), key=lambda pair: (-self.seconds(pair[:1]), pair[0]))

    def records(self) -> list[dict[str, Any]]:
        """The rows of its file."""
        return [kind._asdict() | row._asdict() | self.job._asdict() for kind, row in self.longest_first()]


COLUMNS = tuple(dict.fromkeys([*REQUIRED, *Calls._fields, *Kind._fields, *Job._fields]))
_COLUMNS = Columns(
    {name: name for name in COLUMNS} | {"bytes": "size", "size_bytes": "size", "time_s": "seconds"},
    ("collective", "tunable", *PROMISES, "placement", "library"),
    ("seconds", "run_seconds"),
    lambda _: REQUIRED,
    f"A profile's columns are {','.join(REQUIRED)}",
)


def parse_profile(content: bytes, name: str) -> Profile:
    """Rows of one kind add up."""
    rows: dict[Kind, Calls] = {}
    job: dict[str, Any] = {}
    with blamed(name):
        lines = content.decode("utf-8-sig", "replace").splitlines()
        if len(lines) > MAX_LINES:
            raise InputError(f"it has over {MAX_LINES:,} lines, which is the limit; add up the rows of each kind")
        if b"\0" in content[:1024] or not (header := _COLUMNS.find_header(lines)):
            raise InputError(f"it is no CSV in UTF-8 with a header. {_COLUMNS.advice}")
        for line, row in _COLUMNS.rows(lines, *header):
            with blamed(f"line {line}"):
                kind, calls = _calls(row)
                rows[kind] = rows[kind].plus(calls) if kind in rows else calls
                for key, value in _parsed(row, Job._fields).items():
                    if job.setdefault(key, value) != value:
                        raise InputError(f"{key} is {value}, but {job[key]} above; a profile is of one run")
        profile = Profile(name, rows, Job(**job))
        _check_job(profile)
    return profile


def _calls(row: Row) -> tuple[Kind, Calls]:
    row = row | ({"size": "0"} if row["collective"].lower().endswith("barrier") else {})
    if empty := [name for name in REQUIRED if not row[name]]:
        raise InputError(f"{empty[0]} is empty; fill it in")
    kind = Kind(**_parsed(row, Kind._fields))
    if kind.nodes > kind.ranks:
        raise InputError(f"{kind.ranks:,} ranks cannot lie on {kind.nodes:,} nodes; `ranks` is the communicator's")
    calls = Calls(**_parsed(row, Calls._fields))
    kind = kind._replace(tunable=kind.tunable and kind.collective in COLLECTIVES)
    return kind, calls._replace(element_bytes=math.gcd(calls.element_bytes, kind.size))


def _parsed(row: Row, names: Sequence[str]) -> dict[str, Any]:
    found = {}
    for name in (name for name in names if row.get(name)):
        with blamed(name):
            found[name] = _READERS[name](row[name])
    return found


def _check_job(profile: Profile) -> None:
    for kind, row in profile.rows.items():
        if max(kind.ranks, row.callers or 0) > profile.ranks or kind.nodes > profile.nodes:
            raise InputError(
                f"{kind} has more ranks, callers or nodes than a job of {count(profile.ranks, 'rank')} on "
                f"{count(profile.nodes, 'node')}; correct job_ranks or job_nodes"
            )


def _all_kept(answers: Sequence[bool | None]) -> bool | None:
    return False if False in answers else None if None in answers else True


def _collective(text: str) -> str:
    if (name := re.sub(r"[\s-]", "_", text.lower()).removeprefix("mpi_")) not in _KNOWN:
        raise unknown("collective", text, _KNOWN)
    return name


def _ranks(text: str) -> int:
    if (number := values.whole(parse_number(text))) > MAX_RANKS:
        raise InputError(f"{number:,} is past the limit of {MAX_RANKS:,}")
    return number


def _answer(text: str) -> bool:
    return _ANSWERS[values.choice(text, "answer", _ANSWERS)]


_READERS: dict[str, Callable[[str], Any]] = {
    "collective": _collective,
    "size": values.size,
    "calls": parse_number,
    "element_bytes": lambda text: values.whole(values.size(text)),
    "placement": lambda text: values.choice(text, "placement", (BLOCK, CYCLIC)),
    "library": str.lower,
    **dict.fromkeys(("ranks", "nodes", "callers", "job_ranks", "job_nodes"), _ranks),
    **dict.fromkeys(("seconds", "run_seconds"), parse_time),
    **dict.fromkeys(("tunable", *PROMISES), _answer),
}
