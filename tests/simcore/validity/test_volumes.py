"""Both sides of each lower bound on the bytes moved and reduced: the bound itself is valid, and less is not."""

import random

import numpy as np
import pytest

from simcore import cases, load_platform
from simcore.algorithms.registry import algorithms, define, find
from simcore.cases import Case, run_cases
from simcore.errors import NotApplicable
from simcore.status import Status
from simcore.validity import check, find_fault
from tests.simcore.algorithms.test_catalogue import PARAMETERS, each

WIRES = {"topology": "crossbar", "nodes": 2048, "bandwidth": "1GB/s", "latency": "1us"}
FREE, CHARGING = load_platform(WIRES), load_platform(WIRES | {"protocol": {"reduce_per_byte": "1ns"}})
RANKS, SIZE = 6, 240
WEIGHTS = np.array([2, 0, 1, 3, 0, 1])


def outcome(collective, function, hosts=range(RANKS), platform=FREE, size=SIZE, **options):
    case = Case(platform, define(collective, "mine", function), np.array(hosts), [size], **options)
    return run_cases([case], check=True)[0][0]


def upwards(comm, nbytes, reduced):
    comm.recv(comm.rank - 1)
    comm.reduce(reduced, where=comm.rank > 0)
    comm.send(comm.rank + 1, nbytes)


def downwards(comm, nbytes):
    comm.recv(comm.rank + 1)
    comm.send(comm.rank - 1, nbytes)


def least_work(missing):
    """An algorithm for each reduction that does the least work, but for `missing` bytes on rank 2."""

    def chain(comm, call):
        reduced = call.nbytes - missing * (comm.rank == 2)
        upwards(comm, call.nbytes, reduced * ((comm.rank < comm.size - 1) | (call.collective != "exscan")))
        if call.collective == "allreduce":
            downwards(comm, call.nbytes)

    def pairwise(comm, call):
        blocks = call.blocks(comm)
        for i in comm.loop(comm.size - 1):
            to = (comm.rank + i + 1) % comm.size
            comm.sendrecv(to, blocks[to], (comm.rank - i - 1) % comm.size)
            comm.reduce(blocks[comm.rank] - missing * ((comm.rank == 2) & (i == 1)))

    return lambda comm, call: (pairwise if "scatter" in call.collective else chain)(comm, call)


@pytest.mark.parametrize("platform", [FREE, CHARGING], ids=["free", "charging"])
@pytest.mark.parametrize(
    ("collective", "options", "needed"),
    [
        ("allreduce", {}, 5 * SIZE),
        ("reduce", {"root": 5}, 5 * SIZE),
        ("scan", {}, 5 * SIZE),
        ("exscan", {}, 4 * SIZE),
        ("reduce_scatter_block", {}, 5 * 6 * SIZE),
        ("reduce_scatter", {}, 5 * 6 * SIZE),
        ("reduce_scatter", {"weights": WEIGHTS}, 5 * 7 * SIZE),
    ],
)
def test_bytes_reduced(collective, options, needed, platform):
    assert outcome(collective, least_work(0), platform=platform, **options).status == Status.DONE
    short = outcome(collective, least_work(1), platform=platform, **options)
    assert short.status == Status.INVALID
    assert f"reduce {needed - 1:,} bytes of what they receive, but the collective needs {needed:,}" in short.reason


def test_an_allreduce_that_reduces_nothing():
    def doubling(comm, call):
        for distance in (1, 2, 4):
            comm.sendrecv(comm.rank ^ distance, call.nbytes, comm.rank ^ distance)

    assert outcome("allreduce", doubling, range(8)).reason.startswith("the ranks reduce 0 bytes")
    assert outcome("allreduce", doubling, range(8), size=0).status == Status.DONE


def test_a_rank_cannot_reduce_for_the_others_what_it_never_receives():
    def idle_rank_reduces(comm, call):
        upwards(comm, call.nbytes, 0)
        comm.reduce(call.nbytes * comm.size, where=comm.rank == 1)

    assert outcome("reduce", idle_rank_reduces, root=5).reason.startswith(f"the ranks reduce {SIZE} bytes")


@pytest.mark.parametrize("ranks", [3, 7, 12])
def test_bytes_moved_in_all_by_an_allreduce(ranks):
    def ring(missing):
        def allreduce(comm, call):
            block = call.nbytes / comm.size
            for i in comm.loop(2 * (comm.size - 1)):
                nbytes = block - missing * ((comm.rank == 1) & (i == comm.size))
                comm.sendrecv((comm.rank + 1) % comm.size, nbytes, (comm.rank - 1) % comm.size)
                comm.reduce(block, where=i < comm.size - 1)

        return allreduce

    needed = 2 * (ranks - 1) * SIZE
    assert outcome("allreduce", ring(0), range(ranks)).status == Status.DONE
    reason = outcome("allreduce", ring(1), range(ranks)).reason
    assert reason == f"the ranks send each other {needed - 1:,} bytes in all, but the collective needs {needed:,}"


