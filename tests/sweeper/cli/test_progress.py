import pytest

from sweeper.cli import main, progress
from sweeper.execution.runner import Progress
from tests.sweeper.helpers import write_experiment


def test_the_time_left_follows_the_latest_pace():
    pace, state = progress.Pace(), Progress(seconds_left=200)
    assert pace.time_left(state) is None
    for seconds_per_task, tasks, left in ((10, 20, 1800), (2, 150, 60)):
        for _ in range(tasks):
            state.worked += seconds_per_task
            state.seconds_done += 1
            state.seconds_left -= 1
            found = pace.time_left(state)
        assert found == pytest.approx(left)


def test_a_log_gets_lines_of_cells_done_and_time_left(workdir, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_FIRST_LINE_SECONDS", 0)
    with progress.progress() as watch:
        watch(Progress(total=2000, reused=200, simulated=1000, seconds_done=3, seconds_left=1, worked=90))
    assert capsys.readouterr().err == "1,200 of 2,000 cells, about 30 s left\n"
    assert main(["run", str(write_experiment())]) == 0
    assert capsys.readouterr().err.startswith("0 of 8 cells\n")
