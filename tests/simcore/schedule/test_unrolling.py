"""`comm.repeat` does what Python's own loop does."""

import numpy as np
import pytest

import simcore
from simcore.algorithms.registry import algorithms
from simcore.errors import TooLarge
from simcore.schedule import world
from tests.simcore.engine.rounds.cells import preset

HOSTS = [f"n{rank // 2}" for rank in range(7)]
STEPS = [a for c in ("bcast", "reduce") for a in algorithms(c) if a.family == "openmpi" and not a.needs]


@pytest.mark.parametrize("step", STEPS, ids=lambda found: f"{found.collective} {found.name}")
def test_a_repeated_collective_takes_as_long_as_its_copies(step):
    parameters = {name: value for name, value in {"segment": 13000, "requests": 2}.items() if name in step.parameters}

    def seconds(times):
        def thrice(comm, call):
            for _ in times(comm):
                simcore.nested(comm, step.collective, call, step.name, **parameters)

        return simcore.simulate(preset("fat-tree"), step.collective, thrice, HOSTS, [64, 40000], root=2)

    assert seconds(lambda comm: comm.repeat(3)) == pytest.approx(seconds(lambda comm: range(3)), rel=1e-9)


def test_it_stays_one_loop():
    comm, schedule = world(np.arange(4))
    for _ in comm.repeat(10**6):
        for i in comm.loop(3):
            comm.send(comm.rank + 1, 8 * i, where=i > 0)
    assert [(block.iterations, len(block.statements)) for block in schedule.blocks] == [(10**6, 5)]
    assert schedule.amounts == [0, 8, 0, 16, 0]


def test_what_cannot_be_written_out_is_refused():
    def repeated(iterations, **options):
        comm, _ = world(np.arange(2))
        for _ in comm.repeat(2):
            for _ in comm.loop(iterations):
                comm.irecv(0, **options)

    with pytest.raises(TooLarge, match="the limit is 131,072"):
        repeated(10**9)
    with pytest.raises(ValueError, match="any_order"):
        repeated(2, any_order=True)
    comm, _ = world(np.arange(2))
    next(comm.loop(2))
    with pytest.raises(ValueError, match=r"cannot be within comm\.loop"):
        next(comm.repeat(2))
