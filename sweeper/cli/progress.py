"""Cells done and time left: a bar on a terminal, a line now and then in a log."""

import sys
import threading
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
_TICK_SECONDS = 1.0
# A task is late once it has taken this many times its expected time, and these seconds more.
_LATE_FACTOR, _LATE_SECONDS = 1.5, 3.0


class Pace:
    """The longest tasks go first, so their estimates tell the time left better than the count of cells does.

    Estimates are off by a factor that changes with the kind of task, so only the latter half of the run counts.
    """

    def __init__(self) -> None:
        self._marks = deque([(0.0, 0.0)])  # The time worked and the estimated work done, at the end of each task.

    def outlook(self, state: Progress, now: float) -> str:
        """The time left, unless a running task is late: nothing tells how much longer that one will take."""
        if (rate := self._rate(state)) is None:
            return ""
        running = state.running
        # The rate is that of all workers together.
        if any(now - task.at > _LATE_FACTOR * task.seconds * rate * len(running) + _LATE_SECONDS for task in running):
            return ", time left unknown: a task is taking longer than estimated"
        return f", about {duration(max(0.0, state.seconds_left) * rate)} left"

    def _rate(self, state: Progress) -> float | None:
        """Seconds on the clock for each estimated second."""
        marks = self._marks
        if state.seconds_done > marks[-1][1]:
            marks.append((state.worked, state.seconds_done))
        while len(marks) > _LEAST_TASKS and marks[1][0] <= state.worked / 2:
            marks.popleft()
        if len(marks) == 1:
            return None
        since, done = marks[0]
        return (state.worked - since) / (state.seconds_done - done)


@contextmanager
def progress() -> Iterator[Watch]:
    """Yields a sweep's `watch`."""
    start, pace, due = time.monotonic(), Pace(), _FIRST_LINE_SECONDS
    columns = BarColumn(bar_width=30), "{task.description}"
    bar = Bar(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    task = bar.add_task("Planning", total=None)
    latest, lock, ended = Progress(), threading.Lock(), threading.Event()

    def show(state: Progress) -> None:
        nonlocal due, latest
        with lock:
            latest, now = state, time.monotonic()
            text = f"{state.settled:,} of {state.total:,} cells{pace.outlook(state, now)}"
            planned = state.seconds_done + state.seconds_left
            bar.update(task, description=text, completed=state.seconds_done, total=planned)
            if bar.disable and (elapsed := now - start) >= due:
                note(text)
                due = min(2 * elapsed, elapsed + 60)

    def tick() -> None:
        """A task that runs in this process keeps the sweep from calling `show`."""
        while not ended.wait(_TICK_SECONDS):
            if latest.running:
                show(latest)

    ticker = threading.Thread(target=tick, daemon=True)
    with nullcontext() if bar.disable else bar:
        ticker.start()
        try:
            yield show
        finally:
            ended.set()
            ticker.join()
