"""Extrapolated pipelines against whole ones."""

from dataclasses import replace

import numpy as np
import pytest

from simcore.algorithms.registry import find
from simcore.cases import Case, run_cases
from simcore.engine.batch import Batch
from simcore.engine.graph.compiler import Compiler
from simcore.engine.pipelines import LEAST_REPEATS, extrapolated
from simcore.schedule import world
from simcore.schedule.repetition import find_repetition
from simcore.status import Method, Status
from tests.simcore.engine.schedules import EXACT, FAST, PLATFORMS, SIZES, platform, seconds


def long_loop(seed):
    """A ring or a pipelined tree, of over a hundred iterations."""
    rng = np.random.default_rng(seed)
    hosts = np.arange(rng.integers(3, 12)) // rng.integers(1, 4) * rng.choice([1, 5])
    comm, schedule = world(hosts)
    nbytes, iterations, fanout = rng.choice(SIZES[1:]), int(rng.integers(100, 200)), int(rng.integers(3))
    for _ in comm.loop(iterations):
        if fanout:
            comm.recv((comm.rank - 1) // fanout)
            comm.wait([comm.isend(comm.rank * fanout + child + 1, nbytes) for child in range(fanout)])
        else:
            comm.sendrecv((comm.rank + 1) % comm.size, nbytes, (comm.rank - 1) % comm.size)
    return schedule, platform(PLATFORMS[seed % len(PLATFORMS)]), hosts


def jumped(schedule, *where):
    batch = Batch("exact")
    batch.tolerances = replace(EXACT, drift=FAST.drift)
    steps = extrapolated(find_repetition(schedule, LEAST_REPEATS), lambda _: Compiler(*where), batch)
    try:
        while True:
            next(steps)
            batch.flush()
    except StopIteration as end:
        return end.value and end.value.seconds


def test_an_extrapolated_loop_takes_the_time_of_the_whole():
    cases = [long_loop(seed) for seed in range(36)]
    off = [abs(rough / seconds([case[0]], *case[1:])[0] - 1) for case in cases if (rough := jumped(*case))]
    assert len(off) > len(cases) / 2
    assert max(off) < 0.05
    assert np.median(off) < 0.005


@pytest.mark.parametrize("seed", range(8))
def test_a_loop_cut_by_nothing_is_the_same_loop(seed):
    schedule, *where = long_loop(seed)
    repetition = find_repetition(schedule, LEAST_REPEATS)
    assert seconds([repetition.shortened(repetition.length)], *where) == seconds([schedule], *where)


@pytest.mark.parametrize("changing", ["peer", "size"])
def test_a_loop_that_changes_does_not_repeat(changing):
    comm, schedule = world(np.arange(200))
    for i in comm.loop(199):
        shift, nbytes = (i + 1, 1000) if changing == "peer" else (1, 1000 * i)
        comm.sendrecv((comm.rank + shift) % comm.size, nbytes, (comm.rank - shift) % comm.size)
    assert find_repetition(schedule, LEAST_REPEATS) is None


def cells(algorithm, ranks, sizes, accuracy="fast"):
    case = Case(platform("crossbar"), find("bcast", algorithm), np.arange(ranks), sizes, parameters={"segment": 8192})
    return run_cases([case], accuracy)[0]


def test_a_size_does_not_depend_on_the_others_when_extrapolated():
    together = cells("openmpi.binomial", 20, sizes := [8, 2**20, 2**22])
    assert together[-1].method == Method.EXTRAPOLATED
    assert together == [cells("openmpi.binomial", 20, [size])[0] for size in sizes]


def test_a_pipeline_that_events_cannot_afford_keeps_its_line_and_is_unsure_if_it_never_fills(monkeypatch):
    monkeypatch.setattr("simcore.engine.pipelines._AFFORDABLE", 0)
    monkeypatch.setattr("simcore.engine.pipelines._on_a_line", lambda *_: False)
    (tree,), (chain,) = (cells(name, 200, [2**20]) for name in ("openmpi.binary_tree", "openmpi.pipeline"))
    assert (tree.method, tree.status) == (Method.EXTRAPOLATED, Status.DONE)
    assert tree.seconds == pytest.approx(cells("openmpi.binary_tree", 200, [2**20], "exact")[0].seconds, rel=0.05)
    assert (chain.method, chain.status) == (Method.EXTRAPOLATED, Status.UNSURE)
