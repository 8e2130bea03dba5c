"""Sockets, cards, the message rate, and the protocol's own limits within a node and over TCP."""

from dataclasses import replace

import numpy as np
import pytest

from simcore import InputError, explain, load_platform, simulate
from simcore.cases import run_cases
from simcore.network.summary import describe
from simcore.status import Method
from tests.simcore.engine.rounds.cells import case
from tests.simcore.engine.scalar import Scalar
from tests.simcore.engine.schedules import PLAIN, random_case, seconds

MIB = 1 << 20
BARE = {"topology": "crossbar", "nodes": 200, "cores": 8, "bandwidth": "1GB/s", "latency": "1us"}
EVERYTHING = {
    "sockets": 2,
    "inter_socket_latency": "300ns",
    "inter_socket_bandwidth": "6GB/s",
    "memory_bandwidth": "30GB/s",
    "cards": 2,
    "message_rate": "2M/s",
    "protocol": {"intra_node_eager_threshold": 600, "socket_buffer": "128KiB", "send_overhead": "100ns"},
}


def time_of(keys, collective, algorithm, nodes, ranks_per_node, size):
    platform = load_platform(BARE | keys)
    hosts = np.repeat(platform.hosts[:nodes], ranks_per_node)
    return simulate(platform, collective, f"openmpi.{algorithm}", hosts, [size], element_bytes=1).item()


@pytest.mark.parametrize(
    ("keys", "ranks", "sockets", "cards"),
    [
        ({"sockets": 2}, 8, [0, 0, 0, 0, 1, 1, 1, 1], [0] * 8),
        ({"sockets": 2}, 4, [0, 0, 0, 0], [0] * 4),
        ({"sockets": 2, "binding": "spread"}, 4, [0, 0, 1, 1], [0] * 4),
        ({"sockets": 2, "cores": 1}, 4, [0, 0, 1, 1], [0] * 4),
        ({"sockets": 2, "cards": 4}, 6, [0, 0, 0, 0, 1, 1], [0, 0, 1, 1, 2, 2]),
        ({"cards": 4, "card_use": "Round Robin"}, 6, [0] * 6, [0, 1, 2, 3, 0, 1]),
    ],
)
@pytest.mark.parametrize("order", [np.repeat, np.tile])
def test_ranks_take_the_cores_of_their_node_in_order(keys, ranks, sockets, cards, order):
    platform, hosts = load_platform(BARE | keys), order([3, 7], ranks)
    host, part = np.divmod(platform.domains(hosts), platform.domains_per_host)
    assert host.tolist() == hosts.tolist()
    for node in (3, 7):
        assert [each.tolist() for each in np.divmod(part[hosts == node], keys.get("cards", 1))] == [sockets, cards]


@pytest.mark.parametrize(("keys", "rate"), [({}, 4e9), ({"sockets": 2}, 2e9), ({"sockets": 2, "cores": 4}, 4e9)])
def test_ranks_on_one_socket_have_only_its_memory(keys, rate):
    taken = time_of({"memory_bandwidth": "4GB/s"} | keys, "alltoall", "linear", 1, 4, MIB)
    assert 12 * MIB / taken == pytest.approx(rate, rel=1e-3)


def test_a_message_to_another_socket_is_later_and_slower():
    keys = {"sockets": 2, "inter_socket_latency": "1us", "inter_socket_bandwidth": "2GB/s"}
    near, far = (time_of(keys | {"cores": cores}, "bcast", "binomial", 1, 2, MIB) for cores in (4, 2))
    assert (near, far) == pytest.approx((0.2e-6 + (MIB + 16) / 10e9, 1.2e-6 + (MIB + 16) / 2e9))


@pytest.mark.parametrize(
    ("use", "ranks_per_node", "cards_used"),
    [("nearest", 1, 1), ("nearest", 4, 2), ("nearest", 8, 4), ("round-robin", 4, 4), ("striped", 1, 4)],
)
def test_a_node_sends_at_the_rate_of_the_cards_that_its_ranks_use(use, ranks_per_node, cards_used):
    keys = {"cards": 4, "card_use": use, "intra_node_bandwidth": "1TB/s"}
    taken = time_of(keys, "alltoall", "linear", 2, ranks_per_node, 16 * MIB)
    assert ranks_per_node**2 * 16 * MIB / taken == pytest.approx(cards_used * 1e9, rel=1e-3)


def test_cards_keep_the_taper_of_a_tree():
    tree = {"topology": "fat-tree", "nodes_per_switch": 2, "taper": 2, "intra_node_bandwidth": "1TB/s"}
    one, four = (time_of(tree | {"cards": cards}, "alltoall", "linear", 4, 8, MIB) for cards in (1, 4))
    assert one / four == pytest.approx(4, rel=1e-3)


