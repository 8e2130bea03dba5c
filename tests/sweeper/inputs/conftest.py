import pytest

from sweeper.inputs.measurements.benchmark_tables import Launch
from sweeper.inputs.measurements.files import read_file


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes as a file of measurements."""

    def read(content, name="measured.txt", **launch):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(path, Launch(**launch))

    return read
