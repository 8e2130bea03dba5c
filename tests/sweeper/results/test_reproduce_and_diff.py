import json
import shutil
from pathlib import Path

import h5py
import pytest

import sweeper
from simcore import cases
from simcore.algorithms import registry
from sweeper.cli import main
from sweeper.results.reader import read_result
from tests.needs import DATA
from tests.sweeper.helpers import SMALL, assert_same_cells, counts, sweep

pytestmark = pytest.mark.usefixtures("workdir")

CHAIN = "def chain(comm, call):\n    comm.recv(comm.rank - 1)\n    comm.send(comm.rank + 1, call.nbytes)\n"


@pytest.fixture
def command(capsys):
    def run(*words, status=0):
        capsys.readouterr()
        assert main([*map(str, words)]) == status
        printed = capsys.readouterr()
        assert "json" in words or all(len(line) <= 80 for line in printed.out.splitlines())
        return " ".join((printed.out or printed.err).split())

    return run


def test_the_file_alone_reproduces_in_another_folder(command, monkeypatch, tmp_path_factory):
    shutil.copy(DATA / "platforms/torus.xml", "base.xml")
    Path("ours.yaml").write_text("defaults: [base.xml]\nlatency: 2us\n")
    Path("mine.py").write_text(CHAIN)
    Path("rule.yaml").write_text("version: 1\ncollectives: {allreduce: [{algorithm: simgrid.lr}]}\n")
    Path("app.index").write_text("0.txt\n1.txt\n")
    for rank in (0, 1):
        Path(f"{rank}.txt").write_text(f"{rank} allreduce 4096 0\n")
    tree = sweep(
        platforms=["ours.yaml"],
        collectives=["allreduce", "bcast", "barrier"],
        algorithms=["rule.yaml", "simgrid.NTSL", {"file": "mine.py", "function": "chain", "collective": "bcast"}],
        placement=["block", "random:3"],
        settings={"bandwidth": ["1GB/s", "2GB/s"], "latency": ["1us", None]},
        together=["bandwidth", "latency"],
        exclude=[{"nodes": 6, "size": 8}],
        workloads=[{"trace": "app.index", "selectors": ["rule.yaml"]}],
    )
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    shutil.copy("outputs/small/timings.nc", elsewhere)
    monkeypatch.chdir(elsewhere)
    total = tree.attrs["cells_simulated"]
    assert f"Reproduced: {total} cells" in command("reproduce", ".", "cluster=serial", "--out", "again", "--trust-code")
    assert sorted(path.name for path in elsewhere.iterdir()) == ["again", "timings.nc"]
    again = read_result("again").tree
    assert counts(again) == (total, 0)
    assert_same_cells(tree, again)
    assert "No time and no winner changed" in command("diff", ".", "again")
    assert "already holds a result" in command("reproduce", ".", "--out", ".", status=2)
    assert "only `cluster` can be set" in command("reproduce", ".", "nodes=4", status=2)


def test_a_sample_simulates_that_many_cells_and_not_on_the_results_cluster(command):
    sweep(collectives=["allreduce", "alltoall"], algorithms=["simgrid.rdb", "simgrid.pair"])
    with h5py.File("outputs/small/timings.nc", "r+") as file:
        file.attrs["config"] = file.attrs["config"].replace("kind: serial", "kind: pbs").replace("y: null", "y: 1GiB")
    assert "Reproduced: 5 cells" in command("reproduce", "outputs/small", "--sample", 5, "--out", "some")
    assert counts(read_result("some").tree) == (5, 0)
    assert "Reproduced: 12 cells" in command("reproduce", "outputs/small", "--sample", 99, "cluster=serial")


def test_a_changed_time_is_reported(command):
    sweep()
    with h5py.File("outputs/small/timings.nc", "r+") as file:
        file["allreduce/time"][0, 1, 1, 0, 1] /= 1.02
        file.attrs["core_fingerprint"] = "older"
    text = command("reproduce", "outputs/small", "cluster=serial", status=1)
    for expected in ("core: older ->", "simgrid.rdb at 64KiB on fat-tree, 6 nodes", "(+2.0%)", "1 of 8 cells differ"):
        assert expected in text
    assert "Reproduced" in command("reproduce", "outputs/small", "cluster=serial", "--tolerance", "3%")


