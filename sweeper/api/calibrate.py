"""Fitting a platform to benchmarks, and planning which benchmarks to run."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr
import yaml

from simcore.errors import InputError
from simcore.labels import Label
from sweeper.api.arguments import File, PlatformSpec, listed, public
from sweeper.api.select import select
from sweeper.calibration import plan
from sweeper.calibration.findings import platform_text
from sweeper.experiment.platforms import is_preset, resolve_platform
from sweeper.inputs import values
from sweeper.inputs.files import write_output
from sweeper.inputs.measurements.benchmark_tables import Launch
from sweeper.inputs.measurements.files import read_files
from sweeper.inputs.measurements.records import Measured
from sweeper.libraries.registry import WITH_FILES
from sweeper.results.reader import Result, ResultSource, read_result

if TYPE_CHECKING:
    from sweeper.reporting.fit import FittedPlatform


@public
def calibrate(
    files: File | Iterable[File] = (),
    *,
    platform: PlatformSpec | None = None,
    out: File | None = None,
    plot: File | None = None,
    nodes: int | None = None,
    ranks_per_node: int | None = None,
    algorithm: str | None = None,
    within_node: File | Iterable[File] = (),
) -> "FittedPlatform":
    """Fits a platform to benchmark output from a real machine.

    Args:
        files: Output of the OSU or Intel MPI benchmarks, or CSV files of times. They may be gzipped.
        platform: The preset, file or mapping that gives the topology; by default one switch.
        out: The YAML file to write the platform to.
        plot: The PNG, SVG or PDF file to write the figure to; by default `out`, ending in .png.
        nodes, ranks_per_node: How the benchmarks ran, where their output does not say.
        algorithm: What the collectives ran; by default "openmpi.default", the flat decision. A plain run of Open MPI
            5.0 is "openmpi.han", and one of MPICH "mpich.ch4".
        within_node: Further files, of benchmarks that ran on one node.

    Example:
        >>> fitted = sweeper.calibrate(["osu.txt"], platform="fat-tree", out="fitted.yaml")
        >>> sweeper.run({"name": "fitted", "platforms": [fitted.settings], "nodes": 4, "sizes": 8})
    """
    between, within = ([*map(values.path, listed(given))] for given in (files, within_node))
    if not (inputs := [*between, *within]):
        raise InputError("name at least one file of measurements")
    out = _output("out", out, ".yaml", ".yml")
    plot = _output("plot", plot, ".png", ".svg", ".pdf") or (out and out.with_suffix(".png"))
    base = resolve_platform(platform) if platform else None
    measurements = read_files(between, within, Launch(nodes, ranks_per_node, algorithm))
    _check_one_library(measurements.collectives)

    # SciPy and Matplotlib double the start-up time, which a plan or a mistake need not wait for.
    from sweeper.calibration.calibrate import fit_platform
    from sweeper.reporting.figures import rendered
    from sweeper.reporting.fit import FittedPlatform

    calibration = fit_platform(measurements, base)
    named = platform.get("defaults") if isinstance(platform, Mapping) else [platform]
    bases = [str(spec) for spec in values.listed(named) if spec not in (None, "_self_")]
    # Keys cannot describe a SimGrid file's network, so the fitted platform extends its base.
    extends = bases if base and base.xml is not None else []
    absolute = [spec if is_preset(spec) else str(Path(spec).resolve()) for spec in extends]
    fitted = FittedPlatform(calibration, yaml.safe_load(platform_text(calibration, absolute)))
    if out:
        relative = [spec if is_preset(spec) else os.path.relpath(spec, out.resolve().parent) for spec in absolute]
        notes = [
            f"Fitted by `collsweep calibrate` to {', '.join(path.name for path in inputs)}.",
            f"The topology is that of {platform}." if base else "The topology is assumed: one switch.",
            *fitted.findings,
            "The data does not pin down a value marked `assumed`: it is the base's, or a guess.",
        ]
        write_output(out, platform_text(calibration, relative, notes), [*inputs, *map(Path, bases)])
        fitted.written.append(out)
    if plot and calibration.comparisons:
        write_output(plot, rendered(fitted.figure(), plot.suffix[1:].lower()), inputs)
        fitted.written.append(plot)
    return fitted


@public
def benchmark_plan(
    tables: ResultSource | Iterable[ResultSource] = (),
    *,
    nodes: int | None = None,
    ranks_per_node: int | None = None,
    library: str | None = None,
    out: File | None = None,
) -> str:
    """A shell script of the OSU benchmarks to run on a machine. `calibrate` reads its output.

    Args:
        tables: Results, their folders, or files of tables. The script also runs their closest calls.
        nodes, ranks_per_node: Of the jobs; by default 8 and 16. Close calls beyond the given `nodes` are left out.
        library: The machine's MPI library; by default that of the tables, or else "openmpi".
        out: A file to write the script to.

    Example:
        >>> sweeper.benchmark_plan(nodes=16, ranks_per_node=64, out="plan.sh")
    """
    if nodes == 1:
        raise InputError("a plan needs at least 2 nodes; raise `nodes=`")
    sources, layout = [*map(_result_or_table, listed(tables))], (nodes or 8, ranks_per_node or 16)
    derived = (
        select(source.tree, audit=False, cache=None).selections if isinstance(source, Result) else source
        for source in sources
    )
    calls = [call for source in derived for call in plan.close_calls(source, *layout)]
    families = {Label(call.chosen).family for call in calls}
    library = library or min(WITH_FILES, key=lambda name: name not in families)
    library = values.choice(library, "library", WITH_FILES)
    script = plan.script(library, *layout, plan.worth_running(calls, library, nodes) if sources else ())
    if out:
        inputs = (source.files if isinstance(source, Result) else [source] for source in sources)
        write_output(Path(out), script, chain.from_iterable(inputs))
    return script


def _result_or_table(source: ResultSource) -> Result | Path:
    if isinstance(source, xr.DataTree | xr.Dataset) or (path := values.path(source)).is_dir() or path.suffix == ".nc":
        return read_result(source)
    return path


def _check_one_library(rows: Sequence[Measured]) -> None:
    """A forced algorithm names only a schedule, but a default says which library ran."""
    labels = sorted({Label(row.algorithm) for row in rows if Label(row.algorithm).family in WITH_FILES})
    for default in (label for label in labels if label.is_default):
        if foreign := [label for label in labels if label.family != default.family]:
            raise InputError(
                f"the measurements have {default} and {foreign[0]}, but a fit is of one library; "
                "fit each by itself, or correct the label with `algorithm=`"
            )


def _output(keyword: str, file: File | None, *suffixes: str) -> Path | None:
    if (path := Path(file) if file else None) and path.suffix.lower() not in suffixes:
        raise InputError(f"`{keyword}=` names {path}, but it must end in {' or '.join(suffixes)}")
    return path
