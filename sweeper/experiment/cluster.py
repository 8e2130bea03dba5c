"""The `cluster` section: where the work runs."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from simcore import units
from simcore.errors import InputError
from sweeper.inputs import values
from sweeper.inputs.errors import blamed

BATCH_KINDS = ("slurm", "pbs")
KINDS = ("local", "serial", "remote", *BATCH_KINDS)
TLS_KEYS = ("ca_file", "cert", "key")
MIN_WORKER_MEMORY = 128 << 20
MAX_WORKERS_PER_CORE = 8


def _memory(value: Any) -> int:
    if (nbytes := values.size(value)) < MIN_WORKER_MEMORY:
        raise InputError(f"{value!r} is below the least of {units.format_size(MIN_WORKER_MEMORY)}; write it as 4GiB")
    return nbytes


def _timeout(value: Any) -> float:
    seconds = units.parse_time(values.scalar(value, "a time such as 60s"))
    if seconds <= 0:
        raise InputError(f"{value!r} leaves no time; write it as 60s")
    return seconds


def _walltime(value: Any) -> str:
    if not re.fullmatch(r"(\d+-)?\d+:\d\d:\d\d", str(value)):
        raise InputError(f"{value!r} is not hours:minutes:seconds; write it as '01:30:00'")
    return str(value)


def _tls(value: Any) -> dict[str, str]:
    paths = {key: values.text(path) for key, path in values.mapping(value, TLS_KEYS).items() if path is not None}
    if paths and not {"ca_file", "cert"} <= set(paths):
        raise InputError("TLS needs both ca_file and cert; add the missing one")
    return {key: str(values.path(path)) for key, path in paths.items()}


@dataclass(frozen=True)
class Cluster:
    """Each key with its parser. A kind ignores the keys of the others, so one file can hold the settings of several."""

    kind: Annotated[str, lambda value: values.choice(value, "kind of cluster", KINDS)] = "serial"
    workers: Annotated[int | None, values.whole] = None
    worker_memory: Annotated[int | None, _memory] = None
    timeout: Annotated[float, _timeout] = 60.0
    address: Annotated[str | None, values.text] = None
    tls: Annotated[dict[str, str], _tls] = field(default_factory=dict)
    jobs: Annotated[int, values.whole] = 1
    cores: Annotated[int, values.whole] = 1
    walltime: Annotated[str | None, _walltime] = None
    queue: Annotated[str | None, values.text] = None
    account: Annotated[str | None, values.text] = None
    interface: Annotated[str | None, values.text] = None
    options: Annotated[dict[str, Any], values.mapping] = field(default_factory=dict)


def parse_cluster(section: Any) -> Cluster:
    parsers = {key: hint.__metadata__[0] for key, hint in Cluster.__annotations__.items()}
    parsed = {}
    for key, value in values.mapping(section, parsers).items():
        if value is not None:
            with blamed(key):
                parsed[key] = parsers[key](value)
    cluster = Cluster(**parsed)
    if cluster.kind == "remote" and not cluster.address:
        raise InputError("a remote cluster needs its scheduler's address; add cluster.address=tls://HOST:8786")
    if cluster.kind in BATCH_KINDS and not cluster.worker_memory:
        raise InputError("a batch job must say how much memory it needs; add cluster.worker_memory=2GiB")
    return cluster


def check_machine(cluster: Cluster) -> None:
    """Apart from parsing, because a result's cluster is also read on other machines."""
    cores = os.cpu_count() or 1
    if cluster.kind == "local" and (cluster.workers or 0) > MAX_WORKERS_PER_CORE * cores:
        raise InputError(
            f"workers: {cluster.workers:,} is past the limit of {MAX_WORKERS_PER_CORE} for each of this machine's "
            f"{cores} cores; one for each core is fastest"
        )
    if cluster.kind in BATCH_KINDS:
        _check_encrypted(cluster.options)
    for key, path in cluster.tls.items():
        if cluster.kind == "remote" and not Path(path).is_file():
            raise InputError(f"tls: {key}: there is no file {path}; check the path")


def _check_encrypted(options: dict[str, Any]) -> None:
    with blamed("options: scheduler_options"):
        scheduler = values.mapping(options.get("scheduler_options") or {})
    for section in (options, scheduler):
        for key, allowed in (("security", (None, True)), ("protocol", (None, "tls", "tls://"))):
            if section.get(key) not in allowed:
                raise InputError(f"options: {key}: batch jobs always use TLS with temporary keys; remove this option")
