"""A default that cannot be simulated, such as a vendor's: how it shows in measurements, and its time between them."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import median

import numpy as np

from simcore.algorithms.registry import FAMILIES
from simcore.labels import Label
from sweeper.inputs.fit_record import kind_of
from sweeper.inputs.measurements.benchmark_output import PLAIN_RUNS
from sweeper.inputs.measurements.records import Measured

_FASTER, _LEAST_CALLS = 1.5, 3
_NODE_AWARE_FASTER = 3.0  # No forced algorithm has its schedule, so more of its lead can be the simulator's error.
_NEAR_SIZES, _NEAR_NODES = 4, 2  # A measurement is near within these factors.


def plain_runs(rows: Iterable[Measured]) -> list[Measured]:
    """Of each layout, the rows of a foreign default, or else of a node-aware one, or else of the flat one."""
    ranked = [(row, rank) for row in rows if (rank := _plainness(Label(row.algorithm)))]
    plainest: dict[object, int] = {}
    for row, rank in ranked:
        plainest[row.call[:3]] = max(rank, plainest.get(row.call[:3], 0))
    return [row for row, rank in ranked if rank == plainest[row.call[:3]]]


def _plainness(label: Label) -> int:
    if label.is_default:
        return 1 if label.family in FAMILIES else 3
    return 2 * (label in PLAIN_RUNS)


def unsimulated_defaults(rows: Sequence[Measured], simulated: Mapping[Measured, float]) -> set[str]:
    """The collectives whose plain run has a foreign name, or in some kind of layout is mostly far too fast.

    That is, faster than its simulation, and by more than any forced algorithm of the same call is. A slower default
    does no harm, as a rule then gains more.
    """
    plain, forced, leads = plain_runs(rows), defaultdict(list), defaultdict(list)
    for row in (row for row in simulated if not _plainness(Label(row.algorithm))):
        forced[row.call].append(simulated[row] / row.seconds)
    for row in (row for row in plain if row in simulated and forced[row.call]):
        lead = simulated[row] / row.seconds / max(1, *forced[row.call])
        limit = _NODE_AWARE_FASTER if row.algorithm in PLAIN_RUNS else _FASTER
        leads[row.collective, kind_of(row.nodes, row.ranks_per_node)].append(lead / limit)
    faster = {name for (name, _), each in leads.items() if len(each) >= _LEAST_CALLS and median(each) > 1}
    return faster | {row.collective for row in plain if Label(row.algorithm).family not in FAMILIES}


def measured_only(rows: Sequence[Measured], collectives: Collection[str]) -> set[Measured]:
    """The plain runs of these collectives."""
    return {row for row in plain_runs(rows) if row.collective in collectives}


class MeasuredDefault:
    """The times of a plain run of one collective."""

    def __init__(self, rows: Iterable[Measured] = ()) -> None:
        self._times: dict[int, dict[int, dict[int, float]]] = {}  # by ranks per node, nodes and size
        for row in rows:
            self._times.setdefault(row.ranks_per_node, {}).setdefault(row.nodes, {})[row.size] = row.seconds

    def was_measured(self, nodes: int, ranks_per_node: int, size: int) -> bool:
        return size in self._times.get(ranks_per_node, {}).get(nodes, {})

    def seconds(self, nodes: int, ranks_per_node: int, size: int) -> float:
        """Infinite without a measurement near by."""
        layouts = self._times.get(ranks_per_node, {})
        at_size = {count: _between(times, size, _NEAR_SIZES) for count, times in layouts.items()}
        known = {count: seconds for count, seconds in at_size.items() if seconds < math.inf}
        return _between(
            {count: seconds for count, seconds in known.items() if (count > 1) == (nodes > 1)}, nodes, _NEAR_NODES
        )


def _between(times: Mapping[int, float], at: int, near: float) -> float:
    """A line on logarithmic axes. Beyond the ends it is the least plausible time, so that no gain is invented."""
    if at in times:
        return times[at]
    if not any(0 < known <= near * at and at <= near * known for known in times):
        return math.inf
    known, seconds = np.array(sorted(pair for pair in times.items() if pair[0])).T
    return math.exp(np.interp(math.log(at), np.log(known), np.log(seconds))) * min(at / float(known[0]), 1)
