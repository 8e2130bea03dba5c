"""The orchestrator's cost in a million cells, and two workers against one. Prints Markdown rows.

    python -m benchmarks.orchestrator [--cells N] [--nodes N ...] [--only million|workers]

Its cost is all CPU time outside the workers: planning, Dask's scheduler and nannies, the cache, netCDF and the table.
"""

import argparse
import math
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.sweeps import Sweep, sweep

# Two ranks and one message: no cell is cheaper, so none leaves the orchestrator a larger share.
CHEAP = {
    "platforms": ["crossbar"],
    "collectives": ["bcast"],
    "algorithms": ["openmpi.basic_linear", "openmpi.binomial", "mpich.binomial", "simgrid.binomial_tree"],
    "nodes": [2],
    "sizes": "1..16MiB",
}
_CELLS_PER_SETTING = 4 * 25
TYPICAL = {
    "platforms": ["fat-tree"],
    "collectives": ["allgather", "allreduce", "alltoall", "bcast"],
    "algorithms": ["openmpi.*"],
    "parameters": {"segment": [0, "64KiB"]},
    "ranks_per_node": [1, 4],
    "sizes": "8..4MiB",
}


def with_scheduler(folder: Path, experiment: dict[str, Any]) -> tuple[Sweep, float]:
    """Also gives the CPU time of the scheduler's process, as it was at most half a second before its end."""
    seconds = {}
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(sweep, folder, experiment, workers=2)
        while not running.done():
            with suppress(psutil.Error):
                for server in (child for client in psutil.Process().children() for child in client.children()):
                    seconds[server.pid] = sum(server.cpu_times()[:2])
            time.sleep(0.5)
    return running.result(), sum(seconds.values())


def million(scratch: Path, cells: int) -> Iterator[tuple[str, str]]:
    steps = range(1, math.ceil(math.sqrt(cells / _CELLS_PER_SETTING)) + 1)
    settings = {"latency": [f"{20 * step}ns" for step in steps], "bandwidth": [f"{4 * step}Gbps" for step in steps]}
    first, scheduler_seconds = with_scheduler(scratch / "million", CHEAP | {"settings": settings})
    again = sweep(scratch / "million", CHEAP | {"settings": settings}, workers=2)
    cost = first.client_seconds + scheduler_seconds
    yield (
        f"A sweep of {first.cells('simulated'):,} cheap cells, two workers",
        f"{first.seconds:.0f} s; the orchestrator takes {cost:.1f} s, {cost / first.seconds:.0%} of the run",
    )
    yield "The same, repeated", f"{again.seconds:.1f} s; {again.cells('simulated'):,} cells simulated"


def two_workers(scratch: Path, nodes: Sequence[int]) -> Iterator[tuple[str, str]]:
    experiment = TYPICAL | {"nodes": nodes}
    one, two = (sweep(scratch / str(workers), experiment, workers) for workers in (1, 2))
    cells = two.cells("simulated")
    yield (
        f"Two workers against one, {cells:,} cells",
        f"{one.seconds / two.seconds:.2f}x ({two.seconds:.0f} s against {one.seconds:.0f} s)",
    )


def main(argv: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cells", type=int, default=1_000_000, help="of the cheap sweep, rounded up")
    parser.add_argument("--nodes", type=int, nargs="+", default=[16, 32, 48, 64, 96], help="of the other sweep")
    parser.add_argument("--only", choices=("million", "workers"))
    arguments = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as scratch:
        parts = {
            "million": million(Path(scratch), arguments.cells),
            "workers": two_workers(Path(scratch), arguments.nodes),
        }
        for name in [arguments.only] if arguments.only else parts:
            for measure, figure in parts[name]:
                print(f"| {measure} | {figure} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
