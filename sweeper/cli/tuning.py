"""The commands that lead from measurements or timings to a tuning file."""

import json
import sys
from argparse import Namespace
from pathlib import Path

import sweeper
from simcore.errors import InputError
from sweeper.cli.options import Main, Parser, add_assumptions, add_cache, add_place, add_trust, keywords
from sweeper.cli.terminal import note, show
from sweeper.inputs.files import write_output
from sweeper.inputs.wording import as_options
from sweeper.libraries.registry import ANY, FORMATS, LIBRARIES, WITH_FILES
from sweeper.reporting.text.layout import paragraphs


def select(parser: Parser) -> Main:
    """Derive selection tables from a result, and write them for an MPI library.

    A table has the fewest rules that stay within --max-regret of the best
    algorithm, and keeps the library's default wherever that does. There is one for
    each library, platform and number of ranks per node. DIR can also be a table, or
    a rules file of Open MPI's, to show, look up or convert. A library's file gets
    only rules that are right for every legal call, unless you promise more.

    example:
      collsweep select outputs/default
      collsweep select outputs/default --robust --format openmpi --out rules.txt
      collsweep select rules.txt --lookup allreduce --ranks 24 --size 64KiB
    """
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
    return _select


def _select(arguments: Namespace) -> None:
    table = sweeper.select(**keywords(arguments, "out", "lookup", "ranks", "size"))
    if arguments.lookup:
        per_node = arguments.ranks_per_node[-1] if arguments.ranks_per_node and table.read else None
        text = table.describe_call(arguments.lookup, arguments.ranks, arguments.size, per_node)
        if arguments.out:
            write_output(arguments.out, text, table.inputs)
        else:
            show(text)
        return
    export = table.export(arguments.out, arguments.format, ranks=arguments.ranks, size=arguments.size)
    if not arguments.out:
        print(export.text, end="", flush=True)
    stream = sys.stdout if arguments.out and arguments.format in FORMATS else sys.stderr
    if instructions := export.instructions(" \\\n    " if stream.isatty() else " "):
        print(as_options(instructions), file=stream)


def verify(parser: Parser) -> Main:
    """Confirm that the installed MPI library loads a tuning file and obeys it.

    Builds a small program with the library's mpicc, and runs it on this host just
    below and at each of the file's thresholds. Rules for more ranks than --ranks
    are tested on fewer, in copies of the file. Each rule also gets the unusual
    legal calls that the file's header does not rule out. The exit status is 0 only
    if every call ran what the file says and gave the right result.

    example:
      collsweep select outputs/default --robust --format openmpi --out rules.txt
      collsweep verify rules.txt
    """
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="Open MPI's rules, or MPICH's tree")
    add("--ranks", default="8", metavar="N", help="the ranks to start (default: %(default)s)")
    add("--max-buffer", default="16MiB", metavar="SIZE", help="skip calls that need more a rank (default: %(default)s)")
    add("--verbose", action="store_true", help="list every call")
    add_assumptions(parser)
    return _verify


def _verify(arguments: Namespace) -> int:
    verdict = sweeper.verify(**keywords(arguments, "verbose"))
    show(verdict.in_full() if arguments.verbose else verdict)
    return 0 if verdict.passed else 1


def calibrate(parser: Parser) -> Main:
    """Fit a platform to benchmark output from a real machine.

    A FILE is the output of the OSU or Intel MPI benchmarks, or a CSV file of
    ping-pong samples (size,seconds) or of collective times (collective,algorithm,
    nodes,ranks_per_node,size,seconds). With --plan it prints the benchmarks worth
    running; a FILE is then a result folder or a table whose close calls to add.

    example:
      collsweep calibrate --plan --nodes 16 --ranks-per-node 64 > plan.sh
      collsweep calibrate measured.txt --platform fat-tree --out fitted.yaml
      collsweep calibrate osu_latency.txt --within-node shm.txt --out fitted.yaml
    """
    parser.usage = "%(prog)s FILE... [--platform BASE] --out FILE [options]\n       %(prog)s --plan [TABLE] [options]"
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE", help="measurements; they may be gzipped")
    add("--out", type=Path, metavar="FILE", help="the platform file to write")
    add("--platform", metavar="BASE", help="a preset or file with the topology (default: a switch)")
    add("--plot", type=Path, metavar="FILE", help="PNG, SVG or PDF (default: --out, ending in .png)")
    add("--plan", action="store_true", help="print a script of benchmarks to run")
    add("--library", metavar="NAME", help=f"for --plan: {' or '.join(WITH_FILES)}")
    add = parser.add_argument_group("how the benchmarks ran, which their output does not say").add_argument
    add("--nodes", metavar="N", help="of the collectives (--plan: 8)")
    add("--ranks-per-node", metavar="N", help="of the collectives and IMB (--plan: 16)")
    add("--algorithm", metavar="LABEL", help="of the collectives (default: openmpi.default)")
    add("--within-node", action="append", default=[], type=Path, metavar="FILE", help="benchmarks on one node")
    return _calibrate


def _calibrate(arguments: Namespace) -> None:
    shared = {name: getattr(arguments, name) for name in ("nodes", "ranks_per_node", "out")}
    fit_only = {name: getattr(arguments, name) for name in ("platform", "plot", "algorithm", "within_node")}
    if arguments.plan:
        if given := [name for name, value in fit_only.items() if value]:
            raise InputError(f"`{given[0]}=` is for a fit; leave it out with --plan")
        script = sweeper.benchmark_plan(arguments.files, library=arguments.library, **shared)
        if not arguments.out:
            print(script, end="")
        return
    if not (arguments.files or arguments.within_node):
        raise InputError("name files of measurements; `collsweep calibrate --plan` prints the benchmarks to run")
    if not arguments.out:
        raise InputError("say where the platform goes, with a name that ends in .yaml: --out fitted.yaml")
    fitted = sweeper.calibrate(arguments.files, **shared, **fit_only)
    show(paragraphs([*fitted.findings, f"Wrote {' and '.join(map(str, fitted.written))}."]))
    if fitted.doubts:
        note("Warning: the data cannot determine these, so they are assumed:")
        for doubt in fitted.doubts:
            note(f"- {doubt}")


def replay(parser: Parser) -> Main:
    """Replay a SimGrid trace, and show where its time goes.

    TRACE is a time-independent trace: one file for all ranks, or an index of files.
    Under a table, read with --selector or derived with --tune, the trace also runs
    under the library's default, which gives the application's gain.

    example:
      collsweep replay app.index --platform ours.xml --hostfile hosts.txt
      collsweep replay app.index --ranks-per-node 8 --selector openmpi.default
      collsweep replay app.index --tune openmpi --out table.json
    """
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
    return _replay


def _replay(arguments: Namespace) -> None:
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
