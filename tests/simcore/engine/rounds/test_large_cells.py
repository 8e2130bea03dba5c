"""Large cells through `run_cases`: their times, their methods and their work."""

from dataclasses import replace

import numpy as np
import pytest

import simcore
from simcore.algorithms.registry import WEIGHTED, algorithms
from simcore.cases import run_cases
from simcore.engine.rounds import bursts
from simcore.engine.rounds.traffic import Router
from simcore.engine.timed import OUT_OF_STEP, PILE_UP, UNEVEN
from simcore.estimates import estimate, lower_bounds
from simcore.schedule import expand
from simcore.status import Method, Status
from tests.simcore.engine.rounds.cells import case, cells, imbalance, preset
from tests.simcore.engine.schedules import seconds

LOOPS = [
    ("allgather", "openmpi.ring"),
    ("allgather", "openmpi.neighbor"),
    ("allgather", "openmpi.sparbit"),
    ("allgather", "simgrid.NTSLR_NB"),
    ("allgatherv", "mpich.ring"),
    ("allreduce", "openmpi.ring"),
    ("alltoall", "openmpi.linear"),
    ("alltoall", "openmpi.linear_sync(requests=4)"),
    ("alltoall", "openmpi.linear_sync(requests=64)"),
    ("alltoall", "openmpi.pairwise"),
    ("alltoall", "mpich.scattered"),
    ("alltoall", "mpich.pairwise_sendrecv_replace"),
    ("alltoallv", "openmpi.basic_linear"),
    ("alltoallv", "openmpi.pairwise"),
    ("bcast", "mpich.scatter_ring_allgather"),
]


@pytest.fixture
def no_events(monkeypatch):
    """As on a job too large to hand a loop to events."""
    monkeypatch.setattr("simcore.engine.outline.AFFORDABLE", 0)


@pytest.mark.parametrize(("collective", "algorithm"), LOOPS)
def test_a_large_cell_is_close_to_events(collective, algorithm, no_events):
    sizes = [2**14, 2**22] if collective in ("allreduce", "bcast") else [8, 2**15]
    large = case(collective, algorithm, sizes, nodes=4, ranks_per_node=32, weights=imbalance(collective, 128))
    (rough,) = run_cases([large], "fast")
    assert all(cell.method >= Method.ROUNDS and cell.status == Status.DONE for cell in rough)
    true = seconds([large.plan(size)[0] for size in sizes], large.platform, large.hosts, "fast")
    assert [cell.seconds for cell in rough] == pytest.approx(true, rel=0.1)


@pytest.mark.parametrize(("collective", "algorithm"), [*LOOPS, ("allreduce", "openmpi.rabenseifner")])
def test_a_cell_depends_on_nothing_but_itself(collective, algorithm, no_events):
    sizes = [8, 3000, 12_000, 40_000, 300 * 4096]
    large = case(collective, algorithm, sizes, nodes=25, ranks_per_node=12, weights=imbalance(collective, 300))
    assert run_cases([large], "fast")[0] == [run_cases([replace(large, sizes=[size])], "fast")[0][0] for size in sizes]


@pytest.fixture
def work(monkeypatch):
    """Counts the operations that are expanded, walked or sampled."""
    counts = []

    def count(owner, name, size):
        original = getattr(owner, name)

        def counted(*arguments):
            counts.append(size(result := original(*arguments)))
            return result

        monkeypatch.setattr(owner, name, counted)

    count(expand, "_expand", len)
    count(Router, "__call__", lambda traffic: traffic.order.size)
    count(bursts, "_sample", lambda sample: sample.weight.size)
    return counts


LIBRARIES = [a for a in algorithms() if a.family == "mpich" or (a.family == "openmpi" and a.collective in WEIGHTED)]


@pytest.mark.parametrize("algorithm", LIBRARIES, ids=lambda a: f"{a.collective}-{a.name}")
def test_no_algorithm_handles_the_square_of_its_ranks(algorithm, work):
    weights = imbalance(algorithm.collective, 4096)
    (cell,) = cells(algorithm.collective, algorithm.name, [2**16], 64, 64, weights=weights, check=True)
    assert cell.status in (Status.DONE, Status.UNSURE, Status.NOT_APPLICABLE)
    assert sum(work) <= 4096 * 600


def test_estimates_and_quick_bounds_expand_no_long_loop(work):
    large = case("alltoall", "openmpi.linear", [1024], 256, 64)
    assert estimate(large, "fast").seconds < 5 < estimate(large, "exact").seconds
    assert lower_bounds(large, quick=True) < run_cases([large], "fast")[0][0].seconds
    assert sum(work) <= 256 * 64 * 600


def test_a_pile_up_goes_to_events_or_is_unsure(monkeypatch):
    piled = "alltoall", "openmpi.pairwise", [8192], 16, 8, "torus"
    assert [(cell.method, cell.status) for cell in cells(*piled)] == [(Method.EVENTS, Status.DONE)]
    monkeypatch.setattr("simcore.engine.outline.AFFORDABLE", 0)
    (cell,) = cells(*piled)
    assert (cell.method, cell.status, cell.reason) == (Method.SAMPLED, Status.UNSURE, PILE_UP)
    hosts = np.repeat(preset("torus").hosts[:16], 8).tolist()
    with pytest.warns(UserWarning, match="unsure at 8,192 bytes"):
        assert simcore.simulate(preset("torus"), *piled[:2], hosts, [8192], accuracy="fast") == cell.seconds


