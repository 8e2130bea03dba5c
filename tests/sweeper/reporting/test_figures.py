"""Figures and CSV, from Python and from the command line."""

import csv
import io
import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.colors import to_hex

import sweeper
from simcore import InputError
from simcore.status import Status
from sweeper.cli import main
from sweeper.libraries.policy import Policy
from sweeper.reporting.figures import rendered
from sweeper.reporting.page import content_of
from sweeper.reporting.records import csv_text, timings_frame
from tests.sweeper.reporting.results import PLATFORM, TABLE, WORKLOAD, made_up

pytestmark = pytest.mark.usefixtures("workdir")
HERE = {"platform": "fat-tree", "ranks_per_node": 2}
ONE = ["--collective", "allreduce", "--library", "openmpi", "--platform", "fat-tree", "--ranks-per-node", "1"]


def lines(figure):
    return {line.get_label(): line for line in figure.axes[0].lines}


def svg_texts(figure):
    return [text.text for text in ElementTree.fromstring(rendered(figure, "svg")).findall(".//{*}text")]


def test_curves_hold_the_results_times(awkward):
    group = awkward.tree["alltoall"]
    times = group["time"].sel(HERE).sel(algorithm="openmpi.pairwise")
    expected = [
        ("time", {"nodes": 4}, times.sel(nodes=4)),
        ("bandwidth", {}, times["size"] * 12 / times.sel(nodes=6)),
        ("scaling", {"size": "4KiB"}, times.sel(size=4096)),
    ]
    for kind, where, values in expected:
        drawn = lines(sweeper.plot(group, kind, **HERE, **where))["openmpi.pairwise"]
        np.testing.assert_allclose(drawn.get_ydata(), values)


def test_units_are_typeset():
    group = made_up({"user.a": [[1e-5, 1e-2]]}, sizes=[1000, 10**9])
    assert {"10 \N{MICRO SIGN}s", "1 ms"} <= set(svg_texts(sweeper.plot(group, "time")))
    assert {"100 MB/s", "10 GB/s"} <= set(svg_texts(sweeper.plot(group, "bandwidth")))


def test_maps_put_each_cell_in_its_place():
    group = made_up(
        {"openmpi.default": 6, "user.aa": [[1, 4, 4]] * 2, "user.bb": [[2, 2, 5], [2, 5, 3]]}, [4, 8], [8, 16, 32]
    )
    for kind, expected in (("decision", "Aa Bb Aa Aa Aa Bb"), ("gain", "6.00 3.00 1.50 6.00 1.50 2.00")):
        texts = {text.get_position(): text.get_text() for text in sweeper.plot(group, kind).axes[0].texts}
        assert [texts[column, row] for row in range(2) for column in range(3)] == expected.split()


def test_figures_have_the_reports_colours(awkward):
    styles = content_of(awkward, Policy())["styles"]
    part = awkward.collectives["bcast"].sel(HERE).sel(root=3, nodes=4, algorithm="mpich.binomial")
    for figure in (
        sweeper.plot(awkward.tree["allreduce"], "time", **HERE),
        sweeper.plot(awkward.tree["bcast"], "scaling", root=3, **HERE),
        sweeper.plot(part, "time", colours_from=awkward.tree),
    ):
        assert lines(figure)
        for label, line in lines(figure).items():
            assert to_hex(line.get_color()).upper() == styles[label]["colour"]


def test_names_stay_text(awkward):
    texts = svg_texts(sweeper.plot(awkward.tree["alltoall"], "time", platform=PLATFORM, ranks_per_node=1))
    assert f"table.{TABLE}" in texts
    assert f"platform {PLATFORM}, ranks per node 1" in texts
    assert WORKLOAD in svg_texts(sweeper.plot(awkward.workloads, platform="fat-tree"))


@pytest.mark.parametrize("kind", ["decision", "gain", "time", "bandwidth", "scaling"])
@pytest.mark.parametrize("seconds", [Status.PENDING, 0.0, 1e-6])
@pytest.mark.filterwarnings("error")
def test_a_single_cell_draws_whatever_its_time(kind, seconds):
    figure = sweeper.plot(made_up({"openmpi.default": seconds}, sizes=[0]), kind)
    assert any(text.startswith("allreduce: ") for text in svg_texts(figure))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "pick one, as with platform='fat-tree', ranks_per_node=1"),
        (HERE | {"kind": "decison"}, "did you mean 'decision'"),
        (HERE | {"nodes": 5}, "choose from 4, 6"),
        (HERE | {"library": "simgrid"}, "unknown library"),
        ({"platfrom": "x"}, "did you mean 'platform'"),
    ],
)
def test_mistakes_name_their_fix(awkward, arguments, message):
    with pytest.raises(InputError, match=re.escape(message)):
        sweeper.plot(awkward.tree["allreduce"], **arguments)


