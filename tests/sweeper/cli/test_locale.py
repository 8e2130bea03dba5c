"""Accented names under a locale that knows only ASCII."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sweeper.results.reader import read_result
from tests.sweeper.helpers import SMALL, collsweep, write_experiment

pytestmark = pytest.mark.usefixtures("workdir")

ASCII = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": "ascii"}
# One process for all, because each start takes seconds. The first call is the installed command's.
MANY = """
import json, sys
from sweeper.cli import main
commands = json.loads(sys.argv[1])
sys.argv[1:] = commands[0]
sys.exit(any([main(), *map(main, commands[1:])]))
"""


def test_every_command():
    Path("dossier é").mkdir()
    Path("dossier é/réseau.yaml").write_text("defaults: [fat-tree]\n", encoding="utf-8")
    Path("dossier é/aidé.py").write_text("FACTOR = 1\n")
    chain = "def chaîne(comm, call):\n    comm.recv(comm.rank - 1)\n    comm.send(comm.rank + 1, call.nbytes)\n"
    Path("dossier é/chaîne.py").write_text("import aidé\n" + chain, encoding="utf-8")
    Path("tracé.txt").write_text("0 bcast 8\n1 bcast 8\n")
    algorithms = [
        "openmpi.default",
        "openmpi.chain",
        {"file": "chaîne.py", "function": "chaîne", "collective": "bcast"},
    ]
    keys = {"name": "été", "platforms": "réseau.yaml", "collectives": "bcast", "algorithms": algorithms}
    write_experiment("dossier é/étude.yaml", **keys)
    result, platform = "outputs/été", "dossier é/réseau.yaml"
    commands = [
        ["init", "début.yaml"],
        ["run", "dossier é/étude.yaml", "cluster=local", "cluster.workers=1", "--cache", "mémoire.sqlite"],
        ["select", result, "--platform", "réseau"],
        ["select", result, "--format", "openmpi", "--out", "règles.txt"],
        ["report", result],
        ["plot", result, "--kind", "decision", "--format", "svg"],
        ["export", result],
        ["export", result, "--out", "durées.csv"],
        ["explain", "bcast", "user.chaîne", "--result", result, "--nodes", "4", "--size", "8", "--trust-code"],
        ["reproduce", result, "cluster=serial", "--trust-code", "--out", "répété"],
        ["diff", result, "répété"],
        ["cache", "--cache", "mémoire.sqlite"],
        ["platform", platform],
        ["replay", "tracé.txt", "--platform", platform],
    ]
    finished = subprocess.run([sys.executable, "-c", MANY, json.dumps(commands)], env=ASCII, capture_output=True)
    assert finished.returncode == 0, finished.stderr.decode()
    assert rb"user.cha\xeene" in finished.stdout
    assert read_result(result).tree["bcast"]["platform"].item() == "réseau"
    assert "réseau,user.chaîne" in Path("durées.csv").read_text(encoding="utf-8")


def test_a_name_on_the_command_line():
    environment = {key: value for key, value in ASCII.items() if key != "PYTHONIOENCODING"} | {"LC_ALL": "POSIX"}
    finished = collsweep("run", write_experiment(), "name='été'", env=environment, encoding="utf-8")
    assert "Results: outputs/été" in finished.stderr
    assert read_result("outputs/été").tree.attrs["name"] == "été"


def test_the_api_cannot_start_anew_and_says_so_before_any_work():
    script = f"import sweeper; sweeper.run({SMALL | {'name': 'été'}!a})"
    finished = subprocess.run([sys.executable, "-c", script], env=ASCII, capture_output=True, text=True)
    assert finished.stderr.splitlines()[-1].endswith("rename it, or use a UTF-8 locale")
    assert not Path("outputs").exists()


def test_a_name_that_is_no_text_at_all_is_one_line():
    finished = collsweep("run", write_experiment(), os.fsdecode(b"name='\xe9t\xe9'"), env=ASCII)
    assert (finished.returncode, finished.stderr.count("\n")) == (2, 1)
    assert not Path("outputs").exists()
