"""Which algorithms are good enough in each cell of one collective's grid of rank counts and sizes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import cast

import numpy as np

from simcore.arrays import Bools, Floats, Ints
from simcore.labels import Label
from sweeper.libraries.dispatch import holds_between, is_node_aware, runs_as_named
from sweeper.libraries.policy import MAX_LOSS
from sweeper.libraries.table import Span
from sweeper.results.winners import TIE, ratio
from sweeper.selection.curves import Curves, Job

_NEIGHBOUR = 1e-9  # The weight of a size without calls, so that it decides only where there are none.


class RegretGrid:
    """A row is a rank count. A column runs from one swept size to the next; the last lies past them all.

    A row with several curves, one for each platform say, is judged by the worst of them. A profile's row is
    judged by the time of all its calls together, and has no rules for the rank counts up to the next.
    """

    def __init__(
        self,
        curves: Sequence[Curves],
        labels: Sequence[Label],
        *,
        default: Label,
        tuned: Collection[str],  # An algorithm that calls one of these collectives is left out.
        max_regret: float,
        min_gain: Callable[[float | None], float],  # For an error, as in `Policy.min_gain_of`.
        sizeless: bool,  # Whether one algorithm must serve all sizes.
        undecided: Mapping[Curves, Bools],  # [size]: where a time is missing, so that no rule can be made.
    ) -> None:
        self.curves, self.labels, self.collective = curves, labels, curves[0].collective
        self.default, self.tuned, self.max_regret, self.sizeless = default, tuned, max_regret, sizeless
        self.is_weighted = curves[0].job is not None
        self._min_gain, self.max_loss = min_gain, min(max_regret, MAX_LOSS)
        self._undecided = {curve: undecided[curve].copy() for curve in curves}
        self.ranks = sorted({curve.ranks for curve in curves})
        self.rows = [[curve for curve in curves if curve.ranks == ranks] for ranks in self.ranks]
        ends = {curve: curve.table_size(curve.sizes[-1]) + 1 for curve in curves}
        self._edges = sorted({*(start for curve in curves for start in curve.starts()), *ends.values()})
        self.edges = [0] if self.sizeless else self._edges
        # For each column, the curve's cell that covers it, or -1.
        self.cells: dict[Curves, Ints] = {
            curve: np.where(
                np.less(self._edges, ends[curve]), np.searchsorted(curve.starts(), self._edges, "right") - 1, -1
            )
            for curve in curves
        }
        self.seconds = {curve: self._aligned(curve) for curve in curves}
        self._plain = {curve: curve.times(default)[:, None] for curve in curves}
        self._needed = {curve: self._needed_gains(curve) for curve in curves}
        self.unsure_points = 0  # Those that keep the default because its time is unsure, or every time is.
        self._unsure = {curve: np.zeros(self.seconds[curve].shape, dtype=bool) for curve in curves}
        for curve in curves:
            for label, size in curve.unsure:
                self.mark_unsure(curve, size, label)

    def regret(self) -> Floats:
        """[row, column, label]: infinite for a label that is not allowed, and for all where the default stays."""
        return np.array([self._checked_regret(row)[: len(self.edges)] for row in self.rows])

    def min_gain(self, curves: Curves, size: int) -> float:
        """What a rule must gain at a size, if a time is simulated."""
        doubt = curves.doubt(size)
        return self._min_gain(doubt.error if doubt else 0.0)

    def _needed_gains(self, curves: Curves) -> Floats:
        """[size, label]"""
        measured = np.array([curves.measured(label) & curves.measured(self.default) for label in self.labels]).T
        return np.where(measured, self._min_gain(None), [[self.min_gain(curves, size)] for size in curves.sizes])

    def _aligned(self, curves: Curves) -> Floats:
        """[size, label]"""
        seconds = np.array([curves.times(label) for label in self.labels])
        return np.where(self._undecided[curves], np.inf, seconds).T.copy()

    def slow_down(self, curves: Curves, size: int, label: Label, seconds: float) -> bool:
        """Raises a time to `seconds`, and says whether it was lower."""
        cell = curves.sizes.index(size), self.labels.index(label)
        if slower := bool(seconds > self.seconds[curves][cell] * TIE):
            self.seconds[curves][cell] = seconds
        return slower

    def mark_unsure(self, curves: Curves, size: int, label: Label) -> None:
        """Keeps the label's rules from the cell. Without a sure time of the default no gain is known, so it stays."""
        if label not in self.labels:
            return
        at, choice, seconds = curves.sizes.index(size), self.labels.index(label), self.seconds[curves]
        seconds[at, choice], self._unsure[curves][at, choice] = np.inf, True
        if (label == self.default or np.isinf(seconds[at]).all()) and not self._undecided[curves][at]:
            seconds[at], self._undecided[curves][at] = np.inf, True
            self.unsure_points += 1

    def runs_as_timed(self, curves: Curves, label: str, size: int) -> bool:
        """Whether a rule that names the label would run the schedule that was timed."""
        return label == self.default or runs_as_named(curves.call(label, size), self.tuned)

    def rule_out_slower_than(self, curves: Curves, other: Floats) -> None:
        """Keeps rules from the cells in which they lose to another release's plain run, or where that is not known."""
        slower = ~np.isfinite(other[:, None]) | (self.seconds[curves] > other[:, None] * (1 + MAX_LOSS))
        flat = [label != self.default and not is_node_aware(self.collective, label) for label in self.labels]
        self.seconds[curves][slower & flat] = np.inf

    def _checked_regret(self, row: Sequence[Curves]) -> Floats:
        """The row's regrets, without the algorithms that a rule would not run as they were timed.

        Only times that affect a regret are checked, because checking all would take as long as a sweep.
        """
        while True:
            regret, ruled_out = self._regret(row), False
            for curve in row:
                seconds, cells = self.seconds[curve], self.cells[curve]
                matters = seconds <= seconds.min(axis=1, keepdims=True)
                np.logical_or.at(matters, cells[cells >= 0], np.isfinite(regret[cells >= 0]))
                for cell, choice in np.argwhere(matters & np.isfinite(seconds)).tolist():
                    if not self.runs_as_timed(curve, self.labels[choice], curve.sizes[cell]):
                        seconds[cell, choice], ruled_out = np.inf, True
            if not ruled_out:
                return regret

    def _regret(self, row: Sequence[Curves]) -> Floats:
        """[column, label]: the worst slowdown against the best."""
        worst = np.zeros((len(self._edges), len(self.labels)))
        gains = np.zeros(worst.shape, dtype=bool)  # Whether it gains enough on one of the curves.
        for curve in row:
            seconds, cells, plain = self.seconds[curve], self.cells[curve], self._plain[curve]
            best = seconds.min(axis=1, keepdims=True)
            slowdown = np.where(np.isfinite(best), ratio(seconds, np.where(np.isfinite(best), best, 1)), 0)
            # A rule must not buy its gain on one platform, or at one size, with a loss at another.
            slowdown[seconds > plain * (1 + self.max_loss) * TIE] = np.inf
            gains |= (cells[:, None] >= 0) & (seconds * (1 + self._needed[curve]) <= plain * TIE)[cells]
            slowdown[self._undecided[curve][:, None] | self._unsure[curve]] = np.inf
            worst = np.maximum(worst, np.where(cells[:, None] >= 0, slowdown[cells], 0))
        if self.sizeless:
            worst[:], gains[:] = worst.max(axis=0), gains.any(axis=0)
        if self.is_weighted:
            worst, gains = self._weighted(row, np.isfinite(worst))
        worst[~gains & [label != self.default for label in self.labels]] = np.inf
        worst[(worst == 0) | (row[0].ranks == 1)] = np.inf
        limit = np.maximum(worst.min(axis=1, keepdims=True), 1 + self.max_regret) * TIE
        allowed = np.isfinite(worst) & (worst <= limit)
        if self.default in self.labels:
            allowed[allowed[:, self.labels.index(self.default)]] = False
        return np.where(allowed, worst - 1, np.inf)

    def _weighted(self, row: Sequence[Curves], allowed: Bools) -> tuple[Floats, Bools]:
        """[column, label]: the slowdown of all calls together, at the worst place, and whether they gain enough."""
        totals: dict[object, Floats] = {}  # By place: under the label, with the gain that it needs, and plain.
        for curve in row:
            seconds, calls = self.seconds[curve], cast(Job, curve.job).calls
            times = np.array(np.broadcast_arrays(seconds, seconds * (1 + self._needed[curve]), self._plain[curve]))
            weighted = np.where(np.isfinite(times).all(axis=0), times, 0) * (calls + _NEIGHBOUR * calls.sum())[:, None]
            cells = self.cells[curve]
            columns = (
                weighted.sum(axis=1, keepdims=True) if self.sizeless else weighted[:, cells] * (cells >= 0)[:, None]
            )
            place = frozenset(curve.place.items())
            totals[place] = totals.get(place, 0) + columns
        seconds, needed, plain = np.swapaxes(list(totals.values()), 0, 1)
        seconds = np.where(allowed & (seconds > 0), seconds, np.inf)
        best = seconds.min(axis=-1, keepdims=True)
        return (seconds / np.where(np.isfinite(best), best, 1)).max(axis=0), allowed & (needed <= plain * TIE).any(
            axis=0
        )

    def gap(self, row: int) -> Span | None:
        """The rank counts between a row's and the next."""
        if self.is_weighted or row + 1 == len(self.ranks) or self.ranks[row] + 1 == self.ranks[row + 1]:
            return None
        return Span(self.ranks[row] + 1, self.ranks[row + 1] - 1)

    def holds_in_gap(self, row: int, label: str, size: int) -> bool:
        curve, gap = self.rows[row][0], self.gap(row)
        return not gap or holds_between(curve.call(label, size), gap, self.tuned, curve.sizes[-1])

    def gaps_held(self, regret: Floats) -> Bools:
        """[row, column, label]: whether an allowed choice also holds for the gap after its row."""
        in_gap = np.isfinite(regret) & (not self.is_weighted)
        for row, column, choice in np.argwhere(in_gap).tolist():
            size = self.rows[row][0].sizes[0] if self.sizeless else self.edges[column]
            in_gap[row, column, choice] = self.holds_in_gap(row, self.labels[choice], size)
        return in_gap
