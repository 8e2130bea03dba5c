"""The commands that show, compare and repeat results."""

import sys
from typing import Any

import sweeper
from sweeper.cli import options as shared
from sweeper.cli.options import choice, command, flag, group, option, repeated
from sweeper.cli.terminal import show


@command(
    "DIR [--out FILE] [options]",
    shared.RESULT,
    option("--out", "FILE", "write to this file (default: DIR/report.html)"),
    option("--profile", "FILE", "compare the designs for this profile too"),
    shared.LIBRARY,
    shared.CACHE,
    group(
        "how the rules are derived, as for `collsweep select`",
        shared.MAX_REGRET,
        shared.MIN_GAIN,
        shared.NO_AUDIT,
        shared.LIBRARY_VERSION,
        shared.ALL_RANKS,
    ),
    shared.PROMISES,
)
def report(**given: Any) -> None:
    """Write a result's report, one HTML file that works offline.

    It shows the table that `select` would export, its predicted gain over a plain
    run and the commands that apply it; then where each algorithm wins.

    example:
      collsweep report outputs/default
      collsweep report outputs/default --max-regret 10% --out ours.html
      collsweep report outputs/default --library openmpi --library-version 5.0
    """
    print(sweeper.report(**given))


@command(
    "DIR [--workload NAME | --profile FILE] [options]",
    shared.RESULT,
    option("--workload", "NAME", "only for this workload of the result"),
    option("--profile", "FILE", "only for the calls of this profile"),
    shared.LIBRARY,
    repeated("--where", "KEY=VALUE", "only for this platform, or this value of a setting"),
    choice("--format", "table", "csv"),
    shared.CACHE,
    group(
        "how each design's table is derived, as for `collsweep select`",
        shared.MIN_GAIN,
        flag("--audit", "audit it too, which takes several times as long"),
        shared.LIBRARY_VERSION,
        shared.ALL_RANKS,
    ),
    shared.PROMISES,
)
def compare(format: str, **given: Any) -> None:
    """Rank a result's platforms and settings, each under its own best table.

    There is a ranking for each workload and one for the swept calls. Each also has
    the times of a plain run, and shows how it moves with each swept setting.

    example:
      collsweep run platforms=fat-tree,torus settings.latency=150ns,600ns
      collsweep compare outputs/default
      collsweep compare outputs/default --profile calls.csv --format csv
    """
    comparison = sweeper.compare(**given)
    if format == "csv":
        print(comparison.to_csv(), end="")
    else:
        show(comparison)


@command(
    "DIR [--format FORMAT] [--out PATH] [options]",
    shared.RESULT,
    repeated("--format", None, "png (default), svg, pdf"),
    option("--out", "PATH", "a folder (default: DIR/figures), or a file for one plot"),
    shared.LIBRARY,
    option("--x", "DIMENSION", "draw the time along any swept dimension"),
    option("--lines", "DIMENSION", "with a line for each value of this one"),
    group(
        "which plots (each option can be repeated)",
        repeated("--collective", "NAME", "only for this collective"),
        repeated("--kind", "KIND", "only this kind"),
        *shared.PLACE,
        repeated("--nodes", "N", "for time and bandwidth (default: the most)"),
        repeated("--size", "SIZE", "for scaling (default: the largest)"),
    ),
)
def plot(**given: Any) -> None:
    r"""Draw the report's plots as PNG, SVG or PDF files.

    Writes every plot that matches the options, and prints the files' names. The
    kinds are decision, gain, time, bandwidth, scaling and workloads. With --x or
    --lines, it draws the time over those dimensions instead.

    example:
      collsweep plot outputs/default --format pdf
      collsweep plot outputs/default --collective bcast --kind decision \
          --platform torus --out map.svg
      collsweep plot outputs/default --x nodes --lines platform --size 1MiB
    """
    print(*sweeper.save_plots(**given), sep="\n")


