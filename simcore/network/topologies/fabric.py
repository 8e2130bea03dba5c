"""A network of any shape, from the list of its cables."""

from dataclasses import replace
from functools import cached_property, lru_cache, partial

import numpy as np

from simcore.arrays import Ints, run_positions, stable_order
from simcore.errors import InputError
from simcore.network.cabling import Cabling
from simcore.network.links import LinkBuilder
from simcore.network.node import MAX_PARTS
from simcore.network.topologies.cluster import Cluster, ClusterSpec
from simcore.network.topologies.forwarding import FAR, Forwarding


class Fabric(Cluster):
    """The ends of its routes are numbered `host * cards + card`. Hosts forward nothing."""

    def __init__(self, spec: ClusterSpec, links: LinkBuilder, cabling: Cabling, cards: int) -> None:
        super().__init__(spec, links)
        self._cabling, self._cards = cabling, cards
        ends, at_hosts = cabling.ends, cabling.of_hosts
        # Cable n is link `self._link[n]` from its first end, and the next link back.
        self._link = np.empty(len(ends), np.int64)
        for rate in np.unique(cabling.rates).tolist():
            cables = np.flatnonzero(cabling.rates == rate)
            alike = replace(spec.cable, bandwidth=rate, duplex=False)
            first = links.add(2 * cables.size, alike, partial(self._link_name, cables)).first
            self._link[cables] = first + 2 * np.arange(cables.size)
        ports, between = at_hosts[stable_order(ends[at_hosts, 0])], np.delete(np.arange(len(ends)), at_hosts)
        self._port_link, self._edge_link = self._link[ports], (self._link[between, None] + [0, 1]).ravel()
        self._ports = np.bincount(ends[ports, 0])  # of each host
        self._first_port = self._ports.cumsum() - self._ports
        if self._ports.max() > MAX_PARTS:
            raise InputError(f"{cabling.hosts[self._ports.argmax()]!r} has over {MAX_PARTS} cables, which is the limit")
        switches = ends - self.size
        self._forwarding = _forwarding(len(cabling.switches), switches[between].tobytes(), switches[ports, 1].tobytes())
        self.summary = (
            f"switches: {len(cabling.switches):,}; cables: {ports.size:,} to hosts, {between.size:,} between switches"
        )

    @cached_property
    def joined(self) -> int:
        """How many of the first hosts share an island with the first one."""
        reached = self._forwarding.distance(np.arange(self._ports[0])[:, None], np.arange(self._port_link.size)) < FAR
        hosts = np.logical_or.reduceat(reached, self._first_port, axis=1)
        return int(np.logical_and.accumulate(hosts, axis=1).sum(axis=1).max())

    def routes(self, src: Ints, dst: Ints) -> Ints:
        source = src // self._cards
        local = (source == dst // self._cards).nonzero()[0]
        if local.size == src.size:
            return (source + self._loopback)[None]
        return self._with_loopback(self._paths(src, dst), source, local)

    def _paths(self, src: Ints, dst: Ints) -> Ints:
        leaving, arriving, distance = self._nearest_ports(src, dst)
        if (farthest := int(distance.max())) == FAR:
            one, other = (self._cabling.hosts[ends[distance.argmax()] // self._cards] for ends in (src, dst))
            raise InputError(f"no switch joins {one!r} and {other!r}; use other hosts, as with a node list")
        forwarding = self._forwarding
        hops, switch = np.zeros((farthest + 2, src.size), np.int64), forwarding.port_switch[leaving]
        hops[0], hops[-1] = self._port_link[leaving], self._port_link[arriving] + 1
        for hop in range(farthest):
            edge = forwarding.table[arriving, switch]
            hops[hop + 1], switch = self._edge_link[edge] * (distance > hop), forwarding.edge_to[edge]
        return hops

    def _nearest_ports(self, src: Ints, dst: Ints) -> tuple[Ints, Ints, Ints]:
        """The two ports nearest each other, and their distance. Among equals, the sender keeps to its own card."""
        # [end, pair, turn]: a host's ports, from that of the rank's card on.
        host, card = np.divmod([src, dst], self._cards)
        count = self._ports[host][..., None]
        turns = card[..., None] * count // self._cards + np.arange(count.max())
        leaving, arriving = self._first_port[host][..., None] + turns % count
        pairs, best = np.arange(src.size), np.full((3, src.size), FAR + 1)
        for port in leaving.T:
            distance = self._forwarding.distance(port[:, None], arriving)
            nearest = pairs, distance.argmin(axis=1)
            best = np.where(distance[nearest] < best[2], [port, arriving[nearest], distance[nearest]], best)
        return best[0], best[1], best[2]

    @cached_property
    def _parallel(self) -> Ints:
        """Each cable's number among those with the same two ends, from 1."""
        pairs = np.unique(self._cabling.ends, axis=0, return_inverse=True)[1].ravel()
        order, number = stable_order(pairs), np.empty_like(pairs)
        number[order] = run_positions(pairs[order]) + 1
        return number

    def _link_name(self, cables: Ints, link: int) -> str:
        cable, hosts, switches = cables[link // 2], self._cabling.hosts, self._cabling.switches
        names = [hosts[end] if end < self.size else switches[end - self.size] for end in self._cabling.ends[cable]]
        number = f" (cable {self._parallel[cable]})" if self._parallel[cable] > 1 else ""
        return " to ".join(reversed(names) if link % 2 else names) + number


@lru_cache(maxsize=2)
def _forwarding(switches: int, between: bytes, port_switch: bytes) -> Forwarding:
    """A sweep over rates, latencies or the protocol routes once."""
    ends = np.frombuffer(between, np.int64).reshape(-1, 2)
    return Forwarding(switches, ends.ravel(), ends[:, ::-1].ravel(), np.frombuffer(port_switch, np.int64))
