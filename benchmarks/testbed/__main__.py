"""Times tuning files against a plain run of real MPI libraries, on emulated links. A missed target fails."""

import argparse
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from benchmarks.testbed import verdict
from benchmarks.testbed.cases import LAYOUTS, RELEASES, Case, Findings
from benchmarks.testbed.route import Testbed, measure


def obstacle(cases: list[Case]) -> str | None:
    if os.geteuid():
        return "only root can make the testbed's network namespaces"
    if missing := [name for name in ("ip", "tc", "unshare", "sysctl", "gcc") if not shutil.which(name)]:
        return f"it needs {', '.join(missing)}"
    if missing := [case.prefix for case in cases if not case.prefix.is_dir()]:
        return f"{missing[0]} is missing; run .ci/mpi"
    return None


def side_by_side(testbeds: list[Testbed], jobs: int) -> tuple[dict[Case, Findings], list[str]]:
    """The times of the cases that ran, and why the others did not."""
    results, failures = {}, []
    with ThreadPoolExecutor(jobs) as pool:
        longest_first = sorted(testbeds, key=lambda testbed: -testbed.case.layout.leaves)
        futures = {testbed.case: pool.submit(measure, testbed) for testbed in longest_first}
        try:
            for case in (testbed.case for testbed in testbeds):
                if error := futures[case].exception():
                    failures.append(f"Failed: {' on '.join(case)}: {error}")
                else:
                    results[case] = futures[case].result()
        except KeyboardInterrupt:  # It does not reach the jobs, which have sessions of their own.
            pool.shutdown(wait=False, cancel_futures=True)
            for testbed in testbeds:
                testbed.down()
            raise
    return results, failures


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.testbed", description=__doc__)
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=list(LAYOUTS))
    parser.add_argument("--libraries", nargs="+", choices=RELEASES, default=list(RELEASES))
    parser.add_argument("--jobs", type=int, default=3, help="testbeds side by side (default: %(default)s)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this new folder, and leave the files there")
    parser.add_argument("--calls", action="store_true", help="also print the times of each call")
    arguments = parser.parse_args()
    cases = [Case(*pair) for pair in product(dict.fromkeys(arguments.libraries), dict.fromkeys(arguments.layouts))]
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    if arguments.keep and arguments.keep.exists():
        parser.error(f"{arguments.keep} exists; give --keep a new folder")
    if reason := obstacle(cases):
        print(f"Skipped: {reason}.")
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        testbeds = [Testbed(case, (arguments.keep or Path(scratch)).resolve()) for case in cases]
        results, failures = side_by_side(testbeds, arguments.jobs)
    if arguments.calls:
        print(*verdict.calls(results), "", sep="\n")
    misses = [f"Missed: {miss}." for case, found in results.items() for miss in verdict.misses(case, *found)]
    if results:
        print(*verdict.errors(results), "", *verdict.table(results), "", sep="\n")
    print(*(misses + failures or ["Every target is met."]), sep="\n")
    return bool(misses or failures)


if __name__ == "__main__":
    sys.exit(main())
