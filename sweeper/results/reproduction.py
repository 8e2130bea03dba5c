"""Simulating a result's cells again, from its file alone and without the cache."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr

from simcore.status import Status
from sweeper.execution.cache import Cache
from sweeper.execution.group import Group
from sweeper.execution.plan import plan
from sweeper.execution.runner import Runner, Watch
from sweeper.experiment.axes import FIXED, further_axes
from sweeper.experiment.cluster import Cluster
from sweeper.results.changes import SIMULATED
from sweeper.results.folder import check_folder, write_result
from sweeper.results.provenance import provenance
from sweeper.results.reader import Result
from sweeper.results.slices import with_dims
from sweeper.results.tree import build_tree, coordinates


def sampled(result: Result, sample: int | None, seed: int) -> xr.DataTree:
    """The result with only its simulated cells, or that many of them drawn at random. The others are excluded."""
    groups = result.groups
    simulated = [group["status"].isin(SIMULATED) for group in groups.values()]
    flat = np.concatenate([mask.values.ravel() for mask in simulated])
    if sample is not None:
        flat[np.random.default_rng(seed).permutation(flat.nonzero()[0])[sample:]] = False
    parts = np.split(flat, np.cumsum([mask.size for mask in simulated])[:-1])
    for (name, group), mask, part in zip(list(groups.items()), simulated, parts, strict=True):
        drawn = group.assign(status=group["status"].where(part.reshape(mask.shape), Status.EXCLUDED))
        swept = [axis.name for axis in further_axes(result.experiment, name) if len(axis.points) > 1]
        groups[name] = with_dims(drawn, [*FIXED, *swept])  # Those that `tree.sel` dropped.
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=result.tree.attrs), **groups})


def rerun(result: Result, cells: xr.DataTree, cluster: Cluster, watch: Watch, out: Path | None = None) -> xr.DataTree:
    """Simulates the finished cells of `cells` again on `cluster`. The cluster that the result names is never used."""
    experiment = replace(result.experiment, cluster=cluster)
    experiment.check_consent()
    groups = [_chosen(group, cells.children) for group in plan(experiment) if group.name in cells.children]
    if out is not None:
        check_folder(out, experiment, groups, force=False)
    with Cache(None) as cache, Runner([group.cells for group in groups], cache, cluster, watch=watch) as runner:
        runner.run()
    tree = build_tree(provenance(experiment), groups, runner.progress)
    if out is not None:
        write_result(out, experiment, tree)
    return tree


def _chosen(group: Group, stored: Mapping[str, xr.DataTree]) -> Group:
    """The group with only the stored cells. They are matched by label, as `openmpi.*` may match more today."""
    today = coordinates(group)
    dims = [axis.name for axis in group.axes if axis.name in today.dims]
    simulated = stored[group.name]["status"].isin(SIMULATED).reset_coords(drop=True)
    cells = simulated.reindex({dim: today[dim].values for dim in dims}, fill_value=False).transpose(*dims)
    return group.only(cells.values.reshape(group.wanted.shape))
