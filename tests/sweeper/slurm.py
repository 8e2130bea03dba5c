"""A real SLURM that the tests start themselves, with all its nodes on this host."""

import getpass
import ipaddress
import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

from tests.needs import REQUIRED, needs_program
from tests.sweeper.processes import PATIENCE, Processes, reserved_port, wait_for

needs_slurm = needs_program("munged", "slurmctld", "slurmd", "sbatch")

SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}({address})
SlurmctldPort={port}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool/%n
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/%n.pid
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
MailProg=/bin/true
KillWait=1
{nodes}
PartitionName=debug Nodes=ALL Default=YES
"""
NODE = "NodeName=node{number} NodeHostname={host} NodeAddr={address} Port={port} CPUs={cores} RealMemory=4000"


def answer(*words):
    return subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE).stdout.split()


def queued():
    return answer("squeue", "--noheader", "--format=%i")


@contextmanager
def started_slurm(nodes, cores):
    # The daemons listen wherever the machine's name leads.
    address = socket.gethostbyname(socket.gethostname())
    if not ipaddress.ip_address(address).is_loopback:
        (pytest.fail if REQUIRED else pytest.skip)("needs a host name that resolves to loopback")
    with (
        tempfile.TemporaryDirectory() as folder,  # Not pytest's folder, which is too deep for a socket's path.
        pytest.MonkeyPatch.context() as patch,
        ExitStack() as reserved,
    ):
        home = Path(folder)
        for name in ("state", "spool"):
            (home / name).mkdir()
        values = {"host": socket.gethostname().partition(".")[0], "user": getpass.getuser(), "address": address}
        controller, *ports = (reserved.enter_context(reserved_port()) for _ in range(nodes + 1))
        lines = "\n".join(NODE.format(number=at, port=port, cores=cores, **values) for at, port in enumerate(ports))
        (home / "slurm.conf").write_text(SLURM_CONF.format(home=home, port=controller, nodes=lines, **values))
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(os.urandom(1024))
        patch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        with closing(Processes(home)) as daemons:
            files = {"key-file": "munge.key", "socket": "munge.sock", "pid-file": "munged.pid", "seed-file": "seed"}
            daemons.start("munged", "-F", "-f", *(f"--{flag}={home / name}" for flag, name in files.items()))
            wait_for((home / "munge.sock").exists)
            daemons.start("slurmctld", "-D")
            for number in range(nodes):
                daemons.start("slurmd", "-D", "-N", f"node{number}")
            wait_for(lambda: answer("sinfo", "--noheader", "--format=%T") == ["idle"])
            yield
            answer("scancel", "--partition=debug")
            wait_for(lambda: not queued())
