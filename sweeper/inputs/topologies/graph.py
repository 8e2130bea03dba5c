"""From named cables to the arrays of a `Cabling`."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from simcore.errors import InputError
from simcore.network.cabling import MAX_CABLES, Cabling
from sweeper.inputs.wording import count, some


class Cable(NamedTuple):
    lower: str  # A host, or a switch.
    switch: str
    rate: float = math.nan


def cabling_of(
    to_hosts: Sequence[Cable], between: Sequence[Cable], titles: Mapping[str, str], counted: bool, warnings: list[str]
) -> Cabling:
    """`titles` has every switch, with the name to show. Hosts keep their order, but the largest island comes first."""
    # SciPy takes a fifth of a second to import, which other platforms need not wait for.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not to_hosts:
        raise InputError("it has no host on a switch; check that the file is whole")
    if len(to_hosts) + len(between) > MAX_CABLES:
        raise InputError(f"it has over {MAX_CABLES:,} cables, which is the limit")
    hosts = {name: at for at, name in enumerate(dict.fromkeys(cable.lower for cable in to_hosts))}
    switches = {name: at for at, name in enumerate(titles, len(hosts))}
    pairs = [(hosts[cable.lower], switches[cable.switch]) for cable in to_hosts]
    ends = np.array(pairs + [(switches[cable.lower], switches[cable.switch]) for cable in between])
    lower, upper = ends[len(pairs) :].T
    size = len(hosts) + len(switches)
    island = connected_components(coo_array((np.ones(lower.size), (lower, upper)), (size, size)), directed=False)[1]
    members = np.unique(np.stack([ends[: len(pairs), 0], island[ends[: len(pairs), 1]]]), axis=1)
    apart = ~np.isin(np.arange(len(hosts)), members[0, members[1] == np.bincount(members[1]).argmax()])
    order, names = apart.argsort(kind="stable"), list(hosts)
    if others := [names[at] for at in np.flatnonzero(apart)]:
        warnings.append(f"no switch joins {count(len(others), 'host')} to the rest, so they come last: {some(others)}")
    number = np.append(order.argsort(), np.arange(len(hosts), size))
    rates = np.array([cable.rate for cable in (*to_hosts, *between)])
    return Cabling(
        tuple(names[at] for at in order), tuple(titles.values()), number[ends], rates, counted, tuple(warnings)
    )
