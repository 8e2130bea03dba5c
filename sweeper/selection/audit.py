"""The audit: a rule keeps only those calls within its reach on which it is no slower than a plain run."""

import logging
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from simcore.labels import Label
from sweeper.inputs.wording import count
from sweeper.libraries.dispatch import runs_as_named
from sweeper.libraries.policy import MAX_LOSS
from sweeper.libraries.table import ENDLESS, Rule, Span, Table
from sweeper.results.winners import TIE
from sweeper.selection import samples
from sweeper.selection.curves import Timer
from sweeper.selection.inner_calls import inner_trials
from sweeper.selection.plain import run_alone
from sweeper.selection.regret import RegretGrid
from sweeper.selection.samples import Layout
from sweeper.selection.trials import Trial, slowdowns

log = logging.getLogger(__name__)

# Layouts are tried in these turns, so that a size that has lost on one is not simulated on the rest.
_TURNS = (slice(0, 1), slice(1, 3), slice(3, None))


class Loss(NamedTuple):
    """The call that cost a swept point its rule."""

    trial: Trial
    label: Label
    slowdown: float


class Audit(NamedTuple):
    calls: int
    losses: Sequence[Loss]


class _Band:
    """Rank counts that share their rules, and the algorithm that each sampled size still has."""

    def __init__(self, grid: RegretGrid, ranks: Span, table: Table) -> None:
        self.grid, self.ranks = grid, ranks
        row = bisect_right(grid.ranks, ranks.first) - 1
        self.was_swept = grid.ranks[row] == ranks.first
        # Between two swept counts, a size that loses with the lower one's algorithm tries the upper one's.
        sources = [ranks.first] if self.was_swept else [ranks.first, grid.ranks[row + 1]]
        self._rules = [[rule for rule in table.rules[grid.collective] if rule.ranks.holds(n)] for n in sources]
        swept = [curve for curves in grid.rows[row : row + len(sources)] for curve in curves]
        self._anchors = {curve.table_size(size) for curve in swept for size in curve.sizes}
        self._swept_sizes = Span(min(self._anchors), max(self._anchors))
        self._unit = min(curve.table_size(1) for curve in swept)
        self.sizes = samples.sizes(ranks, swept, [rule for rules in self._rules for rule in rules])
        self.layouts = [samples.layouts(ranks, kind, table) for kind in samples.kinds_of_job(grid.curves)]
        self.all_layouts = [layout for layouts, _ in self.layouts for layout in layouts]
        self.labels: dict[int, Label] = {}
        self.untried: dict[int, Label] = {}
        self._lost: set[tuple[int, Label]] = set()
        self.losses: dict[int, Loss] = {}

    def propose(self, attempt: int) -> None:
        """Gives each size without an algorithm the one of this attempt. The outermost rules also reach outwards."""
        self.untried = {}
        for rule in self._rules[attempt] if attempt < len(self._rules) else ():
            if attempt and not self._runs_as_named(rule.algorithm, min(rule.sizes.last, self._swept_sizes.last)):
                continue
            first = 0 if rule.sizes.holds(self._swept_sizes.first) else rule.sizes.first
            last = ENDLESS if rule.sizes.holds(self._swept_sizes.last) else rule.sizes.last
            open_sizes = (size for size in self.sizes if first <= size <= last and size not in self.labels)
            self.untried |= {size: rule.algorithm for size in open_sizes if self._may_try(size, rule.algorithm)}
        self.labels |= self.untried
        self.trim()

    def _may_try(self, size: int, label: Label) -> bool:
        if (size, label) in self._lost:
            return False
        return self.grid.sizeless or size >= self._swept_sizes.first or self._runs_as_named(label, size)

    def _runs_as_named(self, label: Label, size: int) -> bool:
        """On the first few jobs, among which are the band's ends and an odd count."""
        jobs = [layout for layout in self.all_layouts if layout.is_job][:3]
        return all(runs_as_named(layout.call(self.grid.collective, label, size), ()) for layout in jobs)

    def trials(self, turn: slice, plains: Sequence[Table]) -> Iterator[tuple[Trial, float]]:
        """Each with the most that the rule's time may be over the plain one."""
        collective = self.grid.collective
        for layouts, complete in self.layouts:
            for layout in layouts[turn]:
                for plain in plains:
                    runs = {
                        label: run_alone(layout.call(collective, label, 0), plain)
                        for label in (plain.default, *self.untried.values())
                    }
                    for size, label in self.untried.items():
                        if limit := self._limit(layout, size, complete, plain is plains[0]):
                            yield Trial(collective, layout, size, runs[label], runs[plain.default]), limit

    def _limit(self, layout: Layout, size: int, complete: bool, main_release: bool) -> float | None:
        """None where the sweep or a measurement has decided."""
        curves = layout.curves
        cell = curves.cell_holding(size) if layout.was_swept else None
        if cell is not None and (curves.has_measured(cell) or (layout.is_job and curves.table_size(cell) == size)):
            return None
        aimed_at = layout.is_job and main_release and not self.grid.sizeless
        if aimed_at and layout.was_swept and cell is None:
            return 1 / (1 + self.grid.min_gain)
        # A sample leaves the margin to the layouts that were not tried, and a whole job is what a rule is for.
        return 1 if aimed_at or not complete else 1 + MAX_LOSS

    def drop(self, size: int, trial: Trial, slowdown: float) -> None:
        """Takes the algorithm from the sampled size, or from the two around it. `trim` then takes what is cut off."""
        at = slice(max(bisect_right(self.sizes, size) - 1, 0), bisect_left(self.sizes, size) + 1)
        for sampled in self.sizes if self.grid.sizeless else self.sizes[at]:
            if label := self.labels.pop(sampled, None):
                self._lost.add((sampled, label))
                if self.was_swept and sampled in self._anchors:
                    self.losses[sampled] = Loss(trial, label, slowdown)

    def trim(self) -> None:
        """A rule must hold a swept size, where it is known to gain."""
        self.labels = {size: label for label, run in self._runs() if self._anchors.intersection(run) for size in run}
        self.untried = {size: label for size, label in self.untried.items() if size in self.labels}

    def _runs(self) -> list[tuple[Label, list[int]]]:
        return [(label, list(run)) for label, run in groupby(self.sizes, self.labels.get) if label]

    def rules(self) -> Iterator[Rule]:
        for label, run in self._runs():
            # Sizes that are no whole elements belong to the rule before them, if another rule follows.
            last = run[-1] + self._unit - 1 if run[-1] + self._unit in self.sizes else run[-1]
            yield Rule(label, self.ranks, Span() if self.grid.sizeless else Span(run[0], last))


