"""From timings to the table with the fewest rules that stays close to the best."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from simcore.arrays import Bools
from simcore.labels import TABLE, Label
from simcore.status import Status
from sweeper.execution.tasks import Cell
from sweeper.execution.timing import time_cells
from sweeper.experiment.algorithms.candidate import table_candidate
from sweeper.libraries.dispatch import dispatch, redirected
from sweeper.libraries.policy import Policy
from sweeper.libraries.registry import ANY, FALLBACK, LIBRARIES, libraries_of, library_named, record_of
from sweeper.libraries.table import Table
from sweeper.results.winners import TIE, ratio
from sweeper.selection.curves import Curves, Timer, seconds_of
from sweeper.selection.regret import RegretGrid
from sweeper.selection.rules import table_of
from sweeper.selection.selection import Choice, Selection, choices_of

UNFINISHED = "some algorithms are pending or have failed there. Run the sweep again, or exclude what fails"
UNSURE = "the default's time is unsure there, or every time is. Sweep those points with accuracy=exact"
_SMALL, _LARGE = 8, 4 << 20  # The ends of the packaged experiment's sizes.
# Tables that keep changing what their own algorithms call are given this many tries, and then drop those algorithms.
_TRIES = 3


def derive(
    curves: Sequence[Curves], among: str, policy: Policy | None = None, timer: Timer | None = None, refine: bool = False
) -> Selection:
    """One table for all the curves, among the algorithms of one library or of "any".

    A choice that calls other collectives is timed again under the table; where the curves have no series to time, it
    is left out. Without a `timer`, further cells are not cached.
    """
    policy, timer = policy or Policy(), timer or partial(time_cells, cache=None)
    every = {label for curve in curves for label in curve.labels}
    # A table among all algorithms keeps the first default that was swept, or that of the first swept library.
    swept_libraries = [*libraries_of(label for label in every if label.is_default), *libraries_of(every), FALLBACK.name]
    library = LIBRARIES[among if among in LIBRARIES else swept_libraries[0]]
    collectives = sorted({curve.collective for curve in curves})
    tuned = () if all(curve.series for curve in curves) else collectives
    shared_nodes = all(curve.ranks_per_node > 1 for curve in curves)
    left_out: dict[str, list[str]] = {}
    undecided: Counter[str] = Counter()
    grids = {}
    for collective in collectives:
        swept = [curve for curve in curves if curve.collective == collective]
        labels, refused = _candidates(swept, among, policy, shared_nodes)
        if labels:
            grid_of = partial(
                RegretGrid,
                swept,
                default=library.default,
                tuned=tuned,
                max_regret=policy.max_regret,
                sizeless=policy.is_sizeless(among, collective),
                undecided={curve: _undecided(curve, labels, among, policy, undecided) for curve in swept},
            )
            grid = grid_of(labels) if among == ANY else _best_job_value(grid_of, collective, labels)
            _rule_out_losers_at_the_ends(grid, timer)
            refused |= {label: "a job has one value of its parameter" for label in labels if label not in grid.labels}
            grids[collective] = grid
        for label, reason in refused.items():
            left_out.setdefault(reason, []).append(f"{collective} {label}")
    table, choices = _consistent(grids, library.name, timer, refine)
    undecided[UNSURE] = sum(grid.unsure_points for grid in grids.values())
    again = partial(derive, curves, among, timer=timer)
    return Selection(replace(table, assumes=policy.assumes), among, policy, choices, grids, left_out, +undecided, again)


def _candidates(
    curves: Sequence[Curves], among: str, policy: Policy, shared_nodes: bool
) -> tuple[list[Label], dict[Label, str]]:
    """The labels that compete, and the reason for each that may not."""
    collective, refused = curves[0].collective, {}
    swept = dict.fromkeys(label for curve in curves for label in curve.labels)
    labels = [label for label in swept if label.family == among or (among == ANY and label.family != TABLE)]
    mixed = not shared_nodes and any(curve.ranks_per_node > 1 for curve in curves)
    for label in labels:
        if mixed and record_of(collective, label).needs_shared_nodes:
            refused[label] = "the table is also for one rank per node"
        elif among != ANY and (reason := policy.refuses(collective, label)):
            refused[label] = reason
    return [label for label in labels if label not in refused], refused


def _undecided(curves: Curves, labels: Sequence[Label], among: str, policy: Policy, reasons: Counter[str]) -> Bools:
    """[size]: where the comparison is incomplete. Those points are added to the count of their reason."""
    reason = library_named(among).unsimulated_default(
        curves.collective, curves.ranks_per_node, policy.version_of(among)
    )
    undecided = np.ones(len(curves.sizes), dtype=bool) if reason else curves.undecided(labels)
    reasons[reason or UNFINISHED] += int(undecided.sum())
    return undecided


def _best_job_value(
    grid_of: Callable[[Sequence[Label]], RegretGrid], collective: str, labels: Sequence[Label]
) -> RegretGrid:
    """If a parameter holds for the whole job, the grid of the labels that have its best value, or else of all."""
    records = {label: record_of(collective, label) for label in labels}
    values = {label: record.job_value(label) for label, record in records.items()}
    defaults = {record.job_wide.default for record in records.values() if record.job_wide}
    if not (others := {value for value in values.values() if value is not None} - defaults):
        return grid_of(labels)
    grids = []
    for value in [*defaults, *sorted(others)]:
        if agreeing := [label for label in labels if values[label] in (None, value)]:
            grids.append(grid_of(agreeing))
            if value in others:
                _rule_out_changed_default(grids[-1])
    times = np.array([_times(grid) for grid in grids])
    times = times[:, np.isfinite(times).any(axis=0)]
    worst = ratio(times, times.min(axis=0)).max(axis=1, initial=1 + grids[0].max_regret)
    return grids[int(worst.argmin())]


def _rule_out_changed_default(grid: RegretGrid) -> None:
    """A job-wide value also changes the default where that picks the same algorithm, so its time there is void."""
    for curve in grid.curves if grid.default in grid.labels else ():
        for size in curve.sizes:
            if (runs := dispatch(curve.call(grid.default, size)).runs) and record_of(grid.collective, runs).job_wide:
                grid.slow_down(curve, size, grid.default, np.inf)


def _choices_alone(grid: RegretGrid) -> Iterator[Choice]:
    """What a table for this one collective would choose."""
    return choices_of(table_of([grid], grid.default.family), grid)


def _times(grid: RegretGrid) -> list[float]:
    chosen = {(choice.curves, choice.size): choice.seconds for choice in _choices_alone(grid)}
    return [chosen.get((curve, size), np.inf) for curve in grid.curves for size in curve.sizes]


def _rule_out_losers_at_the_ends(grid: RegretGrid, timer: Timer) -> None:
    """An algorithm that serves all sizes must not lose to the default at sizes beyond a narrow sweep."""
    checked: set[tuple[Curves, Label]] = set()
    while grid.sizeless and grid.collective != "barrier" and grid.default in grid.labels:
        chosen = dict.fromkeys((choice.curves, choice.label) for choice in _choices_alone(grid))
        new = [pair for pair in chosen if pair not in checked and pair[1] != grid.default and _missed_ends(pair[0])]
        if not new:
            return
        checked.update(new)
        requests = [curve.request(name, _missed_ends(curve)) for curve, label in new for name in (label, grid.default)]
        times = list(map(seconds_of, timer(requests)))
        for (curve, label), ruled, default in zip(new, times[::2], times[1::2], strict=True):
            if not (np.isfinite(default) & (ruled <= default * (1 + grid.max_regret) * TIE)).all():
                for size in curve.sizes:
                    grid.slow_down(curve, size, label, np.inf)


def _missed_ends(curves: Curves) -> list[int]:
    missed = {_SMALL: curves.sizes[0] > _SMALL, _LARGE: curves.sizes[-1] < _LARGE}
    return [size for size, wanted in missed.items() if wanted and curves.series]


def _consistent(grids: dict[str, RegretGrid], library: str, timer: Timer, refine: bool) -> tuple[Table, list[Choice]]:
    """A table whose choices are still good enough once their nested calls follow it."""
    for tries in itertools.count(1):
        table = table_of(list(grids.values()), library, timer if refine else None)
        choices = [choice for grid in grids.values() for choice in choices_of(table, grid)]
        cells = _retimed([choice for choice in choices if _redirected(choice, table)], table, timer)
        retimed, consistent = {}, True
        for choice, cell in cells.items():
            grid, where = grids[choice.curves.collective], (choice.curves, choice.size, choice.label)
            retimed[choice] = choice.curves.corrected(seconds_of([cell]).item(), choice.size)
            if grid.slow_down(*where, retimed[choice]):
                consistent = False
                if cell.status == Status.UNSURE:
                    grid.mark_unsure(*where)
                elif tries >= _TRIES:
                    grid.slow_down(*where, np.inf)
        if consistent:
            break
    return table, [choice.with_time(retimed[choice]) if choice in retimed else choice for choice in choices]


def _redirected(choice: Choice, table: Table) -> bool:
    curves = choice.curves
    if curves.series is None or not np.isfinite(choice.seconds) or curves.was_measured(choice.label, choice.size):
        return False
    return redirected(curves.call(choice.label, choice.size), table)


def _retimed(choices: Sequence[Choice], table: Table, timer: Timer) -> dict[Choice, Cell]:
    requests = (choice.curves.request(choice.label, [choice.size]) for choice in choices)
    candidate = table_candidate(table)
    timed = timer([(series._replace(algorithm=candidate), sizes) for series, sizes in requests]) if choices else []
    return {choice: cell for choice, (cell,) in zip(choices, timed, strict=True)}
