"""Simulating measured cells again and again. A cell is planned and routed once for each shape of network."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from simcore.algorithms.registry import ROOTED, lookup, resolve
from simcore.arrays import Floats
from simcore.cases import Case, run_cases
from simcore.engine import Prices, tally
from simcore.errors import InputError, NotApplicable
from simcore.estimates import estimate
from simcore.labels import Label
from simcore.network import Platform, Protocol, with_settings
from simcore.prepared import Prepared, compile_all, rank_times
from simcore.schedule.expand import Expansion
from simcore.schedule.rewriting import with_iterations
from sweeper.calibration.model import Model, Values
from sweeper.inputs.measurements.records import Measured
from sweeper.inputs.wording import count

log = logging.getLogger(__name__)

ELEMENT_BYTES = 8
# A fit simulates every cell some twenty times. These limits, in operations, keep that to about a minute.
_MOST_UNFOLDED, _MOST_FOLDED, _PER_CELL, _BUDGET = 4_000_000, 50_000, 1_000, 4_000_000
_MOST_LARGE = 100_000
_SEARCH_BUDGET = 800_000
_OPERATIONS_PER_SECOND = 200_000  # of a sweep's estimate, which is generous with rounds
_TALLIED = 4  # iterations of a large cell's loops
_PLATFORMS_KEPT = 64
_MOST_KEPT = 2_000_000  # operations of cells compiled for other links, at about 300 bytes each

Links = tuple[tuple[str, float], ...]


class Lane(NamedTuple):
    cell: int
    links: Links
    protocol: Protocol


def case_of(row: Measured, platform: Platform) -> Case:
    """The cell as a sweep places it: on the first nodes, which it fills one after another unless it is cyclic."""
    algorithm, parameters = resolve(row.collective, row.algorithm)
    hosts = (np.tile if row.placement == "cyclic" else np.repeat)(np.arange(row.nodes), row.ranks_per_node)
    return Case(platform, algorithm, hosts, [row.size], 0, _element_bytes(row), None, parameters)


def _element_bytes(row: Measured) -> int:
    return row.element_bytes or (ELEMENT_BYTES if row.size % ELEMENT_BYTES == 0 else 1)


class Cell(NamedTuple):
    tally: Floats
    operations: int  # that a simulation is worth
    prepared: Prepared | None  # None for a large cell, which is timed as a sweep times it.


def affordable(rows: Sequence[Measured], platform: Platform, seed: int) -> dict[Measured, Cell]:
    """The cells that a fit uses, in a random order that keeps the algorithms measured on one call together.

    In any beginning of it the layouts have equal shares of the work, so that large jobs do not crowd out small ones.
    """
    by_call = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.call, row.algorithm, row.seconds)):
        by_call[row.call].append(row)
    calls, waiting = list(by_call), defaultdict(list)
    for at in np.random.default_rng(seed).permutation(len(calls)):
        waiting[calls[at][1:3]].append(by_call[calls[at]])
    found: dict[Measured, Cell] = {}
    left_out: Counter[str] = Counter()
    spent = Counter(dict.fromkeys(waiting, 0))
    while waiting and spent.total() <= _BUDGET:
        layout = min(waiting, key=spent.__getitem__)
        for row in waiting[layout].pop():
            try:
                found[row] = _cell(row, platform)
                spent[layout] += found[row].operations
            except (InputError, NotApplicable) as reason:
                left_out[str(reason)] += 1
        if not waiting[layout]:
            del waiting[layout]
    left_out.update("more than a fit needs" for groups in waiting.values() for _ in chain(*groups))
    # A fit tries many eager thresholds, so a cell must end under all of them.
    unbuffered = replace(platform.protocol, eager_threshold=0, detached_threshold=0)
    unbuffered = replace(unbuffered, intra_node_eager_threshold=None, socket_buffer=0)
    small = {row: (cell.prepared, unbuffered) for row, cell in found.items() if cell.prepared}
    ends = {row: float(times.max()) for row, times in zip(small, rank_times(list(small.values())), strict=True)}
    large = [row for row in found if row not in small]
    ends |= zip(large, _swept_times([(row, replace(platform, protocol=unbuffered)) for row in large]), strict=True)
    for row in (row for row, seconds in ends.items() if not np.isfinite(seconds)):
        left_out[f"{row.algorithm} can deadlock on {row.nodes} x {row.ranks_per_node} ranks"] += 1
        del found[row]
    for why, cells in left_out.most_common():
        log.warning("Leaving out %s: %s.", count(cells, "cell"), why)
    return found


def _cell(row: Measured, platform: Platform) -> Cell:
    if not lookup(row.collective, Label(row.algorithm).name):
        raise InputError(f"{row.algorithm} is not in the catalogue")
    if row.ranks == 1 or not (row.size or row.collective == "barrier"):
        raise InputError("one rank or an empty buffer sends nothing")
    case = case_of(row, platform)
    schedule, _ = case.plan(row.size)
    if Expansion(schedule).most_operations <= _MOST_UNFOLDED:
        (prepared,) = compile_all([schedule], platform, case.hosts)
        if prepared.operations <= _MOST_FOLDED:
            return Cell(tally(prepared.compiled, schedule.amounts), _PER_CELL + prepared.operations, prepared)
    # A sweep gives only the slowest rank's time, which is near the mean unless there is a root.
    operations = int(estimate(case, "fast").seconds * _OPERATIONS_PER_SECOND)
    if operations > _MOST_LARGE or (row.mean and row.collective in ROOTED):
        raise InputError("too large to simulate over and over")
    short = with_iterations(schedule, [(block, min(block.iterations, _TALLIED)) for block in schedule.blocks])
    repeats = [max(statement.block.iterations / _TALLIED, 1) for statement in schedule.statements()]
    (prepared,) = compile_all([short], platform, case.hosts)
    return Cell(tally(prepared.compiled, short.amounts, repeats), _PER_CELL + operations, None)


def _swept_times(cells: Sequence[tuple[Measured, Platform]]) -> list[float]:
    """The sizes of a series on one platform share their work."""
    series = defaultdict(list)
    for at, (row, platform) in enumerate(cells):
        series[_series(row), platform].append(at)
    cases = [
        replace(case_of(row, platform), sizes=[cells[at][0].size for at in members])
        for (row, platform), members in series.items()
    ]
    outcomes = zip(chain(*series.values()), chain(*run_cases(cases, "fast")), strict=True)
    return [outcome.seconds for _, outcome in sorted(outcomes, key=itemgetter(0))]


def _series(row: Measured) -> Measured:
    return replace(row, size=0, seconds=1, element_bytes=_element_bytes(row))


class Cells:
    """Measured cells, as the simulator sees them under any values of a model."""

    def __init__(self, model: Model, cells: dict[Measured, Cell]) -> None:
        self.model, self.rows = model, list(cells)
        self.seconds = np.array([row.seconds for row in self.rows])
        self.prices = Prices([cell.tally for cell in cells.values()])
        # How many of the first cells a search can afford. It simulates them for each option.
        self.searched = int(np.cumsum([cell.operations for cell in cells.values()]).searchsorted(_SEARCH_BUDGET)) + 1
        self._prepared = {at: cell.prepared for at, cell in enumerate(cells.values()) if cell.prepared}
        self._expected = {layout: model.links(model.start(), layout) for layout in model.layouts}
        self._series = list(map(_series, self.rows))
        self._platform = lru_cache(_PLATFORMS_KEPT)(partial(_relinked, model))
        self._relinked: dict[tuple[Links, int], Prepared] = {}
        self._relinked_operations = 0

    def links(self, values: Values) -> list[Links]:
        """For each cell, the links that it can notice; none if they are as expected."""
        found = {layout: self.model.links(values, layout) for layout in self._expected}
        changed = {at: () if keys == self._expected[at] else tuple(keys.items()) for at, keys in found.items()}
        return [changed[row.nodes, row.ranks_per_node] for row in self.rows]

    def simulate(self, lanes: Sequence[Lane]) -> Floats:
        """The time of each lane."""
        # The sizes of a series are compiled together. They also take about as many events, so they run together.
        groups, large = defaultdict[tuple[Measured, Links], list[int]](list), list[int]()
        for at, lane in enumerate(lanes):
            (groups[self._series[lane.cell], lane.links] if lane.cell in self._prepared else large).append(at)
        order: list[int] = []
        waiting: list[tuple[Prepared, Protocol]] = []
        returns: list[Floats] = []
        for series, links in sorted(groups, key=lambda key: (key[0].call, key[0].algorithm)):
            if self._relinked_operations > _MOST_KEPT:
                returns += rank_times(waiting)
                waiting, self._relinked, self._relinked_operations = [], {}, 0
            group = sorted(groups[series, links], key=lambda at: self.rows[lanes[at].cell].size)
            cells = self._compiled([lanes[at].cell for at in group], links)
            waiting += zip(cells, (lanes[at].protocol for at in group), strict=True)
            order += group
        returns += rank_times(waiting)
        seconds = np.empty(len(lanes))
        for at, ends in zip(order, returns, strict=True):
            seconds[at] = ends.mean() if self.rows[lanes[at].cell].mean else ends.max()
        platform = cache(lambda links, protocol: replace(self._platform(links), protocol=protocol))
        seconds[large] = _swept_times([(self.rows[lanes[at].cell], platform(*lanes[at][1:])) for at in large])
        return seconds

    def _compiled(self, indices: Sequence[int], links: Links) -> list[Prepared]:
        """Cells of one series."""
        if not links:
            return [self._prepared[index] for index in indices]
        if missing := [index for index in dict.fromkeys(indices) if (links, index) not in self._relinked]:
            schedules, hosts = (
                [self._prepared[at].schedule for at in missing],
                self._prepared[missing[0]].compiled.hosts,
            )
            cells = compile_all(schedules, self._platform(links), hosts)
            self._relinked |= {(links, index): cell for index, cell in zip(missing, cells, strict=True)}
            self._relinked_operations += sum(compiled.operations for compiled in {cell.compiled for cell in cells})
        return [self._relinked[links, index] for index in indices]


def _relinked(model: Model, links: Links) -> Platform:
    return with_settings(model.base, dict(links))
