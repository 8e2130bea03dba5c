"""Describe a platform, or show the route between two of its hosts."""

import argparse

import sweeper
from sweeper.cli.options import keywords

EXAMPLE = """
collsweep platform fat-tree
collsweep platform ours.xml --route n0 n100
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", help="a preset's name, or a platform's YAML or SimGrid XML file")
    parser.add_argument("--route", nargs=2, metavar=("FROM", "TO"), help="list the links from one host to another")


def main(arguments: argparse.Namespace) -> int:
    print(sweeper.describe_platform(**keywords(arguments)))
    return 0
