"""The experiment: a composed config, checked and in base units."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from simcore.algorithms.registry import COLLECTIVES, algorithms
from simcore.errors import InputError, unknown
from sweeper.experiment.algorithms.entries import Entry
from sweeper.experiment.algorithms.reader import parse_entry
from sweeper.experiment.algorithms.user_function import UserFunction
from sweeper.experiment.cluster import Cluster, parse_cluster
from sweeper.experiment.exclusions import Exclusion, parse_exclusions
from sweeper.experiment.files import Files, group_options, short_names
from sweeper.experiment.platforms import PlatformSource, read_platform
from sweeper.experiment.platforms.reader import UNNAMED
from sweeper.experiment.settings import DIMENSIONS, Setting, dimension_named, is_setting, parse_axis, parse_settings
from sweeper.experiment.workloads import Workload, parse_workloads
from sweeper.inputs import values
from sweeper.inputs.errors import blamed, check_version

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


@dataclass(frozen=True)
class Section:
    """The keys of one grid: its own, and else the experiment's."""

    config: Config
    keys: Mapping[str, Any]
    number: int

    def __getitem__(self, key: str) -> Any:
        return self.keys[key] if key in self.keys else self.config.values.get(key)

    def where(self, key: str) -> str:
        if key in self.keys:
            return f"{self.config.where('grids')}: grid {self.number}: {key}"
        return self.config.where(key)


@dataclass(frozen=True)
class Grid:
    """Every combination of its values, less the exclusions."""

    section: Section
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
            raise InputError(f"{config.where(key).removesuffix(f': {key}')}: {_unknown_key(key, config.files)}")
    with blamed(config.where("grids")):
        listed = [values.mapping(grid, _GRID_KEYS) for grid in values.listed(keys.get("grids"))] or [{}]
    sections = [Section(config, grid, number) for number, grid in enumerate(listed, 1)]
    labels, platforms = _platforms(sections)
    settings = [_settings(section) for section in sections]
    unset = {dimension: (Setting(),) for swept in settings for dimension in swept}
    grids = tuple(_grid(section, labels, unset | swept) for section, swept in zip(sections, settings, strict=True))
    parsers = {
        "name": _name,
        "together": lambda value: _together(value, grids),
        "workloads": lambda value: parse_workloads(value, config.files),
        "accuracy": lambda value: values.choice(value, "accuracy", ("fast", "exact")),
        "prune": values.flag,
        "cluster": parse_cluster,
    }
    parsed: dict[str, Any] = {}
    for key, parse in parsers.items():
        with blamed(config.where(key)):
            parsed[key] = parse(keys.get(key))
    return Experiment(config, platforms=platforms, settings=tuple(unset), grids=grids, **parsed)


def _unknown_key(key: str, files: Files) -> InputError:
    """A key that is known one level down is misplaced, not misspelt."""
    from_below = {
        "cluster": key in Cluster.__dataclass_fields__,
        "parameters": any(key in algorithm.parameters for algorithm in algorithms()),
        "settings": is_setting(key),
    }
    if homes := [f"{home}.{key}" for home, has in from_below.items() if has]:
        return InputError(f"unknown key {key!r}; did you mean {' or '.join(homes)}?")
    if group_options(key, files.search):
        return InputError(f"unknown key {key!r}; start the files of the group {key}/ with # @package _global_")
    return unknown("key", key, KEYS)


def _name(value: Any) -> str:
    name = values.text(value)
    if re.search(r"^\.*$|[/\\\x00-\x1f]", name) or len(name.encode()) > 200:
        raise InputError(f"{value!r} cannot name a folder; use up to 200 letters and no slash, and `out=` for a path")
    return name


def _platforms(sections: Sequence[Section]) -> tuple[dict[str, str], dict[str, PlatformSource]]:
    """The label of each platform as typed, and the platform of each label."""
    sources: dict[str, PlatformSource] = {}
    inline = set()
    for section in sections:
        with blamed(section.where("platforms")):
            for spec in values.several(section["platforms"], lambda spec: spec):
                name = _platform_name(spec)
                source = read_platform(spec if isinstance(spec, Mapping) else name, section.config.files)
                if sources.setdefault(name, source) != source:
                    raise InputError(f"two platforms are both called {name}; give each a `name` of its own")
                if isinstance(spec, Mapping):
                    inline.add(name)
    labels = dict(zip(sources, short_names(list(sources)), strict=True)) | {name: name for name in inline}
    return labels, {labels[name]: source for name, source in sources.items()}


def _platform_name(spec: Any) -> str:
    return values.text(spec.get("name", UNNAMED) if isinstance(spec, Mapping) else spec)


def _settings(section: Section) -> dict[str, tuple[Setting, ...]]:
    with blamed(section.config.where("settings")):
        common = parse_settings(section.config.values.get("settings"))
    with blamed(section.where("settings")):
        return common | parse_settings(section.keys.get("settings"))


def _grid(section: Section, labels: Mapping[str, str], settings: Mapping[str, tuple[Setting, ...]]) -> Grid:
    axes = {"platform": tuple(labels[spec] for spec in values.several(section["platforms"], _platform_name))}
    for key in _AXIS_KEYS:
        with blamed(section.where(key)):
            axes[DIMENSIONS.get(key, key)] = parse_axis(DIMENSIONS.get(key, key), section[key])
    with blamed(section.where("collectives")):
        names = section["collectives"]
        only_workloads = section["workloads"] and not names
        collectives = () if only_workloads else values.several(names, _collective)
    with blamed(section.where("algorithms")):
        only = collectives[0] if len(set(collectives)) == 1 else None
        entries = values.several(section["algorithms"], lambda entry: parse_entry(entry, section.config.files, only))
    parameters = {}
    for name, listed in _mapping(section, "parameters").items():
        with blamed(f"{section.where('parameters')}: {name}"):
            parameters[name] = values.numbers(listed, values.size)
    dimensions = ["collective", "algorithm", "workload", "selector", *axes, *settings]
    with blamed(section.config.where("exclude")):
        exclusions = parse_exclusions(section.config.values.get("exclude"), dimensions, labels)
    with blamed(section.where("exclude")):
        exclusions += parse_exclusions(section.keys.get("exclude"), dimensions, labels)
    return Grid(section, collectives, entries, parameters, {**axes, **settings}, exclusions)


def _collective(name: Any) -> str:
    return values.choice(re.sub(r"(?i)^mpi_", "", values.text(name)), "collective", COLLECTIVES)


def _mapping(section: Section, key: str) -> dict[str, Any]:
    with blamed(section.where(key)):
        return values.mapping(section[key])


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
