"""The script of a batch job, as dask-jobqueue writes it, and the temporary TLS keys that the job reads."""

import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask.config
from dask_jobqueue.pbs import PBSCluster
from dask_jobqueue.slurm import SLURMCluster
from distributed import Security

from simcore.errors import InputError
from sweeper.execution.clusters.server import LOOPBACK
from sweeper.experiment.cluster import Cluster
from sweeper.inputs.errors import SweepError

_JOBS = {"slurm": SLURMCluster.job_cls, "pbs": PBSCluster.job_cls}
_KEYS_PREFIX = ".collsweep-keys-"
_PROLOGUE = [
    # The same as local workers get.
    "export DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE=False DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED=False",
    "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]' DASK_DISTRIBUTED__WORKER__USE_FILE_LOCKING=False",
    "export MALLOC_TRIM_THRESHOLD_=67108864 MALLOC_MMAP_THRESHOLD_=33554432",
    # Dask imports from its scratch folder, so that must be this user's alone.
    "collsweep_scratch=$(mktemp -d || mktemp -d /tmp/collsweep-XXXXXXXX) || exit 1",
    "trap 'rm -rf \"$collsweep_scratch\"' EXIT",
    'export DASK_TEMPORARY_DIRECTORY="$collsweep_scratch"',
]
# A worker opens an HTTP port even without a dashboard.
_WORKER_ARGUMENTS = ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
_NOT_FOR_JOBS = ("scheduler_options", "shared_temp_directory", "security", "protocol")


def job_script(cluster: Cluster) -> str:
    """The script that each job would run, for a dry run."""
    try:
        return script_for(cluster, "tls://SCHEDULER:PORT", "NAME", _shared_folder(cluster) / f"{_KEYS_PREFIX}RANDOM")
    except (TypeError, ValueError, OSError) as error:
        raise InputError(f"cluster.options: {error}; see dask-jobqueue's options for {cluster.kind}") from None


def script_for(cluster: Cluster, scheduler: str, name: str, keys: Path) -> str:
    # Quoted, because dask-jobqueue joins a worker's arguments with spaces.
    cert, key = (shlex.quote(str(keys / file)) for file in ("cert.pem", "key.pem"))
    unreadable = shlex.quote(f"collsweep: cannot read the keys in {keys}; set cluster.options.shared_temp_directory")
    options = _job_options(cluster)
    options["job_script_prologue"] = [
        *_PROLOGUE,
        *_listed(options.get("job_script_prologue")),
        f"[ -r {key} ] || {{ echo {unreadable} >&2; exit 1; }}",
        "export PYTHONSAFEPATH=1",  # Or a worker imports from the working folder, which may be one that was received.
    ]
    tls = ["--protocol", "tls", "--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key]
    options["worker_extra_args"] = [*_WORKER_ARGUMENTS, *_listed(options.get("worker_extra_args")), *tls]
    return str(_JOBS[cluster.kind](scheduler, name=name, **options).job_script())


def scheduler_options(cluster: Cluster) -> dict[str, Any]:
    """As in dask-jobqueue, the scheduler listens on the workers' interface unless it is given another."""
    options = {"dashboard_address": f"{LOOPBACK}:0", **(cluster.options.get("scheduler_options") or {})}
    if "host" not in options:
        configured = dask.config.get(f"jobqueue.{cluster.kind}.interface", None)
        options.setdefault("interface", _job_options(cluster).get("interface") or configured)
    return options | {"protocol": "tls://"}


@contextmanager
def stored_keys(cluster: Cluster, security: Security) -> Iterator[Path]:
    """A folder with the keys, which only this user can open."""
    parent = _shared_folder(cluster)
    try:
        folder = tempfile.TemporaryDirectory(prefix=_KEYS_PREFIX, dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise SweepError(
            f"cannot write the jobs' keys to {parent} ({error.strerror}); "
            "set cluster.options.shared_temp_directory to a folder that the compute nodes can read"
        ) from None
    with folder:
        for name in ("cert", "key"):
            Path(folder.name, f"{name}.pem").touch(0o600)
            Path(folder.name, f"{name}.pem").write_text(security.get_tls_config_for_role("worker")[name])
        yield Path(folder.name)


def _shared_folder(cluster: Cluster) -> Path:
    """A folder that the jobs can read. By default the working one, since many sites hide the home from them."""
    folder = cluster.options.get("shared_temp_directory") or dask.config.get(
        f"jobqueue.{cluster.kind}.shared-temp-directory", None
    )
    return Path(os.path.expanduser(os.path.expandvars(str(folder or ".")))).absolute()  # noqa: PTH111 (Path's raises)


def _job_options(cluster: Cluster) -> dict[str, Any]:
    options = {
        "cores": cluster.cores,
        "processes": cluster.cores,  # One thread each: the engine holds the interpreter's lock too often for more.
        "memory": f"{cluster.cores * (cluster.worker_memory or 0)} B",
        "walltime": cluster.walltime,
        "queue": cluster.queue,
        "account": cluster.account,
        "interface": cluster.interface,
        "job_name": "collsweep",
    }
    options = {key: value for key, value in options.items() if value is not None} | cluster.options
    return {key: value for key, value in options.items() if key not in _NOT_FOR_JOBS}


def _listed(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value] if value else []
