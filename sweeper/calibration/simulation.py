"""Simulating measured cells again and again. A cell is planned and routed once for each shape of network."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simcore.algorithms.registry import lookup, resolve
from simcore.arrays import Floats
from simcore.cases import Case
from simcore.engine import Prices
from simcore.errors import InputError, NotApplicable
from simcore.labels import Label
from simcore.network import Platform, Protocol, with_settings
from simcore.prepared import Prepared, compile_all, prepare, rank_times
from simcore.schedule.expand import Expansion
from sweeper.calibration.model import Model, Values
from sweeper.inputs.measurements.records import Measured
from sweeper.inputs.wording import count

log = logging.getLogger(__name__)

ELEMENT_BYTES = 8
# A fit simulates every cell some twenty times. These limits, in operations, keep that to about a minute.
_MOST_UNFOLDED, _MOST_FOLDED, _PER_CELL, _BUDGET = 4_000_000, 50_000, 1_000, 1_500_000
_MOST_KEPT = 2_000_000  # operations of cells compiled for other links, at about 300 bytes each
_TOO_LARGE = "too large to simulate over and over"

Links = tuple[tuple[str, float], ...]


class Lane(NamedTuple):
    cell: int
    links: Links
    protocol: Protocol


def case_of(row: Measured, platform: Platform) -> Case:
    """The cell as a sweep places it: on the first nodes, filling one after another."""
    algorithm, parameters = resolve(row.collective, row.algorithm)
    hosts = np.arange(row.nodes).repeat(row.ranks_per_node)
    return Case(platform, algorithm, hosts, [row.size], 0, _element_bytes(row), None, parameters)


def _element_bytes(row: Measured) -> int:
    return row.element_bytes or (ELEMENT_BYTES if row.size % ELEMENT_BYTES == 0 else 1)


def affordable(rows: Sequence[Measured], platform: Platform, seed: int) -> dict[Measured, Prepared]:
    """The cells that a fit uses, in a random order that keeps the algorithms measured on one call together."""
    by_call = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.call, row.algorithm, row.seconds)):
        by_call[row.call].append(row)
    groups = list(by_call.values())
    found: dict[Measured, Prepared] = {}
    left_out: Counter[str] = Counter()
    spent = 0
    for row in (row for at in np.random.default_rng(seed).permutation(len(groups)) for row in groups[at]):
        try:
            if spent > _BUDGET:
                raise InputError("more than a fit needs")
            found[row] = cell = _prepared(row, platform)
            spent += _PER_CELL + cell.operations
        except (InputError, NotApplicable) as reason:
            left_out[str(reason)] += 1
    # A fit tries many eager thresholds, so a cell must end under all of them.
    unbuffered = replace(platform.protocol, eager_threshold=0, detached_threshold=0)
    for row, ends in zip(list(found), rank_times([(cell, unbuffered) for cell in found.values()]), strict=True):
        if np.isinf(ends).any():
            left_out[f"{row.algorithm} can deadlock on {row.nodes} x {row.ranks_per_node} ranks"] += 1
            del found[row]
    for why, cells in left_out.most_common():
        log.warning("Leaving out %s: %s.", count(cells, "cell"), why)
    return found


def _prepared(row: Measured, platform: Platform) -> Prepared:
    if not lookup(row.collective, Label(row.algorithm).name):
        raise InputError(f"{row.algorithm} is not in the catalogue")
    if row.ranks == 1 or not (row.size or row.collective == "barrier"):
        raise InputError("one rank or an empty buffer sends nothing")
    case = case_of(row, platform)
    if Expansion(case.plan(row.size)[0]).most_operations > _MOST_UNFOLDED:
        raise InputError(_TOO_LARGE)
    (cell,) = prepare(case)
    if cell is None or cell.operations > _MOST_FOLDED:
        raise InputError(_TOO_LARGE)
    return cell


class Cells:
    """Measured cells, as the simulator sees them under any values of a model."""

    def __init__(self, model: Model, prepared: dict[Measured, Prepared]) -> None:
        self.model, self.rows = model, list(prepared)
        self.seconds = np.array([row.seconds for row in self.rows])
        self._prepared = list(prepared.values())
        self.prices = Prices([(cell.compiled, cell.schedule.amounts) for cell in self._prepared])
        layouts = {(row.nodes, row.ranks_per_node) for row in self.rows}
        self._expected = {layout: model.links(model.start(), layout) for layout in layouts}
        self._series = [replace(row, size=0, seconds=1, element_bytes=_element_bytes(row)) for row in self.rows]
        self._platforms: dict[Links, Platform] = {}
        self._relinked: dict[tuple[Links, int], Prepared] = {}
        self._relinked_operations = 0

    def links(self, values: Values) -> list[Links]:
        """For each cell, the links that it can notice and that are not as expected."""
        changed = {
            layout: tuple(sorted(self.model.links(values, layout).items() - expected.items()))
            for layout, expected in self._expected.items()
        }
        return [changed[row.nodes, row.ranks_per_node] for row in self.rows]

    def simulate(self, lanes: Sequence[Lane]) -> Floats:
        """The time of each lane."""
        # The sizes of a series are compiled together. They also take about as many events, so they run together.
        groups = defaultdict(list)
        for at, lane in enumerate(lanes):
            groups[self._series[lane.cell], lane.links].append(at)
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
        return seconds

    def _compiled(self, indices: Sequence[int], links: Links) -> list[Prepared]:
        """Cells of one series."""
        if not links:
            return [self._prepared[index] for index in indices]
        if missing := [index for index in dict.fromkeys(indices) if (links, index) not in self._relinked]:
            if links not in self._platforms:
                self._platforms[links] = with_settings(self.model.base, dict(links))
            schedules, hosts = (
                [self._prepared[at].schedule for at in missing],
                self._prepared[missing[0]].compiled.hosts,
            )
            cells = compile_all(schedules, self._platforms[links], hosts)
            self._relinked |= {(links, index): cell for index, cell in zip(missing, cells, strict=True)}
            self._relinked_operations += sum(compiled.operations for compiled in {cell.compiled for cell in cells})
        return [self._relinked[links, index] for index in indices]
