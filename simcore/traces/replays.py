"""Replays a trace: once, with where its time goes, or for a sweep on many platforms and under many selectors."""

import logging
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from simcore.algorithms.call import Named, Selector
from simcore.algorithms.registry import COLLECTIVES, FAMILIES, algorithms, lookup
from simcore.arrays import Floats, Ints
from simcore.cases import Outcome
from simcore.engine import ProgramLane, Traits, run_program, run_programs
from simcore.errors import InputError, NotApplicable, suggestion
from simcore.estimates import Estimate
from simcore.labels import USER, Label
from simcore.network import Platform
from simcore.schedule import Kind
from simcore.status import Status
from simcore.traces.deadlock import deadlock
from simcore.traces.names import Action
from simcore.traces.program import WINDOW, Program
from simcore.traces.trace import Trace, read_trace
from simcore.validity import find_fault


@dataclass(frozen=True)
class CollectiveTime:
    calls: int
    seconds: float  # from entering until it is complete, summed over the calls; the mean over the ranks
    algorithms: tuple[str, ...]  # those that ran


def named_selector(label: str) -> Selector:
    """A library's default, such as `openmpi.default`, or one algorithm for the collectives that have it."""
    name, parameters = Label(label).parts()
    found = [algorithm for collective in COLLECTIVES if (algorithm := lookup(collective, name))]
    if not found:
        names = sorted({algorithm.name for algorithm in algorithms()})
        meant = f"{name}.default" if name.lower() in FAMILIES else name
        fix = suggestion(meant, names, "name a default or an algorithm, such as openmpi.default")
        raise InputError(f"unknown selector {name!r:.80}; {fix}")
    for parameter, value in parameters.items():
        taker = next((algorithm for algorithm in found if parameter in algorithm.parameters), found[0])
        taker.check_parameters({parameter: value})
    return Named(name, parameters)


_LANES = 32
"""The most replays that run side by side."""

_OPERATION_SECONDS, _STEP_SECONDS = 5e-6, 3e-4
_ROW_BYTES, _OPERATION_BYTES = 150, 800


@dataclass(frozen=True, eq=False)
class Replay:
    """Times in seconds. The arrays have an entry per rank, and `ends` is the sum of the other three."""

    seconds: float  # when the last rank ends
    ends: Floats = field(repr=False)
    compute: Floats = field(repr=False)
    sleep: Floats = field(repr=False)
    waiting: Floats = field(repr=False)  # inside MPI: sends, receives, waits and collectives
    collectives: dict[str, CollectiveTime] = field(repr=False)
    dialect: str
    warnings: tuple[str, ...]


def replay(
    platform: Platform,
    trace: str | os.PathLike[str] | Trace,
    hosts: Sequence[str] | None = None,
    selector: str | Selector = "simgrid.default",
    *,
    accuracy: str = "exact",
    dialect: str | None = None,
) -> Replay:
    """The time of an application's trace, and where it goes. A deadlock raises InputError.

    Args:
        platform, accuracy: As for `simulate`.
        trace: The path of a SimGrid time-independent trace: one file for all ranks, or an index of files.
        hosts: Rank r runs on `hosts[r % len(hosts)]`. By default these are all of the platform's.
        selector: What picks algorithms: a library's default, a label for the collectives that have it, or a table's.
        dialect: "current", "3.20-3.28" or "no-tags", where the file does not tell.

    Example:
        >>> keys = {"topology": "crossbar", "nodes": 2, "bandwidth": "1GB/s", "latency": "1us"}
        >>> platform = simcore.load_platform(keys)
        >>> _ = Path("app.txt").write_text("0 bcast 1e6\\n1 bcast 1e6\\n")
        >>> round(simcore.replay(platform, "app.txt", selector="openmpi.default").seconds, 4)
        0.001
    """
    if not isinstance(platform, Platform):
        raise InputError(f"{platform!r:.80} is no loaded platform; give what load_platform returns")
    selector = selector if callable(selector) else named_selector(str(selector))
    if not isinstance(trace, Trace):
        trace = read_trace(trace, dialect)
        for warning in trace.warnings:
            logging.getLogger(__name__).warning("%s", warning)
    placed = place_ranks(platform, trace.ranks, hosts)
    try:
        program = Program(trace, selector, Traits.of(platform, placed), itemised=True)
    except NotApplicable as refusal:
        raise InputError(f"{refusal}; choose another selector") from None

    run_program(lane := _lane(program, platform, placed), accuracy)
    if lane.error:
        raise lane.error
    rows, (after, before) = trace.rows, lane.times.reshape(2, -1)
    ends = after[rows.action[program.timed_rows] == Action.END]
    if np.isnan(ends).any():
        raise InputError(deadlock(trace, program.rows_at(*lane.stuck)))

    computing, sleeping = program.kind == Kind.COMPUTE, rows.action == Action.SLEEP
    seconds = rows.amount / np.where(computing, platform.speed[placed][rows.rank], 1)
    seconds[program.timed_rows] = after - before
    compute, sleep = (np.bincount(rows.rank, seconds * doing).astype(np.float64) for doing in (computing, sleeping))
    waiting = np.maximum(ends - compute - sleep, 0)
    collectives = _collectives(program, seconds[rows.action == Action.COLLECTIVE].reshape(trace.ranks, -1).mean(axis=0))
    return Replay(float(ends.max()), ends, compute, sleep, waiting, collectives, trace.dialect, trace.warnings)


