"""Watching and cancelling jobs, under stand-ins that answer as SLURM 22.05 with two clusters does."""

from pathlib import Path

import pytest

import sweeper
from sweeper.execution.clusters.job_commands import Job
from sweeper.inputs.errors import SweepError
from tests.sweeper.helpers import SMALL

pytestmark = pytest.mark.usefixtures("workdir")

JOB = ["cluster.jobs=1", "cluster.cores=1", "cluster.interface=lo", "cluster.timeout=100ms"]
UNKNOWN = "in an unknown state"


def only_for(arguments, script):
    """Any other job is unknown, and so is ours under a user's filter."""
    ours = f'[[ " $* " == *" {arguments} "* && -z $SQUEUE_STATES$SCANCEL_STATE ]]'
    return f"if {ours}; then {script}; else echo 'error: Invalid job id, Unknown Job Id' >&2; exit 1; fi"


@pytest.mark.parametrize(
    ("answer", "arguments"),
    [
        ("Submitted batch job 7 on cluster b", "7 --clusters=b"),
        ("7;b", "7 --clusters=b"),
        ("Welcome to Cluster 3\n--> Checking 2 things...OK\nSubmitted batch job 7", "7"),
    ],
    ids=["--clusters", "--parsable", "banner"],
)
def test_a_slurm_job_is_watched_and_cancelled_where_it_went(commands, monkeypatch, answer, arguments):
    commands(
        sbatch=f"echo '{answer}'",
        squeue=only_for(arguments, "echo 'CLUSTER: b'; echo 'PENDING (Priority)'"),
        scancel=only_for(arguments, "touch cancelled"),
    )
    monkeypatch.setenv("SQUEUE_STATES", "R")
    monkeypatch.setenv("SCANCEL_STATE", "RUNNING")
    with pytest.raises(SweepError, match=r"slurm job 7(@b)? is PENDING \(Priority\)"):
        sweeper.run(SMALL, ["cluster=slurm", *JOB])
    assert Path("cancelled").exists()


def test_a_pbs_job_is_watched_and_deleted_on_its_server(commands):
    commands(
        qsub="echo 7.far.example",
        qstat=only_for("7.far.example@far", "echo '    job_state = Q'"),
        qdel=only_for("7.far.example@far", "touch deleted"),
    )
    with pytest.raises(SweepError, match=r"pbs job 7.far.example@far is queued"):
        sweeper.run(SMALL, ["cluster=pbs", *JOB, "cluster.queue=short@far"])
    assert Path("deleted").exists()


@pytest.mark.parametrize("failures", [1, 2])
def test_a_cancellation_that_fails_is_tried_again_and_then_left_to_the_user(commands, caplog, failures):
    commands(
        sbatch="echo Submitted batch job 7 on cluster b",
        squeue="echo 'squeue: error: Socket timed out' >&2; exit 1",
        scancel=f"echo >>tries; (( $(wc -l <tries) > {failures} ))",
    )
    with pytest.raises(SweepError, match=UNKNOWN):
        sweeper.run(SMALL, ["cluster=slurm", *JOB])
    assert Path("tries").read_text() == "\n\n"
    assert ("Run: scancel 7 --clusters=b" in caplog.text) == (failures == 2)


@pytest.mark.parametrize(
    ("kind", "script", "state"),
    [
        ("pbs", "echo '    job_state = Q'", "queued"),
        ("pbs", r"printf '    Job_Name = caf\xe9\n    job_state = Q\n'", "queued"),
        ("pbs", "echo '    job_state = C'", None),
        ("pbs", "echo 'qstat: Unknown Job Id 7.server' >&2; exit 153", None),
        ("pbs", "echo 'qstat: cannot connect to server' >&2; exit 1", UNKNOWN),
        ("slurm", "echo 'RUNNING (None)'", "RUNNING"),
        ("slurm", "true", None),
        ("slurm", "echo 'CLUSTER: b'", None),
        ("slurm", "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1", None),
        ("slurm", "echo 'slurm_load_jobs error: Unable to contact slurm controller' >&2; exit 1", UNKNOWN),
        ("slurm", "echo 'squeue: error: Problem talking to database' >&2", UNKNOWN),
    ],
)
def test_a_job_is_over_only_if_the_batch_system_says_so(commands, kind, script, state):
    commands(qstat=script, squeue=script)
    assert Job(kind, "7", "job0").state() == state
