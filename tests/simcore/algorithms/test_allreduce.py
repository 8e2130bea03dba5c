"""What the recorded SimGrid times and library observations do not show about allreduce."""

import numpy as np
import pytest

import simcore
from simcore.algorithms.registry import algorithms
from simcore.errors import NotApplicable
from tests.needs import DATA
from tests.observe.behaviour import simulated
from tests.observe.cases import Case

MARKED = [algorithm for algorithm in algorithms("allreduce") if algorithm.family != "simgrid"]


def behaviour(*arguments, **options):
    return simulated(Case("allreduce", *arguments, **options).plan()[0])


def trail(*arguments, **options):
    entered = Case("allreduce", *arguments, **options).plan()[1].trail
    return [step.algorithm.name for step in entered if step.depth == 0]


def sent(name, ranks, size, **options):
    """For each rank, its (peer, bytes) in order."""
    plan = simcore.messages("allreduce", name, ranks, size, **options)
    return [[*zip(plan.dst[plan.src == r], plan.nbytes[plan.src == r], strict=True)] for r in range(ranks)]


def swing(rank, step, ranks):
    """The partner as the Swing paper defines it."""
    rho = sum((-2) ** i for i in range(step + 1))
    return (rank - rho if rank % 2 else rank + rho) % ranks


@pytest.mark.parametrize("algorithm", MARKED, ids=lambda algorithm: algorithm.name)
def test_reductions_are_marked(algorithm):
    ranks, size = 16, 8 * 640
    whole = ("recursive_doubling", "recexch", "recursive_multiplying", "latency")
    vectors = ranks * 4 if algorithm.name.endswith(whole) else ranks - 1
    if algorithm.name == "openmpi.han_simple":
        vectors = 4 * 3 + 4 * 2  # Within the nodes, and by recursive doubling across them.
    lines = behaviour(algorithm.name, ranks, size, nodes="0000111122223333")
    assert sum(int(line.split()[-2]) for line in lines) == vectors * size


@pytest.mark.parametrize(
    ("name", "count", "parameters", "substitutes"),
    [
        ("ring", 5, {}, ["recursive_doubling"]),
        ("ring", 6, {}, []),
        ("segmented_ring", 600, {}, ["ring"]),
        ("segmented_ring", 5, {"segment": 8}, ["ring", "recursive_doubling"]),
        ("segmented_ring", 59, {"segment": 80}, ["ring"]),
        ("segmented_ring", 60, {"segment": 80}, []),
        ("rabenseifner", 3, {}, ["basic_linear"]),
        ("rabenseifner", 4, {}, []),
    ],
)
def test_open_mpi_falls_back(name, count, parameters, substitutes):
    went = trail(f"openmpi.{name}", 6, 8 * count, parameters=parameters)
    assert went == [f"openmpi.{each}" for each in (name, *substitutes)]


@pytest.mark.parametrize(
    ("name", "ranks", "size", "per_node"),
    [
        ("mpich.reduce_scatter_allgather", 6, 24, 1),
        ("mpich.smp", 4, 8, 1),
        ("simgrid.rab1", 6, 800, 1),
        ("simgrid.smp_rdb", 12, 8, 3),
        ("simgrid.smp_binomial_pipeline", 4, 0, 2),
        ("research.swing_torus", 12, 800, 1),
    ],
)
def test_restrictions(name, ranks, size, per_node):
    with pytest.raises(NotApplicable, match=name):
        sent(name, ranks, size, hosts=[f"n{rank // per_node}" for rank in range(ranks)])


def test_recexch_posts_the_receives_of_two_rounds_at_a_time():
    assert behaviour("mpich.recexch", 8, 8)[7] == "r6 r5 i6:8 w2 i5:8 w2 r3 i3:8 w2 +24 =8"


@pytest.mark.parametrize("name", ["research.swing_latency", "research.bine_latency"])
def test_latency_optimal_swing_swaps_whole_vectors_with_the_published_partners(name):
    assert sent(name, 32, 80) == [[(swing(rank, step, 32), 80) for step in range(5)] for rank in range(32)]


@pytest.mark.parametrize("name", ["research.swing_bandwidth", "research.bine_bandwidth"])
def test_bandwidth_optimal_swing_halves_then_doubles(name):
    steps = [0, 1, 2, 3, 3, 2, 1, 0]
    assert sent(name, 16, 1024) == [[(swing(rank, step, 16), 512 >> step) for step in steps] for rank in range(16)]


@pytest.mark.parametrize("ranks", [2, 6, 8, 10, 14, 22, 36])
def test_swing_takes_each_block_to_its_owner_once(ranks):
    count, steps = 5 * ranks + ranks // 2, (ranks - 1).bit_length()

    def reached(rank, step):
        """The blocks that can go on from a rank that gets them in this step."""
        return {rank}.union(*(reached(swing(rank, later, ranks), later) for later in range(step + 1, steps)))

    for rank, messages in enumerate(sent("research.swing_bandwidth", ranks, count, element_bytes=1)):
        gone = {rank}
        for step in reversed(range(steps)):
            blocks = reached(swing(rank, step, ranks), step) - gone
            gone |= blocks
            assert messages[step][1] == sum(5 + (block < ranks // 2) for block in blocks)
        assert len(gone) == ranks


@pytest.mark.parametrize("ranks", [3, 7, 13, 24, 33])
def test_swing_moves_the_least_volume_on_any_rank_count(ranks):
    for messages in sent("research.swing_bandwidth", ranks, 80 * ranks):
        assert sum(nbytes for _, nbytes in messages) == 2 * 80 * (ranks - 1)


def test_swing_serves_an_odd_last_rank_with_half_of_the_others_first():
    line = behaviour("research.swing_bandwidth", 7, 56)[6]
    assert line.startswith("r0 i0:8 r1 i1:8 r2 i2:8 w6 r3 i3:8 r4 i4:8 w4 r5 i5:8 w2 r5 i5:8 w2 r3")


def test_swing_on_a_torus_uses_every_port_at_once():
    messages = sent("research.swing_torus", 64, 8 * 1024, radix=8)[0]
    assert {peer for peer, nbytes in messages if nbytes == 1024} == {1, 7, 8, 56}
    assert [peer for peer, _ in messages[:6]] == [1, 8, 7, 56, 3, 24]
    assert sum(nbytes for _, nbytes in messages) == 2 * 8 * 1024 * 63 // 64


@pytest.mark.parametrize("ranks", [2, 3, 4, 7, 12, 16, 31])
def test_double_binary_tree_loads_no_rank_with_more_than_two_vectors(ranks):
    plan = simcore.messages("allreduce", "research.double_binary_tree", ranks, 1600, segment=80)
    assert (plan.nbytes == 80).all()
    assert len(plan) == 2 * 2 * (ranks - 1) * 10
    assert np.bincount(plan.src, plan.nbytes).max() <= 2 * 1600


def test_double_binary_tree_gains_from_its_pipeline():
    platform = simcore.load_platform(DATA / "platforms" / "crossbar.xml")
    arguments = platform, "allreduce", "research.double_binary_tree", platform.hosts[:32], [2**24]
    assert simcore.simulate(*arguments, segment=2**19) < simcore.simulate(*arguments, segment=0) / 2
