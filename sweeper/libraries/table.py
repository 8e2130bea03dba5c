"""A selection table: for each collective, ordered rules over ranges of ranks and sizes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from simcore.algorithms.call import Call
from simcore.algorithms.registry import Algorithm, find, lookup
from simcore.errors import InputError
from simcore.labels import Label
from simcore.schedule import Comm
from simcore.units import format_size
from sweeper.libraries.openmpi.catalog import message_size, number_of

LIBRARIES = ("openmpi", "mpich", "simgrid")
ENDLESS = 1 << 62


class Span(NamedTuple):
    """Whole numbers, both ends included."""

    first: int = 0
    last: int = ENDLESS

    def holds(self, number: int) -> bool:
        return self.first <= number <= self.last

    def as_ranks(self) -> str:
        return self._text(str(self.first), str(self.last))

    def as_sizes(self) -> str:
        last = format_size(self.last) if self.last % 2 == 0 else f"<{format_size(self.last + 1)}"
        return self._text(format_size(self.first), last)

    def _text(self, first: str, last: str) -> str:
        if self.last == ENDLESS:
            return f"{first}.." if self.first else "any"
        return first if self.first == self.last else f"{first}..{last}"


class Rule(NamedTuple):
    algorithm: str  # A label, such as openmpi.chain(fanout=2).
    ranks: Span = Span()
    sizes: Span = Span()
    layout: str = "any"  # Open MPI's JSON can also ask for "one-per-node" or "single-node".


@dataclass(frozen=True)
class Table:
    """The first rule that matches a call decides; without one, the library's default does. It is a `Selector`.

    A size is counted as in a sweep, and is the mean block where blocks differ. In a table that was read from a
    file of Open MPI's, it is what Open MPI counts.
    """

    rules: Mapping[str, tuple[Rule, ...]]
    library: str = "simgrid"
    swept_ranks: tuple[int, ...] = ()
    openmpi_sizes: bool = False
    assumes: frozenset[str] = frozenset()  # What its user has promised about the program's calls.
    made_for: Mapping[str, Any] = field(default_factory=dict, compare=False)  # The platform and layouts, if known.

    @property
    def default(self) -> str:
        return f"{self.library}.default"

    @property
    def rule_count(self) -> int:
        return sum(map(len, self.rules.values()))

    @cached_property
    def shared_nodes_only(self) -> bool:
        """MPICH's `smp` calls collectives within and across nodes. Rules that were made for neither stay out."""
        return any(rule.algorithm == "mpich.smp" for rules in self.rules.values() for rule in rules)

    def lookup(
        self, collective: str, ranks: int, size: int | Fraction, element_bytes: int = 8, nodes: int | None = None
    ) -> Rule | None:
        """The rule that fires. Without `nodes`, a rule's layout is matched as if each rank had its own."""
        if self.shared_nodes_only and nodes == ranks:
            return None
        size = message_size(collective, ranks, size, element_bytes) if self.openmpi_sizes else int(size)
        layouts = {"any": True, "one-per-node": nodes in (None, ranks), "single-node": nodes == 1}
        for rule in self.rules.get(collective, ()):
            if rule.ranks.holds(ranks) and rule.sizes.holds(size) and layouts[rule.layout]:
                return rule
        return None

    def label(self, collective: str, ranks: int, size: int, element_bytes: int = 8) -> str:
        """The algorithm of the rule that fires, or else the default's."""
        rule = self.lookup(collective, ranks, size, element_bytes)
        return rule.algorithm if rule else self.default

    def __call__(self, collective: str, comm: Comm, call: Call) -> tuple[Algorithm, Mapping[str, int]]:
        nodes = int(comm.node.max()) + 1 if self.openmpi_sizes or self.shared_nodes_only else None
        rule = self.lookup(collective, comm.size, mean_size(comm, call), call.element_bytes, nodes)
        if rule and not (self.shared_nodes_only and call.depth):
            return resolve(collective, rule.algorithm)
        return lookup(collective, self.default) or find(collective, "simgrid.default"), {}


def mean_size(comm: Comm, call: Call) -> Fraction:
    if call.weights is None:
        return Fraction(call.nbytes)
    counts = call.counts(comm)
    return Fraction(int(counts.sum()) * call.element_bytes, counts.size)


@lru_cache(maxsize=4096)
def resolve(collective: str, label: str) -> tuple[Algorithm, Mapping[str, int]]:
    name, parameters = Label(label).parts()
    if not lookup(collective, name) and number_of(collective, label):
        raise InputError(f"collsweep has no model of {collective} {name}, so it cannot simulate a rule that names it")
    algorithm = find(collective, name)
    algorithm.check_parameters(parameters)
    return algorithm, parameters
