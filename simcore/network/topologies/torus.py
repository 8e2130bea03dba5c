"""Tori with dimension-order routing. The first dimension varies fastest."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from simcore.arrays import Ints
from simcore.network.links import LinkBuilder, LinkSpec
from simcore.network.topologies.cluster import Cluster, ClusterSpec


class _Ring(NamedTuple):
    """One dimension, read forwards twice and then backwards twice, so that every walk is a run of its tables."""

    length: int
    stride: int
    limiters: Ints  # of the node that each step leaves, in the ring through node 0
    links: Ints  # that each step takes, in that ring


class Torus(Cluster):
    """Half-way round a ring, routes go forwards. With `simgrid` they go backwards from the middle coordinate."""

    def __init__(
        self,
        spec: ClusterSpec,
        links: LinkBuilder,
        dimensions: Sequence[int],
        *,
        simgrid: bool = False,
        injection: LinkSpec | None = None,
    ) -> None:
        super().__init__(spec, links)
        self._simgrid = simgrid
        self._axes = [(length, prod(dimensions[:axis])) for axis, length in enumerate(dimensions) if length > 1]
        self._cables = links.add(self.size * len(self._axes), spec.cable, self._cable_name)
        self._limiter = self._add_limiters(links, self.size)
        self._injection = links.add(self.size, injection, self._host_cable_name) if injection else None
        self.complete = bool(spec.loopback or spec.limiter or injection)
        self.summary = f"torus of {' x '.join(map(str, dimensions))} nodes"

    @cached_property
    def _rings(self) -> list[_Ring]:
        rings = []
        for axis, (length, stride) in enumerate(self._axes):
            nodes = np.arange(2 * length) % length * stride
            cables = nodes + axis * self.size
            # A backward step takes the cable of the node that it enters.
            links = np.concatenate([self._cables.up(cables), self._cables.down(np.roll(cables[::-1], -1))])
            rings.append(_Ring(length, stride, np.concatenate([nodes, nodes[::-1]]) + self._limiter, links))
        return rings

    def _paths(self, src: Ints, dst: Ints) -> Ints:
        legs = []
        node, source, target = src, src, dst
        for ring in self._rings:
            source_rest, target_rest = source // ring.length, target // ring.length
            start = source - source_rest * ring.length
            offset = target - target_rest * ring.length - start
            if np.count_nonzero(offset):
                legs.append(self._leg(ring, node - start * ring.stride, start, offset))
                node = node + offset * ring.stride
            source, target = source_rest, target_rest
        if self._limiter:
            legs.append((dst + self._limiter)[None])
        if self._injection:
            legs = [self._injection.up(src)[None], *legs, self._injection.down(dst)[None]]
        return np.concatenate(legs) if legs else np.zeros((1, len(src)), dtype=np.int64)

    def _leg(self, ring: _Ring, origin: Ints, start: Ints, offset: Ints) -> Ints:
        """The hops along one ring, whose node at coordinate 0 is `origin`."""
        ahead = offset + (offset < 0) * ring.length
        backwards = ahead > ring.length // 2
        if self._simgrid and ring.length % 2 == 0:
            backwards |= (ahead == start) & (start == ring.length // 2)
        distance = np.minimum(ahead, ring.length - ahead)
        step = np.arange(distance.max())[:, None]
        used = step < distance
        index = np.where(backwards, 3 * ring.length - 1 - start, start) + step
        hops: Ints = ring.links.take(index)
        hops += origin * self._cables.step
        hops *= used
        if self._limiter:
            hops = np.stack([(ring.limiters.take(index) + origin) * used, hops], axis=1).reshape(-1, len(start))
        return hops

    def _cable_name(self, cable: int) -> str:
        axis, node = divmod(cable, self.size)
        length, stride = self._axes[axis]
        neighbour = node + stride if node // stride % length < length - 1 else node - (length - 1) * stride
        return f"{self.spec.name}_link_from_{node}_to_{neighbour}"
