import shutil
from pathlib import Path

import pytest

from sweeper.cli import main
from sweeper.experiment.platforms import resolve_platform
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
    assert "3 held-out cells" in words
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
    ],
)
def test_bad_arguments_write_nothing(workdir, capsys, words, cause):
    assert main(["calibrate", *words.split()]) == 2
    assert cause in capsys.readouterr().err
    assert [path.name for path in workdir.iterdir()] == ["latency.txt"]
