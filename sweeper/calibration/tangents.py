"""How the cells' times change with a model's values, from few simulations.

A model has dozens of values, but they reach a cell only through its few kinds of cost, whose prices need no
simulation. A time is the sum of these prices, each times a slope. So only the slopes are simulated, and they hold
until another chain of messages becomes the longest. Times are kept without `call_overhead`, which only adds to them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from simcore.arrays import Bools, Floats, Ints
from simcore.engine import Cost
from simcore.network import Protocol
from simcore.network.protocol import FactorTable
from sweeper.calibration.model import Values
from sweeper.calibration.simulation import Cells, Lane, Links

STEP = 0.15  # of a finite difference. A small one would measure the jitter of `fast`.
_HOLDS = 0.01  # Slopes are kept while they give a cell's time within this share.
_SLIGHT = 1e-3  # A cost with less than this share of a cell's prices takes their mean slope.
# The tables that set each cost.
_TABLES = {
    Cost.LATENCY: ("latency_factor", "latency_per_byte", "exchange_per_byte"),
    Cost.TRANSFER: ("bandwidth_factor",),
    Cost.INTRA_NODE_LATENCY: ("intra_node_latency_factor", "intra_node_latency_per_byte"),
    Cost.INTRA_NODE_TRANSFER: ("intra_node_bandwidth_factor",),
    Cost.SEND: ("send_overhead", "isend_overhead"),
    Cost.RECEIVE: ("recv_overhead",),
    Cost.REDUCE: ("reduce_per_byte",),
    Cost.COPY: ("copy_per_byte",),
    Cost.PAGE_FAULT: ("page_fault_per_byte",),
}


class Variant(NamedTuple):
    """A cell whose time changes without jumps."""

    cell: int
    links: Links
    modes: int  # of its sends


class Tangents:
    """Remembers the latest simulation of each variant, and the latest slopes of each cell."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self._simulated: dict[Variant, Floats] = {}  # its prices, and then its time
        self._slopes = np.ones((len(cells.rows), len(Cost)))
        self._sloped: dict[int, Variant] = {}

    def times(self, values: Values, indices: Ints, reach: float = 0.0) -> Floats:
        """See `estimates` for `reach`. Without it the times are the simulator's."""
        ((times, _),) = self.estimates([values], indices, self._slopes[indices], (), reach)
        return times

    def estimates(
        self, trials: Sequence[Values], indices: Ints, slopes: Floats, slows: Sequence[Cost], reach: float
    ) -> list[tuple[Floats, Floats]]:
        """The times and slopes under each trial, which `slows` some costs, or else all, compared with `slopes`.

        An earlier simulation serves if the prices have since moved by no more than the share `reach` of its time.
        """
        lanes: list[Lane] = []
        records: list[Floats] = []
        found = []
        for values in trials:
            protocol = self._protocol(values)
            prices, variants = self.cells.prices(protocol)[indices], self._variants(values, indices)
            unknown = np.full(len(Cost) + 1, np.nan)
            earlier = np.array([self._simulated.get(variant, unknown) for variant in variants])
            moves = np.abs(prices - earlier[:, :-1])
            # A cost that had no slope may have gained one.
            weights = _matched(slopes, earlier, slows) + _matched(np.ones_like(slopes), earlier, ())
            near = (moves == 0).all(axis=1) | ((weights * moves).sum(axis=1) <= 2 * reach * earlier[:, -1])
            for at in np.flatnonzero(~near).tolist():
                lanes.append(Lane(variants[at].cell, variants[at].links, protocol))
                records.append(np.append(prices[at], np.nan))
                self._simulated[variants[at]] = records[-1]
            found.append((prices, [self._simulated[variant] for variant in variants]))
        for record, seconds in zip(records, self.cells.simulate(lanes), strict=True):
            record[-1] = seconds
        estimates = []
        for values, (prices, used) in zip(trials, found, strict=True):
            matched = _matched(slopes, simulated := np.array(used), slows)
            change = (matched * (prices - simulated[:, :-1])).sum(axis=1)
            estimates.append((simulated[:, -1] + change + values["call_overhead"], matched))
        return estimates

    def slopes(self, values: Values, indices: Ints, times: Floats, steps: Mapping[str, float]) -> Floats:
        """How much each cell's time (row) grows with the price of each `Cost` (column). `steps` raise the values."""
        times = times - values["call_overhead"]
        prices, variants = self.cells.prices(self._protocol(values))[indices], self._variants(values, indices)
        stale: Bools = np.abs((self._slopes[indices] * prices).sum(axis=1) - times) > _HOLDS * times
        stale |= [self._sloped.get(variant.cell) != variant for variant in variants]
        if stale.any():
            self._slopes[indices[stale]] = self._probed(values, indices[stale], steps)
            self._sloped |= {variants[at].cell: variants[at] for at in np.flatnonzero(stale)}
        return self._slopes[indices]

    def gradient(self, values: Values, indices: Ints, steps: Mapping[str, float]) -> Floats:
        """How much the price of each cell and cost grows with each value, which is the last axis."""
        prices = self.cells.prices(self._protocol(values))[indices]
        columns = []
        for name, step in steps.items():
            change = self.cells.prices(self._protocol({**values, name: values[name] + step}))[indices] - prices
            columns.append(np.where(np.abs(change) > 1e-9 * prices, change, 0) / step)
        return np.stack(columns, axis=-1)

    def _probed(self, values: Values, indices: Ints, steps: Mapping[str, float]) -> Floats:
        """Raises one cost at a time. The slope of a cell's largest is whatever the others leave of its time."""
        times = self.times(values, indices) - values["call_overhead"]
        protocol, links, rows = self._protocol(values), self.cells.links(values), np.arange(indices.size)
        raised = self._protocol({name: value + steps.get(name, 0) for name, value in values.items()})
        probes = [_with_raised(protocol, cost, raised) for cost in Cost]
        prices = self.cells.prices(protocol)[indices]
        rises = np.column_stack([self.cells.prices(probes[cost])[indices, cost] for cost in Cost]) - prices
        totals, largest = prices.sum(axis=1, keepdims=True), prices.argmax(axis=1)
        wanted = rises > _SLIGHT * STEP * totals
        wanted[rows, largest] = False
        row, cost = wanted.nonzero()
        lanes = [Lane(cell, links[cell], probes[at]) for cell, at in zip(indices[row].tolist(), cost, strict=True)]
        slopes = np.repeat(_ratio(times[:, None], totals), len(Cost), axis=1)
        slopes[wanted] = np.maximum(self.cells.simulate(lanes) - times[row], 0) / rises[wanted]
        slopes[rows, largest] = 0
        slopes[rows, largest] = _ratio(np.maximum(times - (slopes * prices).sum(axis=1), 0), prices[rows, largest])
        return _matched(slopes, np.column_stack([prices, times]), ())

    def _protocol(self, values: Values) -> Protocol:
        return self.cells.model.protocol({**values, "call_overhead": 0.0})

    def _variants(self, values: Values, indices: Ints) -> list[Variant]:
        links, modes = self.cells.links(values), self.cells.prices.modes(self._protocol(values)).tolist()
        return [Variant(cell, links[cell], modes[cell]) for cell in indices.tolist()]


