"""Timing chosen cells through the cache, outside any grid."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from simcore.algorithms.registry import find
from simcore.errors import InputError, unknown
from simcore.labels import Label
from sweeper.execution.cache import Cache
from sweeper.execution.makers import Maker
from sweeper.execution.replays import Replay
from sweeper.execution.rows import Cell
from sweeper.execution.runner import Runner
from sweeper.execution.series import Series
from sweeper.execution.sheet import Sheet
from sweeper.execution.tasks import Work
from sweeper.experiment.algorithms.candidate import Candidate, Catalogued
from sweeper.experiment.axes import beyond_fixed, further_axes, union
from sweeper.experiment.cluster import Cluster
from sweeper.experiment.experiment import Experiment
from sweeper.inputs.files import DEFAULT_CACHE

if TYPE_CHECKING:
    from distributed import Client

DaskClient: TypeAlias = "Client"
"""For annotations, without the time that importing Dask takes."""


def time_cells(
    requests: Sequence[tuple[Work, Sequence[int]]],
    cache: str | Path | None = DEFAULT_CACHE,
    cluster: Cluster | None = None,
    client: "DaskClient | None" = None,
) -> list[list[Cell]]:
    """A cell for each size of each series. Without a cluster they run in this process; `cache=None` keeps nothing."""
    sizes = sorted({int(size) for _, own in requests for size in own})
    if not sizes:
        return [[] for _ in requests]
    sheet = Sheet(tuple(sizes))
    lines = [sheet.add(work) for work, _ in requests]
    sheet.want(np.array(lines), np.array([np.isin(sheet.sizes, own) for _, own in requests]))
    with Cache(cache) as store:
        Runner([sheet], store, cluster or Cluster(), client).run()
    return [sheet.cells(line, own) for line, (_, own) in zip(lines, requests, strict=True)]


def candidate(collective: str, label: str, experiment: Experiment | None = None) -> Candidate:
    """The algorithm of a label such as `openmpi.chain(segment=8192)`, from the experiment's own or the catalogue."""
    name, parameters = Label(label).parts()
    for entry in (entry for grid in experiment.grids for entry in grid.algorithms) if experiment else ():
        if entry.origin and entry.origin.name == name and (algorithm := entry.origin.algorithm(collective)):
            return Candidate.of(entry.origin, algorithm, parameters)
    return Candidate.of(Catalogued(name), find(collective, name), parameters)


def series_at(experiment: Experiment, collective: str, **coordinates: Any) -> Series:
    """The series at a result's coordinates, as plain values or as xarray gives them.

    Algorithm, nodes and ranks per node need not have been swept. A dimension with one value can be left out.
    The size and any other name are ignored.
    """
    given = {name: np.asarray(value).item() for name, value in coordinates.items()}
    label = _given(given, "platform", list(experiment.platforms))
    if label not in experiment.platforms:
        raise unknown("platform", label, experiment.platforms)
    point = {"platform": label, "algorithm": candidate(collective, _given(given, "algorithm", []), experiment)}
    for name in ("nodes", "ranks_per_node"):
        point[name] = int(_given(given, name, sorted({n for grid in experiment.grids for n in grid.axes[name]})))
    if not (axes := further_axes(experiment, collective)):
        raise InputError(f"the experiment {experiment.name} has no {collective}; sweep it first")
    for axis in axes:
        labels = axis.labels()
        if (label := _given(given, axis.name, labels)) not in labels:
            raise unknown(axis.name, label, map(str, labels))
        point |= zip(axis.members, axis.points[labels.index(label)], strict=True)
    return Maker(experiment).series(collective, point)


def replays_of(experiment: Experiment, workload_name: str) -> Iterator[tuple[dict[str, Any], Replay]]:
    """A workload's replay on each platform with each value of the settings, after its coordinates in a result."""
    if not experiment.workloads:
        raise InputError(f"the experiment {experiment.name} has no traces; list them under `workloads`")
    if workload_name not in experiment.workloads:
        raise unknown("workload", workload_name, experiment.workloads)
    grids = [{key: grid.axes[key] for key in ("platform", *experiment.settings)} for grid in experiment.grids]
    axes = [union(("platform",), grids), *beyond_fixed(grids, experiment.together)]
    maker, selector = Maker(experiment), experiment.workloads[workload_name].selectors()[0]
    for chosen in itertools.product(*(zip(axis.labels(), axis.points, strict=True) for axis in axes)):
        coordinates, point = {"workload": workload_name}, {"workload": workload_name, "selector": selector}
        for axis, (label, values) in zip(axes, chosen, strict=True):
            coordinates[axis.name] = label
            point |= zip(axis.members, values, strict=True)
        yield coordinates, maker.replay(point)


def _given(given: dict[str, Any], name: str, swept: Sequence[Any]) -> Any:
    if name not in given and len(swept) != 1:
        raise InputError(f"say which {name} is meant" + (f": {', '.join(map(str, swept))}" if swept else ""))
    return given[name] if name in given else swept[0]
