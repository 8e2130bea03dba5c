"""What collsweep must know of an MPI library. Each subfolder has one subclass, as `LIBRARY` in its `library.py`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from simcore.errors import InputError
from simcore.labels import Label
from sweeper.inputs import values
from sweeper.inputs.placement import BLOCK, CYCLIC, placements
from sweeper.libraries.assumptions import Flaw, Version
from sweeper.libraries.checks import FileCheck, Job
from sweeper.libraries.launching import Host, Launch, Nodes
from sweeper.libraries.table import Table


class JobWide(NamedTuple):
    """A parameter that a rule cannot hold, and the launcher's setting that holds it for the whole job."""

    parameter: str
    setting: str
    default: int


@dataclass(frozen=True, kw_only=True)
class LibraryAlgorithm:
    """One algorithm that a library's file can name. Each library adds how its files spell it."""

    since: Version = ()
    until: Version | None = None
    flaws: tuple[Flaw, ...] = ()
    flaw_at_size_0: Flaw | None = None
    needs_shared_nodes: bool = False
    node_aware: bool = False  # Whether it belongs to the layer above the flat algorithms, which some releases lack.
    job_wide: JobWide | None = None

    def job_value(self, label: Label) -> int | None:
        """The value that a rule for the label sets for the whole job, and so for the default too."""
        return label.parameters.get(self.job_wide.parameter, self.job_wide.default) if self.job_wide else None


class Target(NamedTuple):
    """The release that a table is for, and how to write its files."""

    version: Version | None  # None is each of `Library.releases`.
    write: Callable[[Table, Sequence[str]], Mapping[str, str]]  # From a header to each file's text, by its suffix.
    remarks: Sequence[str] = ()
    plain: Label | None = None  # What a plain run of this build takes, if that is not `Library.plain`.


class LaunchLayout(NamedTuple):
    ranks_per_node: int
    cyclic: bool


def launch_layout(table: Table) -> LaunchLayout | None:
    """The layout that the launch line asks for, if the table has one. Of several, the fullest nodes and blocks."""
    counts = [
        count for count in values.listed(table.made_for.get("ranks_per_node")) if type(count) is int and count > 0
    ]
    mappings = {placement.mapping for placement in placements(table.made_for.get("placement") or BLOCK)}
    return LaunchLayout(max(counts), mappings == {CYCLIC}) if counts else None


class Library:
    """The defaults describe a library that loads no file, and whose algorithms are all safe."""

    name: str  # Also the family of its algorithms in `simcore`.
    title: str
    order: int  # Where several were swept, the first is shown first.
    formats: ClassVar[Mapping[str, str]]  # Each format's usual file name.
    oldest: Version = ()
    algorithms: ClassVar[Mapping[str, Mapping[str, LibraryAlgorithm]]] = {}  # By collective and stem.
    sizeless = frozenset({"barrier"})  # The collectives whose rules cannot depend on the size.
    size_flaws: ClassVar[Mapping[str, Flaw]] = {}  # The calls that break if a collective's rules choose by size.
    # The collectives in which rules by size can take a legal call from the plain run, and then leave it to the default.
    unsized_calls: frozenset[str] = frozenset()
    patches_a_base = False  # Whether its file is a copy of a built-in one, with changes.
    baseline = ""  # What a plain run is, for saying what a gain is over.
    tells_shared_nodes = False  # Whether its files can keep rules to outer calls whose ranks share nodes.
    banner = ""  # A pattern in what its `mpiexec --version` prints.
    launcher = ""  # A shell line that starts "$@" on $nodes nodes, with $per_node ranks on each.
    cyclic_launcher = ""  # The same in cyclic mapping, if the launcher can keep that to some of a job's nodes.
    # For another launcher: the option that precedes a setting's name and value, and how its variable's name starts.
    setting_option = setting_prefix = ""

    @property
    def default(self) -> Label:
        return Label(f"{self.name}.default")

    @property
    def loads_files(self) -> bool:
        return bool(self.oldest)

    def releases(self, version: Version | None) -> tuple[Version, ...]:
        """The releases on which a table keeps its promises. Its gain is over a plain run of the first."""
        return (version or self.oldest,)

    def plain(self, version: Version) -> Label | None:
        """The node-aware algorithm that a plain run of this release tries before its flat default."""
        return None

    def first_plain(self, version: Version | None = None) -> Label | None:
        """`plain` of the release that gains are measured on."""
        return self.plain(self.releases(version)[0])

    def lacks(self, collective: str, label: Label, version: Version) -> str | None:
        """Why a file for this release cannot name the algorithm, if it cannot."""
        return None

    def unsimulated_default(self, collective: str, ranks_per_node: int, version: Version) -> str | None:
        """Why this release's own decision is not the simulated one here, if it is not."""
        return None

    def limits(self, table: Table) -> Iterator[str]:
        """A sentence for each part of the table that a file cannot express."""
        return iter(())

    def format_for(self, version: Version | None) -> str:
        return next(iter(self.formats))

    def target(self, format: str, version: Version | None, base: Path | None) -> Target:
        """`base` is the file to patch. Without one, the installed release's file is patched."""
        raise NotImplementedError

    def launch(self, table: Table, file: str, version: Version) -> list[str]:
        """The parts of the shell line that runs `./app` under the file."""
        return []

    def environment(self, table: Table, file: str, version: Version) -> dict[str, str]:
        """The variables that load the files under any launcher. `file` is the path of the main one."""
        return {}

    def forcing(self, collective: str, label: Label) -> list[str]:
        """The launcher's options that force one algorithm."""
        raise InputError(f"{self.title} cannot be told to use {label} for {collective}")

    def table_in(self, content: str | Mapping[str, Any], name: str) -> Table | None:
        """The table in a file of this library, or None. It is tried on the text, and then on the JSON or YAML keys."""
        return None

    def placing(self, ranks_per_node: int, cyclic: bool = False) -> list[str]:
        """The launcher's options for a layout. Without a rank count, it fills all nodes in blocks."""
        raise NotImplementedError

    def with_variable(self, arguments: Sequence[str], name: str, value: str) -> list[str]:
        """Its launcher's arguments, with the options that set a variable for all ranks."""
        raise NotImplementedError

    def passing_on(self, name: str) -> dict[str, str]:
        """The variables that make its launcher give this one to the ranks on other nodes too."""
        return {}

    def shows_network(self) -> bool:
        """Whether `verify` can see the installed build's messages between nodes."""
        return True

    def faked(self, nodes: Nodes, host: Host) -> Launch:
        """What makes its launcher take this host for the nodes. No message may leave the host."""
        raise NotImplementedError

    def layer_suffix(self, text: str) -> str | None:
        """If the file's header says that the node-aware layer has a file beside it: what follows the name there."""
        return None

    def with_layer(self, table: Table, text: str, name: str) -> Table:
        """The table of one of this library's files, together with the file of its node-aware layer."""
        raise InputError(f"the table is for {self.title}, which does not read this file; drop one of them")

    def check_of(self, path: Path, text: str) -> Callable[[Job], FileCheck] | None:
        """How to verify the file; None if it is not this library's."""
        return None
