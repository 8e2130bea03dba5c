"""Comparing an algorithm that serves all sizes with the default at sizes that were not swept."""

import numpy as np

from simcore.status import Status
from sweeper.selection.contest import TIE, Contest
from sweeper.selection.curves import Curves
from sweeper.selection.refine import Timer
from sweeper.selection.rules import table_of
from sweeper.selection.selection import choices_of

# The ends of the packaged experiment's sizes.
SMALL, LARGE = 8, 4 << 20


def strike_losers_beyond(contest: Contest, library: str, timer: Timer) -> None:
    """Takes out each choice that loses to the default at one of those ends, until the table has none."""
    checked: set[tuple[Curves, str]] = set()
    while contest.sizeless and contest.collective != "barrier" and contest.default in contest.labels:
        chosen = dict.fromkeys(
            (choice.curves, choice.label) for choice in choices_of(table_of([contest], library), contest)
        )
        new = [pair for pair in chosen if pair not in checked and pair[1] != contest.default and _ends(pair[0])]
        if not new:
            return
        checked.update(new)
        requests = [
            (curves.series(name), _ends(curves))
            for curves, label in new
            for name in (label, contest.default)
            if curves.series
        ]
        times = [[cell.seconds if cell.status == Status.DONE else np.nan for cell in row] for row in timer(requests)]
        for (curves, label), ruled, default in zip(new, times[::2], times[1::2], strict=True):
            if not (np.array(ruled) <= np.array(default) * (1 + contest.max_regret) * TIE).all():
                for size in curves.sizes:
                    contest.slow_down(curves, size, label, np.inf)


def _ends(curves: Curves) -> list[int]:
    """Those that the sweep did not reach, if it can be extended."""
    missed = {SMALL: curves.sizes[0] > SMALL, LARGE: curves.sizes[-1] < LARGE}
    return [size for size, wanted in missed.items() if wanted and curves.series]
