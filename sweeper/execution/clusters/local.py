"""A Dask cluster of processes on this machine, on loopback and under TLS, since a login node has many users."""

import math
import os
import signal
import sys
import types
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from typing import cast

import dask.config
from dask.system import CPU_COUNT
from distributed import Client, Nanny, Security, SpecCluster
from distributed.system import MEMORY_LIMIT

from sweeper.execution.clusters.dask_pool import DaskPool, quiet_dask
from sweeper.execution.clusters.private import LOOPBACK, PrivateScheduler, private_scratch
from sweeper.execution.interrupts import uninterrupted
from sweeper.experiment.cluster import Cluster
from sweeper.inputs.errors import SweepError

_SECONDS_WORTH_A_WORKER = 0.5
_SETTINGS = {
    # The pool finds the cell that kills workers in fewer deaths than blind retries take.
    "distributed.scheduler.allowed-failures": 0,
    # Dask would give a worker up for good if it happened to be restarting this long after an earlier death.
    "distributed.deploy.lost-worker-timeout": "365d",
    # Results are tiny, so there is nothing to spill, and a paused worker would stay paused.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    # A worker opens an HTTP port even without a dashboard.
    "distributed.worker.http.routes": [],
    "distributed.admin.system-monitor.gil.enabled": False,
    # Trimming after every free makes NumPy fault its temporaries in again and again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


def share_of_memory(workers: int | None) -> int:
    return int(MEMORY_LIMIT // (workers or CPU_COUNT))


def useful_workers(seconds: float) -> int:
    return int(min(CPU_COUNT, max(1, math.ceil(seconds / _SECONDS_WORTH_A_WORKER))))


class _LocalCluster(SpecCluster):
    @property
    def dashboard_link(self) -> str:
        return cast(PrivateScheduler, self.scheduler).dashboard_link


class _LocalPool(DaskPool):
    def why_no_workers(self) -> str:
        return "they do not start; raise cluster.worker_memory, or run with cluster=serial"


@contextmanager
def local_pool(cluster: Cluster, workers: int) -> Iterator[DaskPool]:
    with dask.config.set(_SETTINGS), quiet_dask(), _main_hidden(), _working_folder_off_the_path(), ExitStack() as stack:
        with uninterrupted(), _ctrl_c_blocked():  # Dask cannot close a cluster that has half started.
            stack.enter_context(private_scratch())
            local = stack.enter_context(_start(cluster, workers))
            client = Client(local, set_as_default=False)
            stack.callback(client.close)
        yield _LocalPool(client, cluster.timeout, workers)


def _start(cluster: Cluster, workers: int) -> SpecCluster:
    security = Security.temporary()
    listening = {"host": LOOPBACK, "protocol": "tls://", "security": security, "dashboard_address": f"{LOOPBACK}:0"}
    worker = {
        "nthreads": 1,
        "memory_limit": cluster.worker_memory or share_of_memory(cluster.workers),
        "death_timeout": cluster.timeout,
        "silence_logs": 100,
        "dashboard": False,
    }
    try:
        return _LocalCluster(  # type: ignore[no-untyped-call]
            scheduler={"cls": PrivateScheduler, "options": listening | {"port": 0}},
            workers={number: {"cls": Nanny, "options": listening | worker} for number in range(workers)},
            security=security,
            silence_logs=100,
        )
    except (OSError, RuntimeError) as error:
        raise SweepError(f"cannot start local workers ({error.__cause__ or error}); run with cluster=serial") from None


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """A terminal sends Ctrl-C to the workers too, and each would print a traceback.

    Dask's thread inherits this mask, and so does every worker that it starts or restarts.
    """
    if sys.platform == "win32":  # It has no masks.
        yield
        return
    resource_tracker.ensure_running()  # Starting it lifts the mask.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _working_folder_off_the_path() -> Iterator[None]:
    """A worker starts as `python -c`, which would import a `random.py` from a folder that someone sent."""
    before = os.environ.get("PYTHONSAFEPATH")
    os.environ["PYTHONSAFEPATH"] = before or "1"
    try:
        yield
    finally:
        if not before:
            os.environ.pop("PYTHONSAFEPATH", None)


@contextmanager
def _main_hidden() -> Iterator[None]:
    """A spawned worker runs the main script again, which breaks scripts without a `__main__` guard."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main
