"""Fit a platform to benchmark output from a real machine.

A FILE is the output of the OSU or Intel MPI benchmarks, or a CSV file of
ping-pong samples (size,seconds) or of collective times (collective,algorithm,
nodes,ranks_per_node,size,seconds). With --plan it prints the benchmarks worth
running; a FILE is then a result folder or a table whose close calls to add.
"""

import argparse
from pathlib import Path

import sweeper
from simcore.errors import InputError
from sweeper.cli.terminal import note, show
from sweeper.reporting.text.layout import wrapped

EXAMPLE = """
collsweep calibrate --plan --nodes 16 --ranks-per-node 64 > plan.sh
collsweep calibrate measured.txt --platform fat-tree --out fitted.yaml
collsweep calibrate osu_latency.txt --within-node shm.txt --out fitted.yaml
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE... [--platform BASE] --out FILE [options]\n       %(prog)s --plan [TABLE] [options]"
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE", help="measurements; they may be gzipped")
    add("--out", type=Path, metavar="FILE", help="the platform file to write")
    add("--platform", metavar="BASE", help="a preset or file with the topology (default: a switch)")
    add("--plot", type=Path, metavar="FILE", help="PNG, SVG or PDF (default: --out, ending in .png)")
    add("--plan", action="store_true", help="print a script of benchmarks to run")
    add("--library", metavar="NAME", help="for --plan: openmpi or mpich")
    add = parser.add_argument_group("how the benchmarks ran, which their output does not say").add_argument
    add("--nodes", metavar="N", help="of the collectives (--plan: 8)")
    add("--ranks-per-node", metavar="N", help="of the collectives and IMB (--plan: 16)")
    add("--algorithm", metavar="LABEL", help="of the collectives (default: openmpi.default)")
    add("--within-node", action="append", default=[], type=Path, metavar="FILE", help="benchmarks on one node")


def main(arguments: argparse.Namespace) -> int:
    shared = {name: getattr(arguments, name) for name in ("nodes", "ranks_per_node", "out")}
    fit_only = {name: getattr(arguments, name) for name in ("platform", "plot", "algorithm", "within_node")}
    if arguments.plan:
        if given := [name for name, value in fit_only.items() if value]:
            raise InputError(f"`{given[0]}=` is for a fit; leave it out with --plan")
        script = sweeper.benchmark_plan(arguments.files, library=arguments.library, **shared)
        if not arguments.out:
            print(script, end="")
        return 0
    if not (arguments.files or arguments.within_node):
        raise InputError("name files of measurements; `collsweep calibrate --plan` prints the benchmarks to run")
    if not arguments.out:
        raise InputError("say where the platform goes, with a name that ends in .yaml: --out fitted.yaml")
    fitted = sweeper.calibrate(arguments.files, **shared, **fit_only)
    for line in [*fitted.findings, f"Wrote {' and '.join(map(str, fitted.written))}."]:
        show(wrapped(line, hanging="  "))
    if fitted.doubts:
        note("Warning: the data cannot determine these, so they are assumed:")
        for doubt in fitted.doubts:
            note(f"- {doubt}")
    return 0
