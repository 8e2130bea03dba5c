"""Composing a config: the packaged one, the user's files in the order that Hydra gives, and the overrides."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from simcore.errors import InputError, unknown
from sweeper.experiment import received
from sweeper.experiment.algorithms.capture import function_entry
from sweeper.experiment.cluster import Cluster, check_machine, parse_cluster
from sweeper.experiment.experiment import COMMAND_LINE, KEYS, PATH_KEYS, Config
from sweeper.experiment.files import CONF, Document, Files, group_file, group_options, search_path, strings
from sweeper.experiment.groups import ExperimentRepository, cluster_kind, find_yaml, hydra_setting
from sweeper.experiment.overrides import chooses_option, limited, parse_override, split_jobs
from sweeper.inputs.errors import blamed
from sweeper.inputs.yaml_file import MAX_DEPTH

# A config with workloads that sets none of these means to sweep no collectives.
_COLLECTIVE_KEYS = ("collectives", "algorithms", "nodes", "sizes", "grids")

ConfigSource = str | Path | Mapping[str, Any] | None


def compose_config(
    source: ConfigSource = None,
    overrides: Sequence[str] = (),
    trust_code: bool = False,
    config_dirs: Sequence[Path] = (),
    resolve: bool = True,
) -> Config:
    """If one of the files is a result's, nothing that they name can run without `trust_code`.

    `config_dirs` are further folders with config groups. Without `resolve`, each ${...} stays as it is.
    """
    repository = _repository(source, config_dirs, trust_code)
    parsed = [parse_override(text, repository) for text in overrides]
    choices = [override for override in parsed if chooses_option(override, repository)]
    changes = [override for override in parsed if override not in choices]
    for choice in [choice for choice in choices if choice.get_key_element() in ("experiment", "+experiment")]:
        if source is None:
            source = group_file("experiment", str(choice.value()), repository.search)
            choices.remove(choice)
        elif choice.is_add():
            repository.append("experiment")
    code: dict[str, bytes] = {}
    top = _top(source, repository, code)
    parts = _parts(repository, top, choices)
    users = [part for part in parts if part.folder not in (CONF, CONF / "cluster")]
    origins = {key: part for part in users for key in part.keys}
    origins |= {change.key_or_group.partition(".")[0]: Document(COMMAND_LINE, Path(), {}) for change in parsed}
    for part in users:
        if "hydra" in part.keys:
            raise hydra_setting(part.name, " ".join(strings(part.keys["hydra"])))
        if not repository.trusted:
            received.check_interpolations(part)
    with _omegaconf_errors(top.name):
        merged = _merged(parts, changes)
        typed: Any = OmegaConf.to_container(merged)
        values: Any = OmegaConf.to_container(merged, resolve=resolve, throw_on_missing=resolve)
    if not repository.trusted and cluster_kind(values.get("cluster")) not in ("local", "serial"):
        for part in users:
            received.check_cluster(part)
    if values.get("workloads") and not origins.keys() & _COLLECTIVE_KEYS:
        values["collectives"] = []
    files = Files(top.folder, repository.search, trusted=repository.trusted)
    files.contents |= code
    variables = _variables(typed)
    for key in origins.keys() & {*PATH_KEYS, *variables}:
        files.typed_in(origins[key].folder, typed.get(key))
    for key in origins.keys() & PATH_KEYS:  # A name that ${...} put together.
        files.typed_in(origins[key].folder, [text for text in strings(values.get(key)) if text not in files.folders])
    values = {key: value for key, value in values.items() if key not in variables or not resolve}
    return Config(values, top.name, files, {key: part.name for key, part in origins.items()})


def compose_cluster(overrides: Sequence[str]) -> Cluster:
    """A cluster alone, for a command whose experiment is given."""
    config = compose_config(None, overrides)
    for key in sorted(config.origins.keys() - {"cluster"}):
        raise InputError(f"command line: {key} would make it another experiment; only `cluster` can be set here")
    with blamed(config.where("cluster")):
        cluster = parse_cluster(config.values["cluster"])
        check_machine(cluster)
    return cluster


def multirun_jobs(source: ConfigSource, overrides: Sequence[str], config_dirs: Sequence[Path]) -> dict[str, list[str]]:
    return split_jobs(overrides, _repository(source, config_dirs, trust_code=False))


def named_config(name: str, folders: Sequence[Path]) -> Path | None:
    """The file that Hydra's config name stands for, or None for the packaged experiment."""
    path = find_yaml(name, folders)
    if path is None:
        names = sorted({path.stem for folder in folders for path in folder.glob("*.y*ml")})
        raise unknown("config", name, names) if names else InputError(f"{folders[0]} has no YAML file; check the path")
    return None if path == CONF / "config.yaml" else path


def _repository(source: ConfigSource, config_dirs: Sequence[Path], trust_code: bool) -> ExperimentRepository:
    folder = _path(source).parent if isinstance(source, str | Path) else Path()
    return ExperimentRepository([*search_path(folder), *config_dirs], trust_code)


