"""Keeps a machine's other users out of the Dask clusters that collsweep starts. TLS guards the ports that run code."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask.config
from distributed import Scheduler
from distributed.utils import format_dashboard_link
from tornado import routing, web

LOOPBACK = "127.0.0.1"


class PrivateScheduler(Scheduler):
    """Answers HTTP only below a secret path, since a browser cannot show the cluster's certificate."""

    def __init__(self, **options: Any) -> None:
        self._secret = secrets.token_urlsafe(24)
        super().__init__(**{"dashboard": True, **options, "http_prefix": f"/{self._secret}"})

    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        super().start_http_server(*arguments, **options)  # type: ignore[no-untyped-call]
        # Dask's prefix alone is no secret: `/` redirects to it, and `/sitemap.json` lists it.
        self.http_server.request_callback = routing.RuleRouter(
            [
                routing.Rule(routing.PathMatches(f"/{self._secret}/.*"), self.http_application),
                routing.Rule(routing.AnyMatches(), web.Application()),
            ]
        )

    @property
    def dashboard_link(self) -> str:
        server: Any = self.http_server
        link: str = format_dashboard_link(LOOPBACK if server.address == LOOPBACK else self.ip, server.port)
        return f"{link.removesuffix('status').rstrip('/')}/{self._secret}/status"


@contextmanager
def private_scratch() -> Iterator[None]:
    """Dask imports from its scratch folder, which by default any user can create in /tmp and fill."""
    with (
        tempfile.TemporaryDirectory(prefix="collsweep-", ignore_cleanup_errors=True) as folder,
        dask.config.set({"temporary-directory": folder, "distributed.worker.use-file-locking": False}),
    ):
        yield
