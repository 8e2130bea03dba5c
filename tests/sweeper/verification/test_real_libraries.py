"""The installed Open MPI and MPICH under our files, and under files with the mistakes that they pass over."""

import json
from itertools import chain
from pathlib import Path

import pytest

import simcore
import sweeper
from simcore.labels import Label
from sweeper.libraries.assumptions import ASSUMPTIONS
from sweeper.libraries.checks import NO_RULE, Call
from sweeper.libraries.launching import Launch
from sweeper.libraries.mpich.algorithms import leaf_key, loading
from sweeper.libraries.mpich.base import find_base
from sweeper.libraries.openmpi import writer
from sweeper.libraries.openmpi.algorithms import ALGORITHMS
from sweeper.libraries.policy import Policy
from sweeper.libraries.table_file import read_table
from sweeper.verification.verdict import Limits, verify_file
from tests.sweeper.libraries.helpers import command, rule, table
from tests.sweeper.verification.releases import (
    check_for,
    export,
    export_unchecked,
    installation,
    installed_version,
    needs_mpich,
    needs_openmpi,
    on,
    probe_for,
)
from tests.sweeper.verification.test_legal_calls import every_algorithm

pytestmark = pytest.mark.usefixtures("workdir")

LIMITS = Limits(ranks=6, buffer=1 << 24)
# On 4 ranks and more, allreduce goes from the linear algorithm to the ring at 4,096 bytes. Neither is the default.
RULES = "# Assumes: commutative\n1\n2\n2\n0 1\n0 0 0 0\n4 2\n0 1 0 0\n4096 4 0 0\n"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    keys = {"platforms": ["fat-tree"], "collectives": list(ALGORITHMS)}
    keys |= {"algorithms": ["openmpi.*", "mpich.*"], "nodes": [4, 6, 16], "sizes": [64, "2KiB", "128KiB"]}
    sweeper.run(keys | {"cluster": "serial"}, out=(folder := tmp_path_factory.mktemp("swept")), cache=None)
    return folder


@on()
def test_a_table_from_a_real_sweep_is_obeyed_at_its_thresholds(library, swept):
    select = f"select {swept} --library {library} --library-version {installed_version(library)}"
    select += " --no-audit --min-gain 0%"  # More rules, and no large calls.
    command(f"{select} --format json --out table.json")
    command(f"{select} --format {library} --out tuning")
    derived, verdict = read_table("table.json"), verify_file(Path("tuning"), LIMITS)
    swept, sizeless = derived.swept_ranks, {name for name in derived.rules if Policy().is_sizeless(library, name)}
    assert verdict.passed, verdict
    assert verdict.too_large == 0

    exported = {collective for collective, rules in derived.rules.items() if rules}
    assert len(exported) >= 5
    assert {finding.call.collective for finding in verdict.findings if is_tuned(finding)} == exported
    # Against the table's own sizes, so that a wrong meaning of size in both the writer and the reader would show.
    direct = {
        finding.call: finding
        for finding in verdict.findings
        if finding.rule_ranks == finding.call.ranks and finding.call.ranks in swept
    }
    for call, finding in direct.items():
        chosen = derived.lookup(*call[:3])
        # In MPICH's tree, a rule for what the library picks anyway is no rule.
        if chosen and (library == "openmpi" or finding.rule != NO_RULE):
            assert finding.ran.partition("(")[0] == chosen.algorithm, finding
        else:
            assert not is_tuned(finding)
    near = {name for name in exported if any(kept.ranks.first <= LIMITS.ranks for kept in derived.rules[name])}
    assert {at.collective for _, at in switches(direct.values(), "size")} == near - sizeless
    assert len(near - sizeless) >= 3
    assert {at.collective for _, at in switches(verdict.findings, "size")} == exported - sizeless
    # Where a rule has no size, its threshold is a rank count.
    in_the_file = [finding for finding in verdict.findings if finding.rule_ranks == finding.call.ranks]
    assert {at.collective for _, at in switches(in_the_file, "ranks")} >= near & sizeless


def is_tuned(finding):
    return finding.unlike_default and finding.rule != NO_RULE


def switches(findings, field):
    """Calls just below and at a threshold, of which one ran what the default does not."""
    by_call = {(finding.rule_ranks if field == "size" else 0, finding.call): finding for finding in findings}
    for (block, call), at in by_call.items():
        below = by_call.get((block, call._replace(**{field: getattr(call, field) - 1})))
        if below and below.rule != at.rule and (below.unlike_default or at.unlike_default):
            yield below.call, call


@on("mpich", "mpich-4.2.3", "mpich-4.3.2", "mpich-5.0")
def test_mpichs_leaves_send_the_messages_that_were_simulated(library, tmp_path):
    chosen = every_algorithm(library, ASSUMPTIONS)
    calls = {
        Call(collective, 4, each.sizes.first): each.algorithm
        for collective, rules in chosen.rules.items()
        for each in rules
        if each.sizes.first
    }
    file = export(chosen).absolute()
    seen = probe_for("mpich", file, (1,) * 4).run(list(calls), Launch((), loading(file)))
    assert len(calls) > 20
    for call, label in calls.items():
        name, parameters = Label(label).parts()
        plan = simcore.messages(call.collective, name, ranks=4, size=call.size, element_bytes=1, **parameters)
        sent = [[int(note[5:]) for note in notes if note.startswith("send")] for notes in seen[call].notes]
        # In later releases, what a rank sends to itself does not go through UCX.
        visible = (plan.src != plan.dst) | (installed_version(library) < "4.1")
        simulated = [plan.nbytes[(plan.src == rank) & visible].tolist() for rank in range(4)]
        assert list(map(len, sent)) == list(map(len, simulated)), label
        for real, model in zip(chain(*sent), chain(*simulated), strict=True):
            assert real in (model, 1), label  # UCX is given a type with gaps as one element.


