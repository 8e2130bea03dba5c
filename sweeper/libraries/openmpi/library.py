"""Open MPI, and the options for its `mpirun`."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from simcore.algorithms.registry import lookup
from simcore.errors import InputError
from simcore.labels import Label
from sweeper.inputs.errors import blamed
from sweeper.inputs.json_file import parse_json
from sweeper.libraries.assumptions import Version, stated_assumptions
from sweeper.libraries.checks import FileCheck, Job
from sweeper.libraries.launching import Host, Launch, Nodes
from sweeper.libraries.library import Library, Target, launch_layout
from sweeper.libraries.openmpi import algorithms, han_reader, reader, writer
from sweeper.libraries.openmpi.algorithms import HAN, HAN_SIMPLE
from sweeper.libraries.openmpi.check import RulesCheck
from sweeper.libraries.openmpi.nodes import faked
from sweeper.libraries.openmpi.site_files import site_files
from sweeper.libraries.table import Table, modelled

_RIVALS = "hcoll,ucc,adapt,sm"
_ONLY_TUNED = {"coll_tuned_use_dynamic_rules": 1, "coll": f"^han,{_RIVALS}"}
_ENV_LIST = "OMPI_MCA_mca_base_env_list"
_SUFFIXES = {"segment": "segmentsize", "fanout": "chain_fanout", "radix": "knomial_radix", "requests": "max_requests"}


class OpenMPI(Library):
    name, title, order, oldest = "openmpi", "Open MPI", 1, (4, 1)
    formats: ClassVar = {"openmpi": "rules.txt", "openmpi-json": "rules.json"}
    lacks = staticmethod(algorithms.lacks)
    algorithms, sizeless, size_flaws = algorithms.RECORDS, algorithms.SIZELESS, algorithms.SIZE_FLAWS
    unsized_calls = frozenset({"allgather"})  # In place with a send count of 0, han knows its size and tuned does not.
    baseline = (
        "A plain mpirun runs han on several nodes from Open MPI 5.0, and else the decision of coll/tuned. Calls "
        "without a rule stay that way. hcoll, UCC and vendors' components are not simulated; where one is active, "
        "it keeps its calls."
    )
    banner = r"Open ?(MPI|RTE)"
    launcher = 'mpirun -n $((nodes * per_node)) --map-by "ppr:$per_node:node" "$@"'
    cyclic_launcher = launcher.replace('"$@"', '--rank-by node "$@"')
    setting_option, setting_prefix = "--mca", "OMPI_MCA_"

    def releases(self, version: Version | None) -> tuple[Version, ...]:
        return (version,) if version else ((5, 0), self.oldest)

    def plain(self, version: Version) -> Label | None:
        return HAN if version >= (5,) else None

    def unsimulated_default(self, collective: str, ranks_per_node: int, version: Version) -> str | None:
        if version >= (6, 1) and ranks_per_node == 1 and collective in ("allreduce", "bcast"):
            return "Open MPI 6.1 has another default for allreduce and bcast at one rank a node, which is not simulated"
        return None

    def format_for(self, version: Version | None) -> str:
        return "openmpi-json" if version and version >= (6,) else "openmpi"

    def target(self, format: str, version: Version | None, base: Path | None) -> Target:
        version = version or ((6, 0) if format == "openmpi-json" else None)
        releases, write = self.releases(version), writer.json_rules if format == "openmpi-json" else writer.classic

        site = site_files()

        def files(table: Table, header: Sequence[str]) -> Mapping[str, str]:
            header = [*header, *(f"Keeps: {name!a}" for name in site.kept)]
            han = writer.han_file(table, max(releases), site.han)
            return {"": write(table, min(releases), header, site.tuned), **han}

        return Target(version, files, site.remarks)

    def limits(self, table: Table) -> Iterator[str]:
        if table.layer:
            yield "An export holds only tuned's rules, with a new file for han that hands their calls over."
        for collective, job_wide, labels in writer.job_wide_rules(table):
            if changed := [label for label in labels if job_wide.parameter in label.parameters]:
                yield (
                    f"{collective} {changed[0]} sets {job_wide.setting} for the whole job, which also changes calls "
                    "without a rule."
                )

    def launch(self, table: Table, file: str, version: Version) -> list[str]:
        flags = [f"--mca {name} {value}" for name, value in writer.loading(table, file, version).items()]
        return ["mpirun", *(_mapping(table) if flags else ()), *flags, "./app"]

    def environment(self, table: Table, file: str, version: Version) -> dict[str, str]:
        return {f"OMPI_MCA_{name}": str(value) for name, value in writer.loading(table, file, version).items()}

    def forcing(self, collective: str, label: Label) -> list[str]:
        """For the default, it leaves `tuned` to decide."""
        if label in (HAN, HAN_SIMPLE) and lookup(collective, label):
            # 4.1 then runs tuned, as it does under a rule. Its own han crashes in allreduce.
            simple = {f"coll_han_use_{collective}_algorithm": "simple"} if label == HAN_SIMPLE else {}
            return writer.mca({"coll": f"^{_RIVALS}"} | simple)
        if (number := algorithms.number_of(collective, label)) is None:
            return super().forcing(collective, label)
        forced: dict[str, object] = {}
        if number:
            algorithm, parameters = modelled(collective, label)
            stem, given = f"coll_tuned_{collective}_algorithm", {**algorithm.parameters, **parameters}
            forced = {stem: number} | {f"{stem}_{_SUFFIXES[key]}": value for key, value in given.items()}
        return writer.mca(_ONLY_TUNED | forced)

    def table_in(self, content: str | Mapping[str, Any], name: str) -> Table | None:
        if isinstance(content, str):
            if reader.is_classic(content) and han_reader.is_han(content):
                return han_reader.paired(reader.as_table({}), content, name)
            table, header = reader.classic_table(content, name) if reader.is_classic(content) else None, content
        elif "rule_file_version" in content or "module" in content:
            table, lines = reader.json_table(content, name), content.get("comment")
            header = "\n".join(map(str, lines)) if isinstance(lines, list) else ""
        else:
            return None
        return table and replace(table, assumes=stated_assumptions(header))

    def placing(self, ranks_per_node: int, cyclic: bool = False) -> list[str]:
        return ["--map-by", f"ppr:{ranks_per_node}:node", *(["--rank-by", "node"] if cyclic else [])]

    def with_variable(self, arguments: Sequence[str], name: str, value: str) -> list[str]:
        """An option holds for one program of `a : b`."""
        option = ["-x", f"{name}={value}"]
        return [*option, *(word for given in arguments for word in ([given, *option] if given == ":" else [given]))]

    def passing_on(self, name: str) -> dict[str, str]:
        return {_ENV_LIST: ";".join(filter(None, [os.environ.get(_ENV_LIST), name]))}

    def faked(self, nodes: Nodes, host: Host) -> Launch:
        return faked(nodes, host)

    def layer_suffix(self, text: str) -> str | None:
        only_for_4 = re.search(r"Written by collsweep for Open MPI 4[0-9.]*\.$", text, re.MULTILINE)
        return writer.HAN_SUFFIX if "--mca coll_han_dynamic_rules_filename" in text and not only_for_4 else None

    def with_layer(self, table: Table, text: str, name: str) -> Table:
        if not table.measures or table.plain:
            raise InputError("han's file goes with a rules file for tuned, which the table is not; give that")
        return han_reader.paired(table, text, name)

    def check_of(self, path: Path, text: str) -> Callable[[Job], FileCheck] | None:
        with blamed(str(path)):
            table = self.table_in(parse_json(text) if text.lstrip().startswith("{") else text, str(path))
        if table and table.plain:
            raise InputError(f"{path} is han's file; give the rules file for tuned, which it lies beside")
        return partial(RulesCheck, path, text, table) if table else None


def _mapping(table: Table) -> list[str]:
    """These are options, because 4.1 and 5.0 have no MCA setting for them in common."""
    if not (layout := launch_layout(table)):
        return []
    words = LIBRARY.placing(*layout)
    return list(map(" ".join, zip(words[::2], words[1::2], strict=True)))


LIBRARY = OpenMPI()
