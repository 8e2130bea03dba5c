"""A user's algorithm that wins only by the local work that it leaves out is pointed out."""

from pathlib import Path

import pytest

from sweeper.cli import main
from sweeper.execution.timing import time_cells
from sweeper.results.reader import read_result
from tests.sweeper.helpers import reasons, sweep, write_experiment

pytestmark = pytest.mark.usefixtures("workdir")

SOURCE = """
from pathlib import Path
from simcore import nested

Path("ran").touch()

def doubling(comm, call, copies=0, reductions=9):
    comm.copy(copies * call.nbytes)
    for k in range(comm.size.bit_length() - 1):
        comm.sendrecv(comm.rank ^ 2**k, call.nbytes, comm.rank ^ 2**k)
        comm.reduce(call.nbytes * (k < reductions))

def one_reduction(comm, call):
    doubling(comm, call, copies=2, reductions=1)

def honest(comm, call):
    doubling(comm, call, copies=2)

def bruck(comm, call):
    for k in range(comm.size.bit_length() - 1):
        comm.sendrecv((comm.rank + 2**k) % comm.size, call.nbytes * comm.size // 2, (comm.rank - 2**k) % comm.size)

def better(comm, call):
    nested(comm, "allreduce", call, "openmpi.ring")
"""


def experiment(function, rivals, collective="allreduce", **keys):
    Path("mine.py").write_text(SOURCE)
    algorithms = [*rivals, {"file": "mine.py", "function": function, "collective": collective}]
    return {"collectives": [collective], "algorithms": algorithms, "nodes": [8], "sizes": ["1MiB"]} | keys


def notes(*arguments, **keys):
    from sweeper.selection.local_work import local_work_notes

    sweep(**experiment(*arguments, **keys))
    return local_work_notes(read_result("outputs/small"), time_cells)


def test_run_says_so_under_the_winners(capsys):
    keys = experiment("doubling", ["openmpi.recursive_doubling", "openmpi.basic_linear"], nodes=[4, 8])
    assert main(["run", str(write_experiment(**keys))]) == 0
    said = " ".join(capsys.readouterr().err.split())
    assert "allreduce user.doubling wins only by local work in 2 of the 2 cells that it wins" in said
    assert "openmpi.recursive_doubling is as fast" in said
    assert main(["select", "outputs/small", "--library", "any"]) == 0
    assert "user.doubling wins only by local work" in " ".join(capsys.readouterr().err.split())


def test_too_few_reductions_count_even_above_the_bound():
    (note,) = notes("one_reduction", ["openmpi.recursive_doubling"])
    assert "only by local work" in note


def test_the_algorithm_with_the_same_messages_need_not_be_the_runner_up():
    (note,) = notes("bruck", ["openmpi.modified_bruck", "openmpi.pairwise"], "alltoall", nodes=[16], sizes=[5000])
    times = read_result("outputs/small").collectives["alltoall"]["time"].squeeze().to_series().sort_values()
    assert list(times.index) == ["user.bruck", "openmpi.pairwise", "openmpi.modified_bruck"]
    assert "openmpi.modified_bruck is as fast" in note


@pytest.mark.parametrize(("function", "wins"), [("better", True), ("honest", False)])
def test_nothing_is_said_of_better_messages_or_of_the_same_work(function, wins):
    assert notes(function, ["openmpi.recursive_doubling"]) == []
    times = read_result("outputs/small").collectives["allreduce"]["time"].squeeze().to_series()
    assert (times[f"user.{function}"] < 0.99 * times["openmpi.recursive_doubling"]) == wins


def test_better_messages_win_on_their_merits_even_without_copies():
    assert notes("doubling", ["openmpi.basic_linear"]) == []


def test_a_received_result_is_judged_without_running_its_code():
    from sweeper.selection.local_work import local_work_notes

    keys = {"settings": {"latency": ["1us", "2us"]}, "placement": ["block", "cyclic"], "ranks_per_node": [1, 2]}
    expected = notes("doubling", ["openmpi.recursive_doubling"], **keys)
    assert "in 8 of the 8 cells" in expected[0]
    Path("ran").unlink(missing_ok=True)
    Path("mine.py").unlink()
    assert local_work_notes(read_result("outputs/small"), time_cells) == expected
    assert not Path("ran").exists()


def test_wins_past_the_budget_are_not_passed_in_silence(monkeypatch):
    monkeypatch.setattr("sweeper.selection.local_work._BUDGET_SECONDS", 0)
    (note,) = notes("doubling", ["openmpi.recursive_doubling"])
    assert "wins 1 cell that would take too long to check" in note


def test_the_share_of_local_work_is_kept_with_the_cell():
    settings = {"protocol.copy_per_byte": [0], "protocol.reduce_per_byte": [0]}
    free = sweep(**experiment("honest", [], settings=settings))["allreduce"]
    charged = sweep(**experiment("honest", []))["allreduce"]
    share = 1 - free["time"].item() / charged["time"].item()
    assert reasons(free) == set()
    assert reasons(charged) == {f"local work takes {share:.1%} of the time"}


def test_an_algorithm_without_its_reductions_does_not_win_and_run_says_why(capsys):
    keys = experiment("doubling", ["openmpi.recursive_doubling"], parameters={"reductions": [0]})
    assert main(["run", str(write_experiment(**keys))]) == 0
    printed = capsys.readouterr()
    assert "user.doubling" not in printed.out
    said = " ".join(printed.err.split())
    assert "Invalid, 1 cell of allreduce user.doubling(reductions=0). In the first, the ranks reduce 0 bytes" in said
