"""`collsweep select` on real sweeps."""

import csv
import io
import json
import shlex
from pathlib import Path

import numpy as np
import pytest

import simcore
import sweeper
from sweeper.execution.timing import time_cells
from sweeper.libraries.assumptions import ASSUMPTIONS
from sweeper.libraries.policy import Policy
from sweeper.libraries.table_file import read_table
from sweeper.reporting import usage
from sweeper.reporting.records import selections_json
from sweeper.reporting.text.sweep import overview
from sweeper.results.reader import read_result
from sweeper.selection.curves import curves_of
from sweeper.selection.tables import selections
from tests.sweeper.helpers import SMALL, sweep
from tests.sweeper.libraries.helpers import command, picks

pytestmark = pytest.mark.usefixtures("workdir")

PLATFORM = """<?xml version='1.0'?>
<platform version="4.1">
  <cluster id="c" prefix="n" suffix="" radical="0-15" speed="1Gf" bw="1GBps" lat="5us"/>
</platform>
"""
OPENMPI = {"algorithms": ["openmpi.*"], "nodes": [4, 6], "sizes": [8, 512, "32KiB", "1MiB"], "accuracy": "exact"}
PROMISES = "--commutative --uniform-types"
TWO = {"algorithms": ["simgrid.lr", "simgrid.rdb"], "nodes": [6], "sizes": [1024, "1MiB"], "accuracy": "exact"}


def selected(options=""):
    command(f"select outputs/small --format json --out table.json {options}")
    return read_table("table.json"), json.loads(Path("table.json").read_text())["derived"]


def test_the_figures_are_those_of_the_exported_file_swept_as_an_algorithm():
    keys = OPENMPI | {"collectives": ["allreduce", "alltoall", "bcast", "reduce", "reduce_scatter_block"]}
    first = sweep(**keys)
    options = f"{PROMISES} --min-gain 0 --no-audit"
    table, derived = selected(options)
    command(f"select outputs/small --format openmpi --out classic.txt {options}")
    command(f"select outputs/small --format openmpi-json --out six.json {options}")
    second = sweep(**keys | {"algorithms": ["./table.json", "./classic.txt", "./six.json"]})
    assert table.rule_count > 3
    for collective, figures in derived["collectives"].items():
        swept, tuned = first[collective]["time"], second[collective]["time"]
        assert (tuned == tuned.sel(algorithm="table.table")).all()
        gains = swept.sel(algorithm="openmpi.default") / tuned.sel(algorithm="table.classic")
        assert np.exp(np.log(gains).mean()).item() == pytest.approx(figures["gain"], abs=1e-6)
        assert figures["worst_regret"] <= 0.03
        assert figures["gain"] >= 1
    allreduce = second["allreduce"]["time"].max("algorithm")
    others = first["allreduce"]["time"].drop_sel(algorithm="openmpi.nonoverlapping")
    assert (allreduce <= 1.03 * others.min("algorithm")).all()


def test_an_algorithm_that_calls_others_is_scored_under_the_final_table():
    keys = OPENMPI | {"sizes": ["1MiB"], "nodes": [6], "collectives": ["allreduce", "bcast", "reduce"]}
    names = ["nonoverlapping", "scatter_allgather", "rabenseifner"]
    exclude = [{"collective": "allreduce", "algorithm": "openmpi.rabenseifner"}]
    alone = sweep(**keys | {"algorithms": [f"openmpi.{name}" for name in names], "exclude": exclude})
    (selection,) = selections(
        curves_of(read_result("outputs/small")), policy=Policy(version=(4, 1)).assuming(ASSUMPTIONS)
    )
    (choice,) = (choice for choice in selection.choices if choice.curves.collective == "allreduce")
    Path("table.json").write_text(selections_json([selection]))
    under_table = sweep(**keys | {"algorithms": ["./table.json"]})["allreduce"]["time"].item()
    assert choice.label == "openmpi.nonoverlapping"
    assert choice.seconds == under_table
    assert under_table != pytest.approx(alone["allreduce"]["time"].sel(algorithm=choice.label).item(), rel=0.05)


