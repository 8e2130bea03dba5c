"""Windows that run side by side give the times of windows that run in turn."""

import random

import pytest

import simcore
from simcore.engine import programs
from simcore.engine.solver import ahead
from simcore.engine.solver.events import Run
from simcore.errors import InputError
from simcore.network import with_settings
from tests.needs import DATA
from tests.simcore.traces.programs import RandomProgram, on_each, parsed

PLATFORMS = ["calibrated", "backbone", "fat-tree", "torus"]
SELECTORS = ["simgrid.default", "openmpi.default", "mpich.default", "openmpi.linear_sync", "mpich.default"]


@pytest.fixture
def passes(monkeypatch):
    counts = []

    class Counted(Run):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            counts.append(self.passes)

    monkeypatch.setattr(ahead, "Run", Counted)
    return counts


def narrowed(monkeypatch, operations):
    monkeypatch.setattr(programs, "_OPERATIONS_PER_RANK", 1)
    monkeypatch.setattr(programs, "_NARROWEST", operations)


def platform_of(name):
    return simcore.load_platform(DATA / "platforms" / f"{name}.xml")


def assert_same(found, expected):
    assert found.ends == pytest.approx(expected.ends, rel=1e-9)
    assert found.compute == pytest.approx(expected.compute, rel=1e-8)
    for name, time in expected.collectives.items():
        assert found.collectives[name].seconds == pytest.approx(time.seconds, rel=1e-8)


def stencil(seed, ranks, steps, closing):
    """Halos that share links, after computations of which no two take the same time."""
    rng, lines = random.Random(seed), []
    for rank in range(ranks):
        for step in range(steps):
            lines += [f"{rank} irecv {(rank - hop) % ranks} 0 {3000 * hop} 0" for hop in (1, 3)]
            lines += [f"{rank} isend {(rank + hop) % ranks} 0 {3000 * hop} 0" for hop in (1, 3)]
            lines += [f"{rank} waitall", f"{rank} compute {rng.uniform(1e5, 2e5):.5g}"]
            lines += [f"{rank} {line}" for line in closing if step % 2]
    return "; ".join(lines)


@pytest.mark.parametrize("seed", range(24))
def test_random_programs(monkeypatch, seed):
    trace, platform = parsed(RandomProgram(seed, 3 + seed % 4, 100).text()), platform_of(PLATFORMS[seed % 4])
    hosts = ["n0", "n1"] if seed % 3 == 0 else None
    arguments = with_settings(platform, {"cores": 1}), trace, hosts, SELECTORS[seed % 5]
    whole = simcore.replay(*arguments)
    narrowed(monkeypatch, 20 + 8 * seed)
    assert_same(simcore.replay(*arguments), whole)


@pytest.mark.parametrize("closing", [[], ["allreduce 8 0 0"], ["bcast 9000 2 0"], ["iallreduce 8 0 0"]])
@pytest.mark.parametrize("name", PLATFORMS)
def test_stencils(monkeypatch, name, closing):
    arguments = platform_of(name), parsed(stencil(1, 6, 50, closing)), None, "openmpi.default"
    whole = simcore.replay(*arguments)
    narrowed(monkeypatch, 200)
    assert_same(simcore.replay(*arguments), whole)


def test_swaps_keep_their_price(monkeypatch):
    platform = with_settings(platform_of("backbone"), {"protocol.exchange_per_byte": "1ns"})
    whole = simcore.replay(platform, trace := parsed(stencil(1, 6, 50, [])))
    narrowed(monkeypatch, 100)
    assert_same(simcore.replay(platform, trace), whole)


def test_a_long_message_remembers_one_that_shared_its_link(monkeypatch):
    """Rank 2's first message is early in a guess. No rank notices, until rank 0's long one ends too soon."""
    period = [
        "0 compute 1e6; 0 isend 1 0 9000000 0; 1 recv 0 0 9000000 0",
        "2 send 0 1 7000 0; 0 irecv 2 1 7000 0; 0 compute 4e6; 0 wait 2 0 1",
        *["0 send 2 0 1 0; 2 recv 0 0 1 0; 2 send 0 0 1 0; 0 recv 2 0 1 0"] * 12,
        "0 wait 0 1 0; 0 send 2 2 1 0; 2 recv 0 2 1 0; 2 compute 2e6",
        on_each(3, "bcast 1 0 0"),
    ]
    arguments = (
        with_settings(platform_of("backbone"), {"protocol.eager_threshold": 65536}),
        parsed("; ".join(period * 8)),
    )
    whole = simcore.replay(*arguments)
    for operations in range(50, 80, 5):
        narrowed(monkeypatch, operations)
        assert_same(simcore.replay(*arguments), whole)


def test_ranks_that_wait_for_each_other_take_far_fewer_passes(monkeypatch, passes):
    arguments = platform_of("backbone"), parsed(stencil(2, 6, 300, ["allreduce 8 0 0"]))
    narrowed(monkeypatch, 2**16)
    simcore.replay(*arguments)
    (in_turn,) = passes
    narrowed(monkeypatch, 400)
    simcore.replay(*arguments)
    assert sum(passes[1:]) < in_turn / 5


def test_a_late_deadlock_is_reported_as_it_is_in_turn(monkeypatch):
    text = "; ".join([stencil(3, 6, 30, ["allreduce 8 0 0"]), "2 recv 4 7 1 0", stencil(4, 6, 30, ["allreduce 8 0 0"])])
    messages = []
    for operations in (2**16, 200):
        narrowed(monkeypatch, operations)
        with pytest.raises(InputError, match="deadlock") as error:
            simcore.replay(platform_of("backbone"), parsed(text))
        messages.append(str(error.value))
    assert messages[0] == messages[1]
