"""Long loops of `comm.repeat` are extrapolated."""

from dataclasses import replace

import numpy as np
import pytest

import simcore
from simcore.algorithms.call import Named
from simcore.algorithms.registry import define
from simcore.cases import Case, run_cases
from simcore.engine import Batch
from simcore.status import Method, Status
from tests.simcore.engine.rounds.cells import case, cells, preset

SEGMENT = 65536


def assert_close(found):
    for fast, exact in zip(*(run_cases([found], accuracy)[0] for accuracy in ("fast", "exact")), strict=True):
        assert (fast.method, fast.status) == (Method.EXTRAPOLATED, Status.DONE)
        assert fast.seconds == pytest.approx(exact.seconds, rel=0.05)


@pytest.mark.parametrize(
    ("collective", "platform", "nodes"),
    [("allreduce", "ethernet", 3), ("bcast", "torus", 6), ("reduce", "fat-tree", 5)],
)
def test_han_keeps_its_exact_time(collective, platform, nodes):
    assert_close(case(collective, "openmpi.han", [24 * SEGMENT, 70 * SEGMENT + 800], nodes, 3, platform))


def test_a_chain_that_is_longer_than_the_first_trials_is_followed_until_it_is_full():
    """Its pace drops only once more than 20 messages share the memory."""
    machine = {"topology": "crossbar", "nodes": 2, "bandwidth": "100GB/s", "latency": "1us"}
    platform = simcore.load_platform(machine | {"intra_node_bandwidth": "1GB/s", "memory_bandwidth": "20GB/s"})
    found = case("bcast", "openmpi.han", [300 * SEGMENT], 2, 96, selector=Named("openmpi.pipeline"))
    assert_close(replace(found, platform=platform))


def test_sizes_share_their_runs_and_do_not_depend_on_each_other(monkeypatch):
    sizes, runs, add = [2**power for power in range(22, 31)], [], Batch.add
    (alone,) = cells("reduce", "openmpi.han", sizes[-1:], 3, 2)
    monkeypatch.setattr(Batch, "add", lambda *arguments: runs.append(add(*arguments)))
    assert cells("reduce", "openmpi.han", sizes, 3, 2)[-1] == alone
    assert len(runs) == 4


def test_a_loop_that_needs_the_rest_of_its_schedule_runs_with_it():
    def late_receives(comm, call):
        for _ in comm.repeat(20):
            comm.send(comm.rank + 1, call.nbytes, synchronous=True)
        for _ in comm.loop(20):
            comm.recv(comm.rank - 1)

    found = Case(preset("fat-tree"), define("bcast", "user.late", late_receives), np.arange(2), [800])
    fast, exact = (run_cases([found], accuracy)[0][0] for accuracy in ("fast", "exact"))
    assert (fast.method, fast.seconds) == (Method.EVENTS, pytest.approx(exact.seconds))


def test_a_fault_in_a_shared_run_fails_every_size():
    def negative(comm, call):
        for _ in comm.repeat(call.count):
            comm.sendrecv(1 - comm.rank, -1, 1 - comm.rank)

    found = Case(preset("fat-tree"), define("bcast", "user.negative", negative), np.arange(2), [800, 1600])
    (row,) = run_cases([found], "fast")
    assert [(cell.status, "negative" in cell.reason) for cell in row] == [(Status.FAILED, True)] * 2
