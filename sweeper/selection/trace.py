"""A table for just the calls that a trace makes."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from simcore.arrays import Floats, Ints
from simcore.cases import Case, run_cases
from simcore.labels import Label
from simcore.network import Platform
from simcore.status import Status
from simcore.traces import Trace
from simcore.traces.calls import TraceCall
from sweeper.experiment.algorithms.entries import Entry, candidates
from sweeper.libraries.policy import Policy
from sweeper.libraries.table import resolve
from sweeper.selection.curves import Curves
from sweeper.selection.derive import derive
from sweeper.selection.selection import Selection


def trace_selection(
    trace: Trace, platform: Platform, hosts: Ints, library: str, policy: Policy | None = None, accuracy: str = "exact"
) -> Selection:
    """The table among `library`'s algorithms. Each call is timed alone; a replay tells what the application gains."""
    return derive(trace_curves(trace, platform, hosts, library, {}, accuracy), library, policy)


def trace_curves(
    trace: Trace, platform: Platform, hosts: Ints, library: str, parameters: Mapping[str, Sequence[int]], accuracy: str
) -> list[Curves]:
    """A rule sees only a call's size, so calls of one size get their mean time, weighted by how often each is made."""
    made: dict[str, list[tuple[TraceCall, int]]] = {}
    for call, repeats in zip(trace.calls, trace.repeats.tolist(), strict=True):
        made.setdefault(call.collective, []).append((call, repeats))
    found = []
    for collective, own in made.items():
        labels = [candidate.label for candidate in candidates(Entry(f"{library}.*"), collective, parameters)]
        if not labels:
            continue
        calls, repeats = zip(*own, strict=True)
        sizes, columns = np.unique([_table_size(call) for call in calls], return_inverse=True)
        totals = [np.bincount(columns, _seconds(calls, label, platform, hosts, accuracy) * repeats) for label in labels]
        seconds = np.array(totals) / np.bincount(columns, repeats)
        element_bytes = math.gcd(*sizes.tolist(), *(call.element_bytes for call in calls))
        per_node = int(np.bincount(hosts).max())
        found.append(Curves(collective, trace.ranks, sizes.tolist(), labels, seconds, per_node, element_bytes))
    return found


def _table_size(call: TraceCall) -> int:
    return call.size if call.counts is None else int(call.counts.sum()) * call.element_bytes // call.counts.size


def _seconds(calls: Sequence[TraceCall], label: str, platform: Platform, hosts: Ints, accuracy: str) -> Floats:
    """Infinite where the algorithm is refused, is wrong or falls back to another."""
    algorithm, parameters = resolve(calls[0].collective, label)
    cases = [
        Case(platform, algorithm, hosts, [call.size], call.root, call.element_bytes, call.weights, parameters)
        for call in calls
    ]
    seconds = np.full(len(calls), np.inf)
    for at, (case, (outcome,)) in enumerate(zip(cases, run_cases(cases, accuracy, check=True), strict=True)):
        if outcome.status == Status.DONE and (Label(label).is_default or not _falls_back(case)):
            seconds[at] = outcome.seconds
    return seconds


def _falls_back(case: Case) -> bool:
    return any(step.reason == "fallback" and not step.depth for step in case.plan(case.sizes[0])[1].trail)
