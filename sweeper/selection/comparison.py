"""Ranking designs: the platforms, settings and placements of a result, each under its own table and without one."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any, NamedTuple

from simcore.errors import InputError
from sweeper.experiment.algorithms.candidate import table_candidate
from sweeper.experiment.experiment import Experiment
from sweeper.experiment.workloads import ALL_RANKS, ProfileWorkload, TraceWorkload, Workload
from sweeper.inputs.wording import count
from sweeper.libraries.policy import Policy
from sweeper.libraries.registry import LIBRARIES
from sweeper.libraries.table import Table
from sweeper.results.reader import Result
from sweeper.results.slices import Place, Wanted, describe, dimensions, varying
from sweeper.results.winners import TIE
from sweeper.selection.curves import Timer, seconds_of
from sweeper.selection.selection import Replayed, Selection
from sweeper.selection.tables import narrowed, selections
from sweeper.selection.workloads import (
    Application,
    applications_of,
    check_tunable,
    libraries_for,
    with_replays,
    workload_curves,
)

SWEPT_CALLS = "swept calls"
_OF_CALLS = ("workload", "ranks_per_node", "root", "element_bytes", "imbalance")  # They describe no design.


class Design(NamedTuple):
    place: Place
    default_seconds: float  # NaN if it is not known.
    seconds: float  # Under its best table, which is none if its own would lose.


@dataclass(frozen=True)
class Ranking:
    """For one workload, or for the swept calls, under one library."""

    workload: str
    library: str
    measure: str  # What the times are.
    designs: Sequence[Design]  # In the order of the sweep.
    notes: Sequence[str] = ()

    @property
    def swept(self) -> dict[str, list[Any]]:
        """The platforms, and each other dimension that has several values."""
        places = [design.place for design in self.designs]
        return {"platform": dimensions(places).get("platform", [])} | varying(places)

    def by(self, setting: str) -> dict[Any, list[Design]]:
        """At each value of a setting, each platform's geometric mean over the other settings that all have there."""
        found: dict[Any, dict[str, dict[object, Design]]] = {}
        for design in self.designs:
            others = frozenset(pair for pair in design.place.items() if pair[0] != "platform")
            found.setdefault(design.place[setting], {}).setdefault(design.place["platform"], {})[others] = design
        return {value: list(_means(platforms)) for value, platforms in found.items()}


def _means(platforms: dict[str, dict[object, Design]]) -> Iterator[Design]:
    shared = set.intersection(*map(set, platforms.values()))
    for name, designs in platforms.items() if shared else ():
        yield _mean({"platform": name}, [design[1:] for others, design in designs.items() if others in shared])


def _mean(place: Place, times: Sequence[tuple[float, float]]) -> Design:
    sides = zip(*times, strict=True)
    return Design(
        place, *(geometric_mean(side) if all(0 < one < math.inf for one in side) else math.nan for side in sides)
    )


def ranks(seconds: Sequence[float]) -> list[int | None]:
    """From 1. Equal times share a rank, and an unknown one has none."""
    known = sorted(time for time in seconds if not math.isnan(time))
    return [None if math.isnan(time) else bisect_left(known, time / TIE) + 1 for time in seconds]


def _design(place: Place) -> Place:
    return {name: value for name, value in place.items() if name not in _OF_CALLS}


def swept_rankings(tables: Sequence[Selection]) -> list[Ranking]:
    libraries = dict.fromkeys(table.library for table in tables)
    return [_swept_ranking([table for table in tables if table.library == name]) for name in libraries]


def _swept_ranking(tables: Sequence[Selection]) -> Ranking:
    times: dict[tuple[tuple[str, Any], ...], dict[object, tuple[float, float]]] = {}
    for table in tables:
        calls = times.setdefault(tuple(_design(table.place).items()), {})
        for curves, size, _, seconds, _, default_seconds in table.choices:
            if 0 < seconds < math.inf:
                calls[curves.collective, curves.nodes, size, *map(table.place.get, _OF_CALLS)] = (
                    default_seconds,
                    seconds,
                )
    shared = set.intersection(*map(set, times.values()))
    designs = [
        _mean(dict(place), [calls[call] for call in calls if call in shared])
        for place, calls in times.items()
        if shared
    ]
    others = len(set.union(*map(set, times.values())) - shared)
    notes = [f"Left out: {count(others, 'call')} that some design has no sure time for."] if others else []
    return Ranking(
        SWEPT_CALLS, tables[0].library, f"the geometric mean of {count(len(shared), 'call')}", designs, notes
    )


def workload_rankings(
    result: Result,
    workloads: Sequence[Workload],
    library: str | None,
    policy: Policy,
    timer: Timer,
    audit: bool,
    wanted: Wanted,
) -> list[Ranking]:
    rankings: list[Ranking] = []
    for workload in workloads:
        applications = narrowed(applications_of(result, workload, audit), wanted)
        rankings += _workload_rankings(result.experiment, workload, applications, library, policy, timer, audit)
    return rankings


def _workload_rankings(
    experiment: Experiment,
    workload: Workload,
    applications: Sequence[Application],
    library: str | None,
    policy: Policy,
    timer: Timer,
    audit: bool,
) -> Iterator[Ranking]:
    measure = "the time in its collectives" if isinstance(workload, ProfileWorkload) else "its end time"
    for name in libraries_for(workload, library):
        notes, tuned = [], dict[object, Replayed]()
        if isinstance(workload, TraceWorkload) and workload.trace.all_calls:
            notes.append(ALL_RANKS)
        try:
            check_tunable(workload, policy.assumes)
        except InputError as refusal:
            notes.append(f"No table is made: {refusal}.")
        else:
            curves = workload_curves(experiment, applications, [name], timer)
            for table in selections(curves, name, policy, timer, audit=audit):
                try:
                    tuned |= {
                        tuple(run.place.values()): run for run in with_replays(table, applications, timer).replays
                    }
                except InputError as fault:
                    notes.append(f"On {describe(_design(table.place))}, {fault}.")
        designs = []
        plain = table_candidate(Table({}, name, plain=LIBRARIES[name].first_plain(policy.version)))
        untuned = [application for application in applications if tuple(application.place.values()) not in tuned]
        cells = iter(timer([(application.run._replace(selector=plain), [0]) for application in untuned]))
        for place, *_ in applications:
            if run := tuned.get(tuple(place.values())):
                designs.append(Design(_design(place), run.default_seconds, min(run.seconds, run.default_seconds)))
            else:
                seconds = seconds_of(next(cells)).item()
                designs.append(Design(_design(place), *[seconds if seconds < math.inf else math.nan] * 2))
        yield Ranking(workload.name, name, measure, designs, notes)
