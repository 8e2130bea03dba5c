"""Derive selection tables from a result, and write them for an MPI library.

A table has the fewest rules that stay within --max-regret of the best
algorithm, and keeps the library's default wherever that does. There is one for
each library, platform and number of ranks per node. DIR can also be a table, or
a rules file of Open MPI's, to show, look up or convert. A library's file gets
only rules that are right for every legal call, unless you promise more.
"""

import argparse
import shlex
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from simcore.errors import InputError
from sweeper.cli.assumptions import add_assumptions, assumptions
from sweeper.cli.options import add_cache, add_trust
from sweeper.cli.place import add_place, typed_place
from sweeper.cli.terminal import note
from sweeper.inputs.files import write_output
from sweeper.reporting.text.layout import wrapped
from sweeper.results.reader import result_files

if TYPE_CHECKING:
    from sweeper.libraries.export import Target
    from sweeper.libraries.table import Table
    from sweeper.results import Result
    from sweeper.selection.curves import Curves
    from sweeper.selection.refine import Timer
    from sweeper.selection.selection import Selection
    from sweeper.selection.workloads import Run

EXAMPLE = """
collsweep select outputs/default
collsweep select outputs/default --robust --format openmpi --out rules.txt
collsweep select rules.txt --lookup allreduce --ranks 24 --size 64KiB
"""
_FORMATS = ("table", "csv", "json", "openmpi", "openmpi-json", "mpich", "simgrid")
_LIBRARIES = ("openmpi", "mpich", "simgrid", "any")
_DERIVING = ("max_regret", "refine", "robust", "measured", "platform", "where", "workload")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR [--format FORMAT] [--out FILE] [options]"
    add = parser.add_argument
    add("source", type=Path, metavar="DIR", help="a result folder, or a table's file")
    add("--format", type=str.lower, choices=_FORMATS, default="table", metavar="FORMAT", help=", ".join(_FORMATS))
    add("--out", type=Path, metavar="FILE", help="write to this file")
    group = parser.add_argument_group("which table")
    add = group.add_argument
    add("--library", type=str.lower, choices=_LIBRARIES, metavar="NAME", help=", ".join(_LIBRARIES))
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
    from sweeper.libraries.export import LIBRARY_OF

    library = LIBRARY_OF.get(arguments.format, arguments.library)
    if arguments.library not in (None, library):
        raise InputError(f"--format {arguments.format} is not for --library {arguments.library}; drop one of them")
    _parse_call(arguments)
    is_table = arguments.source.suffix != ".nc" and (arguments.source.is_file() or arguments.source.is_fifo())
    (_from_file if is_table else _from_result)(arguments, library)
    return 0


def _parse_call(arguments: argparse.Namespace) -> None:
    from simcore.algorithms.registry import COLLECTIVES
    from sweeper.inputs import values
    from sweeper.inputs.errors import blamed

    for name, parse in (("ranks", values.whole), ("size", values.size)):
        if (typed := getattr(arguments, name)) is not None:
            if not arguments.lookup and arguments.format != "simgrid":
                raise InputError(f"--{name} is for one call; add --lookup COLLECTIVE or --format simgrid")
            with blamed(f"--{name}"):
                setattr(arguments, name, parse(typed))
    if arguments.lookup:
        arguments.lookup = values.choice(arguments.lookup.lower().removeprefix("mpi_"), "collective", COLLECTIVES)
        arguments.size = 0 if arguments.lookup == "barrier" else arguments.size
        if arguments.ranks is None or arguments.size is None:
            raise InputError(f"say which call, as in --lookup {arguments.lookup} --ranks 16 --size 4KiB")


