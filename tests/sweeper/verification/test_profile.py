"""`collsweep profile` on real libraries, with programs whose calls are known."""

import csv
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import sweeper
from simcore.errors import InputError
from sweeper.cli import main
from sweeper.inputs.errors import SweepError
from sweeper.libraries.launching import Nodes
from sweeper.verification.nodes import faked
from tests.needs import DATA, needs_program
from tests.sweeper.verification.releases import installation, installed_version, on

pytestmark = pytest.mark.usefixtures("workdir")
PROGRAMS = DATA / "programs"
FOUR = "openmpi", "mpich", "openmpi-5.0", "mpich-5.0"


@pytest.fixture
def job(library, monkeypatch, tmp_path_factory):
    """Gives the command that runs a program on faked nodes. A program in C is built first."""

    def command(counts, program, *arguments, cyclic=False):
        found = installation(library)
        if program.endswith(".c"):
            found.build([PROGRAMS / program], Path(program := f"./{program[:-2]}").absolute())
        launch = faked(found, Nodes(counts, cyclic), tmp_path_factory.mktemp("nodes"))
        for name, value in launch.variables.items():
            monkeypatch.setenv(name, value)
        return [str(found.launcher), *launch.options, program, *arguments]

    return command


def rows(path="calls.csv"):
    with Path(path).open() as file:
        return {
            (row["collective"], *(int(row[key]) for key in ("ranks", "nodes", "size"))): row
            for row in csv.DictReader(file)
        }


def counts(path="calls.csv"):
    return {kind: int(row["calls"]) for kind, row in rows(path).items()}


@on(*FOUR)
def test_a_program_with_sub_communicators_is_profiled_tuned_for_and_verified(library, job, capfd):
    command = job((2, 2, 2), "grid.c", "2")
    assert main(["profile", "--out", "calls.csv", "--", *command]) == 0
    output, summary = capfd.readouterr()
    assert counts() == {
        ("alltoall", 2, 1, 512): 3,
        ("alltoall", 3, 3, 512): 3,
        ("allreduce", 3, 3, 1 << 20): 3,
        ("allreduce", 6, 3, 8): 3,
        ("bcast", 6, 3, 1 << 19): 3,
        ("iallreduce", 6, 3, 32): 1,
        ("barrier", 6, 3, 0): 1,
    }
    for (collective, *_), row in rows().items():
        assert (row["job_ranks"], row["job_nodes"], row["callers"], row["placement"]) == ("6", "3", "6", "block")
        assert (row["tunable"], row["commutative"], row["uniform_types"]) == (
            "no" if collective[0] == "i" else "yes",
            "yes",
            "yes",
        )
    assert 0 < sum(float(row["seconds"]) for row in rows().values()) < float(row["run_seconds"])
    assert "not tunable" in summary
    assert "--uniform-types held" in summary
    assert not list(Path().glob(".collsweep*"))

    tree = sweeper.run({"name": "app", "platforms": "fat-tree", "workloads": "calls.csv", "cluster": "serial"})
    promises = {"commutative": True, "uniform_types": True}
    table = sweeper.select(tree, format=library, library_version=installed_version(library), **promises)
    ruled = {(name, rule.ranks.first) for name, rules in table.selections[0].table.rules.items() for rule in rules}
    assert ruled and ruled <= {kind[:2] for kind in rows()}
    launch = shlex.split(table.export("tuning").command)
    verdict = sweeper.verify("tuning")
    assert verdict.passed, verdict

    # The faked nodes have their own mapping.
    variables = [word for word in launch if "=" in word]
    options = [word for at, word in enumerate(launch) if "--mca" in launch[max(at - 2, 0) : at + 1]]
    capfd.readouterr()
    sweeper.profile([*variables, command[0], *options, *command[1:]], "tuned.csv")
    assert capfd.readouterr().out == output
    assert counts("tuned.csv") == counts()
    assert sweeper.diff("calls.csv", "tuned.csv").causes == []


@on(*FOUR)
def test_each_collective_has_its_size_as_in_a_sweep(library, job):
    profile = sweeper.profile(job((4,), "forms.c", "plain")).profile
    sizes = [("allgather", 4), ("allgather", 8), ("gather", 12), ("scatter", 16), ("bcast", 40), ("reduce", 24)]
    sizes += [("scan", 28), ("exscan", 32), ("reduce_scatter_block", 36), ("reduce_scatter", 12), ("allgatherv", 12)]
    sizes += [("alltoallv", 12), ("gatherv", 12), ("scatterv", 12)]
    assert counts() == {(collective, 4, 1, size): 1 for collective, size in sizes}
    assert profile.kept("commutative") and profile.kept("uniform_types")


