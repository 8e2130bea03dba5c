"""Messages within a node are limited by each rank's ports and by the node's memory."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from simcore import explain, load_platform, messages, simulate
from simcore.algorithms.registry import algorithms, find
from simcore.cases import Case
from simcore.engine.graph.compiler import Compiler
from tests.needs import DATA
from tests.simcore.engine.scalar import Scalar
from tests.simcore.engine.schedules import PLAIN, random_case, seconds

MIB = 1 << 20
PRESETS = Path(__file__).parents[3] / "conf" / "platform"
USERS = {"topology": "crossbar", "nodes": 200, "cores": 32, "bandwidth": "100Gbps", "latency": "400ns"}
DESCRIPTIONS = {path.stem: yaml.safe_load(path.read_text()) for path in PRESETS.glob("*.yaml")} | {"user's": USERS}


@pytest.fixture(scope="module", params=sorted(DESCRIPTIONS))
def platform(request):
    return load_platform(DESCRIPTIONS[request.param])


def node_rate(platform, collective, algorithm, accuracy):
    """The bytes per second that one full node moves."""
    hosts = ["n0"] * platform.cores[0]
    time = simulate(platform, collective, algorithm, hosts, [4 * MIB], accuracy=accuracy).item()
    return messages(collective, algorithm, len(hosts), 4 * MIB).nbytes.sum() / time


@pytest.mark.parametrize("accuracy", ["exact", "fast"])
@pytest.mark.parametrize("call", [("bcast", "openmpi.basic_linear"), ("gather", "simgrid.default")])
def test_one_rank_moves_no_more_than_one_message_does(platform, call, accuracy):
    assert 7e9 < node_rate(platform, *call, accuracy) <= 10e9


@pytest.mark.parametrize("accuracy", ["exact", "fast"])
@pytest.mark.parametrize("call", [("alltoall", "openmpi.linear"), ("allgather", "openmpi.ring")])
def test_a_node_moves_no_more_than_its_memory_does(platform, call, accuracy):
    assert 20e9 < node_rate(platform, *call, accuracy) <= 120e9


@pytest.mark.parametrize("nodes", [1, 2])
def test_linear_bcast_loses_on_full_nodes(platform, nodes):
    hosts = np.repeat(platform.hosts[:nodes], platform.cores[0])
    names = [found.name for found in algorithms("bcast") if found.family == "openmpi"]
    times = {name: simulate(platform, "bcast", name, hosts, [MIB], accuracy="fast").item() for name in names}
    assert times["openmpi.basic_linear"] > 2 * min(times.values())


@pytest.mark.parametrize(("keys", "rate"), [({}, 20e9), ({"memory_bandwidth": "7GB/s"}, 7e9)])
def test_memory_follows_the_rate_of_a_message_unless_it_is_given(keys, rate):
    platform = load_platform(USERS | {"intra_node_bandwidth": "2GB/s"} | keys)
    assert node_rate(platform, "alltoall", "openmpi.linear", "exact") == pytest.approx(rate, rel=1e-3)


def test_a_simgrid_file_has_no_ports():
    assert load_platform(DATA / "platforms/crossbar.xml").port_bandwidth is None


def test_an_explanation_names_the_port():
    why = explain(load_platform(USERS), "bcast", "openmpi.basic_linear", ["n0"] * 8, MIB, root=3)
    port = why.busiest_links[0]
    assert (port.name, port.messages, port.senders) == ("rank_3_send_port", 7, [3])
    assert port.busy == pytest.approx(1, rel=1e-3)
    assert why.lower_bound == pytest.approx(why.seconds, rel=1e-3)


@pytest.mark.parametrize("seed", range(60))
def test_the_shortcuts_and_a_scalar_simulator_agree(seed):
    schedule, _, hosts = random_case(seed, regular=seed % 2 == 0)
    hosts = np.arange(hosts.size) // (4, 8, 2)[seed % 3]
    where = load_platform(USERS | {"memory_bandwidth": ("25GB/s", "1TB/s")[seed % 5 == 0]}), hosts
    expected = [pytest.approx(Scalar(schedule, *where).seconds(), rel=1e-7)]
    for options in ({}, PLAIN, {"window": 6}):
        assert seconds([schedule], *where, **options) == expected


def test_ranks_with_ports_still_fold():
    schedules = [random_case(seed, regular=True) for seed in range(0, 30, 2)]
    platform = load_platform(USERS)
    assert sum(Compiler(platform, hosts * 0)(schedule).symmetry is not None for schedule, _, hosts in schedules) > 7


@pytest.mark.parametrize("collective", ["allgather", "reduce_scatter"])
def test_a_ring_is_not_extrapolated_before_the_ranks_of_a_node_drift_apart(collective):
    """A line through the first iterations, in which they are still in step, is too steep."""
    platform, hosts = load_platform(DESCRIPTIONS["fat-tree"]), np.arange(256) // 64
    schedule, _ = Case(platform, find(collective, "openmpi.ring"), hosts, []).plan(2048)
    fast = simulate(platform, collective, "openmpi.ring", [f"n{host}" for host in hosts], [2048], accuracy="fast")
    assert fast.tolist() == pytest.approx(seconds([schedule], platform, hosts, "fast"), rel=0.02)


@pytest.mark.parametrize("size", [6000, 8192])
def test_a_train_of_eager_messages_does_not_outrun_its_link(size):
    platform = load_platform(DESCRIPTIONS["fat-tree"])
    hosts = platform.hosts[::4]
    seconds = simulate(platform, "bcast", "openmpi.basic_linear", hosts, [size], accuracy="fast").item()
    assert seconds >= (len(hosts) - 1) * size / 25e9
