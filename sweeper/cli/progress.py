"""Cells done and time left: a bar on a terminal, a line now and then in a log."""

import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn
from rich.progress import Progress as Bar

from sweeper.cli.terminal import note
from sweeper.execution.runner import Progress, Watch
from sweeper.inputs.wording import duration

_FIRST_LINE_SECONDS = 5.0
_LEAST_TASKS = 8


class Pace:
    """The longest tasks go first, so their estimates tell the time left better than the count of cells does.

    Estimates are off by a factor that changes with the kind of task, so only the latter half of the run counts.
    """

    def __init__(self) -> None:
        self._marks = deque([(0.0, 0.0)])  # The time worked and the estimated work done, at the end of each task.

    def time_left(self, state: Progress) -> float | None:
        marks = self._marks
        if state.seconds_done > marks[-1][1]:
            marks.append((state.worked, state.seconds_done))
        while len(marks) > _LEAST_TASKS and marks[1][0] <= state.worked / 2:
            marks.popleft()
        if len(marks) == 1:
            return None
        since, done = marks[0]
        return max(0.0, state.seconds_left) * (state.worked - since) / (state.seconds_done - done)


@contextmanager
def progress() -> Iterator[Watch]:
    """Yields a sweep's `watch`."""
    start, pace, due = time.monotonic(), Pace(), _FIRST_LINE_SECONDS
    columns = BarColumn(bar_width=30), "{task.description}"
    bar = Bar(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    task = bar.add_task("Planning", total=None)

    def show(state: Progress) -> None:
        nonlocal due
        elapsed = time.monotonic() - start
        text = f"{state.settled:,} of {state.total:,} cells"
        if (left := pace.time_left(state)) is not None:
            text += f", about {duration(left)} left"
        bar.update(task, description=text, completed=state.seconds_done, total=state.seconds_done + state.seconds_left)
        if bar.disable and elapsed >= due:
            note(text)
            due = min(2 * elapsed, elapsed + 60)

    with nullcontext() if bar.disable else bar:
        yield show
