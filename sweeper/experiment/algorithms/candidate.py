"""An algorithm or a table with its parameter values, in the form in which it travels to workers."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from simcore.algorithms.call import Call, Selector, enter
from simcore.algorithms.registry import Algorithm, lookup
from simcore.labels import Label
from simcore.schedule import Comm
from sweeper.libraries.table import Table


class Origin(Protocol):
    """Where an algorithm comes from. It is hashable, and holds contents and no paths."""

    @property
    def name(self) -> str: ...

    @property
    def digest(self) -> str:
        """Changes whenever its schedules can, other than with the core."""

    def algorithm(self, collective: str) -> Algorithm | None:
        """None if it has nothing for this collective."""

    def selector(self) -> Selector | None:
        """What picks the algorithms of nested collectives; None leaves that to the library's default."""


@dataclass(frozen=True)
class Catalogued:
    name: str

    @property
    def digest(self) -> str:
        return self.name

    def algorithm(self, collective: str) -> Algorithm | None:
        return lookup(collective, self.name)

    def selector(self) -> None:
        return None


@dataclass(frozen=True)
class Candidate:
    """One point of a result's `algorithm` dimension."""

    label: str
    origin: Origin = field(compare=False)
    parameters: Mapping[str, int] = field(compare=False)  # Those that differ from their defaults.
    digest: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "digest", f"{self.origin.digest}{sorted(self.parameters.items())}")

    @classmethod
    def of(cls, origin: Origin, algorithm: Algorithm, parameters: Mapping[str, int]) -> "Candidate":
        algorithm.check_parameters(parameters)
        changed = {name: value for name, value in parameters.items() if value != algorithm.parameters[name]}
        return cls(algorithm.label(changed), origin, changed)


@dataclass(frozen=True)
class TableOrigin:
    """It picks for nested collectives too, and has every collective: those without rules run the default."""

    name: str
    table: Table = field(compare=False, repr=False)
    digest: str = field(init=False)

    def __post_init__(self) -> None:
        table = self.table
        rules, measures = sorted(table.rules.items()), sorted(table.measures.items())
        content = repr(
            (rules, table.library, measures, table.shared_nodes_only, table.multiple_of, table.plain, table.layer)
        )
        object.__setattr__(self, "digest", hashlib.sha256(content.encode()).hexdigest())

    def algorithm(self, collective: str) -> Algorithm | None:
        if not (self.table.rules.get(collective) or lookup(collective, self.table.default)):
            return None
        return Algorithm(collective, self.name, self._build, {}, "Runs what the table picks.")

    def selector(self) -> Table:
        return self.table

    def _build(self, comm: Comm, call: Call) -> None:
        enter(comm, call, *self.table(call.collective, comm, call), "chosen")


def table_candidate(table: Table) -> Candidate:
    return Candidate(Label("table.derived"), TableOrigin("table.derived", table), {})
