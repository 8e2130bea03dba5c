"""Dragonflies, built of full meshes. A route has at most one local, one global and one more local hop."""

from dataclasses import dataclass

import numpy as np

from simcore.arrays import Ints
from simcore.network.links import LinkBuilder, LinkSpec, Namer
from simcore.network.topologies.cluster import Cluster, ClusterSpec, remainder, stack


class Meshes:
    """`count` full meshes of `size` members, with `width` cables between any two. UP leads to the higher member."""

    def __init__(self, links: LinkBuilder, spec: LinkSpec, namer: Namer, count: int, size: int, width: int = 1) -> None:
        self._size, self._width = size, width
        self._pairs = size * (size - 1) // 2
        self.cable_count = count * self._pairs * width
        self._cables = links.add(self.cable_count, spec, namer)
        low, high = self._low, self._high = np.triu_indices(size, 1)
        self._ids = np.zeros(size * size, dtype=np.int64)
        self._ids[low * size + high] = self._cables.up(np.arange(self._pairs) * width)
        self._ids[high * size + low] = self._ids[low * size + high] + self._cables.step - 1

    def hop(self, mesh: Ints | int, src: Ints | int, dst: Ints | int, cable: Ints | int = 0) -> Ints:
        """The link from one member to another, or 0 where they are the same."""
        ids: Ints = self._ids.take(src * self._size + dst)
        ids += (mesh * (self._pairs * self._width) + cable) * self._cables.step * (ids != 0)
        return ids

    def locate(self, cable: int) -> tuple[int, int, int, int]:
        """A cable's mesh, its lower and higher member, and its index among the cables between them."""
        pair, index = divmod(cable, self._width)
        mesh, pair = divmod(pair, self._pairs)
        return mesh, int(self._low[pair]), int(self._high[pair]), index


@dataclass(frozen=True)
class DragonflyShape:
    groups: int
    switches: int  # in a group
    nodes: int  # on a switch
    local_cables: int  # between two switches of a group
    global_cables: int  # between two groups


class Dragonfly(Cluster):
    """A group deals its global cables round its switches. The destination picks among parallel cables."""

    def __init__(self, spec: ClusterSpec, links: LinkBuilder, shape: DragonflyShape, global_cable: LinkSpec) -> None:
        super().__init__(spec, links)
        self._shape = shape
        self._nodes = links.add(self.size, spec.cable, self._host_cable_name)
        self._local = Meshes(links, spec.cable, self._local_name, shape.groups, shape.switches, shape.local_cables)
        self._global = Meshes(links, global_cable, self._global_name, 1, shape.groups, shape.global_cables)
        self.summary = (
            f"dragonfly of {shape.groups} groups x {shape.switches} switches x {shape.nodes} nodes, "
            f"{shape.global_cables} cables between two groups"
        )

    def _holder(self, group: Ints, peer: Ints, cable: Ints) -> Ints:
        """The switch of `group` that holds a cable to `peer`. Counting from the group makes all groups alike."""
        shape = self._shape
        return remainder(remainder(peer - group - 1, shape.groups) * shape.global_cables + cable, shape.switches)

    def _paths(self, src: Ints, dst: Ints) -> Ints:
        shape, per_group = self._shape, self._shape.switches * self._shape.nodes
        group, to_group = src // per_group, dst // per_group
        index = dst - to_group * per_group
        switch, to_switch = src // shape.nodes - group * shape.switches, index // shape.nodes
        local_cable = remainder(index, shape.local_cables)
        rows = [self._nodes.up(src)]
        far = group != to_group
        if np.count_nonzero(far):
            cable = remainder(index, shape.global_cables)
            rows.append(self._local.hop(group, switch, self._holder(group, to_group, cable), local_cable) * far)
            rows.append(self._global.hop(0, group, to_group, cable))
            switch = np.where(far, self._holder(to_group, group, cable), switch)
        return stack([*rows, self._local.hop(to_group, switch, to_switch, local_cable), self._nodes.down(dst)])

    def _local_name(self, cable: int) -> str:
        group, low, high, index = self._local.locate(cable)
        return f"local_link_in_group_{group}_between_switches_{low}_and_{high}_{index}"

    def _global_name(self, cable: int) -> str:
        _, low, high, index = self._global.locate(cable)
        return f"global_link_between_groups_{low}_and_{high}_{index}"
