"""The audit: a rule keeps only those calls within its reach on which it is no slower than a plain run."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sweeper.inputs.wording import count
from sweeper.libraries.dispatch import on_release
from sweeper.libraries.policy import MAX_LOSS
from sweeper.libraries.table import Rule, Span, Table
from sweeper.selection import samples
from sweeper.selection.band import Band, Loss
from sweeper.selection.curves import Timer
from sweeper.selection.inner_calls import inner_trials
from sweeper.selection.regret import RegretGrid
from sweeper.selection.trials import slowdowns

log = logging.getLogger(__name__)

# The main sizes are tried on more layouts in each turn, so that one that has lost is not simulated on the rest.
# The last turn has the sizes between them.
_TURNS = ((slice(0, 1), True), (slice(1, 3), True), (slice(3, None), True), (slice(None), False))


class Audit(NamedTuple):
    calls: int
    losses: Sequence[Loss]


def audited(
    table: Table, grids: Mapping[str, RegretGrid], plains: Sequence[Table], timer: Timer
) -> tuple[Table, Audit]:
    """The table with its rules narrowed and widened. `plains` has each release's table without rules."""
    every = (
        Band(grid, ranks, table, plains)
        for collective, grid in grids.items()
        if table.rules[collective]
        for ranks in (
            map(Span, grid.ranks, grid.ranks) if grid.is_weighted else samples.bands(grid.ranks, table.multiple_of)
        )
    )
    bands, calls = [band for band in every if band.layouts], set()
    if layouts := {layout[1:3] for band in bands for layout in band.layouts}:
        log.info("Auditing the rules on %s.", count(len(layouts), "layout"))
    for attempt in range(2):
        for band in bands:
            band.propose(attempt)
        for turn in _TURNS:
            trials = [(band, *trial) for band in bands for trial in band.trials(*turn)]
            calls |= {trial[:3] for _, trial, _ in trials}
            timed = slowdowns([trial for _, trial, _ in trials], timer)
            for (band, trial, limit), slowdown in zip(trials, timed, strict=True):
                band.judge(trial, slowdown, limit)
            for band in bands:
                band.trim()
    curves = [curve for grid in grids.values() for curve in grid.curves]
    # Narrowing one rule can hand a call to a plain run whose steps meet another.
    while True:
        table = _with_rules(table, bands)
        inner = [trial for plain in plains for trial in inner_trials(on_release(table, plain.plain), curves)]
        calls |= {trial[:3] for trial, _ in inner}
        timed = slowdowns([trial for trial, _ in inner], timer)
        losing = [(*trial, slowdown) for trial, slowdown in zip(inner, timed, strict=True) if slowdown > 1 + MAX_LOSS]
        if not losing:
            return table, Audit(len(calls), [loss for band in bands for loss in band.losses()])
        for band in bands:
            for trial, steps, slowdown in losing:
                for collective, ranks, size in steps:
                    if band.grid.collective == collective and band.ranks.holds(ranks):
                        band.drop(size, trial, slowdown)
            band.trim()


def _with_rules(table: Table, bands: Sequence[Band]) -> Table:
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
