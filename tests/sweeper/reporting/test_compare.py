"""Rankings of designs, and plots along any dimension."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import gmean

import simcore
import sweeper
from simcore.errors import InputError
from sweeper.experiment.files import group_options
from sweeper.reporting.text.comparison import Comparison
from sweeper.selection.comparison import Design, Ranking
from tests.sweeper.helpers import sweep
from tests.sweeper.libraries.helpers import command

pytestmark = pytest.mark.usefixtures("workdir")
DESIGNS = {"platforms": ["fat-tree", "torus"], "settings": {"latency": ["2us", "300ns"]}, "algorithms": "openmpi.*"}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("designs")
    (folder / "calls.csv").write_text("collective,ranks,nodes,size,calls,seconds\nallreduce,12,6,1MiB,10,0.1\n")
    (folder / "app.txt").write_text("".join(f"{rank} bcast 100000 0 0\n" for rank in range(6)))
    workloads = [folder / "calls.csv", {"trace": folder / "app.txt", "selectors": "openmpi.default"}]
    keys = {
        "collectives": "allreduce",
        "nodes": [4, 6],
        "sizes": [8, "1MiB"],
        "workloads": workloads,
        "cluster": "serial",
    }
    return sweeper.run(DESIGNS | keys, out=folder / "out", cache=None)


def test_each_design_has_its_own_table_and_its_plain_run(result):
    frame = sweeper.compare(result, commutative=True).to_dataframe()
    assert frame.groupby("workload", sort=False).size().to_dict() == {"calls": 4, "app": 4, "swept calls": 4}
    for workload, rows in frame.groupby("workload"):
        assert rows["rank"].tolist() == rows["seconds"].rank(method="min").tolist() == sorted(rows["rank"])
        assert rows["default_rank"].tolist() == rows["default_seconds"].rank(method="min").tolist()
        for row in rows.itertuples():
            place = {"platform": row.platform, "latency": row.latency}
            named = {} if workload == "swept calls" else {"workload": workload}
            (table,) = sweeper.select(result, where=place, commutative=True, audit=False, **named).selections
            if named:
                plain = result["workloads"]["time"].sel(place | named).max().item()
                assert row.seconds == pytest.approx(min(table.replays[0].seconds, plain))
            else:
                plain = gmean(result["allreduce"]["time"].sel(place | {"algorithm": "openmpi.default"}), axis=None)
                assert row.gain == pytest.approx(table.score().gain)
            assert row.default_seconds == pytest.approx(plain)
    assert frame["gain"].max() > 1.1


def test_the_command_prints_units_and_keeps_to_what_is_asked(result):
    folder = Path(result.encoding["source"]).parent
    said = command(f"compare {folder} --workload calls").said
    assert "300 ns" in said
    assert "e-07" not in said + command(f"select {folder} --no-audit").said
    assert "swept calls" not in said
    frame = pd.read_csv(io.StringIO(command(f"compare {folder} --where latency=300ns --format csv").out))
    assert (len(frame), set(frame["latency"])) == (6, {3e-7})
    assert "choose from 2 us, 300 ns" in command(f"compare {folder} --where latency=1us", 2).said


def test_the_text_says_how_the_ranking_moves():
    times = {("a", 1e-7): (4, 1), ("b", 1e-7): (3, 2), ("a", 1e-6): (9, 8), ("b", 1e-6): (7, 6)}
    designs = [
        Design({"platform": name, "latency": latency, "taper": taper}, plain * taper, tuned * taper)
        for (name, latency), (plain, tuned) in times.items()
        for taper in (1, 4)
    ]
    said = " ".join(str(Comparison([Ranking("app", "mpich", "its end time", designs)])).split())
    assert "100 ns tuned 2 s (1) 4 s (2) default 8 s (2) 6 s (1)" in said
    assert "Tuned, the best changes with the latency: a at 100 ns; b at 1 us." in said
    assert "In a plain run, the order is the same at each latency." in said


def test_designs_are_compared_on_the_calls_that_all_have():
    tree = sweep(**DESIGNS, exclude=[{"platform": "torus", "size": "64KiB"}])
    (ranking,) = sweeper.compare(tree).rankings
    small = tree["allreduce"]["time"].sel(algorithm="openmpi.default", size=8)
    assert [design.default_seconds for design in ranking.designs] == pytest.approx(
        [gmean(small.sel(design.place), axis=None) for design in ranking.designs]
    )
    assert "Left out: 2 calls" in ranking.notes[0]


def test_a_sweep_prints_one_table_for_each_workload(result):
    said = command(f"run {Path(result.encoding['source']).with_name('config.yaml')} --out again").said
    assert (said.count("Workload "), said.count("torus 300 ns")) == (2, 2)
    assert "collsweep compare again" in said


def drawn(figure):
    (axes,) = figure.axes
    lines = {line.get_label(): list(line.get_ydata()) for line in axes.lines}
    return [label.get_text() for label in axes.get_xticklabels()], lines


def test_any_dimension_can_be_the_axis_or_the_lines(result):
    times = result["allreduce"]["time"].where(result["allreduce"]["status"] == 1).squeeze("ranks_per_node")
    ticks, lines = drawn(sweeper.plot(result["allreduce"], x="latency", lines="platform"))
    fastest = times.sel(nodes=6, size=1 << 20).min("algorithm").sortby("latency")
    assert (ticks, lines) == (
        ["300 ns", "2 us"],
        {name: list(fastest.sel(platform=name)) for name in DESIGNS["platforms"]},
    )

    cell = {"algorithm": "openmpi.ring", "nodes": 4, "size": 8}
    ticks, lines = drawn(sweeper.plot(result["allreduce"], x="platform", lines="latency", **cell))
    assert (ticks, lines["latency 300 ns"]) == (DESIGNS["platforms"], list(times.sel(cell | {"latency": 3e-7})))

    _, lines = drawn(sweeper.plot(result["allreduce"], x="latency", platform="torus"))
    assert np.fmin.reduce(list(lines.values())) == pytest.approx(fastest.sel(platform="torus").values)
    assert set(drawn(sweeper.plot(result["workloads"], x="latency", lines="workload", platform="torus"))[1]) == {
        "calls",
        "app",
    }
    files = sweeper.save_plots(result, "figures", collective="allreduce", x="nodes", lines="platform", format="svg")
    assert [file.stem.split("-", 3)[3] for file in files] == [
        f"ranks_per_node=1-size=1MiB-latency={text}" for text in ("2us", "300ns")
    ]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"x": "latncy"}, "did you mean 'latency'"),
        ({"x": "nodes", "lines": "nodes"}, "both nodes"),
        ({"x": "nodes", "kind": "decision"}, "drop `kind=`"),
        ({"x": "nodes", "lines": "platform"}, "latency 2 us and 300 ns; pick one, as with latency='2us'"),
    ],
)
def test_a_plot_that_cannot_be_is_named(result, keywords, message):
    with pytest.raises(InputError, match=message):
        sweeper.plot(result["allreduce"], **keywords)


@pytest.mark.parametrize("preset", group_options("platform"))
def test_the_presets_differ_only_in_their_networks(preset):
    ours, first = map(sweeper.resolve_platform, (preset, "fat-tree"))
    assert (ours.cores[0], ours.speed[0], ours.nodes.spec.memory_bandwidth) == (
        first.cores[0],
        first.speed[0],
        first.nodes.spec.memory_bandwidth,
    )
    assert ours.protocol == first.protocol or preset == "ethernet"
    within = [
        simcore.simulate(one, "allreduce", "openmpi.rabenseifner", one.hosts[:1] * 8, [64, 1 << 15, 1 << 22])
        for one in (ours, first)
    ]
    assert within[0] == pytest.approx(within[1], rel=0.1)  # TCP's acknowledgements and copies leave a trace.


def test_an_excluded_design_is_not_ranked():
    Path("app.txt").write_text("".join(f"{rank} bcast 1000 0 0\n" for rank in range(4)))
    tree = sweep(**DESIGNS, collectives=[], workloads="app.txt", exclude=[{"platform": "torus", "latency": "2us"}])
    assert len(sweeper.compare(tree).to_dataframe()) == 3


def test_comparing_runs_no_code_of_a_result():
    Path("app.txt").write_text("".join(f"{rank} bcast 1000 0 0\n" for rank in range(4)))
    Path("mine.py").write_text(
        "open('ran', 'w').close()\n"
        "def chain(comm, call):\n    comm.recv(comm.rank - 1)\n    comm.send(comm.rank + 1, call.nbytes)\n"
    )
    selectors = [{"file": "./mine.py", "function": "chain", "collective": "bcast"}, "mpich.default"]
    sweep(**DESIGNS, collectives=[], workloads={"trace": "app.txt", "selectors": selectors})
    Path("ran").unlink()
    assert "app under MPICH" in command("compare outputs/small").said
    assert "app under MPICH" in sweeper.report("outputs/small").read_text()
    assert not Path("ran").exists()
