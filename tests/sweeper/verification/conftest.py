import pytest

from tests.sweeper.verification.releases import load


@pytest.fixture
def library(request, monkeypatch, tmp_path_factory):
    return load(request.param, monkeypatch, tmp_path_factory.mktemp("bin"))
