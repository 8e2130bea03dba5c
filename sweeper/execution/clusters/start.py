"""Starts the configured cluster, or connects to it. Ours use TLS and loopback, since a login node has many users."""

import json
import math
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from dask.system import CPU_COUNT
from distributed import Client, Security
from distributed.system import MEMORY_LIMIT

from sweeper.execution.clusters.server import LOOPBACK
from sweeper.execution.clusters.workers import Workers, connected_workers
from sweeper.execution.interrupts import uninterrupted
from sweeper.experiment.cluster import BATCH_KINDS, Cluster
from sweeper.inputs.errors import SweepError

# The rest of a worker's memory is left to Python itself and to the error of the estimates.
_USABLE = 0.75
_SECONDS_WORTH_A_WORKER = 0.5
# The server turns garbage collection on again after its imports, which it would slow by 0.1 s.
_SERVER = f"import gc, sys; gc.disable(); sys.path[:] = sys.argv[1:]; from {__package__}.server import main; main()"
# The tracker removes the semaphores of the workers that the server kills, and would warn that it had to.
_NO_TRACKER_WARNING = "-Wignore:resource_tracker"


def memory_limit(cluster: Cluster, client: Client | None = None) -> int:
    """The most memory that a task may be estimated to need."""
    workers = connected_workers(client) if client else []
    limits = [worker["memory_limit"] / worker["nthreads"] for worker in workers if worker["memory_limit"]]
    return int(_USABLE * min(limits, default=_worker_memory(cluster)))


def _worker_memory(cluster: Cluster) -> int:
    return cluster.worker_memory or MEMORY_LIMIT // (1 if cluster.kind == "serial" else cluster.workers or CPU_COUNT)


def worker_count(cluster: Cluster, seconds: float) -> int:
    """How many workers to start for work of this estimated length."""
    if cluster.kind == "local":
        return cluster.workers or min(CPU_COUNT, max(1, math.ceil(seconds / _SECONDS_WORTH_A_WORKER)))
    return cluster.jobs * cluster.cores if cluster.kind in BATCH_KINDS else 1


@contextmanager
def open_workers(cluster: Cluster, seconds: float, client: Client | None = None) -> Iterator[Workers]:
    """The workers of the caller's client, which stays open, or else the cluster's, for this many seconds of work."""
    with ExitStack() as stack:
        if client is not None:
            yield Workers(client, cluster.timeout)
        elif cluster.kind == "remote":
            yield Workers(stack.enter_context(closing(_connect(cluster))), cluster.timeout)
        elif cluster.kind == "local":
            yield _local(stack, cluster, worker_count(cluster, seconds))
        else:
            yield _batch(stack, cluster)


def _local(stack: ExitStack, cluster: Cluster, count: int) -> Workers:
    security = Security.temporary()
    listening = {"host": LOOPBACK, "protocol": "tls://", "security": security, "dashboard_address": f"{LOOPBACK}:0"}
    worker = listening | {"nthreads": 1, "memory_limit": _worker_memory(cluster), "death_timeout": cluster.timeout}
    workers = [worker | {"name": number, "silence_logs": 100, "dashboard": False} for number in range(count)]
    failure = "cannot start local workers ({}); run with cluster=serial"
    # Dask's retry would run a task that kills workers again unchanged. `Workers.run` finds its cell in fewer deaths.
    client, facts = _serve(stack, listening | {"allowed_failures": 0}, workers, failure)
    advice = "they do not start; raise cluster.worker_memory, or run with cluster=serial"
    return Workers(client, cluster.timeout, count, facts["dashboard"], advice)


def _batch(stack: ExitStack, cluster: Cluster) -> Workers:
    from sweeper.execution.clusters import batch, job_scripts  # Importing dask-jobqueue writes into ~/.config.

    batch.check_submittable(cluster)
    security = Security.temporary()
    keys = stack.enter_context(job_scripts.stored_keys(cluster, security))
    # With one failure allowed, Dask runs the tasks of a job that reached its walltime again.
    options = {"allowed_failures": 1} | job_scripts.scheduler_options(cluster) | {"security": security}
    failure = "cannot start the scheduler ({}); check cluster.interface and cluster.options"
    client, facts = _serve(stack, options, [], failure)
    workers = batch.BatchWorkers(client, cluster, facts["contact_address"], facts["dashboard"], keys)
    return stack.enter_context(closing(workers))


def _serve(
    stack: ExitStack, scheduler: dict[str, Any], workers: list[dict[str, Any]], failure: str
) -> tuple[Client, dict[str, str]]:
    """Runs `server.py` until the stack closes, or this process dies. Gives a client and the server's answer."""
    # Nothing is imported from the working folder, which may be one that someone sent, unless collsweep itself is there.
    home = str(Path(__file__).parents[3])
    path = [entry for entry in (sys.path if home in sys.path else [home, *sys.path]) if entry]
    try:
        with uninterrupted():
            # Dask imports from its scratch folder, which by default any user can create in /tmp and fill.
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="collsweep-", ignore_cleanup_errors=True))
            variables = {"PYTHONSAFEPATH": "1", "PYTHONUNBUFFERED": "1", "DASK_TEMPORARY_DIRECTORY": scratch}
            server = subprocess.Popen(
                [sys.executable, _NO_TRACKER_WARNING, "-c", _SERVER, *path],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | variables,
                start_new_session=True,  # A terminal's Ctrl-C would make each process print a traceback.
            )
            stack.callback(uninterrupted()(server.communicate), b"\n")
            assert server.stdin and server.stdout
            server.stdin.write(pickle.dumps((scheduler, workers)))
        answer = server.stdout.read()
        facts = {"error": "their process ended at once"}
        with suppress(ValueError, IndexError):
            facts = json.loads(answer.splitlines()[-1])
        if "error" in facts:
            raise OSError(facts["error"])
        return stack.enter_context(closing(_Client(facts["address"], scheduler["security"]))), facts
    except OSError as error:
        raise SweepError(failure.format(error)) from None


class _Client(Client):
    """Closes at once if it cannot connect. Left to the garbage collector, that takes long and ends in a traceback."""

    def __init__(self, address: str | None, security: Security | None, **options: Any) -> None:
        try:
            super().__init__(address, security=security, set_as_default=False, **options)  # type: ignore[no-untyped-call]
        except BaseException:
            self.close()  # type: ignore[no-untyped-call]
            raise


def _connect(cluster: Cluster) -> Client:
    security = None  # Dask's own configuration applies.
    if tls := cluster.tls:
        files = {"tls_ca_file": tls["ca_file"], "tls_client_cert": tls["cert"], "tls_client_key": tls.get("key")}
        security = Security(require_encryption=True, **files)
    try:
        return _Client(cluster.address, security, timeout=cluster.timeout)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = " ".join(str(error.__cause__ or error).split())
        cause = "TLS needs a certificate" if "ssl_context" in cause else cause
        waited = f" within {cluster.timeout:g} s" if "Timed out" in str(error) else ""
        raise SweepError(
            f"cannot reach the scheduler at {cluster.address}{waited} ({cause}); "
            "check cluster.address and cluster.tls, and that `dask scheduler` is running"
        ) from None
