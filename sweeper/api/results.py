"""Opening, exporting, comparing and reproducing results."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import xarray as xr

from simcore.errors import InputError
from sweeper.api.arguments import File, FromZero, public
from sweeper.execution.group import WORKLOADS
from sweeper.experiment.compose import compose_cluster
from sweeper.experiment.received import TIMINGS
from sweeper.inputs import values
from sweeper.inputs.files import read_file, write_output
from sweeper.inputs.profile import PROFILE_SUFFIXES, parse_profile
from sweeper.reporting.records import csv_text, timings_frame
from sweeper.reporting.text.changes import Difference, Reproduction
from sweeper.reporting.text.profiles import ProfileDifference
from sweeper.reporting.usage import source_of
from sweeper.results.changes import causes, tree_changes
from sweeper.results.reader import ResultSource, read_result
from sweeper.results.reproduction import rerun, sampled

_TOLERANCE = 1e-9  # It leaves room for the rounding of another processor or NumPy.


@public
def open_result(path: File, *, trust_code: bool = False) -> xr.DataTree:
    """A result's timings, as `run` returned them. Unlike xarray's own functions, it needs no file lock.

    Args:
        path: The result's folder, or its timings.nc.
        trust_code: Lets the functions that get this tree run the Python algorithms that it holds.

    Example:
        >>> sweeper.open_result("outputs/default")["bcast"]["time"].sel(platform="torus")
    """
    return read_result(path, trust_code).tree


@public
def export(source: ResultSource, out: str | Path | TextIO | None = None, *, workloads: bool = False) -> pd.DataFrame:
    """A result's timings as a tidy frame, with a row for each cell.

    Args:
        source: A result, or its folder.
        out: A file or a text stream to write the frame to, as CSV.
        workloads: The workloads' times, and not the collectives'.

    Example:
        >>> sweeper.export(tree).groupby("algorithm")["seconds"].median()
    """
    result = read_result(source)
    if result.collectives and not workloads:
        frame = timings_frame(result.collectives)
    elif result.workloads is not None:
        frame = timings_frame({WORKLOADS: result.workloads})
    else:
        raise InputError(f"{result.folder} has no workloads; drop `workloads=True`")
    if not isinstance(out, str | Path | None) and hasattr(out, "encoding"):  # A text stream.
        out.write(csv_text(frame))
    elif out is not None:
        write_output(values.keyword("out", out, values.path), csv_text(frame), result.files)
    return frame


@public
def diff(
    before: ResultSource, after: ResultSource, *, tolerance: float | str = _TOLERANCE, limit: FromZero = 10
) -> Difference | ProfileDifference:
    """Where times and winners changed between two results, or what a run gained between two profiles.

    Args:
        before, after: Results, or their folders. If each has one platform, those two are compared. Or the
            files of two profiles.
        tolerance: The share of a time by which it may differ, such as "1%".
        limit: The lines of each list when it is printed.

    Example:
        >>> sweeper.diff("outputs/default", tree, tolerance="5%").groups["bcast"].winners
    """
    tolerance = values.keyword("tolerance", tolerance, values.share)
    if profiles := [path for side in (before, after) if (path := _profile_file(side))]:
        if len(profiles) == 1:
            raise InputError(f"{profiles[0]} is taken for a profile, and the other is none; give two files of one kind")
        first, second = (parse_profile(read_file(path), str(path)) for path in profiles)
        return ProfileDifference(first, second, limit)
    old, new = read_result(before), read_result(after)
    changes = tree_changes(old.tree, new.tree, tolerance)
    return Difference([*causes(old.tree.attrs, new.tree.attrs)], changes, limit, [source_of(old), source_of(new)])


def _profile_file(source: ResultSource) -> Path | None:
    path = values.path(source) if isinstance(source, str | Path) else None
    return path if path and path.suffix.lower() in PROFILE_SUFFIXES and not path.is_dir() else None


@public
def reproduce(
    source: ResultSource,
    overrides: Sequence[str] | None = None,
    *,
    sample: int | None = None,
    seed: FromZero = 0,
    out: File | None = None,
    tolerance: float | str = _TOLERANCE,
    limit: FromZero = 10,
    trust_code: bool = False,
    watch: Callable[[Any], None] = lambda _: None,
) -> Reproduction:
    """Simulates a result again from its file alone, without the cache. The answer is true if no cell differs.

    Args:
        source: A result, or its folder.
        overrides: Where to run, such as `["cluster=slurm"]`. The result's own cluster is never used.
        sample, seed: Only so many cells, drawn at random.
        out: A folder in which to keep the new result.
        tolerance, limit: As for `diff`.
        trust_code: Lets the Python algorithms that the result holds run as you.
        watch: Is called with the progress after each task.

    Example:
        >>> assert sweeper.reproduce("outputs/default", sample=20)
    """
    tolerance = values.keyword("tolerance", tolerance, values.share)
    cluster, result = compose_cluster(overrides or ()), read_result(source, trust_code)
    if (folder := Path(out) if out else None) and (folder / TIMINGS).exists():
        raise InputError(f"{folder} already holds a result; choose another folder with `out=`")
    stored = sampled(result, sample, seed)
    again = rerun(result, stored, cluster, watch, folder)
    found = Reproduction([*causes(stored.attrs, again.attrs)], tree_changes(stored, again, tolerance), limit)
    if not found.cells:
        raise InputError(f"{result.path} has no finished cell to reproduce; run its sweep first")
    return found
