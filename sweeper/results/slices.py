"""Cutting a group of a result into plain arrays, one for each place, and picking places."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import xarray as xr

from simcore import units
from simcore.arrays import Floats, Ints
from simcore.errors import InputError, unknown
from simcore.labels import Label
from simcore.status import Status
from sweeper.experiment.settings import dimension_named
from sweeper.inputs.wording import typed_value, value_text

Place = Mapping[str, Any]
"""A value for each dimension that a slice lacks, such as the platform, the ranks per node and the placement."""

Wanted = Mapping[str, Sequence[Any]]
"""For some dimensions, the values to keep."""


class Placed(Protocol):
    @property
    def place(self) -> Place: ...


P = TypeVar("P", bound=Placed)


@dataclass(frozen=True, eq=False)
class Slice:
    """The cells of a group at one place. The first axis of its arrays is the algorithm or the selector."""

    group: str
    place: Place
    fixed: Place  # The coordinates that have one value in the whole group.
    scalars: Place  # All that have one value here.
    labels: list[Label]
    axes: list[list[Any]]  # The values along the other axes.
    seconds: Floats  # NaN where there is no valid time.
    status: Ints
    reason: Ints
    unsure_seconds: Floats  # NaN but in the unsure cells.

    @classmethod
    def each(cls, group: str, timings: xr.Dataset, dims: Sequence[str], all_labels: bool = False) -> Iterator[Self]:
        """The slices along `dims`, without the values at which a place has only excluded cells."""
        timings = with_dims(timings, dims)
        if ordered := [dim for dim in dims if dim in ("nodes", "size")]:
            timings = timings.sortby(ordered)
        outer = [str(dim) for dim in timings["time"].dims if dim not in dims]
        variables = (valid_seconds(timings), timings["status"], timings["reason"], unsure_seconds(timings))
        seconds, status, reason, unsure = (variable.transpose(*outer, *dims).to_numpy() for variable in variables)
        axes = [timings[dim].to_numpy() for dim in dims]
        coords = {str(name): (c.dims, c.to_numpy()) for name, c in timings.coords.items() if set(c.dims) <= set(outer)}
        fixed = {name: values.item() for name, (along, values) in coords.items() if not along}
        for index in np.ndindex(*status.shape[: len(outer)]):
            if not (asked := status[index] != Status.EXCLUDED).any():
                continue
            kept = [np.unique(along) for along in asked.nonzero()]
            kept[0] = np.arange(len(asked)) if all_labels else kept[0]
            at, cells = dict(zip(outer, index, strict=True)), np.ix_(*kept)
            scalars = {name: values.item(*(at[str(dim)] for dim in along)) for name, (along, values) in coords.items()}
            labels, *others = (axis[part].tolist() for axis, part in zip(axes, kept, strict=True))
            arrays = (array[index][cells] for array in (seconds, status, reason, unsure))
            place = {dim: scalars[dim] for dim in outer}
            yield cls(group, place, fixed, scalars, [*map(Label, labels)], others, *arrays)


def valid_seconds(timings: xr.Dataset) -> xr.DataArray:
    return timings["time"].where(timings["status"].isin([Status.DONE, Status.MEASURED]))


def unsure_seconds(timings: xr.Dataset) -> xr.DataArray:
    """These times are shown, but never compete."""
    return timings["time"].where(timings["status"] == Status.UNSURE)


def with_dims(timings: xr.Dataset, dims: Sequence[str]) -> xr.Dataset:
    """Restores the dimensions that a user's `sel` dropped."""
    wanted = dict.fromkeys(("platform", "nodes", "ranks_per_node", *dims))
    return timings.expand_dims([dim for dim in wanted if dim in timings.coords and not timings[dim].ndim])


def coordinates(group: xr.Dataset | None) -> Wanted:
    """The values that a group still has, also in the dimensions that a user's `sel` dropped."""
    return {} if group is None else {str(name): np.ravel(along).tolist() for name, along in group.coords.items()}


def dimensions(places: Iterable[Place]) -> dict[str, list[Any]]:
    """The values of each dimension, in the order in which they first appear."""
    found: dict[str, dict[Any, None]] = {}
    for place in places:
        for name, value in place.items():
            found.setdefault(name, {})[value] = None
    return {name: list(values) for name, values in found.items()}


def varying(places: Iterable[Place]) -> dict[str, list[Any]]:
    return {name: values for name, values in dimensions(places).items() if len(values) > 1}


def wanted_of(where: Mapping[str, Any] | Iterable[str] | None = None, **named: Any) -> Wanted:
    """The values to keep, from the API's keywords. `where` is a mapping, or texts such as `root=3`."""
    pairs = [(name, value) for name, value in named.items() if value is not None]
    if isinstance(where, Mapping):
        pairs += where.items()
    else:
        for text in [where] if isinstance(where, str) else where or ():
            name, _, value = text.partition("=")
            if not (name.strip() and value.strip()):
                raise InputError(f"`where={text!r}` has no value; write it like `where={{'placement': 'cyclic'}}`")
            pairs.append((name, value.strip()))
    wanted: dict[str, list[Any]] = {}
    for name, value in pairs:
        wanted.setdefault(dimension_named(name), []).extend(np.ravel(np.array(value, dtype=object)))
    return wanted


def swept_values(wanted: Wanted, swept: Wanted) -> Wanted:
    """The wanted values as the result has them. They may have been typed with units."""
    for name in wanted:
        if name not in swept:
            raise unknown("dimension", name, swept)
    return {name: [_swept_value(name, str(typed), swept[name]) for typed in wanted[name]] for name in wanted}


def _swept_value(name: str, typed: str, swept: Sequence[Any]) -> Any:
    readings: list[Any] = [typed]
    for parse in (
        units.parse_number,
        units.parse_size,
        units.parse_time,
        units.parse_bandwidth,
        units.parse_speed,
        units.parse_rate,
    ):
        with suppress(InputError):
            readings.append(parse(typed))
    for value in swept:
        if value in readings or str(value) == typed:
            return value
    # As we print it, which is rounded.
    if len(printed := [value for value in swept if typed_value(name, value) == typed.replace(" ", "")]) == 1:
        return printed[0]
    choices = ", ".join(value_text(name, value) for value in swept)
    raise InputError(f"{name} {typed!r} was not swept; choose from {choices}")


def only_at(items: Iterable[P], kept: Wanted) -> list[P]:
    """An item that lacks a dimension, as allreduce lacks the root, is at all its values."""
    return [item for item in items if all(at in kept.get(name, [at]) for name, at in item.place.items())]


def describe(place: Place) -> str:
    return ", ".join(f"{name} {value_text(name, value)}" for name, value in place.items())


def joined(value: Any) -> Any:
    """A table for several places has a list of values."""
    return " and ".join(map(str, value)) if isinstance(value, list) else value
