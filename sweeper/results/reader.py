"""Opening a result."""

import json
import logging
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from simcore.algorithms.registry import COLLECTIVES
from simcore.errors import InputError
from simcore.status import Method
from sweeper.execution.fingerprint import core_fingerprint
from sweeper.execution.group import WORKLOADS
from sweeper.execution.plan import MAX_CELLS
from sweeper.execution.series import Series
from sweeper.execution.timing import series_at
from sweeper.experiment.experiment import Experiment, parse_experiment
from sweeper.experiment.received import CONFIG, TIMINGS
from sweeper.inputs import values
from sweeper.inputs.errors import blamed, check_version
from sweeper.inputs.fit_record import FitRecord
from sweeper.inputs.json_file import parse_json
from sweeper.results.provenance import FORMAT_VERSION, stored_config
from sweeper.results.tree import flags

log = logging.getLogger(__name__)

ResultSource = xr.DataTree | str | Path


@dataclass(frozen=True)
class Result:
    path: Path
    tree: xr.DataTree
    trust_code: bool = False

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def files(self) -> list[Path]:
        return [self.path, self.path.with_name(CONFIG)]

    @property
    def groups(self) -> dict[str, xr.Dataset]:
        return {name: group.to_dataset() for name, group in self.tree.children.items()}

    @property
    def collectives(self) -> dict[str, xr.Dataset]:
        """`time`, `status`, `reason` and `method` of each collective."""
        return {name: group for name, group in sorted(self.groups.items()) if name in COLLECTIVES}

    @property
    def workloads(self) -> xr.Dataset | None:
        """The same for the traces, over platform, selector and workload."""
        return self.tree[WORKLOADS].to_dataset() if WORKLOADS in self.tree.children else None

    @cached_property
    def experiment(self) -> Experiment:
        """The experiment, from the result file alone."""
        return parse_experiment(stored_config(self.tree.attrs, str(self.path), self.trust_code))

    @cached_property
    def fits(self) -> dict[str, FitRecord]:
        """What each fitted platform says of its errors. A result may lack the attribute."""
        with blamed(f"{self.path}: fits"):
            documents = values.mapping(parse_json(str(self.tree.attrs.get("fits", "{}"))))
            return {name: FitRecord.parse(document) for name, document in documents.items()}

    def series(self, collective: str, **coordinates: Any) -> Series:
        """The series at these coordinates, for timing it at other sizes. See `sweeper.execution.timing.series_at`."""
        return series_at(self._timed_again, collective, **coordinates)

    @cached_property
    def _timed_again(self) -> Experiment:
        """The experiment, after one word of warning if its times and today's cannot be compared."""
        if self.tree.attrs.get("core_fingerprint") != core_fingerprint():
            log.warning(
                "%s has the times of another core, and is now combined with times of today's. "
                "Run its sweep again to have all from one.",
                self.path,
            )
        return self.experiment


def read_result(source: ResultSource, trust_code: bool = False) -> Result:
    """Loads a result folder or the `timings.nc` in it, or takes a tree. The file is closed, so a sweep can replace it.

    Without `trust_code`, whatever would run the Python that the result holds raises InputError.
    """
    if isinstance(source, xr.DataTree):
        return _of_tree(source, trust_code)
    if isinstance(source, xr.Dataset):
        raise InputError("a Dataset lacks the record of its sweep; give the whole tree, or a part made by `tree.sel`")
    path = values.path(source)
    path = path if path.is_file() else path / TIMINGS
    if not path.is_file():
        raise InputError(f"there is no {path}; name the folder that `collsweep run` wrote")
    try:
        # Given a name, HDF5 locks the file, which fails on many parallel file systems.
        with path.open("rb") as stream:
            with h5py.File(stream) as file:
                _check(path, file)
            stream.seek(0)
            tree = xr.load_datatree(stream, engine="h5netcdf", decode_timedelta=False)
            return Result(path, with_source(_with_methods(tree), path, trust_code), trust_code)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(f"cannot read {path} as a result ({error}); run the sweep again with `force=True`") from None


def with_source(tree: xr.DataTree, path: Path, trust_code: bool) -> xr.DataTree:
    """Notes the file, and the user's consent to its code, in the tree's encoding. No file can set that."""
    tree.encoding |= {"source": str(path.absolute()), "trust_code": trust_code}
    return tree


def _of_tree(tree: xr.DataTree, trust_code: bool) -> Result:
    """The result of a whole tree, or of one of its groups."""
    root = next((node for node in (tree, *tree.parents) if "format_version" in node.attrs), None)
    if root is None or any({"time", "status", "reason"} - set(group.data_vars) for group in root.children.values()):
        raise InputError(
            "the tree is not a result of collsweep; give what `open_result` returns, one job of a multirun, "
            'or a part made like tree.sel(nodes=8)["bcast"]'
        )
    check_version("the tree", int(root.attrs["format_version"]), FORMAT_VERSION)
    path = Path(os.path.relpath(root.encoding.get("source", TIMINGS)))
    tree = tree if tree is root else root.drop_nodes(set(root.children) - {str(tree.name)})
    return Result(path, _with_methods(tree), trust_code or root.encoding.get("trust_code", False))


def _with_methods(tree: xr.DataTree) -> xr.DataTree:
    """`method` is optional in the format. The given tree may be a user's, and stays as it is."""
    lacking = [name for name, group in tree.children.items() if "status" in group and "method" not in group]
    tree = tree.copy() if lacking else tree
    for name in lacking:
        status = tree[name]["status"]
        none = np.full(status.shape, Method.NONE, dtype=np.int8)
        tree[name]["method"] = xr.Variable(status.dims, none, flags(Method))
    return tree


def _check(path: Path, file: h5py.File) -> None:
    """Checks the file before xarray opens it: a newer format may not load, and damage prints a traceback there."""
    if (version := dict(file.attrs).get("format_version")) is None:
        raise InputError(f"{path} is not a result of collsweep; name the folder that `collsweep run` wrote")
    check_version(path, int(np.ravel(version)[0]), FORMAT_VERSION)
    names: list[bytes] = []
    file.id.links.visit(names.append)
    size = 0
    for name in map(bytes.decode, names):
        item = file[name] if isinstance(file.get(name, getlink=True), h5py.HardLink) else None
        is_array = isinstance(item, h5py.Dataset)
        # HDF5 would read any file of ours that these name, and a report would pass it on.
        if item is None or (is_array and (item.external or item.is_virtual)):
            raise InputError(f"{path} is not a result of collsweep: its {name} points to another file")
        size += (item.size or 0) if is_array else 0
    if size > 5 * MAX_CELLS:  # Four variables, and coordinates.
        raise InputError(f"{path} is not a result of collsweep: it is past the limit of {MAX_CELLS:,} cells")


def reason_texts(group: xr.Dataset | xr.DataTree) -> list[str]:
    """The texts that a group's `reason` indexes. The first is empty."""
    return list(json.loads(group["reason"].attrs["texts"]))
