"""A table as SimGrid's flags. A flag picks one algorithm for all calls of a collective."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from simcore.errors import InputError
from simcore.labels import Label
from sweeper.libraries.assumptions import Version
from sweeper.libraries.library import Library, Target
from sweeper.libraries.table import Table

_WITHOUT_OPTION = ("exscan", "gatherv", "reduce_scatter_block", "scan", "scatterv")


class SimGrid(Library):
    name, title, order = "simgrid", "SimGrid", 3
    formats: ClassVar = {"simgrid": "flags.txt"}

    def target(self, format: str, version: Version | None, base: Path | None) -> Target:
        return Target(None, self._flags)

    def forcing(self, collective: str, label: Label) -> list[str]:
        if collective in _WITHOUT_OPTION and label == self.default:
            return []
        if label.family != self.name or label.parameters or collective in _WITHOUT_OPTION:
            raise InputError(f"SimGrid cannot be told to use {label} for {collective}; choose another algorithm")
        return [f"--cfg=smpi/{collective}:{label.stem}"]

    def _flags(self, table: Table, header: Sequence[str]) -> Mapping[str, str]:
        """Each rule's flag, under a comment."""
        lines = ["# The first range that holds a call decides."]
        for collective, rules in table.rules.items():
            for rule in rules:
                lines.append(f"# {collective}: ranks {rule.ranks.as_ranks()}, sizes {rule.sizes.as_sizes()}")
                lines += self.forcing(collective, rule.algorithm)
        return {"": "\n".join([*lines, "# Every other call:", "--cfg=smpi/coll-selector:default", ""])}


LIBRARY = SimGrid()
