import os
import re
import subprocess

import pytest

from sweeper.calibration import plan
from sweeper.cli import main
from sweeper.selection.selection import CloseCall
from tests.sweeper.helpers import sweep

pytestmark = pytest.mark.usefixtures("workdir")

# Stands in for mpirun and mpiexec, and prints a row of the benchmark that it is asked to start.
LAUNCHER = """#!/bin/sh
[ "$1" != --version ] || exec echo "mpirun (Open MPI) ${RELEASE:-5.0.11}"
for word; do case $word in osu_*) name=${word#osu_};; esac; done
case $name in
    latency) printf '# OSU MPI Latency Test\\n# Size Latency (us)\\n';;
    bw) printf '# OSU MPI Bandwidth Test\\n# Size Bandwidth (MB/s)\\n';;
    *) printf '# OSU MPI %s Latency Test\\n# Size Max Latency(us)\\n' "$name" | sed s/Max/Avg/;;
esac
echo 4096 "$2.00"
"""


# Stands in for mpirun with one release of OSU, in what the releases differ: -T, rounded sizes and a 32-bit -M.
RELEASE = """#!/bin/sh
[ "$1" != --version ] || exit
until case $1 in osu_*) ;; *) false;; esac; do shift; done
command -v "$1" > /dev/null || exit 1
name=${1#osu_} type=$TYPE size=8 most=8
while shift && [ $# -gt 0 ]; do case $1 in
    -T) [ "$TYPE" ] || exit 1; type=$2;;
    -m) size=${2%:*} most=${2#*:};;
    -M) [ "$TYPE" ] || [ "$2" -lt 2147483648 ] || most=0;;
esac; [ $# -gt 1 ] || break; done
[ "$TYPE" ] || { least=$size size=1; while [ $size -lt "$least" ]; do size=$((2 * size)); done; }
echo "# OSU MPI $name Latency Test"
[ -z "$type" ] || echo "# Datatype: $type."
echo "# Size Avg Latency(us)"
while [ $size -le "$most" ]; do echo $size 1.00; size=$((2 * size)); done
"""


# Stands in for mpirun on links of $RATE bytes a microsecond. It logs the options of each benchmark.
LINKS = """#!/bin/sh
[ "$1" != --version ] || exit
until case $1 in osu_*) ;; *) false;; esac; do shift; done
echo "$*" >> launched
echo "262144 1.00 1.00 $((262144 / RATE)).00 3"
"""


def ran_with(workdir, launcher, script, **variables):
    (workdir / "mpirun").write_text(launcher)
    (workdir / "mpirun").chmod(0o755)
    environment = {"PATH": f"{workdir}{os.pathsep}{os.defpath}"} | variables
    return subprocess.run(["sh", "-eu", "-c", script], env=environment, capture_output=True, check=True, text=True)


def planned(capsys, *words):
    capsys.readouterr()
    assert main(["calibrate", "--plan", *words]) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize(("library", "launcher"), [("openmpi", "mpirun"), ("mpich", "mpiexec")])
def test_the_scripts_output_reads_back_without_options(workdir, capsys, read, library, launcher):
    (workdir / launcher).write_text(LAUNCHER)
    (workdir / launcher).chmod(0o755)
    script = planned(capsys, "--library", library, "--nodes", "6", "--ranks-per-node", "5")
    path = {"PATH": f"{workdir}{os.pathsep}{os.defpath}"}
    found = read(subprocess.run(["sh", "-eu", "-c", script], env=path, capture_output=True, check=True).stdout)
    assert len(found) == script.count("\nrun ")
    assert len(found.between_nodes) == len(found.within_node) == len(found.streamed) == 1
    assert {(row.nodes, row.ranks_per_node) for row in found.collectives} == {(6, 1), (2, 5)}
    assert all(row.seconds == row.ranks / 1e6 for row in found.collectives)
    assert all(row.algorithm.startswith(library) and "default" not in row.algorithm for row in found.collectives)


