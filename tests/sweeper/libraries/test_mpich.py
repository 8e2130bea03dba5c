"""MPICH's trees, trap by trap, on a made-up base."""

import json
import re
from dataclasses import replace
from functools import partial

import pytest

import simcore
import sweeper
from simcore import InputError
from simcore.algorithms.registry import COLLECTIVES, algorithms
from simcore.labels import Label
from sweeper.experiment.platforms import given_platform
from sweeper.libraries.checks import Call
from sweeper.libraries.mpich.algorithms import lacks, leaf_key
from sweeper.libraries.mpich.base import find_base, read_base
from sweeper.libraries.mpich.library import LIBRARY
from sweeper.libraries.mpich.routes import Communicator, follow
from sweeper.libraries.mpich.tree import format_tree, movable, patched
from sweeper.reporting import usage
from tests.sweeper.helpers import sweep
from tests.sweeper.libraries.helpers import exported, rule, table
from tests.sweeper.verification.releases import FOLDER, NEEDS

OLD, NEW = (4, 0), (5, 0)


def reached(tree, collective, ranks, size, nodes=None, **facts):
    comm = Communicator(nodes or ranks, "parent" if nodes else "flat", nodes == 1)
    return follow(movable(tree[f"collective={collective}"]), Call(collective, ranks, size, **facts), comm)


def leaf(collective, name):
    return {leaf_key(collective, name): {}}


def base_branch(collective):
    ruled = leaf(collective, "ruled")
    return ruled if "scan" in collective else {"comm_type=intra": ruled, "comm_type=inter": leaf(collective, "inter")}


BASE = {f"collective={prefix}{name}": base_branch(prefix + name) for prefix in ("", "i") for name in COLLECTIVES}

DEVICE = {f"collective={name}": {"comm_type=intra": leaf(name, "ch4_own")} for name in COLLECTIVES}


def saved_base(path, tree=BASE):
    path.write_text(json.dumps(tree))
    path.with_name(f"{path.name}.ch4").write_text(json.dumps(DEVICE))
    return path


def tree_of(version=OLD, base=BASE, **collectives):
    return json.loads(patched(table("mpich", **collectives), base, version))


def runs(tree, collective, ranks, size, **facts):
    return reached(tree, collective, ranks, size, **facts)[0].partition("_intra_")[2]


def chains(tree):
    yield list(tree)
    for inner in tree.values():
        yield from chains(inner)


def test_all_else_in_the_base_is_kept_in_its_order():
    tree = tree_of(bcast=[rule("binomial", min_ranks=4)])
    assert list(tree) == list(BASE)
    assert [key for key in BASE if tree[key] != BASE[key]] == ["collective=bcast"]
    assert tree["collective=bcast"]["comm_type=inter"] == leaf("bcast", "inter")


def test_bounds_are_upper_ones_with_the_communicator_outermost():
    tree = tree_of(bcast=[rule("binomial", min_ranks=4, max_ranks=10, min_size=900, max_size=4096)])
    ruled, binomial = leaf("bcast", "ruled"), leaf("bcast", "binomial")
    sizes = {"avg_msg_size<=899": ruled, "avg_msg_size<=4096": binomial, "avg_msg_size=any": ruled}
    expected = {"comm_size<=3": ruled, "comm_size<=10": sizes, "comm_size=any": ruled}
    assert json.dumps(tree["collective=bcast"]["comm_type=intra"]["comm_hierarchy=parent"]) == json.dumps(expected)


def test_every_chain_ends_in_any_and_no_bound_passes_32_bits():
    ruled = table(
        "mpich", allgather=[rule("ring", min_size=8, max_size="4MiB")], bcast=[rule("binomial", max_size="4GiB")]
    )
    tree = json.loads(patched(ruled, BASE, OLD))
    bounded = [keys for keys in chains(tree) if any("<=" in key for key in keys)]
    assert len(bounded) > 10
    for *bounds, last in bounded:
        limits = [int(key.partition("<=")[2]) for key in bounds]
        assert last.endswith("=any")
        assert limits == sorted(set(limits))
        assert limits[-1] < 2**31
    assert [re.search(r"calls of (\w+)", warning)[1] for warning in usage.warnings(ruled)] == ["allgather", "bcast"]


