"""What the local cluster does, and does not do, to the process that calls it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client, as_completed

import sweeper
from sweeper.inputs.errors import SweepError
from tests.sweeper.helpers import SMALL, write_experiment
from tests.sweeper.processes import PATIENCE, wait_for

pytestmark = pytest.mark.usefixtures("workdir")

SCRIPT = """
import copy, json, logging, os, sys
import dask.config, distributed, psutil
from sweeper.api.run import plan_sweeps

def state():
    loggers = map(logging.getLogger, ("", "distributed", "distributed.client", "tornado", "asyncio"))
    logs = [(logger.level, [handler.level for handler in logger.handlers]) for logger in loggers]
    return dict(os.environ), list(sys.path), sys.modules["__main__"], copy.deepcopy(dask.config.config), logs

print("started")
[sweep] = plan_sweeps("experiment.yaml", ["cluster=local", "cluster.workers=1"])
before, during = state(), []
cells = sweep.run(None, watch=lambda _: during.append(state())).attrs["cells_simulated"]
same = [now == before for now in (*during, state())]
print(json.dumps([cells, len(same) > 2, all(same), len(psutil.Process().children())]))
"""


def python(*words):
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, timeout=PATIENCE)


def test_a_script_without_a_guard_runs_once_and_its_process_stays_as_it_was():
    write_experiment()
    Path("script.py").write_text(SCRIPT)
    ran = python("script.py")
    assert (ran.stdout, ran.stderr) == (f"started\n{json.dumps([8, True, True, 0])}\n", "")


def test_nothing_is_imported_from_the_working_folder():
    for module in ("random", "pickle", "sitecustomize", "distributed"):
        Path(f"{module}.py").write_text("open('imported', 'w')")
    ran = python("-P", "-m", "sweeper.cli", "run", write_experiment(cluster="local"))
    assert ran.returncode == 0, ran.stderr
    assert "Dashboard" in ran.stderr
    assert not Path("imported").exists()


def test_what_an_algorithm_prints_is_shown(capfd):
    Path("mine.py").write_text("def loud(comm, call):\n    print('heard', comm.size)\n")
    algorithm = {"file": "mine.py", "function": "loud", "collective": "allreduce"}
    sweeper.run(SMALL | {"algorithms": [algorithm], "cluster": "local"})
    assert "heard 6" in capfd.readouterr().err


def test_a_scheduler_that_cannot_start_gives_its_cause(commands):
    commands(qsub="touch submitted")
    with pytest.raises(SweepError, match=r"cannot start the scheduler \(.*nowhere0.*\); check cluster.interface"):
        sweeper.run(SMALL, ["cluster=pbs", "cluster.options={scheduler_options:{interface:nowhere0}}"])
    assert not Path("submitted").exists()
    assert not list(Path().glob(".collsweep-keys-*"))


def test_a_failed_task_that_dask_never_reports_does_not_hang_the_sweep(processes, monkeypatch):
    class Forgetful(as_completed):
        def add(self, future):
            wait_for(future.done)

    monkeypatch.setattr("sweeper.execution.clusters.workers.as_completed", Forgetful)
    monkeypatch.setattr("sweeper.execution.clusters.workers.core_fingerprint", lambda: "another")
    _, address = processes.scheduler()
    processes.worker(address, "only")
    with Client(address, set_as_default=False) as client, pytest.raises(SweepError, match="the client has another"):
        sweeper.run(SMALL, client=client)
