"""The error of `fast` against `exact` for the plain runs of both libraries, and its speed. Prints Markdown tables.

The jobs are drawn at random, and are as large as `exact` times in seconds.
"""

import argparse
import random
import time
from collections import defaultdict

import numpy as np

from simcore.algorithms.registry import find
from simcore.cases import Case, run_cases
from simcore.status import Method, Status
from sweeper import resolve_platform

PRESETS = ("crossbar", "dragonfly", "ethernet", "fat-tree", "torus")
PIPELINES, OTHERS = ("allreduce", "bcast", "reduce"), ("allgather", "barrier", "gather", "scatter")
SEGMENT, MESSAGES = 65536, 8_000
SIZES = [2**power for power in (0, 3, 5, 7, 9, *range(11, 20), *range(20, 31, 2))]
TIMED = ((4, 4), (32, 64), (250, 128))


def drawn(rng: random.Random) -> tuple[str, Case]:
    """A kind of job, and one of that kind."""
    kind = rng.choice(["han, many segments", "han, many ranks", "No segments, many ranks"])
    if kind == "han, many segments":
        nodes, per_node, name, collective = rng.randint(2, 9), rng.randint(2, 9), "openmpi.han", rng.choice(PIPELINES)
        size = SEGMENT * rng.uniform(20, 150)
    elif kind == "han, many ranks":
        nodes, per_node, name = rng.randint(4, 24), rng.randint(24, 128), "openmpi.han"
        collective = rng.choice(PIPELINES)
        size = SEGMENT * MESSAGES / (nodes * per_node) * rng.uniform(0.8, 1.2)
    else:
        nodes, per_node, size = rng.randint(20, 60), rng.randint(64, 128), 2 ** rng.uniform(3, 16)
        name, collective = rng.choice([*(("openmpi.han", c) for c in OTHERS), *(("mpich.ch4", c) for c in PIPELINES)])
    platform, rank = resolve_platform(rng.choice(PRESETS)), np.arange(nodes * per_node)
    used = np.array(rng.sample(range(len(platform.hosts)), nodes) if rng.random() < 0.3 else range(nodes))
    hosts = used[rng.choice([rank // per_node, rank % nodes])]
    return kind, Case(platform, find(collective, name), hosts, [int(size)], root=rng.randrange(rank.size))


def print_errors(seed: int, jobs: int) -> None:
    rng, errors, unsure = random.Random(seed), defaultdict(list), defaultdict(int)
    for kind, case in (drawn(rng) for _ in range(jobs)):
        ((fast,),) = run_cases([case], "fast")
        if fast.method == Method.EXTRAPOLATED:
            errors[kind].append(abs(fast.seconds / run_cases([case], "exact")[0][0].seconds - 1))
            unsure[kind] += fast.status == Status.UNSURE
    print("| Jobs | Extrapolated cells | Median error | Worst | Unsure |\n|---|--:|--:|--:|--:|")
    for kind, found in sorted(errors.items()):
        print(f"| {kind} | {len(found)} | {np.median(found):.1%} | {max(found):.1%} | {unsure[kind]} |", flush=True)


def print_speeds() -> None:
    print(f"\n| CPU time of {len(SIZES)} sizes | {' | '.join(PIPELINES)} |\n|---|--:|--:|--:|")
    platform = resolve_platform("fat-tree")
    for nodes, per_node in TIMED:
        row = []
        for collective in PIPELINES:
            case = Case(platform, find(collective, "openmpi.han"), np.arange(nodes).repeat(per_node), SIZES)
            start = time.process_time()
            run_cases([case], "fast", check=True)
            row.append(f"{time.process_time() - start:.1f} s")
        print(f"| {nodes} x {per_node} | {' | '.join(row)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="another seed gives other jobs")
    parser.add_argument("--jobs", type=int, default=60)
    options = parser.parse_args()
    print_errors(options.seed, options.jobs)
    print_speeds()


if __name__ == "__main__":
    main()
