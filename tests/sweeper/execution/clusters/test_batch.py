"""A real one-node SLURM that the tests start themselves, and stand-ins for the commands of PBS."""

import getpass
import ipaddress
import os
import socket
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

import sweeper
from sweeper.inputs.errors import SweepError
from tests.needs import REQUIRED, needs_program
from tests.sweeper.helpers import SMALL
from tests.sweeper.processes import PATIENCE, PBS, Processes, reserved_port, wait_for

pytestmark = pytest.mark.usefixtures("workdir")
needs_slurm = needs_program("munged", "slurmctld", "slurmd", "sbatch")

JOB = ["cluster.jobs=1", "cluster.cores=2", "cluster.worker_memory=1GiB", "cluster.interface=lo"]
SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}({address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
MailProg=/bin/true
KillWait=1
NodeName={host} NodeAddr={address} CPUs=2 RealMemory=4000
PartitionName=debug Nodes=ALL Default=YES
"""


def answer(*words):
    return subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE).stdout.split()


def queued():
    return answer("squeue", "--noheader", "--format=%i")


@pytest.fixture(scope="module")
def slurm():
    # The daemons listen wherever the machine's name leads.
    address = socket.gethostbyname(socket.gethostname())
    if not ipaddress.ip_address(address).is_loopback:
        (pytest.fail if REQUIRED else pytest.skip)("needs a host name that resolves to loopback")
    with (
        tempfile.TemporaryDirectory() as folder,  # Not pytest's folder, which is too deep for a socket's path.
        pytest.MonkeyPatch.context() as patch,
        reserved_port() as controller,
        reserved_port() as node,
    ):
        home = Path(folder)
        for name in ("state", "spool"):
            (home / name).mkdir()
        values = {"host": socket.gethostname().partition(".")[0], "user": getpass.getuser(), "address": address}
        (home / "slurm.conf").write_text(SLURM_CONF.format(home=home, ports=[controller, node], **values))
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(os.urandom(1024))
        patch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        with closing(Processes(home)) as daemons:
            files = {"key-file": "munge.key", "socket": "munge.sock", "pid-file": "munged.pid", "seed-file": "seed"}
            daemons.start("munged", "-F", "-f", *(f"--{flag}={home / name}" for flag, name in files.items()))
            wait_for((home / "munge.sock").exists)
            daemons.start("slurmctld", "-D")
            daemons.start("slurmd", "-D")
            wait_for(lambda: answer("sinfo", "--noheader", "--format=%T") == ["idle"])
            yield
            answer("scancel", "--partition=debug")
            wait_for(lambda: not queued())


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
