"""Extrapolated loops against whole ones."""

from dataclasses import replace

import numpy as np
import pytest

import simcore
from simcore.algorithms.registry import find
from simcore.cases import Case
from simcore.engine.batch import Batch
from simcore.engine.graph.compiler import Compiler
from simcore.engine.timing import LEAST_REPEATS, extrapolated
from simcore.schedule import world
from simcore.schedule.repetition import find_repetition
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
        return end.value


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


def test_a_size_does_not_depend_on_the_others_when_extrapolated():
    where, sizes = platform("fat-tree"), [8, 5000, 2**20]
    call = where, "allgather", "openmpi.ring", where.hosts[:120]
    assert find_repetition(Case(where, find(*call[1:3]), np.arange(120), sizes).plan(8)[0], LEAST_REPEATS)
    together = simcore.simulate(*call, sizes, accuracy="fast")
    assert together.tolist() == [simcore.simulate(*call, [size], accuracy="fast")[0] for size in sizes]
