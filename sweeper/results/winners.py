"""The one rule for which algorithm wins. In every array here, the first axis is the algorithm."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from simcore.arrays import Bools, Floats, Ints
from simcore.labels import TABLE, Label
from simcore.status import Status
from sweeper.libraries.dispatch import AlgorithmCall, dispatch

NOBODY = -1
TIE = 1 + 1e-9  # The same schedule under two names can differ by rounding.
_INSTANT = 1e-15


def ratio(seconds: Any, reference: Any) -> Any:
    """Of two times, or arrays of them. Two calls that take no time have the ratio 1."""
    return (seconds + _INSTANT) / (reference + _INSTANT)


def undecided(status: Ints) -> Bools:
    """Where a candidate is pending or has failed, and so might be the fastest."""
    return np.asarray(((status == Status.PENDING) | (status == Status.FAILED)).any(axis=0))


def is_fastest(seconds: Floats, tie: float = TIE) -> Bools:
    """A cell without a valid time is NaN or infinite."""
    fastest: Bools = np.isfinite(seconds) & (seconds <= np.fmin.reduce(seconds, initial=np.inf) * tie)
    return fastest


def candidates(labels: Sequence[Label]) -> list[int]:
    """A swept table only picks among algorithms, so it is scored beside them, and competes only with other tables."""
    return [at for at, label in enumerate(labels) if label.family != TABLE] or list(range(len(labels)))


def winners(
    labels: Sequence[Label], seconds: Floats, status: Ints, call: Callable[..., AlgorithmCall] | None = None
) -> Ints:
    """The index of the fastest candidate in each cell, or NOBODY where none has a time or the cell is undecided.

    A tie goes to an algorithm that ran under its own name and not as a fallback, then to a default, and among equals
    to the most frequent winner. `call(label, *index)` gives the call in a cell; a trace's cells have none.
    """
    competing = candidates(labels)
    fastest = is_fastest(seconds[competing]) & ~undecided(status[competing])
    by_wins = np.argsort(-fastest.reshape(len(competing), -1).sum(axis=1), kind="stable")
    order, fastest = np.take(competing, by_wins), fastest[by_wins]
    winner = np.where(fastest.any(axis=0), order[fastest.argmax(axis=0)], NOBODY)
    for index in map(tuple, np.argwhere(fastest.sum(axis=0) > 1).tolist()):
        tied = order[np.moveaxis(fastest, 0, -1)[index]].tolist()
        defaults = [at for at in tied if labels[at].is_default]
        named = (
            at for at in tied if at not in defaults and not (call and dispatch(call(labels[at], *index)).falls_back)
        )
        winner[index] = next(named, (defaults or tied)[0])
    return winner
