"""The forwarding tables of any graph of switches: shortest paths, balanced by destination."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simcore.arrays import Array, Ints, run_starts, stable_order
from simcore.errors import InputError

MAX_HOPS = 64  # between switches, as in InfiniBand
MAX_ENTRIES = 1 << 27  # in all tables together
FAR = 255  # The distance between switches that nothing joins.


@dataclass(frozen=True, eq=False)
class Forwarding:
    """An edge leads from one switch to another. A port is where a host's cable meets a switch, and is a destination."""

    switches: int
    edge_from: Ints
    edge_to: Ints
    port_switch: Ints

    def __post_init__(self) -> None:
        if self.switches * self.port_switch.size > MAX_ENTRIES:
            raise InputError(
                f"{self.switches:,} switches and {self.port_switch.size:,} cables of hosts need over {MAX_ENTRIES:,} "
                "forwarding entries, which is the limit; keep one partition of the cluster"
            )

    @cached_property
    def _leaves(self) -> tuple[Ints, Ints]:
        """The switches that have ports, and each port's place among them."""
        return np.unique(self.port_switch, return_inverse=True)

    @cached_property
    def _distances(self) -> Array:
        """[leaf, switch], by a search from all leaves at once, with a bit for each."""
        leaves = self._leaves[0]
        distance = np.full((self.switches, leaves.size), FAR, np.uint8)
        distance[leaves, np.arange(leaves.size)] = 0
        near, far = np.divmod(np.unique(self.edge_from * self.switches + self.edge_to), self.switches)
        first, reached = run_starts(near).nonzero()[0], np.packbits(distance == 0, axis=1)
        for hops in range(1, MAX_HOPS + 2):
            new = np.bitwise_or.reduceat(reached[far], first) & ~reached[near[first]]
            if not new.any():
                return np.ascontiguousarray(distance.T)
            reached[near[first]] |= new
            distance[near[first]] -= np.unpackbits(new, axis=1, count=leaves.size) * np.uint8(FAR - hops)
        raise InputError(f"some switches are over {MAX_HOPS} cables apart, which is the limit; check the file")

    def distance(self, src: Ints, dst: Ints) -> Array:
        """The edges on the way between ports, or FAR."""
        return self._distances[self._leaves[1][dst], self.port_switch[src]]

    @cached_property
    def table(self) -> Array:
        """[port, switch]: the edge to take.

        Leaf by leaf, each switch deals that leaf's ports out to its edges that lead nearer, the least used first. It
        counts only the ports whose traffic can reach it. Counting all would leave most of a third level idle.
        """
        leaves, leaf_of_port = self._leaves
        table = np.zeros((self.port_switch.size, self.switches), np.int32)
        uses = np.zeros(self.edge_from.size, np.int64)
        by_leaf = np.split(stable_order(leaf_of_port), np.bincount(leaf_of_port).cumsum()[:-1])
        for distance, ports in zip(self._distances, by_leaf, strict=True):
            edges = np.flatnonzero(distance[self.edge_to] + 1 == distance[self.edge_from])
            edges = edges[(self.edge_from[edges] * (self.port_switch.size + 1) + uses[edges]).argsort(kind="stable")]
            choices = np.bincount(self.edge_from[edges], minlength=self.switches)
            first, passes = choices.cumsum() - choices, np.zeros((self.switches, ports.size), bool)
            passes[leaves] = True
            for hops in range(distance[choices > 0].max(initial=0), 0, -1):
                here = np.flatnonzero((distance == hops) & passes.any(axis=1))
                chosen = edges[first[here, None] + (passes[here].cumsum(axis=1) - 1) % choices[here, None]]
                table[ports, here[:, None]] = chosen
                row, port = passes[here].nonzero()
                np.add.at(uses, chosen[row, port], 1)
                passes[self.edge_to[chosen[row, port]], port] = True
        return table
