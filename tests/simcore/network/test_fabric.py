"""Routes over a list of cables, against SciPy's shortest paths and the closed form of a fat tree."""

import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path

import simcore
from simcore.errors import InputError
from simcore.network import load_platform, with_settings
from simcore.network.cabling import Cabling
from simcore.network.load import described

KEYS = {"bandwidth": "100Gbps", "latency": "1us"}


def fabric(on_switches, between, counted=True, **keys):
    """`on_switches` has the switches of each host's cables."""
    hosts = len(on_switches)
    ends = [(host, hosts + switch) for host, switches in enumerate(on_switches) for switch in switches]
    ends = np.array(ends + [(hosts + lower, hosts + upper) for lower, upper in between])
    names = tuple(f"h{at}" for at in range(hosts)), tuple(f"s{at}" for at in range(ends.max() + 1 - hosts))
    return described(KEYS | keys, "fabric", Cabling(*names, ends, np.full(len(ends), np.nan), counted))


def steps(platform, src, dst):
    return [tuple(link.name.partition(" (")[0].split(" to ")) for link in platform.route(src, dst).links]


def all_routes(platform):
    src, dst = np.nonzero(~np.eye(len(platform.hosts), dtype=bool))
    return platform.routes(src * platform.domains_per_host, dst * platform.domains_per_host), dst


def destinations_by_link(platform):
    hops, dst = all_routes(platform)
    pairs = {(link, target) for row in hops.tolist() for link, target in zip(row, dst.tolist(), strict=True) if link}
    return Counter(platform.links.name(link) for link, _ in pairs)


switches = st.integers(0, 7)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.lists(switches, min_size=1, max_size=3), min_size=2, max_size=8),
    st.lists(st.tuples(switches, switches).filter(lambda pair: pair[0] != pair[1]), max_size=16),
)
def test_a_route_is_a_shortest_way_over_real_cables(on_switches, between):
    platform, graph = fabric(on_switches, between), np.zeros((8, 8))
    for pair in between:
        graph[pair] = 1
    apart = shortest_path(graph, directed=False, unweighted=True)
    cables = {(f"h{host}", f"s{switch}") for host, own in enumerate(on_switches) for switch in own}
    cables |= {(f"s{one}", f"s{other}") for one, other in between}
    for src, dst in np.argwhere(~np.eye(len(on_switches), dtype=bool)).tolist():
        if (fewest := apart[np.ix_(on_switches[src], on_switches[dst])].min()) == np.inf:
            with pytest.raises(InputError, match=f"no switch joins 'h{src}' and 'h{dst}'"):
                platform.route(f"h{src}", f"h{dst}")
            continue
        route = steps(platform, f"h{src}", f"h{dst}")
        assert len(route) == fewest + 2
        assert [step[0] for step in route] + [f"h{dst}"] == [f"h{src}"] + [step[1] for step in route]
        assert all(step in cables or step[::-1] in cables for step in route)


def test_routes_asked_for_together_are_those_asked_for_alone():
    platform = fabric([[0], [0, 3], [1], [2], [3]], [(0, 1), (1, 2), (2, 3), (1, 2)])
    src, dst = np.indices((10, 10)).reshape(2, -1)
    together = platform.routes(src, dst).T
    assert [list(route[route > 0]) for route in together] == [
        list((alone := platform.routes([one], [other]))[alone > 0]) for one, other in zip(src, dst, strict=True)
    ]


def test_unequal_leaves_share_their_destinations_out_evenly():
    sizes = [7, 3, 12, 5]
    uplinks = [(leaf, spine) for leaf in range(4) for spine in (4, 5, 5)]
    counts = destinations_by_link(fabric([[leaf] for leaf, size in enumerate(sizes) for _ in range(size)], uplinks))
    for leaf, size in enumerate(sizes):
        up = [counts[f"s{leaf} to {spine}"] for spine in ("s4", "s5", "s5 (cable 2)")]
        assert sum(up) == sum(sizes) - size
        assert max(up) - min(up) <= 1


