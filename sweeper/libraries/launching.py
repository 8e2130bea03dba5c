"""The nodes of a job, and what a launcher is told."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sweeper.libraries.assumptions import Version


class Nodes(NamedTuple):
    """The ranks on each node. They are numbered node by node or, if `cyclic`, dealt to the nodes in turn."""

    counts: tuple[int, ...]
    cyclic: bool = False

    @classmethod
    def even(cls, ranks: int, nodes: int, cyclic: bool = False) -> "Nodes":
        return cls(tuple(ranks // nodes + (node < ranks % nodes) for node in range(nodes)), cyclic)

    @property
    def ranks(self) -> int:
        return sum(self.counts)

    @property
    def of_ranks(self) -> list[int]:
        """The node of each rank."""
        seats = [(seat, node) for node, count in enumerate(self.counts) for seat in range(count)]
        return [node for _, node in (sorted(seats) if self.cyclic else seats)]

    @property
    def addresses(self) -> list[str]:
        """For faked nodes. A launcher would ask the name server about names, and knows 127.0.0.1 for its own host."""
        return [f"127.0.{node // 200}.{node % 200 + 2}" for node in range(len(self.counts))]


class Launch(NamedTuple):
    options: Sequence[str] = ()
    variables: Mapping[str, str] = {}

    def plus(self, other: "Launch") -> "Launch":
        return Launch([*self.options, *other.options], {**self.variables, **other.variables})


class Host(NamedTuple):
    """This host, as a library needs it to fake nodes."""

    version: Version
    folder: Path  # For scratch files.
    shared_object: Callable[[Path], Path]  # Builds one from C source.
