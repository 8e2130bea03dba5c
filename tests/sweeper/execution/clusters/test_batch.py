"""A real one-node SLURM that the tests start themselves, and stand-ins for the commands of PBS."""

from pathlib import Path

import pytest

import sweeper
from sweeper.inputs.errors import SweepError
from tests.sweeper.helpers import SMALL
from tests.sweeper.processes import PATIENCE, PBS, wait_for
from tests.sweeper.slurm import answer, needs_slurm, queued, started_slurm

pytestmark = pytest.mark.usefixtures("workdir")

JOB = ["cluster.jobs=1", "cluster.cores=2", "cluster.worker_memory=1GiB", "cluster.interface=lo"]


@pytest.fixture(scope="module")
def slurm():
    with started_slurm(nodes=1, cores=2):
        yield


@needs_slurm
@pytest.mark.usefixtures("slurm")
def test_a_sweep_outlives_its_job_and_gives_the_values_of_a_local_run(watched):
    client = watched.start_and_hold("cluster=slurm", *JOB)
    [first] = queued()
    answer("scancel", first)  # The same signals as at the end of the walltime.
    wait_for(lambda: first not in queued())
    watched.release()
    assert client.wait(PATIENCE) == 0, client.output()
    assert "Traceback" not in client.output()
    watched.assert_undisturbed()
    assert len(list(Path().glob("slurm-*.out"))) >= 2
    wait_for(lambda: not queued())


@needs_slurm
@pytest.mark.usefixtures("slurm")
@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["cluster.queue=nowhere"], r"slurm refused the job: .*[Ii]nvalid partition"),
        (["cluster.worker_memory=1TiB"], r"slurm refused the job: .*[Mm]emory"),
        (["cluster.options.python=/bin/false"], r"3 slurm jobs in a row ended before a worker started; see the log of"),
        (
            ["cluster.options.job_extra_directives=[--hold]", "cluster.timeout=1s"],
            r"no worker came within 1 s .* slurm job \d+ is PENDING \(JobHeld",
        ),
    ],
    ids=["partition", "memory", "broken", "held"],
)
def test_jobs_that_bring_no_workers(overrides, message):
    with pytest.raises(SweepError, match=message) as error:
        sweeper.run(SMALL, ["cluster=slurm", *JOB, *overrides])
    assert "\n" not in str(error.value)
    wait_for(lambda: not queued())


def test_pbs_runs_the_job_script_under_tls_and_deletes_the_job(watched, commands):
    commands(**PBS)
    secure = "cluster.options={security:true,shared_temp_directory:.}"
    client = watched.start("cluster=pbs", *JOB, "cluster.cores=1", secure)
    assert client.wait(PATIENCE) == 0, client.output()
    watched.assert_undisturbed()
    assert "#PBS -l select=1:ncpus=1" in Path("job.sh").read_text()
    assert " tls://127.0.0.1:" in Path("job.sh").read_text()
    assert Path("deleted").exists()


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_during_a_submission_deletes_that_job(commands):
    commands(qsub="kill -INT $PPID; sleep 0.5; echo 7.server", qdel='echo "$1" >>deleted')
    with pytest.raises(KeyboardInterrupt):
        sweeper.run(SMALL, ["cluster=pbs", *JOB])
    assert Path("deleted").read_text().split()[0] == "7"


def test_the_dashboards_link_is_where_it_listens(commands, caplog):
    commands(qsub="echo no >&2; exit 1")
    with caplog.at_level("INFO", "sweeper"), pytest.raises(SweepError, match="pbs refused the job: no"):
        sweeper.run(SMALL, ["cluster=pbs", "cluster.options={scheduler_options:{host:127.0.0.2}}"])
    assert "Dashboard: http://127.0.0.1:" in caplog.text


def test_a_machine_without_the_batch_system(workdir, monkeypatch):
    monkeypatch.setenv("PATH", str(workdir))
    with pytest.raises(SweepError, match="there is no sbatch on the PATH; run collsweep on a login node"):
        sweeper.run(SMALL, ["cluster=slurm", *JOB])
