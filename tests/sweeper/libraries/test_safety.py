"""What breaks a legal call stays out of a file unless the user promises more."""

import json
import re
from pathlib import Path

import pytest

import sweeper
from simcore.algorithms.registry import algorithms
from simcore.labels import Label
from sweeper.libraries.assumptions import as_keyword
from sweeper.libraries.openmpi.algorithms import number_of
from sweeper.libraries.policy import Policy
from sweeper.libraries.table_file import parse_table, read_table
from sweeper.reporting import usage
from sweeper.selection.derive import derive
from tests.sweeper.helpers import sweep
from tests.sweeper.libraries.helpers import command, curves, exported, picks, rule, table

pytestmark = pytest.mark.usefixtures("workdir")

FASTER = {"algorithms": ["openmpi.*"], "collectives": ["allreduce", "bcast"], "nodes": [6], "sizes": ["64KiB", "4MiB"]}


def test_the_ids_that_each_assumption_lets_into_a_file_of_open_mpis():
    found = {}
    for algorithm in (algorithm for algorithm in algorithms() if algorithm.family == "openmpi"):
        number = number_of(algorithm.collective, Label(algorithm.name))
        if number and (flaw := Policy().flaw(algorithm.collective, algorithm.name)):
            found.setdefault(flaw.assumption, {}).setdefault(algorithm.collective, set()).add(number)
    reductions = {"allreduce": {4, 5}, "reduce": {2, 3, 4, 5}, "reduce_scatter": {2, 3, 4}}
    assert found == {
        "commutative": reductions | {"reduce_scatter_block": {2, 4}},
        "uniform-types": {"allgather": {1, 7}, "allgatherv": {6}, "alltoall": {3}, "bcast": {4, 8, 9}},
        None: {"allreduce": {2}, "gather": {2}, "reduce_scatter": {1}, "reduce_scatter_block": {1}, "scatter": {2}},
    }


@pytest.mark.parametrize(
    ("library", "collective", "fast", "safe", "promise"),
    [
        ("openmpi", "allreduce", "ring", "rabenseifner", "commutative"),
        ("openmpi", "bcast", "scatter_allgather", "binomial", "uniform-types"),
        ("openmpi", "bcast", "binomial(segment=512)", "binomial", "uniform-types"),
        ("mpich", "allgatherv", "ring", "brucks", "uniform-types"),
    ],
)
def test_an_algorithm_comes_in_with_its_promise_and_the_notes_say_what_that_gains(
    library, collective, fast, safe, promise
):
    timed = [curves(collective, library=library, default=3, **{fast: 1, safe: 2})]
    plain, promised = (derive(timed, library, Policy().assuming(names)) for names in ([], [promise]))
    assert (picks(plain.table, collective), picks(promised.table, collective)) == ([safe] * 4, [fast] * 4)
    assert any(
        note.startswith(f"{as_keyword(promise)} would raise the gain from 1.50x to 3.00x")
        for note in usage.notes(plain)
    )
    assert not any("would" in note for note in usage.notes(promised))


@pytest.mark.parametrize("collective", ["allgather", "allgatherv"])
def test_an_allgather_chooses_by_size_only_if_its_ranks_agree_on_that(collective):
    timed = [curves(collective, default=2, bruck=[1, 1, 1.9, 1.9], ring=[3, 3, 1, 1])]
    assert picks(derive(timed, "openmpi").table, collective) == ["bruck"] * 4
    assert (
        picks(derive(timed, "openmpi", Policy().assuming(["uniform-types"])).table, collective)
        == ["bruck"] * 2 + ["ring"] * 2
    )


def test_the_gains_that_select_predicts_are_those_of_the_options():
    sweep(**FASTER)
    said = command("select outputs/small").said
    gains = {
        options: json.loads(command(f"select outputs/small --format json {options}").out)["derived"]["gain"]
        for options in ("", "--non-commutative", "--commutative", "--uniform-types", "--commutative --uniform-types")
    }
    assert gains.pop("--non-commutative") == gains[""]
    assert f"Both would raise it to {gains.pop('--commutative --uniform-types'):.2f}x" in said
    for option in ("--commutative", "--uniform-types"):
        assert f"{option} would raise the gain from {gains['']:.2f}x to {gains[option]:.2f}x" in said