def test_a_swept_rules_file_is_scored_beside_the_derived_table():
    Path("today.txt").write_text("1 2 1 0 1\n0 1 0 0\n")
    time = sweep(**OPENMPI | {"algorithms": ["openmpi.*", "./today.txt"]})["allreduce"]["time"]
    assert (time.sel(algorithm="table.today") == time.sel(algorithm="openmpi.basic_linear")).all()
    assert "table.today takes" in command("select outputs/small").out
    assert "table.today" not in {rule.algorithm for rule in selected(PROMISES)[0].rules["allreduce"]}


def test_refine_finds_the_crossover_to_one_element_through_the_cache(monkeypatch):
    Path("flat.xml").write_text(PLATFORM)
    sweep(**TWO, platforms=["./flat.xml"])
    timings = Path("outputs/small/timings.nc").read_bytes()
    assert picks(selected()[0], ranks=6, sizes=[(1 << 20) - 1, 1 << 20]) == ["rdb", "lr"]
    table, _ = selected("--refine")
    crossover = table.rules["allreduce"][1].sizes.first
    platform = simcore.load_platform("flat.xml")
    ring, doubling = (
        simcore.simulate(platform, "allreduce", name, platform.hosts[:6], [crossover - 8, crossover])
        for name in TWO["algorithms"]
    )
    assert (ring < doubling).tolist() == [False, True]
    assert Path("outputs/small/timings.nc").read_bytes() == timings
    monkeypatch.setattr("sweeper.execution.series.Series.simulate", None)
    assert selected("--refine")[0] == table


def test_refine_keeps_the_default_up_to_where_it_is_beaten_by_the_margin():
    sweep(**TWO | {"algorithms": ["openmpi.default", "openmpi.ring"], "sizes": [8192, "128KiB"]})
    (rule,) = selected("--refine --commutative --no-audit")[0].rules["allreduce"]
    result, sizes = read_result("outputs/small"), [rule.sizes.first - 8, rule.sizes.first]
    requests = [(result.series("allreduce", algorithm=f"openmpi.{name}"), sizes) for name in ("default", "ring")]
    assert [default.seconds > 1.1 * ring.seconds for default, ring in zip(*time_cells(requests), strict=True)] == [
        False,
        True,
    ]


def test_a_file_needs_one_table_and_the_error_says_how_to_pick_it():
    sweep(**OPENMPI | {"platforms": ["fat-tree", "torus"], "ranks_per_node": [1, 2], "nodes": [6], "sizes": ["1MiB"]})
    error = command("select outputs/small --format openmpi --out rules.txt", 2).said
    assert "there are 4" in error
    assert "--platform fat-tree --ranks-per-node 1, or add --robust" in error
    assert not Path("rules.txt").exists()
    assert len(json.loads(command("select outputs/small --format json").out)["tables"]) == 4
    assert selected("--platform torus --ranks-per-node 2")[0].swept_ranks == (12,)
    assert selected("--robust")[0].swept_ranks == (6, 12)


def test_robust_over_a_setting_has_the_least_worst_regret():
    keys = TWO | {"algorithms": ["simgrid.lr", "simgrid.rdb", "simgrid.redbcast"], "sizes": ["4KiB", "64KiB"]}
    time = sweep(**keys, settings={"latency": ["0.1us", "100us"]})["allreduce"]["time"]
    least = (time / time.min("algorithm")).max("latency").min("algorithm").max().item() - 1
    assert least > 0.03
    assert selected("--robust")[1]["worst_regret"] == pytest.approx(least, abs=1e-6)
    assert selected("--where latency=100us")[1]["worst_regret"] <= 0.03


