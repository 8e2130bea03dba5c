"""The audit and the plain run, on made-up times whose faults are known, and then on real ones."""

import itertools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import simcore
import sweeper
from simcore.cases import Case, run_cases
from simcore.labels import Label
from simcore.status import Status
from sweeper.execution.series import Series
from sweeper.execution.tasks import Cell
from sweeper.execution.timing import candidate
from sweeper.experiment.algorithms.candidate import table_candidate
from sweeper.experiment.platforms import given_platform
from sweeper.inputs.measurements.records import Measured
from sweeper.libraries.assumptions import ASSUMPTIONS
from sweeper.libraries.policy import Policy
from sweeper.libraries.table import Span, Table
from sweeper.libraries.table_file import read_table
from sweeper.reporting import usage
from sweeper.selection import samples
from sweeper.selection.curves import Curves
from sweeper.selection.derive import derive
from sweeper.selection.measured import overridden
from tests.sweeper.helpers import sweep
from tests.sweeper.libraries.helpers import command

SIZES = [1024, 2048, 4096, 8192]
FAT_TREE = given_platform("fat-tree")


def audited(
    seconds, nodes=(4, 8), per_node=1, names=("binomial",), library="openmpi", version=None, measured=(), of="bcast"
):
    """`seconds(name, nodes, per_node, size)` may give None: then rules take 1, and all else 2."""

    def time(series, size):
        name = Label(series.algorithm.label).stem
        given = seconds(name, series.nodes, series.ranks_per_node, size)
        return given or (1 if name in names else 2)

    def timer(requests):
        timed = [[(size, time(series, size)) for size in sizes] for series, sizes in requests]
        return [[Cell(size, abs(n), Status.DONE if n > 0 else Status.UNSURE) for size, n in row] for row in timed]

    def curves(count):
        labels = [Label(f"{library}.{name}") for name in ("default", *names)]

        def series(label):
            return Series(FAT_TREE, of, candidate(of, label), count, per_node)

        times = np.array([[time(series(label), size) for size in SIZES] for label in labels], dtype=float)
        status = np.full(times.shape, Status.DONE)
        return Curves(of, count * per_node, SIZES, labels, times, status, per_node, series=series)

    swept = list(map(curves, nodes))
    policy = Policy(version=version).assuming(ASSUMPTIONS)
    return derive(overridden(swept, measured) if measured else swept, library, policy, timer, audit=True)


def pick(selection, ranks, size=2048):
    return selection.table.label("bcast", ranks, size).stem


def test_a_rule_that_holds_reaches_from_one_byte_to_the_largest_buffer_and_no_further_in_ranks():
    assert audited(lambda *_: None).table.rules["bcast"] == (("openmpi.binomial", (4, 8), (1, 1 << 30), "any"),)


def test_beyond_the_sweep_a_rule_stops_where_it_no_longer_gains_enough():
    selection = audited(lambda name, nodes, _, size: 1.9 if name == "binomial" and size in (256, 1 << 20) else None)
    picks = [pick(selection, 8, size) for size in (8, 256, 384, 1 << 18, 1 << 20, 1 << 24)]
    assert picks == ["default", "default", "binomial", "binomial", "default", "default"]


@pytest.mark.parametrize("slow", [2.01, -1], ids=["slower", "unsure"])
def test_a_node_count_that_loses_costs_its_band_the_rule_at_those_sizes(slow):
    def seconds(name, nodes, _, size):
        return slow if (name, nodes) == ("binomial", 21) and size >= 4096 else None

    selection = audited(seconds, nodes=(8, 32))
    assert [ranks for ranks in (15, 16, 17, 21, 32) if pick(selection, ranks, 4096) == "default"] == [17, 21]
    assert [pick(selection, 21, size) for size in (4088, 4096)] == ["binomial", "default"]
    assert not selection.audit.losses


def test_a_size_between_swept_ones_that_loses_cuts_the_rule_but_leaves_the_swept_sizes():
    selection = audited(lambda name, nodes, _, size: name == "binomial" and (3 if 3000 < size < 4096 else 1.8))
    assert [size for size in (2048, 3001, 4088, 4096) if pick(selection, 4, size) == "binomial"] == [2048, 4096]


