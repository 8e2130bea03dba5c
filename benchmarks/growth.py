"""How the time to simulate grows with 16 times the ranks, from 100 x 4 to 100 x 64. Prints a Markdown table.

It covers all `mpich.*`, and the v-collectives of both libraries with an imbalance of 4, as a sweep runs them.
Times are CPU seconds for ten sizes.
"""

import time
from statistics import median

from simcore.algorithms.registry import WEIGHTED, Algorithm, algorithms
from simcore.status import Status
from sweeper.execution.series import Series
from sweeper.experiment.algorithms.candidate import Candidate, Catalogued
from sweeper.experiment.platforms import given_platform

PLACES = [("dragonfly", "block"), ("fat-tree", "random:0")]
SIZES = tuple(8 * 4**power for power in range(10))
_NODES, _RANKS_PER_NODE, _IMBALANCE, _MOST = 100, (4, 64), 4, 30


def seconds(preset: str, placement: str, algorithm: Algorithm, ranks_per_node: int) -> float:
    candidate = Candidate(algorithm.name, Catalogued(algorithm.name), {})
    imbalance = _IMBALANCE if algorithm.collective in WEIGHTED else 1
    series = Series(given_platform(preset), algorithm.collective, candidate, _NODES, ranks_per_node)
    start = time.process_time()
    (cells,) = Series.simulate([(series._replace(placement=placement, imbalance=imbalance), SIZES)])
    if failed := [cell.reason for cell in cells if cell.status in (Status.FAILED, Status.INVALID)]:
        raise RuntimeError(f"{algorithm.collective} {algorithm.name}: {failed[0]}")
    return time.process_time() - start


def main() -> None:
    chosen = [a for a in algorithms() if a.family == "mpich" or (a.family == "openmpi" and a.collective in WEIGHTED)]
    print(f"| Platform | Algorithms | All on 6,400 ranks | The slowest | Median growth | Growth over {_MOST}x |")
    print("|---|--:|--:|---|--:|---|")
    for preset, placement in PLACES:
        times = {
            f"{a.collective} `{a.name}`": [seconds(preset, placement, a, each) for each in _RANKS_PER_NODE]
            for a in chosen
        }
        growth = {name: large / small for name, (small, large) in times.items()}
        slowest, steepest = max(times, key=lambda name: times[name][1]), max(growth, key=growth.__getitem__)
        over = [f"{name} {ratio:.0f}x, to {times[name][1]:.1f} s" for name, ratio in growth.items() if ratio > _MOST]
        print(
            f"| {preset}, {placement} | {len(times)} | {sum(large for _, large in times.values()):.0f} s | "
            f"{slowest}, {times[slowest][1]:.1f} s | {median(growth.values()):.1f}x | "
            f"{'; '.join(over) or f'None; the most is {growth[steepest]:.0f}x'} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
