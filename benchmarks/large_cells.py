"""The error of rounds against `exact`, and the regret of choosing by them, on every preset. Prints a Markdown table.

The jobs are as large as `exact` times in minutes. On jobs of that size `fast` hands doubtful cells to events, so a
second row turns that off, as it is off for a larger job.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np

from simcore.algorithms.registry import algorithms
from simcore.cases import Outcome, run_cases
from simcore.status import Method, Status
from sweeper.execution.series import Series
from sweeper.experiment.algorithms.candidate import Candidate, Catalogued
from sweeper.experiment.platforms import given_platform

JOBS = [  # preset, nodes, ranks per node, placement
    ("dragonfly", 11, 36, "random:7"),
    ("fat-tree", 3, 120, "random:8"),
    ("ethernet", 13, 28, "block"),
    ("torus", 24, 16, "random:9"),
    ("crossbar", 6, 64, "cyclic"),
]
SIZES = {"allgather": 1, "alltoall": 1, "reduce_scatter": 1, "allreduce": 16, "bcast": 16}  # multiples of these
_BLOCKS = [8 * 8**power for power in range(7)]


def choices() -> list[list[Series]]:
    """The candidates of each collective in each job."""
    return [
        [
            Series(
                given_platform(preset),
                collective,
                Candidate(name, Catalogued(name), {}),
                nodes,
                ranks,
                placement=placement,
            )
            for name in (a.name for a in algorithms() if a.collective == collective and a.family == "openmpi")
            if name != "openmpi.default"
        ]
        for preset, nodes, ranks, placement in JOBS
        for collective in SIZES
    ]


def outcomes(series: Series, accuracy: str) -> list[Outcome]:
    return run_cases([series.case([size * SIZES[series.collective] for size in _BLOCKS])], accuracy)[0]


def exact_seconds(series: Series) -> list[float]:
    return [outcome.seconds for outcome in outcomes(series, "exact")]


def exact_times(wanted: list[Series], keep: Path | None) -> dict[str, list[float]]:
    known = json.loads(keep.read_text()) if keep and keep.exists() else {}
    missing = [series for series in wanted if series.key.hex() not in known]
    with ProcessPoolExecutor() as pool:
        for series, seconds in zip(missing, pool.map(exact_seconds, missing), strict=True):
            known[series.key.hex()] = seconds
            if keep:
                keep.write_text(json.dumps(known))
    return known


def judged(rivals: list[list[Series]], exact: dict[str, list[float]]) -> str:
    errors, unsure, regrets = [], [], []
    for candidates in rivals:
        true = np.array([exact[series.key.hex()] for series in candidates])
        cells = [[(o.seconds, o.status, o.method) for o in outcomes(series, "fast")] for series in candidates]
        seconds, status, method = np.moveaxis(cells, -1, 0)
        error = abs(seconds / true - 1)
        errors += error[(status == Status.DONE) & (method >= Method.ROUNDS)].tolist()
        unsure += error[status == Status.UNSURE].tolist()
        picks = np.where(status == Status.DONE, seconds, np.inf).argmin(axis=0)
        regrets += (np.choose(picks, true) / np.nanmin(true, axis=0) - 1).tolist()
    marked = f"{len(unsure)}, off by {np.median(unsure):.0%} at the median" if unsure else "0"
    return (
        f"{len(errors)} | {np.median(errors):.2%} | {np.mean(np.array(errors) <= 0.1):.1%} | {max(errors):.0%} | "
        f"{marked} | {np.mean(regrets):.2%}, {max(regrets):.0%} of {len(regrets)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="FILE", help="reuse the exact times, while tuning")
    rivals = choices()
    exact = exact_times([series for candidates in rivals for series in candidates], parser.parse_args().keep)
    print("| | Cells by rounds | Median error | Within 10 % | Worst | Unsure cells | Picks lose: mean, worst |")
    print("|---|--:|--:|--:|--:|---|---|")
    print(f"| `fast` | {judged(rivals, exact)} |", flush=True)
    with patch("simcore.engine.outline.AFFORDABLE", 0):
        print(f"| As on a larger job | {judged(rivals, exact)} |")


if __name__ == "__main__":
    main()
