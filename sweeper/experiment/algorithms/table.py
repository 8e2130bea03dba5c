"""A table in a sweep's `algorithms`."""

import hashlib
from dataclasses import dataclass, field

from simcore.algorithms.call import Call, enter
from simcore.algorithms.registry import Algorithm, lookup
from simcore.labels import Label
from simcore.schedule import Comm
from sweeper.experiment.algorithms.candidate import Candidate
from sweeper.libraries.table import Table


@dataclass(frozen=True)
class TableOrigin:
    """It picks for nested collectives too, and has every collective: those without rules run the default."""

    name: str
    table: Table = field(compare=False, repr=False)
    digest: str = field(init=False)

    def __post_init__(self) -> None:
        table = self.table
        content = repr(
            (sorted(table.rules.items()), table.library, sorted(table.measures.items()), table.shared_nodes_only)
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
