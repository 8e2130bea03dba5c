"""Samples of a loop's iterations. They are the same in every run."""

from functools import cached_property

import numpy as np

from simcore.arrays import Floats, Ints
from simcore.schedule.expand import Active
from simcore.schedule.form import Kind, Statement
from simcore.schedule.lazy import Value, evaluate

# Multiples of the golden ratio fall evenly, yet keep step with no period of a loop.
_GOLDEN = (5**0.5 - 1) / 2


def scattered(numbers: Value) -> Floats:
    """A fraction for each number. Those of neighbours lie far apart."""
    fractions: Floats = (numbers + 0.5) * _GOLDEN % 1
    return fractions


def stretches(iterations: int, count: int) -> tuple[Ints, Ints]:
    """The first iteration and the length of at most `count` even stretches, as columns."""
    count = min(count, iterations)
    edges = np.arange(count + 1)[:, None] * iterations // max(count, 1)
    return edges[:-1], np.diff(edges, axis=0)


def spread(iterations: int, count: int, draw: Value = 0) -> Ints:
    """One iteration from each stretch, as a column. An array of draws gives a column for each."""
    first, length = stretches(iterations, count)
    chosen: Ints = first + (scattered(np.arange(len(first))[:, None] + draw) * length).astype(np.int64)
    return chosen


class Sample:
    """The operations of one statement in `count` iterations. Its arrays have an entry for each.

    If `staggered`, each rank has other iterations, so that some rank sees every one.
    """

    def __init__(self, statement: Statement, count: int, *, staggered: bool = False) -> None:
        self._members, iterations = statement.group.members, statement.block.iterations
        self._local = local = Active.of(statement).local
        self._i = i = spread(iterations, count, local if staggered else 0)
        self._stands_for, self.whole = stretches(iterations, count)[1], count >= iterations
        self.staggered = staggered
        acts, self._to = evaluate(statement.where, i, local), 0
        if statement.kind <= Kind.SIGNAL:
            self._to = to = evaluate(statement.peer, i, local)
            acts = np.logical_and(acts, (to >= 0) & (to < self._members.shape[1]))
        self._acts = np.broadcast_to(acts, (len(i), local.size)).astype(bool)
        self.all_act = bool(self._acts.all())

    def _each(self, value: Value) -> Value:
        return np.broadcast_to(value, self._acts.shape)[self._acts]

    @property
    def rank(self) -> Ints:
        ranks: Ints = self._members[:, self._each(self._local)].ravel()
        return ranks

    @property
    def peer(self) -> Ints:
        peers: Ints = self._members[:, self._each(self._to)].ravel()
        return peers

    @cached_property
    def weight(self) -> Floats:
        """How many operations each stands for."""
        return self._for_all_members(self._stands_for)

    @property
    def total(self) -> int:
        """About how many operations the statement has."""
        return int(self._acts.sum(axis=1) @ self._stands_for[:, 0]) * len(self._members)

    def amounts(self, amount: Value) -> Floats:
        return self._for_all_members(evaluate(amount, self._i, self._local))

    def _for_all_members(self, values: Value) -> Floats:
        return np.tile(self._each(values).astype(float), len(self._members))
