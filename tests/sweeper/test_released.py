"""Files as collsweep 0.1.0 wrote them. timings.csv and recorded.json hold what it read from them."""

import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import simcore
import sweeper
from simcore.status import Method, Status
from sweeper.cli import main
from sweeper.execution.plan import plan
from sweeper.results.reader import read_result
from tests.needs import DATA
from tests.sweeper.helpers import counts

RECORDED = json.loads((DATA / "released" / "recorded.json").read_text())


@pytest.fixture(autouse=True)
def released(workdir):
    shutil.copytree(DATA / "released", workdir, dirs_exist_ok=True)


def test_the_result_opens_whole(capsys):
    assert main(["export", "outputs/small"]) == 0
    header, *rows = Path("timings.csv").read_text().splitlines()
    assert capsys.readouterr().out.splitlines() == [f"{header},method", *(f"{row},none" for row in rows)]
    assert read_result("outputs/small").workloads["time"].item() > 0
    for command in ("select", "report"):
        assert main([command, "outputs/small"]) == 0
    assert main(["reproduce", "outputs/small", "cluster=serial", "--trust-code", "--tolerance", "5%"]) == 0


def test_the_result_has_no_method_and_that_is_no_difference():
    plain = xr.load_datatree("outputs/small/timings.nc", engine="h5netcdf")
    for tree in (sweeper.open_result("outputs/small"), read_result(plain).tree):
        assert all((group["method"] == Method.NONE).all() for group in tree.children.values())
    assert "method" not in plain["allreduce"]
    timed = sweeper.open_result("outputs/small")
    timed["allreduce"]["method"] = xr.full_like(timed["allreduce"]["method"], Method.EVENTS)
    assert "No time and no winner changed" in str(sweeper.diff(plain, timed))


def test_timing_more_of_it_says_that_the_core_differs(caplog):
    result = read_result("outputs/small")
    for nodes in (4, 6):
        result.series("allreduce", algorithm="openmpi.ring", nodes=nodes)
    assert caplog.text.count("has the times of another core") == 1


def test_the_cache_opens_whole_and_takes_new_cells(capsys):
    assert counts(sweeper.run("outputs/small/config.yaml", trust_code=True)) == (33, 0)
    assert main(["cache"]) == 0
    assert "cells 33 stale cells 33" in " ".join(capsys.readouterr().out.split())
    assert {path.name for path in Path("outputs/small").iterdir()} == {"timings.nc", "config.yaml"}


@pytest.mark.parametrize("file", RECORDED["tables"])
def test_a_table_opens_whole(file):
    table, recorded = sweeper.select(file), RECORDED["tables"][file]
    calls = itertools.product(("allreduce", "alltoall", "bcast"), (6, 11, 16), (8, 2048, 65536, 1 << 20))
    assert [table.lookup(*call).removeprefix("openmpi.") for call in calls] == recorded["picks"]
    assert len(table.to_dataframe()) == recorded["rules"]


@pytest.mark.parametrize("file", RECORDED["platforms"])
def test_a_platform_opens_whole(file):
    platform, recorded = sweeper.resolve_platform(file), RECORDED["platforms"][file]
    seconds = simcore.simulate(platform, "allreduce", "openmpi.ring", platform.hosts[:20], [8, 16384, 1 << 22])
    assert (len(platform.hosts), seconds) == (recorded["hosts"], pytest.approx(recorded["seconds"], rel=1e-9))


def test_an_experiment_runs():
    tree = sweeper.run("experiment.yaml", ["nodes=4", "sizes=8", "cluster=serial"])
    assert all((group["status"] == Status.DONE).any() for group in tree.children.values())


def test_the_results_placement_did_not_move_its_traces():
    tree = sweeper.open_result("outputs/small", trust_code=True)
    assert "placement: block" in tree.attrs["config"]
    tree.attrs["config"] = tree.attrs["config"].replace("placement: block", "placement: random:1")
    (group,) = (group for group in plan(read_result(tree).experiment) if group.name == "workloads")
    assert "placement" not in [axis.name for axis in group.axes]
    assert (np.diff(np.unique(group.cells.works[0].hosts), prepend=-1) == 1).all()
