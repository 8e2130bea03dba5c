"""One call of a collective, and the ways in which a library decides, falls back or hands it to another algorithm."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from simcore.algorithms.patterns.blocks import Blocks, equal
from simcore.algorithms.registry import ROOTED, Algorithm, find, lookup, resolve
from simcore.arrays import Array, Ints, mapped, stored
from simcore.errors import InputError, NotApplicable
from simcore.labels import Label
from simcore.schedule import Comm, Schedule, world

MAX_DEPTH = 32

Selector = Callable[[str, Comm, "Call"], tuple[Algorithm, Mapping[str, int]]]
"""Picks the algorithm and its parameters for a call of a collective."""

Reason = Literal["asked", "chosen", "fallback", "nested"]

Choice = TypeVar("Choice")

ANY = math.inf


def unless_empty(build: Callable[..., None]) -> Callable[..., None]:
    """For an algorithm that its library never enters without data."""

    @functools.wraps(build)
    def guarded(comm: Comm, call: Call, **parameters: int) -> None:
        if call.count and (call.weights is None or stored(call.weights).any()):
            build(comm, call, **parameters)

    return guarded


class Entered(NamedTuple):
    """An algorithm that a call went through. Depth 0 is the collective asked for, more is a nested one."""

    algorithm: Algorithm
    parameters: Mapping[str, int]
    reason: Reason
    depth: int


@dataclass(frozen=True, eq=False)
class Call:
    collective: str
    count: int  # elements: the buffer for bcast, reduce, allreduce and the scans, one block otherwise
    element_bytes: int
    selector: Selector
    root: int = 0
    weights: Array | None = None  # multiplies count, per rank or (alltoallv) per pair
    depth: int = 0
    trail: list[Entered] = field(default_factory=list)
    in_place: bool = False  # Whether an inner call reduces into its input, as MPI_IN_PLACE does.

    @property
    def nbytes(self) -> int:
        return self.count * self.element_bytes

    @property
    def runs(self) -> Label:
        """Once the schedule is built: the algorithm at the end of a default's choices and of any fallbacks."""
        last = [entered for entered in self.trail if not entered.depth][-1]
        return last.algorithm.label(last.parameters)

    def counts(self, comm: Comm) -> Ints:
        """The elements in each rank's block."""
        return np.full(comm.size, self.count) if self.weights is None else self.weighted_counts()

    def blocks(self, comm: Comm) -> Blocks:
        """The bytes in each block: `[rank]`, or for alltoallv `[sender, receiver]`."""
        if self.weights is None:
            return equal(self.nbytes, comm.size)
        return Blocks(mapped(lambda counts: counts * self.element_bytes, self.weighted_counts()))

    def of(
        self, count: int | None = None, *, root: int = 0, weights: Array | None = None, element_bytes: int | None = None
    ) -> "Call":
        """The arguments of an inner call: the same count and element unless given, root 0 and no weights."""
        count = self.count if count is None else int(count)
        element_bytes = element_bytes or self.element_bytes
        return replace(self, count=count, root=int(root), weights=weights, element_bytes=element_bytes, in_place=False)

    def weighted_counts(self) -> Ints:
        def counts(weights: Array) -> Array:
            # Rounding first keeps 10 x 1.1 at 11.
            whole: Array = np.ceil(np.round(weights.astype(float) * self.count, 6)).astype(np.int64)
            return whole

        return mapped(counts, np.asarray(self.weights))


def build(algorithm: Algorithm, parameters: Mapping[str, int], hosts: Ints, call: Call) -> Schedule:
    """The schedule of one call on ranks placed on `hosts`. Raises NotApplicable if the algorithm refuses it."""
    comm, schedule = world(hosts)
    enter(comm, call, algorithm, parameters, "asked")
    if schedule.looping:
        raise ValueError("the body of comm.loop() was left early: use where= in place of break or return")
    return schedule


def enter(comm: Comm, call: Call, algorithm: Algorithm, parameters: Mapping[str, int], reason: Reason) -> None:
    for need in algorithm.needs:
        if not need.holds(comm, call):
            raise NotApplicable(f"{algorithm.name} needs {need.text}")
    call.trail.append(Entered(algorithm, parameters, reason, call.depth))
    # As in the libraries, a collective on one rank returns at once.
    if comm.size > 1:
        algorithm.build(comm, call, **parameters)


def choose(comm: Comm, call: Call, name: str, **parameters: int) -> None:
    """Runs the algorithm that a library's own decision picks."""
    enter(comm, call, find(call.collective, name), parameters, "chosen")


def fall_back(comm: Comm, call: Call, name: str, **parameters: int) -> None:
    """Runs the algorithm that a library silently puts in place of the one asked for."""
    enter(comm, call, find(call.collective, name), parameters, "fallback")


def nested(comm: Comm, collective: str, call: Call, algorithm: str | None = None, **parameters: int) -> None:
    """Runs another collective inside an algorithm.

    Args:
        comm: The ranks that take part, such as a `comm.subset`.
        collective: The name of the collective that they run.
        call: Its size and root: the outer call, or `call.of(count, root=...)`.
        algorithm, **parameters: A label and its parameters. By default the simulated library decides.

    Example:
        >>> def reduce_then_bcast(comm, call):
        ...     simcore.nested(comm, "reduce", call, "mpich.binomial")
        ...     simcore.nested(comm, "bcast", call, "openmpi.chain", fanout=2)
    """
    if call.depth >= MAX_DEPTH:
        raise InputError(f"collectives call each other more than {MAX_DEPTH} deep: the selector loops at {collective}")
    call = replace(call, collective=collective, root=call.root if collective in ROOTED else 0, depth=call.depth + 1)
    if not 0 <= call.root < comm.size:
        raise InputError(f"{collective} on {comm.size} ranks cannot have root {call.root}; pass call.of(root=...)")
    if algorithm is None:
        enter(comm, call, *call.selector(collective, comm, call), "nested")
    else:
        enter(comm, call, *resolve(collective, algorithm, parameters), "nested")


@dataclass(frozen=True)
class Named:
    """The selector that takes one algorithm for the collectives that have it, and its family's default otherwise."""

    name: str
    parameters: Mapping[str, int] = field(default_factory=dict)

    def __call__(self, collective: str, comm: Comm, call: Call) -> tuple[Algorithm, Mapping[str, int]]:
        if (found := lookup(collective, self.name)) and not found.declines(comm, call):
            return found, {name: value for name, value in self.parameters.items() if name in found.parameters}
        return lookup(collective, f"{Label(self.name).family}.default") or find(collective, "simgrid.default"), {}


@dataclass(frozen=True)
class Forced:
    """The selector of a library told to use one algorithm: other collectives keep their default."""

    algorithm: Algorithm
    parameters: Mapping[str, int]

    def __call__(self, collective: str, comm: Comm, call: Call) -> tuple[Algorithm, Mapping[str, int]]:
        # A user's algorithm that calls its own collective means the library's, not itself.
        forced = collective == self.algorithm.collective and lookup(collective, self.algorithm.name) is self.algorithm
        if forced and not self.algorithm.declines(comm, call):
            return self.algorithm, self.parameters
        return Named(f"{self.algorithm.family}.default")(collective, comm, call)


def below(table: Mapping[float, Choice], value: float) -> Choice:
    """The entry of the first bound that is greater than `value`. Bounds ascend, and the last is ANY."""
    return next(choice for bound, choice in table.items() if value < bound)


def decide(table: Mapping[float, Mapping[float, Choice]], ranks: int, nbytes: float) -> Choice:
    """Reads `{ranks below: {bytes below: choice}}`."""
    return below(below(table, ranks), nbytes)
