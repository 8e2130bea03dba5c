"""On each release: what a file may name is right for every legal call, and what it may not name does break one."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from simcore.algorithms.registry import algorithms
from sweeper.libraries.assumptions import ASSUMPTIONS
from sweeper.libraries.checks import Call
from sweeper.libraries.launching import Launch
from sweeper.libraries.policy import Policy
from sweeper.libraries.table_file import read_table
from sweeper.verification.probe import Aborted
from sweeper.verification.verdict import Limits, verify_file
from tests.needs import DATA
from tests.sweeper.libraries.helpers import command, rule, table
from tests.sweeper.verification.releases import (
    check_for,
    export,
    export_unchecked,
    installation,
    installed_version,
    needs_openmpi,
    on,
    probe_for,
)

pytestmark = pytest.mark.usefixtures("workdir")


def every_algorithm(library, assumes=(), shared_nodes=False, only=lambda collective, label: True):
    """A table with each algorithm that the installed release may have, at its own sizes or its own rank count."""
    policy = Policy(version=installation(library).version).assuming(assumes)
    collectives = {}
    for found in algorithms():
        if found.family != library or found.name.endswith(("default", "ch4", "two_proc")):
            continue
        variants = [found.label({"segment": 256, "radix": 3, "fanout": 2}), found.label({"radix": 3}), found.name]
        label = next((label for label in variants if not policy.refuses(found.collective, label)), None)
        if label and any(word in label for word in ("smp", "ch4_")) == shared_nodes and only(found.collective, label):
            rules = collectives.setdefault(found.collective, [])
            at = len(rules) + 1
            ranks = {"min_ranks": 7 - at, "max_ranks": 7 - at}
            sizes = {"min_size": 1024 * at, "max_size": 1024 * at + 1023, "min_ranks": 4, "max_ranks": 5}
            rules.append(rule(label, **(ranks if policy.is_sizeless(library, found.collective) else sizes)))
    return replace(table(library, **collectives), assumes=policy.assumes)


def named(chosen):
    return {(collective, rule.algorithm) for collective, rules in chosen.rules.items() for rule in rules}


@on()
def test_all_that_a_file_may_name_is_obeyed_and_right_for_every_unusual_call(library):
    chosen = every_algorithm(library)
    verdict = verify_file(export(chosen), Limits(6, 1 << 24))
    assert verdict.passed, verdict.faults
    assert verdict.unusual > 300
    assert {"allreduce", "bcast", "reduce"} <= {
        found.call.collective for found in verdict.findings if found.unlike_default
    }
    if library == "openmpi":
        assert named(chosen) <= {(found.call.collective, found.ran) for found in verdict.findings}


@on()
@pytest.mark.parametrize("assumption", ASSUMPTIONS)
def test_what_an_assumption_lets_in_is_right_for_all_calls_that_it_does_not_rule_out(library, assumption):
    policy = Policy(version=installation(library).version)
    chosen = every_algorithm(library, [assumption], only=policy.flaw)
    # MPICH's trees can ask for the operation, so no algorithm needs the promise.
    assert bool(named(chosen)) == ((library, assumption) != ("mpich", "commutative"))
    if named(chosen):
        verdict = verify_file(export(chosen), Limits(6, 1 << 24))
        assert verdict.passed, verdict.faults
        assert (verdict.assumes, verdict.unusual > 0) == ({assumption}, True)


@on("mpich", "mpich-5.0")
def test_the_same_for_the_algorithms_that_use_nodes(library):
    verdict = verify_file(export(every_algorithm(library, shared_nodes=True)), Limits(6, 1 << 24))
    assert verdict.passed, verdict.faults
    # In a build without shared memory, such as Debian's, `smp` sends what a plain run sends.
    ran = {(found.call.collective, found.ran) for found in verdict.findings}
    assert {(name, "mpich.smp") for name in ("bcast", "reduce")} <= ran


@on("mpich-4.2.3")
def test_an_allreduce_by_smp_crashes_the_start_of_a_job_on_libfabric(library):
    export_unchecked(table(library, allreduce=[rule("smp", min_ranks=4, max_size=8)]))
    said = command("verify tuning --ranks 4 --max-buffer 16", 1).said
    assert "would break on MPI_Init" in said
    assert "the job aborted outside the calls under test" in said


@on("openmpi-5.0")
@pytest.mark.parametrize(
    ("collective", "name"),
    [("allreduce", "nonoverlapping"), ("reduce_scatter", "non_overlapping"), ("reduce_scatter_block", "basic_linear")],
)
def test_an_algorithm_whose_reduce_goes_to_han_breaks_on_an_offset(library, collective, name):
    Path("mine.yaml").write_text(f"collectives: {{{collective}: [{{min_ranks: 4, algorithm: openmpi.{name}}}]}}")
    assert "Left out" in command("select mine.yaml --format openmpi --out tuning").said
    command("select mine.yaml --library-version 4.1 --format openmpi --out tuning")
    said = command("verify tuning --ranks 4 --max-buffer 16KiB", 1).said
    assert "would break on offset or interleaved datatypes" in said
    assert re.search(f"the job aborted in {collective} of .* with displaced datatypes", said)


ORDER, MIXED = {"commutative": False}, {"datatype": "mixed"}
BROKEN = {
    "openmpi": [
        *((Call("allreduce", 4, 1212, **ORDER), name) for name in ("ring", "segmented_ring(segment=256)")),
        *((Call("reduce", 4, 1212, root=1, **ORDER), name) for name in ("chain", "pipeline", "binary", "binomial")),
        *((Call("reduce_scatter", 4, 12, **ORDER), name) for name in ("recursive_halving", "ring")),
        *((Call("bcast", 4, 1212, **MIXED), f"{name}(segment=256)") for name in ("binomial", "split_binary_tree")),
        *((Call("bcast", 4, 12, **MIXED), name) for name in ("scatter_allgather", "scatter_allgather_ring")),
        (Call("gather", 4, 1212, **MIXED), "linear_sync(segment=256)"),
        (Call("alltoall", 4, 12, "sent-strided"), "modified_bruck"),
    ],
    "openmpi-5.0": [
        (Call("alltoall", 4, 32772, "struct"), "modified_bruck"),
        *((Call(collective, 4, 12, "sent-strided"), "sparbit") for collective in ("allgather", "allgatherv")),
    ],
    "mpich": [
        (Call("allgatherv", 4, 20004, "mixed-strided"), "ring"),
        (Call("alltoall", 4, 20004, "struct"), "brucks"),
        *((Call(name, 4, 12, "pairs"), "noncommutative") for name in ("reduce_scatter", "reduce_scatter_block")),
    ],
    "mpich-5.0": [
        *((Call(collective, 4, 12, "displaced"), "k_brucks") for collective in ("allgather", "alltoall")),
        *((Call("allgather", 4, 12, "sent-strided"), f"recexch_{way}") for way in ("doubling", "halving")),
    ],
}


@pytest.fixture
def is_right(library, workdir):
    """Whether a call is right under the file `tuning`, or else under a plain launch."""
    counts = (4,) if library == "openmpi" else (2, 2)
    probe = probe_for(library, export_unchecked(table(library)), counts)

    def run(call, tuned):
        launch = check_for(library, "tuning", counts).loading(workdir / "tuning") if tuned else Launch()
        try:
            return probe.run([], launch, 10 * (1 + probe.seconds), [call])[call].right
        except Aborted:
            return False

    return run


@on(*BROKEN)
def test_what_is_left_out_breaks_a_call_that_is_right_under_a_plain_launch(library, is_right, request):
    policy = Policy(version=installation(library).version)
    for call, name in BROKEN[request.node.callspec.params["library"]]:
        assert policy.flaw(call.collective, f"{library}.{name}"), name
        export_unchecked(table(library, **{call.collective: [rule(name)]}))
        assert (is_right(call, tuned=False), is_right(call, tuned=True)) == (True, False), (call, name)


@on("openmpi")
@pytest.mark.parametrize(
    ("call", "rules"),
    [
        (Call("scatter", 4, 1024, ignored="null"), "1 15 1 0 2\n0 1 0 0\n4096 2 0 0"),
        (Call("allgather", 4, 1200, in_place=True, ignored="differing"), "1 0 1 0 2\n0 2 0 0\n4096 4 0 0"),
        (Call("allgatherv", 4, 12, "mixed-strided"), "1 1 1 0 2\n0 2 0 0\n12 3 0 0"),
    ],
    ids=["scatter", "allgather", "allgatherv"],
)
def test_ranks_that_disagree_on_the_size_break_a_choice_by_size(library, is_right, call, rules):
    assert Policy().size_flaw("openmpi", call.collective)
    Path("tuning").write_text(rules)
    assert (is_right(call, tuned=False), is_right(call, tuned=True)) == (True, False)


@on("mpich", "mpich-5.0")
def test_a_guard_keeps_from_an_algorithm_the_calls_that_it_breaks(library, is_right):
    calls = {"pairwise": Call("reduce_scatter", 4, 12, in_place=True, uneven=True)}
    if installed_version(library) > "4.1":
        names = ("ring", "k_reduce_scatter_allgather", "recexch", "tree")
        calls = dict.fromkeys(names, Call("allreduce", 4, 1212, "displaced"))
    for name, call in calls.items():
        export(table(library, **{call.collective: [rule(name)]}))
        assert is_right(call, tuned=True), name
        for tree in map(Path, ("tuning", "tuning.ch4")):
            tree.write_text(re.sub("(is_op_built_in|is_block_regular)=yes", "is_multi_threaded=no", tree.read_text()))
        assert not is_right(call, tuned=True), name


@needs_openmpi
def test_a_broadcast_with_two_datatypes_is_right_under_the_file_of_the_readme():
    command("run platforms=fat-tree nodes=[8,16,32] sizes=8..4MiB collectives=bcast cluster=serial")
    launch = command("select outputs/default --format openmpi --out rules.txt").out.splitlines()[-1]
    launch = re.sub(r"--map-by \S+", "", launch).split()  # All ranks are on this host.
    assert read_table("rules.txt").lookup("bcast", 8, 20004)
    subprocess.run(["mpicc.openmpi", DATA / "bcast-two-datatypes.c", "-o", "app"], check=True)
    local = "--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader"
    local += " --mca mpi_yield_when_idle 1 --mca oob_tcp_if_include lo --timeout 60"
    for arguments in ("20004 1667", "65536 1", "16384 1"):
        words = ["mpirun.openmpi", "-n", "8", *local.split(), *launch[1:], *arguments.split()]
        assert subprocess.run(words, capture_output=True, text=True, check=True).stdout == "wrong elements: 0\n"


@needs_openmpi
@pytest.mark.parametrize(
    ("rules", "option", "call"),
    [
        ("1 2 1 0 1\n0 4 0 0", "--commutative", "with a non-commutative operation gave a wrong result"),
        ("1 7 1 0 1\n0 3 0 256", "--uniform-types", "-strided datatypes"),
    ],
    ids=["ring", "segments"],
)
def test_verify_fails_a_file_on_the_calls_that_its_header_does_not_rule_out(rules, option, call):
    Path("rules").write_text(rules)
    said = command("verify rules --ranks 4", 1).said
    assert call in said
    assert f"Add {option} if" in said
    assert "Passed" in command(f"verify rules --ranks 4 {option}").said
    command(f"select rules --format openmpi --out stated {option}")
    assert "Assumed, and not tried otherwise" in command("verify stated --ranks 4").said


@on("mpich")
def test_verify_fails_a_flawed_rule_whose_calls_are_too_large_to_make(library):
    export_unchecked(table(library, allgatherv=[rule("ring", min_ranks=4, max_ranks=4, min_size=64, max_size=64)]))
    assert "Fault: allgatherv mpich.ring would break on" in command("verify tuning --ranks 4", 1).said


@on("mpich-4.2.3")
def test_verify_fails_a_tree_type_that_the_release_misreads(library):
    text = export(table(library, allreduce=[rule("tree", min_ranks=6, max_ranks=6)])).read_text()
    assert "Passed" in command("verify tuning --ranks 6").said
    Path("tuning").write_text(text.replace("tree_type=1", "tree_type=knomial_1"))
    assert "but the file says mpich.tree" in command("verify tuning --ranks 6", 1).said
