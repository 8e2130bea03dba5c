import hashlib
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
import yaml

import sweeper
from simcore.errors import InputError
from sweeper.execution.fingerprint import core_fingerprint
from sweeper.results.reader import read_result
from tests.needs import DATA
from tests.sweeper.helpers import SMALL, sweep

pytestmark = pytest.mark.usefixtures("workdir")

TIMINGS = Path("outputs/small/timings.nc")


@pytest.mark.parametrize(
    ("override", "loss"),
    [
        ("name=other", "its name is 'small'"),
        ("accuracy=exact", "its accuracy is 'fast'"),
        ("nodes=4", "its allreduce has nodes 6"),
        ("platforms=torus", "has platform fat-tree"),
        ("element_bytes=4", "has element_bytes 8"),
        ("settings.latency=9us", "each platform's own latency"),
        ("exclude=[{nodes:6}]", "4 cells of allreduce"),
    ],
)
def test_another_experiment_is_replaced_only_by_force(override, loss):
    sweeper.run(SMALL)
    before = TIMINGS.read_bytes()
    with pytest.raises(InputError, match=f"holds another experiment: .*{loss}.*`force=True`"):
        sweeper.run(SMALL, [override], TIMINGS.parent)
    assert TIMINGS.read_bytes() == before
    sweeper.run(SMALL, [override], TIMINGS.parent, force=True)
    assert TIMINGS.read_bytes() != before


def test_a_wider_experiment_replaces_its_earlier_self():
    sweeper.run(SMALL, ["exclude=[{nodes:6}]"])
    wider = sweeper.run(SMALL, ["element_bytes=[4,8]", "settings.latency=[null,9us]", "sizes=[8,1k,64k]"])
    assert wider.attrs["cells_reused"] == 4


def test_files_that_are_not_ours_are_left_alone():
    TIMINGS.parent.mkdir(parents=True)
    for path, message in ((TIMINGS, "cannot read"), (TIMINGS.with_name("config.yaml"), "not written by collsweep")):
        path.write_text("mine")
        with pytest.raises(InputError, match=message):
            sweeper.run(SMALL)
        assert path.read_text() == "mine"
    with pytest.raises(InputError, match="no writable folder"):
        sweeper.run(SMALL, out=TIMINGS / "below")


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_damaged_result_is_one_error():
    sweep()
    content = bytearray(TIMINGS.read_bytes())
    content[content.index(b"OHDR") + 20] ^= 0xFF  # In the root group's header.
    TIMINGS.write_bytes(content)
    with pytest.raises(InputError, match=r"cannot read .* as a result"):
        read_result(TIMINGS)


def test_a_result_from_a_newer_version_is_refused():
    sweep()
    with h5py.File(TIMINGS, "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(InputError, match=r"format version 2.*upgrade"):
        read_result(TIMINGS)


def test_a_result_records_how_it_was_made():
    shutil.copy(DATA / "platforms/torus.xml", "ours.xml")
    Path("mine.py").write_text("def naïve(comm, call):\n    pass\n", encoding="utf-8")
    Path("app.txt").write_text("0 barrier\n1 barrier\n")
    algorithm = {"file": "mine.py", "function": "naïve", "collective": "allreduce"}
    sweep(platforms=["ours.xml", "fat-tree"], algorithms=[algorithm], placement="random:5", workloads=["app.txt"])
    with xr.open_datatree(TIMINGS) as tree:
        attrs = tree.attrs
        assert tree["allreduce"].attrs["collective"] == "allreduce"
    files = json.loads(attrs["files"])
    assert (attrs["format_version"], attrs["core_fingerprint"], attrs["seeds"]) == (1, core_fingerprint(), "[5]")
    assert yaml.safe_load(attrs["config"])["nodes"] == [4, 6]
    assert all(files[name] == Path(name).read_text(encoding="utf-8") for name in ("ours.xml", "mine.py"))
    assert "topology: fat-tree" in files["fat-tree"]
    assert json.loads(attrs["traces"])["app"]["sha256"] == hashlib.sha256(Path("app.txt").read_bytes()).hexdigest()
    assert json.loads(attrs["versions"])["numpy"] == np.__version__
    assert str(Path.cwd()).encode() not in TIMINGS.read_bytes()
