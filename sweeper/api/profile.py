"""Recording an application's collective calls."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from simcore.errors import InputError
from sweeper.api.arguments import File, public, shell_words
from sweeper.inputs import values
from sweeper.inputs.files import write_output
from sweeper.libraries.registry import WITH_FILES
from sweeper.reporting.text.profiles import ProfileReport
from sweeper.verification.profiling.launch import record


@public
def profile(
    command: str | Sequence[str | Path],
    out: File = "calls.csv",
    *,
    library: str | None = None,
    scratch: File | None = None,
) -> ProfileReport:
    """Runs an unmodified MPI program, and writes each kind of collective call that it made to a CSV file.

    Args:
        command: The whole launch line, as words or as one text.
        out: The file to write.
        library: "openmpi" or "mpich", if the command has no `mpirun` or `mpiexec` to tell it by.
        scratch: A folder that all nodes see; by default the working folder.

    Example:
        >>> recorded = sweeper.profile("mpirun -n 2 ./app", out="calls.csv")
        >>> recorded.to_dataframe()[["collective", "size", "calls"]]
    """
    words = values.keyword("command", command, shell_words) if isinstance(command, str) else list(map(str, command))
    if not words:
        raise InputError("give the command to run, such as mpirun -n 64 ./app")
    words = ["env", *words] if re.match(r"\w+=", words[0]) else words  # As in the launch line for MPICH.
    _check_output(path := Path(out), words)
    chosen = WITH_FILES[values.choice(library, "library", WITH_FILES)] if library else None
    report = ProfileReport(*record(words, str(path), chosen, Path(scratch) if scratch else None))
    write_output(path, report.to_csv())
    return report


def _check_output(path: Path, command: Sequence[str]) -> None:
    """Before a run that may take hours."""
    existing = next(place for place in (path, *path.absolute().parents) if place.exists())
    if existing.is_dir() == (existing is path) or not os.access(existing, os.W_OK):
        raise InputError(f"cannot write {path}; choose another file with `out=`")
    if existing is path and any(os.path.isfile(word) and path.samefile(word) for word in command):  # noqa: PTH113
        raise InputError(f"{path} is part of the command; choose another file with `out=`")
