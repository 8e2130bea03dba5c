"""From an experiment to its cells, with every check that can be made before work starts."""

import logging
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from simcore import cases
from simcore.algorithms import registry
from simcore.arrays import Bools
from simcore.errors import InputError, unknown
from sweeper.execution.group import WORKLOADS, Group
from sweeper.execution.profiles import ProfileRun
from sweeper.execution.replays import Replay
from sweeper.execution.series import Series
from sweeper.experiment import axes as dimensions
from sweeper.experiment.algorithms import entries
from sweeper.experiment.algorithms.candidate import Candidate
from sweeper.experiment.axes import FIXED, Axis, Values
from sweeper.experiment.experiment import Experiment, Grid
from sweeper.experiment.platform_source import PlatformSource
from sweeper.experiment.settings import platform_key
from sweeper.experiment.workloads import ProfileWorkload, TraceWorkload, Workload
from sweeper.inputs.errors import blamed
from sweeper.inputs.placement import BLOCK, CYCLIC, Placement

log = logging.getLogger(__name__)

MAX_CELLS = 50_000_000
MAX_SERIES = 2_500_000

Swept = list[tuple[Grid, Values]]
"""Grids, each with its values by dimension."""


def plan(experiment: Experiment) -> list[Group]:
    """A group for each collective and one for the workloads, with every cell pending."""
    _check_names(experiment)
    collectives = dict.fromkeys(collective for grid in experiment.grids for collective in grid.collectives)
    swept = {collective: _swept(experiment, collective) for collective in collectives}
    swept[WORKLOADS] = _replayed(experiment)
    axes = {name: _axes(experiment, name, grids) for name, grids in swept.items() if grids}
    _check_extent(experiment, list(axes.values()))
    planner = Planner(experiment)
    groups = []
    for name in axes:
        if (wanted := wanted_cells(experiment, name, axes[name], swept[name])).any():
            work_at = planner.run if name == WORKLOADS else partial(planner.series, name)
            groups.append(Group.of(name, axes[name], wanted, work_at))
    if not groups:
        unlisted = f"no listed algorithm belongs to {' or '.join(collectives)} or " if collectives else ""
        raise InputError(
            f"{experiment.config.source}: there is nothing to sweep, because {unlisted}all cells are excluded; "
            "`collsweep list` shows the algorithms"
        )
    for collective in sorted(set(collectives) - {group.name for group in groups}):
        log.warning("Leaving out %s: no listed algorithm belongs to it, or all its cells are excluded.", collective)
    return groups


