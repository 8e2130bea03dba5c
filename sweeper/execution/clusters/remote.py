"""A Dask scheduler that is already running."""

from collections.abc import Iterator
from contextlib import contextmanager

from distributed import Client, Security

from sweeper.execution.clusters.dask_pool import DaskPool, quiet_dask
from sweeper.experiment.cluster import Cluster
from sweeper.inputs.errors import SweepError


class _Client(Client):
    def __del__(self) -> None:
        """Dask would close one that failed to connect on its stopped loop: a long wait, and then a traceback."""


@contextmanager
def remote_pool(cluster: Cluster) -> Iterator[DaskPool]:
    with quiet_dask():
        security = _security(cluster.tls)
        connect: type[Client] = _Client
        try:
            client = connect(cluster.address, security=security, timeout=cluster.timeout, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            cause = " ".join(str(error.__cause__ or error).split())
            cause = "TLS needs a certificate" if "ssl_context" in cause else cause
            waited = f" within {cluster.timeout:g} s" * ("Timed out" in str(error))
            raise SweepError(
                f"cannot reach the scheduler at {cluster.address}{waited} ({cause}); "
                "check cluster.address and cluster.tls, and that `dask scheduler` is running"
            ) from None
        try:
            yield DaskPool(client, cluster.timeout)
        finally:
            client.close()


def _security(tls: dict[str, str]) -> Security | None:
    if not tls:
        return None  # Dask's own configuration applies.
    return Security(
        tls_ca_file=tls["ca_file"],
        tls_client_cert=tls["cert"],
        tls_client_key=tls.get("key"),
        require_encryption=True,
    )
