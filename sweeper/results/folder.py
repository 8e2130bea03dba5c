"""Writing a result folder without ever losing or half-writing what it holds."""

import io
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from simcore.errors import InputError
from simcore.status import Status
from sweeper.execution.clusters import without_default_client
from sweeper.execution.group import Group
from sweeper.experiment.experiment import Experiment
from sweeper.experiment.received import CONFIG, HEADER, TIMINGS
from sweeper.experiment.settings import Setting
from sweeper.inputs.errors import SweepError
from sweeper.inputs.files import read_file, replace_files
from sweeper.inputs.wording import count
from sweeper.results.config import config_files
from sweeper.results.reader import Result, open_result
from sweeper.results.tree import coordinates, timings


def check_folder(folder: Path, experiment: Experiment, groups: Sequence[Group], force: bool) -> None:
    """Refuses a folder that cannot be written, or whose result is not contained in the new one."""
    os.fsencode(folder)  # Refuses a name that the locale cannot hold now, and not after the work.
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"cannot write into {folder}: {existing} is no writable folder; choose another with --out")
    if force:
        return
    if (folder / CONFIG).exists() and not read_file(folder / CONFIG).startswith(HEADER.encode()):
        raise InputError(f"{folder / CONFIG} was not written by collsweep; choose another folder with --out")
    if (folder / TIMINGS).exists() and (loss := _loss(open_result(folder), experiment, groups)):
        raise InputError(
            f"{folder} holds another experiment: {loss}; choose another folder with --out, or replace it with --force"
        )


def write_result(
    folder: Path, experiment: Experiment, tree: xr.DataTree, name: str = TIMINGS, backup: str | None = None
) -> None:
    """`config.yaml` goes with `timings.nc` only. `backup` names a copy of the file that is replaced."""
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
            "with --out. Finished cells are in the cache, and the same command resumes"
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
                    return f"its {name} has {dimension} {value}, and this one does not"
        for setting in experiment.settings:
            if setting not in group.coords and Setting().text not in np.ravel(new[name][setting]).tolist():
                return f"it has each platform's own {setting}, and this one does not"
    for own in (own for own in groups if own.name in old.tree.children):
        before, after = old.tree[own.name]["status"], timings(own)["status"]
        if before.dims == after.dims and (
            lost := int(((before != Status.EXCLUDED) & (after == Status.EXCLUDED)).sum())
        ):
            return f"it has {count(lost, 'cell')} of {own.name} that this one excludes"
    return None
