"""Selection tables."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from simcore.errors import InputError
from sweeper.execution.runner import DaskClient
from sweeper.execution.timing import replays_of, time_cells
from sweeper.inputs import values
from sweeper.inputs.errors import blamed, encodable_names
from sweeper.inputs.files import DEFAULT_CACHE
from sweeper.inputs.measurements.files import read_measured
from sweeper.libraries.assumptions import Version, assumed
from sweeper.libraries.policy import MAX_REGRET, Policy, parse_version
from sweeper.libraries.registry import ANY, FALLBACK, FORMATS, LIBRARIES, libraries_of
from sweeper.libraries.table_file import read_table
from sweeper.reporting.selection_table import PLAIN_FORMATS, SelectionTable
from sweeper.results.reader import Result, ResultSource, read_result
from sweeper.results.slices import Wanted, wanted_of
from sweeper.selection import tables
from sweeper.selection.curves import Curves, Timer, completed, curves_of
from sweeper.selection.local_work import local_work_notes
from sweeper.selection.measured import overridden
from sweeper.selection.traces import Application, with_replays

log = logging.getLogger(__name__)


@encodable_names()
def select(
    source: ResultSource,
    *,
    library: str | None = None,
    platform: str | Iterable[str] | None = None,
    ranks_per_node: int | Iterable[int] | None = None,
    where: Mapping[str, Any] | Iterable[str] | None = None,
    workload: str | None = None,
    robust: bool = False,
    max_regret: float | str | None = None,
    refine: bool = False,
    measured: str | Path | None = None,
    library_version: str | None = None,
    base: str | Path | None = None,
    commutative: bool | None = None,
    uniform_types: bool = False,
    format: str | None = None,
    out: str | Path | None = None,
    cache: str | Path | None = DEFAULT_CACHE,
    client: "DaskClient | None" = None,
    trust_code: bool = False,
) -> SelectionTable:
    """Derives a selection table for each library and place of a result, or reads the table in a file.

    Args:
        source: A result or its folder; or a table's file, or a rules file of Open MPI's.
        library: "openmpi", "mpich", "simgrid", or "any" to let all swept algorithms compete.
        platform, ranks_per_node: Only the tables for this value, or for these values.
        where: The same for other swept settings, such as `{"placement": "cyclic"}`.
        workload: Derives the table for just the calls of this trace.
        robust: One table for all places, with the least worst regret.
        max_regret: The slowdown against the best algorithm that a rule may have; "3%" by default.
        refine: Simulates between the swept sizes, to find each crossover.
        measured: A file of measured times, which take the place of simulated ones.
        library_version: Uses only this release's algorithms. The default is the oldest, or that of `base`.
        base: MPICH's library or selection tree. An export defaults to that of the installed MPICH.
        commutative, uniform_types: Your promises about the program's calls. `commutative=False` overrides a file's.
        format, out: The table is for this format's library and release, and is exported to `out`.
        cache, client: The cache file, or None, and a Dask client, for any further cells that have to be simulated.
        trust_code: Lets `refine` run the Python algorithms that the result holds.

    Example:
        >>> sweeper.select(tree, library="openmpi", platform="torus").export("rules.txt")
    """
    format = format and values.choice(format, "format", (*PLAIN_FORMATS, *FORMATS))
    library = library and values.choice(library, "library", (*LIBRARIES, ANY))
    if format in FORMATS and (library := library or FORMATS[format].name) != FORMATS[format].name:
        raise InputError(f"`format={format!r}` is not for `library={library!r}`; drop one of them")
    base, measured = (values.path(file) if file else None for file in (base, measured))
    inputs = [base, measured, Path(cache or "")]
    if isinstance(source, str | Path) and _is_table(path := values.path(source)):
        _refuse(
            f"needs timings, but {path} is a table; name a result",
            **{"max_regret": max_regret, "refine": refine, "robust": robust, "measured": measured},
            **{"platform": platform, "where": where, "workload": workload},
        )
        table = read_table(path)
        table = replace(table, assumes=assumed(commutative, uniform_types, table.assumes))
        typed, _ = _versions(library or table.library, library_version, None, base)
        found = SelectionTable(path, read=table, version=typed, base=base, inputs=[*inputs, path])
    else:
        regret = MAX_REGRET if max_regret is None else values.keyword("max_regret", max_regret, values.share)
        result, timer = read_result(source, trust_code), partial(time_cells, cache=cache, client=client)
        wanted = wanted_of(where, platform=platform, ranks_per_node=ranks_per_node)
        one_file, applications = format in FORMATS and not robust, []
        if workload or not result.collectives:
            _refuse(
                "is for a grid of cells, which a trace has not; drop it",
                refine=refine,
                measured=measured,
                ranks_per_node=ranks_per_node,
            )
            applications = _applications(result, workload, wanted, one_file)
            curves = _traced(result, applications, library, timer)
            if workload and not curves:
                raise InputError(f"{workload} calls no collective, so no table can change its time")
        else:
            # Pruning keeps what can win one platform's simulation by the usual margin, and no more.
            with_pruned = bool(regret > MAX_REGRET or robust or measured)
            curves = completed(_swept(result, library, wanted, one_file), timer, with_pruned)
            curves = _with_measured(curves, measured) if measured else curves
        swept = tables.swept_libraries(curves)
        typed, version = _versions(library or (swept[0] if len(swept) == 1 else None), library_version, format, base)
        policy = Policy(regret, version, assumed(commutative, uniform_types))
        derived = tables.selections(curves, library, policy, timer, robust=robust, refine=refine)
        derived = [with_replays(selection, applications, timer) for selection in derived] if applications else derived
        for note in local_work_notes(result, timer) if any(one.library == ANY for one in derived) else ():
            log.warning("%s", note)
        typed = version if format in FORMATS and not FORMATS[format].patches_a_base else typed
        found = SelectionTable(result.folder, derived, version=typed, base=base, inputs=[*inputs, *result.files])
    if out is not None:
        found.export(out, format)
    return found


def _is_table(path: Path) -> bool:
    return path.suffix != ".nc" and (path.is_file() or path.is_fifo())


def _refuse(why: str, **keywords: object) -> None:
    for name in (name for name, value in keywords.items() if value):
        raise InputError(f"`{name}=` {why}")


def _versions(
    library: str | None, typed: Any, format: str | None, base: Path | None
) -> tuple[Version | None, Version | None]:
    """The one that the user gave, and the one that the table is for, which a format or a base can decide."""
    version, known = parse_version(typed, library), LIBRARIES.get(library or "")
    if base and not (known and known.patches_a_base):
        patching = next(other for other in LIBRARIES.values() if other.patches_a_base)
        raise InputError(f"`base=` is {patching.title}'s tree; add `format={patching.format_for(None)!r}`")
    if known and (base or format in FORMATS):
        return version, known.target(format or "", version, base).version
    return version, version


def _swept(result: Result, library: str | None, wanted: Wanted, one_file: bool) -> list[Curves]:
    curves = curves_of(result)
    if library and not (curves := tables.curves_for(curves, library)):
        raise InputError(f'{result.folder} has no algorithm of {library}; sweep `algorithms: ["{library}.*"]`')
    curves = tables.narrowed(curves, wanted)
    if one_file:
        tables.check_one(curves)
    return curves


def _with_measured(curves: list[Curves], file: Path) -> list[Curves]:
    cells = read_measured(file)
    with blamed(str(file)):
        return overridden(curves, cells)


def _applications(result: Result, workload: str | None, wanted: Wanted, one_file: bool) -> list[Application]:
    names = [workload] if workload else result.experiment.workloads
    every = [Application(*pair) for name in names for pair in replays_of(result.experiment, name)]
    applications = tables.narrowed(every, wanted)
    if one_file:
        tables.check_one(applications)
    return applications


def _traced(result: Result, applications: list[Application], library: str | None, timer: Timer) -> list[Curves]:
    """Without a `library`, for those that the workload's selectors belong to."""
    if library == ANY:
        raise InputError(f"a trace is replayed under one library; give `library=` one of {', '.join(LIBRARIES)}")
    experiment, curves = result.experiment, list[Curves]()
    for application in applications:
        selectors = experiment.workloads[application.place["workload"]].selectors()
        for name in [library] if library else libraries_of(selector.label for selector in selectors) or [FALLBACK.name]:
            curves += application.curves(name, experiment.grids[0].parameters, timer)
    return curves
