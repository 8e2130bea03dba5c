"""List the algorithms, with their parameters and restrictions.

With no FILTER, also lists the packaged platforms, experiments and clusters.
"""

import argparse

import sweeper

EXAMPLE = """
collsweep list
collsweep list allreduce 'openmpi.*'
collsweep list ring
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("filters", nargs="*", metavar="FILTER", help="a collective, a family, a name or a pattern")


def main(arguments: argparse.Namespace) -> int:
    print(sweeper.list_algorithms(*arguments.filters))
    return 0
