"""Builds probe.c against an installed library and runs calls through it, with a limit on every wait."""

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
from sweeper.libraries.checks import Call, Launch, Observed, Seen
from sweeper.libraries.library import Library

_SOURCES = Path(__file__).parent
_ERROR_WORDS = re.compile(r"MPI_ERR|[Aa]ssert|[Ee]rror|[Ss]egmentation|[Ss]ignal|unknown")
STALL_SECONDS = 120
_GRACE_SECONDS = 10
_POLL_SECONDS = 0.1


class Installation(NamedTuple):
    library: Library
    launcher: Path
    compiler: Path
    version: Version


def find_installation(library: Library) -> Installation:
    """Tries `mpiexec`, as a loaded module provides it, and then Debian's names, such as `mpiexec.mpich`."""
    for suffix in ("", f".{library.name}"):
        if not (launcher := shutil.which(f"mpiexec{suffix}")):
            continue
        banner = run_process([launcher, "--version"], {})[1]
        compiler = Path(launcher).with_name(f"mpicc{suffix}")
        if re.search(library.banner, banner) and compiler.exists():
            version = re.search(r"\d+(\.\d+)+", banner)
            numbers = tuple(map(int, version[0].split("."))) if version else ()
            return Installation(library, Path(launcher), compiler, numbers)
    raise InputError(f"found no mpiexec and mpicc of {library.title} on the PATH; install it, or load its module")


class Aborted(Exception):
    """The job crashed or hung. The message names the call and quotes the library."""

    def __init__(self, message: str, seen: Observed) -> None:
        super().__init__(message)
        self.seen = seen  # The calls before it.


class Probe:
    def __init__(
        self, installation: Installation, folder: Path, ranks: int, hooks: Path, defines: Mapping[str, str]
    ) -> None:
        self.installation, self.folder, self.ranks = installation, folder, ranks
        self.seconds = 0.0  # Of the longest launch that ran to its end.
        self._program = folder / "probe"
        sources = [_SOURCES / "probe.c", _SOURCES / "buffers.c", hooks]
        flags = ["-std=gnu99", "-O2", "-rdynamic", f"-I{_SOURCES}"]
        flags += [f"-D{name}={value}" for name, value in defines.items()]
        # Not every mpicc tells its programs where the library is.
        flags += ["-Xlinker", "-rpath", "-Xlinker", str(installation.compiler.parents[1] / "lib")]
        command: list[str | Path] = [installation.compiler, *flags, *sources, "-o", self._program, "-ldl"]
        status, output = run_process(command, {})
        if status != 0:
            raise SweepError(f"{installation.compiler} cannot build a program ({_cause(output)}); install a C compiler")

    def run(self, calls: Sequence[Call], launch: Launch, stall: float = STALL_SECONDS) -> Observed:
        script, out = self.folder / "script", self.folder / "out"
        script.write_text("".join(" ".join(map(_word, call)) + "\n" for call in calls))
        files = [out.with_suffix(f".{rank}") for rank in range(self.ranks)]
        error = out.with_suffix(".error")
        for file in [*files, error]:
            file.write_text("")
        start = time.monotonic()
        status, output = run_process(
            [self.installation.launcher, *launch.options, "-n", str(self.ranks), self._program, script, out],
            launch.variables,
            progress=lambda: sum(file.stat().st_size for file in files),
            failed=lambda: error.stat().st_size > 0,
            stall=stall,
        )
        lines = [file.read_text().split("\n")[:-1] for file in files]
        finished, how = min(map(len, lines)) - 1, f"hung for {stall:.0f} s" if status is None else "aborted"
        seen = {}
        for at, call in enumerate(calls[: max(finished, 0)], 1):
            words = [rank[at].split() for rank in lines[: call.ranks]]
            seen[call] = Seen(tuple(tuple(rank[:-1]) for rank in words), all(rank[-1] == "right" for rank in words))
        if reported := error.read_text(errors="replace"):
            index, _, output = reported.partition(" ")
            finished, how = int(index), "aborted"
        if reported or finished < len(calls) or status != 0:
            in_a_call = 0 <= finished < len(calls)
            where = f"in {calls[finished].described()}" if in_a_call else "outside the calls under test"
            raise Aborted(f"the job {how} {where}: {_cause(output)}", seen)
        self.seconds = max(self.seconds, time.monotonic() - start)
        return seen

    def control(self, calls: Sequence[Call], launch: Launch) -> Observed:
        """Runs calls without the file, so a failure is the installation's fault."""
        try:
            return self.run(calls, launch)
        except Aborted as error:
            raise SweepError(f"even without the file, {error}; check {self.installation.launcher}") from None


def _word(field: object) -> str:
    return str(int(field) if isinstance(field, bool) else field)


def _cause(output: str) -> str:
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
