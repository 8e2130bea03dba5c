"""Measurements in base units, whatever file they came from."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from statistics import median
from typing import NamedTuple

from simcore.algorithms import registry
from simcore.cases import MAX_BYTES, MAX_RANKS, check_whole
from simcore.errors import InputError
from simcore.labels import Label
from simcore.units import format_size, format_time
from sweeper.inputs.wording import count

log = logging.getLogger(__name__)

_DISAGREEMENT = 2.0  # the factor between repeats that is too large for noise


class Sample(NamedTuple):
    """The time of one message, and how long its sender spent in MPI_Send, where that was measured."""

    size: int
    seconds: float
    send: float = 0.0


@dataclass(frozen=True)
class Measured:
    """The time of one call of a collective: that of its slowest rank, or the `mean` over its ranks."""

    collective: str
    algorithm: str
    nodes: int
    ranks_per_node: int
    size: int
    seconds: float
    element_bytes: int | None = None
    mean: bool = False
    placement: str | None = None  # "block" or "cyclic", if the file says it
    unmarked: bool = field(default=False, compare=False)  # Its file names neither its algorithm nor its layout.

    def __post_init__(self) -> None:
        check_whole("nodes", self.nodes, 1, MAX_RANKS)
        check_whole("ranks_per_node", self.ranks_per_node, 1, MAX_RANKS)
        check_whole("the rank count", self.ranks, 1, MAX_RANKS)
        if self.element_bytes is not None:
            check_whole("element_bytes", self.element_bytes, 1, MAX_BYTES)
        sample(self.size, self.seconds)

    @property
    def ranks(self) -> int:
        return self.nodes * self.ranks_per_node

    @property
    def call(self) -> tuple[str, int, int, int]:
        """The call without its algorithm. A table chooses among the rows that have the same one."""
        return self.collective, self.nodes, self.ranks_per_node, self.size


@dataclass
class Measurements:
    between_nodes: list[Sample] = field(default_factory=list)  # ping-pong, one way
    within_node: list[Sample] = field(default_factory=list)
    streamed: list[Sample] = field(default_factory=list)  # per message of a stream from one node to another
    collectives: list[Measured] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(map(len, vars(self).values()))


class Skipped:
    """The tables and lines of a file that gave no measurement, by reason."""

    def __init__(self) -> None:
        self.lines: defaultdict[str, list[int]] = defaultdict(list)
        self.tables: defaultdict[str, list[tuple[int, str, int]]] = defaultdict(list)  # line, title and row count

    def messages(self) -> Iterator[str]:
        for reason, tables in self.tables.items():
            titles: dict[str, str] = {}
            for line, title, _ in tables:
                titles.setdefault(title, f"{title}, line {line}")
            rows = count(sum(rows for *_, rows in tables), "row")
            yield f"skipped {count(len(tables), 'table')} of {rows} ({_listed([*titles.values()], 20)}): {reason}"
        reasons = [
            f"{len(lines):,} from line {lines[0]}: {reason}" if len(lines) > 1 else f"line {lines[0]}: {reason}"
            for reason, lines in sorted(self.lines.items(), key=lambda item: -len(item[1]))
        ]
        if reasons:
            yield f"skipped {count(sum(map(len, self.lines.values())), 'line')} ({_listed(reasons, 4)})"


def _listed(items: list[str], most: int) -> str:
    return " | ".join(items if len(items) <= most else [*items[:most], "and others"])


def sample(size: int, seconds: float, send: float = 0.0) -> Sample:
    if not 1e-12 <= seconds <= 1e9:
        raise InputError(f"{seconds:g} s is no measured time")
    return Sample(check_whole("size", size, 0, MAX_BYTES), seconds, send)


def canonical_label(collective: str, label: str) -> str:
    """The label as results spell it. A name outside the catalogue's families stays as typed."""
    if "." in label and Label(label).family.lower() not in registry.FAMILIES:
        return label
    name, parameters = Label(label).parts()
    spelt = {algorithm.name.lower(): algorithm.name for algorithm in registry.algorithms(collective)}
    name = name.replace("-", "_")
    algorithm = registry.lookup(collective, name) or registry.find(collective, spelt.get(name.lower(), name))
    parameters = {key.lower(): value for key, value in parameters.items()}
    algorithm.check_parameters(parameters)
    return algorithm.label(parameters)


def _disagree(times: list[float]) -> bool:
    """Whether sorted repeats are of two different things. Noise only adds time, so more may be slow than fast."""
    return times[-1 - len(times) // 4] >= _DISAGREEMENT * times[len(times) // 10]


def disagreement(samples: Iterable[Sample]) -> str | None:
    """An example, if the repeats of a series disagree at too many sizes for noise to be the cause."""
    by_size = defaultdict(list)
    for size, seconds, _ in sorted(samples):
        by_size[size].append(seconds)
    repeats = {size: times for size, times in by_size.items() if len(times) > 1}
    apart = [(size, times) for size, times in repeats.items() if _disagree(times)]
    if len(apart) <= len(repeats) / 3 or len(apart) == 1 < len(repeats):
        return None
    size, times = apart[0]
    return f"{format_size(size)} takes from {format_time(times[0])} to {format_time(times[-1])}"


def merged(rows: list[Measured]) -> list[Measured]:
    """One row per cell, with the median of its repeats."""
    repeats, series = defaultdict(list), defaultdict(list)
    for row in rows:
        repeats[row.call, row.algorithm, row.element_bytes, row.mean, row.placement].append(row)
        if row.unmarked:
            run = row.collective, row.algorithm, row.nodes, row.ranks_per_node, row.mean
            series[run].append(Sample(row.size, row.seconds))
    for (collective, *_), samples in series.items():
        if example := disagreement(samples):
            raise InputError(
                f"the runs of {collective} are not repeats of one algorithm and layout: {example}. Put a line such as "
                "`# collsweep: nodes=8 ranks_per_node=1 algorithm=openmpi.ring` above each table"
            )
    if apart := sum(_disagree(sorted(row.seconds for row in same)) for same in repeats.values()):
        message = "Warning: the repeats of %s differ by a factor of %g or more, and their median is used."
        log.warning(message, count(apart, "cell"), _DISAGREEMENT)
    return [replace(same[0], seconds=median(row.seconds for row in same)) for same in repeats.values()]