def test_the_commands_that_are_shown_export_the_same_table():
    sweep(**OPENMPI | {"platforms": ["fat-tree", "torus"], "nodes": [6]})
    selection = selections(
        curves_of(read_result("outputs/small")), policy=Policy().assuming(["commutative"]), audit=True
    )[1]
    export, launch = usage.commands(selection, "outputs/small")
    command(export.removeprefix("collsweep "))
    assert "$PWD/rules.txt" in shlex.split(launch)
    sizes = [8, 512, 1 << 15, 1 << 20]
    assert picks(read_table("rules.txt"), ranks=6, sizes=sizes) == picks(selection.table, ranks=6, sizes=sizes)


def test_a_file_on_standard_output_is_only_the_file():
    sweep(**OPENMPI, collectives=["bcast"])
    piped = command("select outputs/small --format openmpi")
    written = command("select outputs/small --format openmpi --out rules.txt")
    assert piped.out.replace('"$PWD/rules.txt"', str(Path("rules.txt").absolute())) == Path("rules.txt").read_text()
    assert "mpirun --map-by ppr:1:node --mca" in piped.err
    assert "A plain mpirun runs han" in written.said
    assert f"coll_tuned_dynamic_rules_filename {Path('rules.txt').absolute()}" in written.out
    assert max(map(len, command("select outputs/small").out.splitlines())) <= 80


def test_tables_that_would_fill_many_screens_are_summed_up(monkeypatch):
    sweep(platforms=["fat-tree", "torus"])
    (planned,) = sweeper.plan_sweeps(SMALL)
    assert "simgrid.rdb" in overview(planned, None)
    monkeypatch.setattr("sweeper.reporting.text.sweep._MOST_LINES", 10)
    short = overview(planned, None)
    assert "simgrid.rdb" not in short
    assert short.count("Table for SimGrid") == 2
    assert "run `collsweep select outputs/small`" in short


def test_csv_has_every_rule_and_keeps_a_name_from_being_a_formula():
    Path("=x.xml").write_text(PLATFORM)
    sweep(**TWO, platforms=["./=x.xml"])
    rows = list(csv.DictReader(io.StringIO(command("select outputs/small --format csv").out)))
    assert [(row["platform"], row["min_size"], row["max_size"], row["algorithm"]) for row in rows] == [
        ("'=x", "1024", "1048575", "simgrid.rdb"),
        ("'=x", "1048576", "1048576", "simgrid.lr"),
    ]


def test_simgrid_flags_and_lookup():
    sweep(**TWO)
    assert command("select outputs/small --format simgrid --ranks 6 --size 1MiB").out == "--cfg=smpi/allreduce:lr\n"
    assert command("select outputs/small --format simgrid --ranks 7 --size 1MiB").out.endswith("allreduce:default\n")
    assert "sizes 1KiB..<1MiB\n--cfg=smpi/allreduce:rdb\n" in command("select outputs/small --format simgrid").out
    assert "simgrid.lr rule 2:" in command("select outputs/small --lookup MPI_Allreduce --ranks 6 --size 1MiB").said
    assert "simgrid.default no rule" in command("select outputs/small --lookup allreduce --ranks 6 --size 2MiB").said


def test_lookup_in_a_rules_file_counts_as_open_mpi_does():
    Path("rules.txt").write_text("1 3 1 0 2\n0 3 0 0\n4096 2 0 0\n")
    assert "openmpi.modified_bruck" in command("select rules.txt --lookup alltoall --ranks 4 --size 1023").said
    assert command("select rules.txt --lookup alltoall --ranks 4 --size 1KiB").said == (
        "alltoall on 4 ranks at 1KiB: openmpi.pairwise "
        "rule 2: ranks any, sizes 4KiB..; Open MPI counts the call as 4KiB"
    )


