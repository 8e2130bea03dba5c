import json
from pathlib import Path

import pytest

import simcore
from simcore.errors import InputError
from simcore.network import with_settings
from simcore.status import Status
from sweeper.cli import main
from sweeper.experiment.platforms import resolve_platform
from tests.needs import DATA
from tests.simcore.traces.programs import RandomProgram
from tests.sweeper.helpers import counts, reasons, sweep, write_experiment

APP = RandomProgram(5, 6, 25).text() + "".join(f"{rank} alltoall 1e4 1e4\n" for rank in range(6))


@pytest.fixture(autouse=True)
def trace(workdir):
    Path("app.txt").write_text(APP)


def test_each_cell_is_its_replay_and_shares_the_file_with_the_collectives():
    selectors = ["openmpi.default", "mpich.default"]
    workloads = [{"trace": "./app.txt", "selectors": selectors, "ranks_per_node": 2}]
    bandwidths = ["10Gbps", "400Gbps"]
    tree = sweep(
        platforms=["fat-tree", "torus"], settings={"bandwidth": bandwidths}, workloads=workloads, accuracy="exact"
    )
    assert set(tree.children) == {"allreduce", "workloads"}
    times = tree["workloads"]["time"].sel(workload="app")
    hosts = [f"n{rank // 2}" for rank in range(6)]
    for name in ("fat-tree", "torus"):
        for at, bandwidth in enumerate(bandwidths):
            platform = with_settings(resolve_platform(name), {"bandwidth": bandwidth})
            for selector in selectors:
                swept = times.sel(platform=name, selector=selector).isel(bandwidth=at).item()
                assert swept == pytest.approx(simcore.replay(platform, "app.txt", hosts, selector).seconds, rel=1e-9)


def test_the_cache_goes_by_what_a_trace_does_and_where():
    def run(**workload):
        return counts(sweep(collectives=[], workloads=[{"trace": "./app.txt", **workload}]))

    assert run() == (1, 0)
    Path("app.txt").write_text("# the same\n" + APP.replace(" ", "\t"))
    assert run(selectors=["simgrid.default", "simgrid.ring"]) == (1, 1)
    Path("hosts").write_text("n0\nn64\n")
    assert run(hostfile="./hosts") == (1, 0)
    Path("app.txt").write_text(APP + "0 sleep 1\n")
    assert run() == (1, 0)


def test_a_refusal_or_a_deadlock_is_one_cells_status(capsys):
    Path("stuck.txt").write_text("0 recv 1 0 8\n1 recv 0 0 8\n")
    workloads = [{"trace": "./app.txt", "selectors": ["simgrid.default", "simgrid.pair"]}, "./stuck.txt"]
    group = sweep(collectives=[], workloads=workloads)["workloads"]
    assert group["time"].sel(workload="app", selector="simgrid.default").item() > 0
    refusal, deadlock = sorted(reason for reason in reasons(group) if ".txt" in reason)
    assert "simgrid.pair needs a power-of-two" in refusal
    assert "stuck.txt, line 2" in deadlock
    assert main(["run", str(write_experiment(collectives=[], workloads=workloads))]) == 1
    text = " ".join("".join(capsys.readouterr()).split())
    assert "rank 1 at stuck.txt, line 2: waits for its receive" in text
    assert "simgrid.pair not applicable" in text
    assert "simgrid.default invalid" in text


def test_a_result_of_only_traces_gives_a_table_for_each(capsys):
    Path("few.txt").write_text("".join(f"{rank} bcast 1e5\n" for rank in range(3)))
    Path("quiet.txt").write_text("0 compute 1\n")
    sweep(collectives=[], workloads=[{"trace": "few.txt", "selectors": "mpich.default"}, "quiet.txt", "app.txt"])
    assert main(["select", "outputs/small", "--format", "json"]) == 0
    tables = json.loads(capsys.readouterr().out)["tables"]
    found = {(table["derived"]["for"]["workload"], table["library"]) for table in tables}
    assert found == {("few", "mpich"), ("app", "simgrid")}


def test_a_table_and_a_users_algorithm_are_selectors():
    Path("table.yaml").write_text("collectives:\n  alltoall:\n    - {algorithm: simgrid.ring}\n")
    Path("mine.py").write_text("def slow(comm, call):\n    comm.sleep(1.0)\n")
    function = {"file": "./mine.py", "function": "slow", "collective": "alltoall"}
    Path("app.txt").write_text("".join(f"{rank} alltoall 1e4 1e4\n" for rank in range(6)))
    workloads = [{"trace": "./app.txt", "selectors": ["simgrid.ring", "./table.yaml", function]}]
    times = sweep(collectives=[], workloads=workloads)["workloads"]["time"].squeeze()
    assert times.sel(selector="table.table") == times.sel(selector="simgrid.ring")
    assert times.sel(selector="user.slow") == 1


@pytest.mark.parametrize(("reduced", "status"), [("call.nbytes", Status.DONE), ("0", Status.INVALID)])
def test_a_users_algorithm_must_be_valid_in_a_replay_too(reduced, status):
    swap = "comm.sendrecv(comm.rank ^ 1, call.nbytes, comm.rank ^ 1)"
    Path("mine.py").write_text(f"def swap(comm, call):\n    {swap}\n    comm.reduce({reduced})\n")
    Path("app.txt").write_text("".join(f"{rank} allreduce 1e4 0\n" for rank in range(2)))
    selector = {"file": "./mine.py", "function": "swap", "collective": "allreduce"}
    replays = sweep(collectives=[], workloads=[{"trace": "./app.txt", "selectors": [selector]}])["workloads"]
    assert replays["status"].item() == status


@pytest.mark.parametrize(
    ("workloads", "message"),
    [
        (["./missing.txt"], "cannot read the trace"),
        ([{"selectors": "openmpi.default"}], "names no trace"),
        ([{"trace": "./app.txt", "selector": "openmpi.default"}], "selectors"),
        (["./app.txt", "./app.txt"], "both called app"),
        ([{"trace": "./app.txt", "hostfile": "./hosts", "ranks_per_node": 2}], "keep one"),
        ([{"trace": "./app.txt", "selectors": "openmpi.rign"}], "did you mean 'openmpi.ring'"),
        (["./bad.txt"], r"bad\.txt, line 2: unknown action 'sned'"),
        ([{"trace": "./wide.txt", "ranks_per_node": 1}], "need 2,000 nodes"),
    ],
)
def test_mistakes(workloads, message):
    Path("bad.txt").write_text("0 init\n0 sned 0 0 8\n")
    Path("wide.txt").write_text("1999 init\n")
    with pytest.raises(InputError, match=message):
        sweep(collectives=[], workloads=workloads)


def test_the_dialect_settles_an_ambiguous_workload():
    trace = DATA / "traces" / "old-trace-no-waits.txt"
    with pytest.raises(InputError, match=r"ambiguous.*the key `dialect`"):
        sweep(collectives=[], workloads=[str(trace)])
    workloads = [{"trace": str(trace), "name": name, "dialect": name} for name in ("current", "3.20-3.28")]
    times = sweep(collectives=[], platforms="crossbar", workloads=workloads, accuracy="exact")["workloads"]["time"]
    for name in ("current", "3.20-3.28"):
        alone = simcore.replay(resolve_platform("crossbar"), simcore.traces.read_trace(trace, name))
        assert times.sel(workload=name).item() == pytest.approx(alone.seconds, rel=1e-9)
    assert main(["reproduce", "outputs/small", "cluster=serial"]) == 0
