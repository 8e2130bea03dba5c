"""The modules that a user's algorithm imports: an edit counts, and the text that counts is the one that runs."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import pytest
from distributed import Client

import sweeper
from simcore.errors import InputError
from simcore.status import Status
from sweeper.cli import main
from sweeper.results.reader import read_result
from tests.sweeper.helpers import SMALL, counts, only_reason, sweep

pytestmark = pytest.mark.usefixtures("workdir")

KEYS = {
    "collectives": "bcast",
    "algorithms": [{"file": "study/mine.py", "function": "chain", "collective": "bcast"}],
    "nodes": 4,
    "sizes": "64KiB",
}
CHAIN = """{top}
def chain(comm, call):
    {inside}
    comm.recv(comm.rank - 1)
    comm.send(comm.rank + 1, call.nbytes * FACTOR)
"""
LOAD = "FACTOR = importlib.import_module('factors').FACTOR"
# Each has the file's first line, the function's first line, the file that sets FACTOR, and further files.
WAYS = {
    "directly": ("from factors import FACTOR", "", "study/factors.py", {}),
    "lazily": ("", "from factors import FACTOR", "study/factors.py", {}),
    "transitively": ("from near import FACTOR", "", "study/far.py", {"study/near.py": "from far import *"}),
    "by its name": ("import importlib", LOAD, "study/factors.py", {}),
    "on the path": ("from factors import FACTOR", "", "library/factors.py", {}),
    "on a longer path": ("import sys; sys.path.insert(0, 'aside')", "from far import FACTOR", "aside/far.py", {}),
    "in a bare folder": ("import trees.far", "FACTOR = trees.far.FACTOR", "study/trees/far.py", {}),
    "in a package": (
        "import trees",
        "FACTOR = trees.near.factor()",
        "study/trees/far.py",
        {
            "study/trees/__init__.py": "from . import near",
            "study/trees/near.py": "import trees\ndef factor():\n    from .far import FACTOR\n    return FACTOR",
        },
    ),
}


@pytest.fixture(autouse=True)
def library(workdir, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(workdir / "library"), str(workdir / "site-packages")])


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def arrange(way):
    top, inside, helper, others = WAYS[way]
    write({"study/mine.py": CHAIN.format(top=top, inside=inside), helper: "FACTOR = 1\n", **others})
    return Path(helper)


def seconds(tree):
    return tree["bcast"]["time"].item()


def expected(factor):
    write({"plain.py": CHAIN.format(top=f"FACTOR = {factor}", inside="")})
    algorithm = KEYS["algorithms"][0] | {"file": "plain.py"}
    return seconds(sweeper.run(SMALL | KEYS | {"algorithms": [algorithm]}, out="plain", cache=None))


@pytest.mark.parametrize("way", WAYS)
def test_an_edit_to_a_helper_gives_the_new_time_in_the_same_process(way):
    helper = arrange(way)
    first = seconds(sweep(**KEYS))
    helper.write_text('"""How much is sent."""\nFACTOR = 1  # once\n')
    assert counts(sweep(**KEYS)) == (0, 1)
    helper.write_text("FACTOR = 7\n")
    assert first < seconds(sweep(**KEYS)) == expected(7)


def test_a_helper_that_the_notebook_imported_earlier_is_read_again(monkeypatch):
    helper = arrange("on the path")
    monkeypatch.setitem(sys.modules, "factors", loaded := type(sys)("factors"))
    loaded.FACTOR = 1
    helper.write_text("FACTOR = 7\n")
    assert seconds(sweep(**KEYS)) == expected(7)
    assert sys.modules["factors"] is loaded


def test_a_worker_that_stays_gets_each_text(processes):
    helper = arrange("in a package")
    _, address = processes.scheduler()
    processes.worker(address, "far away")
    with Client(address, set_as_default=False) as client:
        for factor in (1, 7):
            helper.write_text(f"FACTOR = {factor}\n")
            assert seconds(sweeper.run(SMALL | KEYS, client=client)) == expected(factor)


@pytest.mark.parametrize("way", ["on the path", "in a package", "in a bare folder"])
def test_a_result_holds_its_helpers(way, capsys):
    helper = arrange(way)
    sweeper.run(SMALL | KEYS, out="first")
    helper.write_text("FACTOR = 7\n")
    sweeper.run(SMALL | KEYS, out="second")
    shutil.rmtree("study")
    assert main(["reproduce", "first", "cluster=serial", "--trust-code"]) == 0
    assert main(["diff", "first", "second"]) == 0
    assert f"{helper.name}: its content changed" in " ".join(capsys.readouterr().out.split())
    assert os.fsencode(Path.cwd()) not in Path("first/timings.nc").read_bytes()


def test_a_result_without_consent_makes_us_read_no_module():
    arrange("on the path")
    sweep(**KEYS)
    with h5py.File("outputs/small/timings.nc", "r+") as file:
        files = json.loads(file.attrs["files"])
        del files["study/mine.py: factors.py"]
        file.attrs["files"] = json.dumps(files)
    assert read_result("outputs/small").experiment.config.files.contents.keys() == files.keys()
    assert main(["reproduce", "outputs/small", "cluster=serial", "--trust-code"]) == 0


@pytest.mark.parametrize(
    ("top", "file", "text"),
    [
        ("import runpy; FACTOR = runpy.run_path('far.py')['FACTOR']", "far.py", "FACTOR = {}"),
        ("import numpy; FACTOR = int(numpy.loadtxt('factor.txt'))", "factor.txt", "{}"),
        ("from reads import FACTOR", "library/factor.txt", "{}"),
    ],
)
def test_a_file_that_the_code_names_counts(top, file, text):
    reads = "import pathlib; FACTOR = int(pathlib.Path(__file__).with_name('factor.txt').read_text())"
    for factor in (1, 7):
        write({"study/mine.py": CHAIN.format(top=top, inside=""), "library/reads.py": reads, file: text.format(factor)})
        assert seconds(sweep(**KEYS)) == expected(factor)


def test_a_log_that_the_code_writes_does_not_count():
    inside = "with open('calls.log', 'a') as log: print(call.nbytes, file=log)"
    write({"study/mine.py": CHAIN.format(top="FACTOR = 1", inside=inside)})
    assert [counts(sweep(**KEYS)) for _ in range(2)] == [(1, 0), (0, 1)]


def test_a_change_to_an_installed_package_counts():
    write({"study/mine.py": CHAIN.format(top="from shipped import FACTOR", inside="")})
    script = f"import sweeper; print(sweeper.run({SMALL | KEYS})['bcast']['time'].item())"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONDONTWRITEBYTECODE": "1"}
    write(
        {"site-packages/shipped/__init__.py": "from .far import FACTOR", "site-packages/shipped/far.py": "FACTOR = 1"}
    )
    try:
        assert seconds(sweep(**KEYS)) == expected(1)
    finally:
        del sys.modules["shipped"], sys.modules["shipped.far"]
    write({"site-packages/shipped/far.py": "FACTOR = 17"})
    assert float(subprocess.check_output([sys.executable, "-c", script], env=environment)) == expected(17)


def test_an_import_that_cannot_be_followed_is_never_cached():
    arrange("on the path")
    write({"study/mine.py": CHAIN.format(top="import importlib", inside=LOAD.replace("'factors'", "'fact' + 'ors'"))})
    group = sweep(**KEYS)["bcast"]
    assert group["status"].item() == Status.FAILED
    assert "write `import factors`" in only_reason(group)


def test_an_endless_chain_of_helpers_is_refused():
    arrange("directly").write_text("import link0")
    write({f"study/link{number}.py": f"import link{number + 1}" for number in range(600)})
    with pytest.raises(InputError, match="nested too deeply"):
        sweep(**KEYS)


def test_a_mistake_in_a_helper_is_reported_with_its_line():
    arrange("directly").write_text("\nFACTOR = 1 // 0\n")
    with pytest.raises(InputError, match=r"factors\.py, line 2: ZeroDivisionError"):
        sweep(**KEYS)
