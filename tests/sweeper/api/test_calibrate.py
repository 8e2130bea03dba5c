"""`calibrate` and `benchmark_plan`, as a notebook calls them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from simcore.errors import InputError
from sweeper import benchmark_plan, calibrate, resolve_platform, run
from sweeper.cli import main
from tests.needs import DATA
from tests.sweeper.calibration.machine import DOUBLING, HEADER, as_csv, machine, measure, one_way, osu_latency

TIMES = one_way(machine(), DOUBLING)
ALLREDUCE = "# OSU MPI Allreduce Latency Test\n# Size  Avg Latency(us)\n1024  10.00\n"


@pytest.fixture(autouse=True)
def latency(workdir):
    (workdir / "latency.txt").write_text(osu_latency(DOUBLING, TIMES))


def test_a_fit_needs_no_output_file(workdir):
    fitted = calibrate("latency.txt")
    assert one_way(fitted.platform, DOUBLING) == pytest.approx(TIMES, rel=0.02)
    assert (fitted.settings["bandwidth"], fitted.settings["protocol"]["eager_threshold"]) == ("5GB/s", "16KiB")
    assert [axes.get_title() for axes in fitted.figure().axes] == ["Ping-pong between nodes"]
    assert (fitted.written, [path.name for path in workdir.iterdir()]) == ([], ["latency.txt"])


def test_it_shows_its_findings_and_doubts():
    fitted = calibrate(Path().glob("*.txt"))
    for shown in (" ".join(str(fitted).split()), " ".join(repr(fitted).split())):
        assert "bandwidth 5GB/s, protocol switches at 16KiB. Median error" in shown
        assert "Assumed: reduce_per_byte, copy_per_byte (measure large reductions and alltoalls)" in shown


@pytest.mark.parametrize("base", [None, "fat-tree", Path("base.xml")])
def test_the_platform_and_its_settings_are_those_of_the_commands_file(workdir, base):
    shutil.copy(DATA / "platforms/torus.xml", "base.xml")
    options = ["--platform", str(base)] if base else []
    assert main(["calibrate", "latency.txt", *options, "--out", "command/fitted.yaml"]) == 0
    fitted = calibrate(["latency.txt"], platform=base, out="python/fitted.yaml")
    assert fitted.written == [Path("python/fitted.yaml"), Path("python/fitted.png")]
    assert [path.read_bytes() for path in fitted.written] == [
        Path("command", path.name).read_bytes() for path in fitted.written
    ]
    for within in (False, True):
        expected = one_way(resolve_platform("python/fitted.yaml"), DOUBLING, within).tolist()
        assert one_way(fitted.platform, DOUBLING, within).tolist() == expected
        assert one_way(resolve_platform(fitted.settings), DOUBLING, within).tolist() == expected


@pytest.mark.parametrize("base", [{"defaults": ["fat-tree"], "nodes": 64}, {"defaults": ["base.xml"]}])
def test_a_mapping_is_a_base_and_a_sweep_takes_the_settings(base):
    shutil.copy(DATA / "platforms/torus.xml", "base.xml")
    fitted = calibrate("latency.txt", platform=base, out="new/fitted.yaml")
    assert resolve_platform("new/fitted.yaml").network.summary == resolve_platform(base).network.summary
    cell = {"collectives": ["bcast"], "algorithms": ["simgrid.binomial_tree"], "nodes": [2], "ranks_per_node": [1]}
    tree = run(cell | {"platforms": [fitted.settings], "sizes": [DOUBLING[16]], "cluster": "serial"})
    assert tree["bcast"]["time"].item() == pytest.approx(TIMES[16], rel=0.02)


def test_the_dataframe_has_each_measurement_beside_its_fit():
    cells = measure(machine(), [("allreduce", "ring")], DOUBLING[8:16])
    Path("times.csv").write_text(as_csv(cells))
    frame = calibrate(["latency.txt", "times.csv"], plot="fit.svg").to_dataframe()
    pingpong, collectives = frame[frame.collective.isna()], frame[frame.benchmark == "collectives"].sort_values("size")
    assert (pingpong["size"].tolist(), pingpong.measured.tolist()) == (DOUBLING, pytest.approx(TIMES, abs=1e-8))
    columns = ["collective", "algorithm", "nodes", "ranks_per_node", "size", "measured"]
    expected = [["allreduce", "openmpi.ring", 8, 1, cell.size, cell.seconds] for cell in cells]
    assert collectives[columns].to_numpy().tolist() == expected
    assert (pingpong.held_out.count(), collectives.held_out.count()) == (5, 8)
    assert np.allclose(frame.fitted, frame.measured, rtol=0.05, atol=0)
    assert "<svg" in Path("fit.svg").read_text()


def test_a_stream_alone_has_nothing_to_compare():
    fitted = calibrate(DATA / "benchmark-output/osu-bw-percentiles.txt", out="fitted.yaml")
    assert fitted.written == [Path("fitted.yaml")]
    assert fitted.to_dataframe().empty
    with pytest.raises(InputError, match="no times to plot"):
        fitted.figure()


@pytest.mark.parametrize(
    ("content", "keywords", "cause"),
    [
        (ALLREDUCE, {}, "give `nodes=`, `ranks_per_node=` and `algorithm=`"),
        (ALLREDUCE, {"nodes": 2.5}, "`nodes=`: 2.5 is not a whole number"),
        (ALLREDUCE, {"out": "fitted.txt"}, "`out=` names fitted.txt, but it must end in .yaml"),
        (ALLREDUCE, {"within_node": pd.DataFrame({"size": [8]})}, "path of a file, but .* DataFrame"),
        (ALLREDUCE, {"within_node": "~missing.txt"}, "~missing.txt"),
        (osu_latency(DOUBLING, TIMES / 10), {}, "Give its file with `within_node=`"),
        (f"{HEADER}\nbcast,openmpi.binomial,1,1,8,5e-6", {}, "no measurement is left"),
        (
            f"{HEADER}\nbcast,openmpi.default,4,1,8,5e-6\nbcast,mpich.binomial,4,1,8,5e-6",
            {},
            "openmpi.default and mpich.binomial, but a fit is of one library.*`algorithm=`",
        ),
    ],
)
def test_errors_name_keywords_and_no_flags(content, keywords, cause):
    Path("measured.txt").write_text(content)
    with pytest.raises(InputError, match=cause) as raised:
        calibrate("measured.txt", **keywords)
    assert "--" not in str(raised.value)


def test_the_plan_is_what_the_command_prints(capsys):
    assert main(["calibrate", "--plan", "--nodes", "6", "--ranks-per-node", "5", "--library", "mpich"]) == 0
    script = benchmark_plan(nodes=6, ranks_per_node=5, library="MPICH", out="plan.sh")
    assert script == capsys.readouterr().out == Path("plan.sh").read_text()
    assert "run 6 5 mpich.ring" in script
    assert "run 8 1 openmpi.binomial" in benchmark_plan()
    with pytest.raises(InputError, match="did you mean 'mpich'"):
        benchmark_plan(library="mpic")
