"""A fit to times that the simulator made finds the machine that made them."""

import gc
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import yaml

from simcore import load_platform
from simcore.errors import InputError
from simcore.network import with_settings
from simcore.prepared import prepare, rank_times
from simcore.units import parse_rate
from sweeper import resolve_platform
from sweeper.calibration import simulation
from sweeper.calibration.calibrate import fit_platform
from sweeper.calibration.findings import platform_text
from sweeper.calibration.model import Model
from sweeper.inputs.measurements.records import Measured, Measurements, Sample
from tests.sweeper.calibration.machine import DOUBLING, KIB, MIB, machine, measure, one_way

SIZES = [64, 2 * KIB, 8 * KIB, 32 * KIB, 512 * KIB]
RUNS = [
    ("gather", "basic_linear"),
    ("scatter", "linear_nb"),
    ("bcast", "binomial"),
    ("allreduce", "recursive_doubling"),
    ("alltoall", "modified_bruck"),
]
UNSEEN = [("allreduce", "rabenseifner"), ("reduce", "binomial"), ("alltoall", "linear"), ("allgather", "ring")]


def pingpong(platform, within=False):
    return list(map(Sample, DOUBLING, one_way(platform, DOUBLING, within)))


def written(calibration):
    return load_platform(yaml.safe_load(platform_text(calibration)))


def errors(fitted, truth, **layout):
    """On algorithms, sizes and a layout that the fit has not seen."""
    ours, true = (measure(platform, UNSEEN, [512, 128 * KIB, 4 * MIB], **layout) for platform in (fitted, truth))
    return np.array([abs(row.seconds / other.seconds - 1) for row, other in zip(ours, true, strict=True)])


def test_pingpong_alone_is_reproduced_between_nodes_and_within_one():
    truth = machine(intra_node_bandwidth="12GB/s", intra_node_latency="100ns")
    calibration = fit_platform(Measurements(pingpong(truth), pingpong(truth, within=True)))
    fitted = written(calibration)
    for within in (False, True):
        assert one_way(fitted, DOUBLING, within) == pytest.approx(one_way(truth, DOUBLING, within), rel=0.02)
    assert fitted.protocol.eager_threshold == 16 * KIB
    assert len(fitted.hosts) > 100_000
    assert "reduce_per_byte" in " ".join(calibration.doubts)
    assert "latency" not in " ".join(calibration.doubts)


def test_collectives_with_pingpong_give_the_costs():
    truth = machine()
    calibration = fit_platform(Measurements(pingpong(truth), collectives=measure(truth, RUNS, SIZES)))
    protocol = written(calibration).protocol
    assert protocol.eager_threshold == 16 * KIB
    assert protocol.send_overhead(8) == pytest.approx(300e-9, rel=0.1)
    assert protocol.recv_overhead(8) == pytest.approx(200e-9, rel=0.1)
    assert protocol.reduce_per_byte(MIB) == pytest.approx(0.3e-9, rel=0.1)
    assert protocol.copy_per_byte(MIB) == pytest.approx(0.15e-9, rel=0.1)
    assert {"send_overhead", "recv_overhead", "reduce_per_byte", "copy_per_byte"} <= calibration.fitted
    assert errors(written(calibration), truth, nodes=12).max() < 0.05


def test_collectives_alone_are_enough_despite_noise_and_an_outlier():
    truth, random = machine(), np.random.default_rng(0)
    rows = [replace(row, seconds=row.seconds * random.lognormal(0, 0.02)) for row in measure(truth, RUNS, SIZES)]
    rows[7] = replace(rows[7], seconds=20 * rows[7].seconds)
    calibration = fit_platform(Measurements(collectives=rows))
    assert errors(written(calibration), truth, nodes=12).max() < 0.1
    (comparison,) = calibration.comparisons
    assert comparison.held_out_errors.size == len(rows)
    assert np.median(comparison.held_out_errors) < 0.1


def test_a_slow_network_on_which_messages_queue_and_take_turns():
    turns = {"exchange_per_byte": {65535: "150ns"}, "reducing_exchange_factor": 1, "duplex_factor": 0.4}
    protocol = {"eager_threshold": "64KiB", "detached_threshold": "8KiB", "latency_factor": {"64KiB": 3}} | turns
    truth = machine(bandwidth="6MB/s", latency="100us", protocol=protocol)
    runs = [("allgather", "recursive_doubling"), ("allreduce", "recursive_doubling"), ("allreduce", "ring")]
    rows = measure(truth, runs, [16 * KIB, 32 * KIB, 64 * KIB, 256 * KIB, 512 * KIB, MIB], nodes=4)
    fitted = written(fit_platform(Measurements(pingpong(truth), collectives=rows)))
    assert errors(fitted, truth).reshape(len(UNSEEN), -1)[:, 1:].max() < 0.05  # No cell shows the overheads.
    ours, true = (measure(platform, [("bcast", "pipeline(segment=16384)")], [MIB]) for platform in (fitted, truth))
    assert ours[0].seconds == pytest.approx(true[0].seconds, rel=0.02)
    assert true[0].seconds < 1.5 * MIB / 6e6


