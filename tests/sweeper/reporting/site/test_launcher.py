"""The launcher's script, before a stand-in for mpirun that puts each rank on the node that a test names."""

import os
import signal
from pathlib import Path

import pytest

from tests.needs import needs_program
from tests.sweeper.processes import PATIENCE, wait_for
from tests.sweeper.reporting.site.sites import install, run

pytestmark = [pytest.mark.usefixtures("workdir"), needs_program("bash", "awk")]

# It notes each trial, and otherwise runs $JOB. Rank 0's check of the library is left to the real launchers' tests.
MPIRUN = """#!/bin/bash
[[ $1 == --version ]] && exec echo "mpirun (Open MPI) 4.1.4"
[[ " $* " == *" --report "* ]] || exec bash -c "$JOB" job "$@"
printf '%s\\n' "$@" > trial
while [[ $2 != --report ]]; do shift; done
eval "$BEFORE"
nodes=($NODES)
for rank in "${!nodes[@]}"; do
    [[ $rank == 0 ]] && echo "collsweep-rank 0 ${#nodes[@]} ${nodes[0]} " && continue
    [[ ${nodes[rank]} == silent ]] && continue
    OMPI_COMM_WORLD_RANK=$rank OMPI_COMM_WORLD_SIZE=${#nodes[@]} PMIX_HOSTNAME=${nodes[rank]} "$@"
done | tac
"""


@pytest.fixture
def launcher(workdir, monkeypatch):
    Path("mpirun").write_text(MPIRUN)
    Path("mpirun").chmod(0o755)
    monkeypatch.setenv("NODES", "a a b b")
    return install("openmpi")


@pytest.mark.parametrize(
    ("nodes", "answer"),
    [
        ("b b a a c c", "tuned: 3 x 2 ranks in block mapping, with the files of layouts/2-block. Assumes: nothing."),
        ("c a b c a b", "tuned: 3 x 2 ranks in cyclic mapping"),
        ("1e1 1e1 10 10", "tuned: 2 x 2 ranks in block mapping"),
        ("1e1 10 1e1 10", "tuned: 2 x 2 ranks in cyclic mapping"),
        ("a b b a", "plain: the mapping is neither block nor cyclic"),
        ("a a b c b c", "plain: the mapping is neither block nor cyclic"),
        ("a a a a b b b c c c c c", "plain: the nodes have unequal rank counts"),
        ("a a b b silent silent", "plain: not every rank of the trial reported"),
        ("a b c", "plain: there are no files for 3 x 1 ranks in block mapping"),
    ],
)
def test_the_layout(launcher, nodes, answer):
    assert run(launcher, "--explain", "./mpirun", "./app", variables={"NODES": nodes}).stdout.startswith(answer)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["./mpirun", "--novel", "./app"], "unknown option --novel"),
        (["./mpirun", "-n", "2", "./app", ":", "-n", "2", "./other"], "several programs"),
        (["./mpirun", "--mca", "btl"], "names no program"),
        (["./mpirun", "--hostfile", "/dev/stdin", "./app"], "only once"),
        (["srun", "-lN2", "./app"], "unknown option -lN2"),
        (["srun", "--multi-prog", "jobs"], "unknown option --multi-prog"),
        (["./app"], "is not mpirun, mpiexec or srun"),
    ],
)
def test_a_command_that_it_cannot_judge_gets_no_trial(launcher, words, reason):
    assert reason in run(launcher, "--explain", *words, variables={"SLURM_JOB_ID": "1"}).stdout
    assert not Path("trial").exists()


def test_the_trial_gets_neither_the_programs_arguments_nor_its_output_file(launcher):
    run(launcher, "--explain", "./mpirun", "-np", "4", "--output-filename", "log", "-x", "A=b c", "./app", "-n", "9")
    assert Path("trial").read_text().splitlines()[:5] == ["-np", "4", "-x", "A=b c", str(launcher)]
    assert Path("trial").read_text().endswith("\n./app\n")


@pytest.mark.parametrize(
    ("before", "reason"),
    [
        ('echo >> "${1%/bin/*}/layouts/2-block/rules.txt"', "differs on"),
        ('rm "${1%/bin/*}/layouts/2-block/rules.txt.han"', "differs on"),
        ("export OMPI_MCA_coll_han_dynamic_rules_filename=mine", "is already set"),
        ("unset OMPI_MCA_collsweep_site", "does not pass on the environment"),
        ("exit 1", "the trial failed"),
    ],
)
def test_what_only_the_nodes_see(launcher, before, reason):
    answer = run(launcher, "--explain", "./mpirun", "./app", variables={"BEFORE": before}).stdout
    assert answer.startswith("plain: ")
    assert reason in answer


@pytest.mark.parametrize(("nodes", "added"), [("a a b b", 4), ("a a a b", 0)])
def test_arguments_input_status_and_environment_reach_the_job(launcher, nodes, added):
    job = 'env -0 > environment; printf "[%s]" "$@"; cat; exit 7'
    variables = {"JOB": job, "NODES": nodes, "BEFORE": "cat", "site": "mine", "answer": "42", "a.b": "c"}
    variables |= {"BASH_FUNC_awk%%": "() { false; }"}

    def started(*words):
        finished = run(*words, "./mpirun", "./app", "a b", "", "*", "$(x)\n", variables=variables, input="typed")
        assert (finished.returncode, finished.stdout, finished.stderr) == (7, "[./app][a b][][*][$(x)\n]typed", "")
        return {entry for entry in Path("environment").read_text().split("\0") if not entry.startswith("SHLVL=")}

    plain, launched = started(), started(launcher)
    assert plain <= launched
    assert len(launched - plain) == added


def test_the_job_takes_the_launchers_place_and_so_gets_its_signals(launcher, processes):
    job = {"JOB": "echo $$ > pid; exec sleep 60"}
    process = processes.start(launcher, "./mpirun", "./app", env=os.environ | job)
    assert int(wait_for(lambda: Path("pid").exists() and Path("pid").read_text())) == process.pid
    process.terminate()
    assert process.wait(PATIENCE) == -signal.SIGTERM


def test_ctrl_c_in_the_trial_starts_no_job(launcher, processes):
    variables = {"JOB": "touch started", "BEFORE": "trap 'exit 1' INT; touch waits; while :; do sleep 0.05; done"}
    process = processes.start(launcher, "./mpirun", "./app", env=os.environ | variables)
    wait_for(Path("waits").exists)
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(PATIENCE) == -signal.SIGINT
    assert not Path("started").exists()


@needs_program("shellcheck", "mpichversion")
@pytest.mark.parametrize("name", ["openmpi", "mpich"])
def test_the_script_passes_shellcheck(name):
    assert run("shellcheck", install(name)).stdout == ""
