"""Profiles as files, as workloads and as what a table is for."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import simcore
import sweeper
from simcore.errors import InputError
from simcore.network import with_settings
from sweeper.inputs.profile import parse_profile
from sweeper.libraries.policy import Policy
from sweeper.selection.curves import Job
from sweeper.selection.derive import derive
from tests.sweeper.helpers import sweep
from tests.sweeper.libraries.helpers import command, curves, picks

pytestmark = pytest.mark.usefixtures("workdir")
HEADER = "collective,ranks,nodes,size,calls,seconds"
GRID = [
    "allreduce,16,4,1000000,100,0.3",
    "bcast,4,4,65536,2000,0.1",
    "bcast,4,1,65536,10,0.001",
    "ibcast,16,4,8,5,0.099",
]
PROMISES = {"commutative": True, "uniform_types": True}


def write(rows=GRID, name="calls.csv", **columns):
    Path(name).write_text(
        "\n".join([",".join([HEADER, *columns]), *(",".join([row, *map(str, columns.values())]) for row in rows)])
    )
    return name


def seconds(collective, algorithm, nodes, per_node, size, ranks=None, platform=None):
    platform = platform or sweeper.resolve_platform("fat-tree")
    hosts = np.repeat(platform.hosts[:nodes], per_node)[:ranks].tolist()
    return simcore.simulate(platform, collective, algorithm, hosts, [size]).item()


def time_of(file, selector="openmpi.default"):
    workloads = [{"profile": file, "selectors": selector}]
    return sweep(collectives=[], workloads=workloads, accuracy="exact")["workloads"]["time"].item()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffOur run\r\n\r\nSeconds;Calls;Size;Nodes;Ranks;Collective;Note\r\n"
        "0,5;1.000;4KiB;2;8;MPI_Reduce_scatter;x\r\n;;;;;;\r\n",
        f"# typed\n{HEADER}\nreduce-scatter, 8, 2, 4096, 400, 200ms\n# more\nREDUCE_SCATTER,8,2,4k,6e2,0.3\n",
    ],
)
def test_a_profile_as_people_save_it(text):
    clean = parse_profile(f"{HEADER}\nreduce_scatter,8,2,4096,1000,0.5".encode(), "clean")
    assert parse_profile(text.encode(), "typed").rows == clean.rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no CSV"),
        ("collective,ranks,size,calls,seconds\nbcast,4,8,1,1", "lacks nodes"),
        (f"{HEADER}\nbcats,4,2,8,1,1", "line 2: collective: .*did you mean 'bcast'"),
        (f"{HEADER}\nbcast,2,4,8,1,1", "2 ranks cannot lie on 4 nodes"),
        (f"{HEADER}\nbcast,4,2,,1,1", "size is empty"),
        (f"{HEADER}\nbcast,4,2,8,-1,1", "calls: .*negative"),
        (f"{HEADER}\nbcast,99999999,2,8,1,1", "past the limit"),
        (f"{HEADER},job_ranks\nbcast,4,2,8,1,1,2", "correct job_ranks"),
        (f"{HEADER},run_seconds\nbcast,4,2,8,1,1,5\nbcast,4,2,16,1,1,6", "a profile is of one run"),
        (f"{HEADER},commutative\nbcast,4,2,8,1,1,maybe", "commutative: unknown answer"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(InputError, match=f"^calls.csv: .*{message}"):
        parse_profile(text.encode(), "calls.csv")


def test_a_workloads_time_is_that_of_its_calls_on_their_communicators():
    rows = [*GRID, "allgather,7,3,96,4,0.1", "barrier,1,1,,9,0"]
    calls = [
        (100, "allreduce", 4, 4, 1000000),
        (2000, "bcast", 4, 1, 65536),
        (10, "bcast", 1, 4, 65536),
        (4, "allgather", 3, 3, 96, 7),
    ]
    expected = sum(count * seconds(name, "openmpi.default", *call) for count, name, *call in calls)
    assert time_of(write(rows)) == pytest.approx(expected)
    Path("calls.csv").unlink()
    assert sweeper.reproduce("outputs/small", ["cluster=serial"])


def test_columns_of_a_grid_share_the_network_and_a_few_callers_count_less():
    row, job = ["alltoall,4,4,1MiB,8,1"], {"job_ranks": 16, "job_nodes": 4}
    shared = with_settings(sweeper.resolve_platform("fat-tree"), {"protocol.bandwidth_factor": 0.95 / 4})
    call = "alltoall", "openmpi.default", 4, 1, 1 << 20
    assert time_of(write(row, callers=16, **job)) == pytest.approx(8 * seconds(*call, platform=shared))
    assert time_of(write(row, callers=4, **job)) == pytest.approx(2 * seconds(*call))


def test_the_calls_that_share_a_rule_are_weighted_and_none_may_lose():
    def pick(row_calls, column_calls):
        row = curves(sizes=[1024], default=10, rabenseifner=5, recursive_doubling=9, basic_linear=11)
        column = curves(sizes=[1024], default=10, rabenseifner=9, recursive_doubling=5, basic_linear=1)
        weighted = [
            replace(one, job=Job(4, 1, np.array([calls]), 1))
            for one, calls in ((row, row_calls), (column, column_calls))
        ]
        selection = derive(weighted, "openmpi", Policy(version=(4, 1)))
        return *picks(selection.table, sizes=[1024]), selection.score().gain

    assert pick(3, 1) == ("rabenseifner", pytest.approx(40 / 24))
    assert pick(1, 3) == ("recursive_doubling", pytest.approx(40 / 24))
    assert pick(0, 1) == ("recursive_doubling", pytest.approx(2))


@pytest.mark.parametrize(("library", "release"), [("openmpi", "4.1"), ("openmpi", "5.0"), ("mpich", "4.0")])
def test_the_table_covers_the_calls_and_their_neighbours_and_slows_none(library, release):
    selected = sweeper.select(sweep(), profile=write(), library=library, library_version=release, **PROMISES)
    table = selected.selections[0].table
    assert {(name, rule.ranks) for name, rules in table.rules.items() for rule in rules} <= {
        ("allreduce", (16, 16)),
        ("bcast", (4, 4)),
    }
    ruled = [selected.lookup("allreduce", 16, size) != table.default for size in (8, 600_000, 1_000_000, 1_900_000)]
    assert ruled == [False, *[release != "4.1"] * 3]  # Open MPI 4.1 already picks the best.
    selected.export("table.json", "json")
    Path("plain.json").write_text(json.dumps(json.loads(Path("table.json").read_text()) | {"collectives": {}}))
    layouts = [{"collectives": "allreduce", "nodes": 4, "ranks_per_node": 4}]
    layouts += [{"collectives": "bcast", "nodes": nodes, "ranks_per_node": 4 // nodes} for nodes in (1, 2, 4)]
    sizes = [20_000, 40_000, 65_536, 100_000, 300_000, 700_000, 1_000_000, 2_000_000]
    tree = sweep(name="check", algorithms=["./table.json", "./plain.json"], grids=layouts, sizes=sizes)
    for group in tree.children.values():
        tuned, plain = (group["time"].sel(algorithm=f"table.{name}") for name in ("table", "plain"))
        assert 0 < (tuned / plain).max() <= 1.05


def test_only_an_audited_table_heeds_layouts_that_the_run_did_not_have():
    tree, keywords = sweep(), {"library": "openmpi", "library_version": "4.1", "uniform_types": True}
    write(GRID[1:2], job_ranks=16, job_nodes=4)
    audited, free = (sweeper.select(tree, profile="calls.csv", audit=audit, **keywords) for audit in (True, False))
    assert audited.lookup("bcast", 4, 65536) == "openmpi.default" != free.lookup("bcast", 4, 65536)
    assert "must slow none" in " ".join(str(audited).split())


def test_the_gain_is_a_share_of_the_run():
    sweep()
    write(GRID[:1], run_seconds=2)
    line = "select outputs/small --profile calls.csv --library openmpi --library-version 5.0 --commutative"
    command(f"{line} --format json --out table.json")
    document = json.loads(Path("table.json").read_text())
    label = sweeper.select("table.json").lookup("allreduce", 16, 1000000)
    plain, tuned = (seconds("allreduce", name, 4, 4, 1000000) for name in ("openmpi.han", label))
    (replay,) = document["derived"]["replays"]
    assert tuned < 0.9 * plain
    assert replay["share_saved"] == pytest.approx(0.3 * (1 - tuned / plain) / 2, rel=0.02)
    assert replay["least_share_saved"] == pytest.approx(100 * (plain - tuned) / 2, rel=0.02)
    assert f"save {replay['least_share_saved']:.1%} to {replay['share_saved']:.1%} of the run" in command(line).said


def test_the_saving_is_over_the_release_that_was_recorded():
    tree = sweep()
    for release, plain in (("4.1.4", "openmpi.default"), ("5.0.8", "openmpi.han")):
        table = sweeper.select(tree, profile=write(GRID[:1], library=f"openmpi {release}"), audit=False)
        (call,) = table.selections[0].replays[0].calls
        expected = [100 * seconds("allreduce", name, 4, 4, 1000000) for name in (plain, call.label)]
        assert call.label != "openmpi.default"
        assert [call.default_seconds, call.seconds] == pytest.approx(expected, rel=0.02)


def test_the_launch_line_is_for_the_whole_job():
    tree, column = sweep(), ["allreduce,8,8,1MiB,100,0.3", "bcast,8,8,1MiB,100,0.3"]

    def line(file, **keywords):
        return (
            sweeper.select(tree, profile=file, format="openmpi", audit=False, **PROMISES, **keywords).export().command
        )

    assert "ppr:4:node --rank-by node" in line(write(column, job_ranks=32, job_nodes=8, placement="cyclic"))
    with pytest.raises(InputError, match="has 4 ranks a node"):
        line("calls.csv", ranks_per_node=8)
    assert "ppr:2:node --mca" in line(write(column), ranks_per_node=2)


def test_a_promise_that_the_run_broke_is_refused_and_not_offered():
    sweep(collectives=[], workloads=write(commutative="no", uniform_types="yes"))
    said = command("select outputs/small --no-audit").said
    assert "--commutative did not hold" in said
    assert "--uniform-types held" in said
    assert "--commutative would" not in said
    assert "broke the promise --commutative, in allreduce" in command("select outputs/small --commutative", 2).said


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (GRID[3:], "", "no blocking collective"),
        (["bcast,2000,2000,8,1,1"], "", "2,000 nodes, more than the 1,024 hosts"),
        (GRID, "--workload calls", "keep one"),
        (GRID, "--no-audit --format csv --out calls.csv", "is an input"),
        (GRID, "--library openmpi --no-audit --format site --out site", "for one application"),
    ],
)
def test_what_select_refuses(rows, options, message):
    sweep()
    assert message in command(f"select outputs/small --profile {write(rows)} {options}", 2).said


def test_two_profiles_give_the_real_gain():
    write(["allreduce,8,2,8,100,3", "bcast,8,2,8,10,1", "scan,8,2,8,1,5"], "before.csv", run_seconds=12)
    write(["allreduce,8,2,8,200,2", "bcast,8,2,8,10,1"], "after.csv", run_seconds=8)
    change = sweeper.diff("before.csv", "after.csv")
    assert (change.gain, change.run_gain, len(change.causes)) == (2, 1.5, 2)
    assert "allreduce 8 2 8B 3s 1s 3.00x" in command("diff before.csv after.csv").said
    assert json.loads(command("diff before.csv after.csv --format json").out)["run_gain"] == 1.5
    sweep()
    assert "two files of one kind" in command("diff before.csv outputs/small", 2).said


def test_tuning_from_a_recording_needs_the_users_word():
    for rank in range(4):
        Path(f"{rank}.txt").write_text(f"{rank} init\n{rank} alltoall 100 100 0 0\n{rank} finalize\n")
    Path("app.index").write_text("".join(f"{rank}.txt\n" for rank in range(4)))
    assert "taken to be on all ranks" in command("replay app.index").said
    sweep(collectives=[], workloads="app.index", platforms=["fat-tree", "torus"])
    for line in ("replay app.index --tune openmpi", "select outputs/small --library openmpi"):
        assert "has lost its communicators" in command(line, 2).said
        assert "Table for Open MPI" in command(f"{line} --all-ranks").said
    assert "No table is made" in command("compare outputs/small").said
    assert "No table is made" not in command("compare outputs/small --all-ranks").said
    assert len(sweeper.select(sweep(collectives=[], workloads={"trace": "app.index", "all_ranks": True}))) == 1
