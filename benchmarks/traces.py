"""A million-line trace: memory, linearity, and speed beside `smpirun -replay`. Prints Markdown table rows.

    python -m benchmarks.traces [--lines N] [--ranks N] [--sweep-accuracy exact] [--every K]

Both sides run as whole commands on one core, from reading the files to printing or storing the end time, and are
timed in CPU seconds. SimGrid runs in its default mode, which is its fastest.
"""

import argparse
import json
import math
import random
import re
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from benchmarks.process import COLLSWEEP, PLATFORMS, Run, run

PLATFORM = PLATFORMS / "fat-tree.xml"
BANDWIDTHS = [f"{20 * step}Gbps" for step in range(1, 21)]
_BASE_BANDWIDTH = "100Gbps"  # that of PLATFORM
_LINES_PER_STEP = 11.5


def write_trace(folder: Path, lines: int, ranks: int, reduces: bool = True) -> Path:
    """A stencil on a periodic square grid, with an allreduce every other step if it `reduces`. Returns its index.

    As in a recording, no two computations take the same time, so the ranks drift apart and no step repeats another.
    """
    folder.mkdir()
    side, rng = math.isqrt(ranks), random.Random(1)
    for rank in range(ranks):
        y, x = divmod(rank, side)
        peers = [(y + dy) % side * side + (x + dx) % side for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1))]
        faces = list(enumerate(zip(peers, (512, 512, 16384, 16384), strict=True)))
        exchange = [f"irecv {peer} {face ^ 1} {count} 0" for face, (peer, count) in faces]
        exchange += [f"isend {peer} {face} {count} 0" for face, (peer, count) in faces]
        actions = ["init"]
        for step in range(math.ceil(lines / ranks / _LINES_PER_STEP)):
            interior, rim = (f"compute {flops * rng.uniform(1, 1.1):.6g}" for flops in (3e5, 3e4))
            actions += [*exchange, interior, "waitall 8", rim, *(["allreduce 1 0 0"] if reduces and step % 2 else [])]
        (folder / f"{rank}.txt").write_text("".join(f"{rank} {action}\n" for action in [*actions, "finalize"]))
    (index := folder / "stencil.index").write_text("".join(f"{folder / f'{rank}.txt'}\n" for rank in range(ranks)))
    return index


def simgrid(index: Path, ranks: int, bandwidth: str) -> tuple[Run, float]:
    """The run and its end time."""
    folder = index.parent
    (folder / "platform.xml").write_text(re.sub(r' bw="[^"]*"', f' bw="{bandwidth}"', PLATFORM.read_text()))
    (folder / "hosts").write_text("".join(f"n{rank}\n" for rank in range(ranks)))
    options = ["-np", ranks, "-platform", "platform.xml", "-hostfile", "hosts", "--log=smpi_replay.fmt:%.12r%e%m%n"]
    ran = run("smpirun", "-replay", index, *options, folder=folder)
    return ran, float(re.findall(r"(\S+) Simulation time", ran.output)[-1])


def replay(index: Path, accuracy: str) -> tuple[Run, dict[str, Any]]:
    """The run and its JSON record."""
    options = ["--platform", PLATFORM, "--ranks-per-node", 1, "--accuracy", accuracy, "--format", "json"]
    ran = run(*COLLSWEEP, "replay", index, *options, folder=index.parent)
    return ran, json.loads(ran.output)


def sweep(index: Path, accuracy: str) -> tuple[Run, list[float]]:
    """The run and its end time at each bandwidth."""
    experiment = {
        "platforms": [str(PLATFORM)],
        "collectives": [],
        "workloads": [{"trace": str(index), "ranks_per_node": 1}],
        "settings": {"bandwidth": BANDWIDTHS},
        "accuracy": accuracy,
        "cluster": "serial",
    }
    (index.parent / "sweep.yaml").write_text(json.dumps(experiment))
    ran = run(*COLLSWEEP, "run", "sweep.yaml", "--out", "swept", folder=index.parent)
    with xr.open_datatree(index.parent / "swept" / "timings.nc") as tree:
        return ran, tree["workloads"].dataset["time"].values.ravel().tolist()


def row(case: str, ours: Run, peer_seconds: float | None = None, error: float | None = None) -> None:
    cells = [case, f"{ours.seconds:.1f} s", f"{ours.memory_bytes / 1e6:,.0f} MB"]
    compared = [f"{peer_seconds:.1f} s", f"{peer_seconds / ours.seconds:.2f}x", f"{error:.0e}"] if peer_seconds else []
    print("|", " | ".join(cells + (compared or ["-"] * 3)), "|", flush=True)


def main(argv: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--ranks", type=int, default=64, choices=[side * side for side in range(3, 33)], metavar="N")
    parser.add_argument("--sweep-accuracy", choices=("fast", "exact"), default="fast")
    parser.add_argument("--every", type=int, default=1, metavar="K", help="run SimGrid on every K-th bandwidth only")
    arguments = parser.parse_args(argv)
    ranks = arguments.ranks

    print("| Case | collsweep | Peak memory | `smpirun -replay` | Ratio | End times differ by |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        index = write_trace(Path(scratch, "whole"), arguments.lines, ranks)
        sampled = set(BANDWIDTHS[arguments.every // 2 :: arguments.every])
        peers = {bandwidth: simgrid(index, ranks, bandwidth) for bandwidth in sampled | {_BASE_BANDWIDTH}}
        peer, end = peers[_BASE_BANDWIDTH]
        for accuracy in ("exact", "fast"):
            ours, record = replay(index, accuracy)
            case = f"{record['lines']:,} lines, {ranks} ranks, one platform, `{accuracy}`"
            row(case, ours, peer.seconds, abs(record["seconds"] / end - 1))

        # Without the allreduce the ranks never forget how a window began, so its windows run in turn.
        drifting = write_trace(Path(scratch, "drifting"), arguments.lines, ranks, reduces=False)
        (peer, end), (alone, halos) = simgrid(drifting, ranks, _BASE_BANDWIDTH), replay(drifting, "exact")
        row("The same without its allreduce, `exact`", alone, peer.seconds, abs(halos["seconds"] / end - 1))

        for share in (2, 4):
            part, short = replay(write_trace(Path(scratch, str(share)), arguments.lines // share, ranks), "fast")
            per_line = part.seconds / short["lines"] / (ours.seconds / record["lines"])
            row(f"{short['lines']:,} lines, `fast`: {per_line:.2f} times the whole trace's time per line", part)

        ours, ends = sweep(index, arguments.sweep_accuracy)
        swept = dict(zip(BANDWIDTHS, ends, strict=True))
        seconds = len(BANDWIDTHS) * statistics.mean(peers[bandwidth][0].seconds for bandwidth in sampled)
        case = f"{record['lines']:,} lines, {len(BANDWIDTHS)} bandwidths, `{arguments.sweep_accuracy}`"
        scaled = f" (SimGrid's time scaled up from {len(sampled)} of them)" if len(sampled) < len(BANDWIDTHS) else ""
        row(case + scaled, ours, seconds, max(abs(swept[key] / end - 1) for key, (_, end) in peers.items()))


if __name__ == "__main__":
    main(sys.argv[1:])