def test_bytes_moved_in_all_between_nodes():
    def by_node(missing):
        def allreduce(comm, call):
            comm.sendrecv(comm.rank ^ 1, call.nbytes, comm.rank ^ 1)
            comm.reduce(call.nbytes)
            leaders = comm.subset(comm.rank[::2])
            upwards(leaders, call.nbytes - missing * (leaders.rank == 1), call.nbytes)
            downwards(leaders, call.nbytes)
            comm.sendrecv(comm.rank ^ 1, call.nbytes, comm.rank ^ 1)

        return allreduce

    hosts = np.arange(8) // 2
    assert outcome("allreduce", by_node(0), hosts).status == Status.DONE
    reason = outcome("allreduce", by_node(1), hosts).reason
    assert reason == "the nodes send each other 1,439 bytes in all, but the collective needs 1,440"


UNEVEN = np.arange(36).reshape(6, 6) % 4


@pytest.mark.parametrize(
    ("collective", "options", "outwards", "inwards"),
    [
        ("bcast", {"root": 1}, 1, 0),
        ("reduce", {"root": 1}, 0, 1),
        ("allreduce", {}, 1, 1),
        ("scan", {}, 1, 0),
        ("exscan", {}, 1, 0),
        ("gather", {"root": 1}, 0, 4),
        ("gatherv", {"root": 1, "weights": WEIGHTS}, 0, 5),
        ("scatter", {"root": 1}, 4, 0),
        ("scatterv", {"root": 1, "weights": WEIGHTS}, 5, 0),
        ("allgather", {}, 2, 4),
        ("allgatherv", {"weights": WEIGHTS}, 2, 5),
        ("reduce_scatter_block", {}, 4, 2),
        ("reduce_scatter", {"weights": WEIGHTS}, 5, 2),
        ("alltoall", {}, 8, 8),
        ("alltoallv", {"weights": UNEVEN}, UNEVEN[:2, 2:].sum(), UNEVEN[2:, :2].sum()),
    ],
)
def test_blocks_that_leave_and_enter_a_node(collective, options, outwards, inwards):
    """Ranks 0 and 1 share a node. There is more than enough of all but the traffic between the two nodes."""

    def status(sent, received):
        def within(comm):
            for node in comm.split(comm.node):
                upwards(node, 99 * SIZE, 99 * SIZE)
                downwards(node, 99 * SIZE)

        def function(comm, call):
            within(comm)
            leaders = comm.subset([0, 2])
            leaders.sendrecv(1 - leaders.rank, np.array([sent, received]), 1 - leaders.rank)
            within(comm)

        found = outcome(collective, function, [7, 7, 3, 3, 3, 3], **options)
        return "short" if found.reason.startswith("the node of rank") else found.status

    sent, received = outwards * SIZE, inwards * SIZE
    assert status(sent, received) == Status.DONE
    assert not sent or status(sent - 1, received) == "short"
    assert not received or status(sent, received - 1) == "short"


@pytest.mark.parametrize("hosts", [[0, 0, 1, 1, 2, 2], [0, 1, 0, 1, 0, 1], [2, 1, 1, 0, 0, 2], [0, 0, 0, 0, 0, 1]])
def test_a_scan_is_valid_wherever_its_ranks_lie(hosts):
    assert outcome("scan", least_work(0), hosts).status == Status.DONE


def test_a_large_schedule_that_starts_in_a_library_and_leaves_it_is_checked(monkeypatch):
    monkeypatch.setattr(cases, "_MAX_RECHECKED", 0)
    nothing = define("reduce", "mine", lambda comm, call: None)

    def selector(collective, comm, call):
        return (nothing, {}) if collective == "reduce" else (find(collective, "openmpi.binomial"), {})

    case = Case(FREE, find("allreduce", "openmpi.nonoverlapping"), np.arange(8), [SIZE], selector=selector)
    assert run_cases([case], "fast", check=True)[0][0].status == Status.INVALID


@each([found for found in algorithms() if found.family != "simgrid"])
def test_the_libraries_meet_the_bounds_at_sizes_that_a_sweep_does_not_recheck(algorithm, monkeypatch):
    monkeypatch.setattr(check, "MAX_FOLLOWED", 0)
    rng = random.Random(f"{algorithm.collective} {algorithm.name}")
    ranks = rng.choice([256] if algorithm.needs else [190, 200, 257])
    parameters = {name: rng.choice(PARAMETERS[name]) for name in algorithm.parameters}
    parameters |= {"segment": 8192} if "segment" in parameters else {}
    size = 8 * rng.randrange(2**11, 2**12) * (1 if algorithm.collective.startswith("allgather") else 64)
    case = Case(FREE, algorithm, np.arange(ranks) // 6, [], rng.randrange(ranks), 8, None, parameters)
    try:
        assert find_fault(*case.plan(size), FREE, case.hosts) == ""
    except NotApplicable:
        assert algorithm.needs
