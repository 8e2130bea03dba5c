"""The commands that record and replay an application."""

import argparse
import json
import sys
from typing import Any

import sweeper
from simcore.errors import InputError
from sweeper.cli import options as shared
from sweeper.cli.options import choice, command, option
from sweeper.cli.terminal import note, show
from sweeper.inputs.wording import as_options
from sweeper.libraries.registry import LIBRARIES, WITH_FILES


@command(
    "[--out FILE] [options] -- COMMAND...",
    option("words", "COMMAND", "the whole launch line", nargs=argparse.REMAINDER, default=[]),
    option("--out", "FILE", "the profile to write (default: calls.csv)"),
    option("--library", "NAME", f"{' or '.join(WITH_FILES)}, if no mpirun or mpiexec tells it"),
    option("--scratch", "DIR", "a folder that all nodes see (default: the working folder)"),
)
def profile(words: list[str], **given: Any) -> int:
    """Record the collective calls of an unmodified MPI program.

    Runs the command with a small library preloaded, which is built with the mpicc
    beside its launcher. The program may be in C, Fortran or Python. The profile has
    each kind of call with its communicator, size, count and time. The summary goes
    to standard error, and the exit status is the command's.

    example:
      collsweep profile --out calls.csv -- mpirun -n 64 ./app
      collsweep profile --library mpich -- srun -N 4 -n 256 python3 app.py
    """
    report = sweeper.profile(words[1:] if words[:1] == ["--"] else words, **given)
    print(as_options(str(report)), file=sys.stderr)
    return report.status if report.status >= 0 else 128 - report.status


@command(
    "TRACE [--platform SPEC] [options]",
    option("trace", "TRACE", "the trace, or its index"),
    option("--platform", "SPEC", "a preset, or a YAML or XML file (default: fat-tree)"),
    option("--hostfile", "FILE", "the host of each rank"),
    option("--ranks-per-node", "N", "or fill the hosts in order with this many ranks each"),
    option("--placement", "NODES", "a Slurm node list, cyclic or random:SEED"),
    option("--selector", "NAME", "a default, an algorithm or a table's file (default: simgrid.default)"),
    option("--tune", "LIBRARY", f"or derive a table for its calls: {', '.join(LIBRARIES)}", type=str.lower),
    option("--out", "FILE", "with --tune, write the table to this file, as JSON"),
    option("--dialect", "NAME", "current, 3.20-3.28 or no-tags (default: detected)"),
    shared.ACCURACY,
    choice("--format", "table", "json"),
    shared.CACHE,
    shared.ALL_RANKS,
    shared.PROMISES,
)
def replay(format: str, out: str | None = None, **given: Any) -> None:
    """Replay a SimGrid trace, and show where its time goes.

    TRACE is a time-independent trace: one file for all ranks, or an index of files.
    Under a table, read with --selector or derived with --tune, the trace also runs
    under the library's default, which gives the application's gain. Every
    collective is taken to be on all ranks; `collsweep profile` keeps communicators.

    example:
      collsweep replay app.index --platform ours.xml --hostfile hosts.txt
      collsweep replay app.index --ranks-per-node 8 --selector openmpi.default
      collsweep replay app.index --tune openmpi --all-ranks --out table.json
    """
    if out and not given.get("tune"):
        raise InputError(f"--out {out} is for a derived table; write it like --tune openmpi --out table.json")
    replayed = sweeper.replay(**given)
    if out and replayed.table is not None:
        replayed.table.export(out, "json")
        note(f"Wrote {out}. `collsweep select {out} --format {given['tune']}` converts it for the library.")
    if format == "json":
        print(json.dumps(replayed.record, indent=2))
    else:
        show(replayed)
