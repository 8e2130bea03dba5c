"""Derivation, from made-up timings whose best table is plain to see."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeper.inputs.measurements.records import Measured
from sweeper.libraries.assumptions import ASSUMPTIONS
from sweeper.libraries.policy import Policy
from sweeper.reporting import usage
from sweeper.selection.cover import DEFAULT, cover
from sweeper.selection.derive import derive as derive_safely
from sweeper.selection.measured import overridden
from sweeper.selection.selection import Replayed
from sweeper.selection.tables import selections
from tests.sweeper.libraries.helpers import SIZES, curves, exported, picks

PROMISED = Policy().assuming(ASSUMPTIONS)


def derive(timed, library, policy=PROMISED):
    """With every algorithm that a promise lets in. test_safety.py has the tables without."""
    return derive_safely(timed, library, policy.assuming(ASSUMPTIONS))


def test_one_rule_serves_where_the_winner_changes_within_the_limit():
    timed = [curves(default=2, ring=[1, 1.02, 1, 1.02], recursive_doubling=[1.02, 1, 1.04, 1])]
    loose, strict = (derive(timed, "openmpi", Policy(limit)) for limit in (0.03, 0))
    assert picks(loose.table) == ["ring"] * 4
    assert loose.table.rule_count == 1
    assert loose.score()[:4] == pytest.approx((4, 0.01, 0.02, 2 / 1.02**0.5))
    assert picks(strict.table) == ["ring", "recursive_doubling"] * 2
    assert strict.score().worst_regret == 0


@pytest.mark.parametrize(
    ("policy", "margin"),
    [(Policy(), 1.1), (Policy(min_gain=0), 1.03), (Policy(min_gain=0.25), 1.25), (Policy(max_regret=0.2), 1.2)],
)
def test_the_default_stays_unless_it_is_beaten_by_the_margin(policy, margin):
    table = derive([curves(default=[margin - 0.001, margin + 0.001, 2, 0.5], ring=1)], "openmpi", policy).table
    assert picks(table) == ["default", "ring", "ring", "default"]


def test_the_default_applies_past_the_swept_range():
    table = derive([curves(ranks=ranks, default=2, recursive_doubling=1) for ranks in (4, 16)], "openmpi").table
    assert table.rule_count == 1
    assert [table.label("allreduce", ranks, 4096) for ranks in (3, 4, 11, 16, 17)] == [
        f"openmpi.{name}" for name in ("default", *["recursive_doubling"] * 3, "default")
    ]
    assert picks(table, sizes=[1023, 1024, 8192, 8193]) == ["default", *["recursive_doubling"] * 2, "default"]


def test_without_a_swept_default_there_is_no_gain():
    selection = derive([curves(ring=[1, 1, 3, 3], recursive_doubling=2)], "openmpi")
    assert picks(selection.table) == ["ring", "ring", "recursive_doubling", "recursive_doubling"]
    assert selection.score().gain is None
    assert any("Sweep openmpi.default" in note for note in usage.notes(selection))


@pytest.mark.parametrize(
    ("collective", "ranks", "size", "name", "rival"),
    [
        ("allreduce", 8, 56, "ring", "basic_linear"),
        ("allreduce", 8, 1 << 20, "segmented_ring", "basic_linear"),
        ("allreduce", 8, 1024, "segmented_ring(segment=1024)", "basic_linear"),
        ("allreduce", 12, 56, "rabenseifner", "basic_linear"),
        ("reduce", 12, 56, "rabenseifner", "linear"),
        ("bcast", 8, 56, "scatter_allgather", "binomial"),
        ("bcast", 8, 56, "scatter_allgather_ring", "binomial"),
        ("bcast", 8, 1024, "split_binary_tree(segment=1024)", "binomial"),
        ("bcast", 8, 1024, "chain(fanout=0)", "binomial"),
        ("allgather", 6, 1024, "recursive_doubling", "ring"),
        ("allgather", 7, 1024, "neighbor", "ring"),
    ],
)
def test_an_algorithm_never_wins_through_its_fallback(collective, ranks, size, name, rival):
    selection = derive([curves(collective, ranks, [size], default=3, **{name: 1, rival: 2})], "openmpi")
    assert picks(selection.table, collective, ranks, [size]) == [rival]
    assert selection.score().worst_regret == 0


def test_an_algorithm_wins_from_the_size_at_which_it_stops_falling_back():
    table = derive([curves(ranks=8, sizes=[56, 64], default=3, ring=1)], "openmpi").table
    assert picks(table, ranks=8, sizes=[56, 63, 64]) == ["default", "default", "ring"]


@pytest.mark.parametrize(
    ("library", "collective", "name", "swept"),
    [
        ("openmpi", "allgather", "recursive_doubling", [4, 8, 16]),
        ("openmpi", "allgather", "neighbor", [4, 6, 10]),
        ("mpich", "allgather", "recursive_doubling", [4, 16]),
        ("simgrid", "alltoall", "pair", [4, 8]),
    ],
)
def test_a_restricted_algorithm_stays_out_of_the_rank_counts_between(library, collective, name, swept):
    table = derive([curves(collective, n, library=library, default=2, **{name: 1}) for n in swept], library).table
    assert [ranks for ranks in range(1, 40) if table.lookup(collective, ranks, 4096)] == swept


def test_a_two_process_algorithm_is_for_two_ranks_only():
    timed = [curves("alltoall", 2, default=2, two_proc=1), curves("alltoall", 8, default=2, two_proc=np.inf)]
    table = derive(timed, "openmpi").table
    assert [ranks for ranks in range(1, 20) if table.lookup("alltoall", ranks, 4096)] == [2]


def test_a_rule_reaches_further_rank_counts_only_at_sizes_with_enough_elements():
    timed = [curves(ranks=ranks, sizes=[32, 512], default=2, ring=1) for ranks in (4, 64)]
    table = derive(timed, "openmpi").table
    assert picks(table, ranks=4, sizes=[32, 512]) == ["ring", "ring"]
    assert picks(table, ranks=63, sizes=[32, 512]) == ["default", "ring"]


def test_an_algorithm_that_calls_tuned_collectives_is_left_out_if_it_cannot_be_timed_again():
    allreduce = curves(default=3, nonoverlapping=1, ring=2)
    assert picks(derive([allreduce], "openmpi", Policy(version=(4, 1))).table) == ["nonoverlapping"] * 4
    assert (
        picks(derive([allreduce, curves("bcast", default=2, binomial=1)], "openmpi", Policy(version=(4, 1))).table)
        == ["ring"] * 4
    )


@pytest.mark.parametrize(("collective", "name"), [("gather", "linear_sync"), ("scatter", "linear_nb")])
def test_gather_and_scatter_get_one_algorithm_that_never_loses_to_the_default(collective, name):
    timed = curves(collective, default=2, basic_linear=[1, 1, 1, 3], **{name: [1.5, 1.5, 1.5, 1]})
    selection = derive([timed], "openmpi")
    assert picks(selection.table, collective, sizes=[0, *SIZES, 1 << 30]) == [name] * 6
    assert selection.score().worst_regret == pytest.approx(0.5)
    assert f"Regret passes the limit in {collective}" in usage.notes(selection)[-1]


@pytest.mark.parametrize(
    ("library", "collective", "name", "without", "having"),
    [
        ("openmpi", "allgather", "sparbit", None, (5, 0)),
        ("openmpi", "alltoall", "linear_sync(requests=2)", (5, 0, 6), (4, 1, 8)),
        ("mpich", "allreduce", "ring", None, (4, 1)),
        ("mpich", "barrier", "dissemination", (4, 1), (4, 0)),
    ],
)
def test_the_version_limits_the_algorithms(library, collective, name, without, having):
    timed = [curves(collective, sizes=[1024], library=library, default=2, **{name: 1})]
    lacking = derive(timed, library, Policy(version=without))
    assert lacking.table.rule_count == 0
    assert list(lacking.left_out.values()) == [[f"{collective} {library}.{name}"]]
    assert picks(derive(timed, library, Policy(version=having)).table, collective, sizes=[1024]) == [name]


@pytest.mark.parametrize(
    ("measured", "chosen", "unmeasured"),
    [
        ({"ring": 0.5}, "ring", False),
        ({"ring": 9}, "default", True),
        ({"recursive_doubling": 9}, "default", False),
        ({"recursive_doubling": 0.5}, "default", False),
        ({"recursive_doubling": 9, "default": 1}, "default", False),
    ],
)
def test_a_measurement_also_counts_for_the_default_that_picks_its_algorithm(measured, chosen, unmeasured):
    timed = [curves(sizes=[1024], default=1, recursive_doubling=1, ring=2)]
    cells = [Measured("allreduce", f"openmpi.{name}", 4, 1, 1024, seconds) for name, seconds in measured.items()]
    selection = derive(overridden(timed, cells), "openmpi")
    assert picks(selection.table, sizes=[1024]) == [chosen]
    assert any("has only a simulated time" in note for note in usage.notes(selection)) == unmeasured


@pytest.mark.parametrize(
    ("measured", "chosen", "gain"),
    [
        ({"ring": 3}, "ring", 2),
        ({"ring": 3, "rabenseifner": 2.5}, "rabenseifner", 2.4),
        ({"ring": 3, "default": 2.9}, "default", 1),
        ({"default": 3}, "ring", 2),
        ({"ring": 0.5}, "ring", 4),
    ],
)
def test_a_measured_time_loses_only_to_an_algorithm_that_the_simulation_prefers_too(measured, chosen, gain):
    timed = [curves(sizes=[1024], default=2, ring=1, rabenseifner=1.1, basic_linear=1.2)]
    cells = [Measured("allreduce", f"openmpi.{name}", 4, 1, 1024, seconds) for name, seconds in measured.items()]
    selection = derive(overridden(timed, cells), "openmpi")
    assert picks(selection.table, sizes=[1024]) == [chosen]
    assert [choice.gain for choice in selection.choices] == pytest.approx([gain])


@pytest.mark.parametrize(("seconds", "loses"), [(0.9, False), (1, False), (1.1, True)])
def test_a_table_that_slows_its_application_is_advised_against(seconds, loses):
    selection = derive([curves(default=2, basic_linear=1)], "openmpi")
    note, *_ = usage.notes(replace(selection, replays=[Replayed({"workload": "app", "platform": "ours"}, 1, seconds)]))
    assert ("keep the default" in note) == loses


def test_no_rule_sets_a_radix_that_would_hold_for_the_whole_job():
    selection = derive([curves("bcast", 8, default=2, knomial=1.5, **{"knomial(radix=2)": 1})], "openmpi")
    assert picks(selection.table, "bcast", 8) == ["knomial"] * 4
    assert list(selection.left_out.values()) == [["bcast openmpi.knomial(radix=2)"]]
    assert "radix" not in exported(selection.table).command


def test_a_robust_table_loses_on_no_platform():
    timed = [
        curves(place={"platform": "a"}, default=3, ring=1),
        curves(place={"platform": "b"}, default=1, ring=[0.95, 1.02, 1.04, 2]),
    ]
    (robust,) = selections(timed, policy=PROMISED, robust=True)
    assert picks(robust.table) == ["ring", "ring", "default", "default"]


def test_a_robust_table_has_the_least_worst_regret():
    timed = [
        curves(place={"platform": "a"}, default=3, ring=1, rabenseifner=2, recursive_doubling=1.2),
        curves(place={"platform": "b"}, default=3, ring=2, rabenseifner=1, recursive_doubling=1.3),
    ]
    assert [picks(selection.table)[0] for selection in selections(timed, policy=PROMISED)] == ["ring", "rabenseifner"]
    (robust,) = selections(timed, policy=PROMISED, robust=True)
    assert picks(robust.table) == ["recursive_doubling"] * 4
    assert robust.score().worst_regret == pytest.approx(0.3)
    assert robust.place == {"platform": ["a", "b"]}


def test_close_calls_come_closest_first():
    calls = derive([curves(default=3, ring=1, rabenseifner=[1.08, 1.5, 1.01, 1])], "openmpi").close_calls()
    assert [(call.size, call.chosen, call.rival) for call in calls] == [
        (size, "openmpi.ring", "openmpi.rabenseifner") for size in (4096, 1024)
    ]


def runs(choices):
    return sum(choice != DEFAULT for choice, _ in itertools.groupby(choices))


def fewest(allowed):
    """By trying every split of the rows into bands, and every choice in each band's columns."""
    if not len(allowed):
        return 0
    counts = []
    for stop in range(1, len(allowed) + 1):
        options = [
            [{*np.flatnonzero(cell)} or {DEFAULT} for cell in column] for column in allowed[:stop].swapaxes(0, 1)
        ]
        band = min(map(runs, itertools.product(*(set.intersection(*allowed) for allowed in options))), default=np.inf)
        counts.append(band + fewest(allowed[stop:]))
    return min(counts)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 1 << 30), st.integers(1, 3), st.integers(1, 5))
