"""Which figures a result has, and picking among them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import xarray as xr
from matplotlib.figure import Figure

from simcore.errors import InputError, unknown
from simcore.units import format_size
from sweeper.execution.group import WORKLOADS
from sweeper.libraries.policy import ANY
from sweeper.reporting import figures
from sweeper.reporting.panels import Panel, Replays, Standings, libraries_among, panels_of, replays_of
from sweeper.reporting.styles import styles_of
from sweeper.selection.places import describe, typed_value

KINDS = ("decision", "gain", "time", "bandwidth", "scaling", WORKLOADS)

Wanted = Sequence[tuple[str, str]]
"""Pairs of a dimension and a value as it was typed. Several values for one dimension are alternatives."""
Placed = TypeVar("Placed", Panel, Replays)


class Plot(NamedTuple):
    group: str
    kind: str
    at: dict[str, Any]  # The place, and the library, node count or size where the kind has one.
    draw: Callable[[], Figure]


def plot(
    timings: xr.DataTree | xr.Dataset,
    kind: str | None = None,
    *,
    library: str | None = None,
    colours_from: xr.DataTree | None = None,
    **where: Any,
) -> Figure:
    """One of the report's plots, for one group of a result, such as `tree["allreduce"]`, or for a part of it.

    `kind` is decision (the default), gain, time, bandwidth or scaling. `where` picks a value of each dimension that
    has several, such as `platform="torus"`; time and bandwidth default to the most `nodes`, and scaling to the
    largest `size`. `library` keeps one library's algorithms. Colours are the report's for a group of the tree, and
    for a Dataset if `colours_from` is its tree.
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
    wanted = [(dimension, str(value)) for dimension, value in where.items()]
    found = plots({name: timings}, styles, [kind], library or ANY, wanted)
    if len(found) > 1:
        several = differences(found)
        example = ", ".join(f"{key}={values[0]!r}" for key, values in several.items())
        raise InputError(f"there are {len(found)} such plots, for {describe(several)}; pick one, as with {example}")
    return found[0].draw()


def plots(
    groups: dict[str, xr.Dataset], styles: figures.Styles, kinds: Sequence[str], library: str | None, wanted: Wanted
) -> list[Plot]:
    """Those of the `kinds` that the groups have, at least one. Without a `library`, those of each."""
    for kind in kinds:
        if kind not in KINDS:
            raise unknown("kind of plot", kind, KINDS)
    collectives = {name: group for name, group in groups.items() if name != WORKLOADS}
    panels = [panel for name, group in collectives.items() for panel in panels_of(name, group)]
    replays = list(replays_of(groups[WORKLOADS])) if WORKLOADS in groups else []
    libraries = libraries_among(collectives.values(), library)
    chosen = _chosen(panels, replays, wanted)
    found = [
        own
        for panel in _at(panels, chosen)
        for name in libraries
        for own in _panel_plots(Standings(panel, name), styles, chosen)
    ]
    for own in _at(replays, chosen):
        found.append(Plot(WORKLOADS, WORKLOADS, own.place, partial(figures.replay_bars, own, styles)))
    if not (found := [own for own in found if own.kind in kinds]):
        needs = "; gain needs a library's default among the algorithms" * ("gain" in kinds)
        raise InputError(f"{', '.join(groups)} has no plot of {' or '.join(kinds)} for that choice{needs}")
    return found


def differences(found: Sequence[Plot]) -> dict[str, list[Any]]:
    """The coordinates in which the plots differ, with their values."""
    values = _values([own.at for own in found])
    return {name: own for name, own in values.items() if len(own) > 1}


def _values(places: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    names = dict.fromkeys(name for place in places for name in place)
    return {name: list(dict.fromkeys(place[name] for place in places if name in place)) for name in names}


def _chosen(panels: Sequence[Panel], replays: Sequence[Replays], wanted: Wanted) -> dict[str, list[Any]]:
    swept = _values([own.place for own in panels] + [own.place for own in replays])
    swept["nodes"] = sorted({nodes for panel in panels for nodes in panel.nodes})
    swept["size"] = sorted({size for panel in panels for size in panel.sizes})
    chosen: dict[str, list[Any]] = {}
    for name, typed in wanted:
        if name not in swept:
            raise unknown("dimension", name, swept)
        chosen.setdefault(name, []).append(typed_value(name, typed, swept[name]))
    return chosen


def _at(candidates: Sequence[Placed], chosen: dict[str, list[Any]]) -> list[Placed]:
    return [own for own in candidates if all(at in chosen.get(name, [at]) for name, at in own.place.items())]


def _panel_plots(standings: Standings, styles: figures.Styles, chosen: dict[str, list[Any]]) -> Iterator[Plot]:
    if not standings.shown:
        return
    panel = standings.panel
    name, at = panel.collective, {"library": standings.library, **panel.place}
    yield Plot(name, "decision", at, partial(figures.decision_map, standings, styles))
    if standings.default is not None:
        yield Plot(name, "gain", at, partial(figures.gain_map, standings))
    for row, nodes in enumerate(panel.nodes):
        if name != "barrier" and nodes in chosen.get("nodes", panel.nodes[-1:]):
            for kind, draw in (("time", figures.time_curves), ("bandwidth", figures.bandwidth_curves)):
                yield Plot(name, kind, at | {"nodes": nodes}, partial(draw, standings, styles, row))
    for column, size in enumerate(panel.sizes):
        if name == "barrier" or size in chosen.get("size", panel.sizes[-1:]):
            draw_scaling = partial(figures.scaling_curves, standings, styles, column)
            yield Plot(name, "scaling", at | {"size": format_size(size)}, draw_scaling)