def test_the_effective_taper_of_a_base():
    base = machine(topology="fat-tree", nodes_per_switch=4)
    truth = with_settings(base, {"taper": 3})
    rows = measure(truth, [("alltoall", "pairwise"), ("allgather", "ring")], SIZES[2:], nodes=16)
    fitted = written(calibration := fit_platform(Measurements(pingpong(truth), collectives=rows), base))
    assert (fitted.settings["taper"], len(fitted.hosts)) == (3, 16)
    assert "taper" in calibration.fitted


def test_the_bandwidth_that_a_nodes_ranks_share():
    truth = machine(intra_node_bandwidth="10GB/s", memory_bandwidth="28GB/s")
    rows = measure(truth, [("allgather", "ring"), ("bcast", "binomial")], SIZES[2:], nodes=1, ranks_per_node=8)
    calibration = fit_platform(Measurements(pingpong(truth), pingpong(truth, within=True), collectives=rows))
    assert float(written(calibration).settings["memory_bandwidth"].removesuffix("GB/s")) == pytest.approx(28, rel=0.1)
    assert "memory_bandwidth" in calibration.fitted


def fitted_on_full_nodes(truth, runs, sizes, nodes, ranks_per_node=8):
    rows = measure(truth, runs, sizes, nodes=nodes, ranks_per_node=ranks_per_node)
    calibration = fit_platform(Measurements(pingpong(truth), pingpong(truth, within=True), collectives=rows))
    return written(calibration), calibration


def test_the_sockets_of_a_node():
    truth = machine(sockets=2, inter_socket_latency="800ns", inter_socket_bandwidth="10GB/s")
    runs = [("allreduce", "recursive_doubling"), ("allgather", "ring"), ("alltoall", "pairwise"), ("bcast", "binomial")]
    fitted, calibration = fitted_on_full_nodes(truth, runs, [*SIZES, 4 * MIB], 1)
    assert fitted.settings["sockets"] == 2
    assert {"sockets", "inter_socket_bandwidth"} <= calibration.fitted
    assert np.median(errors(fitted, truth, nodes=1, ranks_per_node=8)) < 0.05


@pytest.mark.parametrize(("key", "value", "parse"), [("cards", 4, int), ("message_rate", "5M/s", parse_rate)])
def test_the_cards_of_a_node_and_their_message_rate(key, value, parse):
    truth = machine(**{key: value})
    runs = [("alltoall", "linear"), ("alltoall", "pairwise"), ("allreduce", "recursive_doubling")]
    # With one number of ranks on a node, a card's gap between messages and a sender's overhead look alike.
    rows = [row for ranks in (1, 4, 8) for row in measure(truth, runs, [8, *SIZES], nodes=4, ranks_per_node=ranks)]
    fitted = written(fit_platform(Measurements(pingpong(truth), pingpong(truth, within=True), collectives=rows)))
    assert parse(fitted.settings[key]) == pytest.approx(parse(value), rel=0.2)
    assert one_way(fitted, DOUBLING) == pytest.approx(one_way(truth, DOUBLING), rel=0.03)
    assert np.median(errors(fitted, truth, nodes=3, ranks_per_node=8)) < 0.05


def test_a_plain_node_stays_plain():
    fitted, _ = fitted_on_full_nodes(machine(), RUNS, SIZES, 2)
    assert not fitted.settings.keys() & {"sockets", "cards", "message_rate", "inter_socket_latency"}
    assert not fitted.protocol.socket_buffer


def test_the_sockets_and_cards_that_a_base_states_are_kept():
    truth = machine()
    rows = measure(truth, RUNS, SIZES, nodes=2, ranks_per_node=8)
    fitted = written(fit_platform(Measurements(pingpong(truth), collectives=rows), machine(sockets=4, cards=2), True))
    assert (fitted.settings["sockets"], fitted.settings["cards"]) == (4, 2)


