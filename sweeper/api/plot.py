"""The report's plots, as figures and as files."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr
from matplotlib.figure import Figure

from simcore.errors import InputError, unknown
from simcore.units import format_size
from sweeper.api.arguments import File, Where, public
from sweeper.execution.group import WORKLOADS
from sweeper.experiment.settings import dimension_named
from sweeper.inputs import values
from sweeper.inputs.files import write_output
from sweeper.inputs.wording import file_stem, typed_argument, typed_value
from sweeper.libraries.registry import ANY, LIBRARIES
from sweeper.reporting import figures
from sweeper.reporting.figures import FORMATS, rendered
from sweeper.reporting.lines import lines_of
from sweeper.reporting.panels import DecisionMap, libraries_among, panels_of, replays_of
from sweeper.reporting.styles import styles_of
from sweeper.results.reader import ResultSource, read_result
from sweeper.results.slices import Wanted, coordinates, describe, dimensions, only_at, swept_values, varying, wanted_of

KINDS = ("decision", "gain", "time", "bandwidth", "scaling", WORKLOADS)


class Plot(NamedTuple):
    group: str
    kind: str
    at: dict[str, Any]  # The place, and the library, node count or size where the kind has one.
    draw: Callable[[], Figure]


@public
def plot(
    timings: xr.DataTree | xr.Dataset,
    kind: str | None = None,
    *,
    x: str | None = None,
    lines: str | None = None,
    library: str | None = None,
    colours_from: ResultSource | None = None,
    **where: Any,
) -> Figure:
    """One of the report's plots, as a Matplotlib figure.

    Args:
        timings: One group of a result, such as `tree["allreduce"]`, or a part of it.
        kind: "decision" (the default), "gain", "time", "bandwidth", "scaling" or "workloads".
        x, lines: In place of a kind, the time along any swept dimension, with a line for each value of another. Unless
            the algorithm is one of them or is given, each point is that of the fastest.
        library: Only this library's algorithms.
        colours_from: The tree that a Dataset came from, so that it gets the report's colours.
        **where: A value for each dimension that has several. `nodes` and `size` default to the largest.

    Example:
        >>> sweeper.plot(tree["allreduce"], "time", platform="torus").savefig("time.pdf")
    """
    tree = colours_from if isinstance(colours_from, xr.DataTree | None) else read_result(colours_from).tree
    if isinstance(timings, xr.DataTree):
        tree, timings = timings.root if tree is None else tree, timings.to_dataset()
    name = None
    if isinstance(timings, xr.Dataset) and {"time", "status", "reason"} <= set(timings.data_vars):
        name = WORKLOADS if "selector" in timings.coords else timings.attrs.get("collective")
    if not name:
        raise InputError('give one group of a result, with its time, status and reason, such as tree["allreduce"]')
    if not timings["time"].size:
        raise InputError(f"this part of {name} has no cells; select others")
    kinds = [kind] if kind else [] if x or lines else [WORKLOADS if name == WORKLOADS else "decision"]
    groups = [] if tree is None else [group.to_dataset() for group in tree.children.values()]
    styles = styles_of([timings]) | styles_of(group for group in groups if "time" in group)
    found = _plots({name: timings}, styles, kinds, library or ANY, wanted_of(where), x, lines)
    if len(found) > 1:
        several = varying(one.at for one in found)
        example = ", ".join(f"{key}={typed_argument(key, choices[0])!r}" for key, choices in several.items())
        raise InputError(f"there are {len(found)} such plots, for {describe(several)}; pick one, as with {example}")
    return found[0].draw()


@public
def save_plots(
    source: ResultSource,
    out: File | None = None,
    *,
    format: str | Iterable[str] | None = None,
    collective: str | Iterable[str] | None = None,
    kind: str | Iterable[str] | None = None,
    x: str | None = None,
    lines: str | None = None,
    library: str | None = None,
    where: Where | None = None,
    **dimensions: Any,
) -> list[Path]:
    """Writes every plot of a result that matches, and returns the files.

    Args:
        source: A result, or its folder.
        out: A folder, or a file for one plot; by default `figures` in the result's folder.
        format: "png" (the default), "svg" or "pdf", or several of them.
        x, lines: As for `plot`.
        collective, kind, library, where, **dimensions: Only the plots for these values, such as `nodes=[8, 16]`.

    Example:
        >>> sweeper.save_plots(tree, "figures", format="pdf", kind="decision")
    """
    result = read_result(source)
    groups = result.groups
    names = [values.choice(name, "collective", groups) for name in values.listed(collective)] or list(groups)
    formats = [values.choice(name, "format", FORMATS) for name in values.listed(format)]
    chosen, styles = {name: groups[name] for name in names}, styles_of(groups.values())
    found = _plots(chosen, styles, values.listed(kind), library, wanted_of(where, **dimensions), x, lines)
    path = Path(out or result.folder / "figures")
    files = [[path / f"{stem}.{suffix}" for suffix in formats or ["png"]] for stem in _file_stems(found)]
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


def _plots(
    groups: Mapping[str, xr.Dataset],
    styles: figures.Styles,
    kinds: Sequence[str],
    library: str | None,
    wanted: Wanted,
    x: str | None,
    by: str | None,
) -> list[Plot]:
    """Those of the `kinds` that the groups have, at least one. Without `kinds` or a `library`, those of each."""
    kinds = [values.choice(kind, "kind of plot", KINDS) for kind in kinds]
    if x or by:
        if set(kinds) - {"time"}:
            raise InputError("`x=` and `lines=` draw the time; drop `kind=`")
        return _line_plots(
            groups, styles, library, wanted, x and dimension_named(x.lower()), by and dimension_named(by.lower())
        )
    kinds = kinds or KINDS
    collectives = {name: group for name, group in groups.items() if name != WORKLOADS}
    panels = [panel for name, group in collectives.items() for panel in panels_of(name, group)]
    replays = list(replays_of(groups[WORKLOADS])) if WORKLOADS in groups else []
    libraries = libraries_among(collectives.values(), library)
    swept = dimensions(cells.place for cells in (*panels, *replays))
    swept["nodes"] = sorted({nodes for panel in panels for nodes in panel.nodes})
    swept["size"] = sorted({size for panel in panels for size in panel.sizes})
    chosen = swept_values(wanted, swept)
    maps = (DecisionMap(panel, name) for panel in only_at(panels, chosen) for name in libraries)
    found = [plot for decisions in maps for plot in _panel_plots(decisions, styles, chosen)]
    for cells in only_at(replays, chosen):
        found.append(Plot(WORKLOADS, WORKLOADS, dict(cells.place), partial(figures.replay_bars, cells, styles)))
    if not (found := [plot for plot in found if plot.kind in kinds]):
        needs = "; gain needs a library's default among the algorithms" if "gain" in kinds else ""
        raise InputError(f"{', '.join(groups)} has no plot of {' or '.join(kinds)} for that choice{needs}")
    return found


def _line_plots(
    groups: Mapping[str, xr.Dataset],
    styles: figures.Styles,
    library: str | None,
    wanted: Wanted,
    x: str | None,
    by: str | None,
) -> list[Plot]:
    swept = dimensions(
        {name: value} for group in groups.values() for name, along in coordinates(group).items() for value in along
    )
    for name in (name for name in (x, by) if name and name not in swept):
        raise unknown("dimension", name, swept)
    if x == by:
        raise InputError(f"`x=` and `lines=` are both {x}; choose another for one of them")
    kept, library = swept_values(wanted, swept), values.choice(library or ANY, "library", (*LIBRARIES, ANY))
    found = [
        Plot(name, f"{lines.x}-{lines.by}", lines.place, partial(figures.any_lines, lines, styles))
        for name, group in groups.items()
        for lines in lines_of(name, group, x, by, library, kept)
    ]
    if not found:
        raise InputError(f"{', '.join(groups)} has no time for that choice; choose other values")
    return found


def _file_stems(found: Sequence[Plot]) -> list[str]:
    """A plot's name does not depend on which others are drawn, unless two would share it."""
    stems: dict[str, str] = {}
    for plot in found:
        parts = (
            value if isinstance(value, str) else f"{name}={typed_value(name, value)}" for name, value in plot.at.items()
        )
        stem = file_stem([*dict.fromkeys([plot.group, plot.kind]), *parts])
        if stem.lower() in stems:
            stem = f"{stem}~{len(stems)}"
        stems[stem.lower()] = stem
    return list(stems.values())


def _panel_plots(decisions: DecisionMap, styles: figures.Styles, chosen: Wanted) -> Iterator[Plot]:
    if not decisions.shown:
        return
    panel = decisions.panel
    name, at = panel.group, {"library": decisions.library, **panel.place}
    yield Plot(name, "decision", at, partial(figures.decision_map, decisions, styles))
    if decisions.default is not None:
        yield Plot(name, "gain", at, partial(figures.gain_map, decisions))
    for row, nodes in enumerate(panel.nodes):
        if name != "barrier" and nodes in chosen.get("nodes", panel.nodes[-1:]):
            for kind, draw in (("time", figures.time_curves), ("bandwidth", figures.bandwidth_curves)):
                yield Plot(name, kind, at | {"nodes": nodes}, partial(draw, decisions, styles, row))
    for column, size in enumerate(panel.sizes):
        if name == "barrier" or size in chosen.get("size", panel.sizes[-1:]):
            draw_scaling = partial(figures.scaling_curves, decisions, styles, column)
            yield Plot(name, "scaling", at | {"size": format_size(size)}, draw_scaling)