@command(
    None,
    shared.RESULT,
    option("--out", "FILE", "write to this file, and not to standard output"),
    flag("--workloads", "the workloads' times, and not the collectives'"),
)
def export(out: str | None = None, **given: Any) -> None:
    """Write a result's timings as tidy CSV, a line for each cell.

    For a tuning file, see `collsweep select`.

    example:
      collsweep export outputs/default --out timings.csv
      collsweep export outputs/app --workloads
    """
    sweeper.export(out=out or sys.stdout, **given)


@command(
    "COLLECTIVE ALGORITHM [OTHER] --nodes N --size SIZE ...",
    option("collective", "COLLECTIVE", "such as allreduce"),
    option("algorithm", "ALGORITHM", "a name of `collsweep list`, or a table's file"),
    option("other", "OTHER", "a second one, to compare", nargs="?"),
    option("--nodes", "N", "the number of nodes", required=True),
    option("--size", "SIZE", "one block, or the buffer of bcast and reduce"),
    option("--ranks-per-node", "N", "(default: 1)"),
    option("--platform", "NAME", "a preset or a file (default: fat-tree)"),
    repeated("--where", "KEY=VALUE", "another setting, such as placement=cyclic"),
    option("--result", "DIR", "take platforms, algorithms and settings from a result"),
    shared.ACCURACY,
    option("--out", "DIR", "the folder for the files (default: outputs/explain)"),
    choice("--format", "png", "svg", "pdf"),
    shared.TRUST_CODE,
)
def explain(format: str, out: str | None = None, **given: Any) -> None:
    r"""Explain the time of one call, or compare two algorithms on it.

    Counts the messages, splits the critical path, names the busiest links and gives
    the distance from the lower bound. Also draws each rank's timeline, and writes a
    trace file for Perfetto.

    example:
      collsweep explain allreduce openmpi.ring --nodes 24 --size 1MiB
      collsweep explain bcast openmpi.default 'openmpi.chain(segment=8192)' \
          --platform torus --nodes 32 --size 4MiB --where root=5
    """
    show(call := sweeper.explain(**given))
    if files := call.save(out, format):
        print("\nThe timeline, and the trace for ui.perfetto.dev:", *files, sep="\n  ")


@command(
    "DIR [cluster=NAME ...] [options]",
    shared.RESULT,
    option("overrides", "cluster=NAME", "where to run, as for `run` (default: local)", nargs="*"),
    option("--sample", "N", "only this many cells, drawn at random"),
    option("--seed", "N", "of that draw (default: 0)"),
    option("--out", "DIR", "keep the new result in this folder"),
    shared.TOLERANCE,
    shared.LIMIT,
    shared.TRUST_CODE,
)
def reproduce(**given: Any) -> int:
    """Simulate a result again from its file alone, and report any difference.

    Neither the cache nor the files that the experiment named are read. A result
    that holds users' algorithms needs --trust-code, because they are Python.
    The exit status is 1 if any cell differs.

    example:
      collsweep reproduce outputs/default --sample 200
      collsweep reproduce timings.nc cluster=slurm --out outputs/again
    """
    from sweeper.cli.progress import progress  # It takes too long to import for --help.

    with progress() as watch:
        reproduction = sweeper.reproduce(**given, watch=watch)
    print(reproduction)
    return 0 if reproduction else 1


@command(
    None,
    option("before", "A", "a result folder, its timings.nc, or a profile"),
    option("after", "B", "another"),
    shared.TOLERANCE,
    shared.LIMIT,
    option("--format", None, "json lists all", choices=("text", "json"), type=str.lower),
)
def diff(format: str = "text", **given: Any) -> None:
    """Show where times and winners changed between two results, or two profiles.

    Cells are matched by their coordinates. If each result has one platform, those
    two are compared, whatever their names. Two profiles give an application's real
    gain, call by call and for the whole run.

    example:
      collsweep diff outputs/before outputs/after
      collsweep diff plain.csv tuned.csv
      collsweep diff outputs/exact outputs/fast --tolerance 5% --format json
    """
    difference = sweeper.diff(**given)
    print(difference.to_json() if format == "json" else str(difference).rstrip("\n"))
