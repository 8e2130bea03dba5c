"""What holds for every algorithm."""

import random
import subprocess
import sys

import numpy as np
import pytest

import simcore
from simcore.algorithms.registry import FAMILIES, TWO_RANKS, WEIGHTED, algorithms, find, variant
from simcore.cases import Case, plan, run_cases
from simcore.errors import NotApplicable, TooLarge
from simcore.status import Status
from tests.needs import DATA

PLATFORM = simcore.load_platform(DATA / "platforms/calibrated.xml")
PARAMETERS = {"segment": (0, 100, 1000), "fanout": (0, 1, 2, 3, 50), "radix": (2, 3, 4, 5, 40), "requests": range(4)}
PARAMETERS |= {"synchronous_from": (0, 4, 32), "large_radix": (2, 4), "shared_memory": (0, 1)}
# The only loop that is unrolled over ranks, because each step holds a barrier that a selector picks.
UNROLLED = ("simgrid.pair_mpi_barrier", "simgrid.ring_mpi_barrier")


def each(found):
    return pytest.mark.parametrize("algorithm", found, ids=lambda entry: f"{entry.collective} {entry.name}")


def awkward_case(algorithm, ranks, rng):
    """No data, one element, fewer elements than ranks, and counts that do not divide; empty blocks among them."""
    per_node = rng.randint(1, 4)
    hosts = np.arange(ranks) // per_node if rng.random() < 0.7 else np.arange(ranks) % -(-ranks // per_node)
    weights = None
    if algorithm.collective in WEIGHTED | {"reduce_scatter"} and rng.random() < 0.7:
        shape = (ranks, ranks) if algorithm.collective == "alltoallv" else (ranks,)
        weights = np.reshape(rng.choices(range(4), k=np.prod(shape)), shape)
    counts = [0, 1, rng.randint(1, ranks), rng.randrange(ranks, 600)] + (
        [] if "segment" in algorithm.parameters else [8751]
    )
    parameters = {name: rng.choice(PARAMETERS[name]) for name in algorithm.parameters}
    return Case(PLATFORM, algorithm, hosts, [8 * n for n in counts], rng.randrange(ranks), 8, weights, parameters)


@each([found for found in algorithms() if found.family != "simgrid"])
def test_schedules_are_valid(algorithm):
    rng = random.Random(f"{algorithm.collective} {algorithm.name}")
    counts = [1, *map(rng.choice, [(3, 5, 7), (4, 8, 16), (6, 10, 12, 14), range(9, 28, 2)])]
    cases = [awkward_case(algorithm, ranks, rng) for ranks in counts]
    # One that nothing refuses.
    node_aware = any(need.declines for need in algorithm.needs)
    cases.append(Case(PLATFORM, algorithm, np.arange(4) // 2 if node_aware else np.zeros(2, int), [800], root=1))
    rows = run_cases(cases, check=True)
    for case, row in zip(cases, rows, strict=True):
        for size, outcome in zip(case.sizes, row, strict=True):
            allowed = (Status.DONE, Status.NOT_APPLICABLE) if algorithm.needs else (Status.DONE,)
            assert outcome.status in allowed, (outcome.reason, size, case)
    assert rows[-1][0].seconds > 0


@pytest.mark.parametrize(
    ("collective", "name", "hosts", "size", "reason"),
    [
        ("allreduce", "smp_binomial_pipeline", [0, 0], 70008, "receives 65,536 bytes"),
        ("allreduce", "smp_rsag", [0, 1, 2], 8, "receives 0 bytes"),
        ("allreduce", "smp_rsag_rab", [0, 1], 8, "receives 0 bytes"),
        ("bcast", "flattree_pipeline", [0, 1], 70008, "receives 65,536 bytes"),
        ("bcast", "SMP_binomial", [0, 0, 0, 1, 1, 1], 8, "nothing matches rank 2's send"),
    ],
)
def test_what_simgrid_gets_wrong_is_timed_but_invalid(collective, name, hosts, size, reason):
    case = Case(PLATFORM, find(collective, f"simgrid.{name}"), np.array(hosts), [size])
    ((outcome,),) = run_cases([case], check=True)
    assert outcome.status == Status.INVALID
    assert reason in outcome.reason
    assert 0 < outcome.seconds < np.inf


def test_loops_stay_loops():
    """A schedule of 4,096 ranks and 128 segments has a few statements for each level of a tree."""
    statements = {}
    for found in algorithms():
        parameters = {"segment": 8192} if "segment" in found.parameters else {}
        for per_node in (1, 4) if found.name not in UNROLLED else ():
            try:
                schedule, _ = plan(found, parameters, np.arange(4096) // per_node, 2**20 + 8, root=4)
            except NotApplicable:
                continue
            statements[found.collective, found.name] = len(schedule.amounts)
    assert len(statements) > 280
    # han's steps are written out again for each round that fills or drains its pipeline.
    assert all(statements.pop((collective, "openmpi.han")) < 1024 for collective in ("allreduce", "bcast", "reduce"))
    assert max(statements.values()) < 256, max(statements, key=statements.get)


@pytest.mark.parametrize("name", UNROLLED)
def test_an_unrolled_loop_has_a_limit(name):
    with pytest.raises(TooLarge, match="limited to 2,048 ranks, not 4,096"):
        simcore.messages("alltoall", name, 4096, 8)


def test_a_variant_binds_its_options_and_takes_its_patterns_summary(monkeypatch):
    def pattern(comm, call, hops, unbound=1):
        """Sends ahead."""
        comm.sendrecv((comm.rank + hops) % comm.size, unbound, (comm.rank - hops) % comm.size)

    monkeypatch.setattr("simcore.algorithms.registry._catalogue", {})
    variant(("scan", "exscan"), "test.two", pattern, hops=2)
    variant("scan", "test.three", pattern, TWO_RANKS, summary="Three ahead.", hops=3)
    two, three = find("exscan", "test.two"), find("scan", "test.three")
    assert (two.summary, two.parameters, two.restriction) == ("Sends ahead.", {}, "")
    assert (three.summary, three.restriction) == ("Three ahead.", "exactly two ranks")
    assert simcore.messages("scan", "test.two", 4, 8).dst.tolist() == [2, 3, 0, 1]


def test_every_algorithm_has_a_summary():
    assert [(found.collective, found.name) for found in algorithms() if not found.summary.endswith(".")] == []


def test_a_call_imports_only_the_collectives_that_it_runs():
    code = "import sys, simcore; simcore.messages('allreduce', 'openmpi.nonoverlapping', 4, 8); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    families = tuple(f"simcore.algorithms.{family}." for family in FAMILIES)
    loaded = {name.removeprefix("simcore.algorithms.") for name in modules if name.startswith(families)}
    assert loaded == {"openmpi.allreduce", "openmpi.reduce", "openmpi.bcast"}
