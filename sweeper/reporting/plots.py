"""Which figures a result has, and picking among them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import xarray as xr
from matplotlib.figure import Figure

from simcore.errors import InputError, unknown
from simcore.units import format_size
from sweeper.execution.group import WORKLOADS
from sweeper.inputs.wording import file_stem
from sweeper.reporting import figures
from sweeper.reporting.panels import DecisionMap, libraries_among, panels_of, replays_of
from sweeper.results.slices import Wanted, dimensions, only_at, swept_values

KINDS = ("decision", "gain", "time", "bandwidth", "scaling", WORKLOADS)


class Plot(NamedTuple):
    group: str
    kind: str
    at: dict[str, Any]  # The place, and the library, node count or size where the kind has one.
    draw: Callable[[], Figure]


def plots(
    groups: Mapping[str, xr.Dataset], styles: figures.Styles, kinds: Sequence[str], library: str | None, wanted: Wanted
) -> list[Plot]:
    """Those of the `kinds` that the groups have, at least one. Without a `library`, those of each."""
    for kind in kinds:
        if kind not in KINDS:
            raise unknown("kind of plot", kind, KINDS)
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


def file_stems(found: Sequence[Plot]) -> list[str]:
    """A plot's name does not depend on which others are drawn, unless two would share it."""
    stems: dict[str, str] = {}
    for plot in found:
        parts = (value if isinstance(value, str) else f"{name}={value}" for name, value in plot.at.items())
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