@pytest.mark.parametrize("algorithm", ["openmpi.pairwise", "openmpi.basic_linear"])
def test_a_sample_does_not_vouch_for_a_few_large_blocks(algorithm, no_events):
    halo = np.roll(np.eye(256), 1, axis=1)
    (cell,) = cells("alltoallv", algorithm, [2**20], 16, weights=halo)
    assert (cell.status, cell.reason) == (Status.UNSURE, UNEVEN)


def test_a_large_block_is_not_slowed_by_the_small_ones_of_its_rank():
    weights = np.ones((112, 112))
    weights[0, 7] = 100
    fast, exact = (
        cells("alltoallv", "mpich.scattered", [10**5], 7, weights=weights, accuracy=a) for a in ("fast", "exact")
    )
    assert fast[0].method == Method.ROUNDS
    assert fast[0].seconds == pytest.approx(exact[0].seconds, rel=0.1)


def neighbours(comm, step=1):
    return (comm.rank + step) % comm.size, (comm.rank - step) % comm.size


def shifts(comm, call, *, short=0):
    for i in comm.loop(comm.size - 1 - short):
        to, source = neighbours(comm, i + 1)
        comm.sendrecv(to, call.nbytes, source)


def growing(comm, call):
    to, source = neighbours(comm)
    for i in comm.loop(1000):
        comm.sendrecv(to, call.nbytes * (i + 1), source)


def with_prologue(comm, call):
    """Each iteration receives what the next one sends on, so the loop shares messages with what is around it."""
    comm.recv(comm.rank - 1)
    for _ in comm.loop(60):
        comm.send(comm.rank + 1, call.nbytes)
        comm.recv(comm.rank - 1)
    comm.send(comm.rank + 1, call.nbytes)


def two_strands(comm, call):
    other = comm.fork()
    for tag, strand in enumerate((comm, other)):
        to, source = neighbours(comm, 16)
        for _ in comm.loop(comm.size - 1):
            strand.sendrecv(to, call.nbytes, source, tag=tag)
    comm.join(other)


def send_first(comm, call):
    to, source = neighbours(comm)
    for _ in comm.loop(comm.size - 1):
        comm.send(to, call.nbytes)
        comm.recv(source)


@pytest.mark.parametrize("function", [shifts, growing, with_prologue, two_strands, send_first])
def test_a_users_algorithm_is_close_to_exact(function):
    fast, exact = (cells("allgather", function, [8, 2**16], accuracy=accuracy) for accuracy in ("fast", "exact"))
    assert [cell.status for cell in fast] == [cell.status for cell in exact]
    assert [cell.seconds for cell in fast] == pytest.approx([cell.seconds for cell in exact], rel=0.05)


def posting_ahead(comm, call):
    """Each iteration posts the receive of the next, so the loop cannot be timed by itself."""
    first = comm.irecv(neighbours(comm)[1])
    for i in comm.loop(comm.size - 1):
        comm.wait(comm.irecv(neighbours(comm, i + 2)[1], where=i < comm.size - 2), lag=1)
        comm.send(neighbours(comm, i + 1)[0], call.nbytes)
    comm.wait(first)


def test_a_loop_that_fits_no_method_is_unsure_and_never_expanded(work):
    large = case("alltoall", posting_ahead, [2**16], 64, 64)
    ((cell,),) = run_cases([large], "fast", check=True)
    assert (cell.status, cell.reason) == (Status.UNSURE, OUT_OF_STEP)
    assert 0.3 < cell.seconds / cells("alltoall", shifts, [2**16], 64, 64)[0].seconds < 1.1
    assert estimate(large, "fast").seconds < 5
    assert lower_bounds(large, quick=True) <= cell.seconds
    assert sum(work) <= 4096 * 600


def test_an_expression_that_raises_fails_only_its_own_size():
    def powers(comm, call):
        to, source = neighbours(comm)
        for i in comm.loop(100):
            comm.sendrecv(to, 2 ** (0 * i + min(call.nbytes - 16, 15)), source)

    assert [cell.status for cell in cells("allgather", powers, [8, 64])] == [Status.FAILED, Status.DONE]


def test_loops_side_by_side_are_unsure(no_events):
    assert cells("allgather", two_strands, [2**16])[0].reason == OUT_OF_STEP


@pytest.mark.parametrize(("short", "status"), [(0, Status.DONE), (1, Status.INVALID)])
def test_a_users_large_algorithm_is_checked_on_a_sample(short, status, work):
    large = replace(case("alltoall", shifts, [2**16], 64, 64), parameters={"short": short})
    ((cell,),) = run_cases([large], "fast", check=True)
    assert (cell.method, cell.status) == (Method.SAMPLED, status)
    assert sum(work) <= 4096 * 600


def test_a_bad_amount_fails_only_its_own_size():
    def shrinking(comm, call):
        to, source = neighbours(comm)
        for _ in comm.loop(100):
            comm.sendrecv(to, call.nbytes - 16, source)

    bad, good = cells("allgather", shrinking, [8, 2**16])
    assert (bad.status, good.status) == (Status.FAILED, Status.DONE)
    assert "negative" in bad.reason


def test_a_sliding_matrix_of_weights_gives_the_times_of_its_copy():
    sliding = imbalance("alltoallv", 128)
    one, other = (cells("alltoallv", "openmpi.pairwise", [2**16], weights=w) for w in (sliding, sliding.copy()))
    assert one == other
