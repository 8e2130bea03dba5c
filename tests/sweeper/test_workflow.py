"""The Snakefile, and the worked example that it makes."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from sweeper.cli import main
from sweeper.results.reader import read_result
from tests.sweeper.helpers import counts, write_experiment

pytestmark = pytest.mark.usefixtures("workdir")

REPOSITORY = Path(__file__).parents[2]
EXAMPLE = REPOSITORY / "outputs/classic-alltoall"


def snakemake(*words, status=0):
    """The output of a run in the working folder."""
    pytest.importorskip("snakemake")
    command = [sys.executable, "-m", "snakemake", "--snakefile", REPOSITORY / "Snakefile", "--cores", "1", *words]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert finished.returncode == status, finished.stderr
    return finished.stdout + finished.stderr


def test_the_packaged_experiments_go_through_sweep_tables_and_report():
    snakemake("--config", "overrides=cluster=serial nodes=16 sizes=[8,1KiB,64KiB]")
    for experiment in (REPOSITORY / "conf/experiment").glob("*.yaml"):
        made = {path.name for path in Path("outputs", experiment.stem).iterdir() if path.stat().st_size}
        assert made == {"timings.nc", "config.yaml", "table.txt", "table.csv", "table.json", "report.html"}
    result = read_result("outputs/classic-alltoall")
    assert Path("outputs/classic-alltoall/table.txt").read_text().count("table.classic takes") == 4
    for size, algorithm in ((8, "bruck"), (1024, "basic_linear"), (65536, "ring")):
        times = result.collectives["alltoall"]["time"].sel(size=size)
        assert (times.sel(algorithm="table.classic") == times.sel(algorithm=f"simgrid.{algorithm}")).all()


def test_only_what_changed_is_redone():
    write_experiment("my studies/ours.yaml", platforms=["torus", "../cluster.yaml"])
    write_experiment("my studies/other one.yml")
    Path("cluster.yaml").write_text("defaults: [fat-tree]\n")
    words = ["outputs/ours/table.csv", "outputs/other one/timings.nc", "--config", "experiments=my studies"]
    snakemake(*words)
    assert "Nothing to be done" in snakemake(*words, "overrides=cluster=local")

    Path("cluster.yaml").write_text("defaults: [fat-tree]\nlatency: 3us\n")
    assert re.findall(r"rule (\w+):", snakemake(*words)) == ["sweep", "table"]
    assert counts(read_result("outputs/ours").tree) == (8, 8)


def test_a_sweep_that_breaks_off_leaves_the_earlier_result():
    experiment = write_experiment("studies/small.yaml")
    assert main(["run", str(experiment)]) == 0
    before = Path("outputs/small/timings.nc").read_bytes()
    Path("outputs/cache.sqlite").write_text("damaged " * 50)
    output = snakemake("outputs/small/timings.nc", "--forceall", "--config", "experiments=studies", status=1)
    assert "is damaged" in output
    assert Path("outputs/small/timings.nc").read_bytes() == before


def test_the_worked_example_is_what_the_code_gives(capsys):
    assert main(["reproduce", str(EXAMPLE), "cluster=serial", "--sample", "60", "--tolerance", "1e-6"]) == 0
    capsys.readouterr()
    assert main(["select", str(EXAMPLE)]) == 0
    scores = re.compile(r"table\.classic takes (\S+)")
    found = scores.findall(capsys.readouterr().out)
    assert len(found) == 4
    assert found == scores.findall((EXAMPLE / "table.txt").read_text())
