"""Profiles k-means on the testbed, tunes for it, and times it beside a plain `mpirun`. A slower run fails."""

import argparse
import json
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.process import COLLSWEEP
from benchmarks.testbed import route
from benchmarks.testbed.__main__ import obstacle
from benchmarks.testbed.cases import LAYOUTS, PROMISED, PROMISES, RELEASES, Case
from benchmarks.testbed.route import Testbed
from sweeper.libraries.registry import title_of

_COLUMNS = (1, 4)  # of the grid of ranks
_LAUNCHES = 5


class Outcome(NamedTuple):
    case: Case
    columns: int
    rules: int
    predicted: tuple[float, float]  # The least and the most share of the run that the table saves.
    plain: list[float]  # The seconds of each launch.
    tuned: list[float]
    by_diff: float  # The gain of the whole run, by `collsweep diff` of two profiles.

    @property
    def is_slower(self) -> bool:
        return bool(self.rules) and min(self.tuned) > max(self.plain)

    @property
    def is_faster(self) -> bool:
        return bool(self.rules) and max(self.tuned) < min(self.plain)

    def row(self) -> str:
        layout, gain = self.case.layout, median(self.plain) / median(self.tuned)
        times = (f"{min(seconds):.2f} to {max(seconds):.2f} s" for seconds in (self.plain, self.tuned))
        cells = [
            title_of(self.case.library),
            layout.title,
            f"{layout.ranks // self.columns} x {self.columns}",
            self.rules,
        ]
        cells += [
            *times,
            f"{gain:.2f}x",
            f"{self.by_diff:.2f}x",
            f"{round(100 * (1 - 1 / gain))} %",
            " to ".join(dict.fromkeys(f"{100 * share:.0f}" for share in self.predicted)) + " %",
        ]
        return f"| {' | '.join(map(str, cells))} |"


def measure(testbed: Testbed) -> list[Outcome]:
    route.build(testbed)
    route.build_program(testbed, "kmeans", {"kmeans.sh": ""})
    with testbed.up():
        route.measure_network(testbed)
        route.fit(testbed)
        return list(_outcomes(testbed))


def _outcomes(testbed: Testbed) -> Iterator[Outcome]:
    case = testbed.case
    for columns in _COLUMNS:
        name, app = f"columns{columns}", f"./kmeans.sh {columns}"
        plain = case.plain_line.replace("./app", app)
        _profile(testbed, plain, f"{name}.csv")
        testbed.run(
            *COLLSWEEP, "run", f"name={name}", "platforms=fitted.yaml", f"workloads={name}.csv", "cluster=serial"
        )
        select = [*COLLSWEEP, "select", f"outputs/{name}", *PROMISES[PROMISED]]
        select += ["--library-version", RELEASES[case.library].partition("-")[2]]
        tuned = route.launch_line(testbed.run(*select, "--format", case.library, "--out", name)).replace("./app", app)
        testbed.run(*select, "--format", "json", "--out", f"{name}.json")
        table = json.loads((testbed.folder / f"{name}.json").read_text())
        with route.TIMING:
            launches = [[testbed.job(line) for line in (plain, tuned)] for _ in range(_LAUNCHES)]
        errors, seconds = zip(*re.findall(r"error (\d+) after (\S+) s", str(launches)), strict=True)
        if len(set(errors)) > 1:
            raise RuntimeError(f"the launches found other clusters: {errors}")
        _profile(testbed, f"env {tuned}", f"{name}-tuned.csv")
        change = json.loads(testbed.run(*COLLSWEEP, "diff", f"{name}.csv", f"{name}-tuned.csv", "--format", "json"))
        rules, (replay,) = sum(map(len, table["collectives"].values())), table["derived"]["replays"]
        times = ([float(time) for time in seconds[side::2]] for side in (0, 1))
        yield Outcome(
            case, columns, rules, (replay["least_share_saved"], replay["share_saved"]), *times, change["run_gain"]
        )


def _profile(testbed: Testbed, line: str, out: str) -> None:
    with route.TIMING:
        testbed.job(f"{shlex.join(COLLSWEEP)} profile --out {out} -- {line}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.application", description=__doc__)
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=["block", "leaves"])
    parser.add_argument("--libraries", nargs="+", choices=RELEASES, default=list(RELEASES))
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this new folder, and leave the files there")
    arguments = parser.parse_args()
    cases = [
        Case(library, layout)
        for library in dict.fromkeys(arguments.libraries)
        for layout in dict.fromkeys(arguments.layouts)
    ]
    if reason := obstacle(cases):
        print(f"Skipped: {reason}.")
        return 0
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(4) as pool:
        testbeds = [Testbed(case, (arguments.keep or Path(scratch)).resolve()) for case in cases]
        try:
            outcomes = [outcome for found in pool.map(measure, testbeds) for outcome in found]
        finally:  # Ctrl-C does not reach the jobs, which have sessions of their own.
            for testbed in testbeds:
                testbed.down()
    print("| Library | Layout | Grid | Rules | Plain | With the table | Gain | By `diff` | Saved | Predicted |")
    print("|---|---|---|" + "--:|" * 7, *(outcome.row() for outcome in outcomes), sep="\n")
    return any(outcome.is_slower for outcome in outcomes) or not any(outcome.is_faster for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
