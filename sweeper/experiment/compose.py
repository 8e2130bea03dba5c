"""Composing a config: the packaged one, the user's files in the order that Hydra gives, and the overrides."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from omegaconf import MISSING, DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from simcore.errors import InputError, unknown
from sweeper.experiment import received
from sweeper.experiment.algorithms.capture import function_entry
from sweeper.experiment.cluster import Cluster, check_machine, parse_cluster
from sweeper.experiment.experiment import COMMAND_LINE, KEYS, PATH_KEYS, Config
from sweeper.experiment.files import CONF, Document, Files, group_file, group_options, search_path, strings
from sweeper.experiment.groups import ExperimentRepository, cluster_kind, find_yaml, hydra_setting
from sweeper.experiment.overrides import apply_override, as_list, chooses_option, parse_override, split_jobs
from sweeper.inputs import values
from sweeper.inputs.errors import blamed
from sweeper.inputs.placement import placements
from sweeper.inputs.yaml_file import plain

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
    packaged, *parts = _parts(repository, top, choices)
    users = [part for part in parts if part.folder not in (CONF, CONF / "cluster")]
    origins = {key: part for part in users for key in part.keys}
    origins |= {change.key_or_group.partition(".")[0]: Document(COMMAND_LINE, Path(), {}) for change in parsed}
    for part in users:
        if "hydra" in part.keys:
            raise hydra_setting(part.name, " ".join(strings(part.keys["hydra"])))
        if not repository.trusted:
            received.check_interpolations(part)
    with _omegaconf_errors(top.name):
        merged = _merged(packaged.keys, parts, changes)
        typed: Any = OmegaConf.to_container(merged)
        keys: Any = OmegaConf.to_container(merged, resolve=resolve, throw_on_missing=resolve)
    if not repository.trusted and cluster_kind(keys.get("cluster")) not in ("local", "serial"):
        for part in users:
            received.check_cluster(part)
    if keys.get("workloads") and not origins.keys() & _COLLECTIVE_KEYS:
        keys["collectives"] = []
    if "placement" in origins and "nodes" not in origins:
        with suppress(InputError):  # The check of the experiment names it, with its file.
            if counts := [place.listed_nodes for place in placements(keys.get("placement")) if place.node_list]:
                keys["nodes"] = min(counts)
    files = Files(top.folder, repository.search, trusted=repository.trusted)
    files.contents |= code
    variables = _variables(typed)
    for key in origins.keys() & {*PATH_KEYS, *variables}:
        files.typed_in(origins[key].folder, typed.get(key))
    for key in origins.keys() & PATH_KEYS:  # A name that ${...} put together.
        files.typed_in(origins[key].folder, [text for text in strings(keys.get(key)) if text not in files.folders])
    keys = packaged.keys | {key: value for key, value in keys.items() if key not in variables or not resolve}
    return Config(keys, top.name, files, {key: part.name for key, part in origins.items()})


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
    folder = values.path(source).parent if isinstance(source, str | Path) else Path()
    return ExperimentRepository([*search_path(folder), *config_dirs], trust_code)


def _top(source: ConfigSource, repository: ExperimentRepository, code: dict[str, bytes]) -> Document:
    if source is None or isinstance(source, Mapping):
        keys = plain(source or {}, lambda value: function_entry(value, code))
        return Document("config" if source else "the packaged experiment", Path(), keys)
    if not isinstance(source, str | Path):
        raise InputError(f"{source!r:.80} is no config; give a YAML file's path, or a mapping of its keys")
    path = values.path(source)
    if path.suffix.lower() == ".xml":
        raise InputError(f"{path} is a platform, not an experiment; write platforms={path}")
    if str(path) in group_options("experiment", repository.search) and not path.is_file():
        raise InputError(f"there is no file {path}; for the experiment of that name, write experiment={path}")
    top = repository.read(path)
    return top._replace(values=top.keys | {"name": top.keys.get("name", path.stem)}) if top.keys else top


def _parts(repository: ExperimentRepository, top: Document, choices: Sequence[Override]) -> list[Document]:
    """What each file adds to the config, in order, with its values under their package."""
    root = Document(top.name, CONF, {"defaults": [repository.read(CONF / "config.yaml"), top]})
    # A file that several others extend counts once, where it comes first.
    resolved = {(id(item.values), package): (item, package) for item, package in repository.resolve(root, choices)}
    parts = []
    for document, package in resolved.values():
        content = dict(document.keys) if isinstance(document.values, dict | None) else document.values
        if isinstance(content, dict):
            content.pop("defaults", None)
            # A saved config.yaml spells its cluster out, which must not outvote `cluster=` on the command line.
            outvoted = repository.clusters.get(document.name) != repository.choices.get("cluster")
            if isinstance(content.get("cluster"), str) or (outvoted and cluster_kind(content.get("cluster"))):
                del content["cluster"]
            if package in content:
                raise InputError(f"{document.name}: its keys go under `{package}`; start it with # @package _global_")
        if not package and (not isinstance(content, dict) or (document.values is None and not document.package)):
            raise InputError(f"{document.name} {'has no keys' if content else 'is empty'}; write lines of `key: value`")
        if content != {}:
            for key in reversed(package.split(".") if package else []):
                content = {key: content}
            parts.append(document._replace(values={key: as_list(key, value) for key, value in content.items()}))
    return parts


def _merged(packaged: dict[str, Any], parts: Sequence[Document], changes: Sequence[Override]) -> DictConfig:
    setup_globals()  # Hydra's resolvers, such as ${now:%H}.
    # A key that a file sets to ??? must be given, so it has no packaged default.
    required = {key for part in parts for key, value in part.keys.items() if value == MISSING}
    merged = OmegaConf.create(packaged | dict.fromkeys(required, MISSING))
    for part in parts:
        with _omegaconf_errors(part.name):
            merged.merge_with(part.values)
    for change in changes:
        where = f"{COMMAND_LINE}: {change.input_line}"
        with _omegaconf_errors(where), blamed(where):
            apply_override(change, merged)
    return merged


def _variables(typed: Mapping[str, Any]) -> set[str]:
    """The user's further keys that a ${...} refers to. Any other unknown key is a mistake."""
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