def _from_file(arguments: argparse.Namespace, library: str | None) -> None:
    from sweeper.inputs.errors import blamed
    from sweeper.inputs.values import whole
    from sweeper.libraries.export import target
    from sweeper.libraries.table_file import read_table
    from sweeper.reporting.text import tables as text
    from sweeper.selection import records, usage

    for name in (name for name in _DERIVING if getattr(arguments, name)):
        raise InputError(f"--{name.replace('_', '-')} needs timings, but {arguments.source} is a table; name a result")
    table = read_table(arguments.source)
    table = replace(table, assumes=assumptions(arguments, table.assumes))
    if arguments.lookup:
        per_node = whole(arguments.ranks_per_node[-1]) if arguments.ranks_per_node else None
        return _write(arguments, text.lookup_text(table, arguments.lookup, arguments.ranks, arguments.size, per_node))
    aim = target(arguments.format, library or table.library, arguments.library_version, arguments.base)
    plain: dict[str, Callable[[Table], str]]
    plain = {
        "table": partial(text.table_text, version=aim.version),
        "csv": records.table_csv,
        "json": records.table_json,
    }
    with blamed(str(arguments.source)):
        if arguments.format in plain:
            return _write(arguments, plain[arguments.format](table))
        return _export(arguments, aim, table, list(usage.limits(table)))


def _from_result(arguments: argparse.Namespace, library: str | None) -> None:
    from sweeper.execution.timing import time_cells
    from sweeper.libraries.export import LIBRARY_OF, target
    from sweeper.libraries.policy import Policy, parse_regret
    from sweeper.reporting.text import tables as text
    from sweeper.results import open_result
    from sweeper.results.local_work import local_work_notes
    from sweeper.selection import places, records, usage

    regret = Policy().max_regret if arguments.max_regret is None else parse_regret(arguments.max_regret)
    result = open_result(arguments.source, arguments.trust_code)
    single = arguments.format in LIBRARY_OF and not arguments.lookup
    timer = partial(time_cells, cache=arguments.cache)
    runs: list[Run] = []
    if arguments.workload or not result.collectives:
        runs, curves = _traced(arguments, result, library, single)
    else:
        curves = _swept(arguments, result, library, regret > Policy().max_regret, timer)
    swept = places.libraries(curves)
    only = library or (swept[0] if len(swept) == 1 else None)
    aim = target(arguments.format, only, arguments.library_version, arguments.base)
    if single and not arguments.robust:
        places.check_one(curves)
    policy = Policy(regret, aim.version).assuming(assumptions(arguments))
    found = places.selections(
        curves, library, policy, robust=arguments.robust, timer=timer if arguments.refine else None, retimer=timer
    )
    if arguments.lookup:
        return _write(arguments, "\n".join(_lookup(arguments, selection) for selection in _some(found, arguments)))
    if runs:
        from sweeper.selection.workloads import replayed

        found = [replayed(own, runs) for own in found]
    if single:
        (own,) = _some(found, arguments)
        remarks = [text.scored(own), *usage.baselines([own.library]), *usage.notes(own)]
        return _export(arguments, aim, replace(own.table, made_for=own.made_for), remarks)
    forms = {"table": text.selections_text, "csv": records.selections_csv, "json": records.selections_json}
    _write(arguments, forms[arguments.format](found))
    for remark in local_work_notes(result) if any(own.library == "any" for own in found) else ():
        note(remark)
    if arguments.format != "table":  # The other forms have no place for it.
        for remark in (remark for own in found for remark in usage.undecided(own)):
            note(remark)
    return None


def _traced(
    arguments: argparse.Namespace, result: "Result", library: str | None, single: bool
) -> "tuple[list[Run], list[Curves]]":
    from sweeper.selection import places, workloads

    for name in (name for name in ("refine", "measured", "ranks_per_node") if getattr(arguments, name)):
        raise InputError(f"--{name.replace('_', '-')} is for a grid of cells, which a trace has not; drop it")
    if library == "any":
        raise InputError("a trace is replayed under one library; choose --library openmpi, mpich or simgrid")
    experiment = result.experiment
    names = [arguments.workload] if arguments.workload else experiment.workloads
    every = [run for name in names for run in workloads.runs_of(experiment, name)]
    runs = places.narrowed(every, typed_place(arguments))
    if single and not arguments.robust:
        places.check_one(runs)
    curves = [
        own
        for run in runs
        for name in ([library] if library else workloads.replayed_libraries(experiment, run.place["workload"]))
        for own in run.curves(experiment, name)
    ]
    if not curves and arguments.workload:
        raise InputError(f"{arguments.workload} calls no collective, so no table can change its time")
    return runs, curves


