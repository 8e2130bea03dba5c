"""The `workloads` list: profiles and traces, and the selectors to time them under."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from simcore.algorithms import registry
from simcore.arrays import Ints
from simcore.errors import InputError
from simcore.network import Platform
from simcore.network.hostfile import parse_hostfile
from simcore.traces import Trace, TraceFile, parse_trace, place_ranks
from simcore.traces.dialect import parse_dialect
from sweeper.experiment.algorithms import entries
from sweeper.experiment.algorithms.candidate import Candidate
from sweeper.experiment.algorithms.entries import Entry, parse_entry
from sweeper.experiment.files import Files, short_names
from sweeper.inputs import values
from sweeper.inputs.errors import blamed
from sweeper.inputs.placement import Placement
from sweeper.inputs.profile import Profile, parse_profile
from sweeper.libraries.registry import WITH_FILES

_KEYS = ("name", "selectors", "ranks_per_node", "placement")
_KEYS_OF = {"trace": ("trace", *_KEYS, "hostfile", "dialect", "all_ranks"), "profile": ("profile", *_KEYS)}
DEFAULT_SELECTOR = "simgrid.default"
ALL_RANKS = "A trace has no communicators, so every collective is taken to be on all ranks."


@dataclass(frozen=True, eq=False)
class Workload:
    name: str
    file: str
    entries: tuple[Entry, ...]
    placement: Placement | None  # None leaves it to the experiment.

    @property
    def is_placed(self) -> bool:
        return self.placement is not None

    def selectors(self) -> tuple[Candidate, ...]:
        found: list[Candidate] = []
        for entry in self.entries:
            if entry.pattern in registry.FAMILIES:
                raise InputError(f"{entry.pattern} is a library; for its own choices write {entry.pattern}.default")
            entries.check_known(entry)
            for collective in registry.COLLECTIVES:
                found += entries.candidates(entry, collective, {})
        return tuple(dict.fromkeys(found))


@dataclass(frozen=True, eq=False)
class ProfileWorkload(Workload):
    profile: Profile


@dataclass(frozen=True, eq=False)
class TraceWorkload(Workload):
    """The trace is parsed when first needed, so merely opening a result does not pay for that."""

    files: Sequence[TraceFile] = field(repr=False)
    ranks_per_node: int | None
    hostfile: tuple[bytes, str] | None  # Its content and its name.
    dialect: str | None = None  # None: detected.
    all_ranks: bool = False  # The user's word that the application makes every collective on all its ranks.

    @cached_property
    def trace(self) -> Trace:
        return parse_trace(self.file, self.files, self.dialect)

    @property
    def is_placed(self) -> bool:
        return bool(self.placement or self.hostfile)

    def hosts(self, platform: Platform, placement: Placement) -> Ints:
        ranks, most = self.trace.ranks, placement.most_nodes(platform)
        if self.hostfile:
            return place_ranks(platform, ranks, parse_hostfile(*self.hostfile, platform))
        if self.ranks_per_node is None and not placement.node_list:
            if placement.seed is None:
                return place_ranks(platform, ranks)
            return np.resize(placement.hosts(platform, min(ranks, most), 1), ranks)
        per_node = min(self.ranks_per_node or -(-ranks // most), ranks)
        if (nodes := -(-ranks // per_node)) > most:
            raise InputError(
                f"its {ranks:,} ranks need {nodes:,} nodes, more than the {placement.room(platform)}; "
                "raise its ranks_per_node"
            )
        return placement.hosts(platform, nodes, per_node, ranks)

    def check_tunable(self) -> None:
        if self.trace.is_recording and not self.all_ranks:
            raise InputError(
                f"{self.file} is a SimGrid recording, which has lost its communicators, so a table would be for "
                "collectives on all ranks. Record the application with `collsweep profile`, or add `all_ranks=True` "
                "if it makes each collective on all its ranks"
            )


def parse_workloads(section: Any, files: Files) -> dict[str, Workload]:
    """By name."""
    listed = list(map(_keys, values.listed(section)))
    paths = list(dict.fromkeys(path for path, _ in listed))
    names = dict(zip(paths, short_names(paths), strict=True))
    workloads: dict[str, Workload] = {}
    for path, keys in listed:
        name = values.text(keys.get("name", names[path]))
        if name in workloads:
            raise InputError(f"two workloads are both called {name}; give one a `name`")
        with blamed(name):
            workloads[name] = (profile_workload if "profile" in keys else _trace)(name, path, keys, files)
    return workloads


def _keys(item: Any) -> tuple[str, dict[str, Any]]:
    """An entry's file, and the keys that it gives."""
    if not isinstance(item, Mapping):
        item = {"profile" if values.text(item).lower().endswith((".csv", ".tsv")) else "trace": item}
    keys = {key: value for key, value in item.items() if value is not None}
    kind = "profile" if "profile" in keys else "trace"
    if kind not in (keys := values.mapping(keys, _KEYS_OF[kind])):
        raise InputError(f"{keys!r} names no trace and no profile; write {{profile: ./calls.csv}}")
    return values.text(keys[kind]), keys


def _optional(keys: Mapping[str, Any], key: str, parse: Any) -> Any:
    with blamed(key):
        return parse(keys[key]) if key in keys else None


def _selectors(keys: Mapping[str, Any], default: str | list[str], files: Files) -> tuple[Entry, ...]:
    with blamed("selectors"):
        return values.several(keys.get("selectors", default), lambda one: parse_entry(one, files))


def profile_workload(
    name: str, path: str, keys: Mapping[str, Any], files: Files, otherwise: Sequence[str] = ()
) -> Workload:
    """Its selector is by default a plain run of the library that it names. If it names none, they are `otherwise`."""
    profile = parse_profile(files.read(path), path)
    if not profile.tunable:
        raise InputError(f"{path} has no blocking collective on several ranks, so there is nothing to time or tune")
    if per_node := _optional(keys, "ranks_per_node", values.whole):
        profile = profile.on_nodes_of(per_node)
    library = WITH_FILES.get((profile.job.library or "").partition(" ")[0]) or next(iter(WITH_FILES.values()))
    plain = library.first_plain(profile.release(library.name)) or library.default
    selectors = _selectors(keys, list(otherwise) if otherwise and not profile.job.library else plain, files)
    return ProfileWorkload(name, path, selectors, _optional(keys, "placement", Placement.parse), profile)


def _trace(name: str, path: str, keys: Mapping[str, Any], files: Files) -> Workload:
    if "hostfile" in keys and (others := sorted(keys.keys() & {"ranks_per_node", "placement"})):
        raise InputError(f"hostfile and {others[0]} both place the ranks; keep one")
    hostfile = _optional(keys, "hostfile", values.text)
    return TraceWorkload(
        name,
        path,
        _selectors(keys, DEFAULT_SELECTOR, files),
        _optional(keys, "placement", Placement.parse),
        files.read_trace(path),
        _optional(keys, "ranks_per_node", values.whole),
        (files.read(hostfile), hostfile) if hostfile else None,
        _optional(keys, "dialect", lambda dialect: parse_dialect(str(dialect))),
        bool(_optional(keys, "all_ranks", values.flag)),
    )