def test_cells_that_fail_or_are_gone_today_are_reported(command, monkeypatch):
    sweep(algorithms=["simgrid.l*", "simgrid.rd*"])
    with monkeypatch.context() as patch:
        later = registry.define("allreduce", "simgrid.later", lambda comm, call: None)
        patch.delitem(registry._catalogue, ("allreduce", "simgrid.lr"))
        patch.setitem(registry._catalogue, ("allreduce", "simgrid.later"), later)
        assert "4 failed or no longer exist" in command("reproduce", "outputs/small", "cluster=serial", status=1)
    monkeypatch.setattr(cases, "run_cases", lambda *_, **__: 1 / 0)
    assert "8 failed or no longer exist" in command("reproduce", "outputs/small", "cluster=serial", status=1)


def changes(command, *words):
    return json.loads(command("diff", *words, "--format", "json"))["groups"]


def test_diff_finds_the_times_and_winners_that_changed(command):
    sizes = {"sizes": "8..1MiB"}
    Path("slow.yaml").write_text("defaults: [fat-tree]\nlatency: 9us\n")
    old = sweeper.run(SMALL | sizes, out="a")["allreduce"]["time"].squeeze()
    new = sweeper.run(SMALL | sizes, ["platforms=slow.yaml", "nodes=[4,6,8]"], "b")["allreduce"]["time"].squeeze()
    found = changes(command, "a", "b")["allreduce"]
    assert (found["compared"], len(found["cells"]), found["only_before"], found["only_after"]) == (72, 72, 0, 36)
    for cell in found["cells"]:
        at = {name: cell[name] for name in ("algorithm", "nodes", "size")}
        assert (cell["before"], cell["after"]) == (old.sel(at), new.sel(at))
    winners = [times.sel(nodes=[4, 6]).idxmin("algorithm").to_series() for times in (old, new)]
    expected = winners[1][winners[0] != winners[1]].to_dict()
    assert expected
    assert {(row["nodes"], row["size"]): row["after"] for row in found["winners"]} == expected
    text = command("diff", "a", "b", "--limit", 2)
    for phrase in ('platforms: ["fat-tree"] -> "slow.yaml"', "36 only in b", "and 70 more", "rdb replaces simgrid.lr"):
        assert phrase in text


def test_a_new_algorithm_can_win_but_a_tie_changes_nothing(command):
    sweeper.run(SMALL, ["algorithms=simgrid.rdb", "sizes=1MiB"], "a")
    sweeper.run(SMALL, ["sizes=1MiB"], "b")
    Path("same.yaml").write_text("version: 1\ncollectives: {allreduce: [{algorithm: simgrid.lr}]}\n")
    sweeper.run(SMALL, ["sizes=1MiB", "algorithms=[same.yaml,simgrid.lr]"], "c")
    added = changes(command, "a", "b")["allreduce"]
    assert not added["cells"]
    assert [(row["before"], row["after"]) for row in added["winners"]] == [("simgrid.rdb", "simgrid.lr")] * 2
    assert not changes(command, "c", "b")["allreduce"]["winners"]


@pytest.mark.parametrize(("latencies", "compared", "changed"), [("[null,9us]", 8, 0), ("[8us,9us]", 16, 16)])
def test_diff_against_a_swept_setting(command, latencies, compared, changed):
    sweeper.run(SMALL, out="a")
    sweeper.run(SMALL, [f"settings.latency={latencies}"], "b")
    for pair in ("ab", "ba"):
        found = changes(command, *pair)["allreduce"]
        assert (found["compared"], len(found["cells"])) == (compared, changed)


@pytest.mark.parametrize("other", [["nodes=8"], ["collectives=bcast", "algorithms=simgrid.NTSL"]])
def test_diff_of_results_with_nothing_in_common(command, other):
    sweeper.run(SMALL, out="a")
    sweeper.run(SMALL, other, "b")
    text = command("diff", "a", "b")
    assert "8 only in a" in text
    assert "no cell in common" in text
    assert "there is no gone/timings.nc" in command("diff", "a", "gone", status=2)