def audited(
    table: Table, grids: Mapping[str, RegretGrid], plains: Sequence[Table], timer: Timer
) -> tuple[Table, Audit]:
    """The table with its rules narrowed and widened. `plains` has each release's table without rules."""
    bands = [
        _Band(grid, ranks, table)
        for collective, grid in grids.items()
        if table.rules[collective]
        for ranks in samples.bands(grid.ranks, table.multiple_of)
    ]
    bands, calls = [band for band in bands if band.all_layouts], 0
    if bands:
        log.info(
            "Auditing the rules on %s.",
            count(len({layout[1:3] for band in bands for layout in band.all_layouts}), "layout"),
        )
    for attempt in range(2):
        for band in bands:
            band.propose(attempt)
        for turn in _TURNS:
            trials = [(band, *trial) for band in bands for trial in band.trials(turn, plains)]
            calls += len({(band, trial[1:3]) for band, trial, _ in trials})
            timed = slowdowns([trial for _, trial, _ in trials], timer)
            for (band, trial, limit), slowdown in zip(trials, timed, strict=True):
                if slowdown > limit * TIE:
                    band.drop(trial.size, trial, slowdown)
            for band in bands:
                band.trim()
    table, inner = _without_inner_losses(_with_rules(table, bands), bands, grids, plains, timer)
    return table, Audit(calls + inner, [loss for band in bands for loss in band.losses.values()])


def _without_inner_losses(
    table: Table, bands: Sequence[_Band], grids: Mapping[str, RegretGrid], plains: Sequence[Table], timer: Timer
) -> tuple[Table, int]:
    """Narrows the rules that slow a call down from within, as one of its steps. Also counts the calls tried."""
    curves = [curve for grid in grids.values() for curve in grid.curves]
    while True:
        trials = [trial for plain in plains for trial in inner_trials(replace(table, plain=plain.plain), curves)]
        timed = zip(trials, slowdowns([trial for trial, _ in trials], timer), strict=True)
        if not (losing := [(*trial, slowdown) for trial, slowdown in timed if slowdown > 1 + MAX_LOSS]):
            return table, len(trials)
        for trial, steps, slowdown in losing:
            for band in bands:
                for collective, ranks, size in steps:
                    if band.grid.collective == collective and band.ranks.holds(ranks):
                        band.drop(size, trial, slowdown)
        for band in bands:
            band.trim()
        table = _with_rules(table, bands)


def _with_rules(table: Table, bands: Sequence[_Band]) -> Table:
    """Equal rules of neighbouring bands are one."""
    rules: dict[str, list[Rule]] = {collective: [] for collective in table.rules}
    for band in bands:
        listed = rules[band.grid.collective]
        ending = {
            (rule.algorithm, rule.sizes): at
            for at, rule in enumerate(listed)
            if rule.ranks.last + table.multiple_of == band.ranks.first
        }
        for rule in band.rules():
            if (at := ending.get((rule.algorithm, rule.sizes))) is None:
                listed.append(rule)
            else:
                listed[at] = rule._replace(ranks=Span(listed[at].ranks.first, rule.ranks.last))
    return replace(table, rules={collective: tuple(listed) for collective, listed in rules.items()})
