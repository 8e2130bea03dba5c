"""Runs a command, and measures it from outside."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PLATFORMS = ROOT / "tests" / "data" / "platforms"
COLLSWEEP = [sys.executable, "-m", "sweeper.cli"]


class Run(NamedTuple):
    output: str
    seconds: float  # of CPU time
    memory_bytes: int


def run(*command: object, folder: Path) -> Run:
    """The command must succeed. Its time and its peak memory include those of its children."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read()
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{text[-2000:]}")
    return Run(text, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
