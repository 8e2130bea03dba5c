import re
from pathlib import Path

import pytest

import sweeper
from simcore.errors import InputError
from simcore.status import Status
from sweeper.experiment.algorithms.user_function import UserFunction
from sweeper.experiment.files import Files
from sweeper.results.reader import read_result
from tests.sweeper.helpers import collsweep, counts, only_reason, reasons, sweep, write_experiment

pytestmark = pytest.mark.usefixtures("workdir")

DOCS = Path(__file__).parents[3] / "docs/algorithms.md"
SOURCE = '''
def pass_on(comm, nbytes):
    comm.recv(comm.rank - 1)
    comm.send(comm.rank + 1, nbytes)

def chain(comm, call, *, padding=0):
    pass_on(comm, call.nbytes + padding)

def lazy(comm, call):
    """Serves rank 1 only."""
    comm.send(1, call.nbytes, where=comm.rank == 0)
    comm.recv(0, where=comm.rank == 1)

def fragile(comm, call):
    if call.nbytes > 8 and comm.size == 4:
        raise MemoryError
    if call.nbytes > 8:
        raise SystemExit("enough")
    chain(comm, call)
'''


def user_keys(*functions, source=SOURCE):
    Path("mine.py").write_text(source)
    entries = [{"file": "mine.py", "function": name, "collective": "bcast"} for name in functions]
    return {"collectives": "bcast", "algorithms": ["simgrid.binomial_tree", *entries]}


def test_the_example_in_the_docs_runs_on_workers():
    blocks = re.findall(r"```(?:python|yaml)\n(.*?)```", DOCS.read_text(), re.DOTALL)
    Path("mine.py").write_text(blocks[1])
    Path("mine.yaml").write_text(blocks[2])
    tree = sweeper.run("mine.yaml", ["cluster=local", "cluster.workers=1"])
    assert tree["bcast"]["algorithm"].values.tolist() == ["openmpi.default", "user.chain", "user.chain(segment=262144)"]
    assert (tree["bcast"]["status"] == Status.DONE).all()
    by_node = tree["allreduce"].sel(algorithm="user.by_node")
    assert (by_node["status"].sel(ranks_per_node=1) == Status.NOT_APPLICABLE).all()
    assert (by_node["status"].sel(ranks_per_node=4) == Status.DONE).all()


def test_a_bcast_composed_of_others_is_valid_from_any_root():
    source = """
from simcore import nested
def halves(comm, call):
    block = call.of(-(-call.count // comm.size), root=call.root)
    nested(comm, "scatter", block, "openmpi.linear_nb(requests=2)")
    nested(comm, "allgather", block, "openmpi.linear")
"""
    assert (sweep(**user_keys("halves", source=source), root=[0, 3])["bcast"]["status"] == Status.DONE).all()


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("comm.send(1, 1 // 0)", "mine.py, line 3: ZeroDivisionError"),
        ("nested(comm, 'bcast', call, 'mpich.binomal')", "mine.py, line 3: bcast has no algorithm 'mpich.binomal'"),
        ("nested(comm, 'bcast', call, 'mpich.tree', k=3)", "mine.py, line 3: bcast mpich.tree has no parameter 'k'"),
        ("nested(comm.subset([0, 1]), 'bcast', call.of(root=2))", "mine.py, line 3: bcast on 2 ranks cannot have root"),
        ("[i for i in comm.loop(3) if i]", "mine.py, line 3: TypeError: a loop's iteration stands for all"),
    ],
)
def test_a_mistake_in_a_function_is_reported_with_its_line(body, reason):
    group = sweep(**user_keys("f", source=f"from simcore import nested\ndef f(comm, call):\n    {body}"))["bcast"]
    assert (group["status"].sel(algorithm="user.f") == Status.FAILED).all()
    assert only_reason(group).startswith(reason)


def test_an_if_on_the_rank_points_to_where():
    group = sweep(**user_keys("f", source="def f(comm, call):\n    if comm.rank == 0: comm.send(1, 8)"))["bcast"]
    assert only_reason(group).endswith("write where= in place of if")


def test_two_functions_of_one_name_are_refused():
    Path("other.py").write_text("def chain(comm, call): pass")
    keys = user_keys("chain")
    keys["algorithms"].append({"file": "other.py", "function": "chain", "collective": "bcast"})
    with pytest.raises(InputError, match=r"user\.chain"):
        sweep(**keys)


