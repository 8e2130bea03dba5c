"""Hosts on one switch: a crossbar, or with a backbone that all traffic crosses."""

import numpy as np

from simcore.arrays import Ints
from simcore.network.links import LinkBuilder, LinkSpec, named
from simcore.network.topologies.cluster import Cluster, ClusterSpec


class Flat(Cluster):
    def __init__(self, spec: ClusterSpec, links: LinkBuilder, backbone: LinkSpec | None = None) -> None:
        super().__init__(spec, links)
        self._cables = links.add(self.size, spec.cable, self._host_cable_name)
        self._limiter = self._add_host_links(links, spec.limiter, "_limiter")
        self._backbone = links.add(1, backbone, named(f"{spec.name}_backbone")).first if backbone else 0
        self.summary = f"{self.size:,} nodes on a {'backbone' if backbone else 'crossbar'}"

    def routes_with_router(self, src: Ints, dst: Ints) -> Ints:
        """As `routes`, where number `size` is a router that sits on the backbone."""
        from_router, to_router = src == self.size, dst == self.size
        if not (from_router.any() or to_router.any()):
            return self.routes(src, dst)
        hops = self._paths(src, dst)
        host_links = 2 if self._limiter else 1
        hops[:host_links] *= ~from_router
        hops[-host_links:] *= ~to_router
        hops[:, from_router & to_router] = 0
        return self._with_loopback(hops, src, ((src == dst) & ~from_router).nonzero()[0])

    def _paths(self, src: Ints, dst: Ints) -> Ints:
        cables, inner = self._cables, 1 if self._limiter else 0
        hops = np.empty((2 + 2 * inner + bool(self._backbone), len(src)), dtype=np.int64)
        up, down = hops[inner], hops[-1 - inner]
        np.multiply(src, cables.step, out=up)
        up += cables.first
        np.multiply(dst, cables.step, out=down)
        down += cables.first + cables.step - 1
        if self._backbone:
            hops[inner + 1] = self._backbone
        # A route from a host to itself lists each link once.
        if not self.spec.cable.duplex:
            down *= src != dst
        if self._limiter:
            hops[0] = src + self._limiter
            hops[-1] = (dst + self._limiter) * (src != dst)
        return hops
