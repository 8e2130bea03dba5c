"""Which cable joins what, as a cluster's own files tell it."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil

import numpy as np

from simcore.arrays import Floats, Ints
from simcore.errors import InputError

MAX_CABLES = 1 << 20


@dataclass(frozen=True, eq=False)
class Cabling:
    """Hosts are numbered first, and then switches. A cable's second end is a switch.

    Unless the cables are `counted`, one between two switches only says that the first lies below the second.
    """

    hosts: tuple[str, ...] = field(repr=False)
    switches: tuple[str, ...] = field(repr=False)
    ends: Ints = field(repr=False)  # [cable, 2]. A host's cables come in the order of its cards.
    rates: Floats = field(repr=False)  # [cable]: bytes a second in each direction; NaN where the file has none.
    counted: bool
    warnings: tuple[str, ...] = ()

    @cached_property
    def digest(self) -> str:
        names = repr((self.hosts, self.switches, self.counted)).encode()
        return hashlib.sha256(names + self.ends.tobytes() + self.rates.tobytes()).hexdigest()

    @property
    def of_hosts(self) -> Ints:
        """The cables that have a host."""
        return np.flatnonzero(self.ends[:, 0] < len(self.hosts))

    @property
    def most_cards(self) -> int:
        return int(np.bincount(self.ends[self.of_hosts, 0]).max())

    @property
    def usual_rate(self) -> float | None:
        """The one that most hosts' cables have."""
        rates = self.rates[self.of_hosts]
        known, counts = np.unique(rates[~np.isnan(rates)], return_counts=True)
        return float(known[::-1][counts[::-1].argmax()]) if known.size else None

    def at_rate(self, bandwidth: float) -> "Cabling":
        """With this as the usual rate and that of cables without one. The others keep their ratio to it."""
        scaled = self.rates / (self.usual_rate or 1) * bandwidth
        return replace(self, rates=np.where(np.isnan(scaled), bandwidth, scaled))

    def with_uplinks(self, taper: float, pod_taper: float, uplinks: int | None) -> "Cabling":
        """With enough whole cables from each switch to those above it, and equally many to each of them."""
        hosts, parents = len(self.hosts), dict[int, list[int]]()
        below = np.bincount(self.ends[self.of_hosts, 1], minlength=hosts + len(self.switches))
        is_leaf, waiting = below > 0, np.zeros_like(below)
        for child, parent in np.delete(self.ends, self.of_hosts, axis=0).tolist():
            parents.setdefault(child, []).append(parent)
            waiting[parent] += 1
        copies = np.ones_like(below)
        ready = [switch for switch in parents if not waiting[switch]]
        for switch in ready:  # It grows, so that each switch comes after those below it.
            wanted = (uplinks or below[switch] / taper) if is_leaf[switch] else below[switch] / pod_taper
            copies[switch] = min(max(1, ceil(wanted / len(parents[switch]) - 1e-9)), MAX_CABLES + 1)
            for parent in parents[switch]:
                below[parent] += copies[switch]
                waiting[parent] -= 1
                if not waiting[parent] and parent in parents:
                    ready.append(parent)
        if (repeats := copies[self.ends[:, 0]]).sum() > MAX_CABLES:
            raise InputError(f"it has over {MAX_CABLES:,} cables, which is the limit; raise taper or lower uplinks")
        return replace(self, ends=self.ends.repeat(repeats, axis=0), rates=self.rates.repeat(repeats))
