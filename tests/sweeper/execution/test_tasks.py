from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simcore import cases, estimates
from simcore.estimates import Estimate
from simcore.status import Status
from sweeper.cli import main
from sweeper.execution import tasks
from sweeper.execution.series import _estimate
from sweeper.results.reader import read_result
from tests.sweeper.helpers import assert_same_cells, counts, only_reason, sweep, write_experiment


class Costed(NamedTuple):
    """Work whose lanes each take `seconds`, and as many bytes as their size."""

    key: int
    seconds: float
    shares: str | None = None
    platform = SimpleNamespace(digest="")

    def estimate(self, sizes):
        return Estimate(self.seconds * len(sizes), sum(sizes))


def cells(requests):
    return Counter((work.key, size) for work, sizes in requests for size in sizes)


SERIES = st.tuples(st.floats(1e-4, 30), st.sampled_from([None, "trace"]), st.sets(st.integers(1, 100), min_size=1))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(SERIES, min_size=1, max_size=30), st.integers(100, 1000), st.integers(1, 8))
def test_tasks_hold_each_cell_once_fit_into_memory_and_come_longest_first(series, memory, workers):
    requests = [(Costed(key, *cost), tuple(sorted(sizes))) for key, (*cost, sizes) in enumerate(series)]
    made = tasks.batch(list(tasks.fit(requests, memory)), workers, memory)
    assert cells(request for task in made for request in task.requests) == cells(requests)
    assert max(sum(sum(sizes) for _, sizes in task.requests) for task in made) <= memory
    assert [task.seconds for task in made] == sorted((task.seconds for task in made), reverse=True)
    for task in made:
        assert cells(request for part in task.split(4) for request in part.requests) == cells(task.requests)


def test_cheap_series_share_a_task_and_a_long_one_is_shared_out():
    cheap = [(Costed(key, 1e-4), (1, 2)) for key in range(1000)]
    long = (Costed(-1, 100), tuple(range(8)))
    made = tasks.batch(list(tasks.fit([*cheap, long], 10**6)), 2, 10**6)
    assert [task.cells for task in made] == [2, 2, 2, 2, 2000]


@pytest.fixture
def hungry(monkeypatch, workdir):
    """Each lane is estimated at 10 MiB for each rank. Lists the MiB of each call of the core."""
    calls, run_cases = [], cases.run_cases

    def logged(batch, *arguments, **keywords):
        calls.append(sum(len(case.hosts) * len(case.sizes) for case in batch) * 10)
        return run_cases(batch, *arguments, **keywords)

    monkeypatch.setattr(cases, "run_cases", logged)
    monkeypatch.setattr(
        estimates, "estimate", lambda case, _: Estimate(1e-3, len(case.hosts) * len(case.sizes) * 10 << 20)
    )
    _estimate.cache_clear()
    yield calls
    _estimate.cache_clear()


def test_lanes_are_split_to_fit_and_give_the_same_times(hungry):
    split = sweep("cluster.worker_memory=200MiB", sizes="8..4KiB")
    assert max(hungry) <= 150
    Path("outputs/cache.sqlite").unlink()
    assert_same_cells(split, sweep("cluster.worker_memory=64GiB", sizes="8..4KiB"))
    assert max(hungry) > 150


def test_a_cell_past_the_limit_is_refused_with_its_estimate_and_never_run(hungry, capsys):
    assert main(["run", str(write_experiment(nodes=[4, 16])), "cluster.worker_memory=200MiB"]) == 1
    message = "needs about 160.0 MiB, past the limit of 150.0 MiB"
    assert " ".join(capsys.readouterr().err.split()).startswith(f"Refusing 4 cells. The largest {message}")
    group = read_result("outputs/small").tree["allreduce"]
    assert (group["status"].sel(nodes=16) == Status.FAILED).all()
    assert only_reason(group).startswith(message)
    assert sum(hungry) == 160
    assert counts(sweep(nodes=[4, 16])) == (4, 4)
