"""Rules that overlap choose in a library's file what they choose in the table."""

import json
import random
from itertools import pairwise

import pytest

from simcore import InputError
from simcore.labels import Label
from sweeper.libraries import blocks as shaping
from sweeper.libraries.blocks import blocks
from sweeper.libraries.checks import Call
from sweeper.libraries.mpich.algorithms import leaf_key
from sweeper.libraries.mpich.routes import Communicator, follow
from sweeper.libraries.mpich.tree import movable, patched
from sweeper.libraries.table import ENDLESS, Rule, Span, Table
from sweeper.libraries.table_file import MAX_RULES, parse_table
from sweeper.reporting.text.tables import table_text
from tests.sweeper.libraries.helpers import exported, picks
from tests.sweeper.libraries.test_mpich import BASE, OLD, leaf


def span(rng, most):
    first, last = sorted(rng.randrange(most) for _ in range(2))
    return Span(rng.choice([0, first, first]), rng.choice([ENDLESS, last, last, last]))


def scattered(labels, count, seed):
    rng = random.Random(seed)
    return tuple(Rule(Label(rng.choice(labels)), span(rng, 40), span(rng, 400)) for _ in range(count))


def nested(labels, count):
    """Each rule surrounds the one before, which gives the most ranges."""
    sides = ((count - at, count + at + 1) for at in range(count))
    return tuple(
        Rule(Label(labels[at % len(labels)]), Span(first + 2, last + 2), Span(4 * first, 4 * last))
        for at, (first, last) in enumerate(sides)
    )


def calls(ranks, sizes, count=1500):
    rng = random.Random(0)
    return [(rng.randrange(2, ranks), rng.randrange(sizes)) for _ in range(count)]


OPEN_MPI = ["openmpi.recursive_doubling", "openmpi.basic_linear", "openmpi.default"]


@pytest.mark.parametrize("seed", range(20))
def test_blocks_choose_as_the_first_rule_that_matches(seed):
    table = Table({"allreduce": scattered(OPEN_MPI, 2 * seed, seed)}, "openmpi")
    found = blocks(table, "allreduce")
    assert [block.ranks.first for block in found] == [0, *(block.ranks.last + 1 for block in found[:-1])]
    assert all(block.steps != following.steps for block, following in pairwise(found))
    for ranks, size in calls(45, 420, 300):
        (block,) = (block for block in found if block.ranks.holds(ranks))
        assert [label for sizes, label in block.ranges() if sizes.holds(size)] == [
            table.label("allreduce", ranks, size)
        ]


@pytest.mark.parametrize(("format", "bytes_per_range"), [("openmpi", 16), ("openmpi-json", 50)])
def test_a_large_file_of_open_mpis_is_terse_and_reads_back(format, bytes_per_range):
    table = Table({"allreduce": nested(OPEN_MPI, 40)}, "openmpi")
    text, ranges = exported(table, format).text, shaping.count_ranges(blocks(table, "allreduce"))
    assert ranges > shaping.READABLE_RANGES
    assert len(text) < bytes_per_range * ranges
    read = parse_table(text.encode(), "rules")
    assert all(read.label("allreduce", *call) == table.label("allreduce", *call) for call in calls(90, 350))


@pytest.mark.parametrize("seed", range(5))
def test_past_the_exact_counts_a_bound_moves_inward_and_not_far(seed):
    rng = random.Random(seed)
    ends = sorted(rng.sample([1 << power for power in range(1, 20)], 4))
    rules = [Rule(Label(rng.choice(OPEN_MPI)), Span(3, 3000), Span(first, stop - 1)) for first, stop in pairwise(ends)]
    table = Table({"alltoall": tuple(rules)}, "openmpi", swept_ranks=(1500,))
    totals = blocks(table, "alltoall", times_ranks=True, exact=20)
    shares = list(shaping.per_rank(totals, table, exact=20))
    assert len(totals) < 250

    def chosen(found, ranks, size):
        (block,) = (block for block in found if block.ranks.holds(ranks))
        return next(label for sizes, label in block.ranges() if sizes.holds(size))

    for ranks in (2, 3, 22, 1024, 1500, 3000, 3001, *rng.sample(range(23, 3000), 30)):
        for size in (int(end * share) + shift for end in ends for share in (0.9, 1, 1.1) for shift in (-1, 0)):
            named = table.label("alltoall", ranks, size)
            near = {table.label("alltoall", ranks, at) for at in (int(size * 0.93), int(size * 1.07) + 1)}
            allowed = {named} if ranks <= 22 or ranks in (1024, 1500) or near == {named} else {named, table.default}
            assert chosen(totals, ranks, size * ranks) in allowed
            assert chosen(shares, ranks, size) in allowed & {chosen(totals, ranks, size * ranks), table.default}