@pytest.mark.parametrize(
    ("datatype", "programs", "sizes"),
    [
        ("", [], {"allreduce": {4096}, "bcast": {1 << 30}, "reduce_scatter": {1364}}),
        (
            "MPI_CHAR",
            ["reduce_scatter_block"],
            {"allreduce": {3000}, "bcast": {1 << 30}, "reduce_scatter": {1024}, "reduce_scatter_block": {1024}},
        ),
    ],
    ids=["5.3", "7.4"],
)
def test_each_release_of_osu_reduces_floats_and_prints_a_row(workdir, read, datatype, programs, sizes):
    for name in ("latency", "bw", "gather", "scatter", "bcast", "alltoall", "allgather", "reduce", *sizes, *programs):
        (workdir / f"osu_{name}").touch(0o755)
    calls = [
        CloseCall("allreduce", 3, 2, 3000, "openmpi.ring", "openmpi.default", 0.0),
        CloseCall("bcast", 3, 2, 1 << 30, "openmpi.binomial", "openmpi.default", 0.0),
        CloseCall("reduce_scatter", 3, 2, 1024, "openmpi.ring", "openmpi.default", 0.0),
        CloseCall("reduce_scatter_block", 3, 2, 1024, "openmpi.butterfly", "openmpi.default", 0.0),
    ]
    ran = ran_with(workdir, RELEASE, plan.script("openmpi", 4, 4, calls), TYPE=datatype)
    found = {}
    for row in read(ran.stdout).collectives:
        if row.nodes == 3:
            found.setdefault(row.collective, set()).add(row.size)
    assert found == sizes
    assert not re.search(r"reduce\w* Latency Test\n# Datatype: MPI_CHAR", ran.stdout)
    assert ("has no osu_reduce_scatter_block" in ran.stderr) == (not programs)


@pytest.mark.parametrize(("release", "label"), [("4.1.4", "openmpi.default"), ("5.0.11", "openmpi.han")])
def test_a_plain_run_is_marked_as_what_the_release_runs(workdir, read, release, label):
    found = read(ran_with(workdir, LAUNCHER, plan.script("openmpi", 4, 4), RELEASE=release).stdout)
    assert [(row.algorithm, row.ranks_per_node) for row in found.collectives[-2:]] == [(label, 4)] * 2


@pytest.mark.parametrize(
    ("rate", "largest", "iterations"), [(6, 1 << 20, 5), (117, 16 << 20, 6), (12000, 64 << 20, 50)]
)
def test_slow_links_get_smaller_buffers_and_fewer_iterations(workdir, rate, largest, iterations):
    ran_with(workdir, LINKS, plan.script("openmpi", 8, 4), RATE=str(rate))
    launched = (workdir / "launched").read_text()
    runs = re.findall(r"osu_(?:all)?reduce -f -x 2 -i (\d+) -m (\d+):(\d+)", launched)
    assert max((int(most), int(count)) for count, _, most in runs) == (largest, iterations)
    assert all(16 * int(least) <= int(most) for _, least, most in runs)
    assert ("osu_bw\n" in launched) == (rate > 6)


def test_nodes_of_one_rank_are_never_asked_for_two():
    assert set(re.findall(r"^run \d+ (\d+)", plan.script("openmpi", 4, 1), re.MULTILINE)) == {"1"}


def test_a_forced_scatter_does_not_inherit_a_vendors_limit_on_requests(capsys):
    (line,) = (line for line in planned(capsys).splitlines() if "linear_nb" in line)
    assert "--mca coll_tuned_scatter_algorithm_max_requests 0 " in line


def test_a_results_close_calls_run_both_rivals(capsys):
    algorithms = ["openmpi.default", "openmpi.linear", "openmpi.pairwise", "openmpi.linear_sync"]
    sweep(collectives=["alltoall"], algorithms=algorithms, nodes=[8], sizes="8..16MiB")
    calls = planned(capsys, "outputs/small").partition("close calls")[2].splitlines()[1:]
    assert calls
    for chosen, rival in zip(calls[::2], calls[1::2], strict=True):
        assert chosen.split()[3] != rival.split()[3]
        assert chosen.partition("osu_alltoall -f")[2] == rival.partition("osu_alltoall -f")[2] != ""
    assert main(["select", "outputs/small", "--format", "json", "--out", "table.json"]) == 0
    assert set(planned(capsys, "table.json").partition("close calls")[2].splitlines()[1:]) == set(calls)
