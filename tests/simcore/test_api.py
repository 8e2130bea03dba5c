import doctest
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import simcore
from tests.simcore.engine.schedules import platform

CROSSBAR = platform("crossbar")
CALL = {"collective": "bcast", "algorithm": "openmpi.chain", "hosts": CROSSBAR.hosts[:6], "sizes": [65536]}


def simulate(**changes):
    return simcore.simulate(CROSSBAR, **CALL | changes)


def test_a_label_carries_parameters():
    assert simulate(algorithm="openmpi.chain(segment=8192,fanout=2)") == simulate(segment=8192, fanout=2) != simulate()


def test_a_size_rounds_up_to_whole_elements():
    assert simulate(sizes=[1001]) == simulate(sizes=[1008]) != simulate(sizes=[1001], element_bytes=1)


def test_sizes_may_be_an_array_in_any_order_or_none():
    small, large = simulate(sizes=[8, 4096])
    assert simulate(sizes=np.array([4096, 8, 4096])).tolist() == [large, small, large]
    assert simulate(sizes=[]).shape == (0,)


def test_an_algorithm_that_does_not_apply_has_no_time_and_no_messages():
    assert np.isnan(simulate(collective="alltoall", algorithm="simgrid.pair")).all()
    with pytest.raises(simcore.NotApplicable):
        simcore.messages("alltoall", "simgrid.pair", ranks=6, size=8)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"collective": "bcats"}, "bcast"),
        ({"algorithm": "openmpi.chian"}, "openmpi.chain"),
        ({"hosts": ["n0", "nowhere"]}, "nowhere"),
        ({"hosts": "n0"}, "lists"),
        ({"hosts": 8}, "lists"),
        ({"hosts": []}, "rank count"),
        ({"sizes": 8}, "lists"),
        ({"sizes": [-1]}, "-1"),
        ({"sizes": [1.5]}, "1.5"),
        ({"root": 6}, "from 0 to 5"),
        ({"element_bytes": 0}, "element_bytes"),
        ({"accuracy": "quick"}, "exact or fast"),
        ({"segmnet": 8}, "segment"),
        ({"weights": [1] * 6}, "takes no weights"),
        ({"collective": "gatherv", "algorithm": "openmpi.default", "weights": [1, 2]}, r"\(6,\)"),
    ],
)
def test_bad_input_is_named(changes, named):
    with pytest.raises(simcore.InputError, match=named):
        simulate(**changes)


def test_the_core_needs_only_numpy():
    program = """
import sys, numpy
before = set(sys.modules)
import simcore
simcore.messages("bcast", "openmpi.default", 4, 8)
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"numpy"})
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["simcore"]


def chain(comm, call, *, pieces=1):
    if call.root:
        raise simcore.NotApplicable("chain needs root 0")
    for _ in comm.loop(pieces):
        comm.recv(comm.rank - 1)
        comm.send(comm.rank + 1, call.nbytes // pieces)


def halves(comm, call):
    comm.recv(comm.rank - 1)
    comm.send(comm.rank + 1, call.nbytes // 2)


def circle(comm, call):
    comm.recv((comm.rank - 1) % comm.size)
    comm.send((comm.rank + 1) % comm.size, call.nbytes)


def test_a_function_is_timed_explained_and_listed_like_the_same_algorithm_of_the_catalogue():
    (seconds,) = simulate(algorithm=chain)
    assert seconds == simulate(algorithm="openmpi.pipeline") != simulate(algorithm=chain, pieces=4)
    assert simulate(algorithm=partial(chain, pieces=4)) == simulate(algorithm=chain, pieces=4)
    why = simcore.explain(CROSSBAR, "bcast", chain, CALL["hosts"], 65536)
    assert (why.runs, why.fault, why.seconds) == ("user.chain", "", pytest.approx(seconds))
    assert simcore.messages("bcast", chain, 3, 64, pieces=2).nbytes.tolist() == [32] * 4
    assert np.isnan(simulate(algorithm=chain, root=1)).all()
    with pytest.raises(simcore.InputError, match="no parameter 'segment'; it takes: pieces"):
        simulate(algorithm=chain, segment=8)


@pytest.mark.parametrize("accuracy", ["exact", "fast"])
@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (halves, "rank 1 receives 32,768 bytes"),
        (lambda comm, call: None, "rank 1 receives 0"),
        (circle, "the ranks deadlock"),
    ],
)
def test_a_function_that_is_not_its_collective_has_no_time(function, fault, accuracy):
    with pytest.raises(simcore.InputError, match=f"is not a valid bcast of 65,536 bytes: {fault}"):
        simulate(algorithm=function, accuracy=accuracy)


def test_explaining_a_function_that_is_not_its_collective_warns():
    with pytest.warns(UserWarning, match=r"user\.halves is not a valid bcast"):
        assert "rank 1 receives" in simcore.explain(CROSSBAR, "bcast", halves, CALL["hosts"], 65536).fault


@pytest.mark.parametrize("name", [name for name in simcore.__all__ if name not in ("InputError", "NotApplicable")])
def test_the_example_of_a_docstring_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"simcore": simcore, "Path": Path}
    example = doctest.DocTestParser().get_doctest(getattr(simcore, name).__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
