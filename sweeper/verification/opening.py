"""A tuning file, with its header and the installed library that loads it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from simcore.errors import InputError
from sweeper.inputs.errors import blamed
from sweeper.inputs.files import read_file
from sweeper.inputs.json_file import decode
from sweeper.libraries.assumptions import stated_assumptions
from sweeper.libraries.checks import FileCheck, Job
from sweeper.libraries.header import Header, read_header
from sweeper.libraries.registry import LIBRARIES, WITH_FILES
from sweeper.libraries.table_file import read_table
from sweeper.verification.installation import Installation, find_installation


class TuningFile(NamedTuple):
    header: Header
    assumes: frozenset[str]
    installation: Installation
    check: Callable[[Job], FileCheck]


def open_file(path: Path) -> TuningFile:
    content = read_file(path)
    with blamed(str(path)):
        text = decode(content)
    for library in LIBRARIES.values():
        if check := library.check_of(path, text):
            return TuningFile(read_header(text), stated_assumptions(text), find_installation(library), check)
    library = WITH_FILES.get(read_table(path).library) or next(iter(WITH_FILES.values()))
    raise InputError(f"no library loads {path}; convert it by `select`, with `format={library.name!r}`")
