"""The paths of a round's messages, and how long their links hold them up."""

import numpy as np

from simcore.arrays import Array, Bools, Floats, Ints, run_starts, stable_order
from simcore.engine.graph.paths import domain_paths
from simcore.network import Platform

# Neighbour exchanges alternate between two rounds, and an allgather retraces those of a reduce-scatter.
_ROUNDS_KEPT, _MESSAGES_KEPT = 2, 2**16
_PADDING = 4


class Router:
    """Finds the traffic of messages between seats in the given domains. It numbers the links as it meets them."""

    def __init__(self, platform: Platform, domain: Ints) -> None:
        self.platform, self.domain, self.host = platform, domain, domain // platform.domains_per_host
        self.links = 0
        self._number = np.full(len(platform.links), -1)
        self._latest: dict[bytes, Traffic] = {}

    def __call__(self, src: Ints, dst: Ints, plain: Bools) -> "Traffic":
        plain = plain | (not self.platform.protocol.exchange_per_byte)
        if (key := src.tobytes() + dst.tobytes() + plain.tobytes()) not in self._latest:
            while len(self._latest) >= max(_ROUNDS_KEPT, _MESSAGES_KEPT // src.size):
                del self._latest[next(iter(self._latest))]
            self._latest[key] = Traffic(self, src, dst, plain)
        return self._latest[key]

    def numbered(self, ids: Ints) -> Ints:
        new = ids[self._number[ids] < 0]
        self._number[new] = self.links + np.arange(new.size)
        self.links += new.size
        return self._number[ids]


class Traffic:
    """Messages, sorted so that those of one pair of domains lie together and load its path as one.

    `order` lists the given messages as they lie here, and `place` is where each went. `plain` marks those that
    their receivers do not reduce. The methods take and give a row for each lane.
    """

    def __init__(self, router: Router, src: Ints, dst: Ints, plain: Bools) -> None:
        platform, domain, host = router.platform, router.domain, router.host
        pair = domain[src] * (len(platform.hosts) * platform.domains_per_host) + domain[dst]
        self.order = order = stable_order(pair)
        self.place = np.empty_like(order)
        self.place[order] = np.arange(order.size)
        src, dst, starts = src[order], dst[order], run_starts(pair[order])
        self._first, self._path = starts.nonzero()[0], starts.cumsum() - 1
        self.within = host[src] == host[dst]
        self.exchanges = None
        if platform.protocol.exchange_per_byte:
            key, back = src * host.size + dst, dst * host.size + src
            self.exchanges = np.sum([np.isin(src, dst), np.isin(key, back), np.isin(key, back[plain[order]])], 0)
        paths = domain_paths(platform, domain[src[self._first]], domain[dst[self._first]])
        self.latency, self._per_byte = paths.latency[self._path], 1 / paths.cap[self._path]
        self._ports: list[tuple[Ints, Array]] = []  # for each message: its port, and how many messages that has
        if platform.port_bandwidth and self.within.any():
            self._port_per_byte = self.within / platform.port_bandwidth
            self._per_byte = np.maximum(self._per_byte, self._port_per_byte)
            sharers = ((end, np.bincount(end, self.within)[end]) for end in (src, dst))
            self._ports = [(end, count) for end, count in sharers if count.max() > 1]

        by_link, owner = stable_order(paths.link), paths.owner
        starts = run_starts(paths.link[by_link])
        self._owner, self._load, self._link_first = owner[by_link], paths.load[by_link], starts.nonzero()[0]
        self.links = router.numbered(paths.link[by_link[self._link_first]])
        self.a_message = self._first[self._owner[self._link_first]]  # one that loads each link
        link = starts.cumsum() - 1
        self._demand = np.bincount(link, self._load * np.bincount(self._path)[self._owner])
        # Each link's paths as a column, filled up with its last. That reduces faster than many short runs do.
        self._paths_of, counts = None, np.bincount(link)
        if (most := counts.max(initial=1)) * counts.size <= _PADDING * link.size:
            self._paths_of = self._owner[self._link_first + np.minimum(np.arange(most)[:, None], counts - 1)]
        self._routes = np.full((paths.hops.max(), paths.hops.size), -1)
        self._routes[by_link - paths.first[self._owner], self._owner] = link

    def _by_path(self, reduce: np.ufunc, values: Floats) -> Floats:
        """The messages of each path reduced to one."""
        return reduce.reduceat(values, self._first, axis=1) if self._first.size < self._path.size else values

    def alone(self, moved: Floats) -> Floats:
        """The seconds for which each message flows if it shares only its ranks' ports."""
        seconds: Floats = moved * self._per_byte
        for port, count in self._ports:
            own = moved * self._port_per_byte
            shared = own * count
            if moved.shape[1] > 1:
                np.minimum(shared, [np.bincount(port, lane)[port] for lane in own], out=shared)
            np.maximum(seconds, shared, out=seconds)
        return seconds

    def work(self, moved: Floats) -> Floats:
        """The seconds for which each link is busy. One column of bytes serves all messages."""
        if moved.shape[1] == 1:
            return moved * self._demand
        return np.add.reduceat(
            self._by_path(np.add, moved).take(self._owner, axis=1) * self._load, self._link_first, axis=1
        )

    def span(self, times: Floats) -> list[Floats]:
        """For each link, the earliest and the latest of its messages' times."""
        ends = np.minimum, np.maximum
        if self._paths_of is None:
            return [
                end.reduceat(self._by_path(end, times).take(self._owner, axis=1), self._link_first, 1) for end in ends
            ]
        return [end.reduce(self._by_path(end, times).take(self._paths_of, axis=1), axis=1) for end in ends]

    def worst(self, by_link: Floats) -> Floats:
        """For each message, the greatest value of its links; 0 if it has none."""
        by_path: Floats = padded(by_link).take(self._routes, axis=1).max(axis=1)
        return by_path.take(self._path, axis=1) if self._first.size < self._path.size else by_path


def padded(values: Array) -> Floats:
    """With a last column of zeros, which the index -1 reads."""
    return np.concatenate([values, np.zeros((len(values), 1))], axis=1)
