import signal
from contextlib import closing

import pytest

from sweeper.inputs.measurements.benchmark_tables import Launch
from sweeper.inputs.measurements.files import read_files

pytest.register_assert_rewrite("tests.sweeper.helpers", "tests.sweeper.processes")
from tests.sweeper.processes import Processes, WatchedSweep  # noqa: E402


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """An empty working folder, so that `outputs/` and its cache belong to one test."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes as a file of measurements."""

    def read(content, name="measured.txt", **launch):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_files([path], launch=Launch(**launch))

    return read


@pytest.fixture
def ctrl_c():
    """A shell's background job ignores SIGINT, and so would every process that it starts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def processes(tmp_path_factory, ctrl_c):
    with closing(Processes(tmp_path_factory.mktemp("processes"))) as started:
        yield started


@pytest.fixture
def watched(workdir, processes):
    yield WatchedSweep(processes)
    (workdir / "hold").unlink(missing_ok=True)