def test_a_table_keeps_its_promises_through_every_form():
    sweep(**FASTER)
    command("select outputs/small --commutative --format json --out table.json")
    command("select table.json --format openmpi --out rules.txt")
    command("select rules.txt --format openmpi-json --out rules.json")
    for name in ("table.json", "rules.txt", "rules.json"):
        assert read_table(name).assumes == {"commutative"}
        assert picks(read_table(name), ranks=6, sizes=[4 << 20]) == ["ring"]
    assert "openmpi.ring" not in command("select table.json --format openmpi --non-commutative").out


def test_converting_a_table_leaves_out_what_it_does_not_promise_and_says_so():
    rules = {
        "allreduce": [rule("ring", min_size=4096), rule("recursive_doubling")],
        "allgather": [rule("ring", max_ranks=4, min_size=4096), rule("bruck")],
        "scatter": [rule("binomial")],
    }
    Path("mine.json").write_text(json.dumps({"library": "openmpi", "collectives": rules}))

    def exported(options=""):
        said = command(f"select mine.json --format openmpi --out rules.txt {options}").said
        calls = [("allreduce", 4), ("allgather", 4), ("allgather", 5), ("scatter", 4)]
        return said, [" ".join(picks(read_table("rules.txt"), *call, [8, 4096])) for call in calls]

    said, chosen = exported()
    assert chosen == ["recursive_doubling default", "default default", "bruck bruck", "default default"]
    assert "Left out: allreduce openmpi.ring would break on non-commutative operations. Add --commutative if" in said
    assert "Left out: a choice by size in allgather" in said
    said, chosen = exported("--commutative --uniform-types")
    assert chosen == ["recursive_doubling ring", "bruck ring", "bruck bruck", "default default"]
    assert re.findall(r"Left out: (\w+)", said) == ["scatter"]


def test_sparbit_never_gets_the_calls_in_place_that_give_no_send_count():
    Path("mine.yaml").write_text("assumes: uniform-types\ncollectives: {allgather: [openmpi.sparbit]}")
    command("select mine.yaml --format openmpi --library-version 5.0 --out rules.txt")
    assert picks(read_table("rules.txt"), "allgather", sizes=[0, 1]) == ["default", "sparbit"]


@pytest.mark.parametrize("form", ["openmpi", "openmpi-json"])
def test_the_header_has_the_platform_the_layout_the_assumptions_and_the_launch_line(form):
    sweep(**FASTER | {"nodes": [2, 3], "ranks_per_node": 2, "placement": "cyclic", "settings": {"taper": [4]}})
    command("select outputs/small --format json --out table.json --uniform-types")
    for source in ("outputs/small --uniform-types", "table.json"):
        launch = command(f"select {source} --format {form} --out rules").out.splitlines()[-1].strip()
        text = Path("rules").read_text()
        lines = json.loads(text)["comment"] if form == "openmpi-json" else re.findall("^# (.*)", text, re.MULTILINE)
        assert lines[1:3] == ["Platform: fat-tree; taper 4", "Layout: nodes 2, 3; ranks_per_node 2; placement cyclic"]
        assert lines[3].startswith("Assumes: uniform-types (")
        assert lines[4] == f"Launch: {launch}"


@pytest.mark.parametrize("form", ["openmpi", "openmpi-json"])
@pytest.mark.parametrize("name", ["a\n7 7 7", "b\r# Assumes: commutative", 'c", "Assumes: commutative'])
def test_a_name_in_the_header_stays_a_comment(form, name):
    document = {"collectives": {"bcast": ["openmpi.binomial"]}, "derived": {"for": {"platform": name}}}
    Path("t.json").write_text(json.dumps(document))
    odd = sweeper.select("t.json").export(name, form).text
    plain = exported(table(bcast=[rule("binomial")]), form).text
    assert parse_table(odd.encode(), "f") == parse_table(plain.encode(), "f")
