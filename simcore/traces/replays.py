"""Replays one trace on many platforms or under many selectors. This is what a sweep's task calls."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from simcore.algorithms.call import Selector, build
from simcore.arrays import Floats, Ints
from simcore.cases import Outcome
from simcore.errors import InputError, NotApplicable
from simcore.estimates import Estimate
from simcore.labels import USER
from simcore.network import Platform, default_hosts
from simcore.schedule import world
from simcore.status import Status
from simcore.traces.deadlock import deadlock
from simcore.traces.lanes import Lane, Shape, Wired, run_lanes
from simcore.traces.names import Action
from simcore.traces.program import WINDOW
from simcore.traces.trace import Trace
from simcore.validity import find_fault

_LANES = 32
"""The most replays that run side by side."""

_OPERATION_SECONDS, _STEP_SECONDS = 5e-6, 3e-4
_ROW_BYTES, _OPERATION_BYTES = 150, 800


@dataclass(frozen=True, eq=False)
class ReplayCase:
    platform: Platform
    hosts: Ints  # indices into `platform.hosts`, one per rank
    selector: Selector


def place_ranks(platform: Platform, ranks: int, hosts: Sequence[str] | None = None) -> Ints:
    """Each rank's host. As under smpirun, a short list of `hosts` is used again from its start."""
    if hosts is None:
        hosts = default_hosts(platform) if platform.xml else platform.hosts
    if isinstance(hosts, str) or not isinstance(hosts, Collection) or not len(hosts):
        raise InputError("hosts must be a list with a host name for each rank")
    return np.resize(platform.host_indices(islice(hosts, ranks)), ranks)


def run_replays(trace: Trace, cases: Sequence[ReplayCase], accuracy: str = "exact") -> list[Outcome]:
    """The time at which the last rank ends, for each case."""
    groups = (cases[first : first + _LANES] for first in range(0, len(cases), _LANES))
    return [outcome for group in groups for outcome in _run_together(trace, group, accuracy)]


def _run_together(trace: Trace, cases: Sequence[ReplayCase], accuracy: str) -> list[Outcome]:
    outcomes = [Outcome() for _ in cases]
    last = np.flatnonzero(trace.rows.action == Action.END)
    known: list[tuple[Shape, Wired]] = []
    faults: dict[Wired, str] = {}
    lanes: dict[Lane, Outcome] = {}
    for case, outcome in zip(cases, outcomes, strict=True):
        shape = Shape.of(case.platform, case.hosts, case.selector)
        try:
            if not (wired := next((wired for other, wired in known if other == shape), None)):
                known.append((shape, wired := Wired(trace, shape)))
                faults[wired] = _first_fault(trace, case)
            lanes[Lane(wired, case.platform, case.hosts, wired.end_keys(last))] = outcome
        except NotApplicable as refusal:
            outcome.status, outcome.reason = Status.NOT_APPLICABLE, str(refusal)
        except InputError as error:
            outcome.status, outcome.reason, outcome.error = Status.FAILED, str(error), error
    run_lanes(list(lanes), accuracy)
    for lane, outcome in lanes.items():
        ends: Floats = lane.times(lane.stamped)
        if lane.error:
            outcome.status, outcome.reason, outcome.error = Status.FAILED, str(lane.error), lane.error
        elif np.isnan(ends).any():
            outcome.seconds, outcome.status, outcome.reason = np.inf, Status.INVALID, deadlock(trace, lane.stuck_rows())
        else:
            outcome.seconds = float(ends.max())
            if fault := faults.get(lane.wired):
                outcome.status, outcome.reason = Status.INVALID, fault
    return outcomes


def _first_fault(trace: Trace, case: ReplayCase) -> str:
    """A user's algorithm must be its collective in every call, or it would win by what it leaves out."""
    comm, _ = world(case.hosts)
    for index, made in enumerate(trace.all_calls):
        call = made.under(case.selector)
        algorithm, parameters = case.selector(made.collective, comm, call)
        if algorithm.family == USER:
            schedule = build(algorithm, parameters, case.hosts, call)
            if fault := find_fault(schedule, call, case.platform, case.hosts):
                return f"{trace.where_called(index)}: {fault}"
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
