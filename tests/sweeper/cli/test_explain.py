import itertools
import json
import re

import pytest

import simcore
from simcore.units import format_time
from sweeper.api import explain
from sweeper.cli import main
from sweeper.experiment.files import CONF
from sweeper.experiment.platforms import resolve_platform
from tests.sweeper.helpers import sweep

pytestmark = pytest.mark.usefixtures("workdir")
CELL = ["--nodes", "6", "--size", "1MiB"]


def row(text, name):
    return re.search(rf"^{re.escape(name)}  +(.*)$", text, re.MULTILINE)[1].split()


def test_two_algorithms_side_by_side(workdir, capsys):
    labels = ["openmpi.basic_linear", "openmpi.ring"]
    assert main(["explain", "MPI_Allreduce", *labels, *CELL, "--platform", "torus"]) == 0
    text = capsys.readouterr().out
    torus = resolve_platform("torus")
    times = [simcore.simulate(torus, "allreduce", label, torus.hosts[:6], [2**20])[0] for label in labels]
    assert row(text, "time (the critical path)") == list(map(format_time, times))
    assert row(text, "messages") == ["10", "60"]
    assert f"openmpi.ring takes {format_time(times[0] - times[1])} less" in text
    assert max(map(len, text.splitlines())) <= 80
    assert "\033" not in text

    timeline, trace = (workdir / name for name in text.split()[-2:])
    assert timeline.read_bytes().startswith(b"\x89PNG")
    events = json.loads(trace.read_text())["traceEvents"]
    assert [event["args"]["name"] for event in events if event["name"] == "process_name"] == labels
    slices = [event for event in events if event["ph"] == "X"]
    assert sum(event["name"].startswith("to ") for event in slices) == 70
    ends = [max(event["ts"] + event["dur"] for event in slices if event["pid"] == pid) for pid in (1, 2)]
    assert ends == pytest.approx([time * 1e6 for time in times], abs=1e-3)
    for before, after in itertools.pairwise(
        sorted(slices, key=lambda event: (event["tid"], event["ts"], event["dur"]))
    ):
        assert before["tid"] != after["tid"] or before["ts"] + before["dur"] <= after["ts"] + 1e-6


@pytest.mark.parametrize("source", [["--result", "outputs/small"], ["--platform", "fat-tree"]])
def test_settings_give_the_sweeps_cell(source, capsys, monkeypatch):
    monkeypatch.setattr(explain, "_MOST_DRAWN", 0)
    keys = {"ranks_per_node": 2, "placement": ["block", "cyclic"], "settings": {"latency": ["1us", "9us"]}}
    times = sweep(accuracy="exact", **keys)["allreduce"]["time"]
    where = ["--ranks-per-node", "2", "--where", "placement=cyclic", "--where", "latency=9us"]
    assert main(["explain", "allreduce", "simgrid.lr", "--nodes", "6", "--size", "64k", *source, *where]) == 0
    cell = times.sel(algorithm="simgrid.lr", nodes=6, size=65536, placement="cyclic", latency=9e-6)
    printed = capsys.readouterr()
    assert row(printed.out, "time (the critical path)") == [format_time(cell.item())]
    assert "No timeline and no trace" in printed.err


@pytest.mark.parametrize("source", [["--result", "outputs/small"], []])
def test_two_rules_files_of_one_name(source, workdir, capsys, monkeypatch):
    monkeypatch.setattr(explain, "_MOST_DRAWN", 0)
    sweep()
    for folder, number in (("old", 1), ("new", 4)):
        (workdir / folder).mkdir()
        (workdir / folder / "rules.txt").write_text(f"1\n2\n1\n1\n1\n0 {number} 0 0\n")
    assert main(["explain", "allreduce", "old/rules.txt", "new/rules.txt", *CELL, *source]) == 0
    assert re.findall(r"which runs (.*)", capsys.readouterr().out) == ["openmpi.basic_linear", "openmpi.ring"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["alltoall", CONF / "table" / "classic-alltoall.yaml", *CELL], "which runs simgrid.ring"),
        (["bcast", "openmpi.basic_linear", *CELL], "5.0 MiB in 5 messages from rank 0 to ranks 1..5"),
        (["bcast", "openmpi.basic_linear", *CELL, "--where", "root=2"], "from rank 2 to 5 ranks"),
        (["barrier", "openmpi.bruck", "--nodes", "1", "--format", "svg"], "barrier on 1 node of fat-tree"),
    ],
)
def test_other_calls(words, expected, capsys):
    assert main(["explain", *map(str, words)]) == 0
    assert expected in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["alreduce", "openmpi.ring", *CELL], "did you mean 'allreduce'"),
        (["allreduce", "openmpi.rign", *CELL], "openmpi.ring"),
        (["allreduce", "openmpi.ring", "--nodes", "4"], "as with --size 64KiB"),
        (["allreduce", "openmpi.ring", "--nodes", "four", "--size", "8"], "--nodes: "),
        (["allreduce", "openmpi.ring", "--nodes", "99999", "--size", "8"], "more than the 1,024 hosts"),
        (["allreduce", "openmpi.ring", *CELL, "--where", "latncy=1us"], "latency"),
        (["bcast", "openmpi.chain", *CELL, "--where", "root=6"], "root must be"),
        (["alltoall", "simgrid.pair", *CELL], "simgrid.pair: it does not apply"),
    ],
)
def test_mistakes_get_one_line(words, message, capsys, workdir):
    assert main(["explain", *words]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(workdir.iterdir())