def _swept(
    arguments: argparse.Namespace, result: "Result", library: str | None, lenient: bool, timer: "Timer"
) -> "list[Curves]":
    from sweeper.inputs.errors import blamed
    from sweeper.selection import places
    from sweeper.selection.complete import completed
    from sweeper.selection.curves import curves_of

    curves = curves_of(result)
    if library and not (curves := places.curves_for(curves, library)):
        raise InputError(f'{arguments.source} has no algorithm of {library}; sweep `algorithms: ["{library}.*"]`')
    curves = places.narrowed(curves, typed_place(arguments))
    # Pruning keeps what can win one platform's simulation by the usual margin, and no more.
    curves = completed(curves, timer, pruned=bool(lenient or arguments.robust or arguments.measured))
    if arguments.measured:
        from sweeper.inputs.measurements.files import read_measured
        from sweeper.selection.measured import overridden

        cells = read_measured(arguments.measured)
        with blamed(str(arguments.measured)):
            curves = overridden(curves, cells)
    return curves


def _some(found: "list[Selection]", arguments: argparse.Namespace) -> "list[Selection]":
    if not found:
        raise InputError(f"{arguments.source} has no valid time of an algorithm that a rule can name; sweep others")
    return found


def _lookup(arguments: argparse.Namespace, selection: "Selection") -> str:
    from sweeper.reporting.text.tables import lookup_text, title

    answer = lookup_text(selection.table, arguments.lookup, arguments.ranks, arguments.size, None)
    return f"{wrapped(title(selection), hanging='  ')}\n{answer}"


def _export(arguments: argparse.Namespace, aim: "Target", table: "Table", remarks: list[str]) -> None:
    """Writes a library's file, and says how to use it: on standard error, if the file takes standard output."""
    from sweeper.libraries.openmpi.han import SUFFIX
    from sweeper.selection import usage

    name = usage.FILE_NAMES.get(arguments.format)
    export = aim.export(table, arguments.out or f'"$PWD/{name}"', arguments.ranks, arguments.size)
    _write(arguments, export.text)
    written = [arguments.out] if arguments.out else []
    han = Path(f"{arguments.out or name}{SUFFIX}")
    if export.han and arguments.out and arguments.out.is_file():
        _write(arguments, "".join(f"{line}\n" for line in export.han), han)
        written.append(han)
    stream = sys.stdout if arguments.out else sys.stderr
    remarks = [*remarks, *(f"Left out: {text}" for text in usage.explained(export.left_out))]
    if aim.base:
        remarks.append(f"It is the tree of {aim.base.path}, patched, and for that version only.")
    lines = [wrapped(remark, hanging="  ") for remark in remarks]
    if export.launch:
        saved = f"Wrote {' and '.join(map(str, written))}. Run" if written else f"Save this as {name}, and run"
        lines.append(f"{saved} with:")
        if export.han and han not in written:
            lines.append(f"  echo {' '.join(' '.join(export.han).split())} > {shlex.quote(str(han))}")
        lines.append("  " + (" \\\n    " if stream.isatty() else " ").join(export.launch))
    stream.writelines(f"{line}\n" for line in lines)


def _write(arguments: argparse.Namespace, text: str, path: Path | None = None) -> None:
    if arguments.out is None:
        return print(text, end="")
    source = arguments.source
    result = result_files(source / "timings.nc" if source.is_dir() else source)
    return write_output(path or arguments.out, text, [*result, arguments.base, arguments.measured, arguments.cache])