class Planner:
    """Makes the work at a point, which has a value for each dimension except the size. It loads each platform once."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._platforms: dict[tuple[Any, ...], PlatformSource] = {}
        self._rooms: dict[tuple[PlatformSource, str], tuple[int, str]] = {}
        self._warned: set[str] = set()

    def series(self, collective: str, point: dict[str, Any]) -> Series:
        platform = self._platform(point)
        series = Series(platform, collective, accuracy=self._experiment.accuracy, **point)
        most, room = self._room(platform, series.placement)
        if series.nodes > most:
            raise InputError(
                f"{self._where('nodes', series.nodes)}: {series.nodes:,} is more than the {room}; "
                f"ask for at most {most:,} nodes, or describe a larger platform"
            )
        if series.ranks > cases.MAX_RANKS:
            raise InputError(
                f"{self._where('ranks_per_node', series.ranks_per_node)}: {series.ranks_per_node:,} on "
                f"{series.nodes:,} nodes makes {series.ranks:,} ranks, past the limit of {cases.MAX_RANKS:,}; use fewer"
            )
        return series

    def run(self, point: dict[str, Any], workload: Workload | None = None) -> Replay | ProfileRun:
        """Of the workload that the point names, unless another is given."""
        platform, accuracy = self._platform(point), self._experiment.accuracy
        workload = workload or self._experiment.workloads[point["workload"]]
        placement = workload.placement or Placement.parse(point.get("placement", BLOCK))
        most, room = self._room(platform, str(placement))
        with blamed(f"{self._experiment.config.where('workloads')}: {workload.name}"):
            if isinstance(workload, TraceWorkload):
                hosts = workload.hosts(platform.load(), placement)
                self._warn(workload.trace.warnings)
                return Replay(workload.trace, platform, hosts, point["selector"], accuracy)
            assert isinstance(workload, ProfileWorkload)
            if (profile := workload.profile).nodes > most:
                raise InputError(
                    f"its job has {profile.nodes:,} nodes, more than the {room}; describe a larger platform"
                )
        if profile.job.placement == CYCLIC and placement.seed is None:
            placement = placement._replace(mapping=CYCLIC)
        return ProfileRun(profile, platform, str(placement), point["selector"], accuracy)

    def _room(self, source: PlatformSource, text: str) -> tuple[int, str]:
        """The most nodes that a placement can give, and the same in words."""
        if (source, text) not in self._rooms:
            placement, platform = Placement.parse(text), source.load()
            with blamed(self._where("placement", text)):
                placement.check(platform)
            self._rooms[source, text] = placement.most_nodes(platform), placement.room(platform)
        return self._rooms[source, text]

    def _platform(self, point: dict[str, Any]) -> PlatformSource:
        """Takes the platform and its settings out of the point."""
        variant = (point.pop("platform"), *(point.pop(name) for name in self._experiment.settings))
        return self._platforms.get(variant) or self._platforms.setdefault(variant, self._load(*variant))

    def _load(self, label: str, *settings: Any) -> PlatformSource:
        experiment, base = self._experiment, self._experiment.platforms[label]
        changes = {
            platform_key(name): setting.typed
            for name, setting in zip(experiment.settings, settings, strict=True)
            if setting.typed is not None
        }
        if not (base.cabling and changes):  # The settings may give what a topology file lacks.
            with blamed(self._where("platforms", label, "platform")):
                base.load()
        with blamed(experiment.config.where("settings")):
            self._warn((platform := base.changed(changes)).load().warnings)
        return platform

    def _warn(self, warnings: tuple[str, ...]) -> None:
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning("%s", warning)

    def _where(self, key: str, value: Any, dimension: str | None = None) -> str:
        grids = self._experiment.grids
        return next((grid for grid in grids if value in grid.axes[dimension or key]), grids[0]).section.where(key)


def _check_names(experiment: Experiment) -> None:
    known = {name for algorithm in registry.algorithms() for name in algorithm.parameters}
    for grid in experiment.grids:
        with blamed(grid.section.where("algorithms")):
            for entry in grid.algorithms:
                entries.check_known(entry)
                if entry.origin is not None:
                    defined = [entry.origin.algorithm(collective) for collective in registry.COLLECTIVES]
                    known |= {name for algorithm in defined if algorithm for name in algorithm.parameters}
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
    """Each workload on the platforms, settings and placements of each grid."""
    places = dimensions.workload_places(experiment, experiment.workloads.values())
    swept: Swept = []
    labelled: dict[str, Candidate] = {}
    for name, workload in experiment.workloads.items():
        with blamed(f"{experiment.config.where('workloads')}: {name}: selectors"):
            selectors = workload.selectors()
            _check_labels(selectors, labelled)
        for grid, values in zip(experiment.grids, places, strict=True):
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


def wanted_cells(experiment: Experiment, name: str, axes: Sequence[Axis], swept: Swept) -> Bools:
    """The cells that some grid has and does not exclude."""
    wanted = np.zeros([len(axis.points) for axis in axes], dtype=bool)
    for grid, values in swept:
        cells = dimensions.cells_of(values, axes, experiment.together)
        for exclusion in grid.exclusions:
            cells = cells & ~dimensions.cells_excluded(exclusion, name, axes)
        wanted |= cells
    return wanted


def _check_extent(experiment: Experiment, groups: Sequence[Sequence[Axis]]) -> None:
    shapes = [[len(axis.points) for axis in axes] for axes in groups]
    cells, series = sum(map(math.prod, shapes)), sum(math.prod(shape[:-1]) for shape in shapes)
    if cells > MAX_CELLS or series > MAX_SERIES:
        raise InputError(
            f"{experiment.config.source}: the result would have {cells:,} cells in {series:,} series of sizes, past "
            f"the limit of {MAX_CELLS:,} in {MAX_SERIES:,}; split it into several experiments"
        )
