"""The openmpi and mpich families do what the libraries do: the same messages, posts, waits, reductions and copies."""

import re
from collections import Counter

import pytest

import simcore
from simcore.algorithms.registry import algorithms
from tests.needs import REQUIRED, needs_program
from tests.observe import records
from tests.observe.behaviour import difference
from tests.observe.cases import Case, cases_of
from tests.observe.libraries import INSTALLED, LIBRARIES, Han, OpenMPI
from tests.sweeper.verification.releases import FOLDER

LIVE_RANKS = (2, 3, 6, 7, 8)
"""Waiting ranks spin, so more are slow on a small machine. The recorded calls have up to 64."""
LIVE_NODES = ("0011", "001122", "01122334", "0123401234")

installed = pytest.mark.parametrize(
    "family", [pytest.param(family, marks=needs_program(*library.programs)) for family, library in INSTALLED.items()]
)


def assert_alike(name, observations):
    found = [(case, difference(case, ranks, LIBRARIES[name].aspects)) for case, ranks in observations]
    faults = [f"{case}: {' in '.join(fault)}" for case, fault in found if fault]
    assert found
    assert not faults, f"{len(faults)} cases differ:\n" + "\n".join(faults[:5])


def recorded(name):
    return {case[:2] for collective in records.collectives(name) for case, _ in records.load(name, collective)}


@pytest.mark.parametrize(("name", "collective"), [(name, c) for name in LIBRARIES for c in records.collectives(name)])
def test_recorded_observations(name, collective):
    assert_alike(name, records.load(name, collective))


@pytest.mark.parametrize("family", INSTALLED)
def test_every_algorithm_has_been_observed(family):
    catalogued = {(found.collective, found.name) for found in algorithms() if found.family == family}
    catalogued = {found for found in catalogued if not found[1].startswith("mpich.ch4")}  # See test_ch4.py.
    assert recorded(family) | recorded(f"{family}5") | (recorded("han") if family == "openmpi" else set()) == catalogued


@installed
def test_installed_library(family, tmp_path):
    library = INSTALLED[family](tmp_path)
    # Another seed than that of the recorded cases.
    cases = [case for algorithm in library.catalogued() for case in cases_of(algorithm, seed=1, sparse=True)]
    cases = [case for case in cases if case.nodes or case.ranks in LIVE_RANKS]
    assert {case[:2] for case in cases} == set(library.algorithms) >= recorded(family)
    assert_alike(family, zip(cases, library.observe(cases), strict=True))


@needs_program(*OpenMPI.programs)
@pytest.mark.skipif(not (REQUIRED or (FOLDER / "openmpi-5.0").is_dir()), reason="needs openmpi-5.0: run .ci/mpi")
def test_han_on_faked_nodes(tmp_path):
    library = Han(tmp_path)
    cases = [case for algorithm in library.catalogued() for case in cases_of(algorithm, seed=1)]
    cases = [case for case in cases if case.nodes in LIVE_NODES][::2]
    assert {case[:2] for case in cases} == recorded("han")
    assert_alike("han", zip(cases, library.observe(cases), strict=True))


@needs_program(*OpenMPI.programs)
def test_open_mpi_monitoring_counts_the_same_traffic(tmp_path):
    """Its counters owe nothing to the hooks. A run with an empty call gives the share of the set-up."""
    library = OpenMPI(tmp_path)
    case = Case("allreduce", "openmpi.segmented_ring", 5, 8056, parameters={"segment": 512})
    options = {"pml": "ob1,monitoring", "pml_monitoring_enable": 2, "pml_monitoring_enable_output": 3}

    def traffic(case, name):
        library.launch(5, False, [case], (options | {"pml_monitoring_filename": tmp_path / name}).items())
        totals = Counter()
        for file in tmp_path.glob(f"{name}.*.prof"):
            for src, dst, nbytes, count in re.findall(
                r"^[IE]\t(\d+)\t(\d+)\t(\d+) bytes\t(\d+)", file.read_text(), re.M
            ):
                totals.update({(int(src), int(dst), "bytes"): int(nbytes), (int(src), int(dst), "count"): int(count)})
        return totals

    sent, expected = simcore.messages(**case.arguments()), Counter()
    for src, dst, nbytes in zip(sent.src, sent.dst, sent.nbytes, strict=True):
        expected.update({(src, dst, "bytes"): nbytes, (src, dst, "count"): 1})
    assert traffic(case, "call") - traffic(case._replace(size=0), "empty") == expected
    assert len(sent) > 40


@pytest.mark.parametrize(
    ("line", "aspect"),
    [
        ("r1 s1:8 w2 +8 =8", None),
        ("r1 s1:16 w2 +8 =8", "messages"),
        ("r1 s0:8 w2 +8 =8", "messages"),
        ("r1 s1:8 s1:0 w3 +8 =8", "messages"),
        ("refused", "messages"),
        ("r1 i1:8 w2 +8 =8", "order"),
        ("r1 w1 s1:8 w1 +8 =8", "order"),
        ("r1 s1:8 w2 +0 =8", "reduced"),
        ("r1 s1:8 w2 +8 =0", "copied"),
    ],
)
def test_every_kind_of_difference_is_noticed(line, aspect):
    found = difference(Case("allreduce", "openmpi.recursive_doubling", 2, 8), [line, "r0 s0:8 w2 +8 =16"])
    assert (found and found[0]) == aspect


@pytest.mark.parametrize(("line", "alike"), [("r1 i1:8 +0 =0", True), ("i1:8 r1 +0 =0", False)])
def test_the_order_of_posts_is_compared_where_waits_do_not_show(line, alike):
    case = Case("allreduce", "mpich.recursive_doubling", 2, 8)
    assert (difference(case, [line, "r0 i0:8 +0 =0"], LIBRARIES["mpich5"].aspects) is None) == alike
