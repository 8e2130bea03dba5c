"""Builds the recorder with the installed library's `mpicc`, and runs a command under it."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from simcore.errors import InputError
from sweeper.inputs.errors import SweepError
from sweeper.inputs.profile import Profile
from sweeper.inputs.wording import version_text
from sweeper.libraries.library import Library
from sweeper.libraries.registry import WITH_FILES
from sweeper.verification.installation import Installation, find_installation, installation_of
from sweeper.verification.profiling.records import merged

_SOURCES = [Path(__file__).with_name(name) for name in ("wrappers.c", "recorder.c", "meaning.c")]
_FLAGS = ("-shared", "-fPIC", "-pthread")
_LAUNCHER = re.compile(r"(mpirun|mpiexec|orterun)(\.\w+)?")
_PRELOAD = "LD_PRELOAD"


def record(command: Sequence[str], name: str, library: Library | None, scratch: Path | None) -> tuple[Profile, int]:
    """The profile, and the command's exit status. The command keeps our input and output."""
    if not shutil.which(command[0]):
        raise InputError(f"there is no program {command[0]!r:.80}; give the whole command, such as mpirun -n 64 ./app")
    at = next((at for at, word in enumerate(command) if _LAUNCHER.fullmatch(Path(word).name)), None)
    installation = _installation(None if at is None else command[at], library)
    with _folder(scratch) as folder:
        installation.build(_SOURCES, recorder := Path(folder, "recorder.so"), _FLAGS)
        preload = ":".join(filter(None, [str(recorder), os.environ.get(_PRELOAD)]))
        words, variables = list(command), {}
        if at is None:  # srun passes the environment on, and a script's launcher is told to.
            variables = {_PRELOAD: preload, **installation.library.passing_on(_PRELOAD)}
        else:
            words[at + 1 :] = installation.library.with_variable(words[at + 1 :], _PRELOAD, preload)
        status = _run(words, variables)
        if not (files := list(recorder.parent.glob(f"{recorder.name}.*"))):
            ended = f"the command ended with status {status}, and " if status else ""
            raise SweepError(
                f"{ended}no rank left a record. The program must reach MPI_Finalize, be linked dynamically to "
                f"the {installation.library.title} of {installation.compiler}, and keep our {_PRELOAD}"
            )
        return merged(files, name, f"{installation.library.name} {version_text(installation.version)}"), status


def _installation(launcher: str | None, library: Library | None) -> Installation:
    """That of the command's launcher, or else of the `mpiexec` on the PATH."""
    libraries = [library] if library else list(WITH_FILES.values())
    if path := shutil.which(launcher or "mpiexec"):
        for each in libraries:
            if found := installation_of(each, Path(path)):
                return found
    if launcher:
        titles = " or ".join(each.title for each in libraries)
        raise InputError(f"{launcher} is no launcher of {titles} with an mpicc beside it; load the library's module")
    return find_installation(libraries[0])


def _folder(scratch: Path | None) -> "tempfile.TemporaryDirectory[str]":
    """Every node must see it. The dynamic linker splits a path at white space and colons."""
    for parent in [scratch] if scratch else [Path(), Path.home()]:
        if not re.search(r"[\s:;$]", str(parent.absolute())) and os.access(parent, os.W_OK) and parent.is_dir():
            return tempfile.TemporaryDirectory(prefix=".collsweep-", dir=parent.absolute(), ignore_cleanup_errors=True)
    raise InputError("`scratch=` must be a writable folder that all nodes see, with no space or colon in its path")


def _run(command: Sequence[str], variables: dict[str, str]) -> int:
    with subprocess.Popen(command, env=os.environ | variables) as process:
        try:
            return process.wait()
        finally:
            process.terminate()  # Unlike a kill, this lets a launcher end its ranks.
