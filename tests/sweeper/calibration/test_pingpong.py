import numpy as np
import pytest

from sweeper.calibration import pingpong
from sweeper.calibration.curve import Curve, Segment
from sweeper.inputs.measurements.files import read_files
from sweeper.inputs.measurements.records import Sample, disagreement
from tests.needs import SHARED, needs_shared
from tests.sweeper.calibration.machine import DOUBLING, KIB

TRUTH = Curve((Segment(0, 2e-6, 4e-10), Segment(KIB, 3.2e-6, 2e-10), Segment(32 * KIB, 15e-6, 1e-10)), 1e10)
SIZES = np.array(DOUBLING, float)


def timings(*columns):
    return pingpong.summarise(list(map(Sample, *columns)))


def fitted(*columns):
    return pingpong.fit_curve(timings(*columns))


def test_a_benchmarks_table_gives_the_lines_and_their_switches():
    curve = fitted(SIZES, TRUTH(SIZES))
    assert curve.switches == TRUTH.switches
    assert (curve.latency, curve.bandwidth) == pytest.approx((2e-6, 1e10), rel=0.01)
    assert curve.eager_threshold == 32 * KIB
    assert not list(pingpong.anomalies(SIZES, TRUTH(SIZES), curve))


@pytest.mark.parametrize("seed", range(3))
def test_noise_alone_makes_no_switch(seed):
    curve = fitted(SIZES, (1e-6 + SIZES / 5e9) * np.random.default_rng(seed).lognormal(0, 0.015, SIZES.size))
    assert curve.switches == []
    assert curve.eager_threshold is None


@pytest.mark.parametrize("seed", range(3))
def test_raw_samples_with_a_heavy_tail(seed):
    random = np.random.default_rng(seed)
    sizes = np.round(2 ** random.uniform(0, 21, 200)).repeat(20)
    seconds = TRUTH(sizes) * random.lognormal(0, 0.04, sizes.size) * np.where(random.random(sizes.size) < 0.1, 30, 1)
    curve = fitted(sizes, seconds)
    assert curve.switches == pytest.approx(TRUTH.switches, rel=0.2)
    assert not disagreement(map(Sample, sizes, seconds))
    assert np.percentile(np.abs(curve(sizes) / TRUTH(sizes) - 1), 90) < 0.03


def test_the_time_in_the_send_shows_its_overhead_and_where_it_blocks():
    sends = np.where(SIZES < 8 * KIB, 0.4e-6 + SIZES * 1e-11, TRUTH(SIZES))
    curve = fitted(SIZES, TRUTH(SIZES), sends)
    assert (curve.eager_threshold, curve.send_overhead) == (8 * KIB, pytest.approx(0.4e-6, rel=0.01))
    assert curve(SIZES) == pytest.approx(TRUTH(SIZES), rel=0.01)


@pytest.mark.parametrize("at", [0, 6, 18, 22])
def test_one_wild_size_is_left_out_and_reported(at):
    seconds = TRUTH(SIZES)
    seconds[at] *= 80
    curve = fitted(SIZES, seconds)
    assert curve(SIZES) == pytest.approx(TRUTH(SIZES), rel=0.05)
    assert "1 of 23 sizes as outliers" in " ".join(pingpong.anomalies(SIZES, seconds, curve))


def test_a_lasting_jump_is_reported():
    seconds = TRUTH(SIZES) + 400e-6 * (SIZES >= 8 * KIB)
    assert "at 8KiB, too far for a protocol switch" in " ".join(
        pingpong.anomalies(SIZES, seconds, fitted(SIZES, seconds))
    )


@pytest.mark.parametrize(("rate", "burst"), [(6e6, 2 * KIB), (125e6, 32 * KIB), (1.25e9, 512 * KIB)])
def test_no_size_is_faster_than_a_shaped_link_sustains(rate, burst):
    curve = fitted(SIZES, 20e-6 + np.maximum(SIZES / (10 * rate), (SIZES - burst) / rate))
    assert curve.bandwidth == pytest.approx(rate, rel=0.02)
    assert min(segment.per_byte for segment in curve.segments) >= 1 / curve.bandwidth


def test_a_slow_size_beside_a_burst_adds_no_latency():
    sizes = 2.0 ** np.arange(3, 21)
    seconds = np.maximum(230e-6, (sizes - 2500) / 6e6) + 1.7e-3 * (sizes == 8 * KIB)
    curve = pingpong.fit_curve(timings(sizes, seconds), stream=6e6)
    assert curve(sizes) == pytest.approx(230e-6 + sizes / 6e6, rel=0.1)


def test_sizes_below_a_slower_protocol_keep_their_times():
    seconds = 2e-6 + SIZES / np.where(SIZES < 512 * KIB, 12e9, 6e9)
    assert fitted(SIZES, seconds)(SIZES) == pytest.approx(seconds, rel=0.03)


def test_within_a_node_messages_that_fit_a_cache_keep_their_times():
    seconds = 2e-7 + np.maximum(SIZES / 20e9, (SIZES - 128 * KIB) / 8e9)
    curve = pingpong.fit_curve(timings(SIZES, seconds), within_node=True)
    assert curve(SIZES[:18]) == pytest.approx(seconds[:18], rel=0.03)


@pytest.mark.parametrize(("part", "complete"), [(slice(None), True), (slice(10), False), (slice(17, None), False)])
def test_a_curve_needs_both_small_and_large_sizes(part, complete):
    assert timings(SIZES[part], TRUTH(SIZES[part])).is_complete() is complete


@needs_shared
def test_the_switches_of_taurus_are_those_that_its_authors_chose():
    found = read_files([SHARED / "public/measured/simgrid-calibration/taurus-pingpong.csv.gz"])
    switches = np.array(pingpong.fit_curve(pingpong.summarise(found.between_nodes)).switches)
    for size in (1420, 33500, 65536, 320000):
        assert np.abs(switches / size - 1).min() <= 0.1