def test_a_full_fat_tree_of_three_levels_uses_every_cable_and_blocks_no_shift():
    leaves = [(4 * pod + leaf, 16 + 4 * pod + plane) for pod in range(4) for leaf in range(4) for plane in range(4)]
    cores = [
        (16 + 4 * pod + plane, 32 + 4 * plane + core) for pod in range(4) for plane in range(4) for core in range(4)
    ]
    platform = fabric([[host // 4] for host in range(64)], leaves + cores)
    assert len(destinations_by_link(platform)) == 2 * (64 + len(leaves) + len(cores))
    for shift in range(1, 64):
        hops = platform.routes(np.arange(64), (np.arange(64) + shift) % 64)
        assert np.bincount(hops.ravel())[1:].max() == 1


@pytest.mark.parametrize("taper", [1, 4])
def test_slurms_tree_takes_as_long_as_the_same_fat_tree(taper):
    keys = {"taper": taper, "cores": 2}
    listed = fabric([[host // 8] for host in range(24)], [(leaf, 3) for leaf in range(3)], False, **keys)
    closed = load_platform(KEYS | keys | {"topology": "fat-tree", "nodes": 24, "nodes_per_switch": 8})
    for call in [("alltoall", "openmpi.pairwise"), ("allreduce", "openmpi.rabenseifner")]:
        ours, theirs = (
            simcore.simulate(one, *call, np.repeat(one.hosts, 2).tolist(), [8, 1 << 16]) for one in (listed, closed)
        )
        assert ours == pytest.approx(theirs, rel=1e-9)


def test_uplinks_are_counted_level_by_level():
    tree = [[host // 6] for host in range(24)], [(0, 4), (1, 4), (2, 5), (3, 5), (4, 6), (5, 6), (4, 7), (5, 7)]

    def cables(**keys):
        names = map((links := fabric(*tree, False, **keys).links).name, range(len(links)))
        found = Counter(name.partition(" (")[0] for name in names)
        return found["s0 to s4"], found["s4 to s6"]

    assert [cables(), cables(taper=4), cables(uplinks=4, pod_taper=2)] == [(6, 6), (2, 2), (4, 2)]


def test_each_card_has_its_own_cable():
    def seconds(cards):
        platform = fabric([range(cards)] * 2, [], cores=2)
        return simcore.simulate(platform, "alltoall", "openmpi.linear", ["h0", "h0", "h1", "h1"], [1 << 24]).item()

    assert seconds(1) / seconds(2) == pytest.approx(2, rel=0.01)


def test_settings_and_pickling_keep_the_cables():
    platform = pickle.loads(pickle.dumps(with_settings(fabric([[0], [1]], [(0, 1)]), {"latency": "2us"})))
    assert (platform.hosts, platform.route("h0", "h1").latency) == (["h0", "h1"], pytest.approx(6e-6))


@pytest.mark.parametrize(
    ("on_switches", "between", "keys", "message"),
    [
        ([[0], [66]], [(at, at + 1) for at in range(66)], {}, "over 64 cables apart"),
        ([[0] * 65, [0]], [], {}, "'h0' has over 64 cables"),
        ([[at] for at in range(12_000)], [], {}, "forwarding entries"),
        ([[0], [1]], [(0, 1)], {"counted": False, "uplinks": 2_000_000}, "over 1,048,576 cables"),
        ([[0], [1]], [(0, 1)], {"counted": False, "uplinks": 2, "taper": 2}, "keep one"),
        ([[0], [0]], [], {"taper": 2}, "decides what taper would"),
        ([[0], [0]], [], {"nodes": 2}, "decides what nodes would"),
        ([[0, 0], [0]], [], {"card_use": "striped"}, "a route of its own"),
    ],
)
def test_what_is_refused(on_switches, between, keys, message):
    with pytest.raises(InputError, match=message):
        fabric(on_switches, between, **keys)
