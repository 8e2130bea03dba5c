"""The values that a notebook gives, right and wrong."""

import io
import json
from pathlib import Path

import numpy as np
import pytest

import sweeper
from simcore import InputError
from tests.sweeper.helpers import SMALL, sweep

pytestmark = pytest.mark.usefixtures("workdir")

OPENMPI = {"algorithms": ["openmpi.*"], "collectives": ["bcast"], "sizes": [64, "1MiB"]}
SLOW = {"name": "slow", "defaults": ["fat-tree"], "bandwidth": "1Gbps"}


def write_trace():
    Path("app.txt").write_text("".join(f"{rank} bcast 50000 0 0\n" for rank in range(6)))
    return "app.txt"


def explained(algorithm="openmpi.chain", **keywords):
    return sweeper.explain("bcast", algorithm, nodes=4, size="1MiB", **keywords)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tree: sweeper.select(tree, commutative="no"), "`commutative=`: 'no' is neither true nor false"),
        (lambda tree: sweeper.report(tree, uniform_types="false"), "`uniform_types=`"),
        (lambda _: sweeper.open_result("outputs/small", trust_code="no"), "`trust_code=`"),
        (lambda _: sweeper.run(SMALL, force="no"), "`force=`"),
        (lambda _: sweeper.run(SMALL, {"nodes": 4}), "`overrides=`"),
        (lambda tree: sweeper.run(tree), "is no config"),
        (lambda tree: sweeper.select(tree, cache=3), "`cache=`"),
        (lambda tree: sweeper.select(tree, where=3), "`where=.3.` has no value"),
        (lambda tree: sweeper.export(tree, 3), "`out=`"),
        (lambda tree: sweeper.export(tree, io.BytesIO()), "`out=`"),
        (lambda _: sweeper.run(SMALL, client="cluster"), "no Dask client"),
        (lambda _: sweeper.init(3), "`file=`"),
        (lambda _: sweeper.describe_platform("torus", ["n0"]), "two hosts"),
        (lambda tree: sweeper.plot(tree["bcast"].isel(size=[])), "has no cells"),
        (lambda tree: sweeper.replay(write_trace(), selector=sweeper.select(tree)), "export it"),
        (lambda tree: sweeper.select(tree, out="r.txt") and sweeper.select("r.txt", max_regret=0), "needs timings"),
        (lambda tree: sweeper.select(tree, out="r.txt") and sweeper.select("r.txt", library="mpich"), "for Open MPI"),
    ],
)
def test_a_wrong_value_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(sweep(**OPENMPI))


@pytest.mark.parametrize(
    ("file", "call"),
    [
        ("outputs/small/timings.nc", lambda out: sweeper.benchmark_plan("outputs/small", out=out)),
        ("outputs/small/config.yaml", lambda out: sweeper.benchmark_plan("outputs/small", out=out)),
        ("outputs/cache.sqlite", lambda out: sweeper.replay("app.txt", tune="openmpi").table.export(out)),
        ("hosts.txt", lambda out: sweeper.replay("app.txt", tune="openmpi", hostfile=out).table.export(out)),
        ("ours.yaml", lambda out: sweeper.replay("app.txt", tune="openmpi", platform=out).table.export(out)),
    ],
)
def test_an_input_is_never_replaced(file, call):
    sweep(**OPENMPI), write_trace(), sweeper.init("ours.yaml", platform="fat-tree")
    Path("hosts.txt").write_text("".join(f"n{rank}\n" for rank in range(6)))
    with pytest.raises(InputError, match="is an input"):
        call(file)


def test_a_tilde_is_the_home_folder(workdir, monkeypatch):
    monkeypatch.setenv("HOME", str(workdir / "home"))
    sweeper.init("~/e.yaml"), explained().save("~/why"), sweeper.select(sweep(), cache="~/c.sqlite")
    assert {"e.yaml", "why", "c.sqlite"} <= {path.name for path in Path("home").iterdir()}
    assert not Path("~").exists()


def test_values_of_numpy_and_xarray_are_pythons():
    tree = sweep(**OPENMPI)
    group, table = tree["bcast"], sweeper.select(tree, platform={"fat-tree"}, commutative=np.True_)
    assert table.lookup("bcast", group["nodes"][0], group["size"][1]) == table[0].lookup("bcast", 4, "1MiB")
    assert str(sweeper.explain("bcast", "openmpi.chain", nodes=group["nodes"][0], size=2**20)) == str(explained())
    assert len(sweeper.save_plots(tree, kind=np.array(["Gain"]), format={"svg"}, library="OpenMPI")) == 1
    assert sweeper.list_algorithms(["MPI_Bcast", "openmpi"]) == sweeper.list_algorithms("bcast", "openmpi")


def test_a_tree_a_path_and_a_mapping_serve_as_their_files_do():
    tree = sweep(**OPENMPI)
    assert sweeper.benchmark_plan(tree) == sweeper.benchmark_plan("outputs/small") != sweeper.benchmark_plan()
    sweeper.select(tree, out="rules.txt")
    assert list(explained(Path("rules.txt")).explanations) == ["table.rules"]
    assert sweeper.replay(write_trace(), platform=SLOW).seconds > 10 * sweeper.replay("app.txt").seconds
    figures = (sweeper.plot(tree["bcast"].to_dataset(), colours_from=source) for source in (tree, "outputs/small"))
    (png,) = {figure._repr_png_() for figure in figures}
    assert png.startswith(b"\x89PNG")


def test_a_part_of_a_tree_keeps_to_its_place():
    workloads = [{"trace": write_trace(), "selectors": ["openmpi.default"]}]
    tree = sweep(**OPENMPI, platforms=["fat-tree", "torus"], workloads=workloads)
    part = tree.sel(platform="torus")
    assert str(sweeper.select(part, workload="app")) == str(sweeper.select(tree, workload="app", platform="torus"))
    assert str(explained(result=part)) == str(explained(result=tree, platform="torus"))
    again = sweeper.reproduce(part, "cluster=serial")
    assert again
    assert 2 * again.cells == sweeper.reproduce(tree, "cluster=serial").cells


def test_the_plan_for_a_part_runs_the_close_calls_of_that_part():
    keys = OPENMPI | {"collectives": ["bcast", "allreduce"]}
    tree = sweep(**keys, platforms=["fat-tree", "torus"])
    whole, part = sweeper.benchmark_plan(tree), sweeper.benchmark_plan(tree.sel(platform="torus"))
    assert part == sweeper.benchmark_plan(sweep(**keys, name="alone", platforms=["torus"])) != whole


def test_several_tables_go_into_one_json_file():
    export = sweeper.select(sweep(**OPENMPI, platforms=["fat-tree", "torus"])).export("all.json")
    assert len(json.loads(export.text)["tables"]) == 2
    assert repr(export) == "Wrote all.json."
