"""Replay a SimGrid trace, and show where its time goes.

TRACE is a time-independent trace: one file for all ranks, or an index of files.
Under a table, read with --selector or derived with --tune, the trace also runs
under the library's default, which gives the application's gain.
"""

import argparse
import json
from pathlib import Path

import sweeper
from simcore.errors import InputError
from sweeper.cli.options import add_assumptions, add_cache, keywords
from sweeper.cli.terminal import note, show
from sweeper.libraries.registry import LIBRARIES

EXAMPLE = """
collsweep replay app.index --platform ours.xml --hostfile hosts.txt
collsweep replay app.index --ranks-per-node 8 --selector openmpi.default
collsweep replay app.index --tune openmpi --out table.json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TRACE [--platform SPEC] [options]"
    add = parser.add_argument
    add("trace", metavar="TRACE", help="the trace, or its index")
    add("--platform", default="fat-tree", metavar="SPEC", help="a preset, or a YAML or XML file (default: fat-tree)")
    placement = parser.add_mutually_exclusive_group().add_argument
    placement("--hostfile", metavar="FILE", help="the host of each rank")
    placement("--ranks-per-node", metavar="N", help="fill the hosts in order with this many ranks each")
    choice = parser.add_mutually_exclusive_group().add_argument
    choice("--selector", metavar="NAME", help="a default, an algorithm or a table's file (default: simgrid.default)")
    choice("--tune", type=str.lower, metavar="LIBRARY", help=f"derive a table for its calls: {', '.join(LIBRARIES)}")
    add("--out", type=Path, metavar="FILE", help="with --tune, write the table to this file, as JSON")
    add("--dialect", metavar="NAME", help="current, 3.20-3.28 or no-tags (default: detected)")
    add("--accuracy", type=str.lower, choices=("exact", "fast"), default="exact", help="(default: exact)")
    add("--format", type=str.lower, choices=("table", "json"), default="table", help="(default: table)")
    add_cache(parser)
    add_assumptions(parser)


def main(arguments: argparse.Namespace) -> int:
    if (out := arguments.out) and not arguments.tune:
        raise InputError(f"--out {out} is for a derived table; write it like --tune openmpi --out table.json")
    replayed = sweeper.replay(**keywords(arguments, "out", "format"))
    if out and replayed.table is not None:
        replayed.table.export(out, "json")
        note(f"Wrote {out}. `collsweep select {out} --format {arguments.tune}` converts it for the library.")
    if arguments.format == "json":
        print(json.dumps(replayed.record, indent=2))
    else:
        show(replayed)
    return 0
