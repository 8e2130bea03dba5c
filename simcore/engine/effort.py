"""How much work a `Timer` will have with a schedule, found without doing it."""

from dataclasses import replace
from typing import NamedTuple

from simcore.arrays import Ints
from simcore.engine.accuracy import tolerances
from simcore.engine.leaders import find_levels
from simcore.engine.lockstep import FIRST_TRIED, find_lockstep, shortened
from simcore.engine.outline import Outline, count_nodes, is_large
from simcore.engine.pipelines import LEAST_REPEATS
from simcore.engine.rounds.bursts import burst_sample_size
from simcore.engine.rounds.loops import in_step, sample_size
from simcore.network import Platform
from simcore.schedule import Schedule
from simcore.schedule.expand import Expansion
from simcore.schedule.repetition import find_repetition

# About this share of a series' sizes is doubtful after rounds, and timed again by events if they can afford it.
_DOUBTFUL = 0.2


class Effort(NamedTuple):
    """For one size."""

    operations: int = 0  # that events time
    steps: int = 0  # of those, in a row
    walked: int = 0  # messages that rounds time
    rounds: int = 0
    widest: int = 0  # the most of those messages that are held at once


def effort_for(schedule: Schedule, platform: Platform, hosts: Ints, accuracy: str) -> Effort:
    if tolerances(accuracy).rounds and (loop := find_lockstep(schedule)):
        schedule = shortened(schedule, loop, FIRST_TRIED[-1])
    if not tolerances(accuracy).rounds or not is_large(schedule):
        return Effort(Expansion(schedule).most_operations, schedule.slots)
    if levels := find_levels(schedule, platform, hosts):
        nodes = effort_for(levels.nodes, platform, levels.node_hosts, "exact")
        leaders = effort_for(levels.leaders(), platform, levels.leader_hosts, accuracy)
        return leaders._replace(operations=leaders.operations + 2 * nodes.operations, steps=leaders.steps + nodes.steps)
    return _by_outline(schedule, platform, hosts)


def _by_outline(schedule: Schedule, platform: Platform, hosts: Ints) -> Effort:
    outline, nodes, domains = Outline(schedule), count_nodes(hosts), count_nodes(platform.domains(hosts))
    phases = [p for p in outline.phases if not (p.steps and p.fixed_peers) or in_step(p, platform, hosts)]
    walked = rounds = widest = 0
    for phase in phases:
        turns = sample_size(phase) if phase.steps else 1
        each = len(phase.sends) if phase.steps else sum(burst_sample_size(send, domains) for send in phase.sends)
        walked, rounds = walked + turns * each * phase.ranks.size, rounds + turns
        widest = max(widest, (each + max(phase.lags) if phase.steps else each // 4) * phase.ranks.size)
    rest = outline.without(tuple(phases))
    part, share = replace(rest.schedule, amounts=rest.amounts(schedule.amounts, [0] * len(phases))), 1.0
    if rest.walks(nodes):
        walked, rounds, share = walked + rest.messages, rounds + part.slots // 4, _DOUBTFUL * rest.affordable
        widest = max(widest, rest.messages // 4)
    elif repetition := find_repetition(part, LEAST_REPEATS):
        part = repetition.shortened(LEAST_REPEATS)
    elif rest.hopeless:
        walked, share = walked + LEAST_REPEATS * part.ranks, 0
    if phases and outline.quick and rest.walks(nodes):
        part, share = schedule, _DOUBTFUL
    return Effort(int(Expansion(part).most_operations * share), int(part.slots * share), walked, rounds, widest)
