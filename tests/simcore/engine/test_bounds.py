import numpy as np
import pytest

from simcore.algorithms import registry
from simcore.cases import Case, run_cases
from simcore.engine.bounds import schedule_bounds
from simcore.estimates import lower_bounds
from simcore.network import load_platform
from simcore.status import Status
from tests.simcore.engine.schedules import random_case, seconds

PROTOCOL = {"eager_threshold": "1KiB", "recv_overhead": "1us", "send_overhead": "500ns", "reduce_per_byte": "1ns"}
CROSSBAR = {"topology": "crossbar", "nodes": 128, "bandwidth": "1GB/s", "latency": "100ns", "protocol": PROTOCOL}


@pytest.mark.parametrize("seed", range(100))
def test_no_time_is_under_its_bound_whichever_ranks_are_judged(seed):
    schedule, *where = random_case(seed, regular=seed % 5 == 0)
    [whole], [part] = (schedule_bounds([schedule], *where, most=most) for most in (10**9, 0))
    assert max(part, whole) <= seconds([schedule], *where)[0] * (1 + 1e-9)


@pytest.mark.parametrize("collective", ["allreduce", "alltoall", "bcast", "gather"])
def test_no_algorithm_of_open_mpi_is_under_its_bound(collective):
    platform, hosts = load_platform(CROSSBAR), np.arange(10) // 2
    found = (algorithm for algorithm in registry.algorithms(collective) if algorithm.name.startswith("openmpi."))
    cases = [Case(platform, algorithm, hosts, [8, 512, 65536], root=3) for algorithm in found]
    for case, outcomes in zip(cases, run_cases(cases), strict=True):
        for bound, outcome in zip(lower_bounds(case, quick=True), outcomes, strict=True):
            assert 0 < bound <= outcome.seconds * (1 + 1e-9) if outcome.status == Status.DONE else bound == 0


def test_a_large_ring_pays_for_each_receive_and_each_byte_reduced():
    ranks, ring = 128, registry.find("allreduce", "openmpi.ring")
    case = Case(load_platform(CROSSBAR), ring, np.arange(ranks), [8 * ranks, 512 * ranks])
    per_step = 2 * (1e-6 + 500e-9)
    assert lower_bounds(case, quick=True) == pytest.approx(
        [(ranks - 1) * (per_step + block * 1e-9) for block in (8, 512)]
    )