def test_the_eager_threshold_within_a_node():
    truth = with_settings(machine(), {"protocol.intra_node_eager_threshold": "1KiB"})
    runs = [("scatter", "basic_linear"), ("gather", "basic_linear"), ("bcast", "binomial")]
    fitted, _ = fitted_on_full_nodes(truth, runs, DOUBLING[7:16], 1)
    assert (fitted.protocol.intra_node_eager_threshold, fitted.protocol.eager_threshold) == (KIB, 16 * KIB)


def test_socket_buffers_are_found_only_on_a_slow_network():
    for latency, found in (("50us", 4 * MIB), ("1us", 0)):
        truth = with_settings(machine(latency=latency, bandwidth="100MB/s"), {"protocol.socket_buffer": "4MiB"})
        rows = measure(truth, [("scatter", "binomial"), ("scatter", "linear_nb")], DOUBLING[12:20])
        assert fit_platform(Measurements(pingpong(truth), collectives=rows)).protocol.socket_buffer == found


def test_a_ring_shows_sends_that_return_only_on_delivery():
    """On a cloud's TCP, bcast of 1 MiB on 8 x 36 ranks took 2,849 us as a tree and 9,721 us as a ring."""
    keys = {"defaults": ["ethernet"], "taper": 1, "bandwidth": "100Gbps", "latency": "14us"}
    cloud = resolve_platform(keys | {"protocol": {"tcp_gamma": 70000}})
    truth, runs = (
        with_settings(cloud, {"protocol.detached_threshold": 512}),
        [("bcast", "knomial"), ("bcast", "scatter_allgather_ring")],
    )
    tree, ring = measure(truth, runs, [MIB], ranks_per_node=36)
    assert (tree.seconds, ring.seconds) == pytest.approx((2849e-6, 9721e-6), rel=0.2)
    rows = measure(truth, runs, DOUBLING[10:20], nodes=2, ranks_per_node=12)
    fitted = written(fit_platform(Measurements(pingpong(truth), pingpong(truth, within=True), collectives=rows), cloud))
    assert measure(fitted, runs[1:], [MIB], ranks_per_node=36)[0].seconds == pytest.approx(ring.seconds, rel=0.1)


def test_a_job_too_large_for_events_is_fitted_as_a_sweep_times_it(caplog):
    truth = machine(cores=128, memory_bandwidth="28GB/s")
    rows = measure(truth, [("allgather", "ring")], SIZES[2:], nodes=3, ranks_per_node=128)
    assert not any(cell.prepared for cell in simulation.affordable(rows, truth, 0).values())
    calibration = fit_platform(Measurements(pingpong(truth), pingpong(truth, within=True), collectives=rows))
    assert "Leaving out" not in caplog.text
    assert calibration.comparisons[-1].errors.max() < 0.1


def test_large_jobs_do_not_crowd_small_ones_out(monkeypatch):
    monkeypatch.setattr(simulation, "_BUDGET", 40_000)
    rows = [
        Measured("alltoall", "openmpi.pairwise", *layout, size, 1) for layout in ((4, 1), (5, 12)) for size in DOUBLING
    ]
    kept = [row.nodes for row in simulation.affordable(rows, machine(), 0)]
    assert kept.count(4) > 2 * kept.count(5) > 0


@pytest.mark.parametrize(("label", "factor"), [("openmpi.default", 0.3), ("vendor.default", 1)])
def test_a_default_that_is_not_the_simulated_one_stays_out_of_the_fit(label, factor):
    truth = machine()
    rows = measure(truth, [*RUNS, ("bcast", "default")], SIZES)
    plain = measure(truth, [("allreduce", "default")], SIZES)
    rows += [replace(row, algorithm=label, seconds=factor * row.seconds) for row in plain]
    calibration = fit_platform(Measurements(pingpong(truth), collectives=rows))
    assert calibration.record.unsimulated_defaults == {"allreduce"}
    assert calibration.comparisons[-1].measured.size == len(rows) - len(plain)
    assert errors(written(calibration), truth, nodes=12).max() < 0.05
    assert "A plain run of allreduce is not the simulated one" in " ".join(calibration.findings)


def test_what_no_cell_shows_is_not_called_fitted():
    calibration = fit_platform(Measurements(collectives=measure(machine(), [("bcast", "binomial")], SIZES)))
    doubts = " ".join(calibration.doubts)
    assert all(key in doubts for key in ("reduce_per_byte", "copy_per_byte", "intra_node_latency", "memory_bandwidth"))
    assert "bandwidth" in calibration.fitted


