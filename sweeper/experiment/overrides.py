"""Overrides in Hydra's syntax, and the jobs that a multirun makes of them."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType, Transformer, ValueType
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from simcore.errors import InputError
from sweeper.experiment.experiment import COMMAND_LINE, KEYS, LIST_KEYS, PATH_KEYS
from sweeper.experiment.groups import PACKAGED_GROUPS, ExperimentRepository, hydra_setting
from sweeper.inputs import node_list
from sweeper.inputs.placement import is_node_list
from sweeper.inputs.yaml_file import TEXT_KEYS, limited

MAX_JOBS = 1000
_NEEDS_QUOTES = re.compile(
    r"(?<![\w.])\w+\.\w+\([^()]*\)"  # Hydra's grammar takes a label such as openmpi.chain(segment=8192) for a call.
    r"|(?<![\w.])range\([^()=]*[a-df-zA-Z][^()=]*\)"  # Its range has no units,
    r"|(?<=[\[,])range\([^()=]*\)|(?<![\w.(])range\([^()=]*\)(?=\s*[,\]])"  # and cannot be one item of a list.
)


def parse_override(text: str, repository: ExperimentRepository) -> Override:
    """One run sweeps every axis, so Hydra's `a,b` and `range(...)` mean a list here."""
    override = _parsed(text, repository)
    key = override.key_or_group
    if _needs_jobs(override, repository):
        raise InputError(f"{text}: one sweep has one {key}; add `multirun=True` to run a job for each")
    if override.is_sweep_override():
        return _parsed(f"{key}=[{','.join(_swept(override))}]", repository)
    if isinstance(override.value(), int | float) and (
        key.rpartition(".")[2] in TEXT_KEYS or chooses_option(override, repository)
    ):
        return _parsed(f"{override.get_key_element()}='{override.get_value_string().strip()}'", repository)
    if key == "cluster" and override.is_add():  # It is always in the `defaults` list.
        override.type = OverrideType.CHANGE
    return override


def chooses_option(override: Override, repository: ExperimentRepository) -> bool:
    """Whether it is about a config group. A folder such as `workloads/` alone does not make its key one."""
    key, value = override.key_or_group, override.value()
    if isinstance(value, dict) or not repository.group_exists(key):
        return False
    if key in PACKAGED_GROUPS or key not in KEYS or override.package:
        return True
    options = repository.get_group_options(key)
    if override.is_delete() or override.value_type == ValueType.GLOB_CHOICE_SWEEP:
        return bool(options)
    named = _swept(override) if override.is_sweep_override() else value if isinstance(value, list) else [value]
    return any(str(name) in options for name in named)


def split_jobs(texts: Sequence[str], repository: ExperimentRepository) -> dict[str, list[str]]:
    """The overrides of each job, in Hydra's order, by those that tell it from the other jobs."""
    swept = {}
    for at, text in enumerate(texts):
        if _needs_jobs(override := _parsed(text, repository), repository):
            swept[at] = [f"{override.get_key_element()}={value}" for value in _swept(override)]
    if not 0 < (count := math.prod(map(len, swept.values()))) <= MAX_JOBS:
        raise InputError(f"the overrides make {count:,} jobs, but a multirun has 1 to {MAX_JOBS:,}")
    jobs = {}
    for combination in itertools.product(*swept.values()):
        chosen = dict(zip(swept, combination, strict=True))
        name = ",".join(text.lstrip("+") for text in combination)
        jobs[name] = [chosen.get(at, text) for at, text in enumerate(texts)]
    return jobs


def apply_override(override: Override, config: DictConfig) -> None:
    """Changes a value. Any key is taken, and the check of the experiment names a misspelt one with its fix."""
    key, value = override.key_or_group, override.value()
    section, _, last = key.rpartition(".")
    if override.package:
        raise InputError(f"there is no config group {key}")
    if override.is_delete():
        if (found := OmegaConf.select(config, key)) is None or value not in (None, found):
            raise InputError("there is no such value to delete")
        del OmegaConf.select(config, section)[last]
    elif section in PATH_KEYS and not last.lstrip("-").isdigit():
        raise InputError(f"{section} is a list; for its first item write {section}.0.{last}")
    else:
        OmegaConf.update(config, key, as_list(key, value), force_add=True)


def as_list(key: str, value: Any) -> Any:
    """One platform, algorithm or workload that is given by its keys replaces the list, as a single name does."""
    return [value] if key in PATH_KEYS and isinstance(value, dict) else value


def _parsed(text: str, repository: Any) -> Override:
    line = text if re.search("['\"]", text) else _NEEDS_QUOTES.sub(r"'\g<0>'", text)
    key, _, value = line.partition("=")
    if key.lstrip("+") == "placement" and not re.search("['\"$]", value):  # The grammar has no node lists.
        items = node_list.parts(value[1:-1] if value.startswith("[") and value.endswith("]") else value)
        items = [value] if is_node_list(value) and not value.startswith("[") else items
        line = f"{key}={items}" if any(map(is_node_list, items)) else line
    try:
        [override] = OverridesParser.create(repository).parse_overrides([line])
    except HydraException:
        raise InputError(
            f"cannot read the override {text!r}; write key=value or key=[a,b], "
            "and put text with special characters in inner quotes: \"key='text'\""
        ) from None
    if re.match(r"hydra\b", override.key_or_group):
        raise hydra_setting(COMMAND_LINE, override.key_or_group)
    if override.key_or_group == "platform":
        override.key_or_group = "platforms"
    return override


def _swept(override: Override) -> list[str]:
    what = f"the override {override.input_line!r}"
    if not override.is_discrete_sweep():
        raise InputError(f"{what} has no list of values; write {override.key_or_group}=[a,b]")
    return [str(value) for value in limited(override.sweep_iterator(Transformer.str), what)]


def _needs_jobs(override: Override, repository: ExperimentRepository) -> bool:
    """Whether it sweeps something that cannot be a list within one experiment."""
    if not override.is_sweep_override():
        return False
    key = override.key_or_group
    if key.startswith(("settings.", "cluster.options.")):  # A single value of these can be a list.
        return False
    whole_lists = key != "together" and any(value.startswith("[") for value in _swept(override))
    misspelt = "." not in key and key not in KEYS  # The check of the experiment gives the fix.
    listed = misspelt or key.partition(".")[0] in LIST_KEYS
    return whole_lists or not listed or chooses_option(override, repository)
