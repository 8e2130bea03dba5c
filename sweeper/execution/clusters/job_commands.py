"""The commands of a batch system that submit a job, ask about it and cancel it.

dask-jobqueue never asks, and keeps only a job's number, which on another cluster means another job or none.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass

from sweeper.inputs.errors import SweepError

SUBMITS = {"slurm": "sbatch", "pbs": "qsub"}
_QUERIES = {"slurm": ("squeue", "--noheader", "--format=%T (%r)", "--jobs"), "pbs": ("qstat", "-f")}
CANCELS = {"slurm": "scancel", "pbs": "qdel"}
# Not just the first number, since some sites print a banner. With --parsable the job has a line to itself.
_SLURM_JOB = re.compile(
    r"(?:Submitted batch job |^(?=\d+(?:;\S+)?\s*$))(\d+)(?:(?: on cluster |;)(\S+))?", re.MULTILINE
)
_PBS_JOB = re.compile(r"^(\d+(?:\[\])?)(\.\S+)?\s*$", re.MULTILINE)
_PBS_SERVER = re.compile(r"^#PBS\b.*\s-q\s*\S*@([\w.:-]+)", re.MULTILINE)
_GONE = re.compile(
    r"invalid job id|unknown job id|job has finished|already completing or completed|job_state = [CF]\b", re.IGNORECASE
)
_SLURM_ENDS = ("BOOT_FAIL", "CANCELLED", "COMPLET", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "TIMEOUT")
_PBS_STATES = {"Q": "queued", "H": "held", "W": "waiting", "R": "running"}
_UNKNOWN = "in an unknown state"
_ANSWER_SECONDS = 20
# A user's defaults for these commands are filters, which would hide our jobs.
_FILTERS = ("SQUEUE_", "SCANCEL_")


class Refused(Exception):
    """The batch system did not take a job. The message is its own."""


@dataclass(eq=False)
class Job:
    kind: str
    id: str  # `7`, or on another cluster `7@NAME` (SLURM) or `7.SERVER@SERVER` (PBS).
    name: str  # Its workers' names start with this.
    seen: float | None = None  # When it last had a worker.

    def state(self) -> str | None:
        """In words that follow "is"; None once the batch system says that the job has left the queue."""
        answer = _run(self.command(*_QUERIES[self.kind]))
        if _GONE.search(answer.stdout + answer.stderr):
            return None
        if answer.returncode:
            return _UNKNOWN
        if self.kind == "pbs":
            state = re.search(r"job_state = (\w)", answer.stdout)
            return _PBS_STATES.get(state[1], _UNKNOWN) if state else _UNKNOWN
        lines = map(str.strip, answer.stdout.splitlines())
        states = [line for line in lines if line and not line.startswith("CLUSTER:")]
        if not states and _complains(answer):
            return _UNKNOWN
        return next((state.removesuffix(" (None)") for state in states if not state.startswith(_SLURM_ENDS)), None)

    def cancel(self) -> bool:
        """False if the job may still be in the queue."""
        answer = _run(self.command(CANCELS[self.kind]))
        return not (answer.returncode or _complains(answer)) or self.state() is None

    def command(self, *words: str) -> list[str]:
        """The words, followed by those that name this job."""
        number, _, cluster = self.id.partition("@")
        return [*words, number, f"--clusters={cluster}"] if self.kind == "slurm" and cluster else [*words, self.id]

    def owns(self, worker: Mapping[str, object]) -> bool:
        return f"{worker['name']}-".startswith(f"{self.name}-")


def submit_job(kind: str, script: str) -> str:
    """Returns the job's id."""
    with tempfile.NamedTemporaryFile(suffix=".sh", buffering=0) as file:
        file.write(os.fsencode(script))
        answer = _run([SUBMITS[kind], file.name], timeout=None)  # Giving up could leave a job that we do not know.
    if answer.returncode:
        raise Refused(" ".join((answer.stderr or answer.stdout).split()))
    if not (jobs := (_SLURM_JOB if kind == "slurm" else _PBS_JOB).findall(answer.stdout)):
        raise SweepError(
            f"{SUBMITS[kind]} named no job in its answer {answer.stdout.strip()!r:.200}; "
            "cancel the job if it is queued, and remove directives such as --quiet"
        )
    number, place = jobs[-1]
    if kind == "slurm":
        return f"{number}@{place}" if place else str(number)
    servers = _PBS_SERVER.findall(script)
    return f"{number}{place}@{servers[-1]}" if servers else str(number)


def _complains(answer: subprocess.CompletedProcess[str]) -> bool:
    """SLURM's commands report some failures with exit status 0."""
    return "error" in answer.stderr.lower()


def _run(command: list[str], timeout: float | None = _ANSWER_SECONDS) -> subprocess.CompletedProcess[str]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_FILTERS)}
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=environment,
            timeout=timeout,
            start_new_session=True,  # A terminal's Ctrl-C must not cut it short.
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))
