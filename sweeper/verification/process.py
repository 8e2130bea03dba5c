"""Runs a compiler or a launcher, and never waits for it without end."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

STALL_SECONDS = 120
_GRACE_SECONDS = 10
_POLL_SECONDS = 0.1


def run_process(
    command: Sequence[str | Path],
    variables: Mapping[str, str],
    progress: Callable[[], int] = lambda: 0,
    failed: Callable[[], bool] = lambda: False,
    stall: float | None = None,
) -> tuple[int | None, str]:
    """The exit status and the output. Once it has `failed` or its `progress` stalls, it is stopped and has neither."""
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env={**os.environ, **variables},
    ) as process:
        reached, since = progress(), time.monotonic()
        try:
            while not failed() and time.monotonic() - since < (stall or STALL_SECONDS):
                try:
                    output = process.communicate(timeout=_POLL_SECONDS)[0]
                except subprocess.TimeoutExpired:
                    if reached != (reached := progress()):
                        since = time.monotonic()
                else:
                    return process.returncode, output
            return None, ""
        finally:
            _stop(process)


def _stop(process: subprocess.Popen[str]) -> None:
    process.terminate()  # Unlike a kill, this lets a launcher end its ranks. But Open MPI's can hang in doing so.
    try:
        process.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