def test_measured_cells_override_simulated_ones():
    sweep(**TWO)
    header = "collective,algorithm,nodes,ranks_per_node,size,seconds\n"
    Path("measured.csv").write_text(header + "allreduce,simgrid.rdb,6,1,1048576,1e-9\nallreduce,simgrid.lr,7,1,8,1\n")
    assert picks(selected("--measured measured.csv --refine")[0], ranks=6, sizes=[1024, 1 << 20]) == ["rdb", "rdb"]
    assert "Using 1 measured cell; 1 more match no" in command("select outputs/small --measured measured.csv").said
    Path("measured.csv").write_text(header + "bcast,openmpi.binomial,6,1,1024,1\n")
    assert "measured.csv: no measured cell" in command("select outputs/small --measured measured.csv", 2).said


def test_an_invalid_algorithm_never_wins():
    Path("mine.py").write_text("def nothing(comm, call):\n    pass\n")
    mine = {"file": "./mine.py", "function": "nothing", "collective": "allreduce"}
    sweep(**TWO | {"algorithms": [*TWO["algorithms"], mine]})
    assert picks(selected("--library any")[0], ranks=6, sizes=[1024, 1 << 20]) == ["rdb", "lr"]


def test_a_table_for_a_trace_has_just_its_calls_and_the_replay_gives_the_gain():
    Path("flat.xml").write_text(PLATFORM)
    lines = ["init", *["compute 1e5", "allreduce 65536 0 0", "bcast 100 1 0"] * 3, "finalize"]
    Path("app.txt").write_text("".join(f"{rank} {line}\n" for rank in range(6) for line in lines))
    workloads = [{"trace": "./app.txt", "selectors": ["openmpi.default"]}]
    sweep(platforms=["./flat.xml"], collectives=[], workloads=workloads, accuracy="exact")
    assert "Replayed on flat, app takes" in command("select outputs/small").said
    table, derived = selected("--workload app --commutative")
    assert list(table.rules) == ["allreduce", "bcast"]
    assert table.rules["allreduce"] == (("openmpi.ring", (6, 6), (524288, 524288), "any"),)
    platform = simcore.load_platform("flat.xml")
    default, tuned = (
        simcore.replay(platform, "app.txt", selector=selector).seconds for selector in ("openmpi.default", table)
    )
    assert derived["replays"][0]["gain"] == pytest.approx(default / tuned, abs=1e-6)
    assert default / tuned > 1.1
    exported = command("select outputs/small --workload app --format openmpi --commutative")
    assert f"a gain of {default / tuned:.2f}x" in exported.said


def test_mistakes_get_one_clear_error_and_change_nothing():
    sweep(**TWO)
    Path("rules.txt").write_text("0\n")
    timings = Path("outputs/small/timings.nc").read_bytes()
    for options, message in {
        "nowhere": "there is no nowhere/timings.nc",
        "outputs/small --max-regret 3": "write it like 3% or 0.03",
        "outputs/small --format openmpi": "has no algorithm of openmpi",
        "outputs/small --format mpich --library openmpi": "drop one of them",
        "outputs/small --platform torus": "choose from fat-tree",
        "outputs/small --where root": "has no value",
        "outputs/small --lookup allreduce": "say which call",
        "outputs/small --ranks 4": "are for one call",
        "outputs/small --workload app": "has no workloads",
        "outputs/small --out outputs/small/timings.nc": "is an input",
        "rules.txt --format openmpi --out rules.txt": "is an input",
        "outputs/small --min-gain 10": "write it like 3% or 0.03",
        "rules.txt --min-gain 5%": "needs timings",
        "rules.txt --refine": "needs timings",
        "rules.txt --format openmpi --library-version 3.1": "too old",
        "rules.txt --format openmpi --library-version new": "is no version",
        "rules.txt --format simgrid": "the table is for Open MPI",
    }.items():
        ran = command(f"select {options}", 2)
        assert message in ran.err
        assert (ran.out, ran.err.count("\n")) == ("", 1)
    assert Path("outputs/small/timings.nc").read_bytes() == timings
