"""Draw the report's plots as PNG, SVG or PDF files.

Writes every plot that matches the options, and prints the files' names. The
kinds are decision, gain, time, bandwidth, scaling and workloads.
"""

import argparse
from pathlib import Path

import sweeper
from sweeper.cli.options import add_place, keywords

EXAMPLE = """
collsweep plot outputs/default --format pdf
collsweep plot outputs/default --collective bcast --kind decision \\
    --platform torus --out map.svg
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR [--format FORMAT] [--out PATH] [options]"
    add = parser.add_argument
    add("source", type=Path, metavar="DIR", help="a result folder")
    add("--format", action="append", help="png (default), svg, pdf")
    add("--out", type=Path, metavar="PATH", help="a folder (default: DIR/figures), or a file for one plot")
    group = parser.add_argument_group("which plots (each option can be repeated, but for --library)")
    add = group.add_argument
    add("--collective", action="append", type=str.lower, metavar="NAME", help="only for this collective")
    add("--kind", action="append", type=str.lower, metavar="KIND", help="only this kind")
    add("--library", type=str.lower, metavar="NAME", help="only for openmpi, mpich, simgrid, or any")
    add_place(group)
    add("--nodes", action="append", metavar="N", help="for time and bandwidth (default: the most)")
    add("--size", action="append", metavar="SIZE", help="for scaling (default: the largest)")


def main(arguments: argparse.Namespace) -> int:
    print(*sweeper.save_plots(**keywords(arguments)), sep="\n")
    return 0
