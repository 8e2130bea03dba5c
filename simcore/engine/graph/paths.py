"""Turns a platform's routes into paths: their latency, their rate cap and the links that they load."""

from dataclasses import replace

import numpy as np

from simcore.arrays import Array, Bools, Floats, Ints, distinct
from simcore.engine.graph.fold import Symmetry
from simcore.engine.graph.form import Paths
from simcore.network import Platform

CORES = -1
"""The destination of a computation, which is a flow of flops through its host's cores."""

# Seconds per byte that no real link comes near, yet 0 bytes times it is still 0.
_UNBOUNDED = 1e30


def find_paths(platform: Platform, hosts: Ints, src: Ints, dst: Ints, symmetry: Symmetry | None) -> Paths:
    """The paths between pairs of ranks. Under a symmetry, each stands for its class and loads classes of links."""
    computing = dst == CORES
    if computing.any():
        order = np.concatenate([np.flatnonzero(~computing), np.flatnonzero(computing)])
        network = find_paths(platform, hosts, src[~computing], dst[~computing], symmetry)
        return Paths.join([network, _core_paths(platform, hosts[src[computing]])]).take(order.argsort())
    count, domains = len(platform.hosts) * platform.domains_per_host, platform.domains(hosts)
    ends, route = distinct(domains[src] * count + domains[dst])
    paths = domain_paths(platform, *np.divmod(ends, count))
    if symmetry:
        link = symmetry.link[paths.link]
        paths = replace(paths, link=link, load=paths.load / symmetry.link_copies[link])
    paths = _merge_repeats(paths).take(route)
    if symmetry:
        paths = replace(paths, load=paths.load * symmetry.rank_copies[src].repeat(paths.hops))
    if platform.port_bandwidth and (within := hosts[src] == hosts[dst]).any():
        # Ranks that exchange messages have classes of one size, so a class of ports has the load of one port.
        ends = np.stack([src[within], dst[within]], axis=1)
        ports = 2 * (symmetry.rank[ends] if symmetry else ends) + np.arange(2)
        paths = _through_ports(
            paths, within, len(platform.links) + len(platform.hosts) + ports, platform.port_bandwidth
        )
    return paths


def _through_ports(paths: Paths, within: Bools, ports: Ints, bandwidth: float) -> Paths:
    """Adds the sender's port and the receiver's, a row of `ports`, to each path within a host."""
    at = (paths.first + paths.hops)[within].repeat(2)
    link, load = np.insert(paths.link, at, ports.ravel()), np.insert(paths.load, at, 1 / bandwidth)
    return replace(paths, hops=paths.hops + 2 * within, link=link, load=load)


def domain_paths(platform: Platform, src: Ints, dst: Ints) -> Paths:
    """The paths between pairs of domains, without the ranks' ports. A path may load a link twice."""
    links, protocol = platform.links, platform.protocol
    route = platform.routes(src, dst)
    bandwidth = links.bandwidth[route]
    latency = _column_sums(links.latency[route])
    penalty = latency + _column_sums(protocol.weight_s / bandwidth)
    cap = bandwidth.min(axis=0, initial=np.inf)
    if protocol.tcp_gamma:
        with np.errstate(divide="ignore"):
            cap = np.minimum(cap, protocol.tcp_gamma / (2 * latency))
    weight = np.ones(len(route))
    if protocol.cross_traffic:
        back = platform.routes(dst, src)
        route = np.concatenate([route, back])
        weight = np.concatenate([weight, np.full(len(back), protocol.cross_traffic)])
    path, hop = links.shared[route.T].nonzero()
    link = route[hop, path].astype(np.int64)
    hops = np.bincount(path, minlength=src.size)
    penalty, unbounded = np.where(penalty > 0, penalty, 1), np.full(src.size, _UNBOUNDED)
    return Paths(latency, cap, penalty, unbounded, hops, link, weight[hop] / links.bandwidth[link])


def _column_sums(values: Array) -> Floats:
    """Adds row by row, so that a route's sum does not depend on how many routes were asked for."""
    return sum(values, np.zeros(values.shape[1]))


def _core_paths(platform: Platform, hosts: Ints) -> Paths:
    speed, ones = platform.speed[hosts], np.ones(hosts.size)
    link = platform.links.bandwidth.size + hosts
    load = 1 / (speed * platform.cores[hosts])
    return Paths(0 * ones, speed, ones, _UNBOUNDED * ones, ones.astype(np.int64), link, load)


def _merge_repeats(paths: Paths) -> Paths:
    """One entry for each link of a path, in link order."""
    count = max(paths.links, 1)
    keys, entry = distinct(paths.owner * count + paths.link)
    owner, link = np.divmod(keys, count)
    load = np.bincount(entry, paths.load, keys.size).astype(float)
    return replace(paths, hops=np.bincount(owner, minlength=paths.hops.size), link=link, load=load)
