"""The temporary TLS keys of a sweep's batch jobs."""

import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dask.config
from distributed import Security

from sweeper.experiment.cluster import Cluster
from sweeper.inputs.errors import SweepError

PREFIX = ".collsweep-keys-"
_CERT, _KEY = "cert.pem", "key.pem"


def shared_folder(cluster: Cluster) -> Path:
    """A folder that the jobs can read. By default the working one, since many sites hide the home from them."""
    folder = cluster.options.get("shared_temp_directory") or dask.config.get(
        f"jobqueue.{cluster.kind}.shared-temp-directory", None
    )
    return Path(os.path.expanduser(os.path.expandvars(str(folder or ".")))).absolute()  # noqa: PTH111 (Path's raises)


@contextmanager
def stored_keys(parent: Path) -> Iterator[Path]:
    """A folder with new keys, which only this user can open."""
    try:
        folder = tempfile.TemporaryDirectory(prefix=PREFIX, dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise SweepError(
            f"cannot write the jobs' keys to {parent} ({error.strerror}); "
            "set cluster.options.shared_temp_directory to a folder that the compute nodes can read"
        ) from None
    with folder:
        keys = Security.temporary().get_tls_config_for_role("worker")
        for name, text in ((_CERT, keys["cert"]), (_KEY, keys["key"])):
            Path(folder.name, name).touch(0o600)
            Path(folder.name, name).write_text(text)
        yield Path(folder.name)


def security_of(folder: Path) -> Security:
    cert, key = str(folder / _CERT), str(folder / _KEY)
    files: dict[str, str] = {}
    for role in ("client", "scheduler", "worker"):
        files |= {f"tls_{role}_cert": cert, f"tls_{role}_key": key}
    return Security(require_encryption=True, tls_ca_file=cert, **files)


def worker_arguments(folder: Path) -> list[str]:
    """Quoted, because dask-jobqueue joins a worker's arguments with spaces."""
    cert, key = (shlex.quote(str(folder / name)) for name in (_CERT, _KEY))
    return ["--protocol", "tls", "--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key]


def check_line(folder: Path) -> str:
    """A line of the job script that says in the job's log why its workers would not start."""
    message = f"collsweep: cannot read the keys in {folder}; set cluster.options.shared_temp_directory"
    return f"[ -r {shlex.quote(str(folder / _KEY))} ] || {{ echo {shlex.quote(message)} >&2; exit 1; }}"
