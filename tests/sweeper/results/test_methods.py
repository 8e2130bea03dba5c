"""A cell's method, and a time that is unsure, on their way into a result and out of it."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import sweeper
from simcore import cases
from simcore.status import Method, Status
from sweeper.execution.cache import Cache
from sweeper.execution.group import CellArray
from sweeper.execution.tasks import Cell, pack
from sweeper.libraries.policy import Policy
from sweeper.reporting.page import content_of
from sweeper.results.reader import read_result
from tests.sweeper.helpers import SMALL, assert_same_cells, counts, only_reason, sweep, write_experiment
from tests.sweeper.libraries.helpers import command
from tests.sweeper.rounds import REASON, time_by_rounds

pytestmark = pytest.mark.usefixtures("workdir")

KEYS = {"nodes": [6], "sizes": [8, "64KiB", "1MiB"]}  # At 1 MiB, lr is the faster.


@pytest.fixture
def rounds(monkeypatch):
    time_by_rounds(monkeypatch, lambda name, size: (name, size) == ("lr", 1 << 20))


def test_every_status_and_method_comes_back_from_the_cache():
    sweep()
    series = read_result("outputs/small").series("allreduce", algorithm="simgrid.lr", nodes=2)
    pairs = itertools.product(set(Status) - {Status.FAILED}, Method)
    cells = [Cell(size, size / 2, status, f"{size}", method) for size, (status, method) in enumerate(pairs)]
    array = CellArray([series], range(len(cells)), np.ones((1, len(cells)), dtype=bool))
    with Cache("cache.sqlite") as cache:
        cache.store(pack(series.key, cells))
        array.fill(cache.lookup([series.key]))
    assert array.read(0, range(len(cells))) == cells


def test_the_result_has_each_cells_method_and_keeps_an_unsure_time(rounds):
    first = sweep(**KEYS, exclude=[{"algorithm": "simgrid.rdb", "size": 8}])
    group = sweeper.open_result("outputs/small")["allreduce"].to_dataset().squeeze()
    assert group["method"].values.tolist() == [[1, 3, 4], [0, 3, 4]]
    assert group["method"].attrs["flag_values"].tolist() == [0, 1, 2, 3, 4]
    assert group["method"].attrs["flag_meanings"] == "none events extrapolated rounds sampled"
    assert group["status"].values.tolist() == [[1, 1, 8], [4, 1, 1]]
    assert 0 < group["time"][0, 2] < group["time"][1, 2]
    assert only_reason(group) == REASON
    again = sweep(**KEYS, exclude=[{"algorithm": "simgrid.rdb", "size": 8}])
    assert counts(again) == (0, 5)
    assert_same_cells(first, again)


def test_an_earlier_result_fills_a_failed_cell_with_its_method(rounds, monkeypatch):
    first = sweep(**KEYS)
    monkeypatch.setattr(cases, "run_cases", lambda *_, **__: 1 / 0)
    again = sweeper.run(SMALL | KEYS, cache=None)
    assert again.attrs["cells_kept"] == 6
    assert_same_cells(first, again)


def test_a_replay_is_timed_by_events():
    steps = ("init", "allreduce 100000 0 0", "finalize")
    Path("app.txt").write_text("".join(f"{rank} {step}\n" for rank in range(4) for step in steps))
    tree = sweep(workloads=[{"trace": "./app.txt", "selectors": ["openmpi.default"]}])
    assert sweeper.export(tree, workloads=True)["method"].tolist() == ["events"]


def test_the_summary_the_page_and_the_csv_count_and_name_them(rounds):
    said = command(f"run {write_experiment(**KEYS)}").said
    content = content_of(read_result("outputs/small"), Policy())
    timed = "4 cells timed by rounds, 2 of them on a sample."
    assert dict(content["provenance"])["Method"] == timed
    (warning,) = content["warnings"]
    assert warning.startswith("1 cell unsure.")
    assert f"{timed} {warning}" in said
    (panel,) = content["panels"]
    assert panel["labels"][panel["decisions"]["simgrid"]["winner"][0][2]] == "simgrid.rdb"
    frame = sweeper.export("outputs/small")
    assert frame["method"].tolist() == ["events", "rounds", "sampled"] * 2
    (row,) = frame[frame["status"] == "unsure"].itertuples()
    assert row.seconds == pytest.approx(panel["unsureSeconds"][0][0][2], rel=1e-4)


def test_a_sweep_by_events_says_nothing_of_rounds():
    said = command(f"run {write_experiment()}").said
    assert "rounds" not in said
    assert "unsure" not in said


def test_a_result_with_no_sure_time_is_still_shown(monkeypatch):
    time_by_rounds(monkeypatch, lambda *_: True)
    said = command(f"run {write_experiment(sizes=['64KiB', '1MiB'])}").said
    assert "No rule is made at 4 points" in said
    command("report outputs/small")
    command("plot outputs/small --kind decision")


def test_an_unsure_time_is_reproduced_and_compared(rounds):
    tree = sweep(**KEYS)
    same = sweeper.reproduce(tree, ["cluster=serial"])
    assert (bool(same), same.cells) == (True, 6)
    group = tree["allreduce"]
    group["time"] = group["time"].where(group["status"] != Status.UNSURE, 1.0)
    assert "1 of 6 cells differ" in str(sweeper.reproduce(tree, ["cluster=serial"]))
    assert "1s (unsure) ->" in " ".join(str(sweeper.diff(tree, "outputs/small")).split())


def test_a_winner_that_is_unsure_in_one_result_has_not_been_replaced(monkeypatch):
    sure = sweeper.run(SMALL | KEYS, out="sure", cache=None)
    time_by_rounds(monkeypatch, lambda name, size: (name, size) == ("lr", 1 << 20))
    unsure = sweep(**KEYS)
    for pair in ((sure, unsure), (unsure, sure)):
        changes = sweeper.diff(*pair).groups["allreduce"]
        assert (changes.compared, len(changes.cells), len(changes.winners)) == (6, 1, 0)
