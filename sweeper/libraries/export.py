"""Which library and version a format is for, and a table's text in it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from simcore.errors import InputError
from sweeper.libraries import simgrid
from sweeper.libraries.header import header
from sweeper.libraries.mpich.base import Base, find_base, read_base
from sweeper.libraries.mpich.tree import patched
from sweeper.libraries.openmpi import writer
from sweeper.libraries.openmpi.catalog import Version
from sweeper.libraries.openmpi.han import han_rules
from sweeper.libraries.policy import OLDEST, TITLES, parse_version, version_text
from sweeper.libraries.safety import Hazard, admitted
from sweeper.libraries.table import Table
from sweeper.selection.usage import launch

LIBRARY_OF = {"openmpi": "openmpi", "openmpi-json": "openmpi", "mpich": "mpich", "simgrid": "simgrid"}


class Export(NamedTuple):
    text: str
    launch: list[str]  # The parts of the command that loads it, if it is a file.
    left_out: list[Hazard]
    han: Sequence[str] = ()  # The lines of the file for han, which goes beside it.


class Target(NamedTuple):
    form: str
    version: Version | None
    base: Base | None = None
    guessed: bool = False  # Whether the version is only the oldest that the base allows.

    def export(self, table: Table, path: Path | str, ranks: int | None = None, size: int | None = None) -> Export:
        """The library's own file, to be saved at `path`, or SimGrid's flags for a rank count and a size."""
        library = LIBRARY_OF[self.form]
        if table.library != library:
            raise InputError(f"the table is for {TITLES[table.library]}, so it has no --format {self.form}")
        if library == "simgrid":
            return Export(simgrid.flags(table, ranks, size), [], [])
        version = self.version or OLDEST[library]
        table, hazards = admitted(table, version)
        command = launch(table, path, version)
        lines = header(table, f"{TITLES[library]} {version_text(version)}", " ".join(command))
        if not self.base:
            write = writer.classic if self.form == "openmpi" else writer.json_rules
            return Export(write(table, version, lines), command, hazards, han_rules(table, version))
        if self.guessed and any(rule.algorithm.startswith("mpich.tree") for rule in table.rules.get("allreduce", ())):
            raise InputError(
                f"{self.base.path} does not show its version, and MPICH 4.3 changed how a file names allreduce "
                "mpich.tree; add --library-version"
            )
        return Export(patched(table, self.base.tree, version, lines), command, hazards)


def target(form: str, library: str | None, typed_version: str | None, base_path: Path | None) -> Target:
    version = parse_version(typed_version, library or "") if typed_version else None
    if base_path and library != "mpich":
        raise InputError("--base is MPICH's tree; add --format mpich")
    if form == "mpich" or base_path:
        base = read_base(base_path) if base_path else find_base()
        if version and not _fits(version, base):
            raise InputError(
                f"{base.path} is of MPICH {version_text(base.version)}, not {typed_version}, and MPICH aborts on "
                "another version's tree; give --base that version's library"
            )
        return Target(form, max(version or (), base.version), base, not (version or base.is_library))
    return Target(form, version or ((6, 0) if form == "openmpi-json" else None))


def _fits(version: Version, base: Base) -> bool:
    """A tree shows only how old its version is at most. A library shows its release, but any after 5.0 as 5.0."""
    if not base.is_library or (version[:2] > (5, 0) == base.version):
        return version >= base.version
    return all(typed == found for typed, found in zip(version, base.version, strict=False))
