"""`verify` on several faked nodes, where a plain run uses han or MPICH's device."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import sweeper
from sweeper.libraries.checks import COLLECTIVES, NO_RULE, Call
from sweeper.libraries.table_file import read_table
from tests.needs import DATA, needs_program
from tests.sweeper.libraries.helpers import command
from tests.sweeper.verification.releases import NEEDS, installation, installed_version, on, run_on_nodes

pytestmark = pytest.mark.usefixtures("workdir")

EVERY_LIBRARY = on("openmpi", "openmpi-5.0", "mpich", "mpich-5.0")
NODE_AWARE = on("openmpi-5.0", "mpich")
BESIDE = {"openmpi": Path("tuning.han"), "mpich": Path("tuning.ch4")}
TABLES = {
    "openmpi": """
library: openmpi
assumes: [commutative, uniform-types]
collectives:
  allreduce:
    - {min_ranks: 6, max_ranks: 6, min_size: 1000, max_size: 2000, algorithm: basic_linear}
    - {min_ranks: 6, max_ranks: 900, min_size: 5000, max_size: 70000, algorithm: han_simple}
  allgather: [{min_ranks: 512, max_ranks: 600, min_size: 100, max_size: 200, algorithm: ring}]
  barrier: [{min_ranks: 4, max_ranks: 4, algorithm: double_ring}]
""",
    "mpich": """
library: mpich
collectives:
  allreduce: [{min_ranks: 6, max_ranks: 6, min_size: 1000, max_size: 2000, algorithm: recursive_doubling}]
  alltoall: [{min_ranks: 512, max_ranks: 600, min_size: 100, max_size: 200, algorithm: pairwise}]
  barrier: [{min_ranks: 4, max_ranks: 4, algorithm: dissemination}]
  bcast: [{min_ranks: 6, max_ranks: 900, min_size: 600000, max_size: 700000, algorithm: ch4_alpha}]