def test_a_mean_over_ranks_is_fitted_as_a_mean(read):
    truth, text = machine(), "# OSU MPI Gather Latency Test\n# Size  Avg Latency(us)\n"
    for row in (rows := measure(truth, [("gather", "binomial")], SIZES)):
        (ends,) = rank_times([(prepare(simulation.case_of(row, truth))[0], truth.protocol)])
        assert ends.mean() < 0.7 * row.seconds
        text += f"{row.size}  {1e6 * ends.mean():.3f}\n"
    found = read(text, nodes=8, ranks_per_node=1, algorithm="openmpi.binomial")
    calibration = fit_platform(Measurements(pingpong(truth), collectives=found.collectives))
    assert calibration.comparisons[-1].errors.max() < 0.1
    ours = measure(written(calibration), [("gather", "binomial")], SIZES)
    assert [row.seconds for row in ours] == pytest.approx([row.seconds for row in rows], rel=0.15)


def test_times_that_no_machine_gives_are_refused():
    seconds = 10 ** np.random.default_rng(1).uniform(-6, -2, 8)
    rows = [Measured("bcast", "openmpi.binomial", 4, 1, 8**at, time) for at, time in enumerate(seconds)]
    with pytest.raises(InputError, match="cannot fit the collectives"):
        fit_platform(Measurements(collectives=rows))


def test_microseconds_given_as_seconds_are_refused():
    samples = [sample._replace(seconds=1e6 * sample.seconds) for sample in pingpong(machine())]
    rows = [replace(row, seconds=1e6 * row.seconds) for row in measure(machine(), RUNS[2:3], SIZES)]
    for found in (Measurements(samples), Measurements(collectives=rows)):
        with pytest.raises(InputError, match="Check the units"):
            fit_platform(found)


def kept_bytes(row, platform, streams):
    """The memory that a cell holds after it was timed under each of these memory bandwidths."""
    model = Model(platform, layouts=frozenset([row.call[1:3]]))
    trials = [model.start() | {"memory_bandwidth": count} for count in streams]
    tracemalloc.start()
    try:
        cells = simulation.Cells(model, simulation.affordable([row], platform, 0))
        times = cells.simulate(
            [simulation.Lane(0, cells.links(values)[0], model.protocol(values)) for values in trials]
        )
        gc.collect()
        return times, tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_a_large_job_keeps_only_its_folded_operations():
    _, kept = kept_bytes(Measured("alltoall", "openmpi.linear", 64, 4, 8192, 1e-3), machine(nodes=64), [1, 2, 3])
    assert kept < 8e6  # Its 130,000 operations take as much for each of the four layouts.


def test_layouts_past_the_limit_are_dropped_and_give_the_same_times(monkeypatch):
    row, streams = Measured("alltoall", "openmpi.linear", 16, 8, 8192, 1e-3), range(1, 13)
    times, unlimited = kept_bytes(row, machine(), streams)
    monkeypatch.setattr(simulation, "_MOST_KEPT", 1)
    same, limited = kept_bytes(row, machine(), streams)
    assert np.ravel(same) == pytest.approx(np.ravel(times))
    assert limited < unlimited / 3


def test_pingpong_of_small_sizes_gives_the_latency_but_no_bandwidth(caplog):
    calibration = fit_platform(Measurements(pingpong(truth := machine())[:6]))
    assert one_way(written(calibration), [8]) == pytest.approx(one_way(truth, [8]), rel=0.02)
    assert "bandwidth" not in calibration.fitted
    assert "no curve of its own" in caplog.text


def test_cells_that_cannot_be_simulated_are_counted(caplog):
    rows = [Measured("bcast", "vendor.secret", 4, 1, 8, 1e-6), Measured("bcast", "openmpi.binomial", 1, 1, 8, 1e-6)]
    rows.append(Measured("alltoall", "openmpi.two_proc", 4, 1, 8, 1e-6))
    rows.append(Measured("bcast", "simgrid.SMP_binomial", 3, 3, 8, 1e-6))
    with pytest.raises(InputError, match="no measurement is left"):
        fit_platform(Measurements(collectives=rows))
    assert "1 cell: vendor.secret is not in the catalogue" in caplog.text
    assert "1 cell: simgrid.SMP_binomial can deadlock on 3 x 3 ranks" in caplog.text
    assert "1 cell: one rank" in caplog.text
    assert "1 cell: openmpi.two_proc needs exactly two ranks" in caplog.text


def test_a_base_must_hold_the_measured_jobs():
    with pytest.raises(InputError, match="need 32 nodes"):
        fit_platform(Measurements(collectives=[Measured("bcast", "openmpi.binomial", 32, 1, 8, 1e-6)]), machine())
