"""What really runs when an algorithm is asked for, found by building its schedule."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simcore.algorithms.call import Call, Entered, Named, Selector
from simcore.algorithms.registry import FAMILIES, Algorithm, algorithms, lookup, resolve
from simcore.arrays import Ints
from simcore.cases import plan
from simcore.errors import InputError, NotApplicable
from simcore.labels import Label
from simcore.schedule import Comm, world
from sweeper.libraries.table import Span, Table

InnerCall = tuple[str, int, int]  # The collective, the ranks and the size.


class AlgorithmCall(NamedTuple):
    collective: str
    label: str
    ranks: int
    size: int
    ranks_per_node: int = 1
    element_bytes: int = 8

    def hosts(self) -> Ints:
        return np.arange(self.ranks) // self.ranks_per_node

    def trail(self, selector: Selector | None = None) -> list[Entered]:
        """The algorithms that the call goes through; none if it is refused."""
        algorithm, parameters = resolve(self.collective, self.label)
        hosts = self.hosts()
        try:
            return plan(algorithm, parameters, hosts, self.size, 0, self.element_bytes, None, selector)[1].trail
        except (NotApplicable, InputError):
            return []


class Dispatch(NamedTuple):
    runs: Label | None  # The label at the end of all choices and fallbacks; None if the call is refused.
    falls_back: bool = False
    nested: frozenset[str] = frozenset()  # The collectives that it calls.


@lru_cache(maxsize=1 << 16)
def dispatch(call: AlgorithmCall) -> Dispatch:
    # Choosing from a result runs no code that came with it, so a user's algorithm is assumed to run as named.
    if Label(call.label).family not in FAMILIES:
        return Dispatch(Label(call.label))
    if not (trail := call.trail()):
        return Dispatch(None)
    outer = [entered for entered in trail if entered.depth == 0]
    nested = frozenset(entered.algorithm.collective for entered in trail if entered.depth)
    runs = outer[-1].algorithm.label(outer[-1].parameters)
    return Dispatch(runs, any(step.reason == "fallback" for step in outer), nested)


def runs_as_named(call: AlgorithmCall, tuned: Collection[str]) -> bool:
    """Whether a rule would run the schedule that was timed, in a table that may change the `tuned` collectives."""
    runs, falls_back, nested = dispatch(call)
    return runs is not None and not falls_back and nested.isdisjoint(tuned)


def is_node_aware(collective: str, label: Label) -> bool:
    """Whether it lies in a layer above the flat algorithms, which hands on the communicators that it does not take."""
    algorithm = lookup(collective, label.name)
    return algorithm is not None and any(need.declines for need in algorithm.needs)


def on_release(table: Table, plain: Label | None) -> Table:
    """As a release with this node-aware layer runs it. Without a layer, the rules for that do nothing."""
    rules = {
        name: tuple(rule for rule in rules if plain or not is_node_aware(name, rule.algorithm))
        for name, rules in table.rules.items()
    }
    return replace(table, rules=rules, plain=plain)


def taker(call: AlgorithmCall, plain: Table) -> Label:
    """The algorithm that takes the call under a rule for its label, on the release of a table without rules."""
    label = Label(call.label)
    if label != plain.default and not is_node_aware(call.collective, label):
        return label
    if not (usual := plain.plain_for(call.collective)):
        return plain.default
    offered = [usual] if label == plain.default else [label, usual]
    return next((name for name in offered if _takes(call._replace(label=name, size=0))), plain.default)


@lru_cache(maxsize=1 << 12)
def _takes(call: AlgorithmCall) -> bool:
    empty = Call(call.collective, 0, call.element_bytes, Named(call.label))
    return not resolve(call.collective, call.label)[0].declines(world(call.hosts())[0], empty)


@lru_cache(maxsize=1 << 12)
def may_nest(collective: str, label: Label) -> frozenset[str]:
    """The collectives that it calls on a typical small job. A default can call what any of its algorithms does."""
    if label.is_default:
        picks = (Label(pick.name) for pick in algorithms(collective) if pick.family == label.family)
        flat = (pick for pick in picks if not pick.is_default and not is_node_aware(collective, pick))
        return frozenset[str]().union(*(may_nest(collective, pick) for pick in flat))
    return dispatch(AlgorithmCall(collective, label, 12, 1 << 17, 3)).nested


def inner_calls(call: AlgorithmCall, table: Table) -> list[InnerCall]:
    """The inner calls that the table gives to something other than the flat default."""
    label = Label(call.label)
    node_aware = is_node_aware(call.collective, label)
    counts = {-(-call.ranks // call.ranks_per_node), call.ranks_per_node} | (set() if node_aware else {call.ranks})
    nested = may_nest(call.collective, label)
    rules = (rule for collective in nested for rule in table.rules.get(collective, ()))
    ruled = any(rule.ranks.holds(ranks) and not ranks % table.multiple_of for rule in rules for ranks in counts)
    found: list[InnerCall] = []

    def noting(collective: str, comm: Comm, inner: Call) -> tuple[Algorithm, Mapping[str, int]]:
        algorithm, parameters = table(collective, comm, inner)
        if algorithm.name != table.default:
            found.append((collective, comm.size, inner.nbytes))
        return algorithm, parameters

    # Building a schedule takes long on many ranks.
    if ruled or (nested and table.plain and not node_aware and call.ranks_per_node > 1):
        call.trail(noting)
    return list(dict.fromkeys(found))


def holds_between(call: AlgorithmCall, ranks: Span, tuned: Collection[str], largest: int) -> bool:
    """Whether the algorithm also runs as named on a range of rank counts that were not swept, at the call's size.

    The libraries restrict the rank count by its factors, or from above by the element count. Only the latter
    depends on the size, so the rest is tried once, at the `largest` size.
    """
    if Label(call.label).family not in FAMILIES:
        return False
    calls = [call._replace(ranks=count, size=largest) for count in _sample_counts(ranks)]
    return all(runs_as_named(each, tuned) for each in (*calls, call._replace(ranks=ranks.last)))


@lru_cache(maxsize=1024)
def _sample_counts(ranks: Span) -> list[int]:
    """An odd and an even count, a prime and a power of two, as far as the range has them."""
    counts = range(ranks.first, ranks.last + 1)
    prime = next((n for n in counts if all(n % factor for factor in range(2, math.isqrt(n) + 1))), ranks.first)
    return sorted({n for n in (*counts[:2], prime, 1 << ranks.last.bit_length() - 1) if n in counts})
