"""The `workloads` list: traces, and the selectors to replay them with."""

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

_KEYS = ("trace", "name", "selectors", "ranks_per_node", "hostfile", "dialect")
DEFAULT_SELECTOR = "simgrid.default"


@dataclass(frozen=True, eq=False)
class Workload:
    """The trace is parsed when first needed, so merely opening a result does not pay for that."""

    name: str
    file: str
    files: Sequence[TraceFile] = field(repr=False)
    entries: tuple[Entry, ...]
    ranks_per_node: int | None
    hostfile: tuple[bytes, str] | None  # Its content and its name.
    dialect: str | None = None  # None: detected.

    @cached_property
    def trace(self) -> Trace:
        return parse_trace(self.file, self.files, self.dialect)

    def selectors(self) -> tuple[Candidate, ...]:
        found: list[Candidate] = []
        for entry in self.entries:
            if entry.pattern in registry.FAMILIES:
                raise InputError(f"{entry.pattern} is a library; for its own choices write {entry.pattern}.default")
            entries.check_known(entry)
            for collective in registry.COLLECTIVES:
                found += entries.candidates(entry, collective, {})
        return tuple(dict.fromkeys(found))

    def hosts(self, platform: Platform) -> Ints:
        ranks = self.trace.ranks
        if self.ranks_per_node is None:
            return place_ranks(platform, ranks, parse_hostfile(*self.hostfile, platform) if self.hostfile else None)
        if (nodes := -(-ranks // self.ranks_per_node)) > len(platform.hosts):
            raise InputError(
                f"its {ranks:,} ranks need {nodes:,} nodes, more than the {len(platform.hosts):,} hosts of "
                f"{platform.name}; raise its ranks_per_node"
            )
        return np.arange(ranks) // min(self.ranks_per_node, ranks)


def parse_workloads(section: Any, files: Files) -> dict[str, Workload]:
    """By name."""
    listed = [item if isinstance(item, Mapping) else {"trace": item} for item in values.listed(section)]
    listed = [_given(values.mapping(item, _KEYS)) for item in listed]
    for keys in listed:
        if "trace" not in keys:
            raise InputError(f"{keys!r} names no trace; write {{trace: ./app.index, selectors: [openmpi.default]}}")
    traces = list(dict.fromkeys(values.text(keys["trace"]) for keys in listed))
    names = dict(zip(traces, short_names(traces), strict=True))
    workloads = {}
    for keys in listed:
        name = values.text(keys.get("name", names[values.text(keys["trace"])]))
        if name in workloads:
            raise InputError(f"two workloads are both called {name}; give one a `name`")
        with blamed(name):
            workloads[name] = _workload(name, keys, files)
    return workloads


def _given(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}


def _workload(name: str, keys: Mapping[str, Any], files: Files) -> Workload:
    if "hostfile" in keys and "ranks_per_node" in keys:
        raise InputError("hostfile and ranks_per_node both place the ranks; keep one")
    trace = values.text(keys["trace"])
    with blamed("selectors"):
        listed = values.several(keys.get("selectors", DEFAULT_SELECTOR), lambda one: parse_entry(one, files))
    with blamed("ranks_per_node"):
        per_node = values.whole(keys["ranks_per_node"]) if "ranks_per_node" in keys else None
    hostfile = values.text(keys["hostfile"]) if "hostfile" in keys else None
    placed = (files.read(hostfile), hostfile) if hostfile else None
    with blamed("dialect"):
        dialect = parse_dialect(str(keys["dialect"])) if "dialect" in keys else None
    return Workload(name, trace, files.read_trace(trace), listed, per_node, placed, dialect)
