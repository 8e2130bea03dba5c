"""Times that schedules cannot go under: what the busiest link, the slowest message or the busiest strand needs alone.

Any part of a schedule gives such a bound too, so a large one can be judged by a few of its ranks.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from simcore.arrays import Bools, Floats, Ints, distinct
from simcore.engine import costs
from simcore.engine.graph.paths import find_paths
from simcore.engine.outline import Outline, is_large
from simcore.network import Platform
from simcore.schedule import Kind, Schedule
from simcore.schedule.expand import WINDOW, Expansion, message_amounts
from simcore.schedule.form import Group
from simcore.schedule.operations import NEVER, gathered
from simcore.schedule.rewriting import Rewriter


def schedule_bounds(
    schedules: Sequence[Schedule], platform: Platform, hosts: Ints, root: int = 0, most: float = np.inf
) -> list[float]:
    """The schedules have one structure. Past `most` operations, only the root's host and a middle one are judged.

    Loops that are too long to expand then count for nothing, but for `comm.repeat`, whose iterations are all alike.
    """
    first, protocol, sizes = schedules[0], platform.protocol, [schedule.amounts for schedule in schedules]
    repeated = any(block.alike for block in first.blocks)
    if most < np.inf and is_large(first) and not repeated and (outline := Outline(first)).huge:
        rest = outline.without(tuple(outline.phases))
        if rest.hopeless:
            return [0.0] * len(sizes)
        first, sizes = rest.schedule, [rest.amounts(size, [0] * len(outline.phases)) for size in sizes]
    local_work = costs.charges_local_work(protocol)
    judged = np.isin(hosts, hosts.take([root, root + first.ranks // 2 - 1], mode="wrap"))
    judged |= Expansion(first, local_work=local_work).most_operations <= most
    part = _judged_part(first, judged)
    windows = Expansion(part, local_work=local_work).windows(np.flatnonzero(judged))
    table = next(gathered(windows, 4 * WINDOW))  # Its start, if it is huge.
    amounts = message_amounts(part, table)
    repeats = amounts([s.block.iterations if s.block.alike else 1 for s in first.statements()])
    sent_as = amounts([statement.kind for statement in first.statements()])
    within = hosts[table.rank] == hosts[table.peer_rank]

    # A message between two judged ranks has two rows, and counts once, at its receive.
    message = (table.partner != NEVER) & (sent_as < Kind.SIGNAL)
    receiving = table.kind == Kind.RECV
    arrives = message & receiving & (table.until != NEVER)
    flows = np.flatnonzero(arrives | message & ~receiving & ~judged[table.peer_rank])
    src, dst = np.where(receiving, [table.peer_rank, table.rank], [table.rank, table.peer_rank])[:, flows]
    pairs, pair = distinct(src * table.ranks + dst)
    paths = find_paths(platform, hosts, *np.divmod(pairs, table.ranks), None).renumbered()
    strand = distinct(table.strand)[1]

    def bound(nbytes: Floats) -> float:
        latency, moved = costs.transfer(protocol, nbytes[flows], paths.latency[pair], within[flows])
        links = np.bincount(paths.link, paths.load * np.bincount(pair, moved * repeats[flows]).repeat(paths.hops))
        detached = arrives & costs.send_modes(protocol, sent_as, nbytes, within).detached
        local = costs.durations(protocol, table.kind, nbytes, within)
        local += costs.arrival_overhead(protocol, nbytes, detached, within)
        needs = links, latency + moved / paths.cap[pair], np.bincount(strand, local * repeats)
        return float(max(seconds.max(initial=0) for seconds in needs)) + protocol.call_overhead

    return [bound(amounts(size)) for size in sizes]


def _judged_part(whole: Schedule, judged: Bools) -> Schedule:
    """Only the communicators that hold a judged rank, and one iteration of each `comm.repeat`."""

    @cache
    def changes(group: Group) -> dict[str, object]:
        kept = judged[group.members].any(axis=1)
        return {"group": Group(group.members[kept])} if kept.any() else {"where": False}

    part = Rewriter(whole.ranks, whole.strands)
    for block in whole.blocks:
        part.begin(min(block.iterations, 1) if block.alike else block.iterations)
        for statement in block.statements:
            part.copy(statement, whole.amounts[statement.index], **changes(statement.group))
    return part.finished()
