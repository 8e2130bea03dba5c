"""From an experiment to its cells, with every check that can be made before work starts."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from simcore.algorithms import registry
from simcore.errors import InputError, unknown
from sweeper.execution.group import WORKLOADS, Group, wanted_cells
from sweeper.execution.makers import Maker
from sweeper.experiment import axes as dimensions
from sweeper.experiment.algorithms import entries
from sweeper.experiment.algorithms.candidate import Candidate
from sweeper.experiment.axes import FIXED, Axis
from sweeper.experiment.experiment import Experiment, Grid
from sweeper.inputs.errors import blamed

log = logging.getLogger(__name__)

MAX_CELLS = 50_000_000
MAX_SERIES = 2_500_000

Swept = list[tuple[Grid, Mapping[str, tuple[Any, ...]]]]
"""Grids, each with its values by dimension."""


def plan(experiment: Experiment) -> list[Group]:
    """A group for each collective and one for the workloads, with every cell pending."""
    _check_names(experiment)
    collectives = dict.fromkeys(collective for grid in experiment.grids for collective in grid.collectives)
    swept = {collective: _swept(experiment, collective) for collective in collectives}
    swept[WORKLOADS] = _replayed(experiment)
    axes = {name: _axes(experiment, name, grids) for name, grids in swept.items() if grids}
    _check_extent(experiment, list(axes.values()))
    maker = Maker(experiment)
    groups = []
    for name, own in axes.items():
        if (wanted := wanted_cells(name, own, swept[name], experiment.together)).any():
            work_at = maker.replay if name == WORKLOADS else partial(maker.series, name)
            groups.append(Group.of(name, own, wanted, work_at))
    if not groups:
        unlisted = f"no listed algorithm belongs to {' or '.join(collectives)} or " * bool(collectives)
        raise InputError(
            f"{experiment.config.source}: there is nothing to sweep, because {unlisted}all cells are excluded; "
            "`collsweep list` shows the algorithms"
        )
    for collective in sorted(set(collectives) - {group.name for group in groups}):
        log.warning("Leaving out %s: no listed algorithm belongs to it, or all its cells are excluded.", collective)
    return groups


def _check_names(experiment: Experiment) -> None:
    known = {name for algorithm in registry.algorithms() for name in algorithm.parameters}
    for grid in experiment.grids:
        with blamed(grid.section.where("algorithms")):
            for entry in grid.algorithms:
                entries.check_known(entry)
                if entry.origin is not None:
                    own = [entry.origin.algorithm(collective) for collective in registry.COLLECTIVES]
                    known |= {name for algorithm in own if algorithm for name in algorithm.parameters}
    used: dict[str, bool] = {}
    for grid in experiment.grids:
        for name in sorted(set(grid.parameters) - known):
            raise InputError(f"{grid.section.where('parameters')}: {unknown('parameter', name, sorted(known))}")
        if min(grid.axes["root"]) >= (most := max(grid.axes["nodes"]) * max(grid.axes["ranks_per_node"])):
            where = grid.section.where("root")
            raise InputError(f"{where}: {min(grid.axes['root']):,} is no rank; the largest job has 0 to {most - 1:,}")
        for entry in grid.algorithms if grid.collectives else ():
            applies = any(entries.candidates(entry, collective, {}) for collective in grid.collectives)
            used[entry.pattern] = used.get(entry.pattern, False) or applies
    for pattern in (pattern for pattern, applies in used.items() if not applies):
        log.warning("Leaving out %s: none of the listed collectives has it.", pattern)


def _swept(experiment: Experiment, collective: str) -> Swept:
    """The grids that have an algorithm for the collective."""
    swept: Swept = []
    labelled: dict[str, Candidate] = {}
    for grid in experiment.grids:
        if collective not in grid.collectives:
            continue
        with blamed(grid.section.where("parameters")):
            found = [new for entry in grid.algorithms for new in entries.candidates(entry, collective, grid.parameters)]
        with blamed(grid.section.where("algorithms")):
            _check_labels(found, labelled)
        if found:
            swept.append((grid, {**dimensions.values_for(collective, grid), "algorithm": tuple(found)}))
    return swept


def _replayed(experiment: Experiment) -> Swept:
    """Each workload on the platforms and settings of each grid."""
    swept: Swept = []
    labelled: dict[str, Candidate] = {}
    for name, workload in experiment.workloads.items():
        with blamed(f"{experiment.config.where('workloads')}: {name}: selectors"):
            selectors = workload.selectors()
            _check_labels(selectors, labelled)
        for grid in experiment.grids:
            values = {dimension: grid.axes[dimension] for dimension in ("platform", *experiment.settings)}
            swept.append((grid, values | {"selector": selectors, "workload": (name,), "size": (0,)}))
    return swept


def _check_labels(found: Sequence[Candidate], labelled: dict[str, Candidate]) -> None:
    for candidate in found:
        if labelled.setdefault(candidate.label, candidate) != candidate:
            raise InputError(f"two algorithms are both called {candidate.label}; rename one")


def _axes(experiment: Experiment, name: str, swept: Swept) -> list[Axis]:
    grids = [values for _, values in swept]
    *first, size = (dimensions.union((dimension,), grids) for dimension in FIXED if dimension in grids[0])
    return [*first, *dimensions.beyond_fixed(grids, experiment.together), size]


def _check_extent(experiment: Experiment, groups: Sequence[Sequence[Axis]]) -> None:
    cells = sum(dimensions.cell_count(axes) for axes in groups)
    series = sum(dimensions.cell_count(axes[:-1]) for axes in groups)
    if cells > MAX_CELLS or series > MAX_SERIES:
        raise InputError(
            f"{experiment.config.source}: the result would have {cells:,} cells in {series:,} series of sizes, past "
            f"the limit of {MAX_CELLS:,} in {MAX_SERIES:,}; split it into several experiments"
        )