@pytest.mark.parametrize("cards", [1, 2])
def test_small_messages_leave_a_card_at_its_message_rate(cards):
    taken = time_of({"message_rate": "10k/s", "cards": cards}, "alltoall", "linear", 2, 8, 1)
    assert 64 / taken == pytest.approx(cards * 1e4, rel=0.01)


def test_the_message_rate_leaves_messages_within_a_node_alone():
    call = "alltoall", "linear", 1, 8, 1
    assert time_of({"message_rate": "10k/s"}, *call) == time_of({}, *call)


@pytest.mark.parametrize(("nodes", "ranks_per_node", "changes"), [(1, 8, True), (8, 1, False)])
def test_a_node_has_an_eager_threshold_of_its_own(nodes, ranks_per_node, changes):
    call = "scatter", "basic_linear", nodes, ranks_per_node, 512
    own, everywhere, usual = (
        time_of({"protocol": keys}, *call)
        for keys in ({"intra_node_eager_threshold": 256}, {"eager_threshold": 256}, {})
    )
    assert everywhere > 2 * usual
    assert own == (everywhere if changes else usual)


def test_sends_that_fit_a_socket_buffer_share_their_link():
    """Of 4 blocks, the root sends 2 and then 1, and its first child passes 1 on. Together, the 2 take as long as 3."""
    in_turn, together = (
        time_of({"protocol": {"socket_buffer": size}}, "scatter", "binomial", 4, 1, MIB) for size in (0, "4MiB")
    )
    assert (in_turn, together) == pytest.approx((3 * MIB / 1e9, 4 * MIB / 1e9), rel=0.01)


@pytest.mark.parametrize("seed", range(60))
def test_the_shortcuts_and_a_scalar_simulator_agree(seed):
    schedule, _, hosts = random_case(seed, regular=seed % 2 == 0)
    keys = {"cores": 4, "card_use": ("nearest", "round-robin", "striped")[seed // 2 % 3]}
    where = load_platform(BARE | EVERYTHING | keys), np.arange(hosts.size) // (4, 8, 2, 3)[seed // 6 % 4]
    expected = [pytest.approx(Scalar(schedule, *where).seconds(), rel=1e-7)]
    for options in ({}, PLAIN, {"window": 6}):
        assert seconds([schedule], *where, **options) == expected


@pytest.mark.parametrize("use", ["nearest", "round-robin"])
@pytest.mark.parametrize(
    ("collective", "algorithm"),
    [
        ("allgather", "openmpi.ring"),
        ("alltoall", "openmpi.linear"),
        ("alltoall", "openmpi.pairwise"),
        ("allreduce", "openmpi.ring"),
        ("allreduce", "openmpi.han"),
    ],
)
def test_a_large_cell_is_close_to_events(collective, algorithm, use, monkeypatch):
    monkeypatch.setattr("simcore.engine.outline.AFFORDABLE", 0)
    platform = load_platform(BARE | EVERYTHING | {"cores": 32, "card_use": use})
    sizes = [2**14, 2**22] if collective == "allreduce" else [8, 2**18]
    large = replace(case(collective, algorithm, sizes, nodes=4, ranks_per_node=32), platform=platform)
    (rough,) = run_cases([large], "fast")
    assert "han" in algorithm or all(cell.method >= Method.ROUNDS for cell in rough)
    true = seconds([large.plan(size)[0] for size in sizes], platform, large.hosts, "fast")
    assert [cell.seconds for cell in rough] == pytest.approx(true, rel=0.1)


def test_an_explanation_names_the_card():
    why = explain(load_platform(BARE | {"cards": 2}), "gather", "openmpi.basic_linear", ["n0", "n1", "n2"], MIB)
    assert why.busiest_links[0].name == "crossbar_link_0_card0_DOWN"


def test_a_summary_shows_only_what_is_set():
    bare, full = (describe(load_platform(BARE | keys)) for keys in ({}, EVERYTHING))
    added = {key: text for part in ("platform", "protocol") for key, text in full[part].items() - bare[part].items()}
    assert added.items() >= {
        ("sockets", "2, ranks packed"),
        ("cards", "2, nearest"),
        ("message_rate", "2M/s per card"),
        ("intra_node_eager_threshold", "600B"),
        ("socket_buffer", "128KiB"),
    }


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sockets": 0}, "from 1 to 64"),
        ({"cards": 65}, "from 1 to 64"),
        ({"card_use": "stripe"}, "striped"),
        ({"message_rate": "50MB/s"}, "write it like 50M/s"),
        ({"message_rate": 0}, "at least 1/s"),
    ],
)
def test_a_wrong_value_is_named(keys, message):
    with pytest.raises(InputError, match=message):
        load_platform(BARE | keys)
