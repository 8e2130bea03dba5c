"""Where two results differ: in how they were made, in their cells and in their winners."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from simcore.labels import Label
from simcore.status import Status
from sweeper.experiment.settings import Setting
from sweeper.inputs.yaml_file import parse_mapping
from sweeper.libraries.dispatch import AlgorithmCall
from sweeper.results.slices import valid_seconds
from sweeper.results.winners import candidates, is_fastest, ratio, undecided, winners

# The statuses that the core gave. The others say that a cell was not simulated, or not to its end.
SIMULATED = [Status.DONE, Status.UNSURE, Status.NOT_APPLICABLE, Status.INVALID]


@dataclass(frozen=True)
class Changes:
    """How one group differs between two results. The frames are indexed by coordinates."""

    compared: int
    only_before: int
    only_after: int
    cells: pd.DataFrame  # before, after (seconds), status_before, status_after
    winners: pd.DataFrame  # before, after (labels), and the old winner's `loss` against the new one, as a ratio
    sizes: list[int]  # Those that both have.


def tree_changes(before: xr.DataTree, after: xr.DataTree, tolerance: float) -> dict[str, Changes]:
    """The changes in each group. Times within the relative `tolerance` are the same."""
    changes = {}
    for name in dict.fromkeys([*before.children, *after.children]):
        pair = [tree[name].to_dataset()[["time", "status"]] for tree in (before, after) if name in tree.children]
        if len(pair) == 2:
            changes[name] = _changes(*_comparable(*pair), tolerance)
        else:
            counts = [int(_simulated(pair[0]).sum()) if name in tree.children else 0 for tree in (before, after)]
            changes[name] = Changes(0, counts[0], counts[1], pd.DataFrame(), pd.DataFrame(), [])
    return changes


def lost_cells(before: xr.DataTree, after: xr.DataTree) -> int:
    """How many simulated cells of one result are not simulated at the same coordinates in the other."""
    lost = 0
    for name, group in before.children.items():
        lost += int(_simulated(old := group.to_dataset()[["status"]]).sum())
        if name in after.children:
            new = after[name].to_dataset()[["status"]]
            old, new = (part.reset_coords(drop=True) for part in (_widened(old, new), _widened(new, old)))
            old, new = xr.align(old, new, join="inner")
            added = [dim for dim in old.dims if dim not in group.dims]
            lost -= int((_simulated(old) & _simulated(new)).any(added).sum())
    return lost


def causes(before: Mapping[Any, Any], after: Mapping[Any, Any]) -> Iterator[str]:
    """What differs in the root attributes that can change a cell."""
    configs = [parse_mapping(attrs["config"], "the stored config") for attrs in (before, after)]
    for key in dict.fromkeys([*configs[0], *configs[1]]):
        if key not in ("name", "cluster") and configs[0].get(key) != configs[1].get(key):
            yield f"{key}: {json.dumps(configs[0].get(key))} -> {json.dumps(configs[1].get(key))}"
    for key in ("files", "traces"):
        old, new = json.loads(before[key]), json.loads(after[key])
        yield from (f"{name}: its content changed" for name in old if new.get(name, old[name]) != old[name])
    old, new = ({"core": attrs["core_fingerprint"], **json.loads(attrs["versions"])} for attrs in (before, after))
    yield from (f"{name}: {old[name]} -> {new[name]}" for name in old if new.get(name, old[name]) != old[name])


def _simulated(group: xr.Dataset) -> xr.DataArray:
    return group["status"].isin(SIMULATED)


def _comparable(before: xr.Dataset, after: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset]:
    """Both with the same dimensions. If each has one platform, those two are compared, whatever their names."""
    before, after = _widened(before, after), _widened(after, before)
    if before.sizes["platform"] == after.sizes["platform"] == 1:
        label = " -> ".join(dict.fromkeys(group["platform"].item() for group in (before, after)))
        before, after = (group.assign_coords(platform=[label]) for group in (before, after))
    before, after = before.reset_coords(drop=True), after.reset_coords(drop=True)
    return before, after.transpose(*before["time"].dims)


def _widened(group: xr.Dataset, other: xr.Dataset) -> xr.Dataset:
    """Adds each dimension that only the other group has. If the other lacks this one's value, it gets all values."""
    for dim in (dim for dim in other["status"].dims if dim not in group.dims):
        labels = other[dim].values.tolist()
        value = group[dim].item() if dim in group.coords and not group[dim].ndim else Setting().text
        group = group.drop_vars([dim], errors="ignore").expand_dims(
            {dim: [value] if value in labels else labels}, axis=-1
        )
    return group


