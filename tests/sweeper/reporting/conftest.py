import pytest

from sweeper.results.reader import read_result
from tests.sweeper.reporting.results import sweep_awkward


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    return read_result(sweep_awkward(tmp_path_factory.mktemp("awkward")))
