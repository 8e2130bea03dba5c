"""An installed MPI library, and running its programs with a limit on every wait."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from simcore.errors import InputError
from sweeper.inputs.errors import SweepError
from sweeper.libraries.assumptions import Version
from sweeper.libraries.library import Library

_ERROR_WORDS = re.compile(r"MPI_ERR|[Aa]ssert|[Ee]rror|[Ss]egmentation|[Ss]ignal|unknown")
STALL_SECONDS = 120
_GRACE_SECONDS = 10
_POLL_SECONDS = 0.1


class Installation(NamedTuple):
    library: Library
    launcher: Path
    compiler: Path
    version: Version

    def build(self, sources: Sequence[Path], program: Path, flags: Sequence[str] = ()) -> None:
        # Not every mpicc tells its programs where the library is.
        found = ["-Xlinker", "-rpath", "-Xlinker", str(self.compiler.parents[1] / "lib")]
        command: list[str | Path] = [self.compiler, "-std=gnu99", "-O2", *flags, *found, *sources]
        status, output = run_process([*command, "-o", program, "-ldl"], {})
        if status != 0:
            raise SweepError(f"{self.compiler} cannot build a program ({cause(output)}); install a C compiler")


def find_installation(library: Library) -> Installation:
    """Tries `mpiexec`, as a loaded module provides it, and then Debian's names, such as `mpiexec.mpich`."""
    for suffix in ("", f".{library.name}"):
        if (launcher := shutil.which(f"mpiexec{suffix}")) and (found := installation_of(library, Path(launcher))):
            return found
    raise InputError(f"found no mpiexec and mpicc of {library.title} on the PATH; install it, or load its module")


def installation_of(library: Library, launcher: Path) -> Installation | None:
    """None if the launcher is another library's, or has no compiler beside it."""
    banner = run_process([launcher, "--version"], {})[1]
    # Debian's plain `mpicc` can be either library's.
    named = [launcher.with_name(name) for name in (f"mpicc.{library.name}", f"mpicc{launcher.suffix}", "mpicc")]
    if not (re.search(library.banner, banner) and (compiler := next(filter(Path.exists, named), None))):
        return None
    version = re.search(r"\d+(\.\d+)+", banner)
    return Installation(library, launcher, compiler, tuple(map(int, version[0].split("."))) if version else ())


def cause(output: str) -> str:
    lines = [text for line in output.splitlines() if (text := re.sub(r"^\[.*?\]|^[-=* ]+", "", line).strip("* "))]
    ranked = sorted(lines, key=lambda line: ("MPI_ERR_" not in line, not _ERROR_WORDS.search(line)))
    return ranked[0][:200] if ranked else "no message"


def run_process(
    command: Sequence[str | Path],
    variables: Mapping[str, str],
    progress: Callable[[], int] = lambda: 0,
    failed: Callable[[], bool] = lambda: False,
    stall: float | None = None,
) -> tuple[int | None, str]:
    """The exit status and the output. A process that has `failed` or makes no `progress` is stopped: None, ""."""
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
            process.terminate()  # Unlike a kill, this lets a launcher end its ranks. Open MPI's can hang doing so.
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_SECONDS)
            process.kill()
