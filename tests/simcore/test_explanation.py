import itertools

import numpy as np
import pytest

import simcore
from simcore.algorithms import registry
from simcore.engine import recording
from sweeper.experiment.platforms import read_platform, resolve_platform

LATENCY, BANDWIDTH, SIZE = 1e-6, 1e9, 1_000_000
WIRE = SIZE + 16  # With its envelope.


def crossbar(**protocol):
    """Round figures, and no cost that is not named."""
    free = dict.fromkeys(["send_overhead", "recv_overhead", "reduce_per_byte", "copy_per_byte"], 0)
    plain = free | {"latency_factor": 1, "bandwidth_factor": 1} | protocol
    changes = {"bandwidth": BANDWIDTH, "latency": LATENCY} | {f"protocol.{key}": value for key, value in plain.items()}
    return read_platform("crossbar").changed(changes).load()


def parts(why):
    return why.latency, why.transfer, why.contention, why.local_work


def test_a_linear_bcast_contends_on_the_roots_link():
    platform = crossbar()
    why = simcore.explain(platform, "bcast", "openmpi.basic_linear", platform.hosts[:5], SIZE, root=2)
    assert parts(why) == pytest.approx((2 * LATENCY, WIRE / BANDWIDTH, 3 * WIRE / BANDWIDTH, 0))
    assert why.lower_bound == pytest.approx(4 * WIRE / BANDWIDTH)
    first, *others = why.busiest_links
    assert first[:3] == (platform.route(platform.hosts[2], platform.hosts[0]).links[0].name, 4, 4 * SIZE)
    assert (first.senders, first.receivers) == ([2], [0, 1, 3, 4])
    assert sorted((link.senders, link.receivers) for link in others) == [([2], [rank]) for rank in (0, 1, 3, 4)]
    assert [link.busy for link in (first, *others)] == pytest.approx(
        np.array([4, 1, 1, 1, 1]) * WIRE / BANDWIDTH / why.seconds
    )


def test_recursive_doubling_pays_for_each_round():
    platform = crossbar(reduce_per_byte="2ns", call_overhead="5us")
    why = simcore.explain(platform, "allreduce", "simgrid.rdb", platform.hosts[:8], SIZE)
    assert parts(why) == pytest.approx((6 * LATENCY, 3 * WIRE / BANDWIDTH, 0, 3 * SIZE * 2e-9 + 5e-6))
    working = why.timeline.working
    assert np.bincount(working.rank, working.end - working.start) == pytest.approx([3 * SIZE * 2e-9] * 8)


def test_a_wait_pays_for_its_receives_one_after_another():
    platform = crossbar(recv_overhead="100us")
    why = simcore.explain(platform, "alltoall", "openmpi.linear", platform.hosts[:4], 8)
    assert (why.latency, why.local_work) == pytest.approx((2 * LATENCY, 300e-6))


@pytest.fixture(scope="module")
def torus():
    return resolve_platform("torus")


@pytest.mark.parametrize("collective", registry.COLLECTIVES)
def test_every_algorithm_is_accounted_for(torus, collective):
    """The path is a chain without gaps, of real waits, whose parts add up to the simulated time."""
    hosts = [torus.hosts[at] for at in (0, 0, 1, 1, 9, 9, 20, 20)]
    for algorithm, size in zip(registry.algorithms(collective), itertools.cycle([64, 40_000])):
        (seconds,) = simcore.simulate(torus, collective, algorithm.name, hosts, [size])
        if not np.isfinite(seconds):
            with pytest.raises((simcore.NotApplicable, simcore.InputError)):
                simcore.explain(torus, collective, algorithm.name, hosts, size)
            continue
        why = simcore.explain(torus, collective, algorithm.name, hosts, size)
        check(why, seconds, simcore.messages(collective, algorithm.name, len(hosts), size, hosts=hosts))


def test_requests_that_complete_in_any_order(torus):
    call = torus, "alltoall", "openmpi.linear_sync(requests=2)", torus.hosts[:7]
    check(simcore.explain(*call, 50_000), *simcore.simulate(*call, [50_000]), simcore.messages(*call[1:3], 7, 50_000))


def check(why, seconds, plan):
    timeline, messages, path = why.timeline, why.timeline.messages, why.timeline.critical_path
    assert (why.seconds, sum(parts(why))) == pytest.approx((seconds, seconds), rel=1e-6)
    assert min(parts(why)) >= 0
    assert why.lower_bound <= seconds * (1 + 1e-9) or why.fault
    assert sorted(zip(messages.src, messages.dst, messages.nbytes, strict=True)) == sorted(
        zip(plan.src, plan.dst, plan.nbytes, strict=True)
    )
    assert [leg.start for leg in path] == pytest.approx([0, *(leg.end for leg in path[:-1])], rel=1e-9)
    ends = [{leg.rank} | ({messages.dst[leg.message]} if leg.message is not None else set()) for leg in path]
    assert all(before & after for before, after in itertools.pairwise(ends))
    worked = np.bincount(timeline.working.rank, timeline.working.end - timeline.working.start, 8)
    on_path = np.bincount(
        [leg.rank for leg in path], [(leg.end - leg.start) * (leg.message is None) for leg in path], 8
    )
    assert (on_path <= worked * (1 + 1e-6) + 1e-15).all()


def test_it_names_what_really_runs(torus):
    assert simcore.explain(torus, "allreduce", "openmpi.ring", torus.hosts[:4], 8).runs == "openmpi.recursive_doubling"


def test_one_rank_sends_nothing():
    platform = crossbar()
    why = simcore.explain(platform, "bcast", "openmpi.binomial", platform.hosts[:1], SIZE)
    assert (why.seconds, len(why.timeline.messages), why.busiest_links) == (0, 0, [])


def test_too_many_operations_are_refused(torus):
    with pytest.raises(simcore.InputError, match=f"{recording.MAX_OPERATIONS:,} .* use fewer ranks"):
        simcore.explain(torus, "alltoall", "openmpi.pairwise", torus.hosts[:512] * 8, 8)
