"""Ctrl-C and SIGTERM at the worst moments, in this process so that the moment is exact."""

import itertools
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from simcore.status import Status
from sweeper.cli import commands, main
from sweeper.execution.cache import Cache
from sweeper.execution.group import CellArray
from sweeper.execution.interrupts import uninterrupted
from sweeper.execution.tasks import batch
from sweeper.results import folder
from sweeper.results.reader import read_result
from tests.sweeper.helpers import assert_same_cells, counts, sweep, write_experiment

pytestmark = pytest.mark.usefixtures("workdir", "ctrl_c", "three_tasks")

CELLS = 8
SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


@pytest.fixture(autouse=True)
def without_nohup():
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, before)


@pytest.fixture
def three_tasks(monkeypatch):
    """The first task is saved as it ends, and the others only when the sweep does."""
    monkeypatch.setattr("sweeper.execution.runner.batch", partial(batch, least=3))
    monkeypatch.setattr("sweeper.results.sweep._SAVE_SECONDS", 1e9)
    write_experiment()


@pytest.fixture
def signal_after(monkeypatch):
    def arrange(owner, name, call, number=signal.SIGINT):
        original, calls = getattr(owner, name), itertools.count(1)

        def signalling(*arguments):
            result = original(*arguments)
            if next(calls) == call:
                signal.raise_signal(number)
            return result

        monkeypatch.setattr(owner, name, signalling)

    return arrange


def saved_cells():
    """Checks that the result holds just what the cache does."""
    with Cache("outputs/cache.sqlite") as cache:
        cached = cache.usage().cells
    saved = read_result("outputs/small").tree
    assert int((saved["allreduce"]["status"] == Status.DONE).sum()) == cached
    assert counts(saved) == (cached, 0)
    assert {path.name for path in Path("outputs/small").iterdir()} == {"timings.nc", "config.yaml"}
    return cached


@pytest.mark.parametrize("number", SIGNALS)
@pytest.mark.parametrize(("owner", "name", "call"), [(Cache, "store", 1), (Cache, "store", 2), (CellArray, "fill", 3)])
def test_while_a_task_is_entered(signal_after, owner, name, call, number):
    signal_after(owner, name, call, number)
    assert main(["run", "experiment.yaml"]) == 130
    kept = saved_cells()
    assert 0 < kept < CELLS
    assert counts(sweep()) == (CELLS - kept, kept)


@pytest.mark.parametrize("number", SIGNALS)
@pytest.mark.parametrize(("owner", "name", "call"), [(folder, "build_tree", 2), (Path, "replace", 3)])
def test_while_the_whole_result_is_saved(signal_after, owner, name, call, number):
    signal_after(owner, name, call, number)
    assert main(["run", "experiment.yaml"]) == 130
    assert saved_cells() == CELLS


def test_a_second_ctrl_c_while_the_partial_result_is_saved(signal_after):
    signal_after(Cache, "store", 2)
    signal_after(folder, "build_tree", 2)
    with pytest.raises(KeyboardInterrupt):
        sweep()
    assert 0 < saved_cells() < CELLS


def test_ctrl_c_twice_ends_a_step_that_hangs():
    survived = []

    @uninterrupted()
    def step():
        for press in (1, 2):
            signal.raise_signal(signal.SIGINT)
            survived.append(press)

    with pytest.raises(KeyboardInterrupt):
        step()
    assert survived == [1]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("number", SIGNALS)
def test_while_the_command_loads(signal_after, capsys, number):
    signal_after(commands, "parsers", 1, number)
    assert main(["run", "experiment.yaml"]) == 130
    assert capsys.readouterr().err == "collsweep: interrupted\n"


@pytest.mark.parametrize("ignored", [False, True])
def test_a_caller_keeps_its_own_handler(signal_after, ignored):
    received = []
    handler = signal.SIG_IGN if ignored else lambda number, _: received.append(number)
    signal_after(Cache, "store", 1, signal.SIGTERM)
    before = signal.signal(signal.SIGTERM, handler)
    try:
        assert counts(sweep()) == (CELLS, 0)
        assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, before)
    assert received == ([] if ignored else [signal.SIGTERM])


def test_a_sweep_in_another_thread():
    with ThreadPoolExecutor(1) as threads:
        assert_same_cells(threads.submit(sweep).result(), sweep())


def test_under_nohup_a_sweep_outlives_its_terminal(signal_after):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal_after(Cache, "store", 1, signal.SIGHUP)
    assert main(["run", "experiment.yaml"]) == 0
    assert_same_cells(read_result("outputs/small").tree, sweep())
