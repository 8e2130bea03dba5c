"""Explain the time of one call, or compare two algorithms on it.

Counts the messages, splits the critical path, names the busiest links and gives
the distance from the lower bound. Also draws each rank's timeline, and writes a
trace file for Perfetto.
"""

import argparse
from pathlib import Path

import sweeper
from sweeper.cli.options import add_trust, keywords
from sweeper.cli.terminal import show

EXAMPLE = """
collsweep explain allreduce openmpi.ring --nodes 24 --size 1MiB
collsweep explain bcast openmpi.default 'openmpi.chain(segment=8192)' \\
    --platform torus --nodes 32 --size 4MiB --where root=5
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s COLLECTIVE ALGORITHM [OTHER] --nodes N --size SIZE ..."
    add = parser.add_argument
    add("collective", metavar="COLLECTIVE", help="such as allreduce")
    add("algorithm", metavar="ALGORITHM", help="a name of `collsweep list`, or a table's file")
    add("other", nargs="?", metavar="OTHER", help="a second one, to compare")
    add("--nodes", required=True, metavar="N", help="the number of nodes")
    add("--size", metavar="SIZE", help="one block, or the buffer of bcast and reduce")
    add("--ranks-per-node", metavar="N", help="(default: 1)")
    add("--platform", metavar="NAME", help="a preset or a file (default: fat-tree)")
    add("--where", action="append", metavar="KEY=VALUE", help="another setting, such as placement=cyclic")
    add("--result", type=Path, metavar="DIR", help="take platforms, algorithms and settings from a result")
    add("--accuracy", default="exact", type=str.lower, choices=("exact", "fast"), help="(default: exact)")
    add("--out", type=Path, metavar="DIR", help="the folder for the files (default: outputs/explain)")
    add("--format", default="png", type=str.lower, choices=("png", "svg", "pdf"), help="of the timeline (default: png)")
    add_trust(parser)


def main(arguments: argparse.Namespace) -> int:
    call = sweeper.explain(**keywords(arguments, "out", "format"))
    show(call)
    if files := call.save(arguments.out, arguments.format):
        print("\nThe timeline, and the trace for ui.perfetto.dev:", *files, sep="\n  ")
    return 0
