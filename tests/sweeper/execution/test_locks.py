"""File systems whose locks fail, and caches whose lock another process keeps."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from simcore.status import Status
from sweeper.cli import main
from sweeper.execution.cache import Cache
from sweeper.execution.tasks import Cell, pack
from sweeper.inputs.errors import SweepError
from sweeper.results.reader import read_result
from tests.needs import DATA, needs_program
from tests.sweeper.helpers import collsweep, counts, sweep, write_experiment
from tests.sweeper.processes import PATIENCE, wait_for

pytestmark = [
    pytest.mark.usefixtures("workdir"),
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's LD_PRELOAD and locks"),
]

CACHE = Path("outputs/cache.sqlite")
SIDE_FILES = Path("outputs/cache.sqlite.rows")
ENOLCK, ENOSYS, ENOTSUPP = 37, 38, 524


@pytest.fixture(scope="module")
def without_locks(tmp_path_factory):
    """Gives the environment of a process whose locks fail with an errno."""
    shim = tmp_path_factory.mktemp("shim") / "no_locks.so"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", shim, DATA / "no_locks.c", "-ldl"], check=True)
    return lambda errno: os.environ | {"LD_PRELOAD": str(shim), "LOCK_ERRNO": str(errno)}


@pytest.fixture
def no_locks_here(workdir, monkeypatch):
    Path("mounts").write_text(f"disk / ext4 rw 0 0\nmds:/fs {Path.cwd()} lustre rw,localflock,lazystatfs 0 0\n")
    monkeypatch.setattr("sweeper.execution.lockless._MOUNTS", Path("mounts").absolute())


def rows(numbers):
    return [row for number in numbers for row in pack(b"%16d" % number, [Cell(8, float(number), Status.DONE)])]


def cached(numbers):
    with Cache(CACHE) as cache:
        cache.verify()
        return sorted(cache.lookup([row.key for row in rows(numbers)]))


def store(numbers):
    with Cache(CACHE) as cache:
        cache.store(rows(numbers))


EVERYTHING = """
import pathlib, xarray
from sweeper.cli import main
for words in (["run", "experiment.yaml"], ["run", "experiment.yaml", "nodes=[4,6,8,9]"], ["select", "outputs/small",
        "--refine"], ["report", "outputs/small"], ["cache", "--remove-stale"]):
    assert main(words) == 0, words
assert xarray.load_datatree(pathlib.Path("outputs/small/timings.nc").read_bytes())["allreduce"]["time"].all()
"""


@needs_program("gcc")
@pytest.mark.parametrize("errno", [ENOLCK, ENOSYS, ENOTSUPP])
def test_sweeps_run_and_results_open(without_locks, errno):
    write_experiment()
    sweep(nodes=4)
    finished = subprocess.run(
        [sys.executable, "-c", EVERYTHING], env=without_locks(errno), capture_output=True, text=True, timeout=PATIENCE
    )
    assert finished.returncode == 0, finished.stderr
    assert "4 simulated, 4 from the cache" in finished.stderr
    assert counts(read_result("outputs/small").tree) == (8, 8)
    assert not any(SIDE_FILES.iterdir())
    assert counts(sweep(nodes=[4, 6, 8, 9])) == (0, 16)


@needs_program("gcc")
def test_local_workers_start(without_locks):
    finished = collsweep("run", write_experiment(cluster="local"), "cluster.workers=1", env=without_locks(ENOTSUPP))
    assert finished.returncode == 0, finished.stderr
    assert "Traceback" not in finished.stderr


WRITER = """
import itertools, sys
from sweeper.execution.cache import Cache
from sweeper.execution.tasks import Cell
from sweeper.execution.tasks import pack
from simcore.status import Status
for number in itertools.count(int(sys.argv[1])):
    with Cache("outputs/cache.sqlite") as cache:
        cache.store(pack(b"%16d" % number, [Cell(8, float(number), Status.DONE)]))
    print(number, flush=True)
"""


@needs_program("gcc")
def test_writers_with_and_without_locks_share_a_cache_until_they_are_killed(without_locks, processes):
    environments = [without_locks(ENOLCK), without_locks(ENOTSUPP), os.environ]
    writers = [
        processes.start(sys.executable, "-c", WRITER, number * 10**6, env=environment)
        for number, environment in enumerate(environments)
    ]
    wait_for(lambda: all(writer.poll() is not None or len(writer.output().split()) > 30 for writer in writers))
    for writer in writers:
        assert writer.poll() is None, writer.output()
        writer.kill()
        writer.wait()
    stored = [int(word) for writer in writers for word in writer.output().split() if word.isdigit()]
    assert cached(stored) == rows(stored)


def test_a_lock_that_is_kept_does_not_hold_up_a_sweep(processes, monkeypatch):
    monkeypatch.setattr("sweeper.execution.cache._LOCK_SECONDS", 0.05)
    sweep(nodes=4)
    script = f"import sqlite3, time; db = sqlite3.connect({str(CACHE)!r}); db.execute('BEGIN EXCLUSIVE'); print('held')"
    holder = processes.start(sys.executable, "-uc", script + "; time.sleep(1000)")
    assert wait_for(holder.output) == "held"
    with Cache(CACHE) as cache, pytest.raises(SweepError, match="another sweep is writing"):
        cache.remove_stale()
    assert counts(sweep()) == (4, 4)
    holder.kill()
    holder.wait()
    assert counts(sweep()) == (0, 8)


def test_a_lock_that_is_taken_during_a_sweep(monkeypatch):
    monkeypatch.setattr("sweeper.execution.cache._LOCK_SECONDS", 0.05)
    with Cache(CACHE) as cache, closing(sqlite3.connect(CACHE)) as other:
        cache.store(rows([1]))
        other.execute("BEGIN EXCLUSIVE")
        cache.store(rows([2]))
    assert cached([1, 2]) == rows([1, 2])


KILLED_IN_A_COMMIT = """
import os, sqlite3
db = sqlite3.connect("outputs/cache.sqlite")
db.execute("PRAGMA cache_size = 1")
db.execute("UPDATE series SET cells = zeroblob(3000)")
os._exit(9)
"""


@needs_program("gcc")
def test_a_commit_that_a_kill_cut_short_is_neither_read_nor_touched_without_the_lock(without_locks):
    store(range(100))
    subprocess.run([sys.executable, "-c", KILLED_IN_A_COMMIT])
    before = {path: path.read_bytes() for path in CACHE.parent.iterdir()}
    assert len(before) == 2
    checked = collsweep("cache", env=without_locks(ENOLCK))
    assert "cells 100 stale" in " ".join(checked.stdout.split()), checked.stderr
    assert {path: path.read_bytes() for path in CACHE.parent.iterdir()} == before


@pytest.mark.usefixtures("no_locks_here")
def test_a_side_file_that_was_cut_anywhere_gives_only_whole_rows():
    store([1, 2])
    [file] = SIDE_FILES.iterdir()
    content = file.read_bytes()
    for end in range(content.rindex(b"\n"), len(content), 7):
        file.write_bytes(content[:end])
        store([3])
        assert cached([1, 2, 3]) == rows([1, 3])


@pytest.mark.usefixtures("no_locks_here")
def test_old_side_files_are_merged(monkeypatch):
    for number in range(40):
        monkeypatch.setattr("sweeper.execution.lockless._PROCESS", str(number))
        store([number])
    for file in SIDE_FILES.iterdir():
        os.utime(file, (0, 0))
    assert main(["cache"]) == 0
    assert len(list(SIDE_FILES.iterdir())) == 1
    assert cached(range(40)) == rows(range(40))
