"""Show where times and winners changed between two results.

Cells are matched by their coordinates. If each result has one platform, those
two are compared, whatever their names.
"""

import argparse
from pathlib import Path

import sweeper
from sweeper.cli.options import add_comparison, keywords

EXAMPLE = """
collsweep diff outputs/before outputs/after
collsweep diff outputs/exact outputs/fast --tolerance 5% --format json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", type=Path, metavar="A", help="a result folder, or its timings.nc")
    parser.add_argument("after", type=Path, metavar="B", help="another")
    add_comparison(parser)
    parser.add_argument("--format", type=str.lower, choices=("text", "json"), default="text", help="json lists all")


def main(arguments: argparse.Namespace) -> int:
    difference = sweeper.diff(**keywords(arguments, "format"))
    print(difference.to_json() if arguments.format == "json" else str(difference).rstrip("\n"))
    return 0
