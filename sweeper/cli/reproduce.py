"""Simulate a result again from its file alone, and report any difference.

Neither the cache nor the files that the experiment named are read. A result
that holds users' algorithms needs --trust-code, because they are Python.
The exit status is 1 if any cell differs.
"""

import argparse
from pathlib import Path

import sweeper
from sweeper.cli.options import add_comparison, add_trust, keywords

EXAMPLE = """
collsweep reproduce outputs/default --sample 200
collsweep reproduce timings.nc cluster=slurm --out outputs/again
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR [cluster=NAME ...] [options]"
    add = parser.add_argument
    add("source", type=Path, metavar="DIR", help="a result folder, or its timings.nc")
    add("overrides", nargs="*", metavar="cluster=NAME", help="where to run, as for `run` (default: local)")
    add("--sample", metavar="N", help="only this many cells, drawn at random")
    add("--seed", default=0, metavar="N", help="of that draw (default: %(default)s)")
    add("--out", type=Path, metavar="DIR", help="keep the new result in this folder")
    add_comparison(parser)
    add_trust(parser)


def main(arguments: argparse.Namespace) -> int:
    from sweeper.cli.progress import progress  # It takes too long to import for --help.

    with progress() as watch:
        reproduction = sweeper.reproduce(**keywords(arguments), watch=watch)
    print(reproduction)
    return 0 if reproduction else 1
