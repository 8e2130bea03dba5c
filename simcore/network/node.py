"""What lies between a rank and the network: its socket's memory, the links between sockets, and the network cards.

The ranks of a host that have the same socket and the same card form a domain, and routes join domains. A host with one
socket and one card is one domain, which has the host's number.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from simcore.arrays import Ints, run_positions, stable_order
from simcore.network.links import LinkBuilder, LinkSpec

BINDINGS, CARD_USES = ("packed", "spread"), ("nearest", "round-robin", "striped")
MAX_PARTS = 64  # sockets of a node, or cards


@dataclass(frozen=True)
class NodeSpec:
    cores: int
    port_bandwidth: float  # What one rank can send within its node, in all its messages together, and can receive.
    memory_bandwidth: float  # of all sockets together
    sockets: int
    inter_socket: LinkSpec
    binding: str
    cards: int
    card_bandwidth: float
    card_use: str


class Nodes:
    """The like nodes of a cluster. `name` starts the names of their links.

    If they are `cabled`, the network has a cable for each card, and its routes join cards.
    """

    def __init__(self, spec: NodeSpec, count: int, name: str, links: LinkBuilder, cabled: bool = False) -> None:
        self.spec, self._cabled, sockets = spec, cabled, spec.sockets
        # Striped cards act as one, which the cluster's own links stand for.
        self._cards = cards = 1 if spec.card_use == "striped" else spec.cards
        self.domains = sockets * cards  # of each node
        memory = LinkSpec(spec.memory_bandwidth / sockets, 0.0)
        card = LinkSpec(spec.card_bandwidth, 0.0, duplex=True)
        self._memory = links.add(count * sockets, memory, partial(_name, name, "memory", sockets))
        if sockets > 1:
            self._exits = links.add(count * sockets, spec.inter_socket, partial(_name, name, "socket", sockets))
        if cards > 1 and not cabled:
            self._ports = links.add(count * cards, card, partial(_name, name, "card", cards))

    def domains_of(self, hosts: Ints) -> Ints:
        """Each rank's domain. The ranks of a host take its cores in their order."""
        if self.domains == 1:
            return hosts
        spec, order, seat = self.spec, stable_order(hosts), np.empty_like(hosts)
        seat[order] = run_positions(hosts[order])
        ranks = np.bincount(hosts)[hosts]
        seats = ranks if spec.binding == "spread" else np.maximum(ranks, spec.cores)
        card = seat % self._cards if spec.card_use == "round-robin" else seat * self._cards // seats
        domains: Ints = (hosts * spec.sockets + seat * spec.sockets // seats) * self._cards + card
        return domains

    def ends(self, domains: Ints) -> Ints:
        """What the network calls them."""
        hosts = domains // self.domains
        return hosts * self._cards + domains % self._cards if self._cabled else hosts

    def hops(self, src: Ints, dst: Ints) -> list[Ints]:
        """Rows of link ids that the routes between these domains have besides those between their hosts."""
        source, target = (ends // self.domains for ends in (src, dst))
        within, rows = source == target, []
        if within.any():
            # The receiver does the copying, into the memory of its own socket.
            sender, receiver = src // self._cards, dst // self._cards
            if self.spec.sockets > 1:
                rows.append(self._exits.up(sender) * (within & (sender != receiver)))
            rows.append(self._memory.up(receiver) * within)
        if self._cards > 1 and not self._cabled and not within.all():
            rows.append(self._ports.up(source * self._cards + src % self._cards) * ~within)
            rows.append(self._ports.down(target * self._cards + dst % self._cards) * ~within)
        return rows


def _name(cluster: str, part: str, each: int, link: int) -> str:
    return f"{cluster}_link_{link // each}_{part}{link % each if each > 1 else ''}"
