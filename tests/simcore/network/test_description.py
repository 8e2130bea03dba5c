import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import yaml

from simcore.errors import InputError
from simcore.network import load_platform, with_settings
from tests.simcore.network.platforms import all_pairs

PRESETS = sorted((Path(__file__).parents[3] / "conf" / "platform").glob("*.yaml"))
WIRES = {"bandwidth": "8Gbps", "latency": "1us"}
FAT_TREE = {"topology": "fat-tree", "nodes": 32, "nodes_per_switch": 4, **WIRES}
DRAGONFLY = {"topology": "dragonfly", "nodes": 40, "nodes_per_switch": 2, "switches_per_group": 4, **WIRES}
TORUS = {"topology": "torus", "dimensions": "4x3x2", **WIRES}


def loads(platform, src, dst):
    """The flows on each link, per 1 GB/s of it."""
    hops = platform.routes(src, dst)
    return (
        np.bincount(hops.ravel(), minlength=len(platform.links))
        * platform.links.shared
        * 1e9
        / platform.links.bandwidth
    )


@pytest.mark.parametrize("path", PRESETS, ids=lambda path: path.stem)
def test_presets_are_large_and_route(path):
    platform = load_platform(yaml.safe_load(path.read_text()))
    assert len(platform.hosts) >= 1024
    assert 0 < platform.route("n0", "n0").latency < platform.route("n0", "n1023").latency


@pytest.mark.parametrize("pods", [{}, {"switches_per_pod": 2}])
@pytest.mark.parametrize("taper", [1, 2, 4])
def test_a_shift_loads_a_fat_tree_by_its_taper_at_most(pods, taper):
    platform = load_platform(FAT_TREE | pods | {"taper": taper})
    hosts = np.arange(32)
    assert max(loads(platform, hosts, (hosts + shift) % 32).max() for shift in range(1, 32)) == taper


@pytest.mark.parametrize(("taper", "capacity"), [(3, 4e9 / 3), ("3:2", 4e9 / 1.5), (8, 0.5e9)])
def test_any_taper_gives_a_leaf_its_exact_capacity(taper, capacity):
    platform = load_platform(FAT_TREE | {"taper": taper})
    uplinks = np.unique(platform.routes(np.zeros(28, dtype=int), np.arange(4, 32))[1])
    assert platform.links.bandwidth[uplinks].sum() == pytest.approx(capacity)


def test_the_last_switch_may_be_partly_empty():
    platform = load_platform(FAT_TREE | {"nodes": 9})
    assert (len(platform.hosts), len(platform.cores), len(platform.route("n0", "n8").links)) == (9, 9, 4)


def test_a_torus_takes_shortest_routes_and_treats_all_nodes_alike():
    platform = load_platform(TORUS)
    src, dst = all_pairs(platform)
    shape = np.array([2, 3, 4])[:, None]
    gaps = np.abs(np.subtract(np.unravel_index(src, (2, 3, 4)), np.unravel_index(dst, (2, 3, 4))))
    hops = platform.links.shared[platform.routes(src, dst)].sum(axis=0) * (src != dst)
    assert hops.tolist() == np.minimum(gaps, shape - gaps).sum(axis=0).tolist()
    assert all(count % 24 == 0 for load, count in Counter(loads(platform, src, dst)).items() if load)


def test_injection_bandwidth_bounds_a_torus_node():
    links = load_platform(TORUS | {"injection_bandwidth": "2GB/s"}).route("n0", "n1").links
    assert [link.bandwidth for link in links] == [2e9, 1e9, 2e9]


def test_dragonfly_routes_are_connected_and_minimal():
    platform = load_platform(DRAGONFLY | {"local_cables": 2})
    src, dst = all_pairs(platform)
    holders = {}
    for source, target, hops in zip(src, dst, platform.routes(src, dst).T.tolist(), strict=True):
        middle = [platform.links.name(link) for link in hops if link][1:-1]
        group, switch, crossed = source // 8, source // 2 % 4, None
        assert re.fullmatch("l?gl?" if source // 8 != target // 8 else "l?", "".join(name[0] for name in middle))
        for name in middle:
            *place, low, high, _ = map(int, re.findall(r"\d+", name))
            start, end = (low, high) if name.endswith("UP") else (high, low)
            if place:
                assert (place[0], start) == (group, holders.setdefault(crossed, start) if switch is None else switch)
                switch = end
            else:
                # Each end of a global cable is on one switch, whichever route uses it.
                cable = name.rpartition("_")[0]
                assert (start, holders.setdefault((cable, start), switch)) == (group, switch)
                group, switch, crossed = end, None, (cable, end)
        arrival = holders.setdefault(crossed, target // 2 % 4) if switch is None else switch
        assert (group, arrival) == (target // 8, target // 2 % 4)


def test_a_dragonfly_spreads_traffic_over_all_global_cables():
    platform = load_platform(DRAGONFLY | {"global_latency": "3us"})
    assert set(loads(platform, *all_pairs(platform))[platform.links.latency == 3e-6]) == {8 * 8 / 2}


def test_a_backbone_is_on_every_route_between_nodes():
    platform = load_platform({"topology": "backbone", "nodes": 4, "backbone_bandwidth": "2GB/s", **WIRES})
    assert loads(platform, *all_pairs(platform)).max() == 12 / 2


def test_the_protocol_is_neutral_until_set():
    protocol = load_platform(TORUS).protocol
    assert protocol.latency_factor([1, 10**9]).tolist() == protocol.bandwidth_factor([1, 10**9]).tolist() == [1, 1]
    assert not (protocol.cross_traffic or protocol.tcp_gamma or protocol.send_overhead or protocol.reduce_per_byte)


def test_settings_replace_single_keys_and_others_follow():
    tables = {"latency_factor": {"1k": 3}, "send_overhead": {0: ["1us", "1ns"], "1k": "5us"}}
    base = load_platform(FAT_TREE | {"protocol": tables})
    platform = with_settings(base, {"protocol.eager_threshold": "2k", "latency": "2us"})
    assert platform.route("n0", "n1").latency == 4e-6
    assert (platform.protocol.detached_threshold, base.protocol.detached_threshold) == (2048, 8192)
    assert platform.protocol.latency_factor([1024, 1025]).tolist() == [1, 3]
    assert platform.protocol.isend_overhead([1000, 2000]) == pytest.approx([2e-6, 5e-6])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bandwith": "1Gbps"}, "did you mean 'bandwidth'"),
        ({"protocol": {"cores": 2}}, "did you mean 'cores'"),
        ({"eager_threshold": 1}, "did you mean 'protocol.eager_threshold'"),
        ({"protocol": {"eager_treshold": None}}, "did you mean 'protocol.eager_threshold'"),
        ({"topology": "fattree"}, "did you mean 'fat-tree'"),
        ({"latency": None}, "latency is missing"),
        ({"latency": 2}, "latency: 2 would be seconds"),
        ({"dimensions": "4x4"}, "dimensions belongs to a torus, not a fat-tree"),
        ({"nodes": 10**9}, "from 1 to 4,194,304"),
        (yaml.safe_load("taper: 2:1"), "YAML reads 2:1 as 121"),
        ({"novelty": 1, "version": 2}, "format 2 is newer"),
    ],
)
def test_errors_name_the_file_the_key_and_the_fix(change, message):
    with pytest.raises(InputError, match=f"^ours.yaml: .*{message}"):
        load_platform(FAT_TREE | change, "ours.yaml")