@pytest.mark.parametrize(
    ("collective", "name", "key"),
    [
        ("allreduce", "recursive_doubling", "avg_msg_size<=99"),
        ("reduce", "binomial", "avg_msg_size<=99"),
        ("alltoall", "brucks", "avg_msg_size<=99"),
        ("allgather", "ring", "total_msg_size<=599"),
        ("allgatherv", "ring", "total_msg_size<=599"),
        ("reduce_scatter", "recursive_doubling", "total_msg_size<=599"),
        ("reduce_scatter_block", "recursive_doubling", "total_msg_size<=599"),
    ],
)
def test_each_collective_has_its_own_key_for_the_size(collective, name, key):
    tree = tree_of(**{collective: [rule(name, min_ranks=6, max_ranks=6, min_size=100)]})
    assert set(re.findall(r"\w+_msg_size<=\d+", json.dumps(tree))) == {key}


@pytest.mark.parametrize("collective", ["gather", "scatter"])
def test_gather_and_scatter_have_no_size_in_bytes(collective):
    with pytest.raises(InputError, match="cannot depend on the size"):
        tree_of(**{collective: [rule("binomial", min_size=8)]})


@pytest.mark.parametrize(
    ("collective", "name", "illegal"),
    [
        ("allreduce", "reduce_scatter_allgather", {"size": 7}),
        ("allreduce", "reduce_scatter_allgather", {"commutative": False}),
        ("reduce", "reduce_scatter_gather", {"size": 7}),
        ("reduce", "reduce_scatter_gather", {"commutative": False}),
        ("allreduce", "ring", {"commutative": False}),
        ("allreduce", "k_reduce_scatter_allgather", {"commutative": False}),
        ("allreduce", "recursive_multiplying", {"commutative": False}),
        *(
            ("allreduce", name, {"datatype": "strided"})
            for name in ("ring", "recexch", "tree", "recursive_multiplying")
        ),
        ("reduce_scatter", "pairwise", {"uneven": True}),
        ("allreduce", "smp", {"commutative": False}),
        ("reduce", "smp", {"commutative": False}),
        ("bcast", "smp", {"nodes": None}),
        ("barrier", "smp", {"nodes": None}),
        ("allgather", "recursive_doubling", {"ranks": 6}),
        ("allgatherv", "recursive_doubling", {"ranks": 6}),
        *(("alltoall", name, {"in_place": True}) for name in ("brucks", "pairwise", "scattered", "k_brucks")),
        ("reduce_scatter", "pairwise", {"commutative": False}),
        ("reduce_scatter", "noncommutative", {"ranks": 6}),
        ("reduce_scatter_block", "recursive_halving", {"commutative": False}),
        ("reduce_scatter_block", "noncommutative", {"ranks": 6}),
    ],
)
def test_a_call_that_breaks_a_restriction_goes_to_the_base(collective, name, illegal):
    tree, legal = tree_of(NEW, **{collective: [rule(name)]}), {"ranks": 8, "size": 8, "nodes": 2}
    assert runs(tree, collective, **legal) == name
    assert runs(tree, collective, **legal | illegal) == "ruled"


def test_a_scan_has_no_branch_for_the_kind_of_communicator():
    tree = tree_of(scan=[rule("recursive_doubling", min_ranks=4)])
    assert [runs(tree, "scan", ranks, 8) for ranks in (3, 4)] == ["ruled", "recursive_doubling"]


def test_a_leaf_spells_out_all_its_parameters():
    tree = tree_of(NEW, allreduce=[rule("recexch", max_size=8), rule("tree(radix=4)")])
    small, large = (reached(tree, "allreduce", 8, size)[1:] for size in (8, 9))
    assert small == ("k=2", "single_phase_recv=0")
    assert large == ("tree_type=knomial_1", "k=4", "chunk_size=0", "buffer_per_child=0")


