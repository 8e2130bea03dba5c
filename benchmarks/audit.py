"""Holds audited tables to a plain run on random calls that were not swept. Prints Markdown.

Exits with 1 unless under 0.5 % of the calls are predicted over 10 % slower than plain, and none over 25 %.
"""

import argparse
import math
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import sweeper
from simcore.cases import plan
from simcore.status import Status
from sweeper.execution.series import Series
from sweeper.execution.timing import time_cells
from sweeper.experiment.algorithms.candidate import table_candidate
from sweeper.experiment.platforms import given_platform
from sweeper.libraries.checks import WHOLE_BUFFER
from sweeper.libraries.dispatch import AlgorithmCall, on_release
from sweeper.libraries.registry import LIBRARIES
from sweeper.libraries.table import Table

PRESETS = ("crossbar", "dragonfly", "ethernet", "fat-tree", "torus")
_CORES = 64
COLLECTIVES = ("allgather", "allreduce", "alltoall", "bcast", "gather", "reduce")
_LARGEST_BUFFER = 256 << 20
_SIZES_EACH = 6


class Jobs(NamedTuple):
    nodes: tuple[int, ...]
    ranks_per_node: int | None  # None fills the nodes.
    placement: str = "block"


JOBS = {"one": Jobs((8, 16, 32), 1), "full": Jobs((2, 4, 8), None), "cyclic": Jobs((2, 8, 16), 4, "cyclic")}


class Compared(NamedTuple):
    slowdown: float  # NaN where a time is unsure.
    changed: bool  # Whether the table runs anything else than a plain run does.
    call: str


def _communicator(jobs: Jobs, full: int, draw: random.Random) -> tuple[int, int]:
    """Its nodes and its ranks on each: a whole job, a few ranks of each node, one of each, or one node."""
    nodes = draw.randint(jobs.nodes[0], jobs.nodes[-1])
    share = draw.choice([n for n in range(1, full + 1) if full % n == 0])
    shapes = [(nodes, full), (nodes, share), (nodes, draw.randint(1, full)), (nodes, 1), (1, full)]
    return draw.choices(shapes, [5, 2, 1, 1, 1] if full > 1 else [1, 0, 0, 0, 0])[0]


def compare(table: Table, preset: str, jobs: Jobs, communicators: int, seed: int) -> Iterator[Compared]:
    draw, platform, full = random.Random(seed), given_platform(preset), jobs.ranks_per_node or _CORES
    library = LIBRARIES[table.library]
    releases = [on_release(table, plain) for plain in dict.fromkeys(map(library.plain, library.releases(None)))]
    requests, calls = [], []
    for _ in range(communicators):
        (nodes, per_node), collective = _communicator(jobs, full, draw), draw.choice(COLLECTIVES)
        largest = _LARGEST_BUFFER // (1 if collective in WHOLE_BUFFER else nodes * per_node)
        sizes = sorted({8 * round(2 ** draw.uniform(0, math.log2(largest / 8))) for _ in range(_SIZES_EACH)})
        for ruled in releases:
            runs, changed = (ruled, replace(ruled, rules={})), []
            for size in sizes:
                call = AlgorithmCall(collective, "", nodes * per_node, size, per_node)
                if _trail(call, runs[0]) == _trail(call, runs[1]):
                    yield Compared(1.0, False, "")
                else:
                    changed.append(size)
                    label = table.label(collective, call.ranks, size)
                    calls.append(f"{collective} {label}, {nodes} x {per_node}, {size} B, against {ruled.plain}")
            series = (
                Series(platform, collective, table_candidate(run), nodes, per_node, placement=jobs.placement)
                for run in runs
            )
            requests += [(one, changed) for one in series]
    rows = time_cells(requests, cache=None)
    pairs = (
        pair for ruled, plain in zip(rows[::2], rows[1::2], strict=True) for pair in zip(ruled, plain, strict=True)
    )
    for text, (ruled, plain) in zip(calls, pairs, strict=True):
        sure = ruled.status == plain.status == Status.DONE
        yield Compared(ruled.seconds / plain.seconds if sure else math.nan, True, text)


def _trail(call: AlgorithmCall, table: Table) -> list[str]:
    """The algorithms that send something, without the decisions that lead to them."""
    algorithm = table_candidate(table).origin.algorithm(call.collective)
    assert algorithm
    trail = plan(algorithm, {}, call.hosts(), call.size, selector=table)[1].trail[1:]
    return [step.algorithm.label(step.parameters) for step in trail if not step.algorithm.name.endswith(".default")]


def _row(title: str, found: list[Compared]) -> str:
    slowdowns = np.array([call.slowdown for call in found])
    counts = len(found), sum(call.changed for call in found), np.isnan(slowdowns).sum(), (slowdowns > 1.1).sum()
    return f"| {title} | {' | '.join(f'{count:,}' for count in counts)} | {np.nanmax(slowdowns):.2f}x |"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.audit", description=__doc__)
    parser.add_argument("--presets", nargs="+", choices=PRESETS, default=PRESETS)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--libraries", nargs="+", default=["openmpi", "mpich"])
    parser.add_argument("--communicators", type=int, default=60, help="for each table")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-audit", action="store_false", dest="audit")
    parser.add_argument("--folder", type=Path, help="keeps the sweeps and their cache")
    options = parser.parse_args()
    print("| Table | Calls | Changed | Unsure | Over 10 % slower | Worst | Gain | Sweep | Select |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    everything: list[Compared] = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        tables = [(p, name, library) for p in options.presets for name in options.jobs for library in options.libraries]
        for preset, name, library in tables:
            jobs, title = JOBS[name], f"{preset}, {name}, {library}"
            keys = {"platforms": preset, "collectives": list(COLLECTIVES), "algorithms": f"{library}.*"}
            keys |= {"nodes": list(jobs.nodes), "ranks_per_node": jobs.ranks_per_node or _CORES}
            cache, start = folder / "cache.sqlite", time.perf_counter()
            tree = sweeper.run(keys | {"placement": jobs.placement}, out=folder / title, cache=cache)
            swept = time.perf_counter()
            # The promises let the most rules in. Every other preset goes without them.
            promised = (PRESETS.index(preset) + list(JOBS).index(name)) % 2 == 0
            table = sweeper.select(tree, commutative=promised, uniform_types=promised, audit=options.audit, cache=cache)
            (selection,), selected = table.selections, time.perf_counter()
            seed = random.Random(f"{options.seed} {title}").getrandbits(32)
            everything += (found := list(compare(selection.table, preset, jobs, options.communicators, seed)))
            figures = f"{selection.score().gain:.2f}x | {swept - start:.0f} s | {selected - swept:.0f} s |"
            print(_row(title + ", promises" * promised, found), figures, flush=True)
            for call in (call for call in found if call.slowdown > 1.1):
                print(f"{call.slowdown:.2f}x: {call.call}", file=sys.stderr)
    print(_row("All", everything), "| | |")
    slowdowns = np.array([call.slowdown for call in everything])
    return int((slowdowns > 1.1).mean() >= 0.005 or np.nanmax(slowdowns) > 1.25)


if __name__ == "__main__":
    sys.exit(main())
