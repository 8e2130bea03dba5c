"""Composing a config with Hydra, once per sweep."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import hydra
import numpy as np
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Transformer
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from simcore.errors import InputError
from sweeper.experiment import received
from sweeper.experiment.cluster import Cluster, check_machine, parse_cluster
from sweeper.experiment.experiment import COMMAND_LINE, Config
from sweeper.experiment.files import CONF, Files, group_file, group_options
from sweeper.experiment.layers import GROUPS, Layer, layers_of, read_layer
from sweeper.inputs.errors import blamed
from sweeper.inputs.yaml_file import MAX_DEPTH, MAX_VALUES, TEXT_KEYS

# A config with workloads that sets none of these means to sweep no collectives.
_COLLECTIVE_KEYS = ("collectives", "algorithms", "nodes", "sizes", "grids")
_OWN = "collsweep_users_file"
# Hydra's grammar takes a label such as openmpi.chain(segment=8192) for a function call.
_LABEL = re.compile(r"(?<![\w.])\w+\.\w+\([^()]*\)")

ConfigSource = str | Path | Mapping[str, Any] | None


def compose_config(source: ConfigSource = None, overrides: Sequence[str] = (), trust_code: bool = False) -> Config:
    """The packaged defaults, then what the user's file or mapping extends, then that itself, then the overrides.

    If one of the files is a result's, nothing that they name can run without `trust_code`.
    """
    parsed = [_parse_override(text) for text in overrides]
    chosen = {key: option for key, option, _ in parsed if option is not None}
    if source is None and "experiment" in chosen:
        source = group_file("experiment", chosen.pop("experiment"), Path())
    if isinstance(source, str | Path):
        top = read_layer(_experiment_file(Path(os.path.expanduser(source))))  # noqa: PTH111 (Path's raises on ~nobody)
        top.values.setdefault("name", Path(source).stem)
    elif source is None or isinstance(source, Mapping):
        top = Layer("config" if source else "the packaged experiment", Path(), _plain(source or {}))
    else:
        raise InputError(f"{source!r:.80} is no config; give a YAML file's path, or a mapping of its keys")
    layers = layers_of(top, chosen)
    own = [layer for layer in layers if layer.folder != CONF / "cluster"]
    origins = {key: layer.name for layer in own for key in layer.values}
    origins |= {key.split(".")[0]: COMMAND_LINE for key, _, _ in parsed}
    if "hydra" in origins:
        raise InputError(f"{origins['hydra']}: Hydra's own settings have no effect; name the result folder with --out")
    trusted = trust_code or not any(layer.of_a_result for layer in layers)
    suspects = [] if trusted else [layer for layer in layers if not Path(layer.name).resolve().is_relative_to(CONF)]
    for layer in suspects:
        received.check_interpolations(layer.name, layer.values)
    values = _compose(layers, [line for _, option, line in parsed if option is None], top.name)
    if not isinstance(cluster := values.get("cluster"), dict) or cluster.get("kind") not in ("local", "serial"):
        for layer in suspects:
            received.check_cluster(layer.name, layer.values.get("cluster"))
    if values.get("workloads") and not origins.keys() & _COLLECTIVE_KEYS:
        values["collectives"] = []
    typed = [(" ".join(overrides), Path()), *((repr(layer.values), layer.folder) for layer in reversed(layers))]
    return Config(values, top.name, Files(top.folder, typed, trusted=trusted), origins)


def _plain(value: Any, depth: int = 0) -> Any:
    """A caller's paths, arrays, ranges and Hydra nodes as YAML would hold them."""
    if depth > MAX_DEPTH:
        raise InputError(f"config is past the limit of {MAX_DEPTH} levels; simplify it")
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, Iterable):
        return [_plain(item, depth + 1) for item in _first(iter(value), "config: a list")]
    raise InputError(f"config: a {type(value).__name__} cannot be stored with the result; name its file instead")


def _experiment_file(path: Path) -> Path:
    if path.suffix.lower() == ".xml":
        raise InputError(f"{path} is a platform, not an experiment; write platforms={path}")
    if str(path) in group_options("experiment", Path()) and not path.is_file():
        raise InputError(f"there is no file {path}; for the experiment of that name, write experiment={path}")
    return path


def compose_cluster(overrides: Sequence[str]) -> Cluster:
    """A cluster alone, for a command whose experiment is given."""
    config = compose_config(None, overrides)
    for key in sorted(config.origins.keys() - {"cluster"}):
        raise InputError(f"command line: {key} would make it another experiment; only `cluster` can be set here")
    with blamed(config.where("cluster")):
        cluster = parse_cluster(config.values["cluster"])
        check_machine(cluster)
    return cluster


def _parse_override(text: str) -> tuple[str, Any, str]:
    """The key, the option if it chooses one of a group, and else the override as Hydra should get it."""
    line = text if re.search("['\"]", text) else _LABEL.sub(r"'\g<0>'", text)
    try:
        override: Override = OverridesParser.create().parse_overrides([line])[0]
    except HydraException:
        raise InputError(
            f"cannot read the override {text!r}; write key=value or key=[a,b], "
            "and put text with special characters in inner quotes: \"key='text'\""
        ) from None
    key = override.key_or_group
    if override.is_delete():
        return key, None, line
    if key in GROUPS and isinstance(override.value(), str):
        return key, override.value(), ""
    key = "platforms" if key == "platform" else key
    value = override.get_value_string()
    if key.rpartition(".")[2] in TEXT_KEYS and isinstance(override.value(), int | float):
        value = f"'{value.strip()}'"
    if override.is_sweep_override():
        # One run sweeps everything, so Hydra's multirun syntax (a,b and range(...)) means a list here.
        if not override.is_discrete_sweep():
            raise InputError(f"the override {text!r} has no list of values; write {key}=[a,b]")
        swept = _first(override.sweep_iterator(Transformer.encode), f"the override {text!r}")
        value = f"[{','.join(map(str, swept))}]"
    # With ++ Hydra takes any key, and the check of the experiment names a misspelt one with its fix.
    return key, None, f"++{key}={value}"


def _first(values: Iterator[Any], what: str) -> list[Any]:
    if len(taken := list(islice(values, MAX_VALUES + 1))) > MAX_VALUES:
        raise InputError(f"{what} has more than {MAX_VALUES:,} values, which is the limit")
    return taken


def _compose(layers: Sequence[Layer], overrides: list[str], name: str) -> dict[str, Any]:
    store, defaults = ConfigStore.instance(), [f"{_OWN}_{number}" for number in range(len(layers))]
    # A cluster that was chosen is among the layers.
    choice = [{"override cluster": None}] * any(layer.cluster for layer in layers)
    try:
        for own, layer in zip(defaults, layers, strict=True):
            store.store(name=own, node=layer.values)
        store.store(name=_OWN, node={"defaults": ["config", *defaults, "_self_", *choice]})
        with _own_hydra():
            config = hydra.compose(_OWN, overrides)
        values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except (HydraException, OmegaConfBaseException, ValueError, TypeError, RecursionError) as error:
        reasons = [str(reason).split("\n    full_key")[0] for reason in (error, error.__cause__) if reason]
        raise InputError(f"{name}: {' '.join(': '.join(dict.fromkeys(reasons)).split())}") from None
    return dict(values)


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Hydra's state is global, and the caller may be a Hydra application itself."""
    outer = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = outer
