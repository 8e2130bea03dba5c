"""Max-min fairness."""

import numpy as np
import pytest

from simcore.engine.graph.paths import find_paths
from simcore.engine.solver.sharing import Sharing
from tests.simcore.engine.schedules import PLATFORMS, platform


@pytest.mark.parametrize("seed", range(30))
def test_no_link_is_over_capacity_and_no_flow_could_go_faster(seed):
    rng = np.random.default_rng(seed)
    src, dst = rng.integers(100, size=(2, 200))
    paths = find_paths(platform(PLATFORMS[seed % len(PLATFORMS)]), np.arange(100), src, dst, None)
    path = rng.choice(np.flatnonzero(paths.hops), 300)
    with np.errstate(divide="ignore", invalid="ignore"):
        rates = Sharing([paths], tie=1e-12).rates(path)
    flows = paths.take(path)
    used = np.bincount(flows.link, flows.load * rates[flows.owner])
    assert used.max() <= 1 + 1e-9
    assert (rates <= flows.cap * (1 + 1e-9)).all()
    crosses_a_full_link = np.bincount(flows.owner, used[flows.link] > 1 - 1e-9) > 0
    assert (crosses_a_full_link | (rates > flows.cap * (1 - 1e-9))).all()
