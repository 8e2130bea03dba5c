"""A table for just the calls that a trace makes."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simcore.labels import Label
from simcore.status import Status
from simcore.traces.calls import TraceCall
from sweeper.execution.replays import Replay, TraceCalls
from sweeper.experiment.algorithms.entries import Entry, candidates
from sweeper.results.slices import Place
from sweeper.selection.curves import Curves, Timer, seconds_of, unsure_times


class Traced(NamedTuple):
    """A trace on one platform, with one value of each setting."""

    place: Place
    run: Replay

    def curves(self, library: str, parameters: Mapping[str, Sequence[int]], timer: Timer) -> Iterator[Curves]:
        """Each call is timed alone; only a replay tells what the application gains."""
        trace = self.run.trace
        # For each collective, the calls that differ only in their size, each with its repeats.
        made: dict[str, dict[tuple[int, ...], list[tuple[TraceCall, int]]]] = {}
        for at, (call, repeats) in enumerate(zip(trace.calls, trace.repeats.tolist(), strict=True)):
            kind = (call.root, call.element_bytes) if call.counts is None else (at,)
            made.setdefault(call.collective, {}).setdefault(kind, []).append((call, repeats))
        for collective, alike in made.items():
            if labels := [Label(found.label) for found in candidates(Entry(f"{library}.*"), collective, parameters)]:
                yield self._curves(collective, list(alike.values()), labels, timer)

    def _curves(
        self, collective: str, groups: list[list[tuple[TraceCall, int]]], labels: list[Label], timer: Timer
    ) -> Curves:
        """A rule sees only a call's size, so calls of one size get their mean time, weighted by their repeats."""
        trace, platform, hosts, _, accuracy = self.run
        requests = []
        for label, group in itertools.product(labels, groups):
            first = group[0][0]
            work = TraceCalls(
                platform, hosts, accuracy, collective, label, first.root, first.element_bytes, first.weights
            )
            requests.append((work, [call.size for call, _ in group]))
        cells = [cell for row in timer(requests) for cell in row]
        calls, weights = zip(*itertools.chain(*groups), strict=True)
        sizes, columns = np.unique([_table_size(call) for call in calls], return_inverse=True)

        def means(values: Sequence[float] | np.ndarray) -> np.ndarray:
            totals = [np.bincount(columns, row * weights) for row in np.reshape(values, (len(labels), -1))]
            return np.divide(totals, np.bincount(columns, weights))

        failed, unsure = (means([cell.status == kind for cell in cells]) > 0 for kind in (Status.FAILED, Status.UNSURE))
        timed = means([cell.seconds if cell.status in (Status.DONE, Status.UNSURE) else np.inf for cell in cells])
        status = np.select([failed, unsure & np.isfinite(timed)], [Status.FAILED, Status.UNSURE], Status.DONE)
        element_bytes = math.gcd(*sizes.tolist(), *(call.element_bytes for call in calls))
        per_node, seconds = int(np.bincount(hosts).max()), means(seconds_of(cells))
        curves = Curves(collective, trace.ranks, sizes.tolist(), labels, seconds, status, per_node, element_bytes)
        unsure_cells = unsure_times(labels, curves.sizes, timed, status)
        return replace(curves, place=self.place, unsure=unsure_cells).fitted_by(platform.fit)


def _table_size(call: TraceCall) -> int:
    return call.size if call.counts is None else int(call.counts.sum()) * call.element_bytes // call.counts.size
