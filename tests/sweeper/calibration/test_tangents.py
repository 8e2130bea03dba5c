"""Tangents give what simulating every value would, from fewer simulations."""

import numpy as np
import pytest

from simcore.network import with_settings
from simcore.prepared import prepare, rank_times
from sweeper.calibration.model import Model
from sweeper.calibration.simulation import Cells, affordable, case_of
from sweeper.calibration.tangents import Tangents
from sweeper.inputs.measurements.records import Measured
from tests.sweeper.calibration.machine import KIB, machine

RUNS = [("gather", "binomial"), ("bcast", "binomial"), ("allreduce", "rabenseifner"), ("alltoall", "pairwise")]
SIZES = [64, 4 * KIB, 512 * KIB]


class Counted(Cells):
    lanes = 0

    def simulate(self, lanes):
        self.lanes += len(lanes)
        return super().simulate(lanes)


@pytest.fixture
def cells():
    base = machine(topology="fat-tree", nodes_per_switch=4)
    rows = [
        Measured(collective, f"openmpi.{name}", *layout, size, 1e-3)
        for collective, name in RUNS
        for layout in ((8, 1), (2, 4))
        for size in SIZES
    ]
    return Counted(Model(base, layouts=frozenset([(8, 1), (2, 4)])), affordable(rows, base, 0))


def simulated(cells, values):
    platform, protocol = with_settings(cells.model.base, cells.model.links(values)), cells.model.protocol(values)
    lanes = [(prepare(case_of(row, platform))[0], protocol) for row in cells.rows]
    return np.array([ends.max() for ends in rank_times(lanes)])


def steps_of(model, values):
    units = {name: values.get(parameter.unit, 1) or 1e-10 for name, parameter in model.parameters.items()}
    return {name: 0.15 * max(values[name], model.parameters[name].typical * unit) for name, unit in units.items()}


def test_slopes_predict_a_step_in_each_value(cells):
    tangents, every, values = Tangents(cells), np.arange(len(cells.rows)), cells.model.start()
    steps, times = steps_of(cells.model, values), tangents.times(values, every)
    slopes, gradient = tangents.slopes(values, every, times, steps), tangents.gradient(values, every, steps)
    assert cells.lanes < 7 * every.size < len(steps) * every.size / 3
    for at, (name, step) in enumerate(steps.items()):
        if name != "call_overhead":
            predicted = times + step * (slopes * gradient[:, :, at]).sum(axis=1)
            assert predicted == pytest.approx(simulated(cells, values | {name: values[name] + step}), rel=0.03), name


def test_slopes_are_kept_while_they_give_the_times(cells):
    tangents, every, values = Tangents(cells), np.arange(len(cells.rows)), cells.model.start()
    steps = steps_of(cells.model, values)
    tangents.slopes(values, every, tangents.times(values, every), steps)
    before, nearby = cells.lanes, values | {"latency": 1.01 * values["latency"], "call_overhead": 1e-6}
    times = tangents.times(nearby, every, reach=0.05)
    tangents.slopes(nearby, every, times, steps)
    assert cells.lanes == before
    assert times == pytest.approx(simulated(cells, nearby), rel=0.003)


@pytest.mark.parametrize(
    ("change", "cells_changed"),
    [({"taper": 4}, 12), ({"memory_bandwidth": 2}, 12), ({"memory_bandwidth": 64}, 0), ({"call_overhead": 1e-6}, 0)],
)
def test_only_the_cells_that_a_value_can_change_are_simulated_again(cells, change, cells_changed):
    tangents, every, values = Tangents(cells), np.arange(len(cells.rows)), cells.model.start()
    tangents.times(values, every)
    times = tangents.times(values | change, every)
    assert cells.lanes == every.size + cells_changed
    assert times == pytest.approx(simulated(cells, values | change), rel=1e-9)


def test_a_cell_is_simulated_again_if_its_messages_stop_being_eager(cells):
    tangents, every, values = Tangents(cells), np.arange(len(cells.rows)), cells.model.start()
    tangents.times(values, every)
    lowered = values | {"eager_threshold": 256}
    small = np.array([row.size == 4 * KIB for row in cells.rows])
    assert tangents.times(lowered, every, reach=np.inf)[small] == pytest.approx(simulated(cells, lowered)[small])
