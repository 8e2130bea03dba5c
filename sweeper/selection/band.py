"""Rank counts that share their rules during the audit, and the algorithm that each sampled size still has."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from simcore.labels import Label
from sweeper.libraries.dispatch import runs_as_named
from sweeper.libraries.policy import MAX_LOSS
from sweeper.libraries.registry import LIBRARIES, record_of
from sweeper.libraries.table import ENDLESS, Rule, Span, Table
from sweeper.results.winners import TIE
from sweeper.selection import samples
from sweeper.selection.plain import run_alone
from sweeper.selection.regret import RegretGrid
from sweeper.selection.samples import Layout
from sweeper.selection.trials import Trial

# Between two main sizes at which a rule takes at most this share of the plain time, it is taken to hold.
_AMPLE = 0.8


class Loss(NamedTuple):
    """The call that cost a swept point its rule."""

    trial: Trial
    label: Label
    slowdown: float


class Band:
    def __init__(self, grid: RegretGrid, ranks: Span, table: Table, plains: Sequence[Table]) -> None:
        self.grid, self.ranks, self._plains = grid, ranks, plains
        row = bisect_right(grid.ranks, ranks.first) - 1
        self._was_swept = grid.ranks[row] == ranks.first
        swept = [curve for curves in grid.rows[row : row + (1 if self._was_swept else 2)] for curve in curves]
        first, upper = (
            sorted((rule for rule in table.rules[grid.collective] if rule.ranks.holds(count)), key=attrgetter("sizes"))
            for count in (ranks.first, swept[-1].ranks)
        )
        # A size that loses tries the algorithm of the next swept count, or at a swept count that of the rule before.
        before = (
            rule._replace(algorithm=other.algorithm)
            for rule, other in zip(first, [*first[1:2], *first[:-1]], strict=False)
        )
        self._rules, self._attempt = (first, list(before) if self._was_swept else upper), 0
        self._anchors = {curve.table_size(size) for curve in swept for size in curve.sizes}
        self._swept_sizes = Span(min(self._anchors), max(self._anchors))
        self._unit = min(curve.table_size(1) for curve in swept)
        self._main, self._sizes = samples.sizes(ranks, swept, [rule for rules in self._rules for rule in rules])
        if grid.is_weighted:  # Its curves have the job's other layouts too.
            self._kinds = [(samples.own_layouts(curve, table), True) for curve in swept]
        else:
            self._kinds = [samples.layouts(ranks, kind, table) for kind in samples.kinds_of_job(grid.curves)]
        self.layouts = [layout for layouts, _ in self._kinds for layout in layouts] if any(self._rules) else []
        self._unsized = self._for_unsized_calls()
        self._labels: dict[int, Label] = {}
        self._untried: dict[int, Label] = {}
        self._lost: set[tuple[int, Label]] = set()
        self._ample: set[Trial] = set()
        self._losses: dict[int, Loss] = {}

    def _for_unsized_calls(self) -> Label | None:
        """What runs the calls that the node-aware layer hands on by their size, and whose size is 0 to the flat rules.

        A rule for size 0 would take such calls of any size where that layer does not come first. Elsewhere it is safe.
        """
        grid, (plain, *others) = self.grid, self._plains
        if grid.sizeless or not plain.plain or grid.collective not in LIBRARIES[plain.library].unsized_calls:
            return None
        flat_up_to = max(max(curve.job_layout) for curve in grid.curves)
        labels = [rule.algorithm for rule in self._rules[0] or self._rules[1]]
        safe = [label for label in labels if not record_of(grid.collective, label).flaw_at_size_0]
        return safe[-1] if safe and not others and self.ranks.first > flat_up_to else grid.default

    def propose(self, attempt: int) -> None:
        """Gives each size without an algorithm the one of this attempt. The outermost rules also reach outwards."""
        self._untried, self._attempt = {}, attempt
        for label, _, sizes, _ in self._rules[attempt]:
            first = 0 if sizes.holds(self._swept_sizes.first) else sizes.first
            last = ENDLESS if sizes.holds(self._swept_sizes.last) else sizes.last
            if self.grid.is_weighted and not self.grid.sizeless:  # A profile's stay near its calls.
                first, last = sizes
            open_sizes = [size for size in self._sizes if first <= size <= last and size not in self._labels]
            if attempt and open_sizes and not self._runs_as_named(label, max(sizes.first, self._swept_sizes.first)):
                continue
            self._untried |= {size: label for size in open_sizes if self._may_try(size, label)}
        self._labels |= self._untried
        self.trim()

    def _may_try(self, size: int, label: Label) -> bool:
        if (size, label) in self._lost:
            return False
        return self.grid.sizeless or size >= self._swept_sizes.first or self._runs_as_named(label, size)

    def _runs_as_named(self, label: Label, size: int) -> bool:
        """On the first few jobs, among which are the band's ends and an odd count."""
        jobs = [layout for layout in self.layouts if layout.is_job][:3]
        return all(runs_as_named(layout.call(self.grid.collective, label, size), ()) for layout in jobs)

    def trials(self, layouts: slice, main: bool) -> Iterator[tuple[Trial, float]]:
        """At the main sizes or at the others, each with the most that its time may be over the plain one."""
        collective, default = self.grid.collective, self.grid.default
        untried = {size: label for size, label in self._untried.items() if (size in self._main) == main}
        for layout, complete in ((layout, complete) for some, complete in self._kinds for layout in some[layouts]):
            labels = {default, *untried.values()} if untried else ()
            for plain in self._plains:
                runs = {label: run_alone(layout.call(collective, label, 0), plain) for label in labels}
                flat = None
                if untried and self._unsized and plain.plain:
                    flat = run_alone(layout.call(collective, self._unsized, 0), Table({}, plain.library))
                for size, label in untried.items():
                    trial = Trial(collective, layout, size, runs[label], runs[default])
                    trials = [(trial, self._limit(layout, size, label, complete, plain is self._plains[0]))]
                    if flat:
                        trials.append((trial._replace(ruled=flat), 1 + MAX_LOSS))
                    yield from (pair for pair in trials if main or not self._is_implied(pair[0]))

    def _is_implied(self, trial: Trial) -> bool:
        at = bisect_left(self._main, trial.size)
        around = self._main[at - 1 : at + 1]
        return len(around) == 2 and all(trial._replace(size=size) in self._ample for size in around)

    def _limit(self, layout: Layout, size: int, label: Label, complete: bool, main_release: bool) -> float:
        """Where the sweep has chosen there is none, and where a measurement has, no other algorithm can pass."""
        curves = layout.curves
        cell = curves.cell_holding(size) if layout.was_swept else None
        at_cell = cell is not None and layout.is_job and curves.table_size(cell) == size
        if cell is not None and curves.has_measured(cell):
            if self._attempt:
                return 0
            # A default that cannot be simulated has a time of its own at the sizes between.
            if curves.was_measured(label, cell) and not curves.measured_default:
                return math.inf
        if at_cell and not self._attempt:
            return math.inf
        aimed_at = layout.is_job and main_release and not (self.grid.sizeless or self.grid.is_weighted)
        if aimed_at and layout.was_swept and (cell is None or at_cell):
            return 1 / (1 + self.grid.min_gain(curves, size))
        # A sample leaves the margin to the layouts that were not tried, and a whole job is what a rule is for.
        return 1 if aimed_at or not complete else 1 + MAX_LOSS

    def judge(self, trial: Trial, slowdown: float, limit: float) -> None:
        if slowdown > limit * TIE:
            self.drop(trial.size, trial, slowdown)
        elif slowdown <= _AMPLE or math.isclose(slowdown, 1):  # An equal time means the same schedule.
            self._ample.add(trial)

    def drop(self, size: int, trial: Trial, slowdown: float) -> None:
        """Takes the algorithm from the sampled size, or from the two around it. `trim` then takes what is cut off."""
        at = slice(max(bisect_right(self._sizes, size) - 1, 0), bisect_left(self._sizes, size) + 1)
        for sampled in self._sizes if self.grid.sizeless else self._sizes[at]:
            if label := self._labels.pop(sampled, None):
                self._lost.add((sampled, label))
                if self._was_swept and sampled in self._anchors:
                    self._losses.setdefault(sampled, Loss(trial, label, slowdown))

    def trim(self) -> None:
        """A rule must hold a swept size, where it is known to gain."""
        self._labels = {size: label for label, run in self._runs() if self._anchors.intersection(run) for size in run}
        self._untried = {size: label for size, label in self._untried.items() if size in self._labels}

    def _runs(self) -> list[tuple[Label, list[int]]]:
        return [(label, list(run)) for label, run in groupby(self._sizes, self._labels.get) if label]

    def losses(self) -> list[Loss]:
        return [loss for size, loss in self._losses.items() if size not in self._labels]

    def rules(self) -> Iterator[Rule]:
        if self._labels and self._unsized and self._unsized != self.grid.default:
            yield Rule(self._unsized, self.ranks, Span(0, 0))
        for label, run in self._runs():
            # One element below a main size is not worth an odd bound.
            first = run[1] if run[0] not in self._main and run[0] + self._unit in self._main else run[0]
            # The sizes up to the next whole element go with the rule, if that element was sampled.
            last = run[-1] + self._unit - 1 if run[-1] + self._unit in self._sizes else run[-1]
            yield Rule(label, self.ranks, Span() if self.grid.sizeless else Span(first, last))
