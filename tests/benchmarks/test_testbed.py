"""How the testbed's times are judged. The timed runs themselves are no test."""

import subprocess
import sys

from benchmarks.process import ROOT
from benchmarks.testbed import route, verdict
from benchmarks.testbed.cases import LAYOUTS, PLAIN, PROMISED, UNPROMISED, Case


def launches(plain, promised, unpromised):
    return {PLAIN: plain, PROMISED: promised, UNPROMISED: unpromised}


def test_a_low_mean_a_large_error_and_a_call_beyond_the_spread_are_misses():
    times = {
        ("bcast", 1024): launches([3, 4, 5], [2, 2, 2], [5.1, 8, 8]),
        ("reduce", 1024): launches([3, 4, 5], [4.9, 5, 6], [4, 4, 4]),
    }
    slower = "promises none: bcast of 1KiB runs at 0.50x"
    assert list(verdict.misses(Case("openmpi", "block"), times, [0.1])) == [
        "Open MPI on 4 x 4, block gains 1.26x, and not 1.3x",
        f"Open MPI on 4 x 4, block, {slower}",
    ]
    assert list(verdict.misses(Case("openmpi", "cyclic"), times, [0.1, 0.2, 0.3])) == [
        "Open MPI on 4 x 4, cyclic is predicted with a median error of 20.0%",
        f"Open MPI on 4 x 4, cyclic, {slower}",
    ]


def test_each_layout_has_the_same_calls():
    (calls,) = {tuple(layout.calls) for layout in LAYOUTS.values()}
    assert len(calls) == 24
    assert ("bcast", 1 << 20) in calls and ("alltoall", 1 << 20) not in calls


def test_the_launch_line_is_the_one_that_select_prints(tmp_path):
    (tmp_path / "mine.yaml").write_text("{version: 1, library: openmpi, collectives: {bcast: [{algorithm: binomial}]}}")
    command = [*route.COLLSWEEP, "select", "mine.yaml", "--format", "openmpi", "--out", "rules.txt"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    words = route.launch_line(output.stdout + output.stderr).split()
    assert (words[0], words[-1]) == ("mpirun", "./app")
    assert str(tmp_path / "rules.txt") in words


def test_it_says_why_it_is_skipped(monkeypatch, tmp_path):
    monkeypatch.setenv("COLLSWEEP_MPI", str(tmp_path))
    command = [sys.executable, "-m", "benchmarks.testbed"]
    assert subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.startswith("Skipped: ")
