"""Open MPI 5.0 on two faked nodes, where a plain mpirun uses han."""

import shlex
import subprocess
from pathlib import Path

import pytest

from sweeper.libraries.checks import Call
from sweeper.libraries.launching import Launch
from tests.needs import DATA
from tests.sweeper.libraries.helpers import command
from tests.sweeper.verification.releases import on, probe_for

pytestmark = [pytest.mark.usefixtures("workdir"), on("openmpi-5.0")]

# In place of ssh: a node is a host name and a folder of its own.
AGENT = """#!/bin/sh
host=$1; shift
mkdir -p {folder}/$host
exec env TMPDIR={folder}/$host unshare --uts sh -c "hostname $host; $*"
"""
TABLE = """library: openmpi
collectives:
  bcast: [{min_ranks: 4, max_ranks: 16, min_size: 1024, max_size: 4096, algorithm: chain}]
  allreduce: [{min_ranks: 4, max_ranks: 4, algorithm: basic_linear}]
  reduce: [{min_ranks: 4, max_ranks: 4, algorithm: in_order_binary}]
  allgather: [{min_ranks: 4, max_ranks: 4, algorithm: ring}]
  barrier: [{min_ranks: 4, max_ranks: 4, algorithm: double_ring}]
  gather: [{min_ranks: 4, max_ranks: 4, algorithm: linear_sync}]
  scatter: [{min_ranks: 4, max_ranks: 4, algorithm: basic_linear}]
"""


def two_nodes(ranks):
    (agent := Path("agent").absolute()).write_text(AGENT.format(folder=Path.cwd()))
    agent.chmod(0o755)
    options = f"--allow-run-as-root --bind-to none --host a:{ranks // 2},b:{ranks // 2} --map-by node"
    options += f" --prtemca plm_ssh_agent {agent} --mca pml ob1 --mca btl self,sm,tcp --mca mpi_yield_when_idle 1"
    return options.split()


def printed_flags():
    Path("mine.yaml").write_text(TABLE)
    return shlex.split(command("select mine.yaml --format openmpi --out rules.txt").out.splitlines()[-1])[1:-1]


def test_a_rule_takes_its_calls_from_han_and_all_others_run_as_without_the_files(library, workdir):
    printed = printed_flags()
    probe, _ = probe_for(library, "rules.txt", 6)
    expected = {Call("bcast", 4, 1024): "chain", Call("bcast", 6, 4096): "chain", Call("barrier", 4, 0): "doublering"}
    names = {"allreduce": "basic_linear", "reduce": "in_order_binary", "allgather": "ring", "gather": "linear_sync"}
    expected |= {Call(name, 4, 64): function for name, function in (names | {"scatter": "basic_linear"}).items()}
    others = [Call("bcast", 4, 1023), Call("bcast", 6, 4097), *(Call(name, 6, 64) for name in names)]
    # The first call that han takes on a communicator also sets it up.
    calls = [Call("bcast", 4, 1), Call("bcast", 6, 1), *others, *expected]
    plain, tuned = (probe.run(calls, Launch([*two_nodes(6), *flags], {})) for flags in ([], printed))

    def entered(seen):
        return [[note.partition(",")[0] for note in notes] for notes in seen.notes]

    assert all(seen.right for seen in tuned.values())
    for call, function in expected.items():
        assert {notes[0] for notes in entered(tuned[call])} == {f"ompi_coll_base_{call.collective}_intra_{function}"}
        assert entered(tuned[call]) != entered(plain[call])
    assert [entered(tuned[call]) for call in others] == [entered(plain[call]) for call in others]


def test_a_broadcast_that_only_han_gets_right_stays_right(library):
    subprocess.run(["mpicc", DATA / "bcast-two-datatypes.c", "-o", "app"], check=True)

    def is_right(flags):
        words = ["mpiexec", *two_nodes(16), *flags, "--timeout", "60", "-n", "16", "./app", "1048584", "131073"]
        return subprocess.run(words, capture_output=True, text=True).stdout == "wrong elements: 0\n"

    assert [is_right(flags) for flags in ([], printed_flags(), ["--mca", "coll", "^han"])] == [True, True, False]