def test_counts_that_lose_with_the_lower_algorithm_get_the_upper_one():
    def seconds(name, nodes, *_):
        return 3 if (name == "binomial" and nodes > 4) or (name, nodes) == ("knomial", 4) else None

    selection = audited(seconds, names=("binomial", "knomial"))
    assert [pick(selection, ranks) for ranks in range(4, 9)] == ["binomial", *["knomial"] * 4]


@pytest.mark.parametrize(("seconds_there", "picked"), [(1.5, "binomial"), (1.9, "default")])
def test_a_swept_point_that_loses_its_rule_gets_that_of_smaller_sizes_if_it_gains_enough(seconds_there, picked):
    def seconds(name, nodes, per_node, size):
        if name == "knomial" and (size < 4096 or per_node == 1):
            return 3
        return seconds_there if name == "binomial" and size >= 4096 else None

    selection = audited(seconds, nodes=(2, 8), per_node=4, names=("binomial", "knomial"))
    assert [pick(selection, ranks, 4096) for ranks in (8, 32)] == [picked, "knomial"]
    assert len(selection.audit.losses) == (2 if picked == "default" else 0)


@pytest.mark.parametrize(("slowdown", "kept"), [(1.04, True), (1.06, False)])
@pytest.mark.parametrize("thin", [(8, 1), (4, 2)])
def test_a_sub_communicator_with_as_many_ranks_as_a_swept_job_can_cost_it_the_rule(thin, slowdown, kept):
    def seconds(name, *layout):
        return 2 * slowdown if name == "binomial" and layout[:2] == thin else None

    selection = audited(seconds, nodes=(2, 8), per_node=4)
    assert [pick(selection, ranks) for ranks in (8, 32)] == ["binomial" if kept else "default", "binomial"]
    assert selection.score().gain == pytest.approx(2 if kept else 2**0.5)
    said = f"from 4 swept points: under openmpi.binomial, bcast of 1KiB on {thin[0]} x {thin[1]} ranks would take 1.06x"
    assert any(said in note for note in usage.notes(selection)) != kept


def test_mpichs_rules_for_shared_nodes_never_meet_a_communicator_of_one_rank_a_node():
    def seconds(name, nodes, per_node, size):
        return 9 if name == "binomial" and per_node == 1 else None

    selection = audited(seconds, (2, 8), 4, library="mpich")
    assert pick(selection, 8) == "binomial"
    assert selection.table.lookup("bcast", 8, 2048, nodes=8) is None


def test_rules_apply_only_to_whole_nodes_worth_of_ranks():
    selection = audited(lambda *_: None, nodes=(2, 4), per_node=4)
    assert [ranks for ranks in range(1, 20) if pick(selection, ranks) == "binomial"] == [8, 12, 16]


@pytest.mark.parametrize(
    ("han", "flat", "picks"),
    [(2, 2, "yes yes yes"), (0.9, 2, "no yes no"), (2, 0.9, "no no yes"), (2, 1, "yes no yes")],
)
def test_a_rule_gains_on_the_release_that_was_named_and_without_one_loses_on_neither(han, flat, picks):
    made = [
        audited(lambda name, *_: {"han": han, "default": flat}.get(name), nodes=[3], per_node=4, version=version)
        for version in (None, (4, 1), (5, 0))
    ]
    assert [pick(selection, 12) == "binomial" for selection in made] == [word == "yes" for word in picks.split()]
    assert made[2].score().gain == pytest.approx(max(han, 1))


def test_a_rule_that_slows_a_step_of_han_is_dropped():
    def seconds(name, nodes, per_node, size):
        # On 8 x 4 han keeps the call, and a rule for 8 ranks takes its step between nodes, under a derived table.
        return 3 if name in ("binomial", "derived") and (nodes, per_node) == (8, 4) else None

    selection = audited(seconds, nodes=(2, 8), per_node=4, version=(5, 0))
    assert [pick(selection, ranks) for ranks in (8, 12)] == ["default", "binomial"]


@pytest.mark.parametrize(
    ("version", "nodes", "flat", "sizes"),
    [
        (None, [4], 2, [(1, 1 << 26)]),
        (None, [4], 3, []),
        ((5, 0), [4], 3, [(0, 0), (1, 1 << 26)]),
        ((5, 0), [4, 16], 3, []),  # A communicator of one rank a node has 16 ranks too, and han declines it.
    ],
)
def test_an_allgather_in_place_that_han_hands_on_is_no_slower(version, nodes, flat, sizes):
    def seconds(name, *_):
        return flat if name == "default" else None

    table = audited(seconds, nodes, 4, ["ring"], version=version, of="allgather").table
    assert [rule.sizes for rule in table.rules["allgather"] if rule.ranks.holds(16)] == sizes


