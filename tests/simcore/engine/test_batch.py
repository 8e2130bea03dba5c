import pytest

from simcore.engine.batch import Batch
from simcore.engine.graph.compiler import Compiler
from tests.simcore.engine.scalar import Scalar
from tests.simcore.engine.schedules import random_case, seconds


@pytest.mark.parametrize("seed", range(150))
def test_a_scalar_simulator_agrees(seed):
    schedule, *where = random_case(seed, regular=seed % 5 == 0)
    assert seconds([schedule], *where) == [pytest.approx(Scalar(schedule, *where).seconds(), rel=1e-7)]


@pytest.mark.parametrize("accuracy", ["exact", "fast"])
@pytest.mark.parametrize("first", range(400, 480, 20))
def test_a_lane_alone_equals_the_lane_in_a_batch(first, accuracy):
    cases = [random_case(seed, seed % 4 == 0, scale) for seed in range(first, first + 10) for scale in (1, 3)]
    together, batch = {}, Batch(accuracy)
    for lane, (schedule, *where) in enumerate(cases):
        batch.add(
            Compiler(*where)(schedule), schedule.amounts, lambda time, lane=lane: together.update({lane: time.max()})
        )
    batch.flush()
    assert together == {lane: seconds([case[0]], *case[1:], accuracy)[0] for lane, case in enumerate(cases)}
