"""Timing chosen cells through the cache, outside any grid."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from simcore.algorithms.registry import find
from simcore.errors import InputError, unknown
from simcore.labels import Label
from sweeper.execution.cache import Cache
from sweeper.execution.group import WORKLOADS, CellArray
from sweeper.execution.plan import Planner, wanted_cells
from sweeper.execution.profiles import ProfileRun
from sweeper.execution.replays import Replay
from sweeper.execution.runner import DaskClient, Runner
from sweeper.execution.series import Series
from sweeper.execution.tasks import Cell, Work
from sweeper.experiment.algorithms.candidate import Candidate, Catalogued
from sweeper.experiment.axes import beyond_fixed, further_axes, union, workload_places
from sweeper.experiment.cluster import Cluster
from sweeper.experiment.experiment import Experiment
from sweeper.experiment.workloads import DEFAULT_SELECTOR, Workload
from sweeper.inputs.errors import SweepError
from sweeper.inputs.files import DEFAULT_CACHE

if TYPE_CHECKING:
    from sweeper.execution.clusters.workers import Workers

log = logging.getLogger(__name__)

_LOCAL = Cluster(kind="local")
# Local workers must save this much of the estimated time. docs/clusters.md has the measurement.
_WORTH_WORKERS_SECONDS, _WORTH_RUNNING_WORKERS_SECONDS = 8.0, 0.25


class CellTimer:
    """Gives a cell for each size of each series. `cache=None` keeps nothing.

    The missing ones run through `client`, or else on `cluster`. With neither they run in this process, unless local
    workers would save more time than they take to start. Within `with`, those stay for later calls.
    """

    def __init__(
        self,
        cache: str | Path | None = DEFAULT_CACHE,
        cluster: Cluster | None = None,
        client: "DaskClient | None" = None,
    ) -> None:
        self._cache, self._cluster, self._client = cache, cluster, client
        self._stack, self._depth = ExitStack(), 0
        self._workers: Workers | None = None

    def __enter__(self) -> Self:
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._stop_workers()

    def __call__(self, requests: Sequence[tuple[Work, Sequence[int]]]) -> list[list[Cell]]:
        all_sizes = sorted({int(size) for _, sizes in requests for size in sizes})
        if not all_sizes:
            return [[] for _ in requests]
        wanted = np.array([np.isin(all_sizes, sizes) for _, sizes in requests])
        cells = CellArray((work for work, _ in requests), all_sizes, wanted)
        with self, Cache(self._cache) as store:
            runner = Runner([cells], store, self._cluster or Cluster(), self._client)
            if self._cluster is None and self._client is None and self._worth_workers(runner):
                try:
                    with Runner([cells], store, _LOCAL, workers=self._started(runner.progress.seconds_left)) as local:
                        local.run()
                except SweepError as error:
                    log.warning("Going on in this process: %s.", str(error).partition(";")[0])
                    self._stop_workers()
                runner.update_tasks()
            with runner:
                runner.run()
        return [cells.read(row, sizes) for row, (_, sizes) in zip(cells.given_rows, requests, strict=True)]

    def _worth_workers(self, runner: Runner) -> bool:
        """Whether local workers save enough time, and each task fits into a worker's share of the memory."""
        enough = _WORTH_RUNNING_WORKERS_SECONDS if self._workers else _WORTH_WORKERS_SECONDS
        if (seconds := runner.progress.seconds_left) < enough:
            return False
        from sweeper.execution.clusters import start  # Dask takes half a second to import.

        fits = max(task.memory_bytes for task in runner.tasks) <= start.memory_limit(_LOCAL)
        return fits and seconds - runner.seconds_on(start.worker_count(_LOCAL, seconds)) >= enough

    def _started(self, seconds: float) -> "Workers":
        from sweeper.execution.clusters import start

        self._workers = self._workers or self._stack.enter_context(start.open_workers(_LOCAL, seconds))
        return self._workers

    def _stop_workers(self) -> None:
        self._workers = None
        self._stack.close()


def time_cells(
    requests: Sequence[tuple[Work, Sequence[int]]],
    cache: str | Path | None = DEFAULT_CACHE,
    cluster: Cluster | None = None,
    client: "DaskClient | None" = None,
) -> list[list[Cell]]:
    """One call of a `CellTimer`."""
    return CellTimer(cache, cluster, client)(requests)


def candidate(collective: str, label: str, experiment: Experiment | None = None) -> Candidate:
    """The algorithm of a label such as `openmpi.chain(segment=8192)`, from the experiment or the catalogue."""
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
    return Planner(experiment).series(collective, point)


def runs_of(experiment: Experiment, workload: Workload) -> Iterator[tuple[dict[str, Any], Replay | ProfileRun]]:
    """A workload on each platform with each value of the settings, paired with its coordinates.

    Its own selectors may be code that needs consent, so the runs have a default one, for the caller to replace.
    """
    grids = [values | {"workload": (workload.name,)} for values in workload_places(experiment, [workload])]
    axes = [union(("workload",), grids), union(("platform",), grids), *beyond_fixed(grids, experiment.together)]
    wanted = wanted_cells(experiment, WORKLOADS, axes, list(zip(experiment.grids, grids, strict=True)))
    planner, selector = Planner(experiment), candidate("bcast", DEFAULT_SELECTOR)
    for index in np.argwhere(wanted).tolist():
        coordinates: dict[str, Any] = {}
        point: dict[str, Any] = {"selector": selector}
        for axis, at in zip(axes, index, strict=True):
            coordinates[axis.name] = axis.labels()[at]
            point |= zip(axis.members, axis.points[at], strict=True)
        yield coordinates, planner.run(point, workload)


def _given(given: dict[str, Any], name: str, swept: Sequence[Any]) -> Any:
    if name not in given and len(swept) != 1:
        raise InputError(f"say which {name} is meant" + (f": {', '.join(map(str, swept))}" if swept else ""))
    return given[name] if name in given else swept[0]