@pytest.mark.parametrize(
    ("version", "spelled"),
    [((4, 1, 3), "0 1"), ((4, 2, 3), "0 1"), ((4, 3), "kary knomial_1"), (NEW, "kary knomial_1")],
)
def test_a_kind_of_tree_is_a_number_before_4_3_and_then_a_name(version, spelled):
    tree = tree_of(version, allreduce=[rule("tree")], bcast=[rule("tree")])
    leaves = [reached(tree, name, 8, 8) for name in ("bcast", "allreduce")]
    assert [leaf[1] for leaf in leaves] == [f"tree_type={kind}" for kind in spelled.split()]


@pytest.mark.parametrize(("above", "last"), [("comm_type=intra", 7), ("avg_msg_size=any", 8)])
def test_a_strict_bound_of_the_base_keeps_its_meaning_when_it_is_moved(above, last):
    """MPICH reads `comm_size<8` as written only where no key of the call's own is above it."""
    split = {"comm_size<8": leaf("bcast", "few"), "comm_size=any": leaf("bcast", "many")}
    base = BASE | {"collective=bcast": {"comm_type=intra": split if above == "comm_type=intra" else {above: split}}}
    tree = tree_of(base=base, bcast=[rule("binomial", max_size=8)])
    assert "comm_size<8" not in json.dumps(tree)
    assert [runs(tree, "bcast", ranks, 9) for ranks in (last, last + 1)] == ["few", "many"]


@pytest.mark.parametrize(
    ("version", "collective", "name", "message"),
    [
        (OLD, "allreduce", "ring", "needs MPICH 4.1"),
        ((4, 1), "allgather", "recexch_halving", "needs MPICH 4.2"),
        *(
            (old, "bcast", name, "needs MPICH 4.1.3")
            for old in [(4, 1), (4, 1, 2)]
            for name in ("tree", "pipelined_tree")
        ),
        (OLD, "barrier", "k_dissemination", "needs MPICH 4.1"),
        (OLD, "alltoall", "pairwise_sendrecv_replace", "MPI_IN_PLACE only"),
        (OLD, "alltoall", "scattered(requests=4)", "cannot set its parameter"),
    ],
)
def test_only_this_versions_algorithms_are_written(version, collective, name, message):
    with pytest.raises(InputError, match=message):
        tree_of(version, **{collective: [rule(name)]})


def test_the_dissemination_barrier_has_each_versions_name():
    old, new = (tree_of(version, barrier=[rule("dissemination")]) for version in (OLD, (4, 1)))
    assert runs(old, "barrier", 4, 0) == "dissemination"
    assert reached(new, "barrier", 4, 0) == (leaf_key("barrier", "k_dissemination"), "k=2")


def test_every_choice_in_the_catalogue_has_a_leaf():
    mpich = [algorithm for algorithm in algorithms() if algorithm.family == "mpich"]
    unnamed = {
        algorithm.name
        for algorithm in mpich
        if all(lacks(algorithm.collective, Label(algorithm.name), version) for version in (OLD, NEW))
    }
    assert unnamed == {"mpich.pairwise_sendrecv_replace", "mpich.linear"}


def test_a_file_never_fills_its_last_page():
    assert all(len(format_tree({"x" * length: {}})) % 4096 for length in range(4070, 4100))


@pytest.mark.parametrize(
    ("made_for", "options"),
    [
        ({}, ""),
        ({"nodes": [2, 4], "ranks_per_node": 8}, "-ppn 8 "),
        ({"nodes": [2, 4], "ranks_per_node": 8, "placement": "cyclic"}, "-ppn 1 -n 32 "),
        ({"nodes": [2, 4], "ranks_per_node": 1, "placement": "cyclic"}, "-ppn 1 "),
    ],
)
def test_the_launch_line_loads_both_trees_and_fixes_the_layout(made_for, options):
    assert " ".join(LIBRARY.launch(replace(table("mpich"), made_for=made_for), "/t.json", OLD)) == (
        "MPIR_CVAR_COLL_SELECTION_TUNING_JSON_FILE=/t.json "
        f"MPIR_CVAR_CH4_COLL_SELECTION_TUNING_JSON_FILE=/t.json.ch4 mpiexec {options}./app"
    )


