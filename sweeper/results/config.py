"""The `config.yaml` of a result folder, from which the experiment can be run again."""

import os
from pathlib import Path
from typing import Any

from sweeper.experiment.algorithms.capture import CAPTURED_FILE
from sweeper.experiment.experiment import PATH_KEYS, Experiment
from sweeper.experiment.files import CONF
from sweeper.experiment.received import CONFIG, HEADER
from sweeper.inputs import values
from sweeper.inputs.yaml_file import format_mapping

# The keys that hold paths, in an entry of `platforms`, `algorithms` or `workloads`.
_ENTRY_KEYS = ("defaults", "file", "table", "trace", "hostfile", "selectors")


def config_files(experiment: Experiment, folder: Path) -> dict[Path, bytes]:
    """The files of the functions that were given in Python, with their helpers, and then `config.yaml`."""
    files, written = experiment.config.files, {}
    for name, content in files.contents.items():
        match = CAPTURED_FILE.fullmatch(name)
        if match and files.trusted and f"{match[1]}/{match[2]}" not in files.paths:
            written[folder / match[1] / (match[3] or match[2])] = content
    return written | {folder / CONFIG: (HEADER + format_mapping(_relocated(experiment, folder))).encode()}


def _relocated(experiment: Experiment, folder: Path) -> dict[str, Any]:
    """The config with its paths as seen from the result folder."""
    paths = {
        name: os.path.relpath(path.resolve(), folder.resolve())
        for name, path in experiment.config.files.paths.items()
        if path != (CONF / "platform" / f"{name}.yaml").resolve()
    }

    def moved(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: moved(item) if key in _ENTRY_KEYS else item for key, item in value.items()}
        if isinstance(value, list):
            return [moved(item) for item in value]
        path = paths.get(value) if isinstance(value, str) else None
        return value if path is None else path if "/" in path else f"./{path}"

    def section(keys: dict[str, Any]) -> dict[str, Any]:
        return keys | {key: [moved(item) for item in values.listed(keys[key])] for key in PATH_KEYS if key in keys}

    config = section(experiment.config.values)
    return config | {"grids": [section(grid or {}) for grid in config.get("grids", [])]}
