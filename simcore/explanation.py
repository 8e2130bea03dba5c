"""Why one call of a collective takes the time that it does."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from simcore.arrays import Floats, Ints, distinct
from simcore.cases import Case
from simcore.engine import Timeline, Transfers, compile_in_full, record
from simcore.errors import InputError
from simcore.estimates import lower_bounds
from simcore.network import Platform
from simcore.network.links import Links
from simcore.validity import Checker

_LINKS_KEPT = 10


class LinkUse(NamedTuple):
    name: str
    messages: int
    nbytes: int
    busy: float  # The fraction of the call's time that the link needs for them.
    senders: list[int]  # The ranks whose messages cross it.
    receivers: list[int]


@dataclass(frozen=True, eq=False)
class Explanation:
    """Times are seconds. Latency, transfer, contention and local work are the critical path's, and add up to it."""

    runs: str  # The algorithm at the end of a default's choices and of any fallbacks.
    seconds: float
    latency: float
    transfer: float
    contention: float
    local_work: float
    lower_bound: float  # What the busiest link, or the slowest message, needs by itself.
    fault: str  # Why the schedule is not its collective; empty if it is.
    busiest_links: list[LinkUse] = field(repr=False)
    timeline: Timeline = field(repr=False)


def explain_case(case: Case, accuracy: str) -> Explanation:
    """The case has one size."""
    schedule, call = case.plan(*case.sizes)
    compiled = compile_in_full(schedule, case.platform, case.hosts)
    fault = Checker()(compiled, schedule, call)
    if not (recorded := record(compiled, accuracy)):
        raise InputError(f"the ranks deadlock: {fault}" if fault else "the ranks deadlock")
    seconds, timeline, wire_bytes = recorded
    messages, path = timeline.messages, timeline.critical_path
    critical = [leg.message for leg in path if leg.message is not None]
    return Explanation(
        runs=call.runs,
        seconds=seconds,
        latency=float(messages.latency[critical].sum()),
        transfer=float(messages.transfer[critical].sum()),
        contention=float(messages.contention[critical].sum()),
        local_work=sum((leg.end - leg.start for leg in path if leg.message is None), 0.0),
        lower_bound=float(lower_bounds(case)[0]),
        fault=fault,
        busiest_links=_busiest_links(case.platform, case.hosts, messages, wire_bytes, seconds),
        timeline=timeline,
    )


def _busiest_links(
    platform: Platform, hosts: Ints, messages: Transfers, wire_bytes: Floats, seconds: float
) -> list[LinkUse]:
    """The shared links that are busy for longest, the ranks' ports among them."""
    if not len(messages) or not seconds:
        return []
    links = platform.links
    pairs, pair = distinct(messages.src * hosts.size + messages.dst)
    src, dst = np.divmod(pairs, hosts.size)
    domains = platform.domains(hosts)
    routes = platform.routes(domains[src], domains[dst])
    hop, route = links.shared[routes].nonzero()
    ids = routes[hop, route].astype(np.int64)
    bandwidth = links.bandwidth[ids]
    if platform.port_bandwidth:
        within = np.flatnonzero(hosts[src] == hosts[dst])
        ids = np.concatenate([ids, len(links) + 2 * src[within], len(links) + 2 * dst[within] + 1])
        route = np.concatenate([route, within, within])
        bandwidth = np.append(bandwidth, np.full(2 * within.size, platform.port_bandwidth))
    used, link = distinct(ids)
    count, nbytes = (np.bincount(link, np.bincount(pair, weights)[route]) for weights in (None, messages.nbytes))
    busy = np.bincount(link, np.bincount(pair, wire_bytes)[route] / bandwidth) / seconds
    found = []
    for at in np.argsort(-busy.round(9), kind="stable")[:_LINKS_KEPT].tolist():
        crossing = np.isin(pair, route[link == at])
        ends = (np.unique(ranks[crossing]).tolist() for ranks in (messages.src, messages.dst))
        name = _link_name(links, int(used[at]))
        found.append(LinkUse(name, int(count[at]), int(nbytes[at]), float(busy[at]), *ends))
    return found


def _link_name(links: Links, link: int) -> str:
    """The ranks' ports follow the platform's links."""
    if link < len(links):
        return links.name(link)
    rank, receives = divmod(link - len(links), 2)
    return f"rank_{rank}_{'receive' if receives else 'send'}_port"
