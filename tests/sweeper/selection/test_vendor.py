"""A default that cannot be simulated."""

import math
from pathlib import Path

import pytest

import sweeper
from sweeper.inputs.measurements.records import Measured
from sweeper.selection.vendor import MeasuredDefault, plain_runs, unsimulated_defaults
from tests.sweeper.calibration.machine import as_csv
from tests.sweeper.helpers import sweep

KIB, MIB = 1 << 10, 1 << 20


def cell(label, size, seconds, nodes=8, ranks_per_node=1):
    return Measured("allreduce", label, nodes, ranks_per_node, size, seconds)


@pytest.mark.parametrize(
    ("call", "seconds"),
    [
        ((8, 1, 1024), 1),
        ((8, 1, 4096), 2),  # between two sizes
        ((8, 1, 65536), 4),  # Beyond them it is no slower,
        ((8, 1, 256), 0.25),  # and below them it may be faster in proportion.
        ((16, 1, 1024), 3),
        ((4, 1, 1024), 0.5),
        ((64, 1, 1024), 9),
        ((8, 1, 131072), math.inf),
        ((8, 1, 128), math.inf),
        ((3, 1, 1024), math.inf),
        ((8, 2, 1024), math.inf),
        ((1, 4, 1024), math.inf),
    ],
)
def test_its_time_lies_between_measurements_and_is_unknown_far_from_them(call, seconds):
    rows = [cell("", 1024, 1), cell("", 16384, 4), cell("", 1024, 9, nodes=32), cell("", 1024, 1, 2, 4)]
    assert MeasuredDefault(rows).seconds(*call) == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("default", "forced", "calls", "found"),
    [(0.4, 1, 3, {"allreduce"}), (0.4, 1, 2, set()), (0.4, 0.5, 3, set()), (0.8, 1, 3, set()), (3, 1, 3, set())],
)
def test_it_shows_as_far_faster_than_the_simulators_error_explains(default, forced, calls, found):
    times = {"openmpi.default": default, "openmpi.ring": forced, "openmpi.basic_linear": 2}
    rows = [cell(label, 8 << at, seconds) for label, seconds in times.items() for at in range(calls)]
    assert unsimulated_defaults(rows, dict.fromkeys(rows, 1.0)) == found


@pytest.mark.parametrize(("han", "ring", "found"), [(0.5, 1, set()), (0.3, 1, {"allreduce"}), (1, 5, set())])
def test_a_node_aware_run_must_be_faster_still_and_a_slow_rival_proves_nothing(han, ring, found):
    times = {"openmpi.han": han, "openmpi.ring": ring}
    rows = [cell(label, 8 << at, seconds, 2, 4) for label, seconds in times.items() for at in range(3)]
    assert unsimulated_defaults(rows, dict.fromkeys(rows, 1.0)) == found


def test_the_plain_run_of_a_layout_is_the_one_that_takes_its_calls():
    labels = {1: ["openmpi.default"], 2: ["openmpi.default", "openmpi.han"], 4: ["openmpi.han", "cray.default"]}
    rows = [cell(label, 8, 1, 2, ranks) for ranks, names in labels.items() for label in [*names, "openmpi.ring"]]
    assert [row.algorithm for row in plain_runs(rows)] == ["openmpi.default", "openmpi.han", "cray.default"]


SIZES = [KIB << power for power in range(14)]
KEYS = {"algorithms": ["openmpi.*"], "nodes": [8, 32], "sizes": SIZES}
OPTIONS = {"commutative": True, "library_version": "4.1"}


def ruled(table, ranks, sizes):
    return [not table.lookup("allreduce", ranks, size).is_default for size in sizes]


@pytest.mark.usefixtures("workdir")
@pytest.mark.parametrize("audit", [False, True])
def test_it_is_overridden_only_near_a_measurement_that_shows_it_slower(audit):
    tree = sweep(**KEYS)
    best = tree["allreduce"]["time"].sel(nodes=8).min("algorithm").squeeze()
    factors = {KIB: 0.2, 4 * KIB: 0.2, 32 * KIB: 3, 128 * KIB: 3}
    rows = [cell("vendor.default", size, factor * best.sel(size=size).item()) for size, factor in factors.items()]
    Path("vendor.csv").write_text(as_csv(rows))
    table = sweeper.select(tree, measured="vendor.csv", audit=audit, **OPTIONS)
    assert ruled(table, 8, [KIB, 2 * KIB, 4 * KIB, 32 * KIB, 64 * KIB, 128 * KIB]) == [False] * 3 + [True] * 3
    assert not any(ruled(table, 8, SIZES[-4:]) + ruled(table, 32, SIZES))
    assert not (audit and any(ruled(table, 8, [8, 512, 64 * MIB]) + ruled(table, 20, SIZES)))
    assert "A plain run of allreduce cannot be simulated" in " ".join(str(table).split())


@pytest.mark.usefixtures("workdir")
def test_a_platform_that_knows_of_one_makes_no_rule_without_measurements():
    fit = {"unsimulated_defaults": ["allreduce"]}
    tree = sweep(platforms=[{"defaults": ["fat-tree"], "fit": fit}], collectives=["allreduce", "bcast"], **KEYS)
    table = sweeper.select(tree, uniform_types=True, audit=False, **OPTIONS)
    (selection,) = table.selections
    assert (len(selection.table.rules["allreduce"]), bool(selection.table.rules["bcast"])) == (0, True)
    assert "has no measurement near by" in " ".join(str(table).split())
    assert '"$plain" osu_allreduce' in sweeper.benchmark_plan(tree).partition("may lose most")[2].partition("\n\n")[0]
