"""Write a result's timings as tidy CSV, a line for each cell.

For a tuning file, see `collsweep select`.
"""

import argparse
from pathlib import Path

EXAMPLE = """
collsweep export outputs/default --out timings.csv
collsweep export outputs/app --workloads
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="DIR", help="a result folder")
    add("--out", type=Path, metavar="FILE", help="write to this file, and not to standard output")
    add("--workloads", action="store_true", help="the traces' times, and not the collectives'")


def main(arguments: argparse.Namespace) -> int:
    from simcore.errors import InputError
    from sweeper.execution.group import WORKLOADS
    from sweeper.inputs.files import write_output
    from sweeper.reporting.tidy import timings_csv
    from sweeper.results import open_result
    from sweeper.results.reader import result_files

    result = open_result(arguments.source)
    if result.collectives and not arguments.workloads:
        text = timings_csv(result.collectives)
    elif result.workloads is not None:
        text = timings_csv({WORKLOADS: result.workloads})
    else:
        raise InputError(f"{arguments.source} has no workloads; drop --workloads")
    if arguments.out:
        write_output(arguments.out, text, result_files(result.path))
    else:
        print(text, end="")
    return 0
