"""Damaged platforms load or raise InputError, and those that load give usable links."""

import random
import re

import numpy as np

from simcore.errors import InputError
from simcore.network import describe, load_platform, parse_platform_xml
from simcore.network.settings import TOPOLOGY_KEYS
from tests.simcore.network.platforms import NESTED

ROUNDS = 1500
WORDS = [
    *[
        "",
        " ",
        "0",
        "1",
        "2",
        "-1",
        "1.5",
        "3-1",
        "0-7",
        "1e999",
        "1e-999",
        "nan",
        "9" * 30,
        "\u0663",
        "1,2",
        ";",
        "1:",
    ],
    *["Dijkstra", "None", "Cluster", "Floyd", "DRAGONFLY", "2,1;1,1;2,1;1", "SHARED", "NO", "DOWN", "world", "&x;"],
]
VALUES = [*WORDS, None, True, 0, 1, 3, 7, -2, 0.3, 1e300, 10**5000, b"1", [], {}, [2, 3], [[1]], {1: 2}, {"1k": [0, 0]}]
VALUES += [2, 4, 12, "50ns", "1us", "1GB/s", "4k", "2x2", "2:1", {None: None}, {0: {0: 0}}, *TOPOLOGY_KEYS]


def survives(rng, read, *arguments):
    try:
        platform = read(*arguments)
        describe(platform)
        src, dst = np.array([rng.choices(range(len(platform.hosts)), k=8) for _ in range(2)])
        hops = platform.routes(src, dst)
    except InputError:
        return False
    assert hops.min() >= 0
    assert (platform.links.bandwidth[hops] > 0).all()
    assert np.isfinite(platform.links.latency[hops]).all()
    assert all(platform.links.name(link) for link in hops[:, 0].tolist())
    return True


def damaged(rng, text):
    values = list(re.finditer(r'(?<==")[^"]*', text))
    elements = list(re.finditer(r"<\w[^<>]*/>|<(\w*[rR]oute).*</\1>", text))
    attributes = list(re.finditer(r' \w+="[^"]*"', text))
    element, attribute = rng.choice(elements), rng.choice(attributes)
    spot, new = rng.choice(
        [
            (rng.choice(values), rng.choice(WORDS)),
            (rng.choice(values), rng.choice(values)[0]),
            (attribute, rng.choice(["", attribute[0] + rng.choice(attributes)[0]])),
            (element, rng.choice(["", element[0] + rng.choice(elements)[0], '<zone id="e" routing="Floyd"/>'])),
            (rng.choice(list(re.finditer("[<>=/]", text))), chr(rng.randrange(256))),
        ]
    )
    return text[: spot.start()] + new + text[spot.end() :]


def test_damaged_xml():
    rng = random.Random(1)
    loaded = 0
    for _ in range(ROUNDS):
        text = damaged(rng, damaged(rng, NESTED) if rng.random() < 0.3 else NESTED)
        loaded += survives(rng, parse_platform_xml, text.encode(), "fuzz.xml")
    assert ROUNDS / 20 < loaded < ROUNDS / 2


def test_damaged_descriptions():
    rng = random.Random(2)
    common = {"nodes": 12, "bandwidth": "1GB/s", "latency": "1us"}
    specific = {"backbone_bandwidth": "1GB/s", "nodes_per_switch": 2, "switches_per_group": 2, "dimensions": [4, 3]}
    protocol = ["latency_factor", "send_overhead", "eager_threshold", "cross_traffic", "weight_s", "copy_per_byte"]
    keys = [*common, "topology", "version", "cores", "speed", "protocol", 7, *(f"protocol.{key}" for key in protocol)]
    loaded = 0
    for _ in range(2 * ROUNDS):
        topology, special = rng.choice(list(TOPOLOGY_KEYS.items()))
        description = {"topology": topology, **common, **{key: specific[key] for key in special if key in specific}}
        description |= {rng.choice([*keys, *special * 3]): rng.choice(VALUES) for _ in range(rng.randint(1, 2))}
        loaded += survives(rng, load_platform, description)
    assert ROUNDS / 10 < loaded < ROUNDS
