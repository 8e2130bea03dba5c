"""Confirm that the installed MPI library loads a tuning file and obeys it.

Builds a small program with the library's mpicc, and runs it on this host just
below and at each of the file's thresholds. Rules for more ranks than --ranks
are tested on fewer, in copies of the file. Each rule also gets the unusual
legal calls that the file's header does not rule out. The exit status is 0 only
if every call ran what the file says and gave the right result.
"""

import argparse
from pathlib import Path

import sweeper
from sweeper.cli.options import add_assumptions, keywords
from sweeper.cli.terminal import show

EXAMPLE = """
collsweep select outputs/default --robust --format openmpi --out rules.txt
collsweep verify rules.txt
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="Open MPI's rules, or MPICH's tree")
    add("--ranks", default="8", metavar="N", help="the ranks to start (default: %(default)s)")
    add("--max-buffer", default="16MiB", metavar="SIZE", help="skip calls that need more a rank (default: %(default)s)")
    add("--verbose", action="store_true", help="list every call")
    add_assumptions(parser)


def main(arguments: argparse.Namespace) -> int:
    verdict = sweeper.verify(**keywords(arguments, "verbose"))
    show(verdict.in_full() if arguments.verbose else verdict)
    return 0 if verdict.passed else 1