def _collectives(program: Program, seconds: Floats) -> dict[str, CollectiveTime]:
    trace = program.trace
    names = np.array([call.name for call in trace.all_calls], str)
    times = {}
    for name in np.unique(names).tolist():
        made = (names == name)[trace.sequence]
        algorithms = {str(program.plans.calls[call].runs) for call in np.flatnonzero(names == name).tolist()}
        times[name] = CollectiveTime(int(made.sum()), float(seconds[made].sum()), tuple(sorted(algorithms)))
    return times


@dataclass(frozen=True, eq=False)
class ReplayCase:
    platform: Platform
    hosts: Ints  # indices into `platform.hosts`, one per rank
    selector: Selector


def place_ranks(platform: Platform, ranks: int, hosts: Sequence[str] | None = None) -> Ints:
    """Each rank's host. As under smpirun, a short list of `hosts` is used again from its start."""
    if hosts is None:
        # Without a hostfile smpirun sorts the names bytewise, so n10 comes before n2.
        hosts = sorted(platform.hosts) if platform.xml else platform.hosts
    if isinstance(hosts, str) or not isinstance(hosts, Collection) or not len(hosts):
        raise InputError("hosts must be a list with a host name for each rank")
    return np.resize(platform.host_indices(islice(hosts, ranks)), ranks)


def run_replays(trace: Trace, cases: Sequence[ReplayCase], accuracy: str = "exact") -> list[Outcome]:
    """The time at which the last rank ends, for each case."""
    groups = (cases[first : first + _LANES] for first in range(0, len(cases), _LANES))
    return [outcome for group in groups for outcome in _run_together(trace, group, accuracy)]


def _run_together(trace: Trace, cases: Sequence[ReplayCase], accuracy: str) -> list[Outcome]:
    outcomes = [Outcome() for _ in cases]
    faults: dict[Program, str] = {}
    running: list[tuple[Program, ProgramLane, Outcome]] = []
    for case, outcome in zip(cases, outcomes, strict=True):
        traits = Traits.of(case.platform, case.hosts)
        try:
            alike = (known for known in faults if (known.selector, known.traits) == (case.selector, traits))
            if not (program := next(alike, None)):
                program = Program(trace, case.selector, traits)
                faults[program] = _first_fault(program, case)
            running.append((program, _lane(program, case.platform, case.hosts), outcome))
        except (NotApplicable, InputError) as error:
            outcome.end_with(error)
    run_programs([lane for _, lane, _ in running], accuracy)
    for program, lane, outcome in running:
        if lane.error:
            outcome.end_with(lane.error)
        elif np.isnan(lane.times).any():
            outcome.seconds, outcome.status = np.inf, Status.INVALID
            outcome.reason = deadlock(trace, program.rows_at(*lane.stuck))
        else:
            outcome.seconds = float(lane.times.max())
            if fault := faults[program]:
                outcome.status, outcome.reason = Status.INVALID, fault
    return outcomes


def _lane(program: Program, platform: Platform, hosts: Ints) -> ProgramLane:
    trace, stopped = program.trace, platform.speed[hosts] == 0
    if stopped.any() and (rows := stopped[trace.rows.rank] & (program.kind == Kind.COMPUTE)).any():
        host = platform.hosts[hosts[trace.rows.rank[row := int(rows.argmax())]]]
        raise InputError(f"{trace.where(row)}: {host!r} has speed 0 in {platform.name}; compute on another host")
    return ProgramLane(program, platform, hosts)


def _first_fault(program: Program, case: ReplayCase) -> str:
    """A user's algorithm must be its collective in every call, or it would win by what it leaves out."""
    for index, (schedule, call) in enumerate(zip(program.plans.schedules, program.plans.calls, strict=False)):
        if call.trail[0].algorithm.family == USER and (fault := find_fault(schedule, call, case.platform, case.hosts)):
            return f"{program.trace.where_called(index)}: {fault}"
    return ""


def estimate_replays(trace: Trace, lanes: int = 1) -> Estimate:
    """A rough cost of one `run_replays`, made without planning any collective."""
    ranks, rows = trace.ranks, trace.rows.rank.size
    peers = [
        ranks if call.collective.startswith(("allgather", "alltoall")) else ranks.bit_length()
        for call in trace.all_calls
    ]
    operations = rows + 2 * ranks * int(np.array(peers, np.int64)[trace.sequence].sum())
    seconds = lanes * operations * _OPERATION_SECONDS + operations / ranks * _STEP_SECONDS
    held = min(lanes, _LANES) * min(operations, 2 * max(WINDOW, 4 * ranks))
    return Estimate(seconds, rows * _ROW_BYTES + held * _OPERATION_BYTES)