""",
}
SMALL = "library: {}\ncollectives:\n  bcast: [{{min_ranks: 4, max_ranks: 4, min_size: {}, algorithm: {}}}]\n"


def select(library, text, options=""):
    Path("mine.yaml").write_text(text)
    return command(f"select mine.yaml --format {library} --out tuning {options}")


def select_bcast(library, least=1024, options=""):
    name = "chain" if library == "openmpi" else "scatter_ring_allgather"
    return select(library, SMALL.format(library, least, name), options)


def write_site_file(library):
    if library == "openmpi":
        Path("site").write_text("1 2 1 0 1\n0 1 0 0\n")
    else:
        select(library, "library: mpich\ncollectives:\n  allgather: [{max_ranks: 8, algorithm: ring}]", "--out site")


def edit(old, new, to="tuning"):
    Path(to).write_text(Path("tuning").read_text().replace(old, new))


def faults(path="tuning"):
    return command(f"verify {path} --ranks 4 --max-buffer 16KiB", 1).said


@EVERY_LIBRARY
def test_ruled_calls_of_a_written_table_obey_and_all_others_are_untouched(library):
    select(library, TABLES[library])
    verdict = sweeper.verify("tuning", ranks=6)
    assert verdict.passed, verdict
    assert verdict.nodes.counts == (3, 3)
    found = {(finding.rule_ranks, finding.call): finding for finding in verdict.findings}
    flat = "openmpi.basic_linear" if library == "openmpi" else "mpich.recursive_doubling"
    for size in (1000, 2000):
        assert found[6, Call("allreduce", 6, size)][2:] == (flat, True, True, flat)
    outside = [Call("allreduce", 6, 999), Call("allreduce", 6, 2001), Call("allreduce", 5, 1000), Call("barrier", 5, 0)]
    for call in outside:
        assert found[call.ranks, call][2:5] == (NO_RULE, True, False)
    others = [finding for finding in verdict.findings if finding.rule == NO_RULE]
    assert not any(finding.unlike_default for finding in others)
    assert {finding.call.collective for finding in others} == set(COLLECTIVES)
    assert {finding.call.spread for finding in others} == {"usual", "node"}
    tuned = [finding for finding in verdict.findings if finding.unlike_default]
    assert {finding.call.size for finding in tuned if finding.rule_ranks == 512} == {100, 200}
    if library == "mpich":
        assert any(finding.ran == "mpich.ch4_alpha" and finding.rule_ranks > 6 for finding in verdict.findings)
    elif installed_version(library) > "5":
        assert found[6, outside[0]].ran == "openmpi.han"
        assert {finding.rule_ranks for finding in tuned if finding.ran == "openmpi.han_simple"} == {6, 7}
    else:
        assert "han_simple do nothing before Open MPI 5.0" in " ".join(verdict.remarks)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    keys = {"platforms": ["fat-tree"], "collectives": ["allreduce", "bcast", "reduce", "alltoall"]}
    keys |= {"algorithms": ["openmpi.*", "mpich.*"], "nodes": [4, 8], "ranks_per_node": 4}
    keys |= {"sizes": [64, "8KiB", "256KiB"], "cluster": "serial"}
    sweeper.run(keys, out=(folder := tmp_path_factory.mktemp("swept")), cache=None)
    return folder


@EVERY_LIBRARY
def test_the_same_for_a_table_from_a_sweep_of_full_nodes(library, swept):
    promises = "--commutative --uniform-types"
    derive = f"select {swept} --library {library} --library-version {installed_version(library)} {promises}"
    command(f"{derive} --format json --out table.json")
    command(f"select table.json --library-version {installed_version(library)} --format {library} --out tuning")
    derived, verdict = read_table("table.json"), sweeper.verify("tuning", ranks=6, max_buffer="512KiB")
    assert verdict.passed, verdict
    assert verdict.nodes.counts == (3, 3)
    ruled = [finding for finding in verdict.findings if finding.rule != NO_RULE]
    assert any(finding.unlike_default for finding in ruled)
    # Against the table itself, so that the same mistake in the writer and in verify's reader would show.
    for finding in ruled:
        rule = derived.lookup(finding.call.collective, finding.rule_ranks, finding.call.size, nodes=2)
        assert finding.ran.partition("(")[0] == rule.algorithm.name, finding
    assert not any(finding.unlike_default for finding in verdict.findings if finding not in ruled)


@on("openmpi-5.0", "mpich-5.0")
@pytest.mark.parametrize(
    ("layout", "nodes"),
    [
        ("ranks_per_node 1", ((1,) * 4, False)),
        ("ranks_per_node 8; placement cyclic", ((2, 2), True)),
    ],
)
def test_the_nodes_are_like_the_tables(library, layout, nodes):
    select_bcast(library)
    edit("Layout: not recorded", f"Layout: {layout}")
    verdict = sweeper.verify("tuning", ranks=4, max_buffer="16KiB")
    assert verdict.passed, verdict
    assert verdict.nodes == nodes


@on("openmpi-5.0")
def test_a_rule_that_reaches_hans_steps_is_reported_as_that(library):
    select(library, SMALL.format(library, 0, "pipeline").replace("4", "2"))
    said = command("verify tuning --ranks 4 --max-buffer 16KiB --verbose").said
    assert "allgather 4 16 han steps" in said
    assert "Rules also reached the steps of" in said


@NODE_AWARE
def test_a_missing_second_file_fails(library):
    select_bcast(library)
    BESIDE[library].unlink()
    assert f"Fault: there is no {BESIDE[library]}" in faults()


@NODE_AWARE
@pytest.mark.parametrize(
    ("stale", "fault"),
    [
        (2048, "bcast of 1,024 bytes on 4 ranks ran .*, but the file says"),
        (512, "bcast of 1,023 bytes on 4 ranks has no"),
    ],
    ids=["hands over too little", "hands over too much"],
)
def test_a_stale_second_file_fails_by_its_checksum_and_by_what_runs(library, stale, fault):
    select_bcast(library, stale)
    old = BESIDE[library].read_text()
    select_bcast(library)
    BESIDE[library].write_text(old)
    assert "is not the one that was exported with tuning" in faults()
    if (library, stale) != ("mpich", 512):  # Its trees do not tell that from a rule for the flat default's choice.
        edit("Beside:", "Gone:")
        assert re.search(f"Fault: {fault}", faults())


@NODE_AWARE
def test_a_second_file_that_the_library_would_drop_is_refused(library):
    select_bcast(library)
    BESIDE[library].write_text(BESIDE[library].read_text()[:-12])
    assert BESIDE[library].name in command("verify tuning", 2).err


@NODE_AWARE
def test_a_launch_line_that_turns_a_component_off_fails(library):
    select_bcast(library)
    edit("Launch: mpirun", "Launch: mpirun --mca coll ^han")
    edit("Launch: MPIR", "Launch: MPIR_CVAR_DEVICE_COLLECTIVES=none MPIR")
    said = faults()
    assert "off, also for calls without a rule" in said
    assert "allreduce of 16 bytes on 4 ranks has no rule, but ran" in said


@NODE_AWARE
def test_a_file_without_a_launch_line_or_a_second_file_is_to_be_exported_again(library):
    select_bcast(library)
    edit("Launch:", "Gone:", to="old")
    said = faults("old")
    assert re.search(r"keeps ruled calls unless \S+ hands them over; export .* again", said)
    assert "but the file says" in said


@on("openmpi")
def test_a_file_of_the_released_version_still_passes(library):
    ran = command(f"verify {DATA}/released/rules.txt --ranks 6 --max-buffer 64KiB --commutative --uniform-types")
    assert "Passed" in ran.said


@on("openmpi")
def test_only_the_settings_of_collectives_are_taken_from_a_file(library):
    select_bcast(library)
    edit("Launch: mpirun", "Launch: mpirun --mca plm_rsh_agent false")
    assert sweeper.verify("tuning", ranks=4, max_buffer="16KiB").passed


@pytest.mark.parametrize(
    ("library", "variables", "expected"),
    [
        pytest.param(release, variables, expected, marks=NEEDS[release])
        for release, variables, expected in [
            ("openmpi", "OMPI_MCA_coll_adapt_priority=100", ["adapt outranks the files", "ran another component"]),
            (
                "openmpi",
                "OMPI_MCA_coll_tuned_allreduce_algorithm=1",
                ["the flags bring to life", "on 4 ranks has no rule, but ran openmpi.basic_linear"],
            ),
            (
                "openmpi",
                "OMPI_MCA_coll_tuned_use_dynamic_rules=1 OMPI_MCA_coll_tuned_dynamic_rules_filename={}/site",
                ["/site, and the flags displace it", "allreduce of 16 bytes on 4 ranks has no rule"],
            ),
            ("mpich", "MPIR_CVAR_BCAST_INTRA_ALGORITHM=binomial", ["beats the rules for bcast", "but the file says"]),
            ("mpich", "MPIR_CVAR_COLL_SELECTION_TUNING_JSON_FILE={}/site", ["displace its choice for allgather"]),
            ("mpich", "MPIR_CVAR_ENABLE_HCOLL=1", ["hcoll outranks the files"]),
        ]
    ],
    indirect=["library"],
)
def test_what_a_site_sets_is_named(library, variables, expected, monkeypatch):
    write_site_file(library)
    select_bcast(library)
    for setting in variables.format(Path.cwd()).split():
        monkeypatch.setenv(*setting.split("="))
    said = faults()
    assert all(words in said for words in expected), said


@on("openmpi", "mpich")
def test_a_sites_file_whose_rules_the_export_keeps_is_no_fault(library, monkeypatch):
    write_site_file(library)
    monkeypatch.setenv("OMPI_MCA_coll_tuned_use_dynamic_rules", "1")
    for name in ("OMPI_MCA_coll_tuned_dynamic_rules_filename", "MPIR_CVAR_COLL_SELECTION_TUNING_JSON_FILE"):
        monkeypatch.setenv(name, str(Path("site").absolute()))
    select_bcast(library, options="--base site" if library == "mpich" else "")
    assert "Passed" in command("verify tuning --ranks 4 --max-buffer 16KiB").said


@NODE_AWARE
@needs_program("setpriv")
@pytest.mark.skipif(os.geteuid() != 0, reason="every other test already runs without root")
def test_it_needs_no_root(library, monkeypatch):
    select_bcast(library)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("tuning", BESIDE[library]):
            shutil.copy(name, folder)
        shutil.chown(folder, "nobody")
        # The user may read this checkout and its Python wherever they lie, and can do nothing else of root's.
        user = "setpriv --reuid nobody --regid nogroup --clear-groups"
        user += " --inh-caps +dac_read_search --ambient-caps +dac_read_search"
        words = [*user.split(), sys.executable, "-m", "sweeper.cli", "verify", "tuning", "--ranks", "4"]
        monkeypatch.setenv("HOME", folder)
        ran = subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=300)
    assert "Passed" in ran.stdout, ran


@on("openmpi-5.0")
def test_a_broadcast_that_only_han_gets_right_stays_right(library):
    installation(library).build([DATA / "bcast-two-datatypes.c"], Path("app"))
    printed = shlex.split(select_bcast(library).out.splitlines()[-1])[1:-1]

    def is_right(flags):
        try:
            return "wrong elements: 0" in run_on_nodes(library, (8, 8), ["./app", "1048584", "131073"], True, flags)
        except AssertionError:
            return False

    assert [is_right(flags) for flags in ([], printed, ["--mca", "coll", "^han"])] == [True, True, False]
