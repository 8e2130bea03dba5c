"""The HTML report."""

import logging
from functools import partial
from pathlib import Path

from simcore.errors import InputError
from sweeper.api.arguments import File, public
from sweeper.execution.runner import DaskClient
from sweeper.execution.timing import CellTimer
from sweeper.inputs import values
from sweeper.inputs.files import DEFAULT_CACHE, write_output
from sweeper.libraries.assumptions import assumed
from sweeper.libraries.policy import MAX_REGRET, Policy, parse_version
from sweeper.libraries.registry import ANY, LIBRARIES
from sweeper.reporting.page import report_html
from sweeper.reporting.panels import libraries_among, replays_of
from sweeper.results.reader import ResultSource, read_result
from sweeper.selection.comparison import workload_rankings
from sweeper.selection.workloads import chosen_workloads

log = logging.getLogger(__name__)


@public
def report(
    source: ResultSource,
    out: File | None = None,
    *,
    library: str | None = None,
    profile: File | None = None,
    max_regret: float | str = MAX_REGRET,
    min_gain: float | str | None = None,
    audit: bool = True,
    library_version: str | None = None,
    commutative: bool | None = None,
    uniform_types: bool = False,
    all_ranks: bool = False,
    cache: File | None = DEFAULT_CACHE,
    client: "DaskClient | None" = None,
) -> Path:
    """Writes a result's report, one HTML file that works offline, and returns its path.

    Args:
        source: A result, or its folder.
        out: The file; by default report.html in the result's folder.
        library: Only this library's algorithms, or "any".
        profile: The file of a further profile to compare the designs for.
        max_regret, min_gain, audit, library_version, commutative, uniform_types, all_ranks, cache, client: As for
            `select`.

    Example:
        >>> sweeper.report(tree, "report.html")
    """
    regret, result = values.keyword("max_regret", max_regret, values.share), read_result(source)
    library = library and values.choice(library, "library", (*LIBRARIES, ANY))
    libraries = libraries_among(result.collectives.values(), library)
    gain = values.optional("min_gain", min_gain, values.share)
    version = parse_version(library_version, libraries[0] if len(libraries) == 1 else None)
    policy = Policy(regret, version, assumed(commutative, uniform_types), gain)
    with CellTimer(cache, client=client) as timer:
        only = None if library == ANY else library
        ranked = partial(workload_rankings, result, library=only, policy=policy, timer=timer, audit=audit, wanted={})
        rankings = ranked(chosen_workloads(result, None, profile, all_ranks)) if profile else []
        try:
            if result.workloads is not None and len(list(replays_of(result.workloads))) > 1:
                rankings += ranked(chosen_workloads(result, None, None, all_ranks))
        except InputError as error:  # The stored times can be shown even if the workloads cannot be run again.
            log.warning("The designs are not compared for the workloads: %s.", error)
        page = report_html(result, policy, timer, library, audit, rankings)
    path = Path(out or result.folder / "report.html")
    write_output(path, page, [*result.files, Path(cache or ""), Path(profile or "")])
    return path
