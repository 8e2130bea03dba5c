"""The report's plots, as figures and as files."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from simcore.errors import InputError
from sweeper.execution.group import WORKLOADS
from sweeper.inputs import values
from sweeper.inputs.errors import encodable_names
from sweeper.inputs.files import write_output
from sweeper.libraries.registry import ANY
from sweeper.reporting.figures import FORMATS, rendered
from sweeper.reporting.plots import KINDS, file_stems, plots
from sweeper.reporting.styles import styles_of
from sweeper.results.reader import ResultSource, read_result
from sweeper.results.slices import describe, varying, wanted_of


def plot(
    timings: xr.DataTree | xr.Dataset,
    kind: str | None = None,
    *,
    library: str | None = None,
    colours_from: xr.DataTree | None = None,
    **where: Any,
) -> Figure:
    """One of the report's plots, as a Matplotlib figure.

    Args:
        timings: One group of a result, such as `tree["allreduce"]`, or a part of it.
        kind: "decision" (the default), "gain", "time", "bandwidth", "scaling" or "workloads".
        library: Only this library's algorithms.
        colours_from: The tree that a Dataset came from, so that it gets the report's colours.
        **where: A value for each dimension that has several. `nodes` and `size` default to the largest.

    Example:
        >>> sweeper.plot(tree["allreduce"], "time", platform="torus").savefig("time.pdf")
    """
    tree = colours_from
    if isinstance(timings, xr.DataTree):
        tree, timings = timings.root if tree is None else tree, timings.to_dataset()
    name = None
    if isinstance(timings, xr.Dataset) and {"time", "status", "reason"} <= set(timings.data_vars):
        name = WORKLOADS if "selector" in timings.coords else timings.attrs.get("collective")
    if not name:
        raise InputError('give one group of a result, with its time, status and reason, such as tree["allreduce"]')
    kind = kind or (WORKLOADS if name == WORKLOADS else "decision")
    groups = [] if tree is None else [group.to_dataset() for group in tree.children.values()]
    styles = styles_of([timings]) | styles_of(group for group in groups if "time" in group)
    found = plots({name: timings}, styles, [kind], library or ANY, wanted_of(where))
    if len(found) > 1:
        several = varying(one.at for one in found)
        example = ", ".join(f"{key}={choices[0]!r}" for key, choices in several.items())
        raise InputError(f"there are {len(found)} such plots, for {describe(several)}; pick one, as with {example}")
    return found[0].draw()


@encodable_names()
def save_plots(
    source: ResultSource,
    out: str | Path | None = None,
    *,
    format: str | Iterable[str] | None = None,
    collective: str | Iterable[str] | None = None,
    kind: str | Iterable[str] | None = None,
    library: str | None = None,
    where: Mapping[str, Any] | Iterable[str] | None = None,
    **dimensions: Any,
) -> list[Path]:
    """Writes every plot of a result that matches, and returns the files.

    Args:
        source: A result, or its folder.
        out: A folder, or a file for one plot; by default `figures` in the result's folder.
        format: "png" (the default), "svg" or "pdf", or several of them.
        collective, kind, library, where, **dimensions: Only the plots for these values, such as `nodes=[8, 16]`.

    Example:
        >>> sweeper.save_plots(tree, "figures", format="pdf", kind="decision")
    """
    result = read_result(source)
    groups = result.groups
    names = [values.choice(name, "collective", groups) for name in values.listed(collective)] or list(groups)
    formats = [values.choice(name, "format", FORMATS) for name in values.listed(format)]
    chosen, styles = {name: groups[name] for name in names}, styles_of(groups.values())
    found = plots(chosen, styles, values.listed(kind) or KINDS, library, wanted_of(where, **dimensions))
    path = values.path(out) if out else result.folder / "figures"
    files = [[path / f"{stem}.{suffix}" for suffix in formats or ["png"]] for stem in file_stems(found)]
    if (suffix := path.suffix[1:].lower()) in FORMATS:
        if set(formats) - {suffix}:
            raise InputError(f"{path} is a {suffix} file, but `format=` asks for another; drop that")
        if len(found) > 1:
            several = describe(varying({"collective": one.group, "kind": one.kind} | one.at for one in found))
            raise InputError(
                f"{path} holds one plot, but {len(found)} match, for {several}; pick one, or name a folder"
            )
        files = [[path]]
    for one, paths in zip(found, files, strict=True):
        figure = one.draw()
        for file in paths:
            write_output(file, rendered(figure, file.suffix[1:].lower()))
    return [file for paths in files for file in paths]
