"""The experiment: a composed config, checked and in base units."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from simcore.algorithms.registry import algorithms
from simcore.errors import InputError, unknown
from sweeper.experiment.algorithms.entries import Entry, parse_entry
from sweeper.experiment.algorithms.user_function import UserFunction
from sweeper.experiment.cluster import Cluster, parse_cluster
from sweeper.experiment.files import Files, short_names
from sweeper.experiment.platform_source import PlatformSource
from sweeper.experiment.platforms import platform_name, read_platform
from sweeper.experiment.settings import (
    DIMENSIONS,
    Exclusion,
    Setting,
    dimension_named,
    is_setting,
    parse_axis,
    parse_exclusions,
    parse_settings,
    with_steps,
)
from sweeper.experiment.workloads import Workload, parse_workloads
from sweeper.inputs import values
from sweeper.inputs.errors import blamed, check_version

T = TypeVar("T")

FORMAT_VERSION = 1
COMMAND_LINE = "command line"
_AXIS_KEYS = ("nodes", "ranks_per_node", "sizes", "element_bytes", "root", "placement", "imbalance")
_GRID_KEYS = ("platforms", "collectives", "algorithms", "parameters", *_AXIS_KEYS, "settings", "exclude")
LIST_KEYS = (*_GRID_KEYS, "together", "grids", "workloads")
KEYS = ("version", "name", *LIST_KEYS, "accuracy", "prune", "cluster")
PATH_KEYS = ("platforms", "algorithms", "workloads", "grids")  # Those whose values can name files.


@dataclass(frozen=True)
class Config:
    """Composed values, still as typed, and where they came from."""

    values: dict[str, Any]
    source: str
    files: Files
    origins: Mapping[str, str] = field(default_factory=dict)  # What set each key last: a file, or COMMAND_LINE.

    def where(self, key: str) -> str:
        return f"{self.origins.get(key, self.source)}: {key}"

    def parse(self, key: str, parser: Callable[..., T], *arguments: Any) -> T:
        """Calls the parser with the key's value and the arguments. An error names the file and the key."""
        with blamed(self.where(key)):
            return parser(self.values.get(key), *arguments)


@dataclass(frozen=True)
class Grid:
    """Every combination of its values, less the exclusions."""

    section: Config  # The experiment's keys, with the grid's in their place.
    collectives: tuple[str, ...]
    algorithms: tuple[Entry, ...]
    parameters: Mapping[str, tuple[int, ...]]
    axes: Mapping[str, tuple[Any, ...]]  # By dimension, in the order typed. Platforms are labels.
    exclusions: Sequence[Exclusion]


@dataclass(frozen=True)
class Experiment:
    config: Config
    name: str
    platforms: Mapping[str, PlatformSource]  # By label.
    settings: tuple[str, ...]  # The dimensions that change a platform.
    grids: tuple[Grid, ...]
    together: tuple[tuple[str, ...], ...]
    workloads: Mapping[str, Workload]  # By name.
    accuracy: str
    prune: bool
    cluster: Cluster

    def check_consent(self) -> None:
        """Refuses untrusted code before any work. Left to the workers, that would only fail its cells."""
        listed = [*(grid.algorithms for grid in self.grids), *(load.entries for load in self.workloads.values())]
        for entry in (entry for entries in listed for entry in entries):
            if isinstance(entry.origin, UserFunction) and not entry.origin.trusted:
                entry.origin.algorithm(entry.origin.collective)


def parse_experiment(config: Config) -> Experiment:
    """Reads the files that the config names, but runs and loads none of them."""
    keys = config.values
    check_version(config.source, keys.get("version", FORMAT_VERSION), FORMAT_VERSION)
    if "topology" in keys and (origin := config.origins.get("topology")) != COMMAND_LINE:
        raise InputError(f"{origin} is a platform, not an experiment; write platforms={origin}")
    for key in keys:
        if key not in KEYS:
            origin = config.origins.get(key, config.source)
            raise InputError(f"{origin}: {_unknown_key(key, origin)}")
    sections = _sections(config)
    labels, platforms = _platforms(sections)
    common = config.parse("settings", parse_settings)
    settings = [common | section.parse("settings", parse_settings) for section in sections]
    unset = {dimension: (Setting(),) for swept in settings for dimension in swept}
    grids = [_grid(config, section, labels, unset | swept) for section, swept in zip(sections, settings, strict=True)]
    return Experiment(
        config,
        name=config.parse("name", _name),
        platforms=platforms,
        settings=tuple(unset),
        grids=tuple(grids),
        together=config.parse("together", _together, grids),
        workloads=config.parse("workloads", parse_workloads, config.files),
        accuracy=config.parse("accuracy", values.choice, "accuracy", ("fast", "exact")),
        prune=config.parse("prune", values.flag),
        cluster=config.parse("cluster", parse_cluster),
    )


