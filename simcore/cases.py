"""Runs many cases at once, giving each cell a time and a status. This is what a sweep's task calls."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from simcore.algorithms.call import Call, Forced, Selector, build
from simcore.algorithms.registry import ROOTED, WEIGHTED, Algorithm
from simcore.arrays import Array, Ints, row_sums, stored
from simcore.engine import Batch, Timed, Timer
from simcore.errors import InputError, NotApplicable
from simcore.labels import USER
from simcore.local_work import share_note, without_local_work
from simcore.network import Platform
from simcore.schedule import Schedule
from simcore.schedule.expand import LOCAL_WORK, Expansion
from simcore.status import Method, Status
from simcore.validity import Checker, sampled_fault

MAX_RANKS = 2**22
MAX_BYTES = 2**40

# The tests prove these families valid. Checking a large schedule can cost more than timing it.
_VETTED = ("openmpi", "mpich", "research")
_MAX_RECHECKED = 2**16
_LUMP = 0.05


@dataclass(frozen=True, eq=False)
class Case:
    """One algorithm on one set of hosts (indices into `platform.hosts`, one per rank), at several sizes."""

    platform: Platform
    algorithm: Algorithm
    hosts: Ints
    sizes: Sequence[int]
    root: int = 0
    element_bytes: int = 8
    weights: ArrayLike | None = None
    parameters: Mapping[str, int] = field(default_factory=dict)
    selector: Selector | None = None

    def plan(self, size: int) -> tuple[Schedule, Call]:
        arguments = self.root, self.element_bytes, self.weights, self.selector
        return plan(self.algorithm, self.parameters, self.hosts, size, *arguments)

    @cached_property
    def lumpy(self) -> bool:
        """Whether one block is so much of a rank's data that a sample of the messages could miss it."""
        if self.weights is None:
            return False
        weights = np.atleast_2d(self.weights)
        return bool(stored(weights).max() > _LUMP * max(row_sums(weights).max(), row_sums(weights.T).max()))


@dataclass
class Outcome:
    seconds: float = np.nan
    status: Status = Status.DONE
    reason: str = ""
    method: Method = Method.NONE
    error: Exception | None = field(default=None, repr=False, compare=False)

    def end_with(self, error: Exception) -> None:
        if isinstance(error, NotApplicable):
            self.status, self.reason = Status.NOT_APPLICABLE, str(error)
        else:
            name = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            self.status, self.reason, self.error = Status.FAILED, f"{name}{error}", error


