"""The default sweep on 3 to 250 nodes of 128 ranks, on two workers of 4 GB. Prints a Markdown table."""

import tempfile
import time
from pathlib import Path

from benchmarks.process import COLLSWEEP, run
from simcore.status import Status
from sweeper.results.reader import read_result

PLACES = [("dragonfly", "block"), ("fat-tree", "random")]
_JOBS = ["nodes=[3,12,50,125,250]", "ranks_per_node=128", "cluster.workers=2", "cluster.worker_memory=4GB"]
_STATUSES = Status.DONE, Status.UNSURE, Status.FAILED


def main() -> None:
    print("| Platform | Wall time | CPU time | Largest process | Cells done, unsure, failed |\n|---|--:|--:|--:|--:|")
    for preset, placement in PLACES:
        with tempfile.TemporaryDirectory() as scratch:
            start, where = time.perf_counter(), [f"platforms={preset}", f"placement={placement}"]
            ran = run(*COLLSWEEP, "run", *where, *_JOBS, "--out", "result", folder=Path(scratch))
            seconds, groups = time.perf_counter() - start, read_result(Path(scratch, "result")).tree.children.values()
            counts = (sum(int((group["status"] == status).sum()) for group in groups) for status in _STATUSES)
            print(
                f"| {preset}, {placement} | {seconds:.0f} s | {ran.seconds:.0f} s | {ran.memory_bytes / 1e9:.1f} GB | "
                f"{', '.join(map(str, counts))} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
