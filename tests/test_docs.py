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


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)


def run(command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    finished = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True, timeout=900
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
    functions = [getattr(sweeper, name) for name in sweeper.__all__] + [SelectionTable.lookup, SelectionTable.export]
    examples = (example for function in functions for example in doctest.DocTestParser().get_examples(function.__doc__))
    start = """import sweeper
tree = sweeper.run(None, ["collectives=allreduce,bcast", "nodes=4,6", "sizes=8,1MiB", "cluster=serial"])
table = sweeper.select(tree, platform="torus")
"""
    run([sys.executable, "-c", start + "".join(example.source for example in examples)], tmp_path)
