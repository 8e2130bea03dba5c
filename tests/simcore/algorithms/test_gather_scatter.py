"""Gathers and scatters: what no installed library or recorded time shows."""

import numpy as np
import pytest

import simcore
from simcore.algorithms.registry import algorithms
from simcore.errors import NotApplicable
from tests.observe.behaviour import simulated
from tests.observe.cases import Case

ALL = [found for collective in ("gather", "gatherv", "scatter", "scatterv") for found in algorithms(collective)]


@pytest.mark.parametrize("algorithm", ALL, ids=lambda found: f"{found.collective} {found.name}")
@pytest.mark.parametrize(("ranks", "root"), [(1, 0), (12, 3), (99, 96), (258, 0)])
def test_each_rank_ends_up_one_block_lighter_or_heavier(algorithm, ranks, root):
    if algorithm.name == "openmpi.han":
        ranks = max(ranks, 6)  # It declines one node.
    weights = np.arange(ranks) % 4 if algorithm.collective.endswith("v") else None
    hosts = [f"n{rank // 3}" for rank in range(ranks)]
    sent = simcore.messages(algorithm.collective, algorithm.name, ranks, 4000, hosts=hosts, root=root, weights=weights)
    gained = np.bincount(sent.dst, sent.nbytes, ranks) - np.bincount(sent.src, sent.nbytes, ranks)
    expected = np.full(ranks, 4000) * (1 if weights is None else weights)
    expected[root] -= expected.sum()
    assert gained.tolist() == (expected if algorithm.collective.startswith("scatter") else -expected).tolist()


@pytest.mark.parametrize(("nodes", "root", "need"), [("0011", 1, "first rank of its node"), ("001", 0, "equally many")])
def test_two_level_gather_refuses_what_crashes_simgrid(nodes, root, need):
    with pytest.raises(NotApplicable, match=need):
        Case("gather", "simgrid.mvapich2_two_level", len(nodes), 8, root=root, nodes=nodes).plan()


def test_two_level_scatter_on_uneven_nodes_goes_through_the_leader_of_the_root():
    sent = simcore.messages("scatter", "simgrid.mvapich2_two_level_binomial", 5, 8, hosts=list("aaabb"), root=4)
    messages = sorted(zip(sent.src, sent.dst, sent.nbytes, strict=True))
    assert messages == [(0, 1, 8), (0, 2, 8), (3, 0, 24), (3, 4, 8), (4, 3, 40)]


@pytest.mark.parametrize(
    ("ranks", "parameters", "send"), [(31, {}, "s"), (32, {}, "S"), (32, {"synchronous_from": 0}, "s")]
)
def test_mpichs_gatherv_sends_synchronously_on_many_ranks_but_not_as_from_4_3(ranks, parameters, send):
    schedule, _ = Case("gatherv", "mpich.default", ranks, 8, parameters=parameters).plan()
    assert simulated(schedule)[1].startswith(f"{send}0:8 ")
