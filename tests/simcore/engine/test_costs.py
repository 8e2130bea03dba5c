"""Each setting that SimGrid lacks adds just what its formula says."""

from dataclasses import fields

import pytest

from simcore import load_platform, simulate
from simcore.network import Protocol, with_settings
from tests.needs import DATA

MIB = 1 << 20
PLAIN = load_platform(
    {"topology": "crossbar", "nodes": 4, "bandwidth": "1GB/s", "latency": "1us", "intra_node_latency": "1us"}
)
BETWEEN, WITHIN = ["n0", "n1"], ["n0", "n0"]
SEND = "bcast", "openmpi.basic_linear"

SWAPS = {"exchange_per_byte": "1ns"}


def added(protocol, call, hosts, size):
    changed = with_settings(PLAIN, {f"protocol.{key}": value for key, value in protocol.items()})
    return (simulate(changed, *call, hosts, [size]) - simulate(PLAIN, *call, hosts, [size])).item()


@pytest.mark.parametrize(
    ("protocol", "call", "hosts", "size", "seconds"),
    [
        ({"call_overhead": "3us"}, ("allgather", "openmpi.ring"), PLAIN.hosts, 8, 3e-6),
        ({"reduce_per_byte": "1ns"}, ("reduce", "openmpi.linear"), PLAIN.hosts, MIB, 3e-9 * MIB),
        ({"reduce_per_byte": {0: "1ns", "1MiB": "2ns"}}, ("reduce", "openmpi.linear"), BETWEEN, MIB, 1e-9 * MIB),
        ({"reduce_per_byte": {0: "1ns", "1MiB": "2ns"}}, ("reduce", "openmpi.linear"), BETWEEN, 2 * MIB, 4e-9 * MIB),
        ({"copy_per_byte": "1ns"}, ("allgather", "openmpi.ring"), BETWEEN, MIB, 1e-9 * MIB),
        ({"page_fault_per_byte": "1ns"}, ("reduce", "openmpi.linear"), BETWEEN, 16 * MIB, 0),
        ({"page_fault_per_byte": "1ns"}, ("reduce", "openmpi.linear"), BETWEEN, 32 * MIB, 32e-9 * MIB),
        # The root's three messages wait side by side.
        ({"latency_per_byte": "1ns"}, SEND, PLAIN.hosts, MIB, 1e-9 * MIB),
        ({"latency_per_byte": "1ns"}, SEND, WITHIN, MIB, 0),
        ({"intra_node_latency_per_byte": "1ns"}, SEND, WITHIN, MIB, 1e-9 * MIB),
        ({"intra_node_latency_factor": 3}, SEND, WITHIN, 8, 2e-6),
        ({"intra_node_latency_factor": 3}, SEND, BETWEEN, 8, 0),
        ({"intra_node_bandwidth_factor": 0.5}, SEND, WITHIN, MIB - 16, MIB / 10e9),
        ({"send_overhead": "4us", "intra_node_overhead_factor": 0.25}, SEND, WITHIN, 8, 1e-6),
        ({"send_overhead": "4us", "intra_node_overhead_factor": 0.25}, SEND, BETWEEN, 8, 4e-6),
        ({"exchange_per_byte": "1ns"}, ("allgather", "openmpi.recursive_doubling"), PLAIN.hosts, MIB, 3e-9 * MIB),
        ({"exchange_per_byte": "1ns"}, ("allgather", "openmpi.recursive_doubling"), WITHIN, MIB, 0),
        ({"exchange_per_byte": "1ns"}, ("allgather", "openmpi.ring"), PLAIN.hosts, MIB, 0),
        ({"exchange_per_byte": "1ns"}, ("allreduce", "openmpi.recursive_doubling"), PLAIN.hosts, MIB, 0),
        ({"exchange_per_byte": "1ns"}, ("allreduce", "openmpi.rabenseifner"), PLAIN.hosts, MIB, 0.75e-9 * MIB),
        (
            SWAPS | {"reducing_exchange_factor": 0.5},
            ("allreduce", "openmpi.recursive_doubling"),
            PLAIN.hosts,
            MIB,
            1e-9 * MIB,
        ),
        (SWAPS | {"reducing_exchange_factor": 0.5}, ("allgather", "openmpi.ring"), PLAIN.hosts, MIB, 0),
        (SWAPS | {"duplex_factor": 0.5}, ("allgather", "openmpi.ring"), PLAIN.hosts, MIB, 1.5e-9 * MIB),
        (SWAPS | {"duplex_factor": 0.5}, ("allreduce", "openmpi.recursive_doubling"), PLAIN.hosts, MIB, 0),
        (SWAPS | {"duplex_factor": 0.5}, SEND, PLAIN.hosts, MIB, 0),
    ],
)
def test_formula(protocol, call, hosts, size, seconds):
    assert added(protocol, call, hosts, size) == pytest.approx(seconds, rel=1e-6, abs=1e-12)


@pytest.mark.parametrize(("eager", "transfers"), [("1KiB", 3), ("4MiB", 2)])
def test_eager_sends_that_are_not_detached_leave_one_after_another(eager, transfers):
    """Rank 1 passes the data on while the root still sends to rank 2, if it has got them first."""
    platform = with_settings(PLAIN, {"protocol": {"eager_threshold": eager, "detached_threshold": "1KiB"}})
    (seconds,) = simulate(platform, "bcast", "openmpi.binomial", platform.hosts, [MIB])
    assert seconds == pytest.approx(transfers * MIB / 1e9, rel=0.01)


def test_a_simgrid_file_has_none_of_them():
    protocol = load_platform(DATA / "platforms/calibrated.xml").protocol
    names = [field.name for field in fields(Protocol)]
    extensions = names[names.index("reduce_per_byte") :]
    assert [name for name in extensions if getattr(protocol, name)] == []
