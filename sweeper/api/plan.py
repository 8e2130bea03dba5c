"""Planning which benchmarks to run."""

import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import xarray as xr

from simcore.errors import InputError
from simcore.labels import Label
from simcore.units import parse_time
from sweeper.api.arguments import File, listed, public
from sweeper.api.select import select
from sweeper.calibration import plan, second_round
from sweeper.inputs import values
from sweeper.inputs.files import DEFAULT_CACHE, write_output
from sweeper.libraries.registry import WITH_FILES
from sweeper.results.reader import Result, ResultSource, read_result

_MOST_MINUTES = 7 * 24 * 60


@public
def benchmark_plan(
    tables: ResultSource | Iterable[ResultSource] = (),
    *,
    nodes: int | None = None,
    ranks_per_node: int | None = None,
    library: str | None = None,
    minutes: float | str = 10,
    measured: File | Iterable[File] = (),
    library_version: str | None = None,
    commutative: bool | None = None,
    uniform_types: bool = False,
    cache: File | None = DEFAULT_CACHE,
    out: File | None = None,
) -> str:
    """A shell script and SLURM job of the OSU benchmarks to run on a machine. `calibrate` reads its output.

    Args:
        tables: Results, their folders, or files of tables. The script runs the calls at which their tables may lose
            most. For results of fitted platforms it runs nothing else: that is the second round.
        nodes, ranks_per_node: Of the first round; by default 8 and 16. Calls beyond the given `nodes` are left out.
        library: The machine's MPI library; by default that of the tables, or else "openmpi".
        minutes: The budget. The script runs the most needed benchmarks first, and starts none after it.
        measured: The output of earlier rounds. The calls that it settles are not run again.
        library_version, commutative, uniform_types, cache: For the tables of results, as for `select`.
        out: A file to write the script to.

    Example:
        >>> sweeper.benchmark_plan(nodes=16, ranks_per_node=64, minutes=5, out="plan.sh")
    """
    if nodes == 1:
        raise InputError("a plan needs at least 2 nodes; raise `nodes=`")
    budget = values.keyword("minutes", minutes, _minutes)
    library = library and values.choice(library, "library", WITH_FILES)
    sources, layout = [*map(_result_or_table, listed(tables))], (nodes or 8, ranks_per_node or 16)
    results, files = [source for source in sources if isinstance(source, Result)], list(listed(measured))
    given: dict[str, Any] = {"measured": files, "library_version": library_version}
    given |= {"commutative": commutative, "uniform_types": uniform_types}
    if not results and (unused := [name for name, value in given.items() if value]):
        raise InputError(f"`{unused[0]}=` is for the second round; name the result of a sweep")
    derived = [select(result.tree, library=library, audit=False, cache=cache, **given) for result in results]
    selections = [selection for table in derived for selection in table.selections]
    calls = second_round.calls_of(selections)
    calls += [call for source in sources if isinstance(source, Path) for call in second_round.calls_in(source, *layout)]
    families = {Label(label).family for call in calls for label in call.labels}
    known = WITH_FILES[library or min(WITH_FILES, key=lambda name: name not in families)]
    curves = [curve for selection in selections for grid in selection.grids.values() for curve in grid.curves]
    calibrated = len(results) == len(sources) and curves and all(curve.fit and curve.fit.groups for curve in curves)
    script = plan.script(known, None if calibrated else layout, plan.runnable(calls, known, nodes), budget)
    if out:
        inputs = (source.files if isinstance(source, Result) else [source] for source in sources)
        write_output(Path(out), script, [*chain(*inputs), *map(values.path, files), Path(cache or "")])
    return script


def _minutes(value: Any) -> float:
    """A bare number is minutes, and any other time has a unit."""
    text = values.text(value)
    minutes = parse_time(f"{text}min" if re.fullmatch(r"[\d.]+", text) else text) / 60
    if not 1 / 60 <= minutes <= _MOST_MINUTES:
        raise InputError(f"{value!r} is not from a second to a week")
    return minutes


def _result_or_table(source: ResultSource) -> Result | Path:
    if isinstance(source, xr.DataTree | xr.Dataset) or (path := values.path(source)).is_dir() or path.suffix == ".nc":
        return read_result(source)
    return path
