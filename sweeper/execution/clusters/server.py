"""The process that holds the scheduler of a local or batch cluster, and the nannies of local workers.

Started in the caller's process, they would change its environment, `sys.path` and Dask settings, fill its log, and run
its main script again in each worker. Dask's `SubprocessCluster` passes its options on the command line, where other
users could read the keys, and its processes outlive a client that is killed.
"""

import asyncio
import gc
import json
import logging
import multiprocessing
import os
import pickle
import secrets
import signal
import sys
from typing import Any, TextIO

import dask.config
from distributed import Nanny, Scheduler
from distributed.utils import format_dashboard_link
from tornado import routing, web

LOOPBACK = "127.0.0.1"
_SETTINGS = {
    # Results are tiny, so there is nothing to spill, and a paused worker would stay paused.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    "distributed.worker.use-file-locking": False,
    # A worker opens an HTTP port even without a dashboard.
    "distributed.worker.http.routes": [],
    "distributed.admin.system-monitor.gil.enabled": False,
    # Trimming after every free makes NumPy fault its temporaries in again and again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


def main() -> None:
    """Reads its options from standard input, and answers with a line of JSON. Any further input, or none, ends it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Workers inherit this. Only the client acts on Ctrl-C.
    logging.disable()
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # For what users' algorithms print.
    with dask.config.set(_SETTINGS):
        asyncio.run(_serve(answer, *pickle.load(sys.stdin.buffer)))


async def _serve(answer: TextIO, scheduler: dict[str, Any], workers: list[dict[str, Any]]) -> None:
    async def start() -> None:
        with answer:
            try:
                facts = await _start(scheduler, workers)
            except Exception as error:
                facts = {"error": str(error.__cause__ or error)}
            print("", json.dumps(facts), sep="\n", file=answer)

    starting = asyncio.create_task(start())
    await asyncio.to_thread(sys.stdin.buffer.read, 1)
    starting.cancel()
    # Workers hold nothing of value, and an orderly stop would wait for their tasks.
    for worker in multiprocessing.active_children():
        worker.kill()
        worker.join()
    os._exit(0)


async def _start(options: dict[str, Any], workers: list[dict[str, Any]]) -> dict[str, str]:
    # A browser cannot show the cluster's certificate, so the dashboard answers only below a secret path.
    secret = secrets.token_urlsafe(24)
    scheduler = Scheduler(**{"dashboard": True, **options, "http_prefix": f"/{secret}"})
    gc.freeze()
    gc.enable()  # `start.py` turns it off for the imports, which end with the dashboard's.
    # Dask's prefix alone is no secret: `/` redirects to it, and `/sitemap.json` lists it.
    http = scheduler.services["dashboard"]
    http.request_callback = routing.RuleRouter(
        [(routing.PathMatches(f"/{secret}/.*"), http.request_callback), (routing.AnyMatches(), web.Application())]
    )
    await scheduler
    await asyncio.gather(*(Nanny(scheduler.address, **worker) for worker in workers))
    link = format_dashboard_link(LOOPBACK if http.address == LOOPBACK else scheduler.ip, http.port)
    return {
        "address": scheduler.address,
        "contact_address": scheduler.contact_address or scheduler.address,
        "dashboard": f"{link.removesuffix('status').rstrip('/')}/{secret}/status",
    }
