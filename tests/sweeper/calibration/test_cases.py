"""Files as users have them, through the command. The shaped link was measured; the others are made up."""

import shutil
from pathlib import Path

import pytest

from simcore import simulate
from sweeper.cli import main
from sweeper.experiment.platforms import resolve_platform
from tests.needs import DATA
from tests.sweeper.calibration.machine import KIB, MIB, one_way


@pytest.fixture
def calibrate(workdir, capsys):
    """Gives the fitted platform, or None if the command refused, and all that it said."""
    shutil.copytree(DATA / "benchmark-output", workdir, dirs_exist_ok=True)

    def calibrate(words):
        status = main(["calibrate", *words.split(), "--out", "fitted.yaml", "--plot", "fit.svg"])
        assert (status, Path("fitted.yaml").exists()) in ((0, True), (2, False))
        return None if status else resolve_platform("fitted.yaml"), " ".join("".join(capsys.readouterr()).split())

    return calibrate


def latency_and_bandwidth(platform):
    small, large = one_way(platform, [1, 1024 * MIB])
    return small, 1024 * MIB / large


def test_the_table_of_gpu_buffers_is_named_and_skipped(calibrate):
    fitted, said = calibrate("osu-host-and-gpu.txt")
    assert latency_and_bandwidth(fitted) == pytest.approx((2e-6, 20e9), rel=0.01)
    assert "skipped 1 table of 12 rows (OSU MPI-CUDA Latency Test, line 19): these are GPU buffers" in said


def test_the_collectives_of_a_file_within_a_node_are_used(calibrate):
    fitted, said = calibrate("imb-two-nodes.txt --within-node imb-one-node.txt --ranks-per-node 2")
    assert "Collectives: 4 cells" in said
    (seconds,) = simulate(fitted, "allreduce", "openmpi.default", [fitted.hosts[0]] * 2, [4 * MIB])
    assert seconds == pytest.approx(2097.75e-6, rel=0.2)


def test_a_shaped_link_has_its_sustained_rate_even_for_small_segments(calibrate):
    text = Path("shaped-50mbit.txt").read_text()
    Path("pair.txt").write_text(text.partition("# collsweep: nodes=1")[0])
    fitted, said = calibrate("pair.txt")
    assert "bandwidth 5.8" in said
    assert latency_and_bandwidth(fitted) == pytest.approx((187e-6, 5.9e6), rel=0.03)
    (pipelined,) = simulate(fitted, "bcast", "openmpi.pipeline", fitted.hosts[:2], [MIB], segment=4 * KIB)
    assert MIB / pipelined < 6e6


def test_a_stream_with_percentiles(calibrate):
    fitted, _ = calibrate("osu-bw-percentiles.txt")
    assert latency_and_bandwidth(fitted)[1] == pytest.approx(19.96e9, rel=0.01)


def test_a_log_with_timestamps(calibrate):
    fitted, said = calibrate("imb-ci-timestamps.txt")
    assert latency_and_bandwidth(fitted) == pytest.approx((1.5e-6, 12e9), rel=0.01)
    assert "skipped" not in said


def test_output_pasted_from_an_issue(calibrate):
    fitted, _ = calibrate("osu-markdown-escaped.txt --nodes 4 --ranks-per-node 1")
    seconds = simulate(fitted, "alltoallv", "openmpi.default", fitted.hosts[:4], [8, 4096])
    assert seconds == pytest.approx([9.46e-6, 14.23e-6], rel=0.05)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("osu-gpu-only.txt", "these are GPU buffers"),
        ("osu-core-pairs.txt", "not of one path: 2B takes from 170ns to 620ns"),
        ("imb-two-nodes.txt --within-node osu-core-pairs.txt", "within a node are not of one path"),
        ("imb-one-node.txt", "takes 300ns, less than any network does"),
        ("course-pingpong.csv", "the header in line 1 lacks size, seconds"),
    ],
)
def test_refusals_name_the_cause(calibrate, words, cause):
    fitted, said = calibrate(words)
    assert fitted is None
    assert cause in said