def test_its_parameters_are_swept():
    group = sweep(**user_keys("chain"), parameters={"padding": [0, "1MiB"]})["bcast"]
    assert (group["status"] == Status.DONE).all()
    padded, plain = (group["time"].sel(algorithm=name) for name in ("user.chain(padding=1048576)", "user.chain"))
    assert (padded > plain).all()


def test_an_edit_invalidates_only_the_functions_that_it_can_change():
    assert counts(sweep(**user_keys("chain", "lazy"))) == (12, 0)
    assert counts(sweep(**user_keys("chain", "lazy", source="# a comment\n" + SOURCE))) == (0, 12)
    assert counts(sweep(**user_keys("chain", "lazy", source=SOURCE.replace("1, nbytes", "1, 2 * nbytes")))) == (4, 8)
    assert counts(sweep(**user_keys("chain", "lazy", source="import math\n" + SOURCE))) == (8, 4)


@pytest.mark.parametrize(
    ("source", "changes"),
    [
        ("N = 1\ndef f(): return N", True),
        ("N = 1\nM: int = 2 * N\ndef g(n=M): pass\ndef f(): g()", True),
        ("N = [0]\nN[0] = 1\ndef f(): return N", True),
        ("N = []\nM = N.append(1)\ndef f(): return N", True),
        ("N = []\nM = N\nM += [1]\ndef f(): return N", True),
        ("N = 1\ndef f(): return globals()['N']", True),
        ("if __name__ == '__main__': pass\nelse: N = 1\ndef f(): return N", True),
        ("N = 2**1\ndef f(): pass\ndef g(): return N", False),
        ("def f(): pass\ndef g(): return 1\nif __name__ == '__main__': g(1)", False),
    ],
)
def test_the_digest_covers_the_code_that_a_function_can_reach(source, changes):
    versions = (Files(contents={"f.py": source.replace("1", n).encode()}) for n in "17")
    before, after = (UserFunction.read("f", "bcast", "f.py", files) for files in versions)
    assert (before.digest != after.digest) == changes


def test_an_invalid_cell_keeps_its_time_and_never_wins():
    group = sweep(**user_keys("lazy"))["bcast"]
    lazy = group.sel(algorithm="user.lazy")
    assert (lazy["status"] == Status.INVALID).all()
    assert (lazy["time"] < group["time"].sel(algorithm="simgrid.binomial_tree")).all()
    table = collsweep("select", "outputs/small").stdout
    assert "simgrid.binomial_tree" in table
    assert "user.lazy" not in table


def test_a_cell_that_raises_fails_alone_and_is_tried_again(caplog):
    group = sweep(**user_keys("fragile"))["bcast"]
    assert "2 cells failed" in caplog.text
    assert (group["status"].sel(algorithm="user.fragile", size=65536) == Status.FAILED).all()
    assert (group["status"] == Status.DONE).sum() == 6
    assert reasons(group.sel(size=65536)) == {"out of memory", "SystemExit: enough"}
    again = collsweep("run", write_experiment(**user_keys("fragile")))
    assert again.returncode == 1
    assert "2 simulated, 6 from the cache (2 failed)" in again.stderr
    assert "Failed, 1 cell of bcast user.fragile: out of memory" in again.stderr


def test_opening_a_result_runs_none_of_its_code():
    sweep(**user_keys("chain", source=SOURCE + "open('ran', 'w').close()"))
    Path("ran").unlink()
    assert collsweep("select", "outputs/small").returncode == 0
    assert read_result("outputs/small").experiment.name == "small"
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def chain(comm, call)\n", r"mine.py, line 1: not valid Python"),
        ("\nimport my_helpers\n", r"mine.py, line 2: ModuleNotFoundError.*put it beside mine.py"),
        ("def chains(comm, call): pass\n", r"unknown function 'chain'; did you mean 'chains'"),
        ("def chain(comm, call, *, segment): pass\n", r"must take \(comm, call\)"),
        ("def chain(comm, call): yield\n", r"chain must not yield"),
    ],
)
def test_a_broken_file_is_refused_before_any_work(source, message):
    with pytest.raises(InputError, match=message):
        sweep(**user_keys("chain", source=source))
    assert not Path("outputs").exists()
