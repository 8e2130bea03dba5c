"""A loaded platform."""

import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from simcore.arrays import Floats, Ints
from simcore.errors import InputError
from simcore.network.cabling import Cabling
from simcore.network.links import NO_ROUTE, Link, Links
from simcore.network.node import Nodes
from simcore.network.protocol import Protocol

MAX_HOSTS = 1 << 22


class Network(typing.Protocol):
    @property
    def summary(self) -> str: ...

    @property
    def complete(self) -> bool:
        """Whether every pair of hosts is sure to have a route."""

    def routes(self, src: Ints, dst: Ints) -> Ints: ...


@dataclass(frozen=True)
class Route:
    links: tuple[Link, ...]

    @property
    def latency(self) -> float:
        return sum((link.latency for link in self.links), 0.0)


@dataclass(frozen=True, eq=False)
class Platform:
    name: str
    hosts: list[str] = field(repr=False)
    cores: Ints = field(repr=False)
    speed: Floats = field(repr=False)  # flop/s of one core
    links: Links = field(repr=False)
    protocol: Protocol = field(repr=False)
    network: Network = field(repr=False)
    settings: Mapping[str, typing.Any] = field(repr=False)  # Dotted keys: the description, or changes to `xml`.
    xml: str | bytes | None = field(default=None, repr=False)
    warnings: tuple[str, ...] = field(default=(), repr=False)  # What the file says that has no effect.
    nodes: Nodes | None = field(default=None, repr=False)  # The insides of the hosts. SimGrid has none.
    cabling: Cabling | None = field(default=None, repr=False)  # From a topology file, to which `settings` add the rest.
    joined: int | None = field(default=None, repr=False)  # If only so many of the first hosts all reach each other.

    @property
    def port_bandwidth(self) -> float | None:
        return self.nodes.spec.port_bandwidth if self.nodes else None

    @property
    def domains_per_host(self) -> int:
        return self.nodes.domains if self.nodes else 1

    def domains(self, hosts: Ints) -> Ints:
        """Where the ranks of a whole job are, as `routes` numbers that: on which host, socket and card."""
        return self.nodes.domains_of(hosts) if self.nodes else hosts

    @cached_property
    def _index(self) -> dict[str, int]:
        return dict(zip(self.hosts, range(len(self.hosts)), strict=True))

    def host_indices(self, names: Iterable[str]) -> Ints:
        """The index of each name in `hosts`."""
        try:
            return np.fromiter(map(self._index.__getitem__, names), dtype=np.int64)
        except KeyError as error:
            raise self.unknown_host(error.args[0]) from None

    def unknown_host(self, name: str) -> InputError:
        return InputError(
            f"{self.name} has no host {name!r:.80}; "
            f"its {len(self.hosts):,} hosts run from {self.hosts[0]!r} to {self.hosts[-1]!r}"
        )

    def routes(self, src: Ints, dst: Ints, allow_empty: bool = False) -> Ints:
        """Link ids of shape (hops, pairs) between `domains`: a column is one route, padded anywhere with 0.

        Where a SimGrid file leaves a route out, SimGrid takes it as empty and refuses to send on it. That is an
        error here too, unless `allow_empty`.
        """
        src, dst = np.asarray(src, dtype=np.int64), np.asarray(dst, dtype=np.int64)
        if not len(src):
            return np.zeros((1, 0), dtype=np.int64)
        if self.nodes:
            hops, inner = self.network.routes(self.nodes.ends(src), self.nodes.ends(dst)), self.nodes.hops(src, dst)
            return np.vstack([hops, *inner]) if inner else hops
        hops = self.network.routes(src, dst)
        if not self.network.complete:
            missing = (hops == NO_ROUTE).any(axis=0) | ~(hops.any(axis=0) | allow_empty)
            if missing.any():
                raise self.no_route(self.hosts[src[missing][0]], self.hosts[dst[missing][0]])
        return hops

    def no_route(self, src: str, dst: str) -> InputError:
        fix = "give it a loopback (loopback_bw on a cluster)" if src == dst else "declare a <route> or <zoneRoute>"
        return InputError(f"{self.name} has no route from {src!r} to {dst!r}; {fix}, or use other hosts")

    def route(self, src: str, dst: str) -> Route:
        """The links from one host's first rank to another's; none where a SimGrid file leaves the route out."""
        ends = self.host_indices([src, dst]) * self.domains_per_host
        hops = self.routes(ends[:1], ends[1:], allow_empty=True)
        return Route(tuple(self.links[link] for link in hops[:, 0].tolist() if link))
