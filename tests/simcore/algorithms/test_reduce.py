"""What the recorded SimGrid times and library observations do not show about reduce."""

import numpy as np
import pytest

import simcore
from simcore.algorithms.registry import algorithms
from simcore.errors import NotApplicable
from tests.needs import DATA
from tests.observe.behaviour import simulated
from tests.observe.cases import Case

MARKED = [algorithm for algorithm in algorithms("reduce") if algorithm.family != "simgrid"]


def behaviour(*arguments, **options):
    return simulated(Case("reduce", *arguments, **options).plan()[0])


@pytest.mark.parametrize("algorithm", MARKED, ids=lambda algorithm: algorithm.name)
@pytest.mark.parametrize("nodes", ["001", "0011222", "01230123", "0000001111112"])
def test_every_vector_but_one_is_reduced_once(algorithm, nodes):
    parameters = {"segment": 1000} if "segment" in algorithm.parameters else {}
    lines = behaviour(algorithm.name, len(nodes), 4008, root=1, parameters=parameters, nodes=nodes)
    assert sum(int(line.split()[-2]) for line in lines) == (len(nodes) - 1) * 4008


def test_open_mpi_posts_the_next_receive_before_it_waits():
    lines = behaviour("openmpi.binomial", 8, 24, parameters={"segment": 16})
    assert lines[4] == "r5 r6 w1 r5 w1 s0:16 w1 r6 w2 s0:8 w1 +48 =0"


def test_open_mpi_leaves_keep_a_window_of_synchronous_sends():
    def leaf(requests):
        return behaviour("openmpi.pipeline", 2, 32, parameters={"segment": 8, "requests": requests})[1]

    assert leaf(2) == "I0:8 I0:8 w1 I0:8 w1 I0:8 w2 +0 =0"
    assert leaf(4) == leaf(0) == "s0:8 w1 " * 4 + "+0 =0"


@pytest.mark.parametrize(("ranks", "hops"), [(2, 1), (8, 7)])
def test_a_chain_takes_one_transfer_a_hop(ranks, hops):
    platform = simcore.load_platform(DATA / "platforms/crossbar.xml")
    hosts = [f"n{rank}" for rank in range(ranks)]
    transfer = simcore.simulate(platform, "bcast", "mpich.binomial", hosts[:2], [2**20])
    assert simcore.simulate(platform, "reduce", "openmpi.pipeline", hosts, [2**20]) == pytest.approx(hops * transfer)


def test_open_mpi_rabenseifner_falls_back_below_a_power_of_two_of_elements():
    def trail(count):
        return [
            entered.algorithm.name for entered in Case("reduce", "openmpi.rabenseifner", 12, 8 * count).plan()[1].trail
        ]

    assert trail(7) == ["openmpi.rabenseifner", "openmpi.linear"]
    assert trail(8) == ["openmpi.rabenseifner"]


def test_simgrid_scatter_gather_pads_a_short_vector_only_on_a_power_of_two():
    plan = simcore.messages("reduce", "simgrid.scatter_gather", 4, 8)
    assert np.sort(plan.nbytes[plan.src == 1]).tolist() == [8, 16, 16]
    with pytest.raises(NotApplicable, match="an element per rank"):
        simcore.messages("reduce", "simgrid.scatter_gather", 6, 8)
