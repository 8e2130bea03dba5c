import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from sweeper.cli import main
from sweeper.experiment.platforms import resolve_platform
from sweeper.inputs.fit_record import FitRecord
from tests.needs import DATA
from tests.sweeper.calibration.machine import DOUBLING, as_csv, machine, measure, one_way, osu_latency
from tests.sweeper.helpers import sweep

TIMES = one_way(machine(), DOUBLING)


@pytest.fixture(autouse=True)
def latency(workdir):
    (workdir / "latency.txt").write_text(osu_latency(DOUBLING, TIMES))


def test_a_sweep_runs_on_the_fitted_file(workdir, capsys):
    (workdir / "times.csv").write_text(as_csv(measure(machine(), [("allreduce", "ring")], DOUBLING[8:20])))
    assert main(["calibrate", "latency.txt", "times.csv", "--out", "new/fitted.yaml"]) == 0
    said, text = capsys.readouterr(), (workdir / "new/fitted.yaml").read_text()
    assert "held-out sizes" in (words := " ".join(said.out.split()))
    assert "With one rank a node: fitted on 8 x 1 ranks. Mean held-out error: allreduce" in words
    assert "- intra_node_latency" in said.err.partition("cannot determine")[2]
    assert "bandwidth: 5GB/s # fitted" in text
    assert "# assumed: of one message within a node" in text
    assert (workdir / "new/fitted.png").read_bytes().startswith(b"\x89PNG")
    group = sweep(platforms=["new/fitted.yaml"], algorithms=["openmpi.ring"], nodes=[8], sizes=[DOUBLING[20]])
    (expected,) = measure(machine(), [("allreduce", "ring")], [DOUBLING[20]])
    assert group["allreduce"]["time"].item() == pytest.approx(expected.seconds, rel=0.05)


@pytest.mark.parametrize("base", ["dragonfly", "base.xml"])
def test_a_base_keeps_its_topology(workdir, base):
    shutil.copy(DATA / "platforms/torus.xml", "base.xml")
    assert main(["calibrate", "latency.txt", "--platform", base, "--out", "new/fitted.yaml", "--plot", "fit.svg"]) == 0
    fitted = resolve_platform("new/fitted.yaml")
    assert fitted.network.summary == resolve_platform(base).network.summary
    assert one_way(fitted, DOUBLING) == pytest.approx(TIMES, rel=0.02)
    assert "# fitted: of a link" not in Path("new/fitted.yaml").read_text()
    assert "<svg" in (workdir / "fit.svg").read_text()


def test_the_base_is_not_overwritten(workdir, capsys):
    (workdir / "base.yaml").write_text("defaults: [torus]\n")
    assert main(["calibrate", "latency.txt", "--platform", "base.yaml", "--out", "base.yaml"]) == 2
    assert "is an input" in capsys.readouterr().err
    assert (workdir / "base.yaml").read_text() == "defaults: [torus]\n"


@pytest.mark.parametrize(("factors", "refused"), [([1.2], False), ([0.25], True), ([1.02, 1.05, 3], False)])
def test_pingpong_over_two_paths_is_refused_but_a_slow_run_is_not(workdir, capsys, factors, refused):
    (workdir / "other.txt").write_text("".join(osu_latency(DOUBLING, factor * TIMES) for factor in factors))
    assert main(["calibrate", "latency.txt", "other.txt", "--out", "fitted.yaml"]) == (2 if refused else 0)
    assert ("--within-node" in capsys.readouterr().err) is refused


def test_pingpong_within_a_node_and_a_name_that_stays_a_comment(workdir):
    (workdir / (name := "shm\nnodes: 1.txt")).write_text(osu_latency(DOUBLING, TIMES / 4))
    assert main(["calibrate", "latency.txt", "--within-node", name, "--out", "fitted.yaml"]) == 0
    assert "\nnodes: 1.txt" not in Path("fitted.yaml").read_text()
    assert one_way(resolve_platform("fitted.yaml"), DOUBLING, within=True) == pytest.approx(TIMES / 4, rel=0.03)


def test_a_fit_that_is_too_poor_to_tune_from_is_written_only_by_force(workdir, capsys):
    rows = measure(machine(), [("allreduce", "ring"), ("allreduce", "recursive_doubling")], DOUBLING[6:18])
    (workdir / "times.csv").write_text(
        as_csv(replace(row, seconds=row.seconds * 1.9 ** (at % 4)) for at, row in enumerate(rows))
    )
    assert main(words := ["calibrate", "latency.txt", "times.csv", "--out", "fitted.yaml"]) == 2
    assert "too poor to tune from" in (said := " ".join(capsys.readouterr().err.split()))
    assert "--force" in said
    assert not list(workdir.glob("fitted.*"))
    assert main([*words, "--force"]) == 0
    assert FitRecord.parse(resolve_platform("fitted.yaml").settings["fit"]).doubt("allreduce", 8, 1, 1024).error > 0.4


@pytest.mark.parametrize("base", ["fat-tree", "base.xml"])
def test_a_second_fit_replaces_the_record_of_the_first(workdir, base):
    shutil.copy(DATA / "platforms/torus.xml", "base.xml")
    for name, collective, platform in (("first", "allreduce", base), ("second", "allgather", "first.yaml")):
        (workdir / "times.csv").write_text(as_csv(measure(machine(), [(collective, "ring")], DOUBLING[8:20], nodes=2)))
        assert main(["calibrate", "latency.txt", "times.csv", "--platform", platform, "--out", f"{name}.yaml"]) == 0
    assert list(resolve_platform("second.yaml").settings["fit"]) == ["large_buffer", "allgather"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--out fitted.yaml", "name files"),
        ("latency.txt", "--out fitted.yaml"),
        ("missing.txt --out fitted.yaml", "missing.txt"),
        ("latency.txt --out fitted.yaml --plot fit.bmp", ".png"),
        ("latency.txt --out fitted.yaml --nodes many", "--nodes"),
        ("latency.txt --out fitted.yaml --platform fat-trie", "fat-tree"),
        ("--plan --platform fat-tree", "is for a fit"),
        ("--plan --nodes 1", "at least 2 nodes"),
        ("--plan --minutes 0", "--minutes"),
        ("--plan --minutes soon", "--minutes"),
        ("--plan --measured latency.txt", "is for the second round"),
        ("--plan --force", "is for a fit"),
        ("latency.txt --out fitted.yaml --minutes 3", "is for --plan"),
    ],
)
def test_bad_arguments_write_nothing(workdir, capsys, words, cause):
    assert main(["calibrate", *words.split()]) == 2
    assert cause in capsys.readouterr().err
    assert [path.name for path in workdir.iterdir()] == ["latency.txt"]
