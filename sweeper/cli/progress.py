"""Cells done and time left: a bar on a terminal, a line now and then in a log."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from sweeper.cli.terminal import note
from sweeper.execution.runner import Tally
from sweeper.inputs.wording import duration

_FIRST_LINE_SECONDS = 5.0
_LEAST_TASKS = 8


class Pace:
    """The longest tasks go first, so their estimates tell the time left better than the count of cells does.

    Estimates are off by a factor that changes with the kind of task, so only the latter half of the run counts.
    """

    def __init__(self) -> None:
        self._marks = deque([(0.0, 0.0)])  # The time worked and the estimated work done, at the end of each task.

    def time_left(self, tally: Tally) -> float | None:
        marks = self._marks
        if tally.seconds_done > marks[-1][1]:
            marks.append((tally.worked, tally.seconds_done))
        while len(marks) > _LEAST_TASKS and marks[1][0] <= tally.worked / 2:
            marks.popleft()
        if len(marks) == 1:
            return None
        since, done = marks[0]
        return max(0.0, tally.seconds_left) * (tally.worked - since) / (tally.seconds_done - done)


@contextmanager
def progress() -> Iterator[Callable[[Tally], None]]:
    """Yields the function to call with each new tally."""
    start = time.monotonic()
    pace = Pace()
    due = _FIRST_LINE_SECONDS
    bar = Progress(
        BarColumn(bar_width=30),
        TextColumn("{task.description}"),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    )
    task = bar.add_task("Planning", total=None)

    def show(tally: Tally) -> None:
        nonlocal due
        elapsed = time.monotonic() - start
        text = f"{tally.settled:,} of {tally.total:,} cells"
        if (left := pace.time_left(tally)) is not None:
            text += f", about {duration(left)} left"
        bar.update(task, description=text, completed=tally.seconds_done, total=tally.seconds_done + tally.seconds_left)
        if bar.disable and elapsed >= due:
            note(text)
            due = min(2 * elapsed, elapsed + 60)

    if bar.disable:
        yield show
    else:
        with bar:
            yield show
