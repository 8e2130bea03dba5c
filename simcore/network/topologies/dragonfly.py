"""Dragonflies, built of full meshes: the plain one, and SimGrid's groups of chassis of routers."""

from dataclasses import dataclass, replace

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
    """A route has at most one local, one global and one more local hop.

    A group deals its global cables round its switches. The destination picks among parallel cables.
    """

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


@dataclass(frozen=True)
class ChassisShape:
    """Counts, each with the bandwidth multiple of the links that join them."""

    groups: int
    blue: int
    chassis: int
    black: int
    routers: int
    green: int
    nodes: int


class ChassisDragonfly(Cluster):
    """Routed as SimGrid does, detours included."""

    def __init__(self, spec: ClusterSpec, links: LinkBuilder, shape: ChassisShape, first_serial: int = 0) -> None:
        def times(multiple: int) -> LinkSpec:
            return replace(spec.cable, bandwidth=spec.cable.bandwidth * multiple)

        super().__init__(spec, links)
        self._shape = shape
        self._local = links.add(self.size, spec.cable, self._local_name)
        self._green = Meshes(links, times(shape.green), self._green_name, shape.groups * shape.chassis, shape.routers)
        self._black = Meshes(links, times(shape.black), self._black_name, shape.groups, shape.chassis, shape.routers)
        self._blue = Meshes(links, times(shape.blue), self._blue_name, 1, shape.groups)
        self._limiter = self._add_limiters(links, self.size + self.size // shape.nodes)
        counts = [first_serial, self.size, self._green.cable_count, self._black.cable_count, self._blue.cable_count]
        *self._serials, self.next_serial = np.cumsum(counts).tolist()
        self.summary = (
            f"dragonfly of {shape.groups} groups x {shape.chassis} chassis "
            f"x {shape.routers} routers x {shape.nodes} nodes"
        )

    def _coordinates(self, host: Ints) -> tuple[Ints, Ints, Ints]:
        router = host // self._shape.nodes
        chassis = router // self._shape.routers
        group = chassis // self._shape.chassis
        return group, chassis - group * self._shape.chassis, router - chassis * self._shape.routers

    def _paths(self, src: Ints, dst: Ints) -> Ints:
        group, chassis, router = self._coordinates(src)
        to_group, to_chassis, to_router = self._coordinates(dst)
        per_group = self._shape.chassis
        rows = [self._local.up(src)]

        def leave(hop: Ints, at: tuple[Ints, Ints, Ints], limiter_last: bool = False) -> None:
            rows.append(hop)
            if self._limiter:
                number = (at[0] * per_group + at[1]) * self._shape.routers + at[2]
                rows.insert(len(rows) - (not limiter_last), (number + (self._limiter + self.size)) * (hop != 0))

        far = group != to_group
        if np.count_nonzero(far):
            # Router g of chassis 0 holds the link to group g.
            exit_router, exit_chassis = np.where(far, to_group, router), chassis * ~far
            leave(self._green.hop(group * per_group + chassis, router, exit_router), (group, chassis, router))
            leave(self._black.hop(group, chassis, exit_chassis, exit_router), (group, chassis, exit_router))
            leave(self._blue.hop(0, group, to_group), (group, exit_chassis, exit_router), limiter_last=True)
            chassis, router = exit_chassis, np.where(far, group, router)
        leave(self._green.hop(to_group * per_group + chassis, router, to_router), (to_group, chassis, router))
        # After that hop SimGrid believes that it is in chassis 0.
        chassis = chassis * (router == to_router)
        leave(self._black.hop(to_group, chassis, to_chassis, to_router), (to_group, chassis, to_router))
        leave(self._local.down(dst), (to_group, to_chassis, to_router))
        return stack([src + self._limiter, *rows, dst + self._limiter] if self._limiter else rows)

    def _local_name(self, host: int) -> str:
        router, slot = divmod(host, self._shape.nodes)
        return f"local_link_from_router_{router}_to_node_{slot}_{self._serials[0] + host}"

    def _green_name(self, cable: int) -> str:
        mesh, low, high, _ = self._green.locate(cable)
        chassis = mesh % self._shape.chassis
        return f"green_link_in_chassis_{chassis}_between_routers_{low}_and_{high}_{self._serials[1] + cable}"

    def _black_name(self, cable: int) -> str:
        group, low, high, router = self._black.locate(cable)
        serial = self._serials[2] + cable
        return f"black_link_in_group_{group}_between_chassis_{low}_and_{high}_blade_{router}_{serial}"

    def _blue_name(self, cable: int) -> str:
        _, low, high, _ = self._blue.locate(cable)
        per_group = self._shape.chassis * self._shape.routers
        routers = f"{low * per_group + high}_and_{high * per_group + low}"
        return f"blue_link_between_group_{low}_and_{high}_routers_{routers}_{self._serials[3] + cable}"