def test_the_cover_has_the_fewest_rules(seed, rows, columns):
    random = np.random.default_rng(seed)
    allowed = random.random((rows, columns, 3)) < 0.65
    bands = cover(np.where(allowed, random.random(allowed.shape) * 0.03, np.inf), allowed)
    assert [row for band in bands for row in band.rows] == list(range(rows))
    for band in bands:
        for row, (column, choice) in itertools.product(band.rows, enumerate(band.choices)):
            assert allowed[row, column, choice] if allowed[row, column].any() else choice == DEFAULT
    assert sum(runs(band.choices) for band in bands) == fewest(allowed)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 1 << 30), st.sampled_from([0, 0.03, 0.1]))
def test_no_cell_passes_the_limit(seed, limit):
    random = np.random.default_rng(seed)
    names = ["default", "ring", "rabenseifner", "recursive_doubling"]
    timed = [curves(ranks=n, **dict(zip(names, random.uniform(1, 1.2, (4, 4)), strict=True))) for n in (4, 5, 8)]
    table = derive(timed, "openmpi", Policy(limit, min_gain=0)).table
    for curve in timed:
        for seconds, name in zip(curve.seconds.T, picks(table, ranks=curve.ranks), strict=True):
            assert seconds[names.index(name)] <= seconds.min() * (1 + limit)
            assert (name == "default") == (seconds[0] <= seconds.min() * (1 + limit))
