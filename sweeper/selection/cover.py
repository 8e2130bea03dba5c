"""The fewest rules that give every cell of a grid one of the choices that it allows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simcore.arrays import Bools, Floats, Ints

DEFAULT = -1
# Fewer rules come first, then fewer cells between rank counts that fall to the default, then less regret.
_RULE, _UNCOVERED = 1e6, 1e2


class Band(NamedTuple):
    """Neighbouring rank counts that share their rules."""

    rows: range
    choices: Ints  # For each column an algorithm's index, or DEFAULT.


def cover(regret: Floats, in_gap: Bools) -> list[Band]:
    """Splits the rows into bands, as the libraries' files do, and each band's columns into runs of one choice.

    `regret[row, column, algorithm]` is infinite for a choice that is not allowed; a cell that allows none keeps
    the default. `in_gap` says whether a choice also holds for all rank counts up to the next row's.
    """
    kept: Bools = np.isinf(regret.min(axis=-1))
    best: list[tuple[float, list[Band]]] = [(0.0, [])]
    for last in range(len(regret)):
        options = []
        cost = np.minimum(regret[last], 1) + np.where(np.isinf(regret[last]), np.inf, _UNCOVERED * ~in_gap[last])
        for first in range(last, -1, -1):
            if first < last:
                cost = cost + np.where(in_gap[first] & np.isfinite(regret[first]), np.minimum(regret[first], 1), np.inf)
            if (kept[first] != kept[last]).any() or (np.isinf(cost).all(axis=-1) != kept[last]).any():
                break
            total, choices = _runs(cost, kept[last])
            options.append((best[first][0] + total, [*best[first][1], Band(range(first, last + 1), choices)]))
        best.append(min(reversed(options), key=lambda option: option[0]))
    return best[-1][1]


def _runs(cost: Floats, kept: Bools) -> tuple[float, Ints]:
    """The cheapest choice for each column, where every change of algorithm costs a rule."""
    choices = np.full(len(cost), DEFAULT)
    total = 0.0
    for start, stop in equal_runs(kept):
        if kept[start]:
            continue
        totals = [cost[start] + _RULE]
        for column in range(start + 1, stop):
            totals.append(cost[column] + np.minimum(totals[-1], totals[-1].min() + _RULE))
        choice = int(totals[-1].argmin())
        total += totals[-1][choice]
        for column in range(stop - 1, start - 1, -1):
            sums = totals[column - start]
            choices[column] = choice = choice if sums[choice] < sums.min() + _RULE else int(sums.argmin())
    return total, choices


def equal_runs(values: Ints | Bools) -> Iterator[tuple[int, int]]:
    """The start and the stop of each run of equal values."""
    starts = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist()]
    return zip(starts, [*starts[1:], len(values)], strict=True)
