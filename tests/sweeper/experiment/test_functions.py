"""Python functions among the algorithms, from a script and from a notebook."""

import ast
import itertools
import linecache
import os
import subprocess
import sys
from pathlib import Path

import pytest

import sweeper
from simcore.errors import InputError
from simcore.status import Status
from sweeper.cli import main
from tests.sweeper.helpers import SMALL, assert_same_cells, counts, sweep

pytestmark = pytest.mark.usefixtures("workdir")

CELL = '''
import functools, math
import numpy as np
from simcore import NotApplicable

PADDING = 10
WORDS = {"a", "b", "c", "d"}
WEIGHTS = np.array([[1, 2]])

@functools.cache
def padded(nbytes):
    return nbytes + PADDING * len(WORDS) + int(np.sum(WEIGHTS)) + math.ceil(0.5)

def chain(comm, call, *, extra=PADDING * 2):
    """Passes ${it} on."""
    if comm.size > 100:
        raise NotApplicable("too many")
    comm.recv(comm.rank - 1)
    comm.send(comm.rank + 1, sum(padded(call.nbytes) for _ in range(2)) + extra)
'''
_NUMBERS = itertools.count()


def notebook(*cells):
    """The names that the cells define. As IPython does, this gives linecache the text and runs each statement apart."""
    names = {"__name__": "__main__"}
    for cell in cells:
        file = f"<ipython-input-{next(_NUMBERS)}>"
        linecache.cache[file] = (len(cell), None, cell.splitlines(keepends=True), file)
        for statement in ast.parse(cell).body:
            exec(compile(ast.Module([statement], []), file, "exec"), names)
    return names


def bcast(*algorithms, **keys):
    return sweep(collectives="bcast", algorithms=list(algorithms), **keys)


def test_a_function_gives_the_times_of_its_file():
    Path("mine.py").write_text(CELL)
    expected = bcast({"file": "mine.py", "function": "chain"}, parameters={"extra": [20, 4096]})
    assert (expected["bcast"]["status"] == Status.DONE).all()
    assert_same_cells(bcast(notebook(CELL)["chain"], parameters={"extra": [20, 4096]}), expected)


@pytest.mark.parametrize(
    ("edit", "simulated"),
    [
        ("UNUSED = 1", 0),
        ("# moved down\n" + CELL.replace("Passes", "Hands"), 0),
        ("PADDING = 11", 4),
        ("WEIGHTS[0, 1] = 3", 4),
        ("def padded(nbytes): return nbytes", 4),
        (CELL.replace("range(2)", "range(3)"), 4),
    ],
)
def test_it_is_cached_by_what_it_does(edit, simulated):
    bcast(notebook(CELL)["chain"])
    assert counts(bcast(notebook(CELL, edit)["chain"])) == (simulated, 4 - simulated)


def test_closures_partials_lambdas_and_decorators():
    cell = """
import functools
def send(comm, call, times=1):
    comm.recv(comm.rank - 1)
    comm.send(comm.rank + 1, times * call.nbytes)
def make(times):
    def inner(comm, call):
        send(comm, call, times)
    return inner
def doubled(function):
    @functools.wraps(function)
    def wrapper(comm, call, **parameters):
        function(comm, call.of(2 * call.count), **parameters)
    return wrapper
@doubled
def decorated(comm, call, times=1):
    send(comm, call, times)
functions = {"one": make(1), "two": make(2), "part": functools.partial(send, times=2)}
functions["lam"] = lambda comm, call: send(comm, call, 2)
"""
    names = notebook(cell)
    entries = [{"function": function, "name": name} for name, function in names["functions"].items()]
    time = bcast(*entries, names["decorated"])["bcast"]["time"]
    two = time.sel(algorithm="user.two", drop=True)
    assert (time.sel(algorithm="user.one") < two).all()
    assert (time.drop_sel(algorithm="user.one") == two).all()


@pytest.mark.parametrize(
    "cell",
    [
        "def m(n): return lambda: n\na, b, n = m(1), m(2), 3\ndef factor(): return a() * b() * n",
        "def m(max): return lambda: max(2, 9)\nleast = m(min)\ndef factor(): return least() * max(1, 3)",
        "def m(n): return lambda: n * sum(n for n in (1, 2))\nfactor = m(2)",
        "def m(n):\n  def g(k=3): return k and n + g(k - 1)\n  return g\nfactor = m(2)",
        "def twice(g): return lambda: 2 * g()\n@twice\n@twice\ndef factor(): return 1.5",
        "def factor(): return factor.value\nfactor.value = 6",
        "A = B = [1]\ndef factor():\n  A[0] = 6\n  return B[0]",
    ],
)
def test_each_name_keeps_the_value_that_python_gives_it(cell):
    chain = "def f(comm, call):\n  comm.recv(comm.rank - 1)\n  comm.send(comm.rank + 1, int(factor()) * call.nbytes)"
    assert_same_cells(bcast(notebook(cell, chain)["f"]), bcast(notebook("def factor(): return 6", chain)["f"]))