def plan(
    algorithm: Algorithm,
    parameters: Mapping[str, int],
    hosts: Ints,
    size: int,
    root: int = 0,
    element_bytes: int = 8,
    weights: ArrayLike | None = None,
    selector: Selector | None = None,
) -> tuple[Schedule, Call]:
    """Checks one call and builds its schedule. The call's `trail` lists the algorithms that it went through."""
    collective, ranks = algorithm.collective, len(hosts)
    check_whole("the rank count", ranks, 1, MAX_RANKS)
    size = check_whole("size", size, 0, MAX_BYTES)
    element_bytes = check_whole("element_bytes", element_bytes, 1, MAX_BYTES)
    root = check_whole(f"with {ranks} ranks, root", root, 0, ranks - 1) if collective in ROOTED else 0
    algorithm.check_parameters(parameters)
    count = 0 if collective == "barrier" else -(-size // element_bytes)
    selector = selector or Forced(algorithm, parameters)
    call = Call(collective, count, element_bytes, selector, root, _weights(weights, collective, ranks))
    return build(algorithm, parameters, hosts, call), call


def run_cases(
    cases: Sequence[Case], accuracy: str = "exact", check: bool = False, *, note_shares: bool = True
) -> list[list[Outcome]]:
    """An outcome for each size of each case.

    With `check`, a schedule that is not its collective is invalid. With `note_shares` too, the reason of a user's
    finished cell gives the share of its local work, if the platform charges for any.
    """
    batch = Batch(accuracy)
    outcomes = [[Outcome() for _ in case.sizes] for case in cases]
    waiting: list[tuple[Iterator[None], Outcome]] = []
    for case, row in zip(cases, outcomes, strict=True):
        series = _Series(case, batch, check, check and note_shares)
        cells = ((series.time(size, outcome), outcome) for size, outcome in zip(case.sizes, row, strict=True))
        waiting += [cell for cell in cells if _advance(*cell)]
    while waiting:
        batch.flush()
        waiting = [cell for cell in waiting if _advance(*cell)]
    batch.flush()
    return outcomes


class _Series:
    """Times and checks the sizes of one case."""

    def __init__(self, case: Case, batch: Batch, check: bool, note_share: bool) -> None:
        self._case, self._timer = case, Timer(case.platform, case.hosts, batch)
        self._checker = Checker() if check else None
        self._bare = without_local_work(case.platform.protocol)
        self._notes_share = note_share and case.algorithm.family == USER and self._bare != case.platform.protocol

    def time(self, size: int, outcome: Outcome) -> Iterator[None]:
        """Fills in `outcome`, now or at a later flush. Yields whenever it needs a flush to go on."""
        schedule, call = self._case.plan(size)
        timer, lumpy = self._timer, self._case.lumpy
        if outline := timer.outline(schedule):
            # All sizes wait for each other, so they share one copy of what they have in common.
            schedule = replace(outline.schedule, amounts=schedule.amounts)
        if self._checker and _in_doubt(schedule, call):
            if outline and outline.huge:
                fault = "" if lumpy else sampled_fault(schedule, call)
            else:
                fault = self._checker(timer.compile(schedule), schedule, call)
            if fault:
                outcome.status, outcome.reason = Status.INVALID, fault
        yield from timer.time(schedule, partial(_record, outcome), lumpy=lumpy)
        if self._notes_share and outcome.status == Status.DONE:
            bare = outcome
            if any(statement.kind in LOCAL_WORK for statement in schedule.statements()):
                yield from timer.time(schedule, partial(_record, bare := Outcome()), self._bare)
            yield
            if outcome.status == Status.DONE:
                outcome.reason = share_note(outcome.seconds, bare.seconds)


def _in_doubt(schedule: Schedule, call: Call) -> bool:
    vetted = all(entered.algorithm.family in _VETTED for entered in call.trail)
    return not vetted or Expansion(schedule).most_operations <= _MAX_RECHECKED


def _advance(cell: Iterator[None], outcome: Outcome) -> bool:
    """Runs a cell until it needs a flush, and says whether it does. An error becomes its outcome."""
    try:
        for _ in cell:
            return True
    except MemoryError:
        raise
    except Exception as error:  # A user's algorithm may raise anything, and must not stop the others.
        outcome.end_with(error)
    return False


def _record(outcome: Outcome, timed: Timed) -> None:
    outcome.seconds, outcome.method = timed.seconds, timed.method
    if outcome.status != Status.DONE:
        return
    if timed.seconds == np.inf:
        outcome.status, outcome.reason = Status.INVALID, "the ranks deadlock"
    elif timed.doubt:
        outcome.status, outcome.reason = Status.UNSURE, timed.doubt


def check_whole(name: str, value: object, least: int, most: int) -> int:
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or not least <= (number := int(value)) <= most:  # type: ignore[call-overload]
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(number)


def _weights(weights: ArrayLike | None, collective: str, ranks: int) -> Array | None:
    if weights is None:
        return None
    if collective not in WEIGHTED | {"reduce_scatter"}:
        raise InputError(f"{collective} takes no weights; they are for {', '.join(sorted(WEIGHTED))}")
    values = np.asarray(weights)
    shape = (ranks, ranks) if collective == "alltoallv" else (ranks,)
    if values.shape != shape:
        raise InputError(f"weights has shape {values.shape}, but {collective} on {ranks} ranks needs {shape}")
    if values.dtype.kind not in "biuf" or not 0 <= stored(values).min() <= stored(values).max() <= MAX_BYTES:
        raise InputError(f"weights must be numbers from 0 to {MAX_BYTES:,}")
    return values
