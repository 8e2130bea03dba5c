"""Finds the cells that a user's algorithm wins only because it declares less local work than the catalogue's.

The sweep has noted what local work costs the user's algorithm. Only the catalogue's algorithms are simulated here,
so no code in a result runs.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from simcore.algorithms.registry import FAMILIES
from simcore.labels import USER, Label
from simcore.local_work import noted_share
from simcore.status import Status
from sweeper.inputs.wording import count
from sweeper.results.reader import Result, reason_texts
from sweeper.results.slices import Slice
from sweeper.selection.curves import Timer

# The estimated simulation time that the check may add to a command.
_BUDGET_SECONDS = 20.0
# A share is noted to a thousandth, so a lead of a few thousandths cannot be judged.
_ROUNDING, _LEAST_LEAD = 0.001, 0.005
# Two times count as equal within a tenth of the lead, and at most within the error of fast mode.
_LEAD_LEFT, _TIE = 0.1, 0.02
# The same messages can be this much faster in the catalogue, where blocking sends save overheads.
_ALIKE = 0.15
_NO_LOCAL_WORK = {f"protocol.{work}_per_byte": 0 for work in ("reduce", "copy", "page_fault")}


@dataclass(eq=False)
class _Win:
    """A cell in which a user's algorithm is faster than all of the catalogue's."""

    algorithm: str
    size: int
    bare_seconds: float  # Without local work.
    lead: float  # The runner-up's time over the winner's, less one.
    rivals: list[Label]  # The runner-up is first.
    bare_rivals: dict[str, float] = field(default_factory=dict)

    def matched_by(self) -> str | None:
        """A rival that is as fast without local work: the runner-up, or one whose messages take about the same time.

        Other rivals do not count, because they may buy their faster messages with copies that the winner never needs.
        """
        tie = min(_LEAD_LEFT * self.lead, _TIE) + _ROUNDING
        behind = {rival: seconds / self.bare_seconds - 1 for rival, seconds in self.bare_rivals.items()}
        matches = [rival for rival, gap in behind.items() if gap <= tie and (gap >= -_ALIKE or rival == self.rivals[0])]
        return min(matches, key=lambda rival: abs(behind[rival]), default=None)


def local_work_notes(result: Result, timer: Timer) -> list[str]:
    """A sentence or two for each user's algorithm that wins somewhere by local work alone, for printing as they are.

    Wins that were too large to check are mentioned too. Without users' algorithms this costs nothing.
    """
    jobs = [
        (cells, list(_wins(cells, reason_texts(timings))))
        for collective, timings in result.collectives.items()
        if any(Label(label).family == USER for label in np.ravel(timings["algorithm"]))
        for cells in Slice.each(collective, timings, ("algorithm", "size"))
    ]
    jobs.sort(key=lambda job: job[0].scalars["nodes"] * job[0].scalars["ranks_per_node"])
    _time_rivals(result, jobs, timer)
    by_name = defaultdict(list)
    for cells, wins in jobs:
        for win in wins:
            by_name[f"{cells.group} {win.algorithm}"].append(win)
    return [note for name in sorted(by_name) for note in _notes(name, by_name[name])]


def _wins(cells: Slice, reasons: Sequence[str]) -> Iterator[_Win]:
    families = np.array([label.family for label in cells.labels])
    catalogued, seconds = np.flatnonzero(np.isin(families, FAMILIES)), np.nan_to_num(cells.seconds, nan=np.inf)
    best = seconds[catalogued].min(axis=0, initial=np.inf)
    leads = (families == USER)[:, None] & (seconds * (1 + _LEAST_LEAD) < best) & (best < np.inf)
    for winner, column in np.argwhere(leads).tolist():
        share, time = noted_share(reasons[cells.reason[winner, column]]), seconds[winner, column]
        if share is not None and share < 1 and time:
            rivals = catalogued[np.isin(cells.status[catalogued, column], (Status.DONE, Status.PRUNED))]
            by_time = [cells.labels[at] for at in rivals[seconds[rivals, column].argsort(kind="stable")]]
            lead = best[column] / time - 1
            yield _Win(cells.labels[winner], cells.axes[0][column], time * (1 - share), lead, by_time)


def _time_rivals(result: Result, jobs: Sequence[tuple[Slice, list[_Win]]], timer: Timer) -> None:
    """Fills in `bare_rivals`, as far as the budget goes: the runners-up first, and small jobs before large ones."""
    requests, waiting, left = [], [], _BUDGET_SECONDS
    for positions in (slice(1), slice(1, None)):
        by_rival = defaultdict(list)
        for cells, wins in jobs:
            for win in wins:
                for rival in win.rivals[positions]:
                    by_rival[cells, rival].append(win)
        for (cells, rival), wins in by_rival.items():
            series, sizes = result.series(cells.group, algorithm=rival, **cells.scalars), [win.size for win in wins]
            if (cost := series.estimate(tuple(sorted(set(sizes)))).seconds) > left:
                break
            left -= cost
            requests.append((series._replace(platform=series.platform.changed(_NO_LOCAL_WORK)), sizes))
            waiting += [(rival, win) for win in wins]
    for (rival, win), cell in zip(waiting, chain.from_iterable(timer(requests)), strict=True):
        if cell.status != Status.UNSURE:
            win.bare_rivals[rival] = cell.seconds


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
