"""The commands that lead from measurements or timings to a tuning file."""

import sys
from pathlib import Path
from typing import Any

import sweeper
from simcore.errors import InputError
from sweeper.cli import options as shared
from sweeper.cli.options import command, flag, group, option, repeated
from sweeper.cli.terminal import note, show
from sweeper.inputs.wording import as_options
from sweeper.libraries.registry import FORMATS, SITE, WITH_FILES
from sweeper.reporting.text.layout import paragraphs

_PLAN_ONLY = ("minutes", "library", "measured", "library_version", "commutative", "uniform_types")


@command(
    "DIR [--format FORMAT] [--out FILE] [options]",
    option("source", "DIR", "a result folder, or a table's file"),
    option("--format", None, ", ".join(["table", "csv", "json", *FORMATS, SITE]), default="table", type=str.lower),
    option("--out", "FILE", "write to this file", type=Path),
    group(
        "which table",
        shared.LIBRARY,
        *shared.PLACE,
        option("--workload", "NAME", "for the calls of this workload of the result"),
        option("--profile", "FILE", "for the calls of this profile"),
        shared.ALL_RANKS,
        flag("--robust", "one table for all of them, with the least worst regret"),
    ),
    group(
        "how it is derived",
        shared.MAX_REGRET,
        shared.MIN_GAIN,
        shared.NO_AUDIT,
        flag("--refine", "simulate between sizes to find each crossover"),
        repeated("--measured", "FILE", "timings that override the simulated ones"),
        shared.LIBRARY_VERSION,
        option("--base", "FILE", "MPICH's library or tree (default: from mpichversion)"),
    ),
    shared.PROMISES,
    group(
        "one call",
        option("--lookup", "COLLECTIVE", "say which rule fires for --ranks and --size"),
        option("--ranks", "N", "for --lookup and --format simgrid"),
        option("--size", "SIZE", "the same; one block, or the buffer of bcast and reduce"),
    ),
    shared.CACHE,
    shared.TRUST_CODE,
)
def select(format: str, **given: Any) -> None:
    """Derive selection tables from a result, and write them for an MPI library.

    A table has the fewest rules that stay within --max-regret of the best
    algorithm, wherever that gains --min-gain over a plain run. An audit then keeps
    each rule to the calls on which it is no slower. There is a table for each
    library, platform and number of ranks per node. DIR can also be a table, or a
    rules file of Open MPI's, to show, look up or convert. A library's file gets
    only rules that are right for every legal call, unless you promise more.

    example:
      collsweep select outputs/default
      collsweep select outputs/default --robust --format openmpi --out rules.txt
      collsweep select outputs/default --platform torus --profile calls.csv
      collsweep select rules.txt --lookup allreduce --ranks 24 --size 64KiB
    """
    out, lookup, ranks, size = (given.pop(name, None) for name in ("out", "lookup", "ranks", "size"))
    table = sweeper.select(format=format, **given)
    if lookup:
        per_node = given.get("ranks_per_node", [None])[-1] if table.read else None
        text = table.describe_call(lookup, ranks, size, per_node, out)
        if not out:
            show(text)
        return
    export = table.export(out, format, ranks=ranks, size=size)
    if not out:
        print(export.text, end="", flush=True)
    stream = sys.stdout if out and format in FORMATS else sys.stderr
    if instructions := export.instructions(" \\\n    " if stream.isatty() else " "):
        print(as_options(instructions), file=stream)


