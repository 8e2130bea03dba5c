"""The commands that show, compare and repeat results."""

import sys
from argparse import Namespace
from pathlib import Path

import sweeper
from sweeper.cli.options import Main, Parser, add_assumptions, add_cache, add_comparison, add_place, add_trust, keywords
from sweeper.cli.terminal import show
from sweeper.libraries.registry import LIBRARIES


def report(parser: Parser) -> Main:
    """Write a result's report, one HTML file that works offline.

    It shows the predicted gain over the library's default and the commands that
    apply it; then, for each collective, where each algorithm wins and by how much.

    example:
      collsweep report outputs/default
      collsweep report outputs/default --max-regret 10% --out ours.html
      collsweep report outputs/default --library openmpi --library-version 5.0
    """
    parser.usage = "%(prog)s DIR [--out FILE] [options]"
    add = parser.add_argument
    add("source", type=Path, metavar="DIR", help="a result folder")
    add("--out", type=Path, metavar="FILE", help="write to this file (default: DIR/report.html)")
    add("--library", type=str.lower, metavar="NAME", help=f"only for {', '.join(LIBRARIES)}, or any")
    add_cache(parser)
    add = parser.add_argument_group("how the rules are derived, as for `collsweep select`").add_argument
    add("--max-regret", metavar="PERCENT", help="the slowdown that a rule may have (default: 3%%)")
    add("--library-version", metavar="X.Y", help="use only its algorithms (default: Open MPI 4.1)")
    add_assumptions(parser)
    return lambda arguments: print(sweeper.report(**keywords(arguments)))


def plot(parser: Parser) -> Main:
    r"""Draw the report's plots as PNG, SVG or PDF files.

    Writes every plot that matches the options, and prints the files' names. The
    kinds are decision, gain, time, bandwidth, scaling and workloads.

    example:
      collsweep plot outputs/default --format pdf
      collsweep plot outputs/default --collective bcast --kind decision \
          --platform torus --out map.svg
    """
    parser.usage = "%(prog)s DIR [--format FORMAT] [--out PATH] [options]"
    add = parser.add_argument
    add("source", type=Path, metavar="DIR", help="a result folder")
    add("--format", action="append", help="png (default), svg, pdf")
    add("--out", type=Path, metavar="PATH", help="a folder (default: DIR/figures), or a file for one plot")
    group = parser.add_argument_group("which plots (each option can be repeated, but for --library)")
    add = group.add_argument
    add("--collective", action="append", type=str.lower, metavar="NAME", help="only for this collective")
    add("--kind", action="append", type=str.lower, metavar="KIND", help="only this kind")
    add("--library", type=str.lower, metavar="NAME", help=f"only for {', '.join(LIBRARIES)}, or any")
    add_place(group)
    add("--nodes", action="append", metavar="N", help="for time and bandwidth (default: the most)")
    add("--size", action="append", metavar="SIZE", help="for scaling (default: the largest)")
    return lambda arguments: print(*sweeper.save_plots(**keywords(arguments)), sep="\n")


def export(parser: Parser) -> Main:
    """Write a result's timings as tidy CSV, a line for each cell.

    For a tuning file, see `collsweep select`.

    example:
      collsweep export outputs/default --out timings.csv
      collsweep export outputs/app --workloads
    """
    add = parser.add_argument
    add("source", type=Path, metavar="DIR", help="a result folder")
    add("--out", type=Path, metavar="FILE", help="write to this file, and not to standard output")
    add("--workloads", action="store_true", help="the traces' times, and not the collectives'")
    return _export


def _export(arguments: Namespace) -> None:
    sweeper.export(arguments.source, arguments.out or sys.stdout, workloads=arguments.workloads)


def explain(parser: Parser) -> Main:
    r"""Explain the time of one call, or compare two algorithms on it.

    Counts the messages, splits the critical path, names the busiest links and gives
    the distance from the lower bound. Also draws each rank's timeline, and writes a
    trace file for Perfetto.

    example:
      collsweep explain allreduce openmpi.ring --nodes 24 --size 1MiB
      collsweep explain bcast openmpi.default 'openmpi.chain(segment=8192)' \
          --platform torus --nodes 32 --size 4MiB --where root=5
    """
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
    return _explain


def _explain(arguments: Namespace) -> None:
    call = sweeper.explain(**keywords(arguments, "out", "format"))
    show(call)
    if files := call.save(arguments.out, arguments.format):
        print("\nThe timeline, and the trace for ui.perfetto.dev:", *files, sep="\n  ")


def reproduce(parser: Parser) -> Main:
    """Simulate a result again from its file alone, and report any difference.

    Neither the cache nor the files that the experiment named are read. A result
    that holds users' algorithms needs --trust-code, because they are Python.
    The exit status is 1 if any cell differs.

    example:
      collsweep reproduce outputs/default --sample 200
      collsweep reproduce timings.nc cluster=slurm --out outputs/again
    """
    parser.usage = "%(prog)s DIR [cluster=NAME ...] [options]"
    add = parser.add_argument
    add("source", type=Path, metavar="DIR", help="a result folder, or its timings.nc")
    add("overrides", nargs="*", metavar="cluster=NAME", help="where to run, as for `run` (default: local)")
    add("--sample", metavar="N", help="only this many cells, drawn at random")
    add("--seed", default=0, metavar="N", help="of that draw (default: %(default)s)")
    add("--out", type=Path, metavar="DIR", help="keep the new result in this folder")
    add_comparison(parser)
    add_trust(parser)
    return _reproduce


def _reproduce(arguments: Namespace) -> int:
    from sweeper.cli.progress import progress  # It takes too long to import for --help.

    with progress() as watch:
        reproduction = sweeper.reproduce(**keywords(arguments), watch=watch)
    print(reproduction)
    return 0 if reproduction else 1


def diff(parser: Parser) -> Main:
    """Show where times and winners changed between two results.

    Cells are matched by their coordinates. If each result has one platform, those
    two are compared, whatever their names.

    example:
      collsweep diff outputs/before outputs/after
      collsweep diff outputs/exact outputs/fast --tolerance 5% --format json
    """
    parser.add_argument("before", type=Path, metavar="A", help="a result folder, or its timings.nc")
    parser.add_argument("after", type=Path, metavar="B", help="another")
    add_comparison(parser)
    parser.add_argument("--format", type=str.lower, choices=("text", "json"), default="text", help="json lists all")
    return _diff


def _diff(arguments: Namespace) -> None:
    difference = sweeper.diff(**keywords(arguments, "format"))
    print(difference.to_json() if arguments.format == "json" else str(difference).rstrip("\n"))
