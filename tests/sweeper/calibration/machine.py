"""A made-up machine whose settings are known, and what benchmarks would print on it."""

import numpy as np

from simcore import load_platform, simulate
from sweeper.inputs.measurements.records import Measured

KIB, MIB = 1 << 10, 1 << 20
DOUBLING = [1 << power for power in range(23)]
HEADER = "collective,algorithm,nodes,ranks_per_node,size,seconds"


def machine(**keys):
    protocol = {
        "eager_threshold": "16KiB",
        "latency_factor": {"16KiB": 4},
        "send_overhead": "300ns",
        "recv_overhead": "200ns",
        "reduce_per_byte": "0.3ns",
        "copy_per_byte": "0.15ns",
    }
    links = {"topology": "crossbar", "nodes": 16, "cores": 8, "bandwidth": "5GB/s", "latency": "1us"}
    return load_platform(links | {"protocol": protocol} | keys)


def one_way(platform, sizes, within=False):
    pair = [platform.hosts[0], platform.hosts[0 if within else 1]]
    return simulate(platform, "bcast", "simgrid.binomial_tree", pair, sizes, element_bytes=1)


def measure(platform, runs, sizes, nodes=8, ranks_per_node=1):
    """`runs` are each a collective and one of Open MPI's algorithms. The accuracy is that of a sweep and of a fit."""
    hosts, rows = np.repeat(platform.hosts[:nodes], ranks_per_node).tolist(), []
    for collective, name in runs:
        times = simulate(platform, collective, label := f"openmpi.{name}", hosts, sizes, accuracy="fast").tolist()
        rows += [Measured(collective, label, nodes, ranks_per_node, *pair) for pair in zip(sizes, times, strict=True)]
    return rows


def as_csv(rows):
    lines = [",".join(str(getattr(row, name)) for name in HEADER.split(",")) for row in rows]
    return "\n".join([HEADER, *lines, ""])


def osu_latency(sizes, seconds):
    rows = "".join(f"{size:<10}{1e6 * time:18.2f}\n" for size, time in zip(sizes, seconds, strict=True))
    return "# OSU MPI Latency Test v5.6.2\n# Size          Latency (us)\n" + rows
