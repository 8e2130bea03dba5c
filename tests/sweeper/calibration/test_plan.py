import os
import re
import subprocess

import numpy as np
import pytest

import sweeper
from simcore.labels import Label
from sweeper.calibration import plan
from sweeper.calibration.second_round import Call, calls_of, expected_regret
from sweeper.cli import main
from sweeper.libraries.registry import LIBRARIES
from sweeper.selection.vendor import plain_runs
from tests.sweeper.calibration.machine import DOUBLING, HEADER, as_csv, machine, measure, one_way, osu_latency
from tests.sweeper.helpers import sweep
from tests.sweeper.processes import wait_for
from tests.sweeper.slurm import needs_slurm, queued, started_slurm

pytestmark = pytest.mark.usefixtures("workdir")

# Stands in for mpirun and mpiexec, and prints a row of the benchmark that it is asked to start.
LAUNCHER = """#!/bin/sh
[ "$1" != --version ] || exec echo "mpirun (Open MPI) ${RELEASE:-5.0.11}"
for word; do case $word in osu_*) name=${word#osu_};; esac; done
case $name in
    latency) printf '# OSU MPI Latency Test\\n# Size Latency (us)\\n';;
    bw) printf '# OSU MPI Bandwidth Test\\n# Size Bandwidth (MB/s)\\n';;
    barrier) exec printf '# OSU MPI Barrier Latency Test\\n# Avg Latency(us)\\n%s\\n' "$2.00";;
    *) printf '# OSU MPI %s Latency Test\\n# Size Avg Latency(us)\\n' "$name";;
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


def script_of(nodes, ranks_per_node, calls=(), minutes=10):
    return plan.script(LIBRARIES["openmpi"], (nodes, ranks_per_node), calls, minutes)


def call(collective, size, name):
    return Call(collective, 3, 2, size, (Label(f"openmpi.{name}"), Label("openmpi.default")), 0.1)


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
    assert {(row.nodes, row.ranks_per_node) for row in found.collectives} == {(6, 1), (6, 5), (1, 5), (2, 5)}
    assert all(row.seconds == row.ranks / 1e6 for row in found.collectives)
    assert all(row.algorithm.startswith(library) and row.placement == "block" for row in found.collectives)
    plain = {row.call[:3] for row in plain_runs(found.collectives)}
    assert len(plain) == 3 * 9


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
    for name in (
        "latency",
        "bw",
        "gather",
        "scatter",
        "bcast",
        "alltoall",
        "allgather",
        "reduce",
        "barrier",
        *sizes,
        *programs,
    ):
        (workdir / f"osu_{name}").touch(0o755)
    calls = [
        call("allreduce", 3000, "ring"),
        call("bcast", 1 << 30, "binomial"),
        call("reduce_scatter", 1024, "ring"),
        call("reduce_scatter_block", 1024, "butterfly"),
    ]
    ran = ran_with(workdir, RELEASE, script_of(4, 4, calls), TYPE=datatype)
    found = {}
    for row in read(ran.stdout).collectives:
        if row.nodes == 3:
            found.setdefault(row.collective, set()).add(row.size)
    assert found == sizes
    assert not re.search(r"reduce\w* Latency Test\n# Datatype: MPI_CHAR", ran.stdout)
    assert ("has no osu_reduce_scatter_block" in ran.stderr) == (not programs)


@pytest.mark.parametrize(
    ("variables", "label"),
    [({"RELEASE": "4.1.4"}, "openmpi.default"), ({}, "openmpi.han"), ({"PLAIN": "vendor.default"}, "vendor.default")],
)
def test_a_plain_run_is_marked_as_what_the_release_runs(workdir, read, variables, label):
    found = read(ran_with(workdir, LAUNCHER, script_of(4, 4), **variables).stdout)
    assert [row.algorithm for row in found.collectives if row.call[:3] == ("allreduce", 4, 4)][-1] == label


@pytest.mark.parametrize(
    ("rate", "largest", "iterations"), [(6, 1 << 20, 5), (117, 16 << 20, 6), (12000, 64 << 20, 100)]
)
def test_slow_links_get_smaller_buffers_and_fewer_iterations(workdir, rate, largest, iterations):
    ran_with(workdir, LINKS, script_of(8, 4), RATE=str(rate))
    launched = (workdir / "launched").read_text()
    runs = re.findall(r"osu_(?:all)?reduce -f -x \d+ -i (\d+) -m (\d+):(\d+)", launched)
    assert max((int(most), int(count)) for count, _, most in runs) == (largest, iterations)
    assert all(least == most or 8 * int(least) <= int(most) for _, least, most in runs)
    assert ("osu_bw\n" in launched) == (rate > 6)


def test_nodes_of_one_rank_are_never_asked_for_two():
    assert set(re.findall(r"^run \d+ (\d+)", script_of(4, 1), re.MULTILINE)) == {"1"}


def test_a_forced_scatter_does_not_inherit_a_vendors_limit_on_requests(capsys):
    line, _ = (line for line in planned(capsys).splitlines() if "linear_nb" in line)
    assert "--mca coll_tuned_scatter_algorithm_max_requests 0 " in line


def test_each_collective_and_layout_is_covered_at_its_largest_size_first(workdir):
    ran_with(workdir, LINKS, script := script_of(8, 4), RATE="12000")
    jobs = re.findall(r"^run (\d+ \d+) .* (osu_\w+) -f", script, re.MULTILINE)
    sizes = re.findall(r"-f -x \d+ -i \d+(?: -m (\d+):(\d+))?", (workdir / "launched").read_text())[1:]
    first = dict(list(zip(jobs, sizes, strict=True))[:24])
    assert len(first) == 3 * 8
    assert all(least == most and int(most) >= 512 << 10 for least, most in first.values())


def test_no_run_starts_after_the_budget(workdir):
    """The clock is faked: each launch takes 20 s."""
    (workdir / "date").write_text("#!/bin/sh\necho $((20 * $(cat launched 2> /dev/null | wc -l)))\n")
    (workdir / "date").chmod(0o755)
    ran = ran_with(workdir, LINKS, script := script_of(8, 4, minutes=3), RATE="12000")
    assert len((workdir / "launched").read_text().splitlines()) == 9
    assert f"before the last {script.count(chr(10) + 'run ') - 7} runs" in ran.stderr


def test_a_run_that_fails_does_not_end_the_script(workdir, read):
    failing = LAUNCHER.replace("case $name in", "[ $name != gather ] || exit 1\ncase $name in")
    ran = ran_with(workdir, failing, script_of(4, 1))
    assert ran.stderr.count("This run failed") == 3
    assert {"scatter", "alltoall"} < {row.collective for row in read(ran.stdout).collectives}


# Stands in for each of OSU's programs. Its first rank prints the job's ranks as a time.
OSU = """#!/bin/sh
[ "$SLURM_PROCID" = 0 ] || exit 0
echo "$SLURM_STEP_NUM_NODES ${OMPI_MCA_coll_tuned_allreduce_algorithm:-none}" >> forced
printf '# OSU MPI Allreduce Latency Test\\n# Size Avg Latency(us)\\n4096 %s.00\\n' "$SLURM_STEP_NUM_TASKS"
"""


@needs_slurm
def test_the_plan_runs_as_a_slurm_job(workdir, read):
    for name in ("osu_allreduce", "osu_bcast", "osu_latency"):
        (workdir / name).write_text(OSU)
        (workdir / name).chmod(0o755)
    calls = [call("allreduce", 4096, "ring")._replace(nodes=2)]
    (workdir / "plan.sh").write_text(plan.script(LIBRARIES["openmpi"], None, calls, 1))
    with started_slurm(2, 2):
        environment = os.environ | {"LAUNCHER": "srun", "PATH": f"{workdir}{os.pathsep}{os.environ['PATH']}"}
        subprocess.run(["sbatch", "plan.sh"], env=environment, check=True, capture_output=True)
        wait_for(lambda: not queued())
    (output,) = workdir.glob("measured-*.txt")
    rows = read(output.read_text()).collectives
    assert [(row.algorithm, row.ranks, row.seconds) for row in rows] == [
        ("openmpi.ring", 4, 4e-6),
        ("openmpi.default", 4, 4e-6),
    ]
    assert (workdir / "forced").read_text().splitlines()[-2:] == ["2 4", "2 none"]


def runs_in(script):
    """The lines for the calls in doubt."""
    return script.partition("may lose most")[2].partition("\n\n")[0].splitlines()[1:]


def test_a_results_calls_run_the_plain_run_and_its_rivals(capsys):
    algorithms = ["openmpi.default", "openmpi.linear", "openmpi.pairwise", "openmpi.linear_sync"]
    sweep(collectives=["alltoall"], algorithms=algorithms, nodes=[8], sizes="8..16MiB")
    script = planned(capsys, "outputs/small")
    assert {line.split()[3] for line in runs_in(script)} >= {'"$plain"', "openmpi.pairwise"}
    assert "osu_latency $pingpong" in script
    assert main(["select", "outputs/small", "--format", "json", "--out", "table.json"]) == 0
    assert len({line.split()[3] for line in runs_in(planned(capsys, "table.json"))}) > 1


@pytest.fixture
def calibrated(workdir):
    """A sweep on a platform that was fitted to allreduce on 8 nodes."""
    rows = measure(machine(), [("allreduce", "ring"), ("allreduce", "default")], DOUBLING[6:21])
    (workdir / "first.csv").write_text(as_csv(rows))
    (workdir / "latency.txt").write_text(osu_latency(DOUBLING, one_way(machine(), DOUBLING)))
    keys = {"collectives": ["allreduce", "bcast"], "algorithms": ["openmpi.*"], "nodes": [8, 12], "sizes": "64..1MiB"}
    return sweep(platforms=[sweeper.calibrate(["latency.txt", "first.csv"]).settings], **keys)


def test_the_second_round_covers_what_the_first_did_not_and_then_follows_regret(calibrated):
    calls = calls_of(sweeper.select(calibrated, measured="first.csv", audit=False).selections)
    assert {call[:4] for call in calls[:3]} == {
        (*job, 1, 1 << 20) for job in [("allreduce", 12), ("bcast", 8), ("bcast", 12)]
    }
    regrets = [call.regret for call in calls[3:]]
    assert regrets == sorted(regrets, reverse=True)
    assert regrets[0] > 3 * regrets[-1]
    assert all("openmpi.default" in call.labels and 2 <= len(call.labels) <= 5 for call in calls)


def test_the_second_round_keeps_to_its_budget_and_repeats_no_ping_pong(calibrated):
    short, long = (sweeper.benchmark_plan(calibrated, measured="first.csv", minutes=time) for time in ("30s", 5))
    assert 2 <= len(runs_in(short)) < len(runs_in(long)) <= 5 * 60 / 1.5
    assert len(runs_in(short)) <= 30 / 1.5
    assert "osu_latency $pingpong" not in long
    assert "#SBATCH --nodes=12\n" in long
    assert "#SBATCH --nodes=8\n" in sweeper.benchmark_plan(calibrated, nodes=8)


def test_a_call_that_measurements_have_settled_is_not_run_again(calibrated, workdir):
    labels = calibrated["bcast"]["algorithm"].to_numpy().tolist()
    times = calibrated["bcast"]["time"].sel(nodes=8, size=4096).to_numpy().ravel()
    lines = (f"bcast,{label},8,1,4096,{time}" for label, time in zip(labels, times, strict=True) if time > 0)
    (workdir / "second.csv").write_text("\n".join([HEADER, *lines]))
    before, after = (
        {call[:4] for call in calls_of(sweeper.select(calibrated, measured=files, audit=False).selections)}
        for files in (["first.csv"], ["first.csv", "second.csv"])
    )
    assert before - after == {("bcast", 8, 1, 4096)}


def test_calls_in_cyclic_mapping_are_run_and_marked_so(workdir, read):
    tree = sweep(placement="cyclic", algorithms=["openmpi.*"], nodes=[2], ranks_per_node=4)
    logging = LAUNCHER.replace("case $name in", 'echo "$*" >> launched\ncase $name in')
    script = sweeper.benchmark_plan(tree, nodes=2, ranks_per_node=4)
    rows = read(ran_with(workdir, logging, script).stdout).collectives
    assert {row.placement for row in rows} == {"block", "cyclic"}
    by_node = (workdir / "launched").read_text().count("--rank-by node")
    assert by_node == sum(row.placement == "cyclic" for row in rows) == len(runs_in(script))


def test_mpich_has_no_runs_in_cyclic_mapping():
    """Its launcher would deal the ranks to all nodes of the allocation."""
    keys = {"algorithms": ["mpich.*"], "nodes": [2], "ranks_per_node": 4}
    assert runs_in(sweeper.benchmark_plan(sweep(placement="block", **keys)))
    assert not runs_in(sweeper.benchmark_plan(sweep(placement="cyclic", **keys)))


def test_a_first_round_on_other_jobs_than_the_sweeps_leads_to_a_second(calibrated, workdir):
    (workdir / "first.txt").write_text(ran_with(workdir, LAUNCHER, script_of(5, 1)).stdout)
    assert sweeper.benchmark_plan(calibrated, measured="first.txt") == sweeper.benchmark_plan(calibrated)


@pytest.mark.parametrize(("lead", "error"), [(0, 0.1), (0.3, 0.1), (-0.3, 0.2)])
def test_expected_regret_is_the_mean_of_a_rivals_gain(lead, error):
    leads = np.random.default_rng(0).laplace(lead, 2**0.5 * error, 400_000)
    assert expected_regret(lead, error) == pytest.approx(leads.clip(0).mean(), rel=0.02)