def _path(source: str | Path) -> Path:
    return Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises on ~nobody)


def _top(source: ConfigSource, repository: ExperimentRepository, code: dict[str, bytes]) -> Document:
    if source is None or isinstance(source, Mapping):
        return Document("config" if source else "the packaged experiment", Path(), plain(source or {}, code))
    if not isinstance(source, str | Path):
        raise InputError(f"{source!r:.80} is no config; give a YAML file's path, or a mapping of its keys")
    path = _path(source)
    if path.suffix.lower() == ".xml":
        raise InputError(f"{path} is a platform, not an experiment; write platforms={path}")
    if str(path) in group_options("experiment", repository.search) and not path.is_file():
        raise InputError(f"there is no file {path}; for the experiment of that name, write experiment={path}")
    top = repository.read(path)
    return top._replace(values=top.keys | {"name": top.keys.get("name", path.stem)}) if top.keys else top


def plain(value: Any, code: dict[str, bytes], depth: int = 0) -> Any:
    """A caller's paths, arrays, ranges and Hydra nodes as YAML would hold them. Functions become files in `code`."""
    if depth > MAX_DEPTH:
        raise InputError(f"config is past the limit of {MAX_DEPTH} levels; simplify it")
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if callable(value):
        return function_entry({"function": value}, code)
    if isinstance(value, Mapping):
        value = function_entry(value, code) if callable(value.get("function")) else value
        return {plain(key, code): plain(item, code, depth + 1) for key, item in value.items()}
    if isinstance(value, Iterable):
        return [plain(item, code, depth + 1) for item in limited(value, "config: a list")]
    raise InputError(f"config: a {type(value).__name__} cannot be stored with the result; give its keys or its file")


def _parts(repository: ExperimentRepository, top: Document, choices: Sequence[Override]) -> list[Document]:
    """What each file adds to the config, in order, with its values under their package."""
    root = Document(top.name, CONF, {"defaults": [repository.read(CONF / "config.yaml"), top]})
    # A file that several others extend counts once, where it comes first.
    resolved = {(id(item.values), package): (item, package) for item, package in repository.resolve(root, choices)}
    parts = []
    for document, package in resolved.values():
        values = dict(document.keys) if isinstance(document.values, dict | None) else document.values
        if isinstance(values, dict):
            values.pop("defaults", None)
            # A saved config.yaml spells its cluster out, which must not outvote `cluster=` on the command line.
            outvoted = repository.clusters.get(document.name) != repository.choices.get("cluster")
            if isinstance(values.get("cluster"), str) or (outvoted and cluster_kind(values.get("cluster"))):
                del values["cluster"]
            if package in values:
                raise InputError(f"{document.name}: its keys go under `{package}`; start it with # @package _global_")
        if not package and (not isinstance(values, dict) or (document.values is None and not document.package)):
            raise InputError(f"{document.name} {'has no keys' if values else 'is empty'}; write lines of `key: value`")
        if values != {}:
            for key in reversed(package.split(".") if package else []):
                values = {key: values}
            parts.append(document._replace(values={key: _listed(key, value) for key, value in values.items()}))
    return parts


def _listed(key: str, value: Any) -> Any:
    """One platform, algorithm or workload that is given by its keys replaces the list, as a single name does."""
    return [value] if key in PATH_KEYS and isinstance(value, dict) else value


def _merged(parts: Sequence[Document], changes: Sequence[Override]) -> DictConfig:
    setup_globals()  # Hydra's resolvers, such as ${now:%H}.
    merged = OmegaConf.create()
    for part in parts:
        with _omegaconf_errors(part.name):
            merged.merge_with(part.values)
    for change in changes:
        key, value = change.key_or_group, change.value()
        if change.package:
            raise InputError(f"{COMMAND_LINE}: {change.input_line}: there is no config group {key}")
        if change.is_delete():
            section, _, last = key.rpartition(".")
            if (found := OmegaConf.select(merged, key)) is None or value not in (None, found):
                raise InputError(f"{COMMAND_LINE}: {change.input_line}: there is no such value to delete")
            del OmegaConf.select(merged, section)[last]
        else:  # Any key is taken, and the check of the experiment names a misspelt one with its fix.
            OmegaConf.update(merged, key, _listed(key, value), force_add=True)
    return merged


def _variables(typed: Mapping[str, Any]) -> set[str]:
    """The user's own keys that a ${...} refers to. Any other unknown key is a mistake."""
    used = {name for text in strings(typed) if "${" in text for name in re.findall(r"[{:]\s*\.*([\w-]+)", text)}
    return (typed.keys() & used) - set(KEYS)


@contextmanager
def _omegaconf_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OmegaConfBaseException, ValueError, TypeError, RecursionError) as error:
        reasons = [str(reason).split("\n    full_key")[0] for reason in (error, error.__cause__) if reason]
        raise InputError(f"{name}: {' '.join(': '.join(dict.fromkeys(reasons)).split())}") from None
