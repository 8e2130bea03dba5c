import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import yaml

import simcore
import sweeper
from simcore.errors import InputError
from simcore.status import Status
from sweeper.execution.timing import time_cells
from sweeper.experiment.platforms import resolve_platform
from sweeper.results.reader import read_result
from tests.needs import DATA
from tests.sweeper.helpers import SMALL, assert_same_cells, counts, reasons, sweep, write_experiment

pytestmark = pytest.mark.usefixtures("workdir")


def test_every_cell_holds_what_the_core_gives_for_its_coordinates():
    specs = {"torus": "torus", "backbone": str(DATA / "platforms/backbone.xml")}
    sweep(platforms=list(specs.values()), ranks_per_node=[2, 1], sizes=[1500, 8, "64k"], accuracy="exact")
    with xr.open_datatree("outputs/small/timings.nc") as tree:
        time = tree["allreduce"]["time"].load()
    assert time.dims == ("platform", "algorithm", "nodes", "ranks_per_node", "size")
    assert time["size"].values.tolist() == [8, 1500, 65536]
    for label, algorithm, nodes, per_node in itertools.product(specs, SMALL["algorithms"], [4, 6], [1, 2]):
        platform = resolve_platform(specs[label])
        hosts = [host for host in platform.hosts[:nodes] for _ in range(per_node)]
        expected = simcore.simulate(platform, "allreduce", algorithm, hosts, [8, 1500, 65536])
        found = time.sel(platform=label, algorithm=algorithm, nodes=nodes, ranks_per_node=per_node)
        assert found.values.tolist() == list(expected)


def test_a_sweep_without_a_cache():
    assert [counts(sweeper.run(SMALL, None, cache=None)) for _ in range(2)] == [(8, 0), (8, 0)]
    assert not Path("outputs/cache.sqlite").exists()


def test_a_repeated_or_widened_sweep_simulates_only_what_is_new():
    first = sweeper.run(SMALL)
    again = sweeper.run(SMALL)
    wider = sweeper.run(SMALL, ["sizes=[8,1KiB,65536]", "nodes=[4,6,8]"])
    assert [counts(tree) for tree in (first, again, wider)] == [(8, 0), (0, 8), (10, 8)]
    assert_same_cells(first, again)
    assert_same_cells(wider, sweeper.run(SMALL, ["sizes=[8,1k,64k]", "nodes=4,6,8"], "new", cache="new.sqlite"))


@pytest.mark.parametrize("change", ["accuracy=exact", "element_bytes=4", "placement=random:2", "settings.latency=1us"])
def test_whatever_changes_a_time_is_in_the_key(change):
    sweep()
    assert counts(sweep(change)) == (8, 0)


def test_the_key_follows_a_platforms_values_and_not_its_name_or_spelling():
    Path("a.yaml").write_text("topology: crossbar\nnodes: 8\nbandwidth: 100Gbps\nlatency: 1us\n")
    Path("b.yml").write_text("# the same\nlatency: 1000ns\nbandwidth: 12.5GB/s\nnodes: 8\ntopology: crossbar\n")
    sweep(platforms="a.yaml")
    assert counts(sweep(platforms="b.yml")) == (0, 8)
    Path("a.yaml").write_text(Path("a.yaml").read_text().replace("1us", "2us"))
    assert counts(sweep(platforms="a.yaml")) == (8, 0)


def test_another_core_reuses_nothing(monkeypatch):
    sweep()
    monkeypatch.setattr("sweeper.execution.cache.core_fingerprint", lambda: "edited")
    assert counts(sweep()) == (8, 0)


def test_a_cell_that_does_not_apply_has_its_status_and_reason():
    group = sweep(collectives="alltoall", algorithms="simgrid.pair")["alltoall"]
    assert (group["status"].sel(nodes=4) == Status.DONE).all()
    assert (group["status"].sel(nodes=6) == Status.NOT_APPLICABLE).all()
    assert group["time"].sel(nodes=6).isnull().all()
    assert reasons(group) == {"simgrid.pair needs a power-of-two rank count"}
    flags = group["status"].attrs
    assert dict(zip(flags["flag_meanings"].split(), flags["flag_values"], strict=True))["not_applicable"] == 2
    assert counts(sweep(collectives="alltoall", algorithms="simgrid.pair")) == (0, 4)


def test_an_algorithm_goes_to_the_collectives_that_have_it(caplog):
    tree = sweep(collectives=["allreduce", "bcast", "scan"], algorithms=["simgrid.lr", "simgrid.NTSL"])
    assert {name: tree[name]["algorithm"].values.tolist() for name in tree.children} == {
        "allreduce": ["simgrid.lr"],
        "bcast": ["simgrid.NTSL"],
    }
    assert "Leaving out scan" in caplog.text


def test_a_barrier_has_size_zero():
    group = sweep(collectives="barrier", algorithms="simgrid.default", element_bytes=[4, 8])["barrier"]
    assert dict(group.sizes) == {"platform": 1, "algorithm": 1, "nodes": 2, "ranks_per_node": 1, "size": 1}
    assert group["size"].item() == 0
    assert (group["time"] > 0).all()


def test_the_saved_config_runs_again_from_anywhere(workdir, monkeypatch):
    Path("my study/platform").mkdir(parents=True)
    Path("my study/platform/slow.yaml").write_text("defaults: [fat-tree]\nbandwidth: 1Gbps\n")
    shutil.copy(DATA / "platforms/torus.xml", "my study/torus.xml")
    first = sweeper.run(write_experiment("my study/e.yaml", platforms=["slow", "torus", "./torus.xml"]))
    assert first["allreduce"]["platform"].values.tolist() == ["slow", "torus", "torus.xml"]
    assert yaml.safe_load(Path("outputs/small/config.yaml").read_text())["nodes"] == [4, 6]
    monkeypatch.chdir("my study")
    assert_same_cells(first, sweeper.run(workdir / "outputs/small/config.yaml"))


def test_the_result_alone_gives_the_series_of_any_cell():
    shutil.copy(DATA / "platforms/torus.xml", "ours.xml")
    tree = sweep(platforms="ours.xml", settings={"latency": ["1us", "3us"]})
    assert json.loads(tree.attrs["files"])["ours.xml"] == Path("ours.xml").read_text()
    Path("ours.xml").unlink()
    result = read_result("outputs/small")
    cell = result.collectives["allreduce"]["time"].isel(platform=0, algorithm=1, nodes=1, latency=1).squeeze()
    series = result.series("allreduce", **{name: value for name, value in cell.coords.items() if name != "size"})
    [[large, between, small]] = time_cells([(series, [65536, 4096, 8])], cache=None)
    assert [small.seconds, large.seconds] == cell.values.tolist()
    assert small.seconds < between.seconds < large.seconds
    with pytest.raises(InputError, match="say which latency"):
        result.series("allreduce", algorithm="simgrid.lr", nodes=4)


def test_cells_timed_outside_a_sweep_share_its_cache():
    sweep()
    series = read_result("outputs/small").series("allreduce", algorithm="simgrid.lr", nodes=4)
    [[cell]] = time_cells([(series, [4096])])
    tree = sweep(sizes=4096, nodes=4, algorithms="simgrid.lr")
    assert counts(tree) == (0, 1)
    assert np.ravel(tree["allreduce"]["time"]).tolist() == [cell.seconds]
