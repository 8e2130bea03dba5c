"""Real MPICH under both exported trees, on emulated nodes. Its messages are compared with the simulator's."""

import subprocess
from dataclasses import replace

import pytest

from sweeper.libraries.mpich.algorithms import loading
from sweeper.libraries.mpich.library import LIBRARY
from sweeper.libraries.policy import Policy
from tests.needs import DATA
from tests.observe.cases import Case
from tests.observe.compositions import BetweenNodes, UcxAlone
from tests.sweeper.libraries.helpers import rule, table
from tests.sweeper.verification.releases import FOLDER, NEEDS, needs_mpich, run_on_nodes

# The rules for 3 and 4 ranks would also fit the leaders and the nodes of FULL.
FEW = {"min_ranks": 3, "max_ranks": 4}
SIX, TWELVE = ({"min_ranks": ranks, "max_ranks": ranks} for ranks in (6, 12))
TABLE = table(
    "mpich",
    allreduce=[rule("recursive_doubling", **FEW), rule("reduce_scatter_allgather", **TWELVE, max_size=4096)],
    bcast=[rule("scatter_ring_allgather", **FEW), rule("ch4_beta", **TWELVE, min_size=20000), rule("ch4_alpha", **SIX)],
    reduce=[rule("binomial", **FEW), rule("ch4_beta", **TWELVE, min_size=8192), rule("binomial", **SIX)],
    barrier=[rule("dissemination", **SIX)],
    scan=[rule("recursive_doubling", **SIX)],
    allgather=[rule("ring", **TWELVE)],
)
FULL, PAIRS, COLUMN, NODE = "000011112222", "001122", "012", "0000"
CALLS = [
    ("allreduce", FULL, 4096, "reduce_scatter_allgather"),
    ("allreduce", FULL, 4097, "ch4"),
    ("allreduce", FULL, 7, "ch4"),  # Too few elements for the rule.
    ("allreduce", PAIRS, 4096, "ch4"),
    ("allreduce", NODE, 4096, "recursive_doubling"),
    ("bcast", FULL, 4096, "ch4"),
    ("bcast", FULL, 19999, "ch4"),
    ("bcast", FULL, 20000, "ch4_beta"),
    ("bcast", NODE, 4096, "scatter_ring_allgather"),
    ("bcast", "010101", 4096, "ch4_alpha"),
    ("reduce", FULL, 8191, "ch4"),
    ("reduce", FULL, 8192, "ch4_beta"),
    ("reduce", PAIRS, 8192, "binomial"),
    ("barrier", PAIRS, 0, "dissemination"),
    ("barrier", FULL, 0, "ch4"),
    ("scan", PAIRS, 64, "recursive_doubling"),
    ("scan", FULL, 64, "ch4"),
    ("allgather", FULL, 64, "ring"),
    ("allgather", PAIRS, 64, "default"),
    ("alltoall", FULL, 64, "default"),
]
ONE_A_NODE = {"allreduce": "recursive_doubling", "bcast": "scatter_ring_allgather", "reduce": "binomial"}


def written(rules, folder, prefix=None):
    """The variables that load the files. They have even the rules that `select` would leave out."""
    for suffix, text in LIBRARY.target("mpich", None, prefix and prefix / "lib/libmpi.so").write(rules, ()).items():
        (folder / f"tuning{suffix}").write_text(text)
    return loading(folder / "tuning")


@pytest.mark.parametrize(
    ("release", "shared_nodes_only"),
    [
        pytest.param(release, only, marks=NEEDS[release])
        for release, only in [
            *((release, False) for release in ("mpich", "mpich-4.2.3", "mpich-4.3.2", "mpich-5.0")),
            *((release, True) for release in ("mpich", "mpich-5.0")),
        ]
    ],
)
def test_ruled_calls_run_their_algorithm_and_others_as_in_a_plain_run(release, shared_nodes_only, tmp_path):
    view, prefix = (UcxAlone, None) if release == "mpich" else (BetweenNodes, FOLDER / release)
    variables = written(replace(TABLE, shared_nodes_only=shared_nodes_only), tmp_path, prefix)

    class Tuned(view):
        added = (*view.added, *map("=".join, variables.items()))

        def settings(self, case):
            return {}

    column = [(name, COLUMN, 8192, "default" if shared_nodes_only else ruled) for name, ruled in ONE_A_NODE.items()]
    cases = [
        Case(collective, f"mpich.{name}", len(nodes), size, 1, root=len(nodes) - 1, nodes=nodes)
        for collective, nodes, size, name in CALLS + column
    ]
    if view is UcxAlone:
        cases = [case._replace(parameters={"shared_memory": 0}) if "ch4" in case.algorithm else case for case in cases]
    seen = Tuned(tmp_path, prefix).observe(cases)
    assert not [
        (case, fault) for case, ranks in zip(cases, seen, strict=True) if (fault := view.difference(case, ranks))
    ]


@needs_mpich
@pytest.mark.parametrize(("name", "total"), [("ch4", 3), ("ch4_alpha", 2)])
def test_a_flawed_composition_drops_the_share_of_a_rank_0_that_is_alone_on_its_node(name, total, tmp_path):
    subprocess.run(["mpicc.mpich", DATA / "reduce-one.c", "-o", tmp_path / "app"], check=True)
    variables = written(table("mpich", reduce=[rule(name)]), tmp_path)
    assert f"sum: {total}" in run_on_nodes("mpich", (1, 2), [tmp_path / "app"], variables=variables)
    assert bool(Policy(version=(4, 0, 2)).flaw("reduce", f"mpich.{name}")) == (total != 3)
