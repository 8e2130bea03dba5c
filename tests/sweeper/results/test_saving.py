"""A re-run with a cold cache loses no finished cell, however it ends, and mixes no times of other inputs."""

import itertools
import shutil
import signal
from functools import partial
from pathlib import Path

import pytest

import sweeper
from simcore.status import Status
from sweeper.execution import fingerprint
from sweeper.execution.tasks import Task, batch
from sweeper.inputs.errors import SweepError
from sweeper.results.reader import read_result
from tests.sweeper.helpers import SMALL, assert_same_cells

pytestmark = pytest.mark.usefixtures("workdir", "ctrl_c")

OURS = SMALL | {"platforms": "ours.yaml"}
FOLDER = Path("outputs/small")


@pytest.fixture
def finished(workdir, monkeypatch):
    """A finished result. From then on each series is a task, and is saved at once."""
    monkeypatch.setattr("sweeper.execution.runner.batch", partial(batch, least=1000))
    monkeypatch.setattr("sweeper.results.sweep._SAVE_SECONDS", 0)
    monkeypatch.setattr("sweeper.results.sweep._SAVE_SHARE", 1e9)
    Path("ours.yaml").write_text("defaults: [fat-tree]\n")
    return run()


@pytest.fixture
def at_task(monkeypatch):
    """Lets an action come before that task of the next run. What it returns stands for the task's rows."""

    run_task = Task.run

    def arrange(number, action):
        calls = itertools.count(1)
        monkeypatch.setattr(Task, "run", lambda task: (next(calls) == number and action(task)) or run_task(task))

    return arrange


def run(*overrides, **options):
    return sweeper.run(OURS, overrides, cache=None, **options)


def ctrl_c(task):
    signal.raise_signal(signal.SIGINT)


def dead_cluster(task):
    raise SweepError("lost the scheduler")


def failure(task):
    return task.failed("its worker died")


def stored(name="timings.nc"):
    return read_result(FOLDER / name).tree


def done(tree):
    return sum(int((group["status"] == Status.DONE).sum()) for group in tree.children.values())


def names():
    return {path.name for path in FOLDER.iterdir()} - {"timings.nc", "config.yaml"}


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("stop", [ctrl_c, dead_cluster])
def test_a_stopped_rerun(finished, at_task, stop, force):
    at_task(2, stop)
    with pytest.raises((KeyboardInterrupt, SweepError)):
        run(force=force)
    assert_same_cells(stored(), finished)
    assert (stored().attrs["cells_simulated"], stored().attrs["cells_kept"]) == (2, 6)


def test_what_a_kill_after_a_periodic_save_would_leave(finished, at_task):
    at_task(3, lambda _: not shutil.copytree(FOLDER, "killed"))
    run()
    left = read_result("killed").tree
    assert left.attrs["cells_simulated"] == 4
    assert_same_cells(left, finished)


def test_a_stopped_wider_sweep(finished, at_task):
    at_task(2, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        run("nodes=[2,4,6,32]", "sizes=[8,1k,64k]", "settings.latency=[9us,null]", "element_bytes=[4,8]")
    wider = stored()["allreduce"]
    earlier = wider["time"].sel(nodes=[4, 6], size=[8, 65536], latency="default", element_bytes=8)
    assert (earlier.values == finished["allreduce"]["time"].values).all()
    assert done(stored()) == 8 + 3


def test_a_cell_that_fails_this_time(finished, at_task):
    at_task(2, failure)
    assert_same_cells(run(), finished)
    assert_same_cells(stored(), finished)


def test_a_cell_that_is_pruned_this_time():
    keys = SMALL | {"algorithms": "openmpi.*", "collectives": "bcast", "nodes": 16, "sizes": [8, "1MiB"]}
    full = sweeper.run(keys, cache=None)
    pruned = sweeper.run(keys, ["prune=true"], cache=None)
    assert_same_cells(stored(), full)
    assert pruned.attrs["cells_kept"] == pruned.attrs["cells_pruned"] > 0


def another_platform(monkeypatch):
    Path("ours.yaml").write_text("defaults: [fat-tree]\nlatency: 9us\n")


def another_core(monkeypatch):
    fingerprint.core_fingerprint.cache_clear()
    with monkeypatch.context() as patch:
        patch.setattr(fingerprint, "fingerprint_of", lambda *_: "edited", raising=False)
        fingerprint.core_fingerprint()


@pytest.fixture(params=[another_platform, another_core])
def changed(request, finished, monkeypatch):
    request.param(monkeypatch)
    yield
    if request.param is another_core:
        fingerprint.core_fingerprint.cache_clear()


@pytest.mark.usefixtures("changed")
def test_after_a_change_the_earlier_result_stays_until_the_new_one_is_whole(at_task):
    before = {path: path.read_bytes() for path in FOLDER.iterdir()}
    for task in (3, 2):
        at_task(task, ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            run()
        assert {path: path.read_bytes() for path in before} == before
        assert done(stored("unfinished.nc")) == 4
    new = run()
    assert_same_cells(stored(), run(out="fresh"))
    assert (new.attrs["cells_kept"], names()) == (0, set())


@pytest.mark.usefixtures("changed")
@pytest.mark.parametrize("force", [False, True])
def test_after_a_change_a_failed_cell_stays_failed_and_the_earlier_result_is_kept(finished, at_task, force):
    for _ in range(2):
        at_task(2, failure)
        run(force=force)
    assert done(stored()) == 6
    assert names() == {"earlier-1.nc"}
    assert_same_cells(stored("earlier-1.nc"), finished)


def test_force_replaces_another_experiment_only_with_a_whole_one(finished, at_task):
    at_task(2, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        run("nodes=[2,3]", force=True)
    assert_same_cells(stored(), finished)
    assert_same_cells(run("nodes=[2,3]", force=True), stored())
    assert names() == set()


def test_a_result_that_another_sweep_finished_meanwhile(finished, at_task):
    shutil.rmtree(FOLDER)
    other = []
    at_task(1, lambda _: other.append(run("nodes=[2,3]")))
    assert_same_cells(run(), finished)
    assert_same_cells(stored("earlier-1.nc"), other[0])