def library(path, *names):
    strings = ["\x7fELF", json.dumps(DEVICE), json.dumps(BASE), *names, ""]
    path.write_bytes("\0".join(strings).encode())
    return path


def test_the_base_is_the_librarys_own_tree_and_not_the_devices(tmp_path):
    old, later = library(tmp_path / "a.so"), library(tmp_path / "b.so", leaf_key("allgather", "recexch_halving"))
    assert [read_base(path)[1:3] for path in (old, later)] == [(BASE, OLD), (BASE, (4, 2))]
    with pytest.raises(InputError, match=r"is of MPICH 4\.0, not 4\.2"):
        LIBRARY.target("mpich", (4, 2), old)


def test_a_library_shows_its_release_and_a_tree_must_be_told_it(tmp_path):
    path = library(tmp_path / "a.so", leaf_key("allreduce", "ring"), "5.0.2", "14.1.7", "4.1.2")
    assert [LIBRARY.target("mpich", typed, path).version for typed in (None, (4, 1), (4, 1, 2))] == [(4, 1, 2)] * 3
    with pytest.raises(InputError, match=r"is of MPICH 4\.1\.2, not 4\.1\.3"):
        LIBRARY.target("mpich", (4, 1, 3), path)
    saved_base(path, BASE | {"collective=barrier": leaf("barrier", "k_dissemination")})
    trees = table("mpich", allreduce=[rule("tree")])
    assert "tree_type=1" in exported(trees, version=(4, 2), base=path).text
    with pytest.raises(InputError, match="add `library_version=`"):
        exported(trees, base=path)


def test_the_header_is_inside_a_leaf_and_is_no_part_of_the_tree(tmp_path):
    saved_base(tmp_path / "base")
    text = exported(table("mpich"), base=tmp_path / "base").text
    (comments,) = next(iter(json.loads(text).values()))["comm_type=intra"].values()
    assert [key.partition(":")[0] for key in comments][1:] == [
        "# Platform",
        "# Layout",
        "# Assumes",
        "# Launch",
        "# Beside",
    ]
    (tmp_path / "base").write_text(text)
    assert read_base(tmp_path / "base").tree == BASE


def test_the_base_is_found_from_mpichversion(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(InputError, match="no mpichversion is on the PATH; give `base=`"):
        find_base()
    for folder in ("bin", "lib"):
        (tmp_path / folder).mkdir()
    (tmp_path / "bin" / "mpichversion").write_text("#!/bin/sh\n")
    (tmp_path / "bin" / "mpichversion").chmod(0o755)
    path = library(tmp_path / "lib" / "libmpi.so.12")
    assert find_base().path == path.resolve()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps({"collective=allreduce": BASE["collective=allreduce"]}), "no complete tree"),
        (json.dumps(BASE | {"collective=bcast": {"composition=alpha": {}}}), "tree of the ch4 device"),
        (json.dumps(BASE | {"comment": "ours"}), "every value is one"),
        (json.dumps(BASE)[:-1], "not valid JSON"),
        ("\x7fELF", "holds no selection tree"),
    ],
    ids=range(5),
)
def test_a_wrong_base_is_refused(tmp_path, content, message):
    (tmp_path / "base").write_text(content)
    with pytest.raises(InputError, match=message):
        read_base(tmp_path / "base")


def test_a_generic_tree_needs_the_devices_beside_it_or_in_its_place_in_the_source(tmp_path):
    for folder in ("mpir", "ch4"):
        (tmp_path / folder).mkdir()
    generic, device = tmp_path / "mpir/generic.json", tmp_path / "ch4/generic.json"
    generic.write_text(json.dumps(BASE))
    with pytest.raises(InputError, match=r"copy maint/tuning/coll/ch4/generic\.json .* to .*generic\.json\.ch4"):
        read_base(generic)
    device.write_text(json.dumps(BASE))
    with pytest.raises(InputError, match="no complete tree of the ch4 device"):
        read_base(generic)
    device.write_text(json.dumps(DEVICE))
    assert read_base(generic).device == DEVICE


