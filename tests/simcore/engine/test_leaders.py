"""Node-aware schedules are timed as one node of each kind, and the leaders."""

import re
from dataclasses import replace

import numpy as np
import pytest

import simcore
from simcore.algorithms.call import Named
from simcore.cases import run_cases
from simcore.engine import leaders
from simcore.engine.leaders import find_levels
from simcore.status import Method
from tests.needs import DATA
from tests.simcore.engine.rounds.cells import case
from tests.simcore.engine.test_lockstep import SEGMENT, assert_close


@pytest.fixture(autouse=True)
def with_few_messages(monkeypatch):
    """So that exact times are quick."""
    monkeypatch.setattr(leaders, "_FEW", 0)


def levels_of(found):
    return find_levels(found.plan(*found.sizes)[0], found.platform, found.hosts)


@pytest.mark.parametrize("collective", ["allgather", "allreduce", "barrier", "bcast", "gather", "reduce", "scatter"])
def test_han_keeps_its_exact_time(collective):
    found = case(collective, "openmpi.han", [800, 5 * SEGMENT + 8], 6, 18, "fat-tree", root=31)
    assert_close(replace(found, hosts=np.arange(108) % 6 * 20))


def test_each_kind_of_node_is_timed():
    found = replace(case("allreduce", "openmpi.han", [3 * SEGMENT]), hosts=np.arange(12).repeat([16, 1, 9] * 4))
    assert levels_of(found).node_hosts.size == 16 + 1 + 9
    assert_close(found)


def test_ranks_that_fall_behind_their_leader_are_timed_one_by_one():
    """No send to a node's ranks holds its leader up, so its own times do not tell when they end."""
    protocol = {"eager_threshold": "1MiB", "detached_threshold": "1MiB"}
    machine = {"topology": "crossbar", "nodes": 8, "bandwidth": "1GB/s", "latency": "1us", "protocol": protocol}
    platform = simcore.load_platform(machine | {"intra_node_bandwidth": "4GB/s"})
    found = case("bcast", "openmpi.han", [10 * SEGMENT], 8, 12, selector=Named("openmpi.basic_linear"))
    fast, exact = (run_cases([replace(found, platform=platform)], accuracy)[0][0] for accuracy in ("fast", "exact"))
    assert (fast.method, fast.seconds) == (Method.EVENTS, pytest.approx(exact.seconds, rel=0.05))


def test_ranks_that_work_while_their_leader_waits_are_timed_one_by_one():
    """The root's node reduces last, but only its leader has to wait for the other nodes."""
    found = case("reduce", "mpich.ch4_beta", [16], 8, 64, root=70)
    fast, exact = (run_cases([found], accuracy)[0][0] for accuracy in ("fast", "exact"))
    assert levels_of(found)
    assert (fast.method, fast.seconds) == (Method.EVENTS, pytest.approx(exact.seconds, rel=0.05))


def test_messages_within_a_node_must_have_links_of_their_own(tmp_path):
    found = case("bcast", "openmpi.han", [800], 8, 12)
    assert levels_of(found).leader_hosts.size == 8
    (file := tmp_path / "no-loopback.xml").write_text(
        re.sub(r'loopback_\w+="\w+"', "", (DATA / "platforms/backbone.xml").read_text())
    )
    assert not levels_of(replace(found, platform=simcore.load_platform(file)))


def test_a_flat_algorithm_has_no_levels():
    assert not levels_of(case("allreduce", "openmpi.rabenseifner", [SEGMENT], 6, 20))