def test_the_command_writes_each_format_reproducibly(awkward, workdir, capsys):
    formats = ["--format", "png", "--format", "svg", "--format", "pdf"]
    assert (
        main(["plot", str(awkward.folder), *ONE, "--kind", "decision", "--kind", "time", *formats, "--out", "to"]) == 0
    )
    files = capsys.readouterr().out.split()
    assert [(workdir / name).read_bytes()[:4] for name in files] == [b"\x89PNG", b"<?xm", b"%PDF"] * 2
    assert main(["plot", str(awkward.folder), *ONE, "--kind", "decision", "--out", "map.pdf"]) == 0
    assert (workdir / "map.pdf").read_bytes() == (workdir / files[2]).read_bytes()
    assert main(["plot", str(awkward.folder), *ONE, "--out", "all.png"]) == 2
    assert "holds one plot, but 5 match, for kind decision and gain" in capsys.readouterr().err


def test_file_names_are_tame(awkward, workdir):
    assert main(["plot", str(awkward.folder), "--kind", "workloads", "--format", "svg", "--out", "to"]) == 0
    assert [bool(re.fullmatch(r"[\w.=-]+", path.name)) for path in (workdir / "to").iterdir()] == [True, True]


def test_csv_has_every_cell_exactly(awkward, capsys):
    assert main(["export", str(awkward.folder)]) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert len(rows) == sum(group["time"].size for group in awkward.collectives.values())
    assert {row["platform"] for row in rows} == {"fat-tree", f"'{PLATFORM}"}
    assert {(row["collective"] == "bcast", row["root"]) for row in rows} == {(False, ""), (True, "0"), (True, "3")}
    for row in rows[::17]:
        group = awkward.collectives[row["collective"]]
        at = {dim: int(row[dim]) if row[dim].isdigit() else row[dim].removeprefix("'") for dim in group.dims}
        np.testing.assert_equal(float(row["seconds"] or "nan"), group["time"].sel(at).item())
    assert main(["export", str(awkward.folder), "--workloads"]) == 0
    assert {row["workload"] for row in csv.DictReader(io.StringIO(capsys.readouterr().out))} == {f"'{WORKLOAD}"}


def test_csv_says_why_a_cell_has_no_time():
    group = made_up({"user.a": [[1.5, Status.FAILED, Status.EXCLUDED]]}, sizes=[8, 16, 32])
    assert csv_text(timings_frame({"allreduce": group})).splitlines() == [
        "collective,platform,algorithm,nodes,ranks_per_node,size,seconds,status,reason,method",
        "allreduce,p,user.a,4,1,8,1.5,done,,events",
        "allreduce,p,user.a,4,1,16,,failed,'=<b>it broke,none",
    ]


def test_the_report_goes_into_the_result_folder(awkward, capsys):
    assert main(["report", str(awkward.folder)]) == 0
    assert capsys.readouterr().out == f"{awkward.folder / 'report.html'}\n"
    assert "plotly.js" in (awkward.folder / "report.html").read_text(encoding="utf-8")


def test_a_report_for_one_version_of_one_library(awkward, workdir, capsys):
    """Its commands must give the table that it shows, also from a renamed file."""
    shutil.copy(awkward.path, "ours.nc")
    assert main(["report", "ours.nc", "--library-version", "5.0"]) == 2
    assert "add --library openmpi" in capsys.readouterr().err
    assert main(["report", "ours.nc", "--library-version", "5.0", "--library", "OpenMPI"]) == 0
    html = (workdir / "report.html").read_text(encoding="utf-8")
    tables = json.loads(re.search(r'type="application/json">(.*?)</script>', html)[1])["tables"]
    assert {table["title"] for table in tables} == {"Open MPI 5.0"}
    assert re.match(r"collsweep select ours.nc .* --library-version 5.0 ", tables[0]["commands"][0])


@pytest.mark.parametrize("command", ["report", "export"])
def test_the_result_is_never_overwritten(awkward, command, capsys):
    before = awkward.path.read_bytes()
    assert main([command, str(awkward.folder), "--out", str(awkward.path)]) == 2
    assert "is an input" in capsys.readouterr().err
    assert awkward.path.read_bytes() == before
