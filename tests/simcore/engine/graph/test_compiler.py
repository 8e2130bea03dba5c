"""Folding, and dropping links and steps, against the engine without them."""

import pytest

from simcore.engine.graph.compiler import Compiler
from tests.simcore.engine.schedules import FAST, PLAIN, errors, random_case, seconds


@pytest.mark.parametrize("seed", range(90))
def test_folded_equals_unfolded(seed):
    schedule, *where = random_case(seed, regular=True)
    assert seconds([schedule], *where) == pytest.approx(seconds([schedule], *where, **PLAIN), rel=1e-8)


def test_most_regular_schedules_do_fold():
    cases = [random_case(seed, regular=True) for seed in range(30)]
    assert sum(Compiler(*where)(schedule).symmetry is not None for schedule, *where in cases) > 15


@pytest.mark.parametrize("seed", range(200, 260))
def test_shortcuts_change_no_exact_time(seed):
    schedule, *where = random_case(seed)
    assert seconds([schedule], *where) == pytest.approx(seconds([schedule], *where, **PLAIN), rel=1e-8)


def test_negligible_sharing_is_negligible():
    off = errors(range(600, 700), scale=0.001, negligible=FAST.negligible)
    assert 1e-6 < off.max() < FAST.negligible
