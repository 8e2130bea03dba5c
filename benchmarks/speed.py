"""`simcore.simulate` beside SimGrid at its fastest, one core each, in wall time. Prints Markdown tables.

SimGrid runs with lazy updates and without payloads, once for all ten sizes. Both sides' times include loading the
platform.
"""

import argparse
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import simcore
from benchmarks.process import PLATFORMS
from simcore.arrays import Floats

TOPOLOGIES = ("crossbar", "backbone", "fat-tree", "torus", "dragonfly")
SIZES = [8 * 4**power for power in range(10)]


class Case(NamedTuple):
    collective: str
    algorithm: str
    ranks: int
    ranks_per_node: int

    def __str__(self) -> str:
        return f"{self.collective} `{self.algorithm}`, {self.ranks // self.ranks_per_node} x {self.ranks_per_node}"

    @property
    def hosts(self) -> list[str]:
        return [f"n{rank // self.ranks_per_node}" for rank in range(self.ranks)]


CASES = [
    Case("allreduce", "lr", 128, 1),
    Case("allreduce", "rdb", 1000, 1),
    Case("allreduce", "rab_rdb", 1024, 8),
    Case("allgather", "NTSLR", 256, 8),
    Case("alltoall", "ring", 128, 1),
    Case("alltoall", "pair", 256, 4),
    Case("alltoall", "basic_linear", 64, 1),
    Case("bcast", "binomial_tree", 1024, 1),
    Case("bcast", "NTSL", 256, 1),
    Case("bcast", "scatter_LR_allgather", 200, 4),
]
FULL_NODE_TOPOLOGIES = ("fat-tree", "dragonfly")
FULL_NODES = [
    Case("allreduce", "lr", 480, 24),
    Case("allreduce", "rdb", 480, 24),
    Case("allgather", "NTSLR", 480, 24),
    Case("alltoall", "ring", 480, 24),
    Case("bcast", "scatter_LR_allgather", 480, 24),
    Case("reduce_scatter", "mpich_pair", 480, 24),
]


def simgrid_seconds(program: Path, platform: Path, case: Case) -> float:
    (program.parent / "hosts").write_text("\n".join(case.hosts) + "\n")
    settings = ["smpi/simulate-computation:no", "surf/precision:1e-9", f"smpi/{case.collective}:{case.algorithm}"]
    command = ["smpirun", "-np", case.ranks, "-no-privatize", "-platform", platform, "-hostfile", "hosts"]
    command += [*(f"--cfg={setting}" for setting in settings), "--log=root.thres:error"]
    command += [program, case.collective, 0, *SIZES]
    start = time.perf_counter()
    finished = subprocess.run(
        list(map(str, command)), cwd=program.parent, env=os.environ | {"FASTEST": "1"}, capture_output=True, text=True
    )
    if finished.stdout.count("RESULT") < len(SIZES):
        raise RuntimeError(f"SimGrid did not finish {case} on {platform.stem}:\n{finished.stderr[-500:]}")
    return time.perf_counter() - start


def simulated(path: Path, case: Case, accuracy: str) -> tuple[float, Floats]:
    """How long it took, and the times."""
    start = time.perf_counter()
    platform, algorithm = simcore.load_platform(path), f"simgrid.{case.algorithm}"
    times = simcore.simulate(
        platform, case.collective, algorithm, case.hosts, SIZES, element_bytes=1, accuracy=accuracy
    )
    return time.perf_counter() - start, times


def compare(program: Path, topology: str, case: Case) -> tuple[float, float, Floats]:
    """How many times faster than SimGrid fast and exact mode are, and fast mode's error at each size."""
    path = PLATFORMS / f"{topology}.xml"
    (fast, rough), (exact, times) = (simulated(path, case, accuracy) for accuracy in ("fast", "exact"))
    peer = simgrid_seconds(program, path, case)
    return peer / fast, peer / exact, abs(rough / times - 1)


def table(program: Path, cases: list[Case], topologies: tuple[str, ...]) -> None:
    print("\n| Fast / exact; nodes x ranks per node |", " | ".join(topologies), "|")
    print("|---|" + "--:|" * len(topologies))
    results = {}
    for case in cases:
        row = {f"{case}, {topology}": compare(program, topology, case) for topology in topologies}
        print(f"| {case} |", " | ".join(f"{a:.1f} / {b:.1f}" for a, b, _ in row.values()), "|", flush=True)
        results |= row
    fast, exact, errors = zip(*results.values(), strict=True)
    for accuracy, ratios in (("fast", fast), ("exact", exact)):
        print(f"\n{accuracy}: geometric mean {geometric_mean(ratios):.1f}x, worst {min(ratios):.1f}x")
    off = np.array(errors)
    print(f"\nfast against exact: median {np.median(off):.2%}; {np.mean(off <= 0.1):.1%} of {off.size} within 10 %")
    for case, size in np.argwhere(off > 0.1):
        print(f"- {list(results)[case]}, {SIZES[size]} bytes: {off[case, size]:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="the cases that match, such as '20 x 24'")
    pattern = parser.parse_args().only
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "time_collective")
        subprocess.run(["smpicc", "-O2", Path(__file__).with_name("time_collective.c"), "-o", program], check=True)
        for cases, topologies in ((FULL_NODES, FULL_NODE_TOPOLOGIES), (CASES, TOPOLOGIES)):
            if chosen := [case for case in cases if re.search(pattern, str(case))]:
                table(program, chosen, topologies)


if __name__ == "__main__":
    main()
