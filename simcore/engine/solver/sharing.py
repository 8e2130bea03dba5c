"""Weighted max-min sharing of links among flows."""

from collections.abc import Sequence

import numpy as np

from simcore.arrays import Floats, Ints, joined
from simcore.engine.graph.form import Paths


class Sharing:
    """Gives rates to flows on the paths of many lanes. Lane k's are numbered from `offsets[k]`.

    All flows rise together: at level x a flow runs at x / penalty. Each round settles, at once, every link that is
    the tightest for all its flows, so the rounds number the depth of the bottlenecks and not their count.
    """

    def __init__(self, lanes: Sequence[Paths], tie: float) -> None:
        self._tie = 1 - tie
        shared = list({id(paths): paths for paths in lanes}.values())
        first_entry = dict(zip(map(id, shared), np.cumsum([0] + [p.link.size for p in shared]), strict=False))
        # Each round scans the links, so only those that some path loads get a number.
        renumbered = {id(paths): paths.renumbered() for paths in shared}
        self._link = joined([paths.link for paths in renumbered.values()])
        self._load = joined([paths.load / paths.penalty[paths.owner] for paths in shared])
        counts = np.array([paths.hops.size for paths in lanes])
        self.offsets = counts.cumsum() - counts
        self._hops = joined([paths.hops for paths in lanes])
        first = joined([paths.first for paths in lanes], np.array([first_entry[id(paths)] for paths in lanes]))
        self._last = first + self._hops  # just past a path's entries
        self._penalty = joined([paths.penalty for paths in lanes])
        # The spare entry serves the any-order requests of a last lane without paths.
        self.cap = joined([*(paths.cap for paths in lanes), np.ones(1)])
        self._top = self.cap[:-1] * self._penalty
        links = np.array([renumbered[id(paths)].links for paths in lanes])
        self._first_link: Ints | None = (links.cumsum() - links).repeat(counts)
        if len(shared) == len(lanes):  # No entry serves two lanes, so each can hold its lane's offset.
            self._link += self._first_link.repeat(self._hops)
            self._first_link = None
        self._links = int(links.sum())
        self._scratch = np.empty(max(self._links, self._hops.size), np.int64)

    def rates(self, path: Ints) -> Floats:
        """The rate of a flow on each `path`, which must load a link. Flows on one path are solved as one."""
        order = np.arange(path.size)
        self._scratch[path] = order
        alike = self._scratch[path]
        leaders = (alike == order).nonzero()[0]
        if leaders.size == path.size:
            return self._rates(path, None)
        rates = np.empty(path.size)
        rates[leaders] = self._rates(path[leaders], np.bincount(alike)[leaders])
        return rates[alike]

    def _rates(self, path: Ints, flows: Ints | None) -> Floats:
        hops = self._hops[path]
        owner = np.arange(path.size).repeat(hops)
        # As `ranges_before`, but indexing by `owner` is quicker than a second repeat.
        entries = (self._last[path] - np.add.accumulate(hops)).take(owner)
        entries += np.arange(owner.size)
        link, load = self._link.take(entries), self._load.take(entries)
        if self._first_link is not None:
            link += self._first_link[path].take(owner)
        if flows is not None:
            load *= flows.astype(float).take(owner)
        links = self._links
        if links > 2 * link.size + 1024:
            links = link.size
            self._scratch[link] = np.arange(links)
            link = self._scratch[link]
        return _levels(owner, link, load, self._top[path], links, self._tie) / self._penalty[path]


def _levels(owner: Ints, link: Ints, load: Floats, top: Floats, links: int, tie: float) -> Floats:
    """Each flow's level. An entry says that flow `owner` puts `load` on `link` per unit of its level."""
    level, room = top.copy(), np.ones(links)
    while True:
        full_at = (room / np.bincount(link, load, links)).take(link)
        np.minimum.at(level, owner, full_at)
        spread = level.take(owner)
        rising = level < top
        if not np.count_nonzero(rising):
            return level
        tight = np.ones(links, bool)
        tight[link.take((spread < full_at * tie).nonzero()[0])] = False
        rising[owner[tight.take(link).nonzero()[0]]] = False
        entries = rising.take(owner).nonzero()[0]
        if not entries.size:
            return level
        spread *= load
        spread[entries] = 0
        room -= np.bincount(link, spread, links)
        owner, link, load = owner[entries], link[entries], load[entries]
        level[owner] = top[owner]
