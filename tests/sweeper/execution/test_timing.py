"""Where `time_cells` runs, and that it gives the same cells everywhere."""

import sys
from pathlib import Path

import psutil
import pytest
from distributed import Client

from sweeper.execution import timing
from sweeper.execution.clusters import start
from sweeper.execution.tasks import Task
from sweeper.execution.timing import runs_of, series_at, time_cells
from tests.sweeper.helpers import SMALL, experiment, sweep

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.fixture
def requests():
    small = experiment()
    return [(series_at(small, "allreduce", algorithm="simgrid.lr", nodes=nodes), [4096, 8]) for nodes in (3, 4, 5, 3)]


@pytest.fixture
def expected(requests):
    return time_cells(requests, None)


@pytest.fixture
def run_here(expected, monkeypatch):
    """The number of cells of each task that runs in this process from now on."""
    cells, run = [], Task.run
    monkeypatch.setattr(Task, "run", lambda task: cells.append(task.cells) or run(task))
    return cells


@pytest.fixture
def much_work(expected, monkeypatch):
    monkeypatch.setattr(timing, "_WORTH_WORKERS_SECONDS", 1e-6)
    monkeypatch.setattr(start, "_SECONDS_WORTH_A_WORKER", 1e-6)
    monkeypatch.setattr(start, "CPU_COUNT", 2)


def test_little_work_stays_in_this_process_and_runs_once(requests, expected, run_here):
    assert time_cells(requests) == time_cells(requests) == expected
    assert sum(run_here) == 6
    assert [[cell.size for cell in cells] for cells in expected] == [[4096, 8]] * 4


@pytest.mark.usefixtures("much_work")
def test_much_work_goes_to_local_workers_and_into_the_cache(requests, expected, run_here):
    assert time_cells(requests) == expected
    assert time_cells(requests, cluster=experiment().cluster) == expected
    assert run_here == []


@pytest.mark.usefixtures("much_work")
def test_a_timer_keeps_its_workers_until_its_block_ends(requests, expected, run_here, monkeypatch, caplog):
    monkeypatch.setattr(timing, "_WORTH_RUNNING_WORKERS_SECONDS", 1e-6)
    caplog.set_level("INFO", "sweeper")
    before = psutil.Process().children()
    with timing.CellTimer(None) as timer:
        assert timer(requests) == timer(requests) == expected
        assert psutil.Process().children() != before
    assert (run_here, caplog.text.count("Dashboard"), psutil.Process().children()) == ([], 1, before)


@pytest.mark.usefixtures("much_work")
@pytest.mark.parametrize("obstacle", ["one core", "memory", "no start"])
def test_much_work_stays_here_if_workers_cannot_do_it(requests, expected, run_here, monkeypatch, caplog, obstacle):
    if obstacle == "one core":
        monkeypatch.setattr(start, "CPU_COUNT", 1)
    elif obstacle == "memory":
        largest = max(Task.of([(series, (8, 4096))]).memory_bytes for series, _ in requests)
        monkeypatch.setattr(start, "MEMORY_LIMIT", 2 * largest)
    else:
        monkeypatch.setattr(sys, "executable", "false")
    assert time_cells(requests) == expected
    assert sum(run_here) == 6
    assert ("Going on in this process: cannot start local workers" in caplog.text) == (obstacle == "no start")


def test_a_client_gets_even_little_work(requests, expected, run_here, processes):
    _, address = processes.scheduler()
    processes.worker(address, "only")
    with Client(address, set_as_default=False) as client:
        assert time_cells(requests, client=client) == expected
    assert run_here == []


def test_a_workloads_replays_are_those_of_its_sweep():
    Path("app.txt").write_text("0 allreduce 4096 0\n1 allreduce 4096 0\n")
    keys = {
        "workloads": [{"trace": "app.txt", "selectors": "simgrid.default"}],
        "settings": {"latency": ["1us", "9us"]},
    }
    swept = sweep(**keys)["workloads"]["time"]
    replays = list(runs_of(parsed := experiment(SMALL | keys), parsed.workloads["app"]))
    assert len(replays) == 2
    for coordinates, replay in replays:
        [[cell]] = time_cells([(replay, [0])], None)
        assert cell.seconds == swept.sel(coordinates).item()
