"""A fitted platform's key `fit`: what was measured, and how far off the platform was on calls that were held out."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple, Self

from simcore.algorithms.registry import COLLECTIVES
from simcore.errors import InputError
from simcore.units import format_size
from sweeper.inputs import values
from sweeper.inputs.errors import blamed
from sweeper.inputs.measurements.benchmark_output import BUFFER_SIZED
from sweeper.inputs.measurements.records import Measured

KINDS = {"one_rank_per_node": "one rank a node", "one_node": "one node", "shared_nodes": "shared nodes"}
LARGE_BUFFER = 256 << 10  # on a typical network

_HALVES, _RANGES = ("small", "large"), {"nodes": values.whole, "ranks_per_node": values.whole, "sizes": values.size}
# Errors are means of |ln(predicted / measured)|, in which no cell counts for more than this.
_MOST_ERROR = 1.0
_UNMEASURED_ERROR = 0.3  # About that of collectives on full nodes, after a fit to ping-pong alone.
_BORROWED_CALLS = 2  # The error of a few calls says little, so that of a wider set counts as so many more.
_EXTRAPOLATION = 1.25

Group = tuple[str, str]  # a collective and a kind of layout


def kind_of(nodes: int, ranks_per_node: int) -> str:
    return "one_rank_per_node" if ranks_per_node == 1 else "one_node" if nodes == 1 else "shared_nodes"


class HeldOut(NamedTuple):
    error: float
    calls: int

    @classmethod
    def of(cls, cells: Sequence[tuple[Measured, float]]) -> Self:
        error = fmean(min(abs(math.log(seconds / row.seconds)), _MOST_ERROR) for row, seconds in cells)
        return cls(error, len({row.call for row, _ in cells}))


class Coverage(NamedTuple):
    ranges: Mapping[str, tuple[int, int]]  # of the nodes, ranks per node and sizes that were fitted
    held_out: Mapping[str, HeldOut]  # for the small calls and for the large ones, if there were any

    @property
    def error(self) -> float:
        """The share by which a time is off, over both."""
        return math.expm1(fmean(*zip(*self.held_out.values(), strict=True)))


class Doubt(NamedTuple):
    """Of one predicted call."""

    error: float  # The share by which a time is typically off.
    beyond: tuple[str, ...]  # In what it lies beyond the measurements.


@dataclass(frozen=True)
class FitRecord:
    groups: Mapping[Group, Coverage] = field(default_factory=dict)
    # Calls with a smaller buffer on each rank are mostly latency, and the model errs on them for other reasons.
    large_buffer: int = LARGE_BUFFER
    unsimulated_defaults: frozenset[str] = frozenset()  # collectives whose plain run is not the simulated one

    @classmethod
    def of(
        cls, rows: Sequence[Measured], held_out: Sequence[float], large_buffer: int, unsimulated: Iterable[str]
    ) -> Self:
        """`held_out` has each row's predicted time, or NaN."""
        grouped, groups = defaultdict(list), {}
        for row, seconds in zip(rows, held_out, strict=True):
            grouped[row.collective, kind_of(row.nodes, row.ranks_per_node)].append((row, seconds))
        for group, cells in sorted(grouped.items()):
            columns = zip(*(row.call[1:] for row, _ in cells), strict=True)
            ranges = {name: (min(column), max(column)) for name, column in zip(_RANGES, columns, strict=True)}
            timed = [cell for cell in cells if not math.isnan(cell[1])]
            halves = {half: [cell for cell in timed if _half(*cell[0].call, large_buffer) == half] for half in _HALVES}
            groups[group] = Coverage(ranges, {half: HeldOut.of(part) for half, part in halves.items() if part})
        return cls(groups, large_buffer, frozenset(unsimulated))

    @classmethod
    def parse(cls, document: Any) -> Self:
        keys, groups = values.mapping(document, ["large_buffer", "unsimulated_defaults", *COLLECTIVES]), {}
        large_buffer = _key("large_buffer", keys.pop("large_buffer", LARGE_BUFFER), values.size)
        with blamed("unsimulated_defaults"):
            unsimulated = frozenset(map(values.collective, values.listed(keys.pop("unsimulated_defaults", None))))
        for name, kinds in keys.items():
            for kind, entry in _key(name, kinds, partial(values.mapping, keys=KINDS)).items():
                groups[name, kind] = _key(f"{name}: {kind}", entry, _coverage)
        return cls(groups, large_buffer, unsimulated)

    def document(self) -> dict[str, Any]:
        found: dict[str, Any] = {"large_buffer": format_size(self.large_buffer)}
        if self.unsimulated_defaults:
            found["unsimulated_defaults"] = sorted(self.unsimulated_defaults)
        for (collective, kind), (ranges, held_out) in self.groups.items():
            errors = {
                half: {"error": f"{math.expm1(of.error):.0%}", "calls": of.calls} for half, of in held_out.items()
            }
            found.setdefault(collective, {})[kind] = {
                key: range_text(key, ends) for key, ends in ranges.items()
            } | errors
        return found

    def doubt(self, collective: str, nodes: int, ranks_per_node: int, size: int) -> Doubt:
        """The error of the most like calls, drawn towards that of their collective, their size and their layouts."""
        kind, half = kind_of(nodes, ranks_per_node), _half(collective, nodes, ranks_per_node, size, self.large_buffer)
        every = [(*group, *pair) for group, coverage in self.groups.items() for pair in coverage.held_out.items()]
        alike = [(name == collective, of == half, held_out) for name, at, of, held_out in every if at == kind]
        overall = max(_pooled([held_out for *_, held_out in every], _UNMEASURED_ERROR), _UNMEASURED_ERROR)
        of_kind = _pooled([held_out for *_, held_out in alike], overall)
        wider = fmean(_pooled([entry[2] for entry in alike if entry[side]], of_kind) for side in (0, 1))
        error = _pooled([held_out for *same, held_out in alike if all(same)], wider)
        if coverage := self.groups.get((collective, kind)):
            asked = zip(coverage.ranges.items(), (nodes, ranks_per_node, size), strict=True)
            beyond = tuple(name.replace("_", " ") for (name, (least, most)), at in asked if not least <= at <= most)
        else:
            beyond = ("collective" if any(at == kind for _, at in self.groups) else "kind of layout",)
        return Doubt(math.expm1(error * (_EXTRAPOLATION if beyond else 1)), beyond)


