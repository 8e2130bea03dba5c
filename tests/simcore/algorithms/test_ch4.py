"""The compositions of MPICH's ch4 device: what the library does, and what their shared memory costs."""

import numpy as np
import pytest

import simcore
from simcore.algorithms.registry import find
from simcore.cases import Case, plan, run_cases
from simcore.schedule import world
from simcore.status import Status
from sweeper import resolve_platform
from tests.observe import records
from tests.observe.compositions import COMPOSED, VIEWS, observed
from tests.sweeper.verification.releases import NEEDS


def recorded(name):
    return [pair for collective in records.collectives(name) for pair in records.load(name, collective)]


def assert_alike(name, pairs):
    faults = [f"{case}: {fault}" for case, ranks in pairs if (fault := VIEWS[name].difference(case, ranks))]
    assert len(pairs) > 10
    assert not faults, f"{len(faults)} cases differ:\n" + "\n".join(faults[:5])


@pytest.mark.parametrize("name", VIEWS)
def test_recorded_observations(name):
    assert_alike(name, recorded(name))


def test_every_composition_has_been_observed():
    assert {case[:2] for case, _ in recorded("ch4-between")} == {(found.collective, found.name) for found in COMPOSED}


@pytest.mark.parametrize("name", [pytest.param(name, marks=NEEDS[VIEWS[name].release or "mpich"]) for name in VIEWS])
def test_installed_library(name, tmp_path):
    assert_alike(name, observed(name, tmp_path, seed=1)[1])


@pytest.mark.parametrize(
    ("name", "change"), [("ch4-between", {"algorithm": "mpich.default"}), ("ch4-4.2", {"parameters": None})]
)
def test_another_schedule_is_noticed(name, change):
    assert any(VIEWS[name].difference(case._replace(**change), ranks) for case, ranks in recorded(name))


@pytest.mark.parametrize(("ranks", "rate"), [(8, 10e9), (64, 120e9 / 63)])
def test_the_readers_of_a_bcast_share_the_memory_but_no_port(ranks, rate):
    case = Case(resolve_platform("fat-tree"), find("bcast", "mpich.ch4_alpha"), np.zeros(ranks, int), [2**26])
    ((outcome,),) = run_cases([case])
    assert outcome.seconds == pytest.approx(2**26 / rate / 0.95, rel=1e-3)


@pytest.mark.parametrize("collective", ["allreduce", "bcast", "reduce", "scan"])
def test_a_plain_run_is_sure_and_no_larger_for_more_cells(collective):
    hosts, plain = np.arange(4 * 32) // 32, find(collective, "mpich.ch4")
    (row,) = run_cases([Case(resolve_platform("fat-tree"), plain, hosts, [8, 2**14, 2**20, 2**30])], "fast", check=True)
    assert {outcome.status for outcome in row} == {Status.DONE}
    assert len({plan(plain, {}, hosts, size)[0].slots for size in (2**20, 2**30)}) == 1


def test_one_rank_on_each_node_is_left_to_the_flat_default():
    with pytest.raises(simcore.NotApplicable, match="a node with several ranks"):
        simcore.messages("allreduce", "mpich.ch4", 4, 8)


def test_a_signal_stays_within_a_node():
    comm, _ = world(np.arange(2))
    with pytest.raises(ValueError, match="within one node"):
        comm.signal(comm.rank + 1)
