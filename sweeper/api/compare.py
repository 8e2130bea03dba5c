"""Comparing the designs of a result."""

from simcore.errors import InputError
from sweeper.api.arguments import File, Where, public
from sweeper.execution.runner import DaskClient
from sweeper.execution.timing import CellTimer
from sweeper.inputs import values
from sweeper.inputs.files import DEFAULT_CACHE
from sweeper.libraries.assumptions import assumed
from sweeper.libraries.policy import Policy, parse_version
from sweeper.libraries.registry import ANY, LIBRARIES
from sweeper.reporting.text.comparison import Comparison
from sweeper.results.reader import ResultSource, read_result
from sweeper.results.slices import wanted_of
from sweeper.selection import tables
from sweeper.selection.comparison import swept_rankings, workload_rankings
from sweeper.selection.curves import completed, curves_of
from sweeper.selection.workloads import chosen_workloads, libraries_for


@public
def compare(
    source: ResultSource,
    *,
    workload: str | None = None,
    profile: File | None = None,
    library: str | None = None,
    where: Where | None = None,
    min_gain: float | str | None = None,
    audit: bool = False,
    library_version: str | None = None,
    commutative: bool | None = None,
    uniform_types: bool = False,
    all_ranks: bool = False,
    cache: File | None = DEFAULT_CACHE,
    client: "DaskClient | None" = None,
) -> Comparison:
    """Ranks a result's platforms and settings, each under its own best table and under a plain run.

    There is a ranking for each workload and one for the swept calls, under each library.

    Args:
        source: A result, or its folder.
        workload, profile: Only for this workload of the result, or for the profile in this file.
        library: Only under this library.
        where: Only these values of the platform or a setting, such as `{"latency": "300ns"}`.
        audit: Audits each table as `select` does, which takes several times as long.
        min_gain, library_version, commutative, uniform_types, all_ranks, cache, client: As for `select`.

    Example:
        >>> sweeper.compare(tree).to_dataframe()[["platform", "rank", "default_rank"]]
    """
    result, wanted = read_result(source), wanted_of(where)
    library = library and values.choice(library, "library", (*LIBRARIES, ANY))
    workloads = chosen_workloads(result, workload, profile, all_ranks)
    curves = [] if workload or profile else tables.curves_for(curves_of(result), library or ANY)
    libraries = {*tables.swept_libraries(curves), *(name for one in workloads for name in libraries_for(one, library))}
    version = parse_version(library_version, library or (libraries.pop() if len(libraries) == 1 else None))
    gain = values.optional("min_gain", min_gain, values.share)
    policy = Policy(version=version, assumes=assumed(commutative, uniform_types), min_gain=gain)
    with CellTimer(cache, client=client) as timer:
        rankings = workload_rankings(result, workloads, library, policy, timer, audit, wanted)
        if curves:
            curves = completed(tables.narrowed(curves, wanted), timer, pruned=False)
            rankings += swept_rankings(tables.selections(curves, library, policy, timer, audit=audit))
    if not any(ranking.designs for ranking in rankings):
        under = f" under {library}" if library else ""
        raise InputError(f"{result.folder} has no call that all its designs have a time for{under}; sweep them alike")
    return Comparison(rankings)