@needs_openmpi
def test_the_command_confirms_a_good_file_and_fails_one_that_is_dropped(monkeypatch):
    Path("rules.txt").write_text(RULES)
    ran = command("verify rules.txt --ranks 4 --verbose")
    assert "allreduce 4 4095 basic_linear tuned allreduce 4 4096 ring tuned" in ran.said
    assert "Passed: Open MPI" in ran.said
    monkeypatch.setattr(writer, "loading", lambda *_: {})
    assert "but the file says openmpi.ring" in command("verify rules.txt --ranks 4", 1).said


@needs_openmpi
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rule-file-version-2\n" + RULES, "drops a file with a version header"),
        ('{"module": "tuned", "collectives": {"allreduce": [{"rules": [{"alg": 1}]}]}}', "drops a JSON file"),
        ("1 0 1 4 1\n0 7 0 0", "MPI_ERR_ARG"),
        ("1 3 1 0 1\n0 5 0 0", "on 4 ranks: MPI_ERR_UNSUPPORTED_OPERATION"),
        ("1 3 1 64 1\n0 5 0 0", "aborted in alltoall"),
    ],
    ids=["header", "json", "later id", "two_proc", "below the first block"],
)
def test_a_file_that_open_mpi_drops_or_aborts_on_fails(text, message):
    if installation("openmpi").version >= (4, 1, 8) and "alltoall" not in message:
        pytest.skip("this Open MPI may take the file")
    Path("rules").write_text(text)
    ran = command("verify rules --ranks 4", 1)
    assert message in ran.said
    assert "aborted" in ran.said or "but the file says" in ran.said


@needs_openmpi
def test_a_rule_for_many_ranks_is_tried_on_few():
    Path("rules").write_text(RULES.replace("4 2", "1024 2"))
    assert "allreduce 4 for 1024 4096 ring tuned" in command("verify rules --ranks 4 --verbose").said


@needs_openmpi
def test_a_rule_that_picks_the_default_anyway_proves_nothing():
    Path("rules").write_text("1 14 1 0 1\n0 1 0 0")
    assert "Not confirmed" in command("verify rules --ranks 4", 1).said


@pytest.fixture(scope="module")
def under_rules(tmp_path_factory):
    """Makes calls on 4 ranks of Open MPI, with the flags that `select` prints."""
    (empty := tmp_path_factory.mktemp("probe") / "empty").write_text("0\n")
    probe = probe_for("openmpi", empty, (4,))

    def run(text, calls):
        Path("rules").write_text(text)
        launch = check_for("openmpi", "rules", (4,)).loading(Path("rules"))
        return list(probe.run(calls, launch).values())

    return run


def entered(seen):
    return {notes[0].partition(",")[0].partition("_intra_")[2] if notes else None for notes in seen.notes}


@needs_openmpi
def test_an_allgather_in_place_without_a_send_count_keeps_the_default(under_rules):
    text = export_unchecked(table(allgather=[rule("ring", min_size=8)])).read_text()
    call = Call("allgather", 4, 1024)
    plain, in_place = under_rules(text, [call, call._replace(in_place=True, ignored="null")])
    assert (entered(plain), entered(in_place)) == ({"ring"}, {"recursivedoubling"})
    assert in_place.right


@needs_mpich
@pytest.mark.parametrize(
    ("collective", "branch"),
    [
        ("alltoall", {"algorithm=MPIR_Alltoall_intra_pairwise": {}}),
        ("allreduce", {"algorithm=MPIR_Allreduce_intra_reduce_scatter_allgather": {}}),
        ("bcast", {"avg_msg_size<=100": {"algorithm=MPIR_Bcast_intra_binomial": {}}}),
    ],
    ids=["in place", "unguarded", "no closing any"],
)
def test_a_tree_that_breaks_mpich_fails(collective, branch):
    Path("tuning").write_text(json.dumps(find_base().tree | {f"collective={collective}": {"comm_type=intra": branch}}))
    assert "Fault:" in command("verify tuning --ranks 4", 1).said


@needs_mpich
def test_a_tree_with_another_versions_algorithm_fails_though_no_call_reaches_it():
    base = find_base()
    name = "k_dissemination" if base.version < (4, 1) else "dissemination"
    branches = base.tree["collective=barrier"] | {"comm_type=inter": {leaf_key("barrier", name): {}}}
    Path("tuning").write_text(json.dumps(base.tree | {"collective=barrier": branches}))
    assert f"Fault: barrier mpich.{name}: it" in command("verify tuning", 1).said


def test_mistakes_are_named_before_anything_runs(monkeypatch):
    monkeypatch.setenv("PATH", "")
    files = {"rules": RULES, "short": RULES[:-4], "ours": "collectives: {}", "part": '{"collective=bcast": {}}'}
    for name, text in files.items():
        Path(name).write_text(text)
    for words, message in {
        "missing": "cannot read the file missing",
        "short": "would drop the whole file",
        "ours": "no library loads ours",
        "part": "no complete tree",
        "rules": "found no mpiexec and mpicc of Open MPI",
        "rules --ranks 1000": "1,000 is not from 4 to 64",
        "rules --max-buffer 2GiB": "past the limit",
    }.items():
        assert message in command(f"verify {words}", 2).err
