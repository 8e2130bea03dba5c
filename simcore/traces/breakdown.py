"""One replay, with where its time went."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from simcore.algorithms.call import Selector
from simcore.arrays import Floats
from simcore.errors import InputError, NotApplicable
from simcore.network import Platform
from simcore.schedule import Kind
from simcore.traces.deadlock import deadlock
from simcore.traces.lanes import Lane, Shape, Wired, run_lanes
from simcore.traces.names import Action
from simcore.traces.program import Program
from simcore.traces.replays import place_ranks
from simcore.traces.selectors import named_selector
from simcore.traces.trace import Trace, read_trace


@dataclass(frozen=True)
class CollectiveTime:
    calls: int
    seconds: float  # from entering until it is complete, summed over the calls; the mean over the ranks
    algorithms: tuple[str, ...]  # those that ran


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

    Parameters
    ----------
    platform, accuracy
        As for `simulate`.
    trace
        The path of a SimGrid time-independent trace: one file for all ranks, or an index of files.
    hosts
        Rank r runs on `hosts[r % len(hosts)]`. By default these are all of the platform's.
    selector
        Picks the algorithms: a library's default, one label for the collectives that have it, or a table's selector.
    dialect
        "current", "3.20-3.28" or "no-tags", where the file does not tell.

    Examples
    --------
    >>> platform = simcore.load_platform({"topology": "crossbar", "nodes": 2, "bandwidth": "1GB/s", "latency": "1us"})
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
        wired = Wired(trace, Shape.of(platform, placed, selector))
    except NotApplicable as refusal:
        raise InputError(f"{refusal}; choose another selector") from None

    rows, program = trace.rows, wired.program
    computing, calling = program.kind == Kind.COMPUTE, rows.action == Action.COLLECTIVE
    # On a core of its own a computation's time is known, and needs no stamps.
    timed = np.flatnonzero(computing & wired.crowded[rows.rank] | calling | (rows.action == Action.END))
    before, after = wired.keys(timed, program.slot[timed] - 1), wired.end_keys(timed)
    lane = Lane(wired, platform, placed, np.union1d(before, after))
    run_lanes([lane], accuracy)
    if lane.error:
        raise lane.error
    ends = lane.times(after[rows.action[timed] == Action.END])
    if np.isnan(ends).any():
        raise InputError(deadlock(trace, lane.stuck_rows()))
    seconds = rows.amount / np.where(computing, platform.speed[placed][rows.rank], 1)
    seconds[timed] = lane.times(after) - lane.times(before)

    sleeping = rows.action == Action.SLEEP
    compute, sleep = (np.bincount(rows.rank, seconds * doing).astype(np.float64) for doing in (computing, sleeping))
    waiting = np.maximum(ends - compute - sleep, 0)
    collectives = _collectives(program, seconds[calling].reshape(trace.ranks, -1).mean(axis=0))
    return Replay(float(ends.max()), ends, compute, sleep, waiting, collectives, trace.dialect, trace.warnings)


def _collectives(program: Program, seconds: Floats) -> dict[str, CollectiveTime]:
    trace = program.trace
    names = np.array([call.name for call in trace.all_calls], str)
    times = {}
    for name in np.unique(names).tolist():
        made = (names == name)[trace.sequence]
        algorithms = {program.plans.algorithms[call] for call in np.flatnonzero(names == name).tolist()}
        times[name] = CollectiveTime(int(made.sum()), float(seconds[made].sum()), tuple(sorted(algorithms)))
    return times