@on("openmpi", "mpich-5.0")
def test_calls_that_break_a_promise_are_marked(library, job):
    report = sweeper.profile(job((2, 2), "forms.c", "unusual", cyclic=True))
    broken = {
        name: {(kind.collective, kind.size // 4) for kind in report.profile.breaking(name)}
        for name in ("commutative", "uniform_types")
    }
    assert broken == {
        "commutative": {("allreduce", 100), ("reduce", 102)},
        "uniform_types": {("bcast", 104), ("alltoall", 106), ("bcast", 108), ("allgather", 110), ("bcast", 112)},
    }
    assert "did not hold" in str(report)
    assert rows()["bcast", 2, 1, 0]["tunable"] == "no"
    assert [rows()["allreduce", 2, 1, 456][key] for key in ("calls", "callers", "placement")] == ["1", "2", "cyclic"]


@on("openmpi")
def test_ever_new_sizes_fall_into_classes(library, job):
    sweeper.profile(job((2,), "forms.c", "sizes"))
    assert len(counts()) < 100
    assert sum(counts().values()) == 5000
    assert sum(size * calls for (*_, size), calls in counts().items()) == pytest.approx(2 * 5000 * 5001, rel=1e-3)


@on("openmpi", "mpich")
@needs_program("gfortran")
@pytest.mark.parametrize("binding", [77, 90, 8])
def test_fortran(library, job, binding):
    compiler = [f"mpif90.{library}", f"-DBINDING={binding}", "-fallow-argument-mismatch", "-w"]
    subprocess.run([*compiler, PROGRAMS / "bindings.F90", "-o", "bindings"], check=True)
    sweeper.profile(job((1, 1), "./bindings"))
    assert counts() == {("allreduce", 2, 2, 800): 5, ("bcast", 2, 2, 80): 1, ("barrier", 2, 2, 0): 1}


@on("openmpi", "mpich-5.0")
def test_mpi4py_with_threads(library, job, monkeypatch):
    pytest.importorskip("mpi4py", reason="needs mpi4py")
    monkeypatch.setenv("MPI4PY_MPIABI", library)
    Path("app.py").write_text(
        """
import threading
from array import array
from mpi4py import MPI

def work(comm):
    for _ in range(50):
        comm.Allreduce(MPI.IN_PLACE, array("d", [1, 2]))

threads = [threading.Thread(target=work, args=[MPI.COMM_WORLD.Dup()]) for _ in range(2)]
for step in (threading.Thread.start, threading.Thread.join):
    list(map(step, threads))
"""
    )
    sweeper.profile(job((2,), sys.executable, "app.py"))
    assert counts() == {("allreduce", 2, 1, 16): 100}


@on("openmpi", "mpich", "openmpi-5.0")
def test_a_script_that_launches_is_followed_to_other_nodes(library, job):
    Path("job.sh").write_text(shlex.join(job((2, 2), "grid.c", "2")))
    assert sweeper.profile("sh job.sh", library=library).profile.job[:2] == (4, 2)


@on("openmpi")
def test_a_job_that_fails(library, job, capsys):
    assert main(["profile", *job((2,), "forms.c", "fail")]) == 3
    assert rows() == {}
    Path("calls.csv").write_text("earlier")
    with pytest.raises(SweepError, match="status 5, and no rank left a record"):
        sweeper.profile(job((2,), "forms.c", "abort"))
    Path("twice.sh").write_text(2 * f"{shlex.join(job((4,), './forms', 'plain'))}\n")
    with pytest.raises(SweepError, match="several MPI jobs"):
        sweeper.profile("sh twice.sh", library=library)
    with pytest.raises(SweepError, match="only 3 of 4 ranks"):
        sweeper.profile([*job((4,), "sh", "-c"), '[ "$OMPI_COMM_WORLD_RANK" = 2 ] && LD_PRELOAD=; ./forms plain'])
    assert Path("calls.csv").read_text() == "earlier"


@pytest.mark.parametrize(
    ("command", "out", "message"),
    [
        ("", "calls.csv", "give the command"),
        ("no-such-launcher ./app", "calls.csv", "there is no program"),
        ("sh app", ".", "cannot write"),
        ("sh app", "app/calls.csv", "cannot write"),
        ("sh app", "app", "part of the command"),
    ],
)
def test_a_mistake_is_found_before_the_run(command, out, message):
    Path("app").write_text("touch ran")
    with pytest.raises(InputError, match=message):
        sweeper.profile(command, out)
    assert not Path("ran").exists()
