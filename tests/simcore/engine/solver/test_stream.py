"""Lanes that run window by window, against those that run whole."""

import numpy as np
import pytest

from simcore.engine.graph.compiler import Compiler, Options
from simcore.schedule import world
from tests.simcore.engine.schedules import PLATFORMS, SIZES, platform, random_case, seconds


@pytest.mark.parametrize("seed", range(300, 360))
def test_window_by_window_equals_all_at_once(seed):
    schedule, *where = random_case(seed, regular=seed % 5 == 0)
    assert seconds([schedule], *where, window=6) == pytest.approx(seconds([schedule], *where), rel=1e-8)


@pytest.mark.parametrize("seed", range(12))
def test_sizes_streamed_side_by_side_equal_each_alone(seed):
    rng = np.random.default_rng(seed)
    where = platform(PLATFORMS[seed % len(PLATFORMS)]), np.arange(rng.integers(12, 20)) // rng.integers(1, 3)
    schedules = []
    for nbytes in SIZES[1:]:
        comm, schedule = world(where[1])
        for i in comm.loop(comm.size - 1):
            comm.sendrecv((comm.rank + i + 1) % comm.size, nbytes, (comm.rank - i - 1) % comm.size)
        schedules.append(schedule)
    narrow = {"narrow_window": 32, "fold": False}
    assert Compiler(*where, Options(**narrow))(schedules[0]).side_by_side
    assert seconds(schedules, *where, **narrow) == pytest.approx(seconds(schedules, *where), rel=1e-8)
    alone = [seconds([schedule], *where, "fast", **narrow)[0] for schedule in schedules]
    assert seconds(schedules, *where, "fast", **narrow) == alone
