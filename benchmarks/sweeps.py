"""Times a whole `collsweep run` on a local Dask cluster, from Python's start to the printed table."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from sweeper.results.reader import Result, read_result

_COMMAND = "import sys, time, sweeper.cli as cli; status = cli.main(); print(time.process_time()); sys.exit(status)"


class Sweep(NamedTuple):
    seconds: float
    client_seconds: float
    result: Result

    def cells(self, kind: str) -> int:
        return int(self.result.tree.attrs[f"cells_{kind}"])


def sweep(folder: Path, experiment: dict[str, Any], workers: int = 2) -> Sweep:
    """The folder has its own cache."""
    folder.mkdir(exist_ok=True)
    (folder / "experiment.yaml").write_text(json.dumps(experiment))
    arguments = ["run", "experiment.yaml", f"cluster.workers={workers}", "--out", "result"]
    start = time.perf_counter()
    finished = subprocess.run([sys.executable, "-c", _COMMAND, *arguments], cwd=folder, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if finished.returncode:
        sys.exit(finished.stderr)
    return Sweep(seconds, float(finished.stdout.split()[-1]), read_result(folder / "result"))
