"""What every topology shares: like hosts, each with an optional loopback and limiter."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from simcore.arrays import Ints
from simcore.network.links import LinkBuilder, LinkSpec

MAX_LEVELS = 32  # of a fat tree, or dimensions of a torus


@dataclass(frozen=True)
class ClusterSpec:
    name: str
    numbers: Sequence[int]  # The number in each host's name.
    cable: LinkSpec
    loopback: LinkSpec | None = None
    limiter: LinkSpec | None = None  # Bounds a host's or a switch's traffic, both directions together.


class Cluster(ABC):
    """Routes between hosts that are numbered from 0."""

    summary: str
    complete = True

    def __init__(self, spec: ClusterSpec, links: LinkBuilder) -> None:
        self.spec = spec
        self.size = len(spec.numbers)
        self._loopback = self._add_host_links(links, spec.loopback, "_loopback")

    def routes(self, src: Ints, dst: Ints) -> Ints:
        """Link ids of shape (hops, pairs), padded with 0."""
        if not self._loopback:
            return self._paths(src, dst)
        local = (src == dst).nonzero()[0]
        if len(local) == len(src):
            return (src + self._loopback)[None]
        return self._with_loopback(self._paths(src, dst), src, local)

    def _with_loopback(self, hops: Ints, src: Ints, local: Ints) -> Ints:
        if self._loopback and len(local):
            hops[:, local] = 0
            hops[0, local] = src[local] + self._loopback
        return hops

    @abstractmethod
    def _paths(self, src: Ints, dst: Ints) -> Ints:
        """The routes over the network, in a new array of one row or more."""

    def _add_limiters(self, links: LinkBuilder, count: int) -> int:
        """The id of the first limiter, or 0 without limiters. Those of hosts come first, then those of switches."""
        return links.add(count, self.spec.limiter, self._limiter_name).first if self.spec.limiter else 0

    def _add_host_links(self, links: LinkBuilder, spec: LinkSpec | None, suffix: str) -> int:
        """The id of the first of a link for each host, or 0 without a `spec`."""
        return links.add(self.size, spec, partial(self._host_cable_name, suffix=suffix)).first if spec else 0

    def _host_cable_name(self, host: int, suffix: str = "") -> str:
        return f"{self.spec.name}_link_{self.spec.numbers[host]}{suffix}"

    def _limiter_name(self, element: int) -> str:
        return f"{self.spec.name}_link_{self._element_number(element)}_limiter"

    def _element_number(self, element: int) -> int:
        # SimGrid numbers switches downwards from twice the host count.
        return element if element < self.size else 3 * self.size - 1 - element


def remainder(values: Ints, divisor: int) -> Ints:
    """NumPy divides by a scalar several times faster than it takes a remainder."""
    return values - values // divisor * divisor


def stack(rows: Sequence[Ints]) -> Ints:
    """The rows as one array, without those that no route uses."""
    return np.array([row for row in rows if np.count_nonzero(row)] or rows[:1])
