"""Times a long `comm.repeat` from a few of its iterations.

Its iterations are all alike and each is complete, so the loop also runs without the rest of the schedule. That gives
its pace, once for all sizes that differ only in how often they repeat it, and in what comes before and after.
"""

from collections.abc import Callable, Generator, Sequence

import numpy as np

from simcore.engine.pipelines import FULL, ROUGHLY
from simcore.engine.timed import UNSETTLED, Timed
from simcore.schedule import Schedule
from simcore.schedule.form import Block
from simcore.schedule.rewriting import with_iterations
from simcore.status import Method

KEPT = 8
"""The iterations that run with the rest of the schedule."""

FIRST_TRIED = KEPT // 2, KEPT, 2 * KEPT
# From this many iterations a roughly straight line will do, and no more than the most are tried.
_ENOUGH, _MOST = 8 * KEPT, 64 * KEPT

Timings = Callable[[Sequence[Schedule]], Generator[None, None, list[Timed]]]


def find_lockstep(schedule: Schedule) -> Block | None:
    """The longest loop of `comm.repeat`, if it is longer than those that would be tried in its place."""
    long = (block for block in schedule.blocks if block.alike and block.iterations > FIRST_TRIED[-1])
    return max(long, key=lambda block: block.iterations, default=None)


def shortened(schedule: Schedule, loop: Block, iterations: int) -> Schedule:
    return with_iterations(schedule, ((b, iterations if b is loop else b.iterations) for b in schedule.blocks))


def in_lockstep(schedule: Schedule, loop: Block, time: Timings, drift: float) -> Generator[None, None, Timed | None]:
    """None if the loop does not run by itself. Its lengths double until the last three lie on a line."""

    def alone(iterations: int) -> Schedule:
        return with_iterations(schedule, [(loop, iterations)])

    lengths = list(FIRST_TRIED)
    short, *trials = yield from time([shortened(schedule, loop, KEPT), *map(alone, lengths)])
    while True:
        seconds = [trial.seconds for trial in trials]
        if not np.isfinite(seconds).all():
            return None
        earlier, pace = np.diff(seconds[-3:]) / np.diff(lengths[-3:])
        beyond = max(loop.iterations - lengths[-1], 0)
        added = np.interp(loop.iterations, lengths, seconds) + beyond * pace - seconds[lengths.index(KEPT)]
        total = float(short.seconds + max(added, 0))
        straight = abs(pace - earlier) * beyond <= (drift if lengths[-1] < _ENOUGH else ROUGHLY) * total
        settled = not beyond or (straight and seconds[-1] >= FULL * seconds[-2])
        if settled or lengths[-1] >= _MOST:
            doubt = short.doubt or trials[-1].doubt or ("" if settled else UNSETTLED)
            return Timed(total, max(Method.EXTRAPOLATED, short.method, trials[-1].method), doubt)
        lengths.append(2 * lengths[-1])
        trials += yield from time([alone(lengths[-1])])
