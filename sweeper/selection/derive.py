"""From timings to the table with the fewest rules that stays close to the best."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from simcore.arrays import Bools
from simcore.labels import Label
from simcore.status import Status
from sweeper.execution.timing import time_cells
from sweeper.experiment.algorithms.candidate import Candidate
from sweeper.experiment.algorithms.table import TableOrigin
from sweeper.libraries.openmpi import catalog as openmpi
from sweeper.libraries.policy import ANY, Policy
from sweeper.libraries.probes import course, redirected
from sweeper.libraries.table import LIBRARIES, Table
from sweeper.selection.beyond import strike_losers_beyond
from sweeper.selection.contest import INSTANT, Contest, Terms
from sweeper.selection.curves import Curves
from sweeper.selection.refine import Timer
from sweeper.selection.rules import table_of
from sweeper.selection.selection import Choice, Selection, choices_of

UNFINISHED = "some algorithms are pending or have failed there. Run the sweep again, or exclude what fails"
OTHER_DEFAULT = "Open MPI 6.1 has another default for allreduce and bcast at one rank a node, which is not simulated"
# Tables that keep changing what their own algorithms call are given this many tries, and then drop those algorithms.
_TRIES = 3


def derive(
    curves: Sequence[Curves],
    library: str,
    policy: Policy | None = None,
    timer: Timer | None = None,
    retimer: Timer | None = None,
) -> Selection:
    """One table for all the curves, among the algorithms of `library` or of "any".

    A `timer` refines it. A choice that calls other collectives is timed again under the table, by `retimer` or else
    without a cache; where the curves have no series to time, it is left out.
    """
    policy = policy or Policy()
    base = library if library in LIBRARIES else _base_library(curves)
    collectives = sorted({own.collective for own in curves})
    tuned = () if all(own.series for own in curves) else collectives
    shared_nodes = all(own.ranks_per_node > 1 for own in curves)
    left_out: dict[str, list[str]] = {}
    undecided: Counter[str] = Counter()
    contests = []
    for collective in collectives:
        own = [each for each in curves if each.collective == collective]
        labels, refused = _entrants(own, library, policy, shared_nodes)
        if labels:
            missing = {curve: _undecided(curve, labels, library, policy, undecided) for curve in own}
            sizeless = policy.is_sizeless(library, collective)
            terms = Terms(f"{base}.default", tuned, policy.max_regret, sizeless, missing)
            contests.append(_contest(own, labels, terms, library))
            refused |= {
                label: "a job has one value of its parameter" for label in labels if label not in contests[-1].labels
            }
        for label, reason in refused.items():
            left_out.setdefault(reason, []).append(f"{collective} {label}")
    table, choices = _settle(contests, base, timer, retimer or partial(time_cells, cache=None))
    return Selection(
        replace(table, assumes=policy.assumes),
        library,
        policy,
        choices,
        {contest.collective: contest for contest in contests},
        left_out,
        +undecided,
        partial(derive, curves, library, retimer=retimer),
    )


def _undecided(curves: Curves, labels: Sequence[str], library: str, policy: Policy, reasons: Counter[str]) -> Bools:
    """[size]: where the comparison is incomplete. Those points are added to the count of their reason."""
    version = policy.version_of(library)
    if library == "openmpi" and openmpi.has_other_default(curves.collective, curves.ranks_per_node, version):
        reasons[OTHER_DEFAULT] += len(curves.sizes)
        return np.ones(len(curves.sizes), dtype=bool)
    unfinished = curves.unfinished(labels)
    reasons[UNFINISHED] += int(unfinished.sum())
    return unfinished


def _base_library(curves: Sequence[Curves]) -> str:
    """Whose default a table of any library's algorithms keeps."""
    labels = {label for own in curves for label in own.labels}
    swept = [name for name in LIBRARIES if f"{name}.default" in labels]
    return next(
        iter(swept or [name for name in LIBRARIES if name in (Label(label).family for label in labels)]), "simgrid"
    )


