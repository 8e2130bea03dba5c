"""Finds the cells that a user's algorithm wins only because it declares less local work than the catalogue's.

The sweep has noted what local work costs the user's algorithm. Only the catalogue's algorithms are simulated here,
so no code in a result runs.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from simcore.algorithms.registry import FAMILIES
from simcore.arrays import Floats
from simcore.cases import Case, run_cases
from simcore.labels import USER
from simcore.local_work import noted_share, without_local_work
from simcore.status import Status
from sweeper.inputs.wording import count
from sweeper.results import Result, reason_texts

# The estimated simulation time that the check may add to a command.
_BUDGET_SECONDS = 20.0
# A share is noted to a thousandth, so a lead of a few thousandths cannot be judged.
_ROUNDING, _LEAST_LEAD = 0.001, 0.005
# Two times count as equal within a tenth of the lead, and at most within the error of fast mode.
_LEAD_LEFT, _TIE = 0.1, 0.02
# The same messages can be this much faster in the catalogue, where blocking sends save overheads.
_ALIKE = 0.15


@dataclass(eq=False)
class _Win:
    """A cell in which a user's algorithm is faster than all of the catalogue's."""

    algorithm: str
    size: int
    bare_seconds: float  # Without local work.
    lead: float  # The runner-up's time over the winner's, less one.
    rivals: list[str]  # The runner-up is first.
    bare_rivals: dict[str, float] = field(default_factory=dict)

    def matched_by(self) -> str | None:
        """A rival that is as fast without local work: the runner-up, or one whose messages take about the same time.

        Other rivals do not count, because they may buy their faster messages with copies that the winner never needs.
        """
        tie = min(_LEAD_LEFT * self.lead, _TIE) + _ROUNDING
        behind = {rival: seconds / self.bare_seconds - 1 for rival, seconds in self.bare_rivals.items()}
        matches = [rival for rival, gap in behind.items() if gap <= tie and (gap >= -_ALIKE or rival == self.rivals[0])]
        return min(matches, key=lambda rival: abs(behind[rival]), default=None)


@dataclass(frozen=True)
class _Job:
    """A point of a collective's dimensions other than the algorithm and the size."""

    collective: str
    coordinates: dict[str, Any]
    wins: list[_Win]


def local_work_notes(result: Result) -> list[str]:
    """A sentence or two for each user's algorithm that wins somewhere by local work alone, for printing as they are.

    Wins that were too large to check are mentioned too. Without users' algorithms this costs nothing.
    """
    jobs = [job for name, timings in result.collectives.items() for job in _jobs(name, timings)]
    jobs.sort(key=lambda job: job.coordinates["nodes"] * job.coordinates["ranks_per_node"])
    _time_rivals(result, jobs)
    wins = defaultdict(list)
    for job in jobs:
        for win in job.wins:
            wins[f"{job.collective} {win.algorithm}"].append(win)
    return [note for name in sorted(wins) for note in _notes(name, wins[name])]


def _jobs(collective: str, timings: xr.Dataset) -> Iterator[_Job]:
    labels = timings["algorithm"].to_numpy().astype(str)
    families = np.char.partition(labels, ".")[:, 0]
    users, catalogued = np.flatnonzero(families == USER), np.flatnonzero(np.isin(families, FAMILIES))
    if not users.size or not catalogued.size:
        return
    timings = timings.transpose(..., "size", "algorithm")
    status, reason = timings["status"].to_numpy(), timings["reason"].to_numpy()
    seconds: Floats = np.where(status == Status.DONE, timings["time"].to_numpy(), np.inf)
    shares = [noted_share(text) for text in reason_texts(timings)]
    best = seconds[..., catalogued].min(axis=-1, keepdims=True)
    wins = defaultdict(list)
    for *index, user in np.argwhere((seconds[..., users] * (1 + _LEAST_LEAD) < best) & (best < np.inf)).tolist():
        cell, winner = tuple(index), users[user]
        if (share := shares[reason[cell][winner]]) is None or not (time := seconds[cell][winner]) or share >= 1:
            continue
        rivals = catalogued[np.isin(status[cell][catalogued], (Status.DONE, Status.PRUNED))]
        rivals = rivals[seconds[cell][rivals].argsort(kind="stable")]
        nbytes, lead = int(timings["size"][cell[-1]]), best[cell].item() / time - 1
        wins[cell[:-1]].append(_Win(str(labels[winner]), nbytes, time * (1 - share), lead, labels[rivals].tolist()))
    dims = timings["time"].dims[:-2]
    for point, found in wins.items():
        yield _Job(collective, {str(dim): timings[dim][at].item() for dim, at in zip(dims, point, strict=True)}, found)


def _time_rivals(result: Result, jobs: Sequence[_Job]) -> None:
    """Fills in `bare_rivals`, as far as the budget goes: the runners-up first, and small jobs before large ones."""
    cases: list[Case] = []
    waiting: list[tuple[str, list[_Win]]] = []
    left, accuracy = _BUDGET_SECONDS, "fast"
    for places in (slice(1), slice(1, None)):
        for job, rival, wins in _comparisons(jobs, places):
            series = result.series(job.collective, algorithm=rival, **job.coordinates)
            sizes, accuracy = tuple(sorted({win.size for win in wins})), series.accuracy
            if (cost := series.estimate(sizes).seconds) > left:
                break
            left -= cost
            case = series.case(sizes)
            platform = replace(case.platform, protocol=without_local_work(case.platform.protocol))
            cases.append(replace(case, platform=platform))
            waiting.append((rival, wins))
    for case, outcomes, (rival, wins) in zip(cases, run_cases(cases, accuracy), waiting, strict=True):
        for win in wins:
            win.bare_rivals[rival] = outcomes[case.sizes.index(win.size)].seconds


def _comparisons(jobs: Sequence[_Job], places: slice) -> Iterator[tuple[_Job, str, list[_Win]]]:
    """Each rival that came in at these places, with the wins in which it did."""
    for job in jobs:
        wins = defaultdict(list)
        for win in job.wins:
            for rival in win.rivals[places]:
                wins[rival].append(win)
        yield from ((job, rival, found) for rival, found in wins.items())


def _notes(name: str, wins: Sequence[_Win]) -> Iterator[str]:
    if matches := Counter(rival for win in wins if (rival := win.matched_by())):
        yield (
            f"{name} wins only by local work in {matches.total():,} of the {count(len(wins), 'cell')} that it wins: "
            f"with copies, reductions and scratch memory left out of both, {matches.most_common(1)[0][0]}"
            f"{' or another' if len(matches) > 1 else ''} is as fast. If it needs work that it does not declare, "
            "add comm.copy, comm.reduce or comm.allocate."
        )
    if unchecked := sum(len(win.bare_rivals) < len(win.rivals) and not win.matched_by() for win in wins):
        yield (
            f"{name} wins {count(unchecked, 'cell')} that would take too long to check in full for undeclared local "
            "work; a sweep of fewer ranks or sizes checks them all."
        )
