"""A fitted platform's doubt, what it does to a table, and what measurements do to it."""

import json
from dataclasses import replace

import pytest
import yaml

import sweeper
from simcore.errors import InputError
from sweeper.inputs.fit_record import FitRecord
from sweeper.inputs.measurements.records import Measured
from sweeper.libraries.assumptions import ASSUMPTIONS
from sweeper.libraries.policy import Policy
from sweeper.reporting import usage
from sweeper.reporting.page import content_of
from sweeper.results.reader import read_result
from sweeper.selection.derive import derive
from sweeper.selection.measured import overridden
from tests.sweeper.helpers import sweep
from tests.sweeper.libraries.helpers import SIZES, curves, picks

PROMISED = Policy().assuming(ASSUMPTIONS)
MIB = 1 << 20


def record(small, large=None, calls=1000, collective="allreduce"):
    errors = {"small": {"error": small, "calls": calls}, "large": {"error": large or small, "calls": calls}}
    return {collective: {"one_rank_per_node": {"nodes": "4..8", "ranks_per_node": 1, "sizes": "8..1MiB"} | errors}}


def cell(name, size, seconds, **keys):
    return Measured("allreduce", f"openmpi.{name}", 4, 1, size, seconds, **keys)


def test_a_record_has_the_held_out_error_of_small_and_of_large_calls():
    rows = [cell(name, size, 1.0) for size in (8, 64, MIB) for name in ("ring", "default")]
    fit = FitRecord.of(rows, [1.2, 1 / 1.2, 1.2, 1.2, 1.05, 1.05], MIB, ["bcast"])
    assert (document := yaml.safe_load(yaml.safe_dump(fit.document()))) == {
        "allreduce": {
            "one_rank_per_node": {"nodes": "4", "ranks_per_node": "1", "sizes": "8B..1MiB"}
            | {"small": {"error": "20%", "calls": 2}, "large": {"error": "5%", "calls": 1}}
        },
        "large_buffer": "1MiB",
        "unsimulated_defaults": ["bcast"],
    }
    assert FitRecord.parse(document).document() == document


@pytest.mark.parametrize(
    ("call", "error", "beyond"),
    [
        (("allreduce", 4, 1, 1024), 0.2, ()),
        (("allreduce", 8, 1, MIB), 0.04, ()),
        (("allreduce", 16, 1, 2 * MIB), 1.04**1.25 - 1, ("nodes", "sizes")),
        (("bcast", 4, 1, 1024), (1.2**0.75 * 1.04**0.25) ** 1.25 - 1, ("collective",)),
        (("allreduce", 4, 2, 1024), 0.455, ("kind of layout",)),
    ],
)
def test_the_doubt_is_that_of_like_calls_and_grows_beyond_them(call, error, beyond):
    assert FitRecord.parse(record("20%", "4%")).doubt(*call) == (pytest.approx(error, abs=0.002), beyond)


def test_a_few_good_calls_do_not_make_a_platform_sure():
    few, many = (FitRecord.parse(record("0%", calls=calls)).doubt("allreduce", 4, 1, 8).error for calls in (1, 100))
    assert few > 10 * many


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("sure", "fit: 'sure' has no keys"),
        ({"allreduse": {"one_node": {}}}, "allreduce"),
        ({"bcast": {"two_nodes": {}}}, "one_node"),
        ({"bcast": {"one_node": {"nodes": 1}}}, "bcast: one_node: ranks_per_node is missing"),
        (record("much"), "no percentage"),
    ],
)
def test_a_damaged_record_is_named(document, message):
    with pytest.raises(InputError, match=message):
        sweeper.resolve_platform({"defaults": ["crossbar"], "fit": document})


@pytest.mark.parametrize(
    ("error", "policy", "ruled"),
    [("2%", PROMISED, 3), ("20%", PROMISED, 2), ("40%", PROMISED, 1), ("40%", replace(PROMISED, min_gain=0.1), 3)],
)
def test_the_less_sure_a_prediction_the_more_a_rule_must_gain(error, policy, ruled):
    timed = curves(default=[1.05, 1.15, 1.3, 2], ring=1).fitted_by(FitRecord.parse(record(error)))
    selection = derive([timed], "openmpi", policy)
    assert picks(selection.table) == ["default"] * (4 - ruled) + ["ring"] * ruled
    notes = " ".join(usage.notes(selection))
    assert (f"For that doubt, {3 - ruled} point" in notes) == (ruled < 3)
    assert "Regret passes" not in notes


def test_a_measured_winner_stands_whatever_the_doubt():
    timed = [curves(sizes=[1024], default=1, ring=1.02).fitted_by(FitRecord.parse(record("40%")))]
    for ring, chosen in ((0.94, "ring"), (0.98, "default")):
        measured = overridden(timed, [cell("default", 1024, 1), cell("ring", 1024, ring)])
        assert picks(derive(measured, "openmpi", PROMISED).table, sizes=[1024]) == [chosen]


def test_measurements_correct_the_times_near_them():
    sizes = [*SIZES, 1 << 40]
    timed = [curves(ranks=ranks, sizes=sizes, default=2, ring=1, basic_linear=1.3) for ranks in (4, 5, 128)]
    cells = [cell(name, size, time) for size in (1024, 8192) for name, time in [("ring", 2.5), ("basic_linear", 1.3)]]
    table = derive(overridden(timed, cells), "openmpi", PROMISED).table
    assert picks(table, sizes=sizes) == ["basic_linear"] * 4 + ["ring"]
    assert picks(table, ranks=5) == ["basic_linear"] * 4
    assert picks(table, ranks=128) == ["ring"] * 4


def test_a_default_is_corrected_as_the_algorithm_that_it_picks():
    (found,) = overridden([curves(default=1, recursive_doubling=1, ring=3)], [cell("recursive_doubling", 1024, 2)])
    default, picked, other = found.seconds[:, 1:]
    assert default.tolist() == picked.tolist()
    assert (picked > 1.3).all()
    assert (other / 3 < picked).all()


@pytest.mark.parametrize(
    ("placement", "used"), [("block", [True, False]), ("cyclic", [False, True]), (None, [True] * 2)]
)
def test_a_measurement_counts_only_for_its_own_mapping(placement, used):
    timed = [replace(curves(place={"placement": name}, ring=1), ranks_per_node=2) for name in ("block", "cyclic")]
    found = overridden(timed, [Measured("allreduce", "openmpi.ring", 2, 2, 1024, 3, placement=placement)])
    assert [curve.seconds.max() > 1 for curve in found] == used


@pytest.mark.usefixtures("workdir")
def test_a_result_carries_the_doubt_to_its_table_and_its_report():
    platform = {"defaults": ["fat-tree"], "fit": record("30%", "5%")}
    sweep(platforms=[platform], algorithms=["openmpi.*"], nodes=[4, 16], sizes=[8, 64, MIB])
    table = sweeper.select("outputs/small", audit=False)
    said = " ".join(str(table).split())
    assert "a rule must gain 10% to 39%" in said
    assert "extrapolates at 3 of 6 points, in: nodes" in said
    stored = json.loads(table.export(None, "json").text)["derived"]["doubt"]
    assert [(each["nodes"], each["sizes"], each["beyond"]) for each in stored[1:3]] == [
        (4, [MIB, MIB], []),
        (16, [8, 64], ["nodes"]),
    ]
    (shown,) = content_of(read_result("outputs/small"), Policy(), library="openmpi")["tables"]
    assert [round(each["min_gain"], 2) for each in shown["collectives"]["allreduce"]["doubts"]] == [0.3, 0.1, 0.39, 0.1]
