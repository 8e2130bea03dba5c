"""Opening, exporting, comparing and reproducing results."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import xarray as xr

from simcore.errors import InputError
from sweeper.execution.group import WORKLOADS
from sweeper.experiment.compose import compose_cluster
from sweeper.experiment.received import TIMINGS
from sweeper.inputs import values
from sweeper.inputs.errors import encodable_names
from sweeper.inputs.files import write_output
from sweeper.reporting.records import csv_text, timings_frame
from sweeper.reporting.text.changes import Difference, Reproduction
from sweeper.results.changes import causes, tree_changes
from sweeper.results.reader import ResultSource, read_result
from sweeper.results.reproduction import rerun, sampled

_TOLERANCE = 1e-9  # It leaves room for the rounding of another processor or NumPy.
_from_zero = partial(values.whole, least=0)


@encodable_names()
def open_result(path: str | Path, *, trust_code: bool = False) -> xr.DataTree:
    """A result's timings, as `run` returned them. Unlike xarray's own functions, it needs no file lock.

    Args:
        path: The result's folder, or its timings.nc.
        trust_code: Lets the functions that get this tree run the Python algorithms that it holds.

    Example:
        >>> sweeper.open_result("outputs/default")["bcast"]["time"].sel(platform="torus")
    """
    return read_result(path, trust_code).tree


@encodable_names()
def export(source: ResultSource, out: str | Path | TextIO | None = None, *, workloads: bool = False) -> pd.DataFrame:
    """A result's timings as a tidy frame, with a row for each cell.

    Args:
        source: A result, or its folder.
        out: A file or a text stream to write the frame to, as CSV.
        workloads: The traces' times, and not the collectives'.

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
    if isinstance(out, str | Path):
        write_output(values.path(out), csv_text(frame), result.files)
    elif out is not None:
        out.write(csv_text(frame))
    return frame


@encodable_names()
def diff(
    before: ResultSource, after: ResultSource, *, tolerance: float | str = _TOLERANCE, limit: int = 10
) -> Difference:
    """Where times and winners changed between two results. Cells are matched by their coordinates.

    Args:
        before, after: Results, or their folders. If each has one platform, those two are compared.
        tolerance: The share of a time by which it may differ, such as "1%".
        limit: The lines of each list when it is printed.

    Example:
        >>> sweeper.diff("outputs/default", tree, tolerance="5%").groups["bcast"].winners
    """
    tolerance, limit = values.keyword("tolerance", tolerance, values.share), values.keyword("limit", limit, _from_zero)
    old, new = results = read_result(before), read_result(after)
    sides = [str(result.folder if result.path.name == TIMINGS else result.path) for result in results]
    return Difference(
        [*causes(old.tree.attrs, new.tree.attrs)], tree_changes(old.tree, new.tree, tolerance), limit, sides
    )


@encodable_names()
def reproduce(
    source: ResultSource,
    overrides: Sequence[str] = (),
    *,
    sample: int | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    tolerance: float | str = _TOLERANCE,
    limit: int = 10,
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
    tolerance, limit = values.keyword("tolerance", tolerance, values.share), values.keyword("limit", limit, _from_zero)
    sample, seed = values.optional("sample", sample, values.whole), values.keyword("seed", seed, _from_zero)
    cluster, result = compose_cluster(overrides), read_result(source, trust_code)
    if (folder := values.path(out) if out else None) and (folder / TIMINGS).exists():
        raise InputError(f"{folder} already holds a result; choose another folder with `out=`")
    stored = sampled(result, sample, seed)
    again = rerun(result, stored, cluster, watch, folder)
    found = Reproduction([*causes(stored.attrs, again.attrs)], tree_changes(stored, again, tolerance), limit)
    if not found.cells:
        raise InputError(f"{result.path} has no finished cell to reproduce; run its sweep first")
    return found
