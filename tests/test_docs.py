"""The manual's examples run as they are written."""

import doctest
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import sweeper
from sweeper.reporting.selection_table import SelectionTable
from tests.needs import DATA, needs_program

DOCS = Path(__file__).parents[1] / "docs"
# For the examples' plain `mpirun`, which may run as root, on one core, and must keep to loopback.
ON_THIS_HOST = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
ON_THIS_HOST |= {"OMPI_MCA_rmaps_base_oversubscribe": "1", "OMPI_MCA_mpi_yield_when_idle": "1"}
ON_THIS_HOST |= {"OMPI_MCA_oob_tcp_if_include": "lo", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)


def run(command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    finished = subprocess.run(
        command, cwd=folder, env=os.environ | ON_THIS_HOST | {"PATH": path}, capture_output=True, text=True, timeout=900
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def today_and_released(page, language, released):
    """The page's code, and that of the page of 0.1.0 if it differs."""
    versions = {"".join(blocks(page, language)): "today", (DATA / "released" / released).read_text(): "released"}
    return pytest.mark.parametrize("code", versions, ids=versions.values())


@needs_program("mpicc", "mpirun")
@today_and_released("tutorial.md", "sh", "tutorial.sh")
def test_the_tutorial(code, tmp_path):
    output = run(["bash", "-euo", "pipefail", "-c", code], tmp_path)
    assert (tmp_path / "fitted.png").is_file()
    assert (tmp_path / "outputs" / "experiment" / "report.html").is_file()
    assert re.search(r"less than openmpi\.(han|default)", words := " ".join(output.split()))
    assert "loads and obeys rules.txt" in words


def script_of(page, folder):
    """What the page's commands print, as one line."""
    return " ".join(
        run(["bash", "-euo", "pipefail", "-c", f"exec 2>&1\n{''.join(blocks(page, 'sh'))}"], folder).split()
    )


def test_the_page_on_topologies(tmp_path):
    said = script_of("topologies.md", tmp_path)
    assert re.search(r"cn01 to leaf1 .* leaf1 to spine\d.* spine\d to leaf2 .* leaf2 to cn20", said)
    cells = sweeper.open_result(tmp_path / "outputs/default")["allreduce"]
    assert (cells["nodes"].item(), cells["placement"].item()) == (6, "cn[13-16,21-22]")


@needs_program("mpicc", "mpirun")
def test_the_page_on_profiles(tmp_path):
    said = script_of("profiles.md", tmp_path)
    assert re.search(
        r"alltoall 2 1 4KiB 20 .* to save ([\d.]+% to )?[1-9][\d.]*% of the run.* loads and obeys .*The whole run:",
        said,
    )
    (tmp_path / "study.yaml").write_text(blocks("profiles.md", "yaml")[0])
    assert run(["collsweep", "run", "study.yaml", "cluster=serial"], tmp_path).count("mpich.ch4") == 2


def test_the_page_on_comparing(tmp_path):
    said = script_of("compare.md", tmp_path)
    assert re.search(r"1 fat-tree 50 GB/s 150 ns .* By bandwidth .* By latency", said)
    assert (tmp_path / "latency.png").is_file()


@today_and_released("python.md", "python", "python-page.txt")
def test_the_python_api(code, tmp_path):
    (tmp_path / "page.py").write_text(code)
    output = run([sys.executable, "-W", "error", "page.py"], tmp_path)
    assert output.splitlines()[1].startswith("openmpi.ring ")
    assert {"map.pdf", "ring.svg"} <= {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize("package", ["simcore", "sweeper"])
def test_every_public_name_is_listed(package):
    listed = re.findall(rf"`{package}\.(\w+)", (DOCS / "python.md").read_text())
    assert set(listed) == set(__import__(package).__all__)


@pytest.mark.parametrize("name", sweeper.__all__)
def test_every_public_function_describes_its_parameters_and_has_an_example(name):
    function = getattr(sweeper, name)
    described = " ".join(re.findall(r"^    ([\w*, ]+):", inspect.getdoc(function), re.MULTILINE))
    assert set(re.findall(r"\w+", described)) == set(inspect.signature(function).parameters)
    assert f"sweeper.{name}(" in function.__doc__.partition(">>>")[2]


@needs_program("mpicc", "mpirun")
def test_the_examples_in_the_docstrings(tmp_path):
    tutorial = "".join(blocks("tutorial.md", "sh"))
    (tmp_path / "osu.txt").write_text(re.search(r"# OSU.*?\n(?=EOF)", tutorial, re.DOTALL)[0])
    (tmp_path / "app.txt").write_text("".join(f"{rank} bcast 50000 0 0\n" for rank in range(6)))
    (tmp_path / "app.c").write_text(re.search(r"#include.*?\n(?=EOF)", blocks("profiles.md", "sh")[0], re.DOTALL)[0])
    run(["mpicc", "app.c", "-o", "app"], tmp_path)
    functions = [getattr(sweeper, name) for name in sweeper.__all__] + [SelectionTable.lookup, SelectionTable.export]
    examples = (example for function in functions for example in doctest.DocTestParser().get_examples(function.__doc__))
    start = """import sweeper
tree = sweeper.run(None, ["collectives=allreduce,bcast", "nodes=4,6", "sizes=8,1MiB", "cluster=serial"])
table = sweeper.select(tree, platform="torus")
"""
    run([sys.executable, "-c", start + "".join(example.source for example in examples)], tmp_path)
