"""Simulating measured cells again and again. A cell is planned and routed once for each shape of network."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from simcore.algorithms.registry import lookup, resolve
from simcore.arrays import Floats, Ints
from simcore.cases import Case
from simcore.errors import InputError, NotApplicable
from simcore.labels import Label
from simcore.network import Platform, Protocol, with_settings
from simcore.prepared import Prepared, prepare, rank_times
from simcore.schedule.expand import Expansion
from sweeper.calibration.model import Model, Values
from sweeper.inputs.measurements.records import Measured
from sweeper.inputs.wording import count

log = logging.getLogger(__name__)

ELEMENT_BYTES = 8
# A fit simulates every cell about a hundred times. These limits, in operations, keep that to a minute or two.
_MOST_UNFOLDED, _MOST_FOLDED, _PER_CELL, _BUDGET = 4_000_000, 50_000, 1_000, 1_500_000
_MOST_KEPT = 2_000_000  # operations of cells compiled for other links, at about 300 bytes each
_TOO_LARGE = "too large to simulate over and over"

Links = tuple[tuple[str, float], ...]


def case_of(row: Measured, platform: Platform) -> Case:
    """The cell as a sweep places it: on the first nodes, filling one after another."""
    algorithm, parameters = resolve(row.collective, row.algorithm)
    hosts = np.arange(row.nodes).repeat(row.ranks_per_node)
    element_bytes = row.element_bytes or (ELEMENT_BYTES if row.size % ELEMENT_BYTES == 0 else 1)
    return Case(platform, algorithm, hosts, [row.size], 0, element_bytes, None, parameters)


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
        self._platforms: dict[Links, Platform] = {}
        self._expected = model.links(model.start())
        self._prepared = list(prepared.values())
        self._relinked: dict[tuple[Links, int], Prepared] = {}
        self._relinked_operations = 0

    def depends(self, choice: str) -> np.ndarray:
        """Marks the cells whose time can change with a searched setting."""
        return np.array([_depends(row, choice) for row in self.rows])

    def times(self, requests: Sequence[tuple[Values, Ints]]) -> list[Floats]:
        """For each set of values, the times of the cells at these indices."""
        lanes: list[tuple[Prepared, Protocol]] = []
        returns: list[Floats] = []
        for values, indices in requests:
            protocol, links = self.model.protocol(values), self.model.links(values)
            changed = [(key, value) for key, value in links.items() if value != self._expected[key]]
            for index in indices.tolist():
                if self._relinked_operations > _MOST_KEPT:
                    returns += rank_times(lanes)
                    lanes, self._relinked, self._relinked_operations = [], {}, 0
                lanes.append((self._cell(changed, index), protocol))
        returns += rank_times(lanes)
        rows = (self.rows[index] for _, indices in requests for index in indices.tolist())
        seconds = np.array([ends.mean() if row.mean else ends.max() for row, ends in zip(rows, returns, strict=True)])
        return np.split(seconds, np.cumsum([indices.size for _, indices in requests])[:-1])

    def _cell(self, changed: list[tuple[str, float]], index: int) -> Prepared:
        row = self.rows[index]
        if not (links := tuple((key, value) for key, value in changed if _depends(row, key))):
            return self._prepared[index]
        if (links, index) not in self._relinked:
            if links not in self._platforms:
                self._platforms[links] = with_settings(self.model.base, dict(links))
            (cell,) = prepare(case_of(row, self._platforms[links]))
            assert cell  # Whether an algorithm applies does not depend on the links.
            self._relinked[links, index] = cell
            self._relinked_operations += cell.operations
        return self._relinked[links, index]


def _depends(row: Measured, choice: str) -> bool:
    return {"memory_bandwidth": row.ranks_per_node > 1, "taper": row.nodes > 2}.get(choice, True)
