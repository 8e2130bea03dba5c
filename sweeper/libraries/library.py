"""What collsweep must know of an MPI library. Each subfolder has one subclass, as `LIBRARY` in its `library.py`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from simcore.errors import InputError
from simcore.labels import Label
from sweeper.libraries.assumptions import Flaw, Version
from sweeper.libraries.checks import FileCheck, Job
from sweeper.libraries.table import Rule, Table


@dataclass(frozen=True, kw_only=True)
class LibraryAlgorithm:
    """One algorithm that a library's file can name. Each library adds how its files spell it."""

    since: Version = ()
    until: Version | None = None
    flaws: tuple[Flaw, ...] = ()
    flaw_at_size_0: Flaw | None = None
    needs_shared_nodes: bool = False
    # The parameters that a rule cannot hold: for each, the job's setting that does, and that setting's default.
    job_wide: tuple[tuple[str, str, int], ...] = ()


class Target(NamedTuple):
    """The release that a table is for, and how to write its files."""

    version: Version | None  # None is the oldest.
    write: Callable[[Table, Sequence[str]], Mapping[str, str]]  # From a header to each file's text, by its suffix.
    remarks: Sequence[str] = ()


class Library:
    """As it stands, this is a library that loads no file, and whose algorithms are all safe."""

    name: str  # Also the family of its algorithms in `simcore`.
    title: str
    order: int  # Where several were swept, the first is shown first.
    formats: ClassVar[Mapping[str, str]]  # The usual file name for each.
    oldest: Version = ()
    algorithms: ClassVar[Mapping[str, Mapping[str, LibraryAlgorithm]]] = {}  # By collective and stem.
    sizeless = frozenset({"barrier"})  # The collectives whose rules cannot depend on the size.
    size_flaws: ClassVar[Mapping[str, Flaw]] = {}  # What breaks where a collective's rules do.
    patches_a_base = False  # Whether its file is a copy of a built-in one, with changes.
    baseline = ""  # How its simulated default differs from what it does out of the box.
    banner = ""  # A pattern in what its `mpiexec --version` prints.
    launcher = ""  # A shell line that starts "$@" on $nodes nodes, with $per_node ranks on each.

    @property
    def default(self) -> Label:
        return Label(f"{self.name}.default")

    @property
    def loads_files(self) -> bool:
        return bool(self.oldest)

    def algorithm(self, collective: str, label: Label) -> LibraryAlgorithm | None:
        return self.algorithms.get(collective, {}).get(label.stem) if label.family == self.name else None

    def table(self, rules: Mapping[str, tuple[Rule, ...]], swept_ranks: Sequence[int] = ()) -> Table:
        named = (self.algorithm(collective, rule.algorithm) for collective in rules for rule in rules[collective])
        shared = any(algorithm and algorithm.needs_shared_nodes for algorithm in named)
        return Table(rules, self.name, tuple(sorted(swept_ranks)), shared_nodes_only=shared)

    def flaws(self, collective: str, label: Label, version: Version) -> Iterator[Flaw]:
        algorithm = self.algorithm(collective, label)
        for flaw in algorithm.flaws if algorithm else ():
            shows = not flaw.above or label.parameters.get(flaw.above[0], 0) > flaw.above[1]
            if shows and not (flaw.until and version >= flaw.until):
                yield flaw

    def job_settings(self, collective: str, label: Label) -> dict[str, int]:
        """What a rule for the algorithm sets for the whole job, and so for the default too."""
        algorithm = self.algorithm(collective, label)
        job_wide = algorithm.job_wide if algorithm else ()
        return {setting: label.parameters.get(parameter, default) for parameter, setting, default in job_wide}

    def lacks(self, collective: str, label: Label, version: Version) -> str | None:
        """Why a file for this release cannot name the algorithm, if it cannot."""
        return None

    def unsimulated_default(self, collective: str, ranks_per_node: int, version: Version) -> str | None:
        """Why this release's own decision is not the simulated one here, if it is not."""
        return None

    def limits(self, table: Table) -> Iterator[str]:
        """Where a file cannot follow the table."""
        return iter(())

    def format_for(self, version: Version | None) -> str:
        return next(iter(self.formats))

    def target(self, format: str, version: Version | None, base: Path | None) -> Target:
        """`base` is the file to patch; None is that of the installed release."""
        raise NotImplementedError

    def launch(self, table: Table, file: str, version: Version) -> list[str]:
        """The parts of the shell line that runs `./app` under the file."""
        return []

    def forcing(self, collective: str, label: Label) -> list[str]:
        """The launcher's options that force one algorithm."""
        raise InputError(f"{self.title} cannot be told to use {label} for {collective}")

    def table_in(self, content: str | Mapping[str, Any], name: str) -> Table | None:
        """None for a file that is not this library's. It gets the file's text, and then its JSON or YAML keys."""
        return None

    def check_of(self, path: Path, text: str) -> Callable[[Job], FileCheck] | None:
        """How to verify the file; None if it is not this library's."""
        return None