def _changes(before: xr.Dataset, after: xr.Dataset, tolerance: float) -> Changes:
    old, new = xr.align(before, after, join="inner")
    both = (_simulated(old) & _simulated(new)).values
    same = np.isclose(old["time"], new["time"], rtol=tolerance, atol=0, equal_nan=True)
    changed = both & ~(same & (old["status"] == new["status"]).values)
    columns = {
        "before": old["time"].values,
        "after": new["time"].values,
        "status_before": old["status"].values,
        "status_after": new["status"].values,
    }
    compared = int(both.sum())
    only_before, only_after = (int(_simulated(group).sum()) - compared for group in (before, after))
    cells = _frame(old["time"], changed, columns)
    sizes = old["size"].values.tolist() if "size" in old.dims else []
    return Changes(compared, only_before, only_after, cells, _winners(before, after, tolerance), sizes)


def _winners(before: xr.Dataset, after: xr.Dataset, tolerance: float) -> pd.DataFrame:
    """The points at which none of the algorithms that were fastest is among the fastest any more."""
    dim = "algorithm" if "algorithm" in before.dims else "selector"
    groups = [group.transpose(dim, ...) for group in xr.align(before, after, join="inner", exclude=[dim])]
    labels = [*map(Label, dict.fromkeys(label for group in groups for label in group[dim].values.tolist()))]
    labels = [labels[at] for at in candidates(labels)]
    old, new = (valid_seconds(group).reindex({dim: labels}).fillna(np.inf).values for group in groups)
    statuses = [group["status"].reindex({dim: labels}, fill_value=Status.EXCLUDED).values for group in groups]
    was_fastest, now_fastest = is_fastest(old, 1 + tolerance), is_fastest(new, 1 + tolerance)
    changed = was_fastest.any(axis=0) & now_fastest.any(axis=0) & ~(was_fastest & now_fastest).any(axis=0)
    changed &= ~undecided(np.concatenate(statuses))
    # A winner whose time is unsure in the other result may be the fastest there too.
    changed &= ~((was_fastest | now_fastest) & np.equal(statuses, Status.UNSURE).any(axis=0)).any(axis=0)
    frame = _frame(groups[0]["time"].isel({dim: 0}), changed, {})
    points = frame.index.to_frame(index=False).to_dict("records")

    def call(label: Label, at: int) -> AlgorithmCall:
        nodes, per_node, size = (points[at][name] for name in ("nodes", "ranks_per_node", "size"))
        return AlgorithmCall(before.attrs["collective"], label, nodes * per_node, size, per_node)

    for side, seconds, status in zip(("before", "after"), (old, new), statuses, strict=True):
        won = winners(labels, seconds[:, changed], status[:, changed], call if dim == "algorithm" else None)
        frame[side] = np.array(labels)[won]
    kept = np.where(was_fastest, new, np.inf).min(axis=0)
    return frame.assign(loss=ratio(kept[changed], new.min(axis=0)[changed]))


def _frame(like: xr.DataArray, cells: Any, columns: Mapping[str, Any]) -> pd.DataFrame:
    places = cells.nonzero()
    coordinates = [like[dim].values[at] for dim, at in zip(like.dims, places, strict=True)]
    index = pd.MultiIndex.from_arrays(coordinates, names=like.dims)
    return pd.DataFrame({name: values[places] for name, values in columns.items()}, index=index)
