"""After each fault, the same command simulates only what is missing and gives the values of an undisturbed run."""

import os
import random
import resource
import signal
import time
from functools import partial
from pathlib import Path

import psutil
import pytest
import xarray as xr

from simcore.status import Status
from sweeper.cli import main
from sweeper.results.reader import read_result
from tests.sweeper.helpers import counts, only_reason
from tests.sweeper.processes import PATIENCE, assert_one_error, is_over, wait_for

ONE_WORKER = "cluster.workers=1"


def assert_all_end(family):
    wait_for(lambda: all(map(is_over, family)))


def test_the_client_killed_at_random_moments(watched):
    rng = random.Random(6)
    for _ in range(3):
        before, calls = watched.cached(), len(watched.calls()) + rng.randint(5, 10)
        Path("hold").write_text(str(calls + 4))  # Or a starved test could miss the whole sweep.
        client = watched.start(ONE_WORKER)
        wait_for(lambda calls=calls, before=before: len(watched.calls()) >= calls and watched.cached() > before)
        family = psutil.Process(client.pid).children(recursive=True)
        time.sleep(rng.uniform(0, 0.05))
        client.kill()
        assert_all_end(family)
        if Path("outputs/small/timings.nc").exists():
            assert (read_result("outputs/small").tree["bcast"]["status"] == Status.PENDING).any()
    watched.release()
    watched.assert_resumes(ONE_WORKER)


def test_ctrl_c_and_the_partial_result(watched):
    client = watched.start_and_hold(ONE_WORKER)
    with xr.open_datatree("outputs/small/timings.nc") as partial:
        status, times = partial["bcast"]["status"].values, partial["bcast"]["time"].values
    done = status == Status.DONE
    assert set(status.ravel()) == {Status.DONE, Status.PENDING}
    assert (times[done] == watched.undisturbed["bcast"]["time"].values[done]).all()

    family = psutil.Process(client.pid).children(recursive=True)
    os.killpg(client.pid, signal.SIGINT)
    assert_one_error(client, 130, "Dashboard: http://127.0.0.1:", "interrupted", "the same command resumes")
    assert_all_end(family)
    assert counts(read_result("outputs/small").tree) == (watched.cached(), 0)
    watched.release()
    watched.assert_resumes(ONE_WORKER)


def has_numpy(process):
    """A worker loads it early in its imports. Until its exec, a child shows the client's libraries."""
    try:
        return "spawn_main" in str(process.cmdline()) and any("numpy" in area.path for area in process.memory_maps())
    except psutil.Error:
        return False


@pytest.mark.skipif(not psutil.LINUX, reason="needs Linux's list of a process's libraries")
def test_ctrl_c_while_the_workers_start(watched):
    Path("hold").write_text("0")
    client = watched.start("cluster.workers=2")
    children = partial(psutil.Process(client.pid).children, recursive=True)
    wait_for(lambda: any(map(has_numpy, children())))
    family = children()
    os.killpg(client.pid, signal.SIGINT)
    assert_one_error(client, 130, "interrupted")
    assert_all_end(family)


def test_workers_leave_ctrl_c_to_the_client_even_after_a_restart(watched):
    client = watched.start_and_hold(ONE_WORKER)
    [first] = watched.held()
    os.kill(first, signal.SIGKILL)
    [second] = wait_for(lambda: set(watched.held()) - {first})
    os.kill(second, signal.SIGINT)
    watched.release()
    assert client.wait(PATIENCE) == 0, client.output()
    assert "Traceback" not in client.output()
    watched.assert_undisturbed()


def test_a_worker_killed(watched):
    client = watched.start_and_hold("cluster.workers=2")
    os.kill(watched.held()[0], signal.SIGKILL)
    watched.release()
    assert client.wait(PATIENCE) == 0, client.output()
    assert "A worker died" in client.output()
    assert "Traceback" not in client.output()
    assert counts(watched.assert_undisturbed()) == (len(watched.cells), 0)


def test_the_scheduler_killed(watched, processes):
    scheduler, address = processes.scheduler()
    worker = processes.worker(address, "first")
    client = watched.start_and_hold("cluster=remote", f"cluster.address={address}")
    scheduler.kill()
    assert_one_error(client, 1, f"lost the scheduler at {address}", "the same command resumes")
    worker.kill()
    watched.release()

    _, address = processes.scheduler()
    processes.worker(address, "second")
    watched.assert_resumes("cluster=remote", f"cluster.address={address}")


def test_a_task_out_of_memory_fails_alone(watched, capsys):
    words = [ONE_WORKER, "cluster.worker_memory=400MiB"]
    Path("hog").touch()
    assert main(["run", "experiment.yaml", *words]) == 1
    assert "Failed, 1 cell of bcast user.watched" in capsys.readouterr().err
    group = read_result("outputs/small").tree["bcast"]
    assert group["status"].sel(nodes=2, size=8).item() == Status.FAILED
    assert (group["status"] == Status.DONE).sum() == len(watched.cells) - 1
    assert "out of memory; raise cluster.worker_memory" in only_reason(group.sel(nodes=2, size=8))
    Path("hog").unlink()
    watched.assert_resumes(*words)


def room(nbytes):
    """No file can grow past this, as on a disk that is full."""
    limit = (nbytes, nbytes)
    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
        "env": os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    }


def test_a_full_disk(watched):
    assert main(["run", "experiment.yaml", "cluster=serial", "nodes=[2,3]"]) == 0
    earlier = {path: path.read_bytes() for path in Path("outputs/small").iterdir()}

    full = watched.start("cluster=serial", **room(4096))
    assert_one_error(full, 1, "cannot use the cache outputs/cache.sqlite", "free some space")
    assert watched.cached() == 4

    nearly_full = watched.start(
        "cluster=serial", "nodes=[2,3,4]", **room(len(earlier[Path("outputs/small/timings.nc")]) - 1)
    )
    assert_one_error(nearly_full, 1, "cannot write the result into outputs/small", "free some space")
    assert watched.cached() == 6
    assert {path: path.read_bytes() for path in Path("outputs/small").iterdir()} == earlier
    watched.assert_resumes("cluster=serial")


def test_two_sweeps_sharing_one_cache(watched):
    Path("hold").write_text("0")
    clients = [watched.start(ONE_WORKER, "--out", name) for name in ("first", "second")]
    wait_for(lambda: len(watched.held()) == 2)
    watched.release()
    for client, name in zip(clients, ("first", "second"), strict=True):
        assert client.wait(PATIENCE) == 0, client.output()
        watched.assert_undisturbed(name)
    assert main(["run", "experiment.yaml"]) == 0
    assert counts(watched.assert_undisturbed()) == (0, len(watched.cells))
