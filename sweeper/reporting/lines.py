"""A group's times with any swept dimension along the x-axis, and any other as the lines."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from simcore.arrays import Floats
from simcore.errors import InputError
from simcore.labels import TABLE, Label
from simcore.status import Status
from sweeper.libraries.registry import ANY
from sweeper.results.slices import Wanted, valid_seconds
from sweeper.results.winners import candidates, is_fastest

_MOST_ALGORITHMS = 8  # Of more, the winners and what they are measured against are drawn.
_LARGEST_BY_DEFAULT = ("nodes", "size")


class Lines(NamedTuple):
    group: str
    place: dict[str, Any]  # The value of each other dimension.
    x: str
    x_values: list[Any]
    by: str
    by_values: list[Any]
    seconds: Floats  # [line, x]
    of_fastest: str | None  # The dimension of which each point has the fastest value, if any.


def lines_of(
    name: str, group: xr.Dataset, x: str | None, by: str | None, library: str, kept: Wanted
) -> Iterator[Lines]:
    """One for each place. A group without the two dimensions has none."""
    label = "selector" if "selector" in group.coords else "algorithm"
    by = by or (label if x != label else "platform")
    x = x or next((dim for dim in ("size", "workload", "nodes", "platform") if dim in group.coords and dim != by), "")
    if not {x, by} <= set(group.coords):
        return
    group = group.expand_dims([dim for dim in dict.fromkeys((x, by, label)) if not group[dim].ndim])
    if group[x].dims == group[by].dims:
        raise InputError(f"{x} and {by} move together, so one cannot be the lines of the other; choose another")
    for dim in (dim for dim in kept if dim in group.coords and group[dim].ndim):
        group = group.isel({group[dim].dims[0]: np.isin(group[dim], kept[dim])})
    if library != ANY:
        group = group.isel({label: [Label(one).family in (library, TABLE) for one in group[label].to_numpy()]})
    if not group["time"].size:
        return
    along = [str(group[dim].dims[0]) for dim in (by, x)]
    seconds, fastest = valid_seconds(group), None
    if label not in (x, by, *kept):
        rivals = {label: candidates([*map(Label, group[label].to_numpy().tolist())])}
        undecided = group["status"].isel(rivals).isin([Status.PENDING, Status.FAILED]).any(label)
        seconds, fastest = seconds.isel(rivals).min(label).where(~undecided), label
    others = {
        str(dim): sorted(values)[-1:] if dim in _LARGEST_BY_DEFAULT and dim not in kept else values
        for dim in seconds.dims
        if dim not in along and (values := seconds[dim].to_numpy().tolist())
    }
    for point in itertools.product(*others.values()):
        here = seconds.sel(place := dict(zip(others, point, strict=True))).transpose(*along)
        here = here.sortby(x) if here[x].dtype.kind in "iuf" else here
        here = here.dropna(along[1], how="all") if x == label else here
        values, times = here[by].to_numpy().tolist(), here.to_numpy()
        shown = [at for at in _worth_drawing(values, times, by == label) if np.isfinite(times[at]).any()]
        if name == "barrier":
            place.pop("size", None)
        if shown:
            yield Lines(
                name, place, x, here[x].to_numpy().tolist(), by, [values[at] for at in shown], times[shown], fastest
            )


def _worth_drawing(values: list[Any], seconds: Floats, are_labels: bool) -> list[int]:
    if not are_labels or len(values) <= _MOST_ALGORITHMS or not seconds.size:
        return list(range(len(values)))
    labels = [*map(Label, values)]
    named = [at for at in candidates(labels) if not labels[at].is_default]
    winners = {named[at] for at in is_fastest(seconds[named]).argmax(axis=0)} if named else set()
    return [at for at in range(len(labels)) if at in winners or at not in named]
