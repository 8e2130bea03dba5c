"""The HTML report."""

from pathlib import Path

from sweeper.api.arguments import File, public
from sweeper.execution.runner import DaskClient
from sweeper.execution.timing import CellTimer
from sweeper.inputs import values
from sweeper.inputs.files import DEFAULT_CACHE, write_output
from sweeper.libraries.assumptions import assumed
from sweeper.libraries.policy import MAX_REGRET, Policy, parse_version
from sweeper.reporting.page import report_html
from sweeper.reporting.panels import libraries_among
from sweeper.results.reader import ResultSource, read_result


@public
def report(
    source: ResultSource,
    out: File | None = None,
    *,
    library: str | None = None,
    max_regret: float | str = MAX_REGRET,
    min_gain: float | str | None = None,
    audit: bool = True,
    library_version: str | None = None,
    commutative: bool | None = None,
    uniform_types: bool = False,
    cache: File | None = DEFAULT_CACHE,
    client: "DaskClient | None" = None,
) -> Path:
    """Writes a result's report, one HTML file that works offline, and returns its path.

    Args:
        source: A result, or its folder.
        out: The file; by default report.html in the result's folder.
        library: Only this library's algorithms, or "any".
        max_regret, min_gain, audit, library_version, commutative, uniform_types, cache, client: As for `select`.

    Example:
        >>> sweeper.report(tree, "report.html")
    """
    regret, result = values.keyword("max_regret", max_regret, values.share), read_result(source)
    libraries = libraries_among(result.collectives.values(), library)
    gain = values.optional("min_gain", min_gain, values.share)
    version = parse_version(library_version, libraries[0] if len(libraries) == 1 else None)
    policy = Policy(regret, version, assumed(commutative, uniform_types), gain)
    with CellTimer(cache, client=client) as timer:
        path, page = Path(out or result.folder / "report.html"), report_html(result, policy, timer, library, audit)
    write_output(path, page, [*result.files, Path(cache or "")])
    return path