def _matched(slopes: Floats, simulated: Floats, slows: Sequence[Cost]) -> Floats:
    """Slopes that give the simulated times. As far as they can, the costs that were slowed take up the difference."""
    prices, times, slopes = simulated[:, :-1], simulated[:, -1], slopes.copy()
    if slowed := list(slows):
        missing = times - (slopes * prices).sum(axis=1)
        slopes[:, slowed] = np.maximum(slopes[:, slowed] + _ratio(missing, prices[:, slowed].sum(axis=1))[:, None], 0)
    return np.asarray(slopes * _ratio(times, (slopes * prices).sum(axis=1))[:, None])


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.asarray(above / np.where(below > 0, below, np.inf))


def _with_raised(protocol: Protocol, cost: Cost, raised: Protocol) -> Protocol:
    """A rank's own work may be free so far, so it takes the tables of the `raised` values. A message's costs grow."""
    if cost >= Cost.SEND:
        return replace(protocol, **{key: getattr(raised, key) for key in _TABLES[cost]})
    factor = 1 / (1 + STEP) if cost in (Cost.TRANSFER, Cost.INTRA_NODE_TRANSFER) else 1 + STEP
    fields: dict[str, Any] = {key: _scaled(getattr(protocol, key), factor) for key in _TABLES[cost]}
    return replace(protocol, **fields, card_bytes=(raised if cost == Cost.TRANSFER else protocol).card_bytes)


def _scaled(table: FactorTable, factor: float) -> FactorTable:
    return FactorTable(tuple((size, value * factor) for size, value in table.rows), table.default * factor)
