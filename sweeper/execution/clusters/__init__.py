"""Where tasks run. Dask is imported here and nowhere else, and only once there is work for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sweeper.execution.clusters.pool import Pool, SerialPool
from sweeper.experiment.cluster import BATCH_KINDS, Cluster

if TYPE_CHECKING:
    from distributed import Client

# The rest of a worker's memory is left to Python itself and to the error of the estimates.
_USABLE = 0.75


def memory_limit(cluster: Cluster, client: "Client | None" = None) -> int:
    """The most memory that a task may be estimated to need."""
    if client is not None:
        from sweeper.execution.clusters.dask_pool import connected_workers

        workers = connected_workers(client)
        if limits := [worker["memory_limit"] / worker["nthreads"] for worker in workers if worker["memory_limit"]]:
            return int(_USABLE * min(limits))
    if cluster.worker_memory:
        return int(_USABLE * cluster.worker_memory)
    from sweeper.execution.clusters.local import share_of_memory

    return int(_USABLE * share_of_memory(1 if cluster.kind == "serial" else cluster.workers))


def worker_count(cluster: Cluster, seconds: float) -> int:
    """How many workers to start for work of this estimated length."""
    if cluster.kind in BATCH_KINDS:
        return cluster.jobs * cluster.cores
    if cluster.kind == "local":
        from sweeper.execution.clusters.local import useful_workers

        return cluster.workers or useful_workers(seconds)
    return 1


@contextmanager
def without_default_client() -> Iterator[None]:
    """Given a default Dask client, xarray asks its scheduler for a lock on each file that it writes."""
    import dask.config

    with dask.config.set(scheduler="synchronous"):
        yield


@contextmanager
def open_pool(cluster: Cluster, seconds: float, client: "Client | None" = None) -> Iterator[Pool]:
    """A pool on the caller's client, which stays open, or else on the configured cluster."""
    if client is not None:
        from sweeper.execution.clusters.dask_pool import DaskPool

        yield DaskPool(client, cluster.timeout)
    elif cluster.kind == "serial":
        yield SerialPool()
    elif cluster.kind == "local":
        from sweeper.execution.clusters.local import local_pool

        with local_pool(cluster, worker_count(cluster, seconds)) as pool:
            yield pool
    elif cluster.kind == "remote":
        from sweeper.execution.clusters.remote import remote_pool

        with remote_pool(cluster) as pool:
            yield pool
    else:
        from sweeper.execution.clusters.batch import batch_pool

        with batch_pool(cluster) as pool:
            yield pool