def _entrants(
    curves: Sequence[Curves], library: str, policy: Policy, shared_nodes: bool
) -> tuple[list[str], dict[str, str]]:
    """The labels that compete, and the reason for each that may not."""
    swept = dict.fromkeys(label for own in curves for label in own.labels)
    labels = [
        label
        for label in swept
        if Label(label).family == library or (library == ANY and Label(label).family != "table")
    ]
    refused = {
        label: why for label in labels if library != ANY and (why := policy.refuses(curves[0].collective, label))
    }
    if "mpich.smp" in labels and not shared_nodes and any(own.ranks_per_node > 1 for own in curves):
        refused["mpich.smp"] = "the table is also for one rank per node"
    return [label for label in labels if label not in refused], refused


def _contest(curves: Sequence[Curves], labels: Sequence[str], terms: Terms, library: str) -> Contest:
    """Where a parameter is the whole job's and not a rule's, the contest among the labels with its best value."""
    collective = curves[0].collective
    settings = {label: openmpi.job_settings(collective, label) if library == "openmpi" else None for label in labels}
    values = list(dict.fromkeys(own for own in settings.values() if own is not None))
    if not any(values):
        return Contest(curves, labels, terms)
    contests = []
    for value in sorted({(), *values}):
        contests.append(Contest(curves, [label for label in labels if settings[label] in (None, value)], terms))
        if value:
            _without_changed_default(contests[-1], {Label(label).name for label in labels if settings[label]})
    contests = [contest for contest in contests if contest.labels]
    times = np.array([_times(contest, library) for contest in contests]) + INSTANT
    times = times[:, np.isfinite(times).any(axis=0)]
    worst = (times / times.min(axis=0)).max(axis=1, initial=1 + terms.max_regret)
    return contests[int(worst.argmin())]


def _without_changed_default(contest: Contest, names: set[str]) -> None:
    """A job-wide value also changes the default where that picks the same algorithm, so there a rule must say so."""
    for own in contest.curves if contest.default in contest.labels else ():
        for size in own.sizes:
            if (course(own.probe(contest.default, size)).runs or "").partition("(")[0] in names:
                contest.slow_down(own, size, contest.default, np.inf)


def _times(contest: Contest, library: str) -> list[float]:
    chosen = {(own.curves, own.size): own.seconds for own in choices_of(table_of([contest], library), contest)}
    return [chosen.get((own, size), np.inf) for own in contest.curves for size in own.sizes]


def _settle(
    contests: Sequence[Contest], library: str, timer: Timer | None, retimer: Timer
) -> tuple[Table, list[Choice]]:
    """A table whose choices are still good enough once their inner calls follow it."""
    by_collective = {contest.collective: contest for contest in contests}
    for contest in contests:
        strike_losers_beyond(contest, library, retimer)
    for tries in itertools.count(1):
        table = table_of(contests, library, timer)
        choices = [choice for contest in contests for choice in choices_of(table, contest)]
        changed = [own for own in choices if _changed(own, table)]
        retimed = dict(zip(changed, _retime(changed, table, retimer), strict=True))
        settled = True
        for own, seconds in retimed.items():
            slow_down = partial(by_collective[own.curves.collective].slow_down, own.curves, own.size, own.label)
            if slow_down(seconds):
                settled = False
                if tries >= _TRIES:
                    slow_down(np.inf)
        if settled:
            break
    return table, [own.taking(retimed[own]) if own in retimed else own for own in choices]


def _changed(choice: Choice, table: Table) -> bool:
    own = choice.curves
    if own.series is None or not np.isfinite(choice.seconds) or own.was_measured(choice.label, choice.size):
        return False
    return redirected(own.probe(choice.label, choice.size), table)


def _retime(choices: Sequence[Choice], table: Table, timer: Timer) -> list[float]:
    candidate = Candidate("table.derived", TableOrigin("table.derived", table), {})
    requests = [
        (own.curves.series(own.label)._replace(algorithm=candidate), [own.size]) for own in choices if own.curves.series
    ]
    return [
        choice.curves.corrected(cell.seconds, choice.size) if cell.status == Status.DONE else np.inf
        for choice, (cell,) in zip(choices, timer(requests) if requests else [], strict=True)
    ]
