"""Write a result's timings as tidy CSV, a line for each cell.

For a tuning file, see `collsweep select`.
"""

import argparse
import sys
from pathlib import Path

import sweeper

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
    sweeper.export(arguments.source, arguments.out or sys.stdout, workloads=arguments.workloads)
    return 0
