"""From a point of a group's axes to its work, refusing what the platform cannot hold."""

import logging
from typing import Any

from simcore import cases
from simcore.errors import InputError
from sweeper.execution.replays import Replay
from sweeper.execution.series import Series
from sweeper.experiment.experiment import Experiment
from sweeper.experiment.platforms import PlatformSource
from sweeper.experiment.settings import platform_key
from sweeper.inputs.errors import blamed

log = logging.getLogger(__name__)


class Maker:
    """A point has a value for each dimension but the size."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._platforms: dict[tuple[Any, ...], tuple[PlatformSource, int]] = {}
        self._warned: set[str] = set()

    def series(self, collective: str, point: dict[str, Any]) -> Series:
        platform, hosts = self._platform(point)
        series = Series(platform, collective, accuracy=self._experiment.accuracy, **point)
        if series.nodes > hosts:
            raise InputError(
                f"{self._where('nodes', series.nodes)}: {series.nodes:,} is more than the {hosts:,} hosts of "
                f"{platform.name}; ask for at most {hosts:,} nodes, or describe a larger platform"
            )
        if series.ranks > cases.MAX_RANKS:
            raise InputError(
                f"{self._where('ranks_per_node', series.ranks_per_node)}: {series.ranks_per_node:,} on "
                f"{series.nodes:,} nodes makes {series.ranks:,} ranks, past the limit of {cases.MAX_RANKS:,}; use fewer"
            )
        return series

    def replay(self, point: dict[str, Any]) -> Replay:
        platform, _ = self._platform(point)
        workload = self._experiment.workloads[point["workload"]]
        with blamed(f"{self._experiment.config.where('workloads')}: {workload.name}"):
            hosts = workload.hosts(platform.load())
            self._warn(workload.trace.warnings)
        return Replay(workload.trace, platform, hosts, point["selector"], self._experiment.accuracy)

    def _platform(self, point: dict[str, Any]) -> tuple[PlatformSource, int]:
        """Takes the platform and its settings out of the point. Also gives its number of hosts."""
        variant = (point.pop("platform"), *(point.pop(name) for name in self._experiment.settings))
        return self._platforms.get(variant) or self._platforms.setdefault(variant, self._load(*variant))

    def _load(self, label: str, *settings: Any) -> tuple[PlatformSource, int]:
        experiment = self._experiment
        changes = {
            platform_key(name): setting.typed
            for name, setting in zip(experiment.settings, settings, strict=True)
            if setting.typed is not None
        }
        with blamed(self._where("platforms", label, "platform")):
            self._warn(experiment.platforms[label].load().warnings)
        with blamed(experiment.config.where("settings")):
            platform = experiment.platforms[label].changed(changes)
            return platform, len(platform.load().hosts)

    def _warn(self, warnings: tuple[str, ...]) -> None:
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning("%s", warning)

    def _where(self, key: str, value: Any, dimension: str | None = None) -> str:
        grids = self._experiment.grids
        return next((grid for grid in grids if value in grid.axes[dimension or key]), grids[0]).section.where(key)
