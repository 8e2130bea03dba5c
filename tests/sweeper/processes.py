"""Real processes for the tests of clusters and faults, and a sweep that a test can watch and hold."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

import sweeper
from sweeper.cli import main
from sweeper.execution.tasks import CELL
from sweeper.results.reader import read_result
from tests.sweeper.helpers import COLLSWEEP, assert_same_cells, counts, write_experiment

PATIENCE = 120
# A pipeline that logs each call, and whose workers obey the files `hold` and `hog`.
WATCHED = """
import contextlib, os, pathlib, time
HOME = pathlib.Path({home!r})

def watched(comm, call):
    with open(HOME / "calls", "a") as log:
        print(comm.size, call.nbytes, file=log)
    calls = len((HOME / "calls").read_text().splitlines())
    with contextlib.suppress(FileNotFoundError):  # The test removes the file at any moment.
        while calls > int((HOME / "hold").read_text()):
            (HOME / f"held-{{os.getpid()}}").touch()
            time.sleep(0.02)
    hoard = []
    while (HOME / "hog").exists() and (comm.size, call.nbytes) == (2, 8) and len(hoard) < 100:
        hoard.append(b"x" * (20 << 20))
        time.sleep(0.3 if len(hoard) > 20 else 0)
    time.sleep(0.01)
    comm.recv(comm.rank - 1)
    comm.send(comm.rank + 1, call.nbytes)
"""
# Stand-ins that run a job's script on this machine.
PBS = {
    "qsub": 'set -m; cp "$1" job.sh; bash job.sh >job.log 2>&1 & echo $!.server',
    "qstat": "echo '    job_state = R'",
    "qdel": 'kill -- "-$1"; touch deleted',
}


def wait_for(condition):
    """The condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


@contextmanager
def reserved_port():
    """The system gives it to no other test. It refuses connections until a server asks for it by number."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def listening(family):
    """The addresses on which these processes listen, of those that have not ended meanwhile."""
    addresses = []
    for process in family:
        with suppress(psutil.NoSuchProcess):
            addresses += [port.laddr for port in process.net_connections() if port.status == "LISTEN"]
    return addresses


def is_over(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Processes:
    """Starts each in a session of its own, with its output in a file, and ends them all."""

    def __init__(self, folder):
        self._folder = folder
        self._started = []

    def start(self, *words, **options):
        log = self._folder / f"process-{len(self._started)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [*map(str, words)],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
                **options,
            )
        process.output = lambda: " ".join(log.read_text().split())
        self._started.append(process)
        return process

    def scheduler(self, *words):
        """The process and its address."""
        file = self._folder / f"scheduler-{len(self._started)}.json"
        process = self._dask("scheduler", "--port", 0, "--scheduler-file", file, *words)
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        return process, json.loads(file.read_text())["address"]

    def worker(self, address, name, *words, first_on_path=None):
        """Returns once it is connected. It runs in an empty folder."""
        path = os.pathsep.join(str(entry) for entry in (first_on_path, os.environ.get("PYTHONPATH")) if entry)
        options = ["--name", name, "--nthreads", 1, "--no-nanny", *words]
        process = self._dask("worker", address, *options, env=os.environ | {"PYTHONPATH": path})
        wait_for(lambda: "Registered to" in process.output())
        return process

    def _dask(self, command, *words, **options):
        folder = self._folder / f"{command}-{len(self._started)}"
        folder.mkdir()
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        return self.start(sys.executable, "-m", "dask", command, *words, *loopback, cwd=folder, **options)

    def close(self):
        for process in reversed(self._started):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


class WatchedSweep:
    """An experiment in the working folder that names a platform file and a user's algorithm by relative paths."""

    def __init__(self, processes):
        self._processes = processes
        Path("watched.py").write_text(WATCHED.format(home=str(Path.cwd())))
        Path("ours.yaml").write_text("defaults: [fat-tree]\nlatency: 700ns\n")
        algorithm = {"file": "watched.py", "function": "watched", "collective": "bcast"}
        keys = {"platforms": "ours.yaml", "collectives": "bcast", "algorithms": [algorithm], "cluster": "local"}
        write_experiment(**keys, nodes=list(range(2, 26)), sizes=[8, "64KiB"])
        self.undisturbed = sweeper.run("experiment.yaml", ["cluster=serial"], "undisturbed", cache="undisturbed.sqlite")
        self.cells = set(self.calls())
        Path("calls").write_text("")

    def start(self, *words, **options):
        return self._processes.start(*COLLSWEEP, "run", "experiment.yaml", *words, **options)

    def start_and_hold(self, *words, calls=16):
        """Returns the process once it has saved some cells, and its workers wait in the middle of others."""
        Path("hold").write_text(str(calls))
        process = self.start(*words)
        wait_for(lambda: process.poll() is not None or (self.held() and Path("outputs/small/timings.nc").exists()))
        assert process.poll() is None, process.output()
        return process

    def held(self):
        return [int(path.name.removeprefix("held-")) for path in Path().glob("held-*")]

    def release(self):
        Path("hold").unlink()

    def calls(self):
        return Path("calls").read_text().splitlines()

    def cached(self):
        if not Path("outputs/cache.sqlite").exists():
            return 0
        with closing(sqlite3.connect("outputs/cache.sqlite", timeout=PATIENCE)) as cache:
            if not cache.execute("SELECT name FROM sqlite_master").fetchall():
                return 0
            return int(cache.execute("SELECT TOTAL(LENGTH(cells)) FROM series").fetchone()[0]) // CELL.itemsize

    def assert_undisturbed(self, folder="outputs/small"):
        tree = read_result(folder).tree
        assert_same_cells(tree, self.undisturbed)
        return tree

    def assert_resumes(self, *words):
        """The command ends the sweep, simulating each missing cell once and no other."""
        kept, missing = self.cached(), len(self.cells) - self.cached()
        assert kept
        assert missing
        Path("calls").write_text("")
        assert main(["run", "experiment.yaml", *words]) == 0
        assert counts(self.assert_undisturbed()) == (missing, kept)
        assert len(self.calls()) == len(set(self.calls())) == missing


def assert_one_error(process, status, *phrases):
    assert process.wait(PATIENCE) == status, process.output()
    assert "Traceback" not in process.output()
    assert process.output().count("collsweep: ") == 1
    for phrase in phrases:
        assert phrase in process.output()