def _sections(config: Config) -> list[Config]:
    """A config for each grid. Its `settings` and `exclude` are only those that it adds to the experiment's."""
    inherited = config.values | {"settings": None, "exclude": None}
    sections = []
    for number, grid in enumerate(config.parse("grids", values.listed) or [{}], 1):
        with blamed(config.where("grids")):
            keys = values.mapping(grid, _GRID_KEYS)
        origins = {**config.origins, **dict.fromkeys(keys, f"{config.where('grids')}: grid {number}")}
        sections.append(replace(config, values=inherited | keys, origins=origins))
    return sections


def _unknown_key(key: str, origin: str) -> InputError:
    """A key that is known one level down is misplaced, not misspelt."""
    from_below = {
        "cluster": key in Cluster.__dataclass_fields__,
        "parameters": any(key in algorithm.parameters for algorithm in algorithms()),
        "settings": is_setting(key),
    }
    if homes := [f"{home}.{key}" for home, has in from_below.items() if has]:
        return InputError(f"unknown key {key!r}; did you mean {' or '.join(homes)}?")
    if key in Path(origin).parent.parts:
        return InputError(f"unknown key {key!r}; start the files of the group {key}/ with # @package _global_")
    return unknown("key", key, KEYS)


def _name(value: Any) -> str:
    name = values.text(value)
    if re.search(r"^\.*$|[/\\\x00-\x1f]", name) or len(name.encode()) > 200:
        raise InputError(f"{value!r} cannot name a folder; use up to 200 letters and no slash, and `out=` for a path")
    return name


def _platforms(sections: Sequence[Config]) -> tuple[dict[str, str], dict[str, PlatformSource]]:
    """The label of each platform as typed, and the platform of each label."""
    sources: dict[str, PlatformSource] = {}
    files = sections[0].files
    for section in sections:
        for source in section.parse("platforms", values.several, lambda spec: read_platform(spec, files)):
            if sources.setdefault(source.name, source) != source:
                where = section.where("platforms")
                raise InputError(f"{where}: two platforms are both called {source.name}; give each a different `name`")
    short = dict(zip(sources, short_names(list(sources)), strict=True))
    labels = {name: short[name] if name in files.contents else name for name in sources}  # Only paths are shortened.
    return labels, {labels[name]: source for name, source in sources.items()}


def _grid(config: Config, section: Config, labels: Mapping[str, str], settings: dict[str, tuple[Setting, ...]]) -> Grid:
    axes = {"platform": tuple(labels[name] for name in section.parse("platforms", values.several, platform_name))}
    for key in _AXIS_KEYS:
        dimension = DIMENSIONS.get(key, key)
        axes[dimension] = section.parse(key, parse_axis, dimension)
    only_workloads = section.values.get("workloads") and not section.values.get("collectives")
    collectives = () if only_workloads else section.parse("collectives", values.several, values.collective)
    only = collectives[0] if len(set(collectives)) == 1 else None
    entries = section.parse("algorithms", values.several, lambda entry: parse_entry(entry, section.files, only))
    parameters = {}
    for name, listed in section.parse("parameters", values.mapping).items():
        with blamed(f"{section.where('parameters')}: {name}"):
            parameters[name] = values.numbers(with_steps(listed), values.size)
    dimensions = ["collective", "algorithm", "workload", "selector", *axes, *settings]
    exclusions = config.parse("exclude", parse_exclusions, dimensions, labels)
    exclusions += section.parse("exclude", parse_exclusions, dimensions, labels)
    return Grid(section, collectives, entries, parameters, {**axes, **settings}, exclusions)


def _together(value: Any, grids: Sequence[Grid]) -> tuple[tuple[str, ...], ...]:
    listed = values.listed(value)
    if listed and all(isinstance(name, str) for name in listed):
        listed = [listed]
    groups = tuple(values.several(group, dimension_named) for group in listed)
    names = [name for group in groups for name in group]
    for name in names:
        if name not in grids[0].axes:
            raise unknown("axis", name, grids[0].axes)
        if names.count(name) > 1:
            raise InputError(f"{name} is listed twice; put all that moves with it into one list")
    for group in groups:
        for grid in grids:
            if len({len(grid.axes[name]) for name in group} - {1}) > 1:
                counts = " and ".join(f"{name} has {len(grid.axes[name])}" for name in group)
                raise InputError(f"axes that move together need equally many values, but {counts}")
    return groups
