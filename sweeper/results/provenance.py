"""All that is needed to repeat a result: the root attributes of `timings.nc`, and `config.yaml`.

netCDF attributes hold only text and numbers, so the rest is JSON.
"""

import base64
import hashlib
import json
import os
import platform
import zlib
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from simcore.errors import InputError
from simcore.traces import TraceFile
from simcore.traces.files import MAX_BYTES as MAX_TRACE_BYTES
from sweeper.execution.fingerprint import core_fingerprint
from sweeper.experiment.algorithms.capture import CAPTURED_FILE
from sweeper.experiment.experiment import PATH_KEYS, Config, Experiment
from sweeper.experiment.files import CONF, Files
from sweeper.experiment.received import CONFIG, HEADER
from sweeper.experiment.workloads import TraceWorkload
from sweeper.inputs import values
from sweeper.inputs.placement import BLOCK, Placement
from sweeper.inputs.yaml_file import format_mapping, parse_mapping

FORMAT_VERSION = 1
_PACKAGES = ("collsweep", "numpy", "xarray", "dask", "distributed", "hydra-core")
# The keys that hold paths, in an entry of `platforms`, `algorithms` or `workloads`.
_ENTRY_KEYS = ("defaults", "file", "table", "trace", "profile", "hostfile", "selectors")


def provenance(experiment: Experiment) -> dict[str, Any]:
    files = experiment.config.files
    placements = {Placement.parse(text) for grid in experiment.grids for text in grid.axes["placement"]}
    traces = [workload for workload in experiment.workloads.values() if isinstance(workload, TraceWorkload)]
    return {
        "format_version": FORMAT_VERSION,
        "name": experiment.name,
        "accuracy": experiment.accuracy,
        "config": format_mapping(experiment.config.values),
        "defaults_order": "hydra",
        "files": json.dumps({name: data.decode(errors="surrogateescape") for name, data in files.contents.items()}),
        "traces": json.dumps({trace.name: _digests(trace) for trace in traces}),
        "trace_files": json.dumps({name: list(map(_packed, trace)) for name, trace in files.traces.items()}),
        "seeds": json.dumps(sorted(placement.seed for placement in placements if placement.seed is not None)),
        "fits": json.dumps(
            {name: source.fit.document() for name, source in experiment.platforms.items() if source.fit}
        ),
        "versions": json.dumps(versions()),
        "core_fingerprint": core_fingerprint(),
    }


def inputs_digest(experiment: Experiment) -> str:
    """Changes whenever the result would, but not with the cluster that runs it."""
    config = experiment.config
    keys = format_mapping({key: value for key, value in config.values.items() if key != "cluster"})
    traces = (file.content for trace in config.files.traces.values() for file in trace)
    digest = hashlib.sha256((core_fingerprint() + keys).encode())
    for content in (*config.files.contents.values(), *traces):
        digest.update(hashlib.sha256(content).digest())
    return digest.hexdigest()


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def stored_config(attrs: Mapping[Any, Any], source: str, trust_code: bool) -> Config:
    """The config and its files, from the attributes alone."""
    try:
        contents = {name: text.encode(errors="surrogateescape") for name, text in json.loads(attrs["files"]).items()}
        traces = {name: _unpacked(packed) for name, packed in json.loads(attrs["trace_files"]).items()}
        text = attrs["config"]
    except (KeyError, ValueError, TypeError, AttributeError, zlib.error) as error:
        raise InputError(f"the record of how {source} was made is damaged ({error!r}); run the sweep again") from None
    keys = parse_mapping(text, source)
    if "defaults_order" not in attrs:
        keys["workloads"] = list(map(_unplaced, values.listed(keys.get("workloads"))))
        contents = {name: _with_self_last(name, content) for name, content in contents.items()}
    return Config(keys, source, Files(contents=contents, traces=traces, trusted=trust_code))


def _unplaced(workload: Any) -> dict[str, Any]:
    """In a result of release 0.1, the experiment's `placement` is not for traces."""
    keys = workload if isinstance(workload, dict) else {"trace": workload}
    return keys if keys.get("hostfile") else keys | {"placement": BLOCK}


def _with_self_last(name: str, content: bytes) -> bytes:
    """In a result of release 0.1, a platform overrides its `defaults` wherever `_self_` stands."""
    if b"_self_" in content.replace(b"\0", b""):  # Also in UTF-16.
        with suppress(InputError):  # It is no YAML file.
            keys = parse_mapping(content, name)
            if "_self_" in (defaults := values.listed(keys.get("defaults")))[:-1]:
                return format_mapping(keys | {"defaults": [item for item in defaults if item != "_self_"]}).encode()
    return content


def _digests(workload: TraceWorkload) -> dict[str, str]:
    """Digests of what the trace does, and of its files' bytes in the order of the ranks."""
    content = hashlib.sha256()
    for file in workload.files:
        content.update(file.content)
    return {"file": workload.file, "actions": workload.trace.digest, "sha256": content.hexdigest()}


def _packed(file: TraceFile) -> tuple[str, str]:
    return Path(file.name).name, base64.b64encode(zlib.compress(file.content)).decode()


def _unpacked(trace: list[tuple[str, str]]) -> list[TraceFile]:
    files, room = [], MAX_TRACE_BYTES
    for name, packed in trace:
        inflater = zlib.decompressobj()
        files.append(TraceFile(name, inflater.decompress(base64.b64decode(packed), room + 1)))
        room -= len(files[-1].content)
        if room < 0 or not inflater.eof:
            raise ValueError(f"{name} is cut short, or past the limit of a trace")
    return files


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
