"""A selection table: for each collective, ordered rules over ranges of ranks and sizes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from simcore.algorithms.call import Call
from simcore.algorithms.registry import Algorithm, find, lookup, resolve
from simcore.errors import InputError
from simcore.labels import Label
from simcore.schedule import Comm
from simcore.units import format_size

ENDLESS = 1 << 62
_MOST_SPELLED_OUT = 200_000

Measure = Literal["total", "elements", "nothing"]
"""What a library's file takes as a call's size: the block times the ranks, one element times the ranks, or 0."""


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
    algorithm: Label
    ranks: Span = Span()
    sizes: Span = Span()
    layout: str = "any"  # Open MPI's JSON can also ask for "one-per-node" or "single-node".


class Layer(NamedTuple):
    """The file of a library's node-aware layer, which decides before the flat rules. Its sizes are as in a sweep.

    A rule that names the flat default hands its calls to the flat rules. One with a layout is for the layer's steps.
    """

    rules: Mapping[str, tuple[Rule, ...]]  # For each collective that the layer takes.
    ruled_steps: tuple[tuple[str, Label], ...]  # The collectives' algorithms whose steps look at those rules.

    def lookup(self, collective: str, ranks: int, size: int, layout: str = "any") -> Rule | None:
        rules = (rule for rule in self.rules.get(collective, ()) if rule.layout == layout)
        return next((rule for rule in rules if rule.ranks.holds(ranks) and rule.sizes.holds(size)), None)

    def step_rule(self, comm: Comm, call: Call) -> Rule | None:
        outer = next((entered.algorithm for entered in reversed(call.trail) if entered.depth < call.depth), None)
        if not outer or (outer.collective, outer.name) not in self.ruled_steps:
            return None
        return self.lookup(
            call.collective, comm.size, call.nbytes, "one-per-node" if comm.node.any() else "single-node"
        )


@dataclass(frozen=True)
class Table:
    """The first rule that matches a call decides; without one, it runs as in a plain run. It is a `Selector`.

    A size is counted as in a sweep, and is the mean block where blocks differ. A table that was read from a library's
    file has `measures`, and counts sizes as that library does.
    """

    rules: Mapping[str, tuple[Rule, ...]]
    library: str
    swept_ranks: tuple[int, ...] = ()
    measures: Mapping[str, Measure] = field(default_factory=dict)
    # Whether rules apply only to outer calls whose ranks share nodes, and not to a node-aware algorithm's steps.
    shared_nodes_only: bool = False
    multiple_of: int = 1  # Rules apply only to rank counts that are multiples of this, as those of whole nodes are.
    plain: Label | None = None  # The node-aware algorithm that a plain run tries before the flat default.
    layer: Layer | None = None  # If `plain` has a file of its own, which these rules do not determine.
    assumes: frozenset[str] = frozenset()  # What its user has promised about the program's calls.
    made_for: Mapping[str, Any] = field(default_factory=dict, compare=False)  # The platform and layouts, if known.

    @property
    def default(self) -> Label:
        return Label(f"{self.library}.default")

    @property
    def rule_count(self) -> int:
        return sum(map(len, self.rules.values()))

    def changes(self, collective: str) -> bool:
        """Whether a rule for the collective names anything but the default."""
        return any(rule.algorithm != self.default for rule in self.rules.get(collective, ()))

    def plain_for(self, collective: str) -> Label | None:
        """`plain`, if the collective has it, with those of its parameters that it has there."""
        return _fitted(collective, self.plain) if self.plain else None

    def spelled_out(self, collective: str) -> tuple[Rule, ...]:
        """The collective's rules with one for each rank count, if they do not apply to all counts of their ranges."""
        rules, step = self.rules.get(collective, ()), self.multiple_of
        if step == 1:
            return rules
        if sum((rule.ranks.last - rule.ranks.first) // step for rule in rules) > _MOST_SPELLED_OUT:
            raise InputError(
                f"the rules of {collective} hold over {_MOST_SPELLED_OUT:,} multiples of {step:,} ranks, which is the "
                "limit for a library's file; give each a `max_ranks`, or a lower one"
            )
        return tuple(
            rule._replace(ranks=Span(ranks, ranks))
            for rule in rules
            for ranks in range(-(-rule.ranks.first // step) * step, rule.ranks.last + 1, step)
        )

    def measured(self, collective: str, ranks: int, size: int | Fraction, element_bytes: int = 8) -> int:
        """What the rules compare with their sizes, for a size as a sweep counts it."""
        if not (measure := self.measures.get(collective)):
            return int(size)
        return {"total": int(size * ranks), "elements": element_bytes * ranks, "nothing": 0}[measure]

    def lookup(
        self, collective: str, ranks: int, size: int | Fraction, element_bytes: int = 8, nodes: int | None = None
    ) -> Rule | None:
        """The rule that fires.

        Without `nodes`, the node-aware layer takes the call, and a rule's layout is matched as if each rank had a node.
        """
        if ranks % self.multiple_of or (self.shared_nodes_only and nodes == ranks):
            return None
        if (first := self.layer_rule(collective, ranks, int(size), nodes)) and first.algorithm != self.default:
            return first
        size = self.measured(collective, ranks, size, element_bytes)
        layouts = {"any": True, "one-per-node": nodes in (None, ranks), "single-node": nodes == 1}
        for rule in self.rules.get(collective, ()):
            if rule.ranks.holds(ranks) and rule.sizes.holds(size) and layouts[rule.layout]:
                return rule
        return None

    def layer_rule(self, collective: str, ranks: int, size: int, nodes: int | None) -> Rule | None:
        """What the node-aware layer's own file chooses, if it has one and takes the call."""
        if not (self.layer and self.plain and collective in self.layer.rules) or nodes in (1, ranks):
            return None
        return self.layer.lookup(collective, ranks, size) or Rule(self.plain)

    def label(self, collective: str, ranks: int, size: int, element_bytes: int = 8, nodes: int | None = None) -> Label:
        """The algorithm of the rule that fires, or else the default."""
        rule = self.lookup(collective, ranks, size, element_bytes, nodes)
        return rule.algorithm if rule else self.default

    def __call__(self, collective: str, comm: Comm, call: Call) -> tuple[Algorithm, Mapping[str, int]]:
        nodes = int(comm.node.max()) + 1 if self.measures or self.shared_nodes_only else None
        size: int | Fraction = call.nbytes
        if call.weights is not None:
            counts = call.counts(comm)
            size = Fraction(int(counts.sum()) * call.element_bytes, counts.size)
        rule = self.layer.step_rule(comm, call) if self.layer else None
        rule = rule or self.lookup(collective, comm.size, size, call.element_bytes, nodes)
        if rule and rule.algorithm != self.default and not (self.shared_nodes_only and call.depth):
            algorithm, parameters = modelled(collective, rule.algorithm)
            if not algorithm.declines(comm, call):
                return algorithm, parameters
        if not self.layer and (plain := self.plain_for(collective)):
            algorithm, parameters = modelled(collective, plain)
            if not algorithm.declines(comm, call):
                return algorithm, parameters
        return lookup(collective, self.default) or find(collective, "simgrid.default"), {}


@lru_cache(maxsize=256)
def _fitted(collective: str, label: Label) -> Label | None:
    algorithm = lookup(collective, label.name)
    return algorithm.label(label.parameters) if algorithm else None


@lru_cache(maxsize=4096)
def modelled(collective: str, label: Label) -> tuple[Algorithm, Mapping[str, int]]:
    """The algorithm and parameters of a label that a library's file can name, but that the catalogue may lack."""
    if not lookup(collective, label.name):
        raise InputError(
            f"collsweep has no model of {collective} {label.name}, so it cannot simulate a rule that names it"
        )
    return resolve(collective, label)
