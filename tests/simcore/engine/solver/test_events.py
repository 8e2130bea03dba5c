"""The event loop's approximations and shortcuts, against the loop without them."""

from dataclasses import replace

import numpy as np
import pytest

from simcore.engine.accuracy import tolerances
from simcore.engine.graph.compiler import Compiler
from simcore.engine.solver import events
from simcore.engine.solver.chain import chain_ends
from tests.simcore.engine.schedules import EXACT, FAST, errors, platform, random_case, seconds


@pytest.mark.parametrize("crowd", [False, True])
def test_event_windows_stay_within_fast_modes_error(crowd, monkeypatch):
    monkeypatch.setattr(events, "_CROWD", 2)
    off = errors(range(500, 600), lag=FAST.lag, crowd_lag=FAST.crowd_lag * crowd)
    assert 1e-6 < off.max() < 0.05
    assert np.median(off) < 0.005


@pytest.mark.parametrize("accuracy", ["exact", "fast"])
@pytest.mark.parametrize("seed", range(700, 720))
def test_putting_late_messages_aside_changes_no_time(seed, accuracy, monkeypatch):
    schedule, *where = random_case(seed)
    plain = seconds([schedule], *where, accuracy)
    monkeypatch.setattr(events, "_NEAR", 1)
    monkeypatch.setattr(events, "_PASSES_PER_TIDY", 1)
    assert seconds([schedule], *where, accuracy) == pytest.approx(plain, rel=1e-8)


def test_a_chain_is_summed_to_the_times_of_the_event_loop():
    summed = 0
    for seed in range(900, 1100):
        schedule, machine, hosts = random_case(seed, regular=True)
        machine = replace(platform("crossbar"), protocol=machine.protocol)
        compiled = Compiler(machine, np.arange(hosts.size))(schedule)
        ((vertices, read),) = compiled.windows()
        graph = compiled.graph(vertices, read(schedule.amounts), machine.protocol)
        if (ends := chain_ends(graph)) is not None:
            assert ends == pytest.approx(events.Run([graph], EXACT).ends(0), rel=1e-12)
            summed += 1
    assert summed > 20


@pytest.mark.parametrize("accuracy", ["exact", "fast"])
@pytest.mark.parametrize("seed", range(800, 830))
def test_no_message_ends_before_it_could_alone(seed, accuracy):
    schedule, *where = random_case(seed)
    compiled = Compiler(*where)(schedule)
    ((vertices, read),) = compiled.windows()
    graph = compiled.graph(vertices, read(schedule.amounts), where[0].protocol)
    run, flows = events.Run([graph], tolerances(accuracy)), graph.work > 0
    least = graph.delay[flows] + graph.work[flows] / graph.paths.cap[graph.shape.vertices.path[flows]]
    assert ((run.ends(0) - run.starts(0))[flows] >= least * (1 - 2 * tolerances(accuracy).lag - 1e-9)).all()
