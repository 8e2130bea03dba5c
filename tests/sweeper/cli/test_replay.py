import json
from pathlib import Path

import pytest

import simcore
from sweeper.cli import main
from sweeper.experiment.platforms import resolve_platform
from tests.needs import DATA

LINES = ["init", *["compute 1e6", "allreduce 65536 0 0", "bcast 100 1 0"] * 3, "finalize"]


@pytest.fixture(autouse=True)
def trace(workdir):
    Path("app.txt").write_text("".join(f"{rank} {line}\n" for rank in range(6) for line in LINES))


def record(capsys, options):
    assert main(["replay", "app.txt", "--format", "json", *options.split()]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_text_has_ranks_collectives_and_the_end_time(capsys):
    assert main(["replay", "app.txt", "--selector", "openmpi.ring"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    seconds = simcore.replay(resolve_platform("fat-tree"), "app.txt", selector="openmpi.ring").seconds
    for part in ("rank host compute waiting end", "5 n5 300us", "allreduce 3", "6 ranks, 66 lines", "dialect current"):
        assert part in text
    assert text.endswith(f"selector openmpi.ring end time {seconds:.9g} s")


@pytest.mark.parametrize(
    ("options", "hosts"),
    [("", "n0 n1 n2 n3 n4 n5"), ("--ranks-per-node 4", "n0 n0 n0 n0 n1 n1"), ("--hostfile hosts", "n7 n7 n99 " * 2)],
)
def test_the_record_is_the_apis_replay(capsys, options, hosts):
    Path("hosts").write_text("n7:2\nn99\n")
    found = record(capsys, f"--platform torus {options}")
    replay = simcore.replay(resolve_platform("torus"), "app.txt", hosts.split())
    assert [rank["host"] for rank in found["ranks"]] == hosts.split()
    assert [rank["waiting"] for rank in found["ranks"]] == replay.waiting.tolist()
    assert (found["version"], found["seconds"]) == (1, replay.seconds)
    assert found["collectives"]["bcast"]["seconds"] == replay.collectives["bcast"].seconds


def test_a_tuned_table_gains_and_replays_the_same_from_its_files(capsys):
    tuned = record(capsys, "--tune openmpi --out table.json --commutative --uniform-types")
    default = record(capsys, "--selector openmpi.default")["seconds"]
    assert tuned["default"] == {"selector": "openmpi.default", "seconds": default}
    assert tuned["gain"] == pytest.approx(default / tuned["seconds"])
    assert tuned["gain"] > 1.05 > record(capsys, "--tune openmpi")["gain"]
    assert main(["select", "table.json", "--format", "openmpi", "--out", "rules.txt"]) == 0
    capsys.readouterr()
    for file in ("table.json", "rules.txt"):
        assert record(capsys, f"--selector {file}")["gain"] == tuned["gain"]


def test_a_warning_goes_to_standard_error_and_into_the_record(capsys):
    Path("app.txt").write_text("0 wait 0 0 0\n")
    assert main(["replay", "app.txt", "--format", "json"]) == 0
    out, err = capsys.readouterr()
    assert "warning: app.txt, line 1: this wait" in err
    assert len(json.loads(out)["warnings"]) == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("missing.txt", "cannot read the trace missing.txt"),
        ("stuck.txt", "rank 1 at stuck.txt, line 2"),
        ("stuck.txt --tune mpich", "calls no collective"),
        ("app.txt --selector openmpi", "write openmpi.default"),
        ("app.txt --selector openmpi.*", "matches several"),
        ("app.txt --ranks-per-node 0", "--ranks-per-node"),
        ("app.txt --out table.json", "--tune"),
        ("app.txt --tune simgrid --out app.txt", "is an input"),
    ],
)
def test_mistakes(capsys, words, message):
    Path("stuck.txt").write_text("0 recv 1 0 8\n1 recv 0 0 8\n")
    before = Path("app.txt").read_text()
    assert main(["replay", *words.split()]) == 2
    assert message in " ".join(capsys.readouterr().err.split())
    assert Path("app.txt").read_text() == before


def test_the_dialect_settles_an_ambiguous_recording(capsys):
    def alltoall(name, *options):
        assert main(["replay", str(DATA / "traces" / name), "--platform", "crossbar", "--format=json", *options]) == 0
        return json.loads(capsys.readouterr().out)["collectives"]["alltoall"]["seconds"]

    assert main(["replay", str(DATA / "traces" / "old-trace-no-waits.txt")]) == 2
    assert "line 3: the trace is ambiguous" in " ".join(capsys.readouterr().err.split())
    assert alltoall("old-trace-no-waits.txt", "--dialect", "3.20-3.28") == pytest.approx(36.85e-6, abs=5e-9)
    assert alltoall("old-trace-one-wait.txt") == pytest.approx(36.85e-6, abs=5e-9)
    assert alltoall("old-trace-no-waits.txt", "--dialect", "current") == pytest.approx(533.5e-6, abs=5e-8)


def test_an_unknown_size_stands_beside_the_end_time_and_gets_no_rule(capsys):
    trace = str(DATA / "traces" / "trace-derived-bcast.txt")
    assert main(["replay", trace]) == 0
    out, err = (" ".join(text.split()) for text in capsys.readouterr())
    assert out.endswith("without the data of derived datatypes, whose size is unknown")
    assert "the size is unknown at" in err
    assert main(["replay", trace, "--tune", "openmpi"]) == 2


def test_a_table_gains_nothing_on_nonblocking_collectives(capsys):
    assert record(capsys, "--tune openmpi --out table.json")["gain"] > 1
    Path("app.txt").write_text("".join(f"{rank} iallreduce 65536 0 0\n{rank} waitall\n" for rank in range(6)))
    assert record(capsys, "--selector table.json")["gain"] == 1
