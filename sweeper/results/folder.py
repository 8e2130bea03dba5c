"""Writing a result folder without ever losing or half-writing what it holds."""

import io
import itertools
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from simcore.errors import InputError
from simcore.status import Status
from sweeper.execution.cache import stamp
from sweeper.execution.clusters import without_default_client
from sweeper.execution.fingerprint import core_fingerprint
from sweeper.execution.group import CellArray, Group
from sweeper.execution.runner import Progress
from sweeper.experiment.experiment import Experiment
from sweeper.experiment.received import CONFIG, HEADER, TIMINGS
from sweeper.experiment.settings import Setting
from sweeper.inputs.errors import SweepError
from sweeper.inputs.files import read_file, replace_files
from sweeper.inputs.wording import count, value_text
from sweeper.results.changes import SIMULATED, lost_cells
from sweeper.results.provenance import config_files, provenance
from sweeper.results.reader import Result, read_result, reason_texts, with_source
from sweeper.results.tree import build_tree, coordinates, series_keys, timings

log = logging.getLogger(__name__)

UNFINISHED = "unfinished.nc"
_GAPS = [Status.PENDING, Status.FAILED, Status.PRUNED]


class ResultWriter:
    """Saves a running sweep over an earlier result, without losing a finished cell or mixing in times of other inputs.

    An earlier cell with the same key and core fills a gap in this sweep. If the earlier result has other cells too,
    it stays in place until this sweep has no pending cell.
    """

    def __init__(self, folder: Path, experiment: Experiment, groups: Sequence[Group], force: bool) -> None:
        check_folder(folder, experiment, groups, force)
        self._folder, self._experiment, self._groups, self._force = folder, experiment, groups, force
        self._checked = stamp(self._folder / TIMINGS)  # The file that a complete result may replace.
        self._known: dict[str, tuple[int, ...] | None] = {}
        self._kept: dict[str, CellArray] = {}
        self._other: xr.DataTree | None = None  # The earlier result, if some of its cells cannot be kept.
        self._said_where = False

    def save(self, progress: Progress) -> xr.DataTree:
        if _count(self._groups, _GAPS) or stamp(self._folder / TIMINGS) != self._checked:
            self._read_what_is_new()
        groups = [self._completed(group) for group in self._groups]
        tree = build_tree(self._provenance, groups, progress)
        tree.attrs["cells_kept"] = _count(self._groups, _GAPS) - _count(groups, _GAPS)
        if self._other is not None and _count(groups, [Status.PENDING]):
            self._write_aside(tree)
        else:
            self._write(tree, has_gaps=bool(_count(groups, _GAPS)))
        return with_source(tree, self._folder / TIMINGS, self._experiment.config.files.trusted)

    @cached_property
    def _provenance(self) -> dict[str, Any]:
        return provenance(self._experiment)

    def _write_aside(self, tree: xr.DataTree) -> None:
        write_result(self._folder, self._experiment, tree, UNFINISHED)
        self._known[UNFINISHED] = stamp(self._folder / UNFINISHED)
        if not self._said_where:
            self._said_where = True
            log.info(
                "%s has times of other inputs or another core, and stays until this sweep ends; see %s meanwhile.",
                self._folder / TIMINGS,
                UNFINISHED,
            )

    def _write(self, tree: xr.DataTree, has_gaps: bool) -> None:
        asked_for = self._force and not has_gaps
        lost = 0 if self._other is None or asked_for else lost_cells(self._other, tree)
        names = (f"earlier-{number}.nc" for number in itertools.count(1))
        backup = next(name for name in names if not (self._folder / name).exists()) if lost else None
        write_result(self._folder, self._experiment, tree, backup=backup)
        if backup:
            log.warning(
                "The earlier result has %s that this one lacks, so it is kept as %s.",
                count(lost, "finished cell"),
                self._folder / backup,
            )
        self._other, self._known[TIMINGS] = None, stamp(self._folder / TIMINGS)
        with suppress(OSError):
            (self._folder / UNFINISHED).unlink()

    def _read_what_is_new(self) -> None:
        """Reads the result files that changed since the last save, because another sweep may write here too."""
        for name in (TIMINGS, UNFINISHED):
            if (now := stamp(self._folder / name)) != self._known.get(name):
                self._known[name] = now
                if name == TIMINGS:
                    self._other = None
                with suppress(InputError):
                    earlier = read_result(self._folder / name).tree
                    if not self._keep(earlier) and name == TIMINGS:
                        self._other = earlier

    def _keep(self, earlier: xr.DataTree) -> bool:
        """Keeps the finished cells that this sweep has too, and says whether those were all."""
        arrays = {group.name: group.cells for group in self._groups}
        keys = series_keys(earlier) if earlier.attrs.get("core_fingerprint") == core_fingerprint() else {}
        left = 0
        for name, group in earlier.children.items():
            left += int(group["status"].isin(SIMULATED).sum())
            if name in keys and name in arrays:
                left -= _enter(group, keys[name], self._kept.setdefault(name, arrays[name].blank()))
        return not left

    def _completed(self, group: Group) -> Group:
        if group.name not in self._kept:
            return group
        kept = self._kept[group.name]
        cells = np.isin(group.cells.status, _GAPS) & np.isin(kept.status, SIMULATED)
        return replace(group, cells=group.cells.taking(cells, kept))