def test_a_library_without_the_device_gets_the_generic_tree_alone(tmp_path):
    (tmp_path / "ch3.so").write_text(f"\x7fELF\0{json.dumps(BASE)}\0")
    target = LIBRARY.target("mpich", None, tmp_path / "ch3.so")
    assert list(target.write(table("mpich", bcast=[rule("binomial")]), ())) == [""]
    assert target.plain == "mpich.default"
    with pytest.raises(InputError, match="has no ch4 device"):
        target.write(table("mpich", bcast=[rule("ch4_beta")]), ())


@pytest.mark.parametrize("release", [pytest.param(name, marks=NEEDS[name]) for name in ("mpich", "mpich-5.0")])
def test_a_table_is_derived_against_the_plain_run_of_the_build_that_it_is_for(release, workdir):
    base = None if release == "mpich" else FOLDER / release / "lib/libmpi.so"
    tree = sweep(algorithms=["mpich.*"], collectives=["reduce"], nodes=[2], ranks_per_node=4, sizes=["1MiB"])
    select = partial(sweeper.select, tree, base=base, audit=False)
    (choice,) = select(format="mpich").selections[0].choices
    plain = "mpich.ch4(shared_memory=0)" if release == "mpich" else "mpich.ch4"
    platform = given_platform("fat-tree").load()
    hosts = [host for host in platform.hosts[:2] for _ in range(4)]
    assert [choice.default_seconds] == pytest.approx(
        simcore.simulate(platform, "reduce", plain, hosts, [1 << 20]), 0.02
    )
    assert any("was derived against mpich.ch4" in note for note in select().export().notes) == (release == "mpich")


@pytest.mark.parametrize(
    ("name", "generic", "device"),
    [
        ("binomial", "binomial", "ch4_gamma"),
        ("ch4_beta", "ruled", "ch4_beta"),
        ("ch4", "ruled", "ch4_own"),
        ("default", "ruled", "ch4_own"),
    ],
)
def test_a_rule_changes_the_trees_that_it_needs(name, generic, device):
    ruled = table("mpich", bcast=[rule(name)], allgather=[rule("ring")])
    trees = [json.loads(patched(ruled, base, NEW, device=base is DEVICE)) for base in (BASE, DEVICE)]
    for tree, expected in zip(trees, (generic, device), strict=True):
        branch = tree["collective=bcast"]["comm_type=intra"]
        outer = json.dumps(branch.get("comm_hierarchy=parent", branch))
        assert re.search(r'"(algorithm|composition)=\w+', outer)[0][1:] == leaf_key("bcast", expected)
    assert trees[1]["collective=allgather"] == DEVICE["collective=allgather"]


def test_a_plain_run_is_forced_by_nothing_and_a_composition_with_the_device_on():
    assert LIBRARY.forcing("allreduce", Label("mpich.ch4")) == []
    options = " ".join(LIBRARY.forcing("reduce", Label("mpich.ch4_beta(large_radix=4)")))
    assert "MPIR_CVAR_REDUCE_COMPOSITION 2" in options
    assert "MPIR_CVAR_REDUCE_INTRANODE_TREE_KVAL_LARGE 4" in options
    assert "DEVICE_COLLECTIVES" not in options


def test_a_parameter_of_the_default_is_refused_because_no_tree_can_set_it():
    label = Label("mpich.default(synchronous_from=2)")
    assert lacks("gatherv", label, NEW) == "a tree cannot set its parameter"
    assert lacks("gatherv", Label("mpich.default"), NEW) is None


def test_smp_keeps_a_table_to_shared_nodes_under_the_default_of_another_library():
    mixed = table("openmpi", bcast=[rule("mpich.smp")], allreduce=[rule("ring")])
    assert [mixed.label("allreduce", 8, 64, nodes=nodes) for nodes in (4, 8)] == ["openmpi.ring", "openmpi.default"]
