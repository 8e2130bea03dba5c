"""Following `defaults` from an experiment to all the files that it extends.

Hydra could read those itself, but as YAML 1.1 (see `yaml_file`), and would put the keys of `../common` under its path.
"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from simcore.errors import InputError, unknown
from sweeper.experiment.files import CONF, group_file
from sweeper.experiment.received import is_of_a_result
from sweeper.inputs.errors import blamed
from sweeper.inputs.files import read_file
from sweeper.inputs.yaml_file import MAX_DEPTH, parse_mapping

GROUPS = ("cluster", "experiment")


class Layer(NamedTuple):
    """One file's keys."""

    name: str  # Stands for it in messages.
    folder: Path
    values: dict[str, Any]
    cluster: str | None = None  # The one that it chooses.
    of_a_result: bool = False


def read_layer(path: Path) -> Layer:
    content = read_file(path)
    return Layer(str(path), path.parent, parse_mapping(content, str(path)), of_a_result=is_of_a_result(path, content))


def layers_of(top: Layer, chosen: Mapping[str, str]) -> list[Layer]:
    """Each overrides those before it. `chosen` has the command line's choices from the groups."""
    experiment = {"experiment": chosen["experiment"]} if "experiment" in chosen else {}
    layers = list(_Walk(top.folder, "experiment").layers(top._replace(values=top.values | experiment)))
    cluster = chosen.get("cluster") or next((layer.cluster for layer in reversed(layers) if layer.cluster), None)
    if cluster is None:
        return layers
    for layer in layers:
        # A saved config.yaml spells its cluster out, which must not outvote `cluster=` on the command line.
        if _kind(layer.values) and layer.cluster != cluster:
            del layer.values["cluster"]
    group = _Walk(top.folder, "cluster").layers(read_layer(group_file("cluster", cluster, top.folder)))
    return [*(layer._replace(values={"cluster": layer.values}, cluster=cluster) for layer in group), *layers]


class _Walk:
    """Through experiments or through clusters. A file that several others extend comes once, before the first."""

    def __init__(self, folder: Path, group: str) -> None:
        self._folder, self._group = folder, group
        self._seen: set[Path] = set()

    def layers(self, layer: Layer, children: tuple[Path, ...] = ()) -> Iterator[Layer]:
        values = dict(layer.values)
        with blamed(f"{layer.name}: defaults"):
            names, choices = _entries(values.pop("defaults", None) or [])
            choices |= {group: values.pop(group) for group in GROUPS if isinstance(values.get(group), str)}
            if experiment := choices.get("experiment"):
                names.insert(0, str(group_file("experiment", experiment, self._folder)))
            paths = [self._find(name, layer.folder) for name in names]
            for path in paths:
                if path.resolve() in children or len(children) == MAX_DEPTH:
                    raise InputError(f"{path} extends itself, or over {MAX_DEPTH} files in a row; take it off the list")
        for path in paths:
            if path.resolve() not in self._seen:
                yield from self.layers(read_layer(path), (*children, path.resolve()))
                self._seen.add(path.resolve())
        if platform := choices.get("platform"):
            values.setdefault("platforms", platform)
        yield layer._replace(values=values, cluster=choices.get("cluster") or _kind(values))

    def _find(self, name: str, folder: Path) -> Path:
        """Beside the file that names it, or else in the packaged group."""
        roots = (folder, CONF / self._group, CONF)
        for path in (root / f"{name}{suffix}" for root in roots for suffix in ("", ".yaml", ".yml")):
            if os.path.isfile(path):  # noqa: PTH113 (Path's raises on long names)
                return path
        raise InputError(f"cannot find {name!r}; check its name")


def _entries(listed: Any) -> tuple[list[str], dict[str, str]]:
    """The files in a defaults list, and its choices from the groups."""
    if not isinstance(listed, list):
        raise InputError(f"{listed!r} is no list; write `defaults: [common, cluster: slurm]`")
    names, choices = [], {}
    for entry in listed:
        if not isinstance(entry, dict):
            names += [str(entry)] * (entry not in ("config", "/config", "_self_"))
            continue
        for key, option in entry.items():
            if (group := str(key).removeprefix("override ").lstrip("/")) not in (*GROUPS, "platform"):
                raise unknown("group", key, (*GROUPS, "platform"))
            if option is not None:
                choices[group] = option if group == "platform" else str(option)
    return names, choices


def _kind(values: Mapping[str, Any]) -> str | None:
    cluster = values.get("cluster")
    return str(cluster["kind"]) if isinstance(cluster, dict) and cluster.get("kind") else None