def test_a_measurement_outweighs_the_simulated_sizes_after_it():
    measured = [Measured("bcast", "openmpi.knomial", 4, 1, 2048, 0.5)]
    selection = audited(lambda name, *_: 3 if name == "knomial" else None, [4], names=["knomial"], measured=measured)
    assert selection.table.rules["bcast"] == (("openmpi.knomial", (4, 4), (2048, 4095), "any"),)


@pytest.mark.parametrize(("swept", "step"), [([3, 40], 1), ([12, 96, 120], 12), ([64], 64)])
def test_the_bands_hold_every_count_once_and_each_power_of_two_alone(swept, step):
    bands = list(samples.bands(swept, step))
    counts = [ranks for first, last in bands for ranks in range(first, last + 1, step)]
    assert counts == list(range(swept[0], swept[-1] + 1, step))
    assert all(Span(n, n) in bands for n in counts if n in swept or n.bit_count() == 1)


@pytest.mark.usefixtures("workdir")
@pytest.mark.parametrize(("library", "plains"), [("openmpi", [None, "openmpi.han"]), ("mpich", ["mpich.ch4"])])
def test_no_communicator_of_the_swept_jobs_is_slower_than_in_a_plain_run(library, plains):
    keys = {"algorithms": [f"{library}.*"], "collectives": ["allreduce", "bcast"], "nodes": [2, 6], "ranks_per_node": 3}
    tree = sweep(**keys, sizes=[64, "4KiB", "64KiB"], placement="cyclic")
    platform, sizes = FAT_TREE.load(), [8, 200, 3000, 20_000, 50_000, 400_000]

    def worst(**options):
        table = sweeper.select(tree, commutative=True, uniform_types=True, **options).selections[0].table
        flat = {name: [rule for rule in rules if "han" not in rule.algorithm] for name, rules in table.rules.items()}
        cases = []
        for plain, collective, nodes, per_node in itertools.product(plains, table.rules, range(1, 7), (1, 2, 3)):
            ruled = replace(table, rules=table.rules if plain else flat, plain=plain)
            for run in (ruled, Table({}, library, plain=plain)):
                algorithm = table_candidate(run).origin.algorithm(collective)
                cases.append(Case(platform, algorithm, np.tile(np.arange(nodes), per_node), sizes, selector=run))
        seconds = np.array([[outcome.seconds for outcome in row] for row in run_cases(cases)])
        return np.nanmax(seconds[::2] / np.where(seconds[1::2] > 0, seconds[1::2], np.nan)), table.rule_count

    slowdown, rules = worst()
    assert slowdown <= 1.05
    assert rules
    assert library == "mpich" or worst(audit=False)[0] > 1.05


@pytest.mark.usefixtures("workdir")
def test_gains_are_over_han_also_where_it_was_not_swept_and_the_audit_is_cached(monkeypatch):
    keys = {"collectives": ["allreduce"], "nodes": [3], "ranks_per_node": 4, "sizes": [8, "64KiB"]}
    sweep(**keys, algorithms=["openmpi.recursive_doubling", "openmpi.rabenseifner"], accuracy="fast")
    command("select outputs/small --library-version 5.0 --format json --out table.json")
    table, derived = read_table("table.json"), json.loads(Path("table.json").read_text())["derived"]
    platform = FAT_TREE.load()

    def seconds(label, size):
        return simcore.simulate(platform, "allreduce", label, np.repeat(platform.hosts[:3], 4).tolist(), [size]).item()

    gains = [seconds("openmpi.han", size) / seconds(table.label("allreduce", 12, size), size) for size in (8, 65536)]
    assert derived["gain"] == pytest.approx(np.prod(gains) ** 0.5, rel=0.01)
    assert (table.plain, table.multiple_of) == ("openmpi.han", 4)
    assert table.lookup("allreduce", 12, 4)
    assert table.lookup("allreduce", 12, 1 << 20)
    monkeypatch.setattr("sweeper.execution.series.Series.simulate", None)
    command("select outputs/small --library-version 5.0 --format openmpi --out rules.txt")
    assert f"Predicted: allreduce on 3 x 4: 8={gains[0]:.2f} 65536=" in Path("rules.txt").read_text()
