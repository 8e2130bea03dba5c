"""Selection tables."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from simcore.errors import InputError
from sweeper.api.arguments import File, Where, listed, public
from sweeper.execution.runner import DaskClient
from sweeper.execution.timing import CellTimer
from sweeper.experiment.workloads import ProfileWorkload, TraceWorkload, Workload
from sweeper.inputs import values
from sweeper.inputs.errors import blamed
from sweeper.inputs.files import DEFAULT_CACHE
from sweeper.inputs.measurements.files import read_measured
from sweeper.libraries.assumptions import Version, assumed
from sweeper.libraries.policy import MAX_REGRET, Policy, parse_version
from sweeper.libraries.registry import ANY, FORMATS, LIBRARIES, SITE, title_of
from sweeper.libraries.table_file import read_table
from sweeper.reporting.selection_table import PLAIN_FORMATS, SelectionTable
from sweeper.reporting.site.layouts import check_layouts
from sweeper.results.reader import Result, ResultSource, read_result
from sweeper.results.slices import P, Wanted, wanted_of
from sweeper.selection import tables
from sweeper.selection.curves import Curves, completed, curves_of
from sweeper.selection.local_work import local_work_notes
from sweeper.selection.measured import overridden
from sweeper.selection.workloads import (
    Application,
    applications_of,
    check_tunable,
    chosen_workloads,
    libraries_for,
    with_replays,
    workload_curves,
)

log = logging.getLogger(__name__)


@public
def select(
    source: ResultSource,
    *,
    library: str | None = None,
    platform: str | Iterable[str] | None = None,
    ranks_per_node: int | Iterable[int] | None = None,
    where: Where | None = None,
    workload: str | None = None,
    profile: File | None = None,
    robust: bool = False,
    max_regret: float | str | None = None,
    min_gain: float | str | None = None,
    audit: bool = True,
    refine: bool = False,
    measured: File | Iterable[File] = (),
    library_version: str | None = None,
    base: File | None = None,
    commutative: bool | None = None,
    uniform_types: bool = False,
    all_ranks: bool = False,
    format: str | None = None,
    out: File | None = None,
    cache: File | None = DEFAULT_CACHE,
    client: "DaskClient | None" = None,
    trust_code: bool = False,
) -> SelectionTable:
    """Derives a selection table for each library and place of a result, or reads the table in a file.

    Args:
        source: A result or its folder; or a table's file, or a rules file of Open MPI's.
        library: "openmpi", "mpich", "simgrid", or "any" to let all swept algorithms compete.
        platform, ranks_per_node: Only the tables for this value, or for these values.
        where: The same for other swept settings, such as `{"placement": "cyclic"}`.
        workload, profile: Derives the table for the calls of this workload of the result, or of the profile in a file.
        robust: One table for all places, with the least worst regret.
        max_regret: The slowdown against the best algorithm that a rule may have; "3%" by default.
        min_gain: What a rule must gain over a plain run. By default "10%", or a fitted platform's error if larger.
        audit: Simulates the unswept calls that rules reach, and narrows or widens the rules to where they hold.
        refine: Simulates between the swept sizes, to find each crossover.
        measured: Files of measured times, which take the place of simulated ones and correct those near them.
        library_version: Uses only this release's algorithms. The default is the oldest, or that of `base`.
        base: MPICH's library or selection tree. An export defaults to that of the installed MPICH.
        commutative, uniform_types: Your promises about the program's calls. `commutative=False` overrides a file's.
        all_ranks: Your word that a recorded trace makes every collective on all its ranks.
        format, out: The table is for this format's library and release, and is exported to `out`.
        cache, client: The cache file, or None, and a Dask client, for any further cells that have to be simulated.
        trust_code: Lets `refine` run the Python algorithms that the result holds.

    Example:
        >>> sweeper.select(tree, library="openmpi", platform="torus").export("rules.txt")
    """
    measured = [values.keyword("measured", file, values.path) for file in listed(measured) if file is not None]
    format = format and values.choice(format, "format", (*PLAIN_FORMATS, *FORMATS, SITE))
    library = library and values.choice(library, "library", (*LIBRARIES, ANY))
    if format in FORMATS and (library := library or FORMATS[format].name) != FORMATS[format].name:
        raise InputError(f"`format={format!r}` is not for `library={library!r}`; drop one of them")
    if isinstance(source, str | Path) and (path := values.path(source)).suffix != ".nc" and _is_file(path):
        given: dict[str, object] = {"max_regret": max_regret is not None, "refine": refine, "robust": robust}
        given |= {"min_gain": min_gain is not None}
        given |= {"measured": measured, "platform": platform, "where": where, "workload": workload, "profile": profile}
        _refuse(given, f"needs timings, but {path} is a table; name a result")
        table = read_table(path)
        table = replace(table, assumes=assumed(commutative, uniform_types, table.assumes))
        if library and library not in (ANY, table.library):
            raise InputError(f"{path}: the table is for {title_of(table.library)}, and not for {title_of(library)}")
        version, _ = _release(table.library, library_version, None, base)
        found = SelectionTable(path, read=table, version=version, base=base, inputs=[path, cache])
    else:
        regret = MAX_REGRET if max_regret is None else values.keyword("max_regret", max_regret, values.share)
        result, timer = read_result(source, trust_code), CellTimer(cache, client=client)
        wanted = wanted_of(where, platform=platform, ranks_per_node=ranks_per_node)
        one_file, applications = format in FORMATS and not robust, list[Application]()
        assumes, curves = assumed(commutative, uniform_types), list[Curves]()
        if workload or profile or not result.collectives:
            _refuse({"refine": refine}, "is for a grid of cells, which a workload has not; drop it")
            workloads = chosen_workloads(result, workload, profile, all_ranks)
            if any(isinstance(one, TraceWorkload) for one in workloads):
                given = {"measured": measured, "ranks_per_node": ranks_per_node}
                _refuse(given, "is for a grid of cells, which a trace has not; drop it")
            applications = _applications(result, workloads, wanted, one_file, audit)
            for one in workloads:
                if its := [each for each in applications if each.place["workload"] == one.name]:
                    check_tunable(one, assumes)
                    curves += workload_curves(result.experiment, its, libraries_for(one, library), timer)
            if workload and not curves:
                raise InputError(f"{workload} calls no collective, so no table can change its time")
        else:
            # Pruning keeps what can win one platform's simulation by the usual margin, and no more.
            with_pruned = bool(regret > MAX_REGRET or robust or measured)
            curves = completed(_narrowed(_swept(result, library), wanted, one_file), timer, with_pruned)
        if measured:
            cells = read_measured(*measured)
            with blamed(", ".join(map(str, measured))):
                curves = overridden(curves, cells)
        if format == SITE and not robust:  # Before minutes of auditing.
            check_layouts([curve.place for curve in curves])
        swept = [library] if library else tables.swept_libraries(curves)
        typed, policy = _release(swept[0] if len(swept) == 1 else None, library_version, format, base)
        gain = values.optional("min_gain", min_gain, values.share)
        policy = replace(policy, max_regret=regret, assumes=assumes, min_gain=gain)
        with timer:
            derived = tables.selections(curves, library, policy, timer, robust=robust, refine=refine, audit=audit)
        derived = [with_replays(selection, applications, timer) for selection in derived] if applications else derived
        for note in local_work_notes(result, timer) if any(one.library == ANY for one in derived) else ():
            log.warning("%s", note)
        found = SelectionTable(
            result.folder, derived, version=typed, base=base, inputs=[*result.files, *measured, profile, cache]
        )
    if out is not None:
        found.export(out, format)
    return found


def _is_file(path: Path) -> bool:
    return path.is_file() or path.is_fifo()


def _refuse(keywords: Mapping[str, object], why: str) -> None:
    for name in (name for name, value in keywords.items() if value):
        raise InputError(f"`{name}=` {why}")


def _release(library: str | None, typed: str | None, format: str | None, base: Any) -> tuple[Version | None, Policy]:
    """The release to export for, and the release and build to derive for, which a format or a base can decide."""
    version, known = parse_version(typed, library), LIBRARIES.get(library or "")
    if base and not (known and known.patches_a_base):
        patching = next(other for other in LIBRARIES.values() if other.patches_a_base)
        raise InputError(f"`base=` is {patching.title}'s tree; add `format={patching.format_for(None)!r}`")
    if not (known and (base or format in (*FORMATS, SITE))):
        return version, Policy(version=version)
    target = known.target(format if format and format in FORMATS else known.format_for(version), version, base)
    return version if known.patches_a_base else target.version, Policy(version=target.version, plain=target.plain)


def _swept(result: Result, library: str | None) -> list[Curves]:
    curves = curves_of(result)
    if library and not (curves := tables.curves_for(curves, library)):
        raise InputError(f'{result.folder} has no algorithm of {library}; sweep `algorithms: ["{library}.*"]`')
    return curves


def _narrowed(items: list[P], wanted: Wanted, one_file: bool) -> list[P]:
    items = tables.narrowed(items, wanted)
    if one_file:
        tables.check_one(items)
    return items


def _applications(
    result: Result, workloads: Sequence[Workload], wanted: Wanted, one_file: bool, audit: bool
) -> list[Application]:
    """The ranks per node pick no place here. They say how full a profile's nodes are."""
    found, places = list[Application](), dict(wanted)
    per_node = [values.keyword("ranks_per_node", count, values.whole) for count in places.pop("ranks_per_node", ())]
    for workload in workloads:
        if per_node and isinstance(workload, ProfileWorkload):
            workload = replace(workload, profile=workload.profile.on_nodes_of(max(per_node)))
        found += applications_of(result, workload, audit)
    return _narrowed(found, places, one_file)
