"""Saving a running sweep over an earlier result, without losing a finished cell or mixing times of other inputs."""

import itertools
import logging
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
from sweeper.execution.fingerprint import core_fingerprint
from sweeper.execution.group import Group
from sweeper.execution.runner import Tally
from sweeper.execution.sheet import Sheet
from sweeper.experiment.experiment import Experiment
from sweeper.experiment.received import TIMINGS
from sweeper.inputs.wording import count
from sweeper.results import tree as trees
from sweeper.results.changes import SIMULATED, lost_cells
from sweeper.results.folder import write_result
from sweeper.results.provenance import provenance
from sweeper.results.reader import open_result, reason_texts

log = logging.getLogger(__name__)

UNFINISHED = "unfinished.nc"
_GAPS = [Status.PENDING, Status.FAILED, Status.PRUNED]


class Saver:
    """An earlier cell with the same key and core fills a gap in this sweep.

    If the earlier result has other cells too, it stays until this sweep has settled all of its own.
    """

    def __init__(self, folder: Path, experiment: Experiment, groups: Sequence[Group], force: bool) -> None:
        self._folder, self._experiment, self._groups, self._force = folder, experiment, groups, force
        self._checked = self._stamp(TIMINGS)  # `check_folder` lets a complete result replace this one.
        self._known: dict[str, tuple[int, ...] | None] = {}
        self._kept: dict[str, Sheet] = {}
        self._other: xr.DataTree | None = None  # The earlier result, if some of its cells cannot be kept.
        self._said_where = False

    def save(self, tally: Tally) -> xr.DataTree:
        if _count(self._groups, _GAPS) or self._stamp(TIMINGS) != self._checked:
            self._read_what_is_new()
        groups = [self._completed(group) for group in self._groups]
        tree = trees.build_tree(self._provenance, groups, tally)
        tree.attrs["cells_kept"] = _count(self._groups, _GAPS) - _count(groups, _GAPS)
        if self._other is not None and _count(groups, [Status.PENDING]):
            self._write_aside(tree)
        else:
            self._write(tree, has_gaps=bool(_count(groups, _GAPS)))
        return tree

    @cached_property
    def _provenance(self) -> dict[str, Any]:
        return provenance(self._experiment)

    def _write_aside(self, tree: xr.DataTree) -> None:
        write_result(self._folder, self._experiment, tree, UNFINISHED)
        self._known[UNFINISHED] = self._stamp(UNFINISHED)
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
        self._other, self._known[TIMINGS] = None, self._stamp(TIMINGS)
        with suppress(OSError):
            (self._folder / UNFINISHED).unlink()

    def _read_what_is_new(self) -> None:
        """At every save, because another sweep may have written here since the last."""
        for name in (TIMINGS, UNFINISHED):
            if (stamp := self._stamp(name)) != self._known.get(name):
                self._known[name] = stamp
                if name == TIMINGS:
                    self._other = None
                with suppress(InputError):
                    earlier = open_result(self._folder / name).tree
                    if not self._keep(earlier) and name == TIMINGS:
                        self._other = earlier

    def _keep(self, earlier: xr.DataTree) -> bool:
        """Whether this sweep has a place for every finished cell."""
        sheets = {group.name: group.sheet for group in self._groups}
        keys = trees.series_keys(earlier) if earlier.attrs.get("core_fingerprint") == core_fingerprint() else {}
        left = 0
        for name, group in earlier.children.items():
            left += int(group["status"].isin(SIMULATED).sum())
            if name in keys and name in sheets:
                left -= _enter(group, keys[name], self._kept.setdefault(name, sheets[name].blank()))
        return not left

    def _completed(self, group: Group) -> Group:
        if group.name not in self._kept:
            return group
        kept = self._kept[group.name]
        cells = np.isin(group.sheet.status, _GAPS) & np.isin(kept.status, SIMULATED)
        return replace(group, sheet=group.sheet.taking(cells, kept))

    def _stamp(self, name: str) -> tuple[int, ...] | None:
        with suppress(OSError):
            stat = (self._folder / name).stat()
            return stat.st_ino, stat.st_mtime_ns, stat.st_size
        return None


def _enter(group: xr.DataTree, keys: Sequence[bytes], sheet: Sheet) -> int:
    """Copies those of a stored group's finished cells that the sheet wants, and returns their number."""
    sizes = group["size"].to_numpy() if "size" in group.dims else np.zeros(1, dtype=np.int64)
    if len(keys) * len(sizes) != group["status"].size:  # Someone cut a part out and saved it.
        return 0
    seconds, status, reason = (
        group[name].transpose(..., "size", missing_dims="ignore").values.reshape(len(keys), len(sizes))
        for name in ("time", "status", "reason")
    )
    lines = np.array([sheet.lines.get(key, -1) for key in keys])[:, None]
    columns = sheet.sizes.searchsorted(sizes).clip(max=len(sheet.sizes) - 1)
    wanted = (lines >= 0) & (sheet.sizes[columns] == sizes) & (sheet.uses[lines, columns] > 0)
    series, size = cells = (wanted & np.isin(status, SIMULATED)).nonzero()
    places = lines[series, 0], columns[size]
    sheet.seconds[places], sheet.status[places] = seconds[cells], status[cells]
    sheet.reason[places] = np.array([sheet.number(text) for text in reason_texts(group)])[reason[cells]]
    return len(series)


def _count(groups: Sequence[Group], statuses: Sequence[Status]) -> int:
    return sum(int(group.sheet.uses[np.isin(group.sheet.status, statuses)].sum()) for group in groups)
