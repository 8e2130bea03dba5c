"""Derive selection tables from a result, and write them for an MPI library.

A table has the fewest rules that stay within --max-regret of the best
algorithm, and keeps the library's default wherever that does. There is one for
each library, platform and number of ranks per node. DIR can also be a table, or
a rules file of Open MPI's, to show, look up or convert. A library's file gets
only rules that are right for every legal call, unless you promise more.
"""

import argparse
import sys
from pathlib import Path

import sweeper
from sweeper.cli.options import add_assumptions, add_cache, add_place, add_trust, keywords
from sweeper.cli.terminal import show
from sweeper.inputs.files import write_output
from sweeper.inputs.wording import as_options
from sweeper.libraries.registry import ANY, FORMATS, LIBRARIES

EXAMPLE = """
collsweep select outputs/default
collsweep select outputs/default --robust --format openmpi --out rules.txt
collsweep select rules.txt --lookup allreduce --ranks 24 --size 64KiB
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR [--format FORMAT] [--out FILE] [options]"
    add = parser.add_argument
    add("source", type=Path, metavar="DIR", help="a result folder, or a table's file")
    add("--format", type=str.lower, default="table", help=", ".join(["table", "csv", "json", *FORMATS]))
    add("--out", type=Path, metavar="FILE", help="write to this file")
    group = parser.add_argument_group("which table")
    add = group.add_argument
    add("--library", metavar="NAME", help=", ".join([*LIBRARIES, ANY]))
    add_place(group)
    add("--workload", metavar="NAME", help="for just the calls that this trace makes")
    add("--robust", action="store_true", help="one table for all of them, with the least worst regret")
    add = parser.add_argument_group("how it is derived").add_argument
    add("--max-regret", metavar="PERCENT", help="the slowdown that a rule may have (default: 3%%)")
    add("--refine", action="store_true", help="simulate between sizes to find each crossover")
    add("--measured", type=Path, metavar="FILE", help="timings that override the simulated ones")
    add("--library-version", metavar="X.Y", help="use only its algorithms (default: Open MPI 4.1)")
    add("--base", type=Path, metavar="FILE", help="MPICH's library or tree (default: from mpichversion)")
    add_assumptions(parser)
    add = parser.add_argument_group("one call").add_argument
    add("--lookup", metavar="COLLECTIVE", help="say which rule fires for --ranks and --size")
    add("--ranks", metavar="N", help="for --lookup and --format simgrid")
    add("--size", metavar="SIZE", help="the same; one block, or the buffer of bcast and reduce")
    add_cache(parser)
    add_trust(parser)


def main(arguments: argparse.Namespace) -> int:
    table = sweeper.select(**keywords(arguments, "out", "lookup", "ranks", "size"))
    if arguments.lookup:
        per_node = arguments.ranks_per_node[-1] if arguments.ranks_per_node and table.read else None
        text = table.describe_call(arguments.lookup, arguments.ranks, arguments.size, per_node)
        if arguments.out:
            write_output(arguments.out, text, table.inputs)
        else:
            show(text)
        return 0
    export = table.export(arguments.out, arguments.format, ranks=arguments.ranks, size=arguments.size)
    if not arguments.out:
        print(export.text, end="", flush=True)
    stream = sys.stdout if arguments.out and arguments.format in FORMATS else sys.stderr
    if instructions := export.instructions(" \\\n    " if stream.isatty() else " "):
        print(as_options(instructions), file=stream)
    return 0
