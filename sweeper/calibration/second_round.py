"""The calls of a sweep that are most worth measuring: those at which its table may lose the most."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simcore.errors import InputError
from simcore.labels import Label
from sweeper.inputs.files import read_file
from sweeper.inputs.fit_record import FitRecord
from sweeper.inputs.json_file import decode, parse_json
from sweeper.libraries.table import Table
from sweeper.libraries.table_file import read_table
from sweeper.results.winners import TIE
from sweeper.selection.curves import Curves
from sweeper.selection.regret import RegretGrid
from sweeper.selection.selection import CloseCall, Selection

_MOST_RIVALS = 3
_WORTH_A_RUN = 0.2  # A further rival has at least this share of the regret that the likeliest one has.
_LEAST_ERROR = 0.1  # Calls that were held out can be fitted well, and an algorithm that was never measured still not.


class Call(NamedTuple):
    collective: str
    nodes: int
    ranks_per_node: int
    size: int
    labels: tuple[Label, ...]  # the algorithms to run. A default stands for a plain run.
    regret: float  # what the table is expected to lose here, as a logarithm
    seconds: float = 0.0  # for one call of each, if that is known
    covers: bool = False  # It is the largest of a collective and layout that has no measurement.
    cyclic: bool = False


def calls_of(selections: Sequence[Selection]) -> list[Call]:
    """The most needed first. Regret alone would miss a time that is wrong by far, so each job first gets one call."""
    calls = []
    for selection in selections:
        for grid in selection.grids.values():
            for curve in grid.curves:
                found = [call for size in curve.sizes if (call := _call(selection.table, grid, curve, size))]
                doubt = curve.doubt(curve.sizes[-1])
                if found and doubt and doubt.beyond and not any(map(curve.has_measured, curve.sizes)):
                    found[-1] = found[-1]._replace(covers=True)
                calls += found
    return sorted(calls, key=lambda call: (call.covers, call.regret), reverse=True)


def _call(table: Table, grid: RegretGrid, curves: Curves, size: int) -> Call | None:
    """None if no measurement could change the choice."""
    at = curves.sizes.index(size)
    times = {label: float(curves.times(label)[at]) for label in grid.labels}
    times |= {label: curves.unsure[label, size] for label in grid.labels if (label, size) in curves.unsure}
    chosen = table.label(curves.collective, curves.ranks, curves.table_size(size), curves.element_bytes)
    if not (known := {label: seconds for label, seconds in times.items() if 0 < seconds < np.inf}):
        return None
    # A default without a time may be anything, so it is taken as level with the best.
    own, doubt = known.get(chosen, min(known.values())), curves.doubt(size)
    error = math.log1p(max((doubt or FitRecord().doubt(curves.collective, 1, 1, size)).error, _LEAST_ERROR))
    regrets: dict[Label, float] = {}
    schedules = [own] if chosen in known else []
    for label in sorted(known, key=lambda label: (known[label], label != table.default)):
        settled = curves.was_measured(label, size) and curves.was_measured(chosen, size)
        same = any(seconds / TIE <= known[label] <= seconds * TIE for seconds in schedules)
        if len(regrets) < _MOST_RIVALS and not same and grid.runs_as_timed(curves, label, size):
            schedules.append(known[label])
            regrets |= {} if settled else {label: expected_regret(math.log(own / known[label]), error)}
    if not regrets:
        return None
    rivals = [label for label, regret in regrets.items() if regret >= _WORTH_A_RUN * max(regrets.values())]
    labels = tuple(dict.fromkeys([table.default, chosen, *rivals]))
    seconds = sum(known.get(label, own) for label in labels)
    job = curves.collective, curves.nodes, curves.ranks_per_node
    cyclic = curves.mapping == "cyclic" and 1 not in job[1:]
    return Call(*job, size, labels, sum(regrets.values()), seconds, cyclic=cyclic)


def expected_regret(lead: float, error: float) -> float:
    """The mean of what a rival gains, where it does. Both are logarithms: its predicted `lead`, and a time's error.

    The true lead is taken to follow Laplace's distribution, as large errors are far more common than in a normal one.
    """
    spread = math.sqrt(2) * error
    return max(lead, 0) + spread / 2 * math.exp(-abs(lead) / spread)


def calls_in(path: Path, nodes: int, ranks_per_node: int) -> list[Call]:
    """The close calls of a table's file. Without timings, they are where its rules meet."""
    table = read_table(path)
    with suppress(InputError, KeyError, TypeError):  # Only the JSON of a derived table lists them.
        return _close(CloseCall(**call) for call in parse_json(decode(read_file(path)))["derived"]["close_calls"])
    return _close(_boundaries(table, nodes, ranks_per_node))


def _close(calls: Iterable[CloseCall]) -> list[Call]:
    return [
        Call(*call[:4], (Label(call.chosen), Label(call.rival)), expected_regret(-abs(call.margin), _LEAST_ERROR))
        for call in calls
    ]


def _boundaries(table: Table, nodes: int, ranks_per_node: int) -> Iterator[CloseCall]:
    for collective in table.rules:
        for below, size in pairwise(8 << power for power in range(24)):
            rival, chosen = (table.label(collective, nodes * ranks_per_node, at) for at in (below, size))
            if rival != chosen:
                yield CloseCall(collective, nodes, ranks_per_node, size, chosen, rival, 0.0)
