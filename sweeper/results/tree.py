"""The labelled form of a sweep's cells."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from simcore.status import Method, Status
from sweeper.execution.group import WORKLOADS, Group
from sweeper.execution.runner import Progress
from sweeper.experiment.axes import FIXED

_KEY = np.dtype("V16")


def flags(codes: type[Status | Method]) -> dict[str, Any]:
    """The attributes by which the CF conventions name a variable's numbers."""
    return {
        "flag_values": np.array(list(codes), dtype=np.int8),
        "flag_meanings": " ".join(code.name.lower() for code in codes),
    }


def build_tree(provenance: Mapping[str, Any], groups: Sequence[Group], progress: Progress) -> xr.DataTree:
    counts = {"cells_simulated": progress.simulated, "cells_reused": progress.reused, "cells_pruned": progress.skipped}
    keys = {group.name: _packed_keys(group) for group in groups}
    root = xr.Dataset(attrs={**provenance, **counts, "series_keys": json.dumps(keys)})
    return xr.DataTree.from_dict({"/": root, **{group.name: timings(group) for group in groups}})


def series_keys(tree: xr.DataTree) -> dict[str, list[bytes]]:
    """For each group, the cache's key at each point of its dimensions except the size. Older results have none."""
    packed = json.loads(tree.attrs.get("series_keys", "{}"))
    return {name: np.frombuffer(base64.b64decode(text), dtype=_KEY).tolist() for name, text in packed.items()}


def _packed_keys(group: Group) -> str:
    keys = np.frombuffer(b"".join(group.cells.row_of), dtype=_KEY)
    return base64.b64encode(keys[group.rows].tobytes()).decode()


def coordinates(group: Group) -> xr.Dataset:
    """A further setting with one value is a scalar coordinate, not a dimension."""
    coords: dict[str, Any] = {}
    for axis in group.axes:
        if axis.name in FIXED or len(axis.points) > 1:
            coords[axis.name] = axis.labels()
            coords |= {name: (axis.name, axis.coordinate(name)) for name in axis.members if name != axis.name}
        else:
            coords |= {name: axis.coordinate(name)[0] for name in axis.members}
    dataset = xr.Dataset(coords=coords)
    dataset["size"].attrs["units"] = "byte"
    return dataset.drop_vars("size") if group.name == WORKLOADS else dataset


def timings(group: Group) -> xr.Dataset:
    cells, dataset = group.cells, coordinates(group)
    dims = [axis.name for axis in group.axes if axis.name in dataset.dims]
    shape = [dataset.sizes[dim] for dim in dims]
    # Reasons are numbered as tasks happen to finish; sorted, they are the same in every run.
    met = list(cells.reasons)
    texts = sorted({"", *(met[number] for number in np.bincount(cells.reason.ravel()).nonzero()[0])})
    places = {text: place for place, text in enumerate(texts)}
    reason = np.array([places.get(text, 0) for text in met], dtype=np.int32)[cells.reason]
    dataset["time"] = dims, group.spread(cells.seconds, np.nan).reshape(shape), {"units": "s"}
    dataset["status"] = dims, group.spread(cells.status, Status.EXCLUDED).reshape(shape), flags(Status)
    dataset["reason"] = dims, group.spread(reason, 0).reshape(shape), {"texts": json.dumps(texts)}
    dataset["method"] = dims, group.spread(cells.method, Method.NONE).reshape(shape), flags(Method)
    dataset.attrs = {} if group.name == WORKLOADS else {"collective": group.name}
    return dataset.transpose(*(dim for dim in FIXED if dim in dims), ...)
