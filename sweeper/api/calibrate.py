"""Fitting a platform to benchmarks."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from simcore.errors import InputError
from simcore.labels import Label
from sweeper.api.arguments import File, PlatformSpec, listed, public
from sweeper.calibration.findings import platform_text
from sweeper.experiment.platforms import is_preset, resolve_platform
from sweeper.inputs import values
from sweeper.inputs.files import write_output
from sweeper.inputs.measurements.benchmark_tables import Launch
from sweeper.inputs.measurements.files import read_files
from sweeper.inputs.measurements.records import Measured
from sweeper.libraries.registry import WITH_FILES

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
    means: bool = False,
    force: bool = False,
) -> "FittedPlatform":
    """Fits a platform to benchmark output from a real machine.

    Args:
        files: Output of the OSU or Intel MPI benchmarks, or CSV files of times. They may be gzipped.
        platform: The preset, file or mapping that gives the topology; by default one switch.
        out: The YAML file to write the platform to.
        plot: The PNG, SVG or PDF file to write the figure to; by default `out`, ending in .png.
        nodes, ranks_per_node: How the benchmarks ran, where their output does not say.
        algorithm: What the collectives ran; by default "openmpi.default", the flat decision. A plain run of Open MPI
            5.0 is "openmpi.han", one of MPICH "mpich.ch4", and one that cannot be simulated "vendor.default".
        within_node: Further files, of benchmarks that ran on one node.
        means: The times of collectives in CSV files are means over the ranks, and not the slowest rank's.
        force: Keeps a fit that is too poor to tune from.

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
    measurements = read_files(between, within, Launch(nodes, ranks_per_node, algorithm), means)
    _check_one_library(measurements.collectives)

    # SciPy and Matplotlib double the start-up time, which a plan or a mistake need not wait for.
    from sweeper.calibration.calibrate import fit_platform
    from sweeper.reporting.figures import rendered
    from sweeper.reporting.fit import FittedPlatform

    calibration = fit_platform(measurements, base, force)
    named = platform.get("defaults") if isinstance(platform, Mapping) else [platform]
    bases = [str(spec) for spec in values.listed(named) if spec not in (None, "_self_")]
    # Keys cannot describe a file's network, so the fitted platform extends its base.
    extends = bases if base and (base.xml or base.cabling) else []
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
