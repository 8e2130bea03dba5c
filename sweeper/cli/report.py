"""Write a result's report, one HTML file that works offline.

It shows the predicted gain over the library's default and the commands that
apply it; then, for each collective, where each algorithm wins and by how much.
"""

import argparse
from pathlib import Path

import sweeper
from sweeper.cli.options import add_assumptions, add_cache, keywords

EXAMPLE = """
collsweep report outputs/default
collsweep report outputs/default --max-regret 10% --out ours.html
collsweep report outputs/default --library openmpi --library-version 5.0
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR [--out FILE] [options]"
    add = parser.add_argument
    add("source", type=Path, metavar="DIR", help="a result folder")
    add("--out", type=Path, metavar="FILE", help="write to this file (default: DIR/report.html)")
    add("--library", type=str.lower, metavar="NAME", help="only for openmpi, mpich, simgrid, or any")
    add_cache(parser)
    add = parser.add_argument_group("how the rules are derived, as for `collsweep select`").add_argument
    add("--max-regret", metavar="PERCENT", help="the slowdown that a rule may have (default: 3%%)")
    add("--library-version", metavar="X.Y", help="use only its algorithms (default: Open MPI 4.1)")
    add_assumptions(parser)


def main(arguments: argparse.Namespace) -> int:
    print(sweeper.report(**keywords(arguments)))
    return 0