def test_a_collective_may_be_spelt_as_in_mpi():
    entry = {"function": notebook(CELL)["chain"], "collective": "MPI_Bcast"}
    tree = sweep(collectives="bcast", algorithms=[entry], exclude=[{"collective": "MPI_Bcast", "nodes": 6}])
    assert counts(tree) == (2, 0)


def test_a_script_runs_it_on_workers_and_the_result_stands_alone():
    Path("script").mkdir()
    Path("script/trees.py").write_text("def peer(comm): return comm.rank + 1")
    config = SMALL | {"collectives": ["bcast", "allreduce"], "cluster": {"kind": "local", "workers": 1}}
    Path("script/study.py").write_text(f"""
import sweeper
from trees import peer
{CELL.replace("comm.rank + 1", "peer(comm)")}
if __name__ == "__main__":
    tree = sweeper.run({config} | {{"algorithms": [{{"function": chain, "collective": "bcast"}}]}})
    print(tree.attrs["cells_simulated"], int(tree["bcast"]["time"].count()))
""")
    for seed, expected in (("1", "4 4\n"), ("2", "0 4\n")):
        options = {"capture_output": True, "text": True, "timeout": 120, "env": os.environ | {"PYTHONHASHSEED": seed}}
        finished = subprocess.run([sys.executable, "script/study.py"], **options)
        assert finished.stdout == expected, finished.stderr
    Path("script").rename("gone")
    with pytest.raises(InputError, match="trust_code=True"):
        sweeper.run("outputs/small/config.yaml", "cluster=serial")
    assert counts(sweeper.run("outputs/small/config.yaml", "cluster=serial", trust_code=True)) == (0, 4)
    Path("outputs/small/timings.nc").rename("sent.nc")
    assert main(["reproduce", "sent.nc", "cluster=serial"]) == 2
    assert main(["reproduce", "sent.nc", "cluster=serial", "--trust-code", "--out", "again"]) == 0
    assert counts(sweeper.run("again/config.yaml", cache=None, trust_code=True)) == (4, 0)


def test_a_function_of_a_module_may_use_its_classes(workdir, monkeypatch):
    Path("shapes.py").write_text(CELL.replace("comm.rank + 1", "comm.rank + Line.step") + "class Line: step = 1")
    monkeypatch.syspath_prepend(workdir)
    function = __import__("shapes").chain
    assert_same_cells(bcast(function), bcast(notebook(CELL)["chain"]))
    del sys.modules["shapes"]


def test_a_function_as_a_selector():
    Path("app.txt").write_text("0 bcast 8\n1 bcast 8\n")
    selectors = [{"function": notebook(CELL)["chain"], "collective": "bcast"}]
    group = sweep(collectives=[], workloads=[{"trace": "app.txt", "selectors": selectors}])["workloads"]
    assert (group["selector"].item(), group["status"].item()) == ("user.chain", Status.DONE)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("import threading\nL = threading.Lock()\ndef f(comm, call): L", r"function f: L: a value of the type lock"),
        ("class Tree: pass\ndef f(comm, call): Tree()", r"Tree: a class .* \.py file"),
        ("def f(comm, call): globals()['N']", r"globals\(\) hides"),
        ("exec('def f(comm, call): pass')", r"did not keep the source of f"),
        ("f = lambda comm, call: None", r"<lambda> is no name"),
        ("N = []\nN.append(N)\ndef f(comm, call): N", r"contains itself"),
        ("def f(): pass\ndef g(comm, call): f()\nentry = {'function': g, 'name': 'f'}", r"both called f"),
    ],
)
def test_what_cannot_be_stored_is_refused(cell, message):
    names = notebook(cell)
    with pytest.raises(InputError, match=message):
        bcast(names.get("entry", names["f"]))
    assert not Path("outputs").exists()


def test_a_function_whose_file_has_changed_is_refused(workdir):
    names = {}
    Path("old.py").write_text(CELL.replace("range(2)", "range(3)"))
    exec(compile(CELL, str(workdir / "old.py"), "exec"), names)
    with pytest.raises(InputError, match="has changed since Python read it"):
        bcast(names["chain"])


def test_a_bare_function_needs_one_collective():
    with pytest.raises(InputError, match="say which collective chain is"):
        sweep(collectives=["bcast", "reduce"], algorithms=[notebook(CELL)["chain"]])
