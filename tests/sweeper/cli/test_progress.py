import threading
import time

import pytest

import sweeper
from simcore import cases
from sweeper.cli import main, progress
from sweeper.execution.runner import Progress
from sweeper.execution.tasks import Started
from tests.sweeper.helpers import SMALL, write_experiment


def test_the_time_left_follows_the_latest_pace():
    pace, state = progress.Pace(), Progress(seconds_left=200)
    assert pace.outlook(state, 0) == ""
    for seconds_per_task, tasks, left in ((10, 20, "30 min"), (2, 150, "60 s")):
        for _ in range(tasks):
            state.worked += seconds_per_task
            state.seconds_done += 1
            state.seconds_left -= 1
            found = pace.outlook(state, 0)
        assert found == f", about {left} left"


@pytest.mark.parametrize(
    ("running", "late"),
    [
        ([Started(980, 10)], False),
        ([Started(950, 10)], True),
        ([Started(950, 10), Started(999, 1)], False),  # Each of two workers is half as fast as both.
        ([Started(900, 10), Started(999, 1)], True),  # Although other tasks go on finishing.
        ([Started(999, 0.001)], False),
    ],
)
def test_no_time_is_promised_while_a_task_is_late(running, late):
    pace, state = progress.Pace(), Progress(seconds_done=50, seconds_left=14.5, worked=100, running=running)
    unknown = ", time left unknown: a task is taking longer than estimated"
    assert pace.outlook(state, 1000) == (unknown if late else ", about 29 s left")


def test_a_task_that_stalls_this_process_takes_the_promise_back(workdir, monkeypatch):
    lines, told, run_cases = [], threading.Event(), cases.run_cases

    def note(line):
        lines.append(line)
        if "unknown" in line:
            told.set()

    def stalling(batch, *arguments, **keywords):
        if batch[0].algorithm.collective == "bcast":
            told.wait(30)
        return run_cases(batch, *arguments, **keywords)

    for name, value in {"note": note, "_FIRST_LINE_SECONDS": 0, "_LATE_SECONDS": 0, "_TICK_SECONDS": 0.01}.items():
        monkeypatch.setattr(progress, name, value)
    monkeypatch.setattr(cases, "run_cases", stalling)
    monkeypatch.setattr("sweeper.execution.runner.batch", lambda tasks, *_: tasks)
    keys = {"collectives": ["allreduce", "bcast"], "algorithms": ["openmpi.default"], "nodes": [4]}
    assert main(["run", str(write_experiment(**keys))]) == 0
    assert "2 of 4 cells, time left unknown: a task is taking longer than estimated" in lines


def test_workers_tell_which_tasks_are_running(workdir):
    (sweep,) = sweeper.plan_sweeps(SMALL, ["cluster=local", "cluster.workers=1"])
    seen, start = [], time.monotonic()
    sweep.run(None, watch=lambda state: seen.append(state.running))
    assert max(map(len, seen)) == 1
    assert all(start < task.at and task.seconds > 0 for running in seen for task in running)
    assert not seen[-1]


def test_a_log_gets_lines_of_cells_done_and_time_left(workdir, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_FIRST_LINE_SECONDS", 0)
    with progress.progress() as watch:
        watch(Progress(total=2000, reused=200, simulated=1000, seconds_done=3, seconds_left=1, worked=90))
    assert capsys.readouterr().err == "1,200 of 2,000 cells, about 30 s left\n"
    assert main(["run", str(write_experiment())]) == 0
    assert capsys.readouterr().err.startswith("0 of 8 cells\n")