def test_an_export_with_more_ranges_than_a_table_may_have_rules_reads_back():
    rules = [Rule(Label("openmpi.pairwise"), Span(2, 2000), Span(8 << 2 * at, 16 << 2 * at)) for at in range(3)]
    read = parse_table(exported(Table({"alltoall": tuple(rules)}, "openmpi")).text.encode(), "rules")
    assert read.rule_count > MAX_RULES
    assert "alltoall, by the size of one block: 3 rules ranks sizes algorithm 2..2000 8B..16B" in " ".join(
        table_text(read).split()
    )
    assert picks(read, "alltoall", 1999, [31, 32, 64, 65]) == ["default", "pairwise", "pairwise", "default"]


def default_tree(collective):
    """It asks what the rules and their guards ask."""
    a, b, c, d, e = (leaf(collective, name) for name in "abcde")
    by_size = {"avg_msg_size<=8": a, "avg_msg_size<200": b, "avg_msg_size=any": c}
    guarded = {"is_op_built_in=no": by_size, "is_op_built_in=yes": {"count<pow2": d, "count=any": by_size}}
    ruled = {"comm_size<20": guarded, "comm_size=pow2": e, "comm_size=any": by_size}
    return {"comm_type=intra": {"is_sendbuf_inplace=yes": d, "is_sendbuf_inplace=no": ruled}}


@pytest.mark.parametrize(
    ("collective", "names"),
    [("allreduce", ["recursive_doubling", "reduce_scatter_allgather"]), ("alltoall", ["pairwise", "scattered"])],
)
@pytest.mark.parametrize("count", [12, 150])
def test_a_tree_runs_the_rule_or_else_what_the_base_would(collective, names, count):
    labels = [f"mpich.{name}" for name in (*names, "default")]
    table = Table({collective: nested(labels, count) + scattered(labels, 3, 1)}, "mpich")
    base = default_tree(collective)
    text = patched(table, BASE | {f"collective={collective}": base}, OLD)
    tree, base, rng = movable(json.loads(text)[f"collective={collective}"]), movable(base), random.Random(2)
    for ranks, size in calls(2 * count + 20, 8 * count + 150):
        call = Call(collective, ranks, size, commutative=rng.random() < 0.7, in_place=rng.random() < 0.2)
        name = table.label(collective, ranks, size).stem
        too_few = size < 1 << ranks.bit_length() - 1
        barred = name == "reduce_scatter_allgather" and (too_few or not call.commutative)
        barred |= name == "default" or (collective == "alltoall" and call.in_place)
        comm = Communicator(ranks, "flat", False)
        assert follow(tree, call, comm) == (follow(base, call, comm) if barred else (leaf_key(collective, name),))
    if count > 100:
        assert text.count("avg_msg_size") < shaping.count_ranges(blocks(table, collective)) / 2


def test_simgrids_flags_are_one_for_each_rule():
    table = Table({"allreduce": nested(["simgrid.rdb", "simgrid.lr"], 30)}, "simgrid")
    assert exported(table).text.count("--cfg=smpi/allreduce:") == 30


def test_too_many_ranges_are_an_error(monkeypatch):
    monkeypatch.setattr(shaping, "MAX_RANGES", 1000)
    with pytest.raises(InputError, match="allreduce cut each other into over 1,000 ranges"):
        exported(Table({"allreduce": nested(OPEN_MPI, 40)}, "openmpi"))
