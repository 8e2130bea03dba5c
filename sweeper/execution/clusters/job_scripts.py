"""The jobs of a batch system, as dask-jobqueue writes them."""

from pathlib import Path
from typing import Any

from dask_jobqueue.pbs import PBSCluster
from dask_jobqueue.slurm import SLURMCluster

from simcore.errors import InputError
from sweeper.execution.clusters import job_keys
from sweeper.execution.clusters.private import LOOPBACK
from sweeper.experiment.cluster import Cluster

CLUSTERS: dict[str, Any] = {"slurm": SLURMCluster, "pbs": PBSCluster}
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
    keys = job_keys.shared_folder(cluster) / f"{job_keys.PREFIX}RANDOM"
    try:
        return script_for(cluster, "tls://SCHEDULER:PORT", "NAME", keys)
    except (TypeError, ValueError, OSError) as error:
        raise InputError(f"cluster.options: {error}; see dask-jobqueue's options for {cluster.kind}") from None


def script_for(cluster: Cluster, scheduler: str, name: str, keys: Path) -> str:
    options = job_options(cluster)
    options["job_script_prologue"] = [
        *_PROLOGUE,
        *_listed(options.get("job_script_prologue")),
        job_keys.check_line(keys),
        "export PYTHONSAFEPATH=1",  # Or a worker imports from the working folder, which may be one that was received.
    ]
    theirs = _listed(options.get("worker_extra_args"))
    options["worker_extra_args"] = [*_WORKER_ARGUMENTS, *theirs, *job_keys.worker_arguments(keys)]
    return str(CLUSTERS[cluster.kind].job_cls(scheduler, name=name, **options).job_script())


def job_options(cluster: Cluster) -> dict[str, Any]:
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