def range_text(name: str, ends: tuple[int, int]) -> str:
    return "..".join(map(format_size if name == "sizes" else str, dict.fromkeys(ends)))


def _half(collective: str, nodes: int, ranks_per_node: int, size: int, large_buffer: int) -> str:
    return _HALVES[size * (1 if collective in BUFFER_SIZED else nodes * ranks_per_node) >= large_buffer]


def _pooled(parts: Sequence[HeldOut], borrowed: float) -> float:
    errors, calls = zip(*parts, HeldOut(borrowed, _BORROWED_CALLS), strict=True)
    return fmean(errors, calls)


def _coverage(value: Any) -> Coverage:
    keys = values.mapping(value, [*_RANGES, *_HALVES])
    ranges = {name: _range(name, keys.get(name), parse) for name, parse in _RANGES.items()}
    return Coverage(ranges, {half: _held_out(keys[half]) for half in _HALVES if half in keys})


def _range(name: str, value: Any, parse: Callable[[Any], int]) -> tuple[int, int]:
    if value is None:
        raise InputError(f"{name} is missing; fit the platform again, or remove `fit`")
    return _key(name, value, lambda given: values.span(given, parse) or (parse(given), parse(given)))


def _held_out(value: Any) -> HeldOut:
    keys = values.mapping(value, HeldOut._fields)
    error = _key("error", keys.get("error"), values.share)
    return HeldOut(math.log1p(error), _key("calls", keys.get("calls"), values.whole))


def _key(name: str, value: Any, parse: Callable[[Any], values.T]) -> values.T:
    with blamed(name):
        return parse(value)
