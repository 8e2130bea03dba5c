"""What really runs when an algorithm is asked for, found by building its schedule."""

import math
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simcore.algorithms.call import Entered, Selector
from simcore.algorithms.registry import FAMILIES, resolve
from simcore.cases import plan
from simcore.errors import InputError, NotApplicable
from simcore.labels import Label
from sweeper.libraries.table import Span, Table


class AlgorithmCall(NamedTuple):
    collective: str
    label: str
    ranks: int
    size: int
    ranks_per_node: int = 1
    element_bytes: int = 8

    def trail(self, selector: Selector | None = None) -> list[Entered]:
        """The algorithms that the call goes through; none if it is refused."""
        algorithm, parameters = resolve(self.collective, self.label)
        hosts = np.arange(self.ranks) // self.ranks_per_node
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


def redirected(call: AlgorithmCall, table: Table) -> bool:
    """Whether the table changes the collectives that the algorithm calls."""
    if not any(table.rules.get(collective) for collective in dispatch(call).nested):
        return False
    swept, ruled = (
        [step.algorithm.label(step.parameters) for step in call.trail(selector) if step.reason == "nested"]
        for selector in (None, table)
    )
    return swept != ruled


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
