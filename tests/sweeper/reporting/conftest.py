import pytest

from sweeper.results.reader import open_result
from tests.sweeper.reporting.results import sweep_awkward


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    return open_result(sweep_awkward(tmp_path_factory.mktemp("awkward")))
