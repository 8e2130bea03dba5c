"""Open MPI, and the options for its `mpirun`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from simcore.labels import Label
from sweeper.inputs.errors import blamed
from sweeper.inputs.json_file import parse_json
from sweeper.libraries.assumptions import Version, stated_assumptions
from sweeper.libraries.checks import FileCheck, Job
from sweeper.libraries.launching import Host, Launch, Nodes
from sweeper.libraries.library import Library, Target
from sweeper.libraries.openmpi import algorithms, reader, writer
from sweeper.libraries.openmpi.check import RulesCheck
from sweeper.libraries.openmpi.nodes import faked
from sweeper.libraries.table import Table, modelled

_WITHOUT_HAN = writer.ALWAYS | {"coll": "^han,hcoll,ucc,adapt,sm"}
_SUFFIXES = {"segment": "segmentsize", "fanout": "chain_fanout", "radix": "knomial_radix", "requests": "max_requests"}


class OpenMPI(Library):
    name, title, order, oldest = "openmpi", "Open MPI", 1, (4, 1)
    formats: ClassVar = {"openmpi": "rules.txt", "openmpi-json": "rules.json"}
    lacks = staticmethod(algorithms.lacks)
    algorithms, sizeless, size_flaws = algorithms.ALGORITHMS, algorithms.SIZELESS, algorithms.SIZE_FLAWS
    baseline = (
        "The default here is the decision of Open MPI's coll/tuned. A plain mpirun may use han (from 5.0) or hcoll, "
        "which were not simulated. han keeps the calls that have no rule; the file's flags turn hcoll off."
    )
    banner = r"Open ?(MPI|RTE)"
    launcher = 'mpirun -n $((nodes * per_node)) --map-by "ppr:$per_node:node" "$@"'

    def releases(self, version: Version | None) -> tuple[Version, ...]:
        return (version,) if version else ((5, 0), self.oldest)

    def plain(self, version: Version) -> Label | None:
        return Label("openmpi.han") if version >= (5,) else None

    def unsimulated_default(self, collective: str, ranks_per_node: int, version: Version) -> str | None:
        if version >= (6, 1) and ranks_per_node == 1 and collective in ("allreduce", "bcast"):
            return "Open MPI 6.1 has another default for allreduce and bcast at one rank a node, which is not simulated"
        return None

    def format_for(self, version: Version | None) -> str:
        return "openmpi-json" if version and version >= (6,) else "openmpi"

    def target(self, format: str, version: Version | None, base: Path | None) -> Target:
        version = version or ((6, 0) if format == "openmpi-json" else None)
        release, write = version or self.oldest, writer.json_rules if format == "openmpi-json" else writer.classic
        return Target(
            version, lambda table, header: {"": write(table, release, header)} | writer.han_file(table, release)
        )

    def launch(self, table: Table, file: str, version: Version) -> list[str]:
        flags = (f"--mca {name} {value}" for name, value in writer.loading(table, file, version).items())
        return ["mpirun", *flags, "./app"]

    def forcing(self, collective: str, label: Label) -> list[str]:
        """For the default, it leaves `tuned` to decide."""
        if (number := algorithms.number_of(collective, label)) is None:
            return super().forcing(collective, label)
        forced: dict[str, object] = {}
        if number:
            algorithm, parameters = modelled(collective, label)
            stem, given = f"coll_tuned_{collective}_algorithm", {**algorithm.parameters, **parameters}
            forced = {stem: number} | {f"{stem}_{_SUFFIXES[key]}": value for key, value in given.items()}
        return writer.mca(_WITHOUT_HAN | forced)

    def table_in(self, content: str | Mapping[str, Any], name: str) -> Table | None:
        if isinstance(content, str):
            table, header = reader.classic_table(content, name) if reader.is_classic(content) else None, content
        elif "rule_file_version" in content or "module" in content:
            table, lines = reader.json_table(content, name), content.get("comment")
            header = "\n".join(map(str, lines)) if isinstance(lines, list) else ""
        else:
            return None
        return table and replace(table, assumes=stated_assumptions(header))

    def faked(self, nodes: Nodes, host: Host) -> Launch:
        return faked(nodes, host)

    def check_of(self, path: Path, text: str) -> Callable[[Job], FileCheck] | None:
        with blamed(str(path)):
            table = self.table_in(parse_json(text) if text.lstrip().startswith("{") else text, str(path))
        return partial(RulesCheck, path, text, table) if table else None


LIBRARY = OpenMPI()
