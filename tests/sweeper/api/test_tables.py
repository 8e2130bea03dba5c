"""`select`, `report` and `verify` as a notebook calls them."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import sweeper
from simcore import InputError
from sweeper.execution.replays import TraceCalls
from tests.sweeper.helpers import sweep
from tests.sweeper.libraries.helpers import command
from tests.sweeper.verification.releases import needs_openmpi

pytestmark = pytest.mark.usefixtures("workdir")

OPENMPI = {"algorithms": ["openmpi.*"], "collectives": ["allreduce", "bcast"], "sizes": [64, "8KiB", "1MiB"]}
HAN = ["openmpi.han", "openmpi.han_simple"]
PLACES = {"platforms": ["fat-tree", "torus"], "ranks_per_node": [1, 2]}


def test_a_table_gives_each_swept_call_an_algorithm_within_the_regret():
    tree = sweep(**OPENMPI, **PLACES)
    flat = {"library_version": "4.1", "min_gain": 0, "audit": False, "commutative": True, "uniform_types": True}
    table = sweeper.select(tree, platform="torus", ranks_per_node=np.int64(2), **flat)
    picks = set()
    for collective, group in tree.children.items():
        times = group["time"].sel(platform="torus", ranks_per_node=2).drop_sel(algorithm=HAN)
        for nodes, size in ((nodes, size) for nodes in times["nodes"].values for size in times["size"].values):
            picks.add(label := table.lookup(collective, ranks=2 * nodes, size=size))
            cell = times.sel(nodes=nodes, size=size)
            assert cell.sel(algorithm=label) <= 1.0301 * cell.min()
    assert len(picks) > 2
    assert table.lookup("MPI_Bcast", ranks=4096, size="1MiB") == "openmpi.default"


@pytest.mark.parametrize("format", ["openmpi", "openmpi-json", "table", "csv", "json"])
def test_an_export_is_the_commands(format):
    table = sweeper.select(sweep(**OPENMPI), library="openmpi", format=format)
    export = table.export("file", format)
    written = [path.read_text() for path in export.files]
    said = command(f"select outputs/small --format {format} --out file").out
    assert written == [path.read_text() for path in export.files] != []
    assert export.command in said
    assert export.command.startswith("mpirun") == format.startswith("openmpi")


def test_the_format_follows_from_the_library_or_the_name():
    table = sweeper.select(sweep(**OPENMPI))
    assert table.export("rules.txt").text == table.export("rules.txt", "openmpi").text
    assert table.export("t.csv").text.startswith("library,")
    assert json.loads(table.export("t.json").text)["library"] == "openmpi"
    assert sweeper.select("t.json").lookup("bcast", 6, "1MiB") == table.lookup("bcast", 6, "1MiB")


def test_a_tree_its_folder_and_its_parts_give_the_same_table():
    tree = sweep(**OPENMPI, **PLACES, placement=["block", "cyclic"])
    place = {"platform": "torus", "ranks_per_node": 2}
    expected = sweeper.select("outputs/small", **place, where={"placement": "cyclic"}).to_dataframe()
    sources = tree, sweeper.open_result("outputs/small"), xr.open_datatree("outputs/small/timings.nc")
    for source in sources:
        assert sweeper.select(source, **place, where="placement=cyclic").to_dataframe().equals(expected)
    part = sweeper.select(tree.sel(**place, placement="cyclic"), refine=False).to_dataframe()
    assert part.equals(expected.drop(columns="placement")[part.columns])
    assert set(sweeper.select(tree["bcast"]).to_dataframe()["collective"]) == {"bcast"}


def test_several_tables_are_shown_together_and_used_one_by_one():
    tables = sweeper.select(sweep(**OPENMPI, **PLACES))
    assert len(tables) == len(tables.to_dataframe().groupby(["platform", "ranks_per_node"])) == 4
    assert repr(tables).count("Table for Open MPI") == tables._repr_html_().count("<table") == 4
    assert all(table.lookup("bcast", 4, 64).startswith("openmpi.") for table in tables)
    with pytest.raises(InputError, match="as with `platform='fat-tree'` `ranks_per_node=1`, or add `robust=True`"):
        tables.export("rules.txt")
    assert not Path("rules.txt").exists()
    assert "# Platform: fat-tree, torus" in sweeper.select("outputs/small", robust=True).export().text


def test_a_name_stays_text_in_a_notebook():
    table = sweeper.select(sweep(**OPENMPI, platforms=[{"name": "<i>x", "defaults": ["fat-tree"]}]))
    assert "&lt;i&gt;x" in table._repr_html_()
    assert "<i>" not in table._repr_html_()


@pytest.mark.parametrize(
    "call",
    [
        lambda tree: sweeper.select(tree, max_regret=3),
        lambda tree: sweeper.select(tree, library="openmpi", format="mpich"),
        lambda tree: sweeper.select(tree, library_version="3.1"),
        lambda tree: sweeper.select(tree, base="libmpich.so"),
        lambda tree: sweeper.select(tree, where=["placement"]),
        lambda tree: sweeper.select(tree).lookup("bcast", 4),
        lambda tree: sweeper.select(tree).export(format="mpich"),
        lambda tree: sweeper.select(tree, library_version="6.0").export(format="openmpi"),
        lambda tree: sweeper.export(tree, workloads=True),
        lambda tree: sweeper.reproduce(tree, out="outputs/small"),
        lambda tree: sweeper.verify("outputs/small/config.yaml", ranks=1000),
        lambda tree: sweeper.run({"name": "other", "nodes": 2}, out="outputs/small"),
    ],
)
def test_an_error_names_a_keyword_and_no_flag(call):
    with pytest.raises(InputError, match=r"`\w+=") as raised:
        call(sweep(**OPENMPI))
    assert "--" not in str(raised.value)


def test_a_report_goes_beside_its_result_unless_told_otherwise():
    tree = sweep(**OPENMPI)
    assert sweeper.report(tree) == Path("outputs/small/report.html")
    command("report outputs/small --out command.html")
    assert sweeper.report(tree, "ours.html").read_text() == Path("command.html").read_text()
    with pytest.raises(InputError, match="is an input"):
        sweeper.report(tree, "outputs/small/timings.nc")


def test_a_tree_from_a_run_may_run_its_functions_and_one_from_a_file_may_not():
    def chain(comm, call):
        comm.recv(comm.rank - 1)
        comm.send(comm.rank + 1, call.nbytes)

    tree = sweep(collectives=["bcast"], algorithms=["openmpi.default", chain])
    assert sweeper.explain("bcast", "user.chain", nodes=4, size=8, result=tree).explanations["user.chain"].seconds > 0
    tree.to_netcdf("copy.nc")
    for source in (sweeper.open_result("outputs/small"), xr.open_datatree("copy.nc")):
        with pytest.raises(InputError, match="`trust_code=True`"):
            sweeper.explain("bcast", "user.chain", nodes=4, size=8, result=source)


def test_each_job_of_a_multirun_is_a_result():
    jobs = sweeper.run(
        OPENMPI | {"platforms": "torus", "nodes": 4}, ["cluster=serial", "accuracy=fast,exact"], multirun=True
    )
    assert sweeper.report(jobs["accuracy=exact"]) == Path("outputs/default/accuracy=exact/report.html")
    assert sweeper.diff(jobs["accuracy=fast"], jobs["accuracy=exact"]).causes == ['accuracy: "fast" -> "exact"']


def test_tuning_for_a_trace_goes_through_the_cache(monkeypatch):
    steps = ["init", "allreduce 100000 0 0", "bcast 64 1 0", "bcast 50000 0 0", "finalize"]
    Path("app.txt").write_text("".join(f"{rank} {step}\n" for rank in range(6) for step in steps))
    first = sweeper.replay("app.txt", tune="openmpi", commutative=True)
    assert first.record["gain"] > 1
    monkeypatch.setattr(TraceCalls, "simulate", None)
    assert sweeper.replay("app.txt", tune="openmpi", commutative=True).record == first.record
    # Without the cache every call now fails, and no rule comes from an incomplete comparison.
    assert sweeper.replay("app.txt", tune="openmpi", commutative=True, cache=None).record["gain"] == 1


@needs_openmpi
def test_a_verdict_is_true_only_if_the_file_passed():
    sweeper.select(sweep(**OPENMPI), out="rules.txt")
    verdict = sweeper.verify("rules.txt", ranks=6)
    assert verdict
    assert "Passed" in repr(verdict)
    Path("ring.txt").write_text("1 2 1 0 1\n0 4 0 0")
    verdict = sweeper.verify("ring.txt", ranks=4)
    assert not verdict
    assert "Add `commutative=True` if" in verdict.faults[0]


def test_a_tree_that_has_lost_its_record_or_a_variable_is_refused():
    tree = sweep()
    without_reasons = tree.copy()
    without_reasons["allreduce"].dataset = tree["allreduce"].to_dataset().drop_vars("reason")
    for part in (tree["allreduce"].sel(nodes=4), without_reasons):
        with pytest.raises(InputError, match="is not a result of collsweep"):
            sweeper.select(part)
