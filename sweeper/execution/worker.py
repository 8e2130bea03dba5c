"""What runs on a worker. It reads and writes no file."""

import pickle
import socket
from importlib.metadata import version

from sweeper.execution.fingerprint import core_fingerprint
from sweeper.execution.rows import Row, pack
from sweeper.execution.tasks import Task
from sweeper.inputs.errors import SweepError


def identity() -> dict[str, str]:
    """What must be the same on the client and on every worker."""
    return {"core": core_fingerprint(), "collsweep": version("collsweep"), "distributed": version("distributed")}


def run_sent(core: str, pickled_task: bytes) -> list[Row]:
    """Every task checks the core, because a worker can join at any moment."""
    if core != core_fingerprint():
        raise SweepError(
            f"a worker on {socket.gethostname()} has core {core_fingerprint()}, but the client has {core}; "
            "install the same collsweep on every worker and restart them"
        )
    return run_task(pickle.loads(pickled_task))


def run_task(task: Task) -> list[Row]:
    """The rows of all the task's cells. A cell that raises fails alone."""
    try:
        results = type(task.requests[0].work).simulate(task.requests)
    except (Exception, SystemExit) as error:
        reason = "out of memory" if isinstance(error, MemoryError) else f"{type(error).__name__}: {error}"
    else:
        return [row for (work, _), cells in zip(task.requests, results, strict=True) for row in pack(work.key, cells)]
    # Outside the handler, whose traceback would keep the failed attempt's arrays alive.
    return task.failed(reason) if task.cells == 1 else [row for part in task.split() for row in run_task(part)]
