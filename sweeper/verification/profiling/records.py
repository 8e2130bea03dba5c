"""From the record of each rank, as recorder.c writes it, to the profile of the job."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from simcore.algorithms.registry import COLLECTIVES
from sweeper.inputs.errors import SweepError
from sweeper.inputs.placement import BLOCK, CYCLIC
from sweeper.inputs.profile import Calls, Job, Kind, Profile
from sweeper.inputs.wording import count

log = logging.getLogger(__name__)


class _Line(NamedTuple):
    """One rank's calls of one size, or of one class of sizes, on one communicator."""

    rank: int
    size_class: int
    calls: int
    nbytes: int
    nanoseconds: int
    element_bytes: int
    commutative: int
    uniform: int
    digest: int


class _Series(NamedTuple):
    collective: str
    members: int  # A hash of them.
    ranks: int
    is_inter: int


def merged(files: Iterable[Path], name: str, library: str) -> Profile:
    """`files` has at least one."""
    nodes: dict[int, str] = {}
    series: dict[_Series, list[_Line]] = defaultdict(list)
    job_ranks = nanoseconds = dropped = 0
    for file in files:
        lines = file.read_text(errors="replace").splitlines()
        if lines[-1:] != ["end"]:
            raise SweepError(f"a rank could not write all of its record into {file.parent.parent}; free some space")
        *numbers, node = lines[0].split(maxsplit=4)
        rank, job_ranks, ran, lost = map(int, numbers)
        if rank in nodes:
            raise SweepError("the command started several MPI jobs; profile each by itself")
        nodes[rank], nanoseconds, dropped = node, nanoseconds + ran, max(dropped, lost)
        for collective, *fields in map(str.split, lines[1:-1]):
            series[_Series(collective, *map(int, fields[:3]))].append(_Line(rank, *map(int, fields[3:])))
    if len(nodes) != job_ranks:
        raise SweepError(
            f"only {len(nodes):,} of {count(job_ranks, 'rank')} left a record. Each must reach MPI_Finalize, and see "
            "the working folder or the one of `scratch=`"
        )
    if dropped:
        log.warning("A rank made too many kinds of calls, so up to %s are left out.", count(dropped, "call"))
    by_kind: dict[Kind, list[tuple[list[_Line], bool]]] = defaultdict(list)
    for key, lines_of_all in series.items():
        spanned = len({nodes[line.rank] for line in lines_of_all})
        for alike, same_types in _by_size(lines_of_all):
            tunable = key.collective in COLLECTIVES and not key.is_inter
            kind = Kind(key.collective, key.ranks, min(spanned, key.ranks), _mean_size(alike), tunable)
            by_kind[kind].append((alike, same_types))
    in_order = [node for node, _ in groupby(nodes[rank] for rank in range(job_ranks))]
    job_nodes = len(set(in_order))
    placement = BLOCK if len(in_order) == job_nodes else CYCLIC
    job = Job(job_ranks, job_nodes, placement, nanoseconds / job_ranks / 1e9, library)
    return Profile(name, {kind: _calls(kind, parts) for kind, parts in by_kind.items()}, job)


def _by_size(lines: list[_Line]) -> Iterator[tuple[list[_Line], bool]]:
    """One communicator's lines of each size, and whether its ranks agreed on the datatypes there.

    In gatherv, scatterv and alltoallv, each rank knows only its own blocks. If those differ, all calls are one kind.
    """
    sizes, digests = defaultdict(list), defaultdict[int, int](int)
    for line in lines:
        sizes[line.size_class].append(line)
        digests[line.rank] = (digests[line.rank] + line.digest) % 2**64
    agreed = len(set(digests.values())) == 1
    if any(len(alike) != len(digests) or len({line.calls for line in alike}) > 1 for alike in sizes.values()):
        yield lines, agreed
    else:
        yield from ((alike, agreed or len({line.digest for line in alike}) == 1) for alike in sizes.values())


def _mean_size(lines: Sequence[_Line]) -> int:
    """In whole elements."""
    if len(classes := {line.size_class for line in lines}) == 1 and (exact := classes.pop()) >= 0:
        return exact
    unit = math.gcd(*(line.element_bytes for line in lines)) or 1
    return round(sum(line.nbytes for line in lines) / sum(line.calls for line in lines) / unit) * unit


def _calls(kind: Kind, parts: Sequence[tuple[list[_Line], bool]]) -> Calls:
    lines = [line for alike, _ in parts for line in alike]
    callers = len({line.rank for line in lines})
    return Calls(
        round(sum(line.calls for line in lines) / callers),
        sum(line.nanoseconds for line in lines) / callers / 1e9,
        math.gcd(kind.size, *(line.element_bytes for line in lines)) or 1,
        callers,
        all(line.commutative for line in lines),
        all(line.uniform for line in lines) and all(agreed for _, agreed in parts),
    )
