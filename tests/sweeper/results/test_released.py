"""A result and a cache of format version 1, as collsweep 0.1.0 wrote them, and the CSV that it exported."""

import shutil
from pathlib import Path

import pytest

import sweeper
from sweeper.cli import main
from sweeper.results.reader import open_result
from tests.needs import DATA
from tests.sweeper.helpers import counts


@pytest.fixture(autouse=True)
def released(workdir):
    shutil.copytree(DATA / "released", workdir, dirs_exist_ok=True)


def test_the_result_opens_whole(capsys):
    assert main(["export", "outputs/small"]) == 0
    assert capsys.readouterr().out == Path("timings.csv").read_text()
    assert open_result("outputs/small").workloads["time"].item() > 0
    for command in ("select", "report"):
        assert main([command, "outputs/small"]) == 0
    assert main(["reproduce", "outputs/small", "cluster=serial", "--trust-code", "--tolerance", "5%"]) == 0


def test_timing_more_of_it_says_that_the_core_differs(caplog):
    result = open_result("outputs/small")
    for nodes in (4, 6):
        result.series("allreduce", algorithm="openmpi.ring", nodes=nodes)
    assert caplog.text.count("has the times of another core") == 1


def test_the_cache_opens_whole_and_takes_new_cells(capsys):
    assert counts(sweeper.run("outputs/small/config.yaml", trust_code=True)) == (33, 0)
    assert main(["cache"]) == 0
    assert "cells 33 stale cells 33" in " ".join(capsys.readouterr().out.split())
    assert {path.name for path in Path("outputs/small").iterdir()} == {"timings.nc", "config.yaml"}
