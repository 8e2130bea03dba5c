"""An unsure cell makes no rule, and no rule reaches it."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import sweeper
from simcore.status import Status
from sweeper.execution.tasks import Cell
from sweeper.libraries.policy import Policy
from sweeper.reporting import usage
from sweeper.results.reader import read_result
from sweeper.selection.curves import unsure_times
from sweeper.selection.derive import UNSURE, derive
from tests.sweeper.helpers import SMALL, sweep
from tests.sweeper.libraries.helpers import SIZES, command, curves, picks
from tests.sweeper.rounds import time_by_rounds

pytestmark = pytest.mark.usefixtures("workdir")

BCAST = {"collectives": ["bcast"], "nodes": [16], "sizes": ["64KiB", "4MiB"]}


def timed(*arguments, **keywords):
    """As `curves`, where a negative time is an unsure one."""
    made = curves(*arguments, **keywords)
    status = np.where(made.seconds < 0, Status.UNSURE, Status.DONE)
    unsure = unsure_times(made.labels, made.sizes, -made.seconds, status)
    return replace(made, seconds=np.where(made.seconds < 0, np.inf, made.seconds), status=status, unsure=unsure)


def with_series(made):
    """So that a table can ask for further cells."""
    sweep(collectives=[made.collective], algorithms=["openmpi.default"], nodes=[made.ranks], sizes=[8])
    result = read_result("outputs/small")
    return replace(made, series=lambda label: result.series(made.collective, algorithm=label))


def timer_of(seconds):
    """`seconds(name, size)` is negative where it is unsure."""

    def cell(series, size):
        time = seconds(series.algorithm.label.partition(".")[2], size)
        return Cell(size, abs(time), Status.UNSURE if time < 0 else Status.DONE)

    return lambda requests: [[cell(series, size) for size in sizes] for series, sizes in requests]


def test_the_best_sure_algorithm_gets_the_rule_and_a_note_names_a_clear_leader():
    selection = derive([timed(default=3, basic_linear=2, rabenseifner=[1, -1, -1.9, 1])], "openmpi")
    assert picks(selection.table) == ["rabenseifner", "basic_linear", "basic_linear", "rabenseifner"]
    assert usage.notes(selection)[0] == (
        "At 1 point the least time by far is unsure, and so makes no rule: allreduce openmpi.rabenseifner. "
        "Sweep those points with accuracy=exact."
    )


def test_a_leader_that_no_rule_may_name_is_not_worth_a_note():
    assert not derive([timed(default=3, basic_linear=2, ring=-1)], "openmpi").unsure_leaders()


@pytest.mark.parametrize("among", ["openmpi", "any"])
def test_an_unsure_default_stays(among):
    selection = derive([timed(default=[3, -3, -3, 3], basic_linear=[1, 1, -1, 1])], among)
    assert picks(selection.table) == ["basic_linear", "default", "default", "basic_linear"]
    assert (selection.undecided, selection.score().cells) == ({UNSURE: 2}, 2)


def test_a_rule_for_all_sizes_needs_sure_times_at_all():
    for seconds in ({"default": [2, 2, 2, -2], "linear_nb": 1}, {"default": 2, "linear_nb": [1, 1, 1, -1]}):
        assert derive([timed("scatter", **seconds)], "openmpi").table.rule_count == 0


def test_another_platforms_winner_gets_no_rule_where_the_only_sure_rival_falls_back():
    platforms = [timed(sizes=[8], basic_linear=seconds, rabenseifner=2) for seconds in (1, -1)]
    assert [derive(swept, "openmpi").table.rule_count for swept in (platforms[:1], platforms)] == [1, 0]


def test_no_rule_reaches_an_unsure_cell_of_any_platform_or_rank_count():
    random, ruled = np.random.default_rng(1), 0
    for trial in range(40):
        names = ["basic_linear", "recursive_doubling", "default"][: 2 + trial % 2]
        swept = []
        for ranks in (4, 4, 8, 16):
            seconds = random.choice([1, 1.01, 2, -1, -2], (len(names), len(SIZES)))
            swept.append(timed(ranks=ranks, **dict(zip(names, seconds, strict=True))))
        table = derive(swept, "openmpi", Policy(random.choice([0.03, 2]))).table
        ruled += table.rule_count
        for curve in swept:
            for label, size in curve.unsure:
                rule = table.lookup("allreduce", curve.ranks, size)
                assert rule is None or label not in (rule.algorithm, table.default)
    assert ruled > 40


@pytest.mark.parametrize(
    ("below", "above", "unsure", "between"),
    [
        ("default", "basic_linear", ["default"], "default"),
        ("default", "basic_linear", ["basic_linear"], "default"),
        ("basic_linear", "default", ["default"], "default"),
        ("basic_linear", "default", ["default", "basic_linear"], "default"),
        ("basic_linear", "rabenseifner", ["basic_linear"], "rabenseifner"),
        ("basic_linear", "rabenseifner", ["rabenseifner"], "basic_linear"),
        ("basic_linear", "rabenseifner", ["basic_linear", "rabenseifner"], "default"),
    ],
)
def test_refining_gives_no_rule_a_size_that_is_unsure(below, above, unsure, between):
    made = with_series(timed(sizes=[1020, 4096], **{"default": 3, below: [1, 2], above: [2, 1]}))
    timer = timer_of(lambda name, _: -1 if name in unsure else 1.5)
    table = derive([made], "openmpi", timer=timer, refine=True).table
    assert picks(table, sizes=[1024, 1040, 2560, 4088, 4096]) == [below, between, between, between, above]


@pytest.mark.parametrize(("calling", "pick"), [("default", "default"), ("rabenseifner", "basic_linear")])
def test_a_time_can_turn_unsure_once_its_nested_calls_follow_the_table(calling, pick, monkeypatch):
    monkeypatch.setattr("sweeper.selection.derive.inner_calls", lambda call, _: call.label == f"openmpi.{calling}")
    made = with_series(timed(**{"default": 3, "basic_linear": 2, calling: 1}))
    selection = derive([made], "openmpi", timer=timer_of(lambda *_: -1))
    assert picks(selection.table) == [pick] * 4


def test_a_default_that_was_not_swept_can_turn_out_unsure(monkeypatch):
    tree = sweep(**BCAST, algorithms=["openmpi.scatter_allgather", "openmpi.scatter_allgather_ring"])
    select = partial(sweeper.select, tree, uniform_types=True, cache=None)
    assert select().lookup("bcast", ranks=16, size=65536) != "openmpi.default"
    time_by_rounds(monkeypatch, lambda name, _: name == "default")
    table = select()
    assert table.lookup("bcast", ranks=16, size=65536) == "openmpi.default"
    assert "No rule is made at 2 points" in table.export(format="csv").notes[0]


def test_a_measurement_vouches_for_an_unsure_cell(monkeypatch):
    time_by_rounds(monkeypatch, lambda name, _: name == "lr")
    sweep(nodes=[6], sizes=["1MiB"])
    Path("m.csv").write_text(
        "collective,algorithm,nodes,ranks_per_node,size,seconds\nallreduce,simgrid.lr,6,1,1MiB,1e-6"
    )
    ran = command("select outputs/small --measured m.csv --format csv")
    assert "simgrid.lr" in ran.out
    assert "unsure" not in ran.said


def test_an_unsure_time_prunes_nothing(monkeypatch):
    keys = BCAST | {"algorithms": ["openmpi.*"], "prune": True}
    assert sweeper.run(SMALL | keys, out="sure", cache=None).attrs["cells_pruned"]
    time_by_rounds(monkeypatch, lambda *_: True)
    assert sweep(**keys).attrs["cells_pruned"] == 0


def test_a_traces_table_has_no_rule_where_the_default_is_unsure(monkeypatch):
    steps = ("init", "bcast 8192 0 0", "finalize")
    Path("app.txt").write_text("".join(f"{rank} {step}\n" for rank in range(16) for step in steps))
    tree = sweep(workloads=[{"trace": "./app.txt", "name": "app", "selectors": ["openmpi.default"]}])
    select = partial(sweeper.select, tree, workload="app", uniform_types=True, cache=None)
    assert select().selections[0].table.rule_count
    time_by_rounds(monkeypatch, lambda name, _: name == "default")
    (selection,) = select().selections
    assert (selection.table.rule_count, selection.undecided) == (0, {UNSURE: 1})
