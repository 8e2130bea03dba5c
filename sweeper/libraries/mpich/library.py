"""MPICH, and the environment for its `mpiexec`."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from simcore.errors import InputError
from simcore.labels import Label
from sweeper.inputs import values
from sweeper.inputs.wording import version_text
from sweeper.libraries.assumptions import Version
from sweeper.libraries.checks import FileCheck, Job
from sweeper.libraries.launching import Host, Launch, Nodes
from sweeper.libraries.library import Library, Target, launch_layout
from sweeper.libraries.mpich import algorithms, tree
from sweeper.libraries.mpich.base import Base, find_base, has_ucx, read_base, read_tree
from sweeper.libraries.mpich.branch import LARGEST, shaped
from sweeper.libraries.mpich.check import TreeCheck
from sweeper.libraries.mpich.nodes import faked
from sweeper.libraries.table import ENDLESS, Table


class MPICH(Library):
    name, title, order, oldest = "mpich", "MPICH", 2, (4, 0)
    formats: ClassVar = {"mpich": "tuning.json"}
    lacks = staticmethod(algorithms.lacks)
    algorithms, sizeless, patches_a_base = algorithms.LEAVES, algorithms.SIZELESS, True
    baseline = (
        "A plain mpiexec runs the ch4 device's compositions where ranks share nodes (mpich.ch4), and otherwise "
        "MPICH's generic tree (mpich.default). Calls without a rule still do."
    )
    tells_shared_nodes = True
    banner = "HYDRA"
    launcher = 'mpiexec -n $((nodes * per_node)) -ppn "$per_node" "$@"'
    setting_option = "-genv"

    def plain(self, version: Version) -> Label:
        return algorithms.PLAIN

    def limits(self, table: Table) -> Iterator[str]:
        for collective in table.rules:
            for block in shaped(table, collective):
                ruled = [sizes for sizes, label in block.ranges() if label != table.default]
                if any((sizes.first if sizes.last == ENDLESS else sizes.last) > LARGEST for sizes in ruled):
                    yield (
                        f"MPICH's bounds end at 2GiB, so larger calls of {collective} keep the default "
                        f"(first at {block.ranks.first:,} ranks)."
                    )
                    break

    def target(self, format: str, version: Version | None, base: Path | None) -> Target:
        found = read_base(base) if base else find_base()
        if version and not _fits(version, found):
            raise InputError(
                f"{found.path} is of MPICH {version_text(found.version)}, not {version_text(version)}, and MPICH "
                "aborts on another version's tree; give `base=` that version's library"
            )
        release = max(version or (), found.version)

        def files(table: Table, header: Sequence[str]) -> Mapping[str, str]:
            has_tree = any(rule.algorithm.stem == "tree" for rule in table.rules.get("allreduce", ()))
            if has_tree and not (version or found.is_library):
                raise InputError(
                    f"{found.path} does not show its version, and MPICH 4.3 changed how a file names allreduce "
                    "mpich.tree; add `library_version=`"
                )
            texts = {"": tree.patched(table, found.tree, release, header)}
            if found.device is not None:
                return texts | {algorithms.DEVICE_SUFFIX: tree.patched(table, found.device, release, device=True)}
            for collective, rules in table.rules.items():
                if composed := [rule.algorithm for rule in rules if rule.algorithm.stem.startswith("ch4_")]:
                    raise InputError(f"{collective} {composed[0]}: {found.path} has no ch4 device; choose another")
            return texts

        remarks = [f"The files are the trees of {found.path}, patched, and for that version only."]
        by_messages = None if found.shared_memory else Label.of(algorithms.PLAIN, {"shared_memory": 0})
        return Target(release, files, remarks, by_messages if found.device else self.default)

    def launch(self, table: Table, file: str, version: Version) -> list[str]:
        variables = [f"{name}={value}" for name, value in algorithms.loading(file).items()]
        return [*variables, " ".join(["mpiexec", *_mapping(table), "./app"])]

    def environment(self, table: Table, file: str, version: Version) -> dict[str, str]:
        return algorithms.loading(file)

    def forcing(self, collective: str, label: Label) -> list[str]:
        """For the default, it leaves the built-in generic tree to decide, and for a plain run all trees."""
        if label == algorithms.PLAIN:
            return []
        if leaf := algorithms.leaf_of(collective, label):
            variables = algorithms.forcing_leaf(collective, label.stem, algorithms.leaf_values(collective, label))
            settable = label.parameters.items()
            variables |= {f"MPIR_CVAR_{leaf.variables[key]}": str(n) for key, n in settable if key in leaf.variables}
        elif label.name == self.default or (collective not in self.algorithms and label.family == self.name):
            variables = algorithms.FLAT
        else:
            return super().forcing(collective, label)
        return [word for setting in variables.items() for word in ("-genv", *setting)]

    def table_in(self, content: str | Mapping[str, Any], name: str) -> Table | None:
        if not isinstance(content, str) and any(str(key).startswith("collective=") for key in content):
            raise InputError("it is a selection tree of MPICH's; give the table that it was exported from")
        return None

    def placing(self, ranks_per_node: int, cyclic: bool = False) -> list[str]:
        return ["-ppn", str(1 if cyclic else ranks_per_node)]

    def with_variable(self, arguments: Sequence[str], name: str, value: str) -> list[str]:
        return [self.setting_option, name, value, *arguments]

    def shows_network(self) -> bool:
        return has_ucx()

    def faked(self, nodes: Nodes, host: Host) -> Launch:
        return faked(nodes)

    def check_of(self, path: Path, text: str) -> Callable[[Job], FileCheck] | None:
        return partial(TreeCheck, path, text, read_tree(path)) if re.search(r'"\s*collective\s*=', text) else None


def _mapping(table: Table) -> list[str]:
    """The launcher goes round the nodes, and gives each `-ppn` ranks until it has `-n`."""
    if not (layout := launch_layout(table)):
        return []
    if not layout.cyclic or layout.ranks_per_node == 1:
        return [f"-ppn {layout.ranks_per_node}"]
    nodes = [count for count in values.listed(table.made_for.get("nodes")) if type(count) is int]
    return ["-ppn 1", f"-n {max(nodes) * layout.ranks_per_node}"] if nodes else ["-ppn 1"]


def _fits(version: Version, base: Base) -> bool:
    """A tree shows only the oldest release that it can be of. A library shows its release, but any after 5.0 as 5.0."""
    if not base.is_library or (version[:2] > (5, 0) == base.version):
        return version >= base.version
    return all(typed == found for typed, found in zip(version, base.version, strict=False))


LIBRARY = MPICH()
