"""No rule comes from an incomplete comparison."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from simcore.status import Status
from sweeper.libraries.policy import Policy
from sweeper.libraries.table_file import read_table
from sweeper.reporting import usage
from sweeper.results.reader import read_result
from sweeper.selection.derive import derive
from tests.sweeper.helpers import sweep
from tests.sweeper.libraries.helpers import command, curves, picks

pytestmark = pytest.mark.usefixtures("workdir")

BCAST = {"collectives": ["bcast"], "algorithms": ["openmpi.*"], "nodes": [16], "sizes": [8, "64KiB", "4MiB"]}


def stopped(timed, status=Status.PENDING):
    """With the infinite times as cells that have not finished."""
    return replace(timed, status=np.where(np.isfinite(timed.seconds), Status.DONE, status))


def selected(options=""):
    command(f"select outputs/small --format json --out table.json {options}")
    return read_table("table.json").rules


@pytest.mark.parametrize("status", [Status.PENDING, Status.FAILED])
def test_a_point_with_an_unfinished_rival_or_default_keeps_the_default(status):
    timed = curves(default=[3, np.inf, 3, 3], basic_linear=2, rabenseifner=[1, 1, np.inf, 1])
    selection = derive([stopped(timed, status)], "openmpi")
    assert picks(selection.table) == ["rabenseifner", "default", "default", "rabenseifner"]
    assert selection.score().cells == 2
    assert usage.notes(selection)[0].startswith("No rule is made at 2 points")


def test_an_algorithm_that_may_not_compete_need_not_finish():
    selection = derive([stopped(curves(default=3, basic_linear=2, ring=np.inf))], "openmpi")
    assert (picks(selection.table), selection.undecided) == (["basic_linear"] * 4, {})


def test_a_rule_for_all_sizes_or_all_platforms_needs_them_all():
    scatter = stopped(curves("scatter", default=[2, 2, 2, np.inf], linear_nb=1))
    assert derive([scatter], "openmpi").table.rule_count == 0
    platforms = [stopped(curves(default=default, basic_linear=1)) for default in (2, [2, 2, np.inf, np.inf])]
    assert picks(derive(platforms, "openmpi").table) == ["basic_linear"] * 2 + ["default"] * 2


def test_a_default_that_is_not_simulated_is_not_overridden():
    timed = [
        curves(name, default=2, **{algorithm: 1}) for name, algorithm in [("bcast", "chain"), ("reduce", "linear")]
    ]
    shared = [replace(curve, ranks_per_node=2) for curve in timed]
    tables = [derive(*case).table for case in [(timed, "openmpi", Policy(version=(6, minor))) for minor in (0, 1)]]
    tables.append(derive(shared, "openmpi", Policy(version=(6, 1))).table)
    assert [[bool(rules) for rules in table.rules.values()] for table in tables] == [[1, 1], [0, 1], [1, 1]]


def test_a_stopped_sweep_exports_no_rule_and_says_why():
    sweep(**BCAST)
    tree = read_result("outputs/small").tree
    waiting = tree["bcast"]["algorithm"] != "openmpi.pipeline"
    tree["bcast"]["status"] = tree["bcast"]["status"].where(~waiting, Status.PENDING)
    tree["bcast"]["time"] = tree["bcast"]["time"].where(~waiting)
    tree.to_netcdf("stopped.nc", engine="h5netcdf")
    said = command("select stopped.nc --format openmpi --out rules.txt").said
    assert read_table("rules.txt").rule_count == 0
    assert "no point was compared" in said
    assert "regret" not in said
    for form in ("table", "csv", "json"):
        assert "No rule is made at 3 points" in command(f"select stopped.nc --format {form}").said


@pytest.mark.parametrize(
    "without", [{"algorithms": ["openmpi.pipeline", "openmpi.chain"]}, {"exclude": [{"algorithm": "*.default"}]}]
)
def test_a_default_that_was_not_swept_is_simulated_before_a_rule_replaces_it(without):
    keys = BCAST | {"algorithms": ["openmpi.pipeline", "openmpi.chain", "openmpi.default"]}
    sweep(**keys)
    whole, derived = selected(), json.loads(Path("table.json").read_text())["derived"]
    assert picks(read_table("table.json"), "bcast", 16, [8]) == ["default"]
    sweep(**keys | without)
    assert selected() == whole
    assert json.loads(Path("table.json").read_text())["derived"]["gain"] == derived["gain"]


def test_pruned_cells_are_simulated_where_they_might_win():
    keys = BCAST | {"settings": {"latency": ["0.1us", "100us"]}, "nodes": [8, 12]}
    assert (sweep(**keys, prune=True)["bcast"]["status"] == Status.PRUNED).any()
    assert "that the sweep left out" in command("select outputs/small --robust").said
    pruned = selected("--robust --max-regret 50%")
    sweep(**keys)
    assert selected("--robust --max-regret 50%") == pruned


def test_a_rule_for_all_sizes_is_also_compared_beyond_a_narrow_sweep():
    keys = {"collectives": ["allgather", "gather", "scatter"], "algorithms": ["openmpi.*"], "nodes": [6, 12, 40]}
    sweep(**keys, sizes=["4MiB"])
    assert any(selected().values())
    wide = sweep(**keys | {"algorithms": ["openmpi.default", "./table.json"]}, sizes=[8, "4MiB"])
    for collective in keys["collectives"]:
        default, tuned = (wide[collective]["time"].sel(algorithm=name) for name in ("openmpi.default", "table.table"))
        assert (tuned <= 1.03 * default).all(), collective
