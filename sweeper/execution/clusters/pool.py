"""What a pool of workers offers, and the pool that is only this process."""

from collections.abc import Generator, Sequence
from typing import NamedTuple, Protocol

from sweeper.execution.rows import Row
from sweeper.execution.tasks import Task
from sweeper.execution.worker import run_task


class Finished(NamedTuple):
    rows: list[Row]
    seconds: float  # The estimate of the tasks that gave them.


class Pool(Protocol):
    @property
    def workers(self) -> int: ...

    @property
    def working(self) -> bool:
        """False while it waits for workers."""

    @property
    def least_tasks(self) -> int: ...

    def run(self, tasks: Sequence[Task]) -> Generator[Finished, None, None]:
        """Starts the tasks in order and yields their rows as they come, or no rows as a sign of life."""


class SerialPool:
    workers = 1
    working = True
    least_tasks = 1

    def run(self, tasks: Sequence[Task]) -> Generator[Finished, None, None]:
        for task in tasks:
            yield Finished(run_task(task), task.seconds)