@command(
    "FILE [options]\n       %(prog)s FILE --time [--launcher='WORDS'] [options]",
    option("file", "FILE", "Open MPI's rules, or MPICH's tree"),
    option("--ranks", "N", "the ranks to start on this host (default: 8)"),
    option("--max-buffer", "SIZE", "skip calls that need more a rank (default: 16MiB)"),
    flag("--verbose", "list every call"),
    shared.PROMISES,
    group(
        "in your allocation",
        flag("--time", "time the ruled calls with the files and without"),
        option("--nodes", "N", "(default: all that the launcher finds)"),
        option("--ranks-per-node", "N", "(default: as in the file's header)"),
        option("--launcher", "WORDS", "options for mpiexec, or a whole command such as srun"),
        option("--max-time", "SECONDS", "for all launches (default: 600)"),
    ),
)
def verify(verbose: bool = False, **given: Any) -> int:
    """Confirm that the installed MPI library loads a tuning file and obeys it.

    Builds a small program with the library's mpicc, and runs it on faked nodes of
    this host, just below and at each of the file's thresholds. Rules for more ranks
    than --ranks are tested on fewer, in copies of the files. The exit status is 0
    only if ruled calls ran what the file says, unusual legal calls gave the right
    result, and calls without a rule sent what they send in a plain run.

    With --time it measures the gain on real nodes instead. The exit status is 1 if
    a call is slower under the files beyond the spread of its launches.

    example:
      collsweep select outputs/default --robust --format openmpi --out rules.txt
      collsweep verify rules.txt
      collsweep verify rules.txt --time --launcher="--hostfile hosts.txt"
    """
    verdict = sweeper.verify(**given)
    show(verdict.text(verbose))
    return 0 if verdict.passed else 1


@command(
    "FILE... [--platform BASE] --out FILE [options]\n       %(prog)s --plan [TABLE] [options]",
    option("files", "FILE", "measurements; they may be gzipped", nargs="*", default=[]),
    option("--out", "FILE", "the platform file to write"),
    option("--platform", "BASE", "a preset or file with the topology (default: a switch)"),
    option("--plot", "FILE", "PNG, SVG or PDF (default: --out, ending in .png)"),
    flag("--force", "write the platform even if the fit is too poor to tune from"),
    group(
        "how the benchmarks ran, which their output does not say",
        option("--nodes", "N", "of the collectives (--plan: 8)"),
        option("--ranks-per-node", "N", "of the collectives and IMB (--plan: 16)"),
        option("--algorithm", "LABEL", "of the collectives (default: openmpi.default)"),
        repeated("--within-node", "FILE", "benchmarks on one node"),
        flag("--means", "a CSV file's times are means over the ranks"),
    ),
    group(
        "which benchmarks to run",
        flag("--plan", "print a script and SLURM job of them"),
        option("--minutes", "N", "its budget (default: 10)"),
        option("--library", "NAME", " or ".join(WITH_FILES)),
        repeated("--measured", "FILE", "the output of earlier rounds"),
        shared.LIBRARY_VERSION,
    ),
    shared.PROMISES,
)
def calibrate(files: list[str], plan: bool = False, **given: Any) -> None:
    """Fit a platform to benchmark output from a real machine.

    A FILE is the output of the OSU or Intel MPI benchmarks, or a CSV file of
    ping-pong samples (size,seconds) or of collective times (collective,algorithm,
    nodes,ranks_per_node,size,seconds). With --plan it prints the benchmarks worth
    running. A FILE is then a result folder or a table, for a second round on the
    calls at which its table may lose most.

    example:
      collsweep calibrate --plan --nodes 16 --ranks-per-node 64 > plan.sh
      collsweep calibrate measured.txt --platform fat-tree --out fitted.yaml
      collsweep calibrate --plan outputs/ours --measured measured.txt > second.sh
      collsweep calibrate osu_latency.txt --within-node shm.txt --out fitted.yaml
    """
    if plan:
        if fit_only := [name for name in given if name not in (*_PLAN_ONLY, "nodes", "ranks_per_node", "out")]:
            raise InputError(f"`{fit_only[0]}=` is for a fit; leave it out with --plan")
        script = sweeper.benchmark_plan(files, **given)
        print("" if "out" in given else script, end="")
        return
    given.pop("library", None)  # The measurements' labels name it.
    if plan_only := [name for name in given if name in _PLAN_ONLY]:
        raise InputError(f"`{plan_only[0]}=` is for --plan; leave it out of a fit")
    if not (files or "within_node" in given):
        raise InputError("name files of measurements; `collsweep calibrate --plan` prints the benchmarks to run")
    if "out" not in given:
        raise InputError("say where the platform goes, with a name that ends in .yaml: --out fitted.yaml")
    fitted = sweeper.calibrate(files, **given)
    show(paragraphs([*fitted.findings, f"Wrote {' and '.join(map(str, fitted.written))}."]))
    if fitted.doubts:
        note("Warning: the data cannot determine these, so they are assumed:")
        for doubt in fitted.doubts:
            note(f"- {doubt}")
