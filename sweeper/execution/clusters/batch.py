"""Workers in the jobs of a batch system."""

import itertools
import logging
import math
import shlex
import shutil
import time
from pathlib import Path

from distributed import Client

from sweeper.execution.clusters.job_commands import CANCELS, SUBMITS, Job, Refused, submit_job
from sweeper.execution.clusters.job_scripts import job_script, script_for
from sweeper.execution.clusters.workers import Connected, Workers
from sweeper.execution.interrupts import uninterrupted
from sweeper.experiment.cluster import Cluster
from sweeper.inputs.errors import SweepError
from sweeper.inputs.wording import count

log = logging.getLogger(__name__)

# A job without workers for this long has ended; a nanny restarts a dead worker sooner.
_GONE_SECONDS = 5.0
# The batch system is asked about jobs that have no worker yet at growing intervals, since it serves many users.
_ASK_SECONDS = (2.0, 30.0)
_MOST_FALSE_STARTS = 3


def check_submittable(cluster: Cluster) -> None:
    job_script(cluster)
    if not shutil.which(submit := SUBMITS[cluster.kind]):
        raise SweepError(f"there is no {submit} on the PATH; run collsweep on a login node, or use cluster=local")


class BatchWorkers(Workers):
    """Keeps as many jobs as the unfinished tasks can use. dask-jobqueue only writes their scripts.

    Its `adapt` never replaces a job of several workers that has ended. Its `scale` only logs a job that is refused,
    and the cluster then fails to close.
    """

    def __init__(self, client: Client, cluster: Cluster, scheduler: str, dashboard: str, keys: Path) -> None:
        self._cluster, self._scheduler, self._keys = cluster, scheduler, keys
        self._jobs: list[Job] = []
        self._uncancelled: list[Job] = []
        self._numbers = itertools.count()
        self._most = cluster.jobs
        self._false_starts = 0  # Jobs in a row that ended before any of their workers came.
        self._ask_seconds = _ASK_SECONDS[0]
        self._asked = time.monotonic()
        super().__init__(client, cluster.timeout, cluster.jobs * cluster.cores, dashboard)

    def adapt(self, unfinished: int, workers: Connected) -> None:
        now = time.monotonic()
        for job in self._jobs:
            if any(map(job.owns, workers)):
                if job.seen is None:
                    self._false_starts = 0
                job.seen = now
        self._cancel([job for job in self._jobs if job.seen is not None and now - job.seen > _GONE_SECONDS])
        self._cancel(self._never_started(bool(workers)))
        wanted = min(self._most, math.ceil(unfinished / self._cluster.cores))
        if len(self._jobs) > wanted:
            self._cancel(self._idle(workers)[: len(self._jobs) - wanted])
        while len(self._jobs) < min(wanted, self._most):
            self._submit()

    def why_no_workers(self) -> str:
        job = self._jobs[0]
        return (
            f"{job.kind} job {job.id} is {job.state() or 'over'}; if it waits, "
            "allow more time or ask for less, and if it runs, check its log and cluster.interface"
        )

    @uninterrupted()
    def close(self) -> None:
        self._cancel(list(self._jobs))
        for job in self._uncancelled:
            if not job.cancel():
                command = shlex.join(job.command(CANCELS[job.kind]))
                log.warning("Job %s could not be cancelled, and may still be queued. Run: %s", job.id, command)

    def _never_started(self, any_workers: bool) -> list[Job]:
        """The jobs that have left the queue without ever having had a worker."""
        waiting = [job for job in self._jobs if job.seen is None]
        if not waiting or time.monotonic() - self._asked < self._ask_seconds:
            return []
        gone = [job for job in waiting if job.state() is None]
        self._asked = time.monotonic()
        self._ask_seconds = min(self._ask_seconds * (1 if gone and not any_workers else 1.5), _ASK_SECONDS[1])
        self._false_starts += len(gone)
        if gone and self._false_starts >= _MOST_FALSE_STARTS and not any_workers:
            raise SweepError(
                f"{self._false_starts} {self._cluster.kind} jobs in a row ended before a worker started; "
                f"see the log of job {gone[-1].id}, and the job script in a dry run"
            )
        return gone

    def _idle(self, workers: Connected) -> list[Job]:
        """The jobs that can go without loss, those still in the queue first."""
        busy = {address for address, keys in self.client.processing().items() if keys}
        idle = [job for job in self._jobs if not any(worker["address"] in busy for worker in filter(job.owns, workers))]
        return sorted(idle, key=lambda job: job.seen is not None)

    def _submit(self) -> None:
        kind, name = self._cluster.kind, f"job{next(self._numbers)}"
        script = script_for(self._cluster, self._scheduler, name, self._keys)
        try:
            with uninterrupted():  # A job whose number we do not have yet could not be cancelled.
                self._jobs.append(Job(kind, submit_job(kind, script), name))
        except Refused as cause:
            if not self._jobs:
                raise SweepError(f"{kind} refused the job: {cause}; check its script in a dry run") from None
            self._most = len(self._jobs)
            log.warning("Going on with %s, because %s refused another: %s", count(self._most, "job"), kind, cause)

    @uninterrupted()
    def _cancel(self, jobs: list[Job]) -> None:
        for job in jobs:
            self._jobs.remove(job)
            if not job.cancel():
                self._uncancelled.append(job)
