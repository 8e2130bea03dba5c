"""From timings to the table with the fewest rules that stays close to the best."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from simcore.arrays import Bools
from simcore.labels import TABLE, Label
from simcore.status import Status
from sweeper.execution.tasks import Cell
from sweeper.execution.timing import CellTimer
from sweeper.experiment.algorithms.candidate import table_candidate
from sweeper.libraries.dispatch import inner_calls, is_node_aware
from sweeper.libraries.policy import Policy
from sweeper.libraries.registry import ANY, FALLBACK, LIBRARIES, WITH_FILES, libraries_of, library_named, record_of
from sweeper.libraries.table import Table
from sweeper.results.winners import TIE
from sweeper.selection.audit import audited
from sweeper.selection.curves import Curves, Timer, seconds_of
from sweeper.selection.plain import against
from sweeper.selection.regret import RegretGrid
from sweeper.selection.rules import table_of
from sweeper.selection.selection import Choice, Selection, choices_of

UNFINISHED = "some algorithms are pending or have failed there. Run the sweep again, or exclude what fails"
UNSURE = "the default's time is unsure there, or every time is. Sweep those points with accuracy=exact"
UNMEASURED = "the default cannot be simulated there, and has no measurement near by. Give one with `measured=`"
_SMALL, _LARGE = 8, 4 << 20  # The ends of the packaged experiment's sizes.
# Tables that keep changing what their own algorithms call are given this many tries, and then drop those algorithms.
_TRIES = 3


def derive(
    curves: Sequence[Curves],
    among: str,
    policy: Policy | None = None,
    timer: Timer | None = None,
    refine: bool = False,
    audit: bool = False,
) -> Selection:
    """One table for all the curves, among the algorithms of one library or of "any".

    A choice that calls other collectives is timed again under the table; where the curves have no series to time, it
    is left out, and there is no audit. Without a `timer`, further cells are not cached.
    """
    policy, timer = policy or Policy(), timer or CellTimer(None)
    plains = _plain_runs(curves, among, policy)
    main, *others = (against(curves, plain, timer) for plain in plains)
    collectives, can_time = sorted({curve.collective for curve in curves}), all(curve.series for curve in curves)
    shared_nodes = all(curve.ranks_per_node > 1 for curve in curves)
    left_out: dict[str, list[str]] = {}
    undecided: Counter[str] = Counter()
    grids = {}
    for collective in collectives:
        swept = [curve for curve in main if curve.collective == collective]
        labels, refused = _candidates(swept, among, policy, shared_nodes, plains[0])
        if labels:
            grids[collective] = RegretGrid(
                swept,
                labels,
                default=plains[0].default,
                tuned=() if can_time else collectives,
                max_regret=policy.max_regret,
                min_gain=partial(policy.min_gain_of, among),
                sizeless=policy.is_sizeless(among, collective),
                undecided={
                    curve: _undecided(curve, labels, plains[0].default, policy, among, undecided) for curve in swept
                },
            )
        for label, reason in refused.items():
            left_out.setdefault(reason, []).append(f"{collective} {label}")
    for curve, other in (pair for release in others for pair in zip(main, release, strict=True)):
        if curve is not other and (grid := grids.get(curve.collective)):
            grid.rule_out_slower_than(curve, other.times(grid.default))
    for grid in grids.values():
        _rule_out_losers_at_the_ends(grid, timer)
    table, choices = _consistent(grids, plains[0], timer, refine)
    findings = None
    if audit and can_time and among in WITH_FILES:
        table, findings = audited(table, grids, plains, timer)
        choices = _choices(grids, table, timer)[0]
    undecided[UNSURE] = sum(grid.unsure_points for grid in grids.values())
    again = partial(derive, curves, among, timer=timer)
    return Selection(table, among, policy, choices, grids, left_out, +undecided, again, audit=findings)


def _plain_runs(curves: Sequence[Curves], among: str, policy: Policy) -> list[Table]:
    """A table without rules for each plain run that the rules must not lose to. Gains are over the first."""
    every = {label for curve in curves for label in curve.labels}
    # A table among all algorithms keeps the first default that was swept, or that of the first swept library.
    swept_libraries = [*libraries_of(label for label in every if label.is_default), *libraries_of(every), FALLBACK.name]
    library = LIBRARIES[among if among in LIBRARIES else swept_libraries[0]]
    per_node = {each for curve in curves for each in (curve.ranks_per_node, curve.job_layout[1])}
    table = Table({}, library.name, assumes=policy.assumes)
    releases = library.releases(policy.version)
    if among in WITH_FILES:
        step = math.gcd(*per_node, *(curve.ranks for curve in curves))
        table = replace(table, multiple_of=step, shared_nodes_only=library.tells_shared_nodes and min(per_node) > 1)
    tried = [policy.plain] if policy.plain else map(library.plain, releases)
    runs = dict.fromkeys(plain if max(per_node) > 1 and plain != library.default else None for plain in tried)
    return [replace(table, plain=plain) for plain in runs][: None if among in WITH_FILES else 1]


def _candidates(
    curves: Sequence[Curves], among: str, policy: Policy, shared_nodes: bool, plain: Table
) -> tuple[list[Label], dict[Label, str]]:
    """The labels that compete, and the reason for each that may not."""
    collective, refused = curves[0].collective, {}
    # The default's row has the plain run's times. A node-aware algorithm that takes no swept call is no candidate.
    swept = dict.fromkeys(
        label
        for curve in curves
        for label, status in zip(curve.labels, curve.status, strict=True)
        if label != (plain.plain and plain.plain.name)
        and not (is_node_aware(collective, label) and (status == Status.NOT_APPLICABLE).all())
    )
    labels = [label for label in swept if label.family == among or (among == ANY and label.family != TABLE)]
    mixed = not shared_nodes and any(curve.ranks_per_node > 1 for curve in curves)
    for label in labels:
        if mixed and record_of(collective, label).needs_shared_nodes:
            refused[label] = "the table is also for one rank per node"
        elif policy.plain and is_node_aware(collective, label):
            refused[label] = "it was timed as another build runs it"
        elif among != ANY and (reason := policy.refuses(collective, label)):
            refused[label] = reason
    return [label for label in labels if label not in refused], refused


def _undecided(
    curves: Curves, labels: Sequence[Label], default: Label, policy: Policy, among: str, reasons: Counter[str]
) -> Bools:
    """[size]: where the comparison is incomplete. Those points are added to the count of their reason."""
    version, unknown = policy.version_of(among), np.zeros(len(curves.sizes), dtype=bool)
    if curves.measured_default:
        unknown = np.isinf(curves.times(default))
        reasons[UNMEASURED] += int(unknown.sum())
    elif reason := library_named(among).unsimulated_default(curves.collective, curves.ranks_per_node, version):
        reasons[reason] += unknown.size
        return ~unknown
    unfinished = curves.undecided(labels) & ~unknown
    reasons[UNFINISHED] += int(unfinished.sum())
    return unknown | unfinished


def _choices_alone(grid: RegretGrid) -> Iterator[Choice]:
    """What a table for this one collective would choose."""
    return choices_of(table_of([grid], Table({}, grid.default.family)), grid)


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
            if measured := curve.measured_default:
                default = np.array(
                    [measured.seconds(curve.nodes, curve.ranks_per_node, at) for at in _missed_ends(curve)]
                )
            if not (np.isfinite(default) & (ruled <= default * (1 + grid.max_loss) * TIE)).all():
                for size in curve.sizes:
                    grid.slow_down(curve, size, label, np.inf)


def _missed_ends(curves: Curves) -> list[int]:
    missed = {_SMALL: curves.sizes[0] > _SMALL, _LARGE: curves.sizes[-1] < _LARGE}
    return [size for size, wanted in missed.items() if wanted and curves.series]


def _consistent(
    grids: Mapping[str, RegretGrid], plain: Table, timer: Timer, refine: bool
) -> tuple[Table, list[Choice]]:
    """A table whose choices are still good enough once their nested calls follow it."""
    for tries in itertools.count(1):
        table = table_of(list(grids.values()), plain, timer if refine else None)
        (choices, retimed), consistent = _choices(grids, table, timer), True
        for choice, cell in retimed.items():
            grid, where = grids[choice.curves.collective], (choice.curves, choice.size, choice.label)
            # Rules that slow down the steps of a plain run are for the audit to narrow.
            if choice.label != table.default and grid.slow_down(*where, choice.seconds):
                consistent = False
                if cell.status == Status.UNSURE:
                    grid.mark_unsure(*where)
                elif tries >= _TRIES:
                    grid.slow_down(*where, np.inf)
        if consistent:
            break
    return table, choices


def _choices(grids: Mapping[str, RegretGrid], table: Table, timer: Timer) -> tuple[list[Choice], dict[Choice, Cell]]:
    """All choices with their times under the table, and the cells of those that had to be timed again for that."""
    swept = [choice for grid in grids.values() for choice in choices_of(table, grid)]
    cells = _retimed([choice for choice in swept if _needs_timing(choice, table)], table, timer)
    timed = {
        choice: choice.with_time(choice.curves.corrected(seconds_of([cell]).item(), choice.label, choice.size))
        for choice, cell in cells.items()
    }
    return [timed.get(choice, choice) for choice in swept], {timed[choice]: cell for choice, cell in cells.items()}


def _needs_timing(choice: Choice, table: Table) -> bool:
    curves = choice.curves
    if curves.series is None or curves.was_measured(choice.label, choice.size):
        return False
    if curves.measured_default and choice.label == table.default:
        return False
    if not np.isfinite(choice.seconds):  # The audit can give a point to an algorithm that was pruned there.
        return choice.label != table.default
    return bool(inner_calls(curves.call(choice.label, choice.size), table))


def _retimed(choices: Sequence[Choice], table: Table, timer: Timer) -> dict[Choice, Cell]:
    requests = (choice.curves.request(choice.label, [choice.size]) for choice in choices)
    candidate = table_candidate(table)
    timed = timer([(series._replace(algorithm=candidate), sizes) for series, sizes in requests]) if choices else []
    return {choice: cell for choice, (cell,) in zip(choices, timed, strict=True)}
