"""What the recorded calls of Open MPI 5.0 do not show about han."""

import random

import numpy as np
import pytest

import simcore
from simcore.algorithms.call import Named
from simcore.algorithms.registry import algorithms, find
from simcore.cases import Case, plan, run_cases
from simcore.errors import NotApplicable
from simcore.estimates import estimate, lower_bounds
from simcore.explanation import explain_case
from simcore.status import Status
from tests.simcore.engine.rounds.cells import case, preset
from tests.simcore.traces.programs import on_each, parsed

HAN = [found for found in algorithms() if found.name.startswith("openmpi.han")]
PIPELINES = ("allreduce", "bcast", "reduce")
SEGMENT = 65536


@pytest.mark.parametrize("nodes", ["0", "000", "012"])
def test_one_node_and_one_rank_a_node_are_left_to_tuned(nodes):
    for found in HAN:
        with pytest.raises(NotApplicable, match="several nodes, one of them with several ranks"):
            plan(found, {}, np.array([*map(int, nodes)]), 8)


def test_the_selector_is_asked_for_each_blocking_step_with_its_own_ranks_and_size():
    asked = set()

    def selector(collective, comm, call):
        asked.add((collective, comm.size, call.nbytes))
        return Named("openmpi.default")(collective, comm, call)

    plan(find("bcast", "openmpi.han"), {}, np.arange(6) // 2, 100 * SEGMENT + 16, selector=selector)
    assert asked == {("bcast", 3, SEGMENT), ("bcast", 2, SEGMENT), ("bcast", 2, 16)}


@pytest.mark.parametrize("collective", PIPELINES)
def test_a_schedule_does_not_grow_with_its_segments(collective):
    short, long = (case(collective, "openmpi.han", []).plan(count * SEGMENT + 8)[0] for count in (6, 2**20))
    assert len(short.amounts) == len(long.amounts)


@pytest.mark.parametrize("collective", PIPELINES)
@pytest.mark.parametrize("seed", range(4))
def test_pipelines_are_valid_and_over_their_bounds_whatever_their_steps_run(collective, seed):
    rng = random.Random(f"{collective} {seed}")
    steps = {c: rng.choice([a for a in algorithms(c) if a.family == "openmpi" and not a.needs]) for c in PIPELINES}

    def selector(collective, comm, call):
        return steps[collective], {"segment": 30000} if "segment" in steps[collective].parameters else {}

    hosts = np.array(rng.sample([*range(rng.randint(2, 6))] * 3, k=6)) if seed == 3 else np.arange(6 * seed + 6) // 3
    sizes = [count * SEGMENT + rng.choice((0, 8, 5000)) for count in (1, 2, 3, 6)]
    # An element of over a segment leaves the buffer whole.
    element = rng.choice((1, 8, 24, 70000))
    found = Case(preset("fat-tree"), find(collective, "openmpi.han"), hosts, sizes, 4, element, selector=selector)
    for outcome, bound in zip(run_cases([found], check=True)[0], lower_bounds(found, quick=True), strict=True):
        assert (outcome.status, outcome.reason) == (Status.DONE, "")
        assert 0 < bound <= outcome.seconds


def test_the_bound_grows_with_the_segments_and_the_estimate_does_not():
    few, many = (case("allreduce", "openmpi.han", [count * SEGMENT], 32, 64) for count in (100, 10_000))
    assert lower_bounds(many, quick=True) == pytest.approx(100 * lower_bounds(few, quick=True))
    assert estimate(many, "fast") == estimate(few, "fast")


def test_an_explanation_follows_the_critical_path_through_both_levels():
    found = case("allreduce", "openmpi.han", [5 * SEGMENT + 8], 3, 4)
    explained = explain_case(found, "exact")
    parts = explained.latency + explained.transfer + explained.contention + explained.local_work
    assert (explained.runs, explained.fault) == ("openmpi.han", "")
    assert parts == pytest.approx(explained.seconds) == run_cases([found])[0][0].seconds


@pytest.mark.parametrize("lines", [["allreduce 50000 0 0"], ["iallreduce 50000 0 0", "waitall"]])
def test_a_trace_replays_a_pipeline_in_its_time(lines):
    found = case("allreduce", "openmpi.han", [400_000], 3, 2)
    hosts = [found.platform.hosts[host] for host in found.hosts]
    replay = simcore.replay(found.platform, parsed(on_each(6, *lines)), hosts=hosts, selector="openmpi.han")
    assert replay.ends.max() == pytest.approx(run_cases([found])[0][0].seconds)