def _enter(group: xr.DataTree, keys: Sequence[bytes], array: CellArray) -> int:
    """Copies those of a stored group's finished cells that the array wants, and returns their number."""
    sizes = group["size"].to_numpy() if "size" in group.dims else np.zeros(1, dtype=np.int64)
    if len(keys) * len(sizes) != group["status"].size:  # Someone cut a part out and saved it.
        return 0
    seconds, status, reason, method = (
        group[name].transpose(..., "size", missing_dims="ignore").values.reshape(len(keys), len(sizes))
        for name in ("time", "status", "reason", "method")
    )
    rows = np.array([array.row_of.get(key, -1) for key in keys])[:, None]
    columns = array.sizes.searchsorted(sizes).clip(max=len(array.sizes) - 1)
    wanted = (rows >= 0) & (array.sizes[columns] == sizes) & (array.uses[rows, columns] > 0)
    series, size = cells = (wanted & np.isin(status, SIMULATED)).nonzero()
    places = rows[series, 0], columns[size]
    array.seconds[places], array.status[places], array.method[places] = seconds[cells], status[cells], method[cells]
    array.reason[places] = np.array([array.reason_number(text) for text in reason_texts(group)])[reason[cells]]
    return len(series)


def _count(groups: Sequence[Group], statuses: Sequence[Status]) -> int:
    return sum(group.cells.count(*statuses) for group in groups)


def check_folder(folder: Path, experiment: Experiment, groups: Sequence[Group], force: bool) -> None:
    """Refuses a folder that cannot be written, or whose result is not contained in the new one."""
    os.fsencode(folder)  # Refuses a name that the locale cannot hold now, and not after the work.
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"cannot write into {folder}: {existing} is no writable folder; choose another with `out=`")
    if force:
        return
    if (folder / CONFIG).exists() and not read_file(folder / CONFIG).startswith(HEADER.encode()):
        raise InputError(f"{folder / CONFIG} was not written by collsweep; choose another folder with `out=`")
    if (folder / TIMINGS).exists() and (loss := _loss(read_result(folder), experiment, groups)):
        raise InputError(
            f"{folder} holds another experiment: {loss}; "
            "choose another folder with `out=`, or replace it with `force=True`"
        )


def write_result(
    folder: Path, experiment: Experiment, tree: xr.DataTree, name: str = TIMINGS, backup: str | None = None
) -> None:
    """Writes the tree, and beside `timings.nc` also `config.yaml`. `backup` names a copy of the replaced file."""
    # In memory first, because HDF5 does not survive a full disk.
    content = io.BytesIO()
    with without_default_client():
        tree.to_netcdf(content, engine="h5netcdf")
    files: dict[Path, bytes | memoryview] = {folder / name: content.getbuffer()}
    if name == TIMINGS:
        files |= config_files(experiment, folder)
    try:
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
        replace_files({folder / backup: (folder / name).read_bytes(), **files} if backup else files)
    except OSError as error:
        raise SweepError(
            f"cannot write the result into {folder}: {error.strerror}; free some space or choose another folder "
            "with `out=`. Finished cells are in the cache, and the same command resumes"
        ) from None


def _loss(old: Result, experiment: Experiment, groups: Sequence[Group]) -> str | None:
    """What the old result has that the new one would not."""
    for key in ("name", "accuracy"):
        if old.tree.attrs[key] != getattr(experiment, key):
            return f"its {key} is {old.tree.attrs[key]!r}, not {getattr(experiment, key)!r}"
    new = {group.name: coordinates(group) for group in groups}
    for name, group in old.tree.children.items():
        if name not in new:
            return f"it has {name}, and this one does not"
        for dimension, coordinate in group.coords.items():
            kept = set(np.ravel(new[name].coords.get(dimension, [])).tolist())
            for value in np.ravel(coordinate).tolist():
                if value not in kept:
                    return f"its {name} has {dimension} {value_text(str(dimension), value)}, and this one does not"
        for setting in experiment.settings:
            if setting not in group.coords and Setting().text not in np.ravel(new[name][setting]).tolist():
                return f"it has each platform's own {setting}, and this one does not"
    for shared in (group for group in groups if group.name in old.tree.children):
        before, after = old.tree[shared.name]["status"], timings(shared)["status"]
        lost = int(((before != Status.EXCLUDED) & (after == Status.EXCLUDED)).sum()) if before.dims == after.dims else 0
        if lost:
            return f"it has {count(lost, 'cell')} of {shared.name} that this one excludes"
    return None
