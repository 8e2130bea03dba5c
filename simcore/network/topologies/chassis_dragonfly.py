"""SimGrid's dragonfly: groups of chassis of routers, routed as SimGrid does, detours included."""

from dataclasses import dataclass, replace

import numpy as np

from simcore.arrays import Ints
from simcore.network.links import LinkBuilder, LinkSpec
from simcore.network.topologies.cluster import Cluster, ClusterSpec, stack
from simcore.network.topologies.dragonfly import Meshes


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
