"""The catalogue of algorithms, their parameters and their labels."""

import functools
import importlib
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeVar

from simcore.errors import InputError, suggestion, unknown
from simcore.labels import USER, Label

COLLECTIVES = (
    "allgather",
    "allgatherv",
    "allreduce",
    "alltoall",
    "alltoallv",
    "barrier",
    "bcast",
    "exscan",
    "gather",
    "gatherv",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_block",
    "scan",
    "scatter",
    "scatterv",
)
ROOTED = frozenset({"bcast", "gather", "gatherv", "reduce", "scatter", "scatterv"})
REDUCTIONS = frozenset({"allreduce", "exscan", "reduce", "reduce_scatter", "reduce_scatter_block", "scan"})
WEIGHTED = frozenset({"allgatherv", "alltoallv", "gatherv", "scatterv"})
FAMILIES = ("simgrid", "openmpi", "mpich", "research")

Collectives = str | tuple[str, ...]
Build = TypeVar("Build", bound=Callable[..., None])


@dataclass(frozen=True)
class Needs:
    """A restriction, in words that follow "needs" and as a test of (comm, call)."""

    text: str
    holds: Callable[[Any, Any], Any]
    declines: bool = False  # Whether its library then gives the call to its flat default, as with node-aware ones.


POWER_OF_TWO = Needs("a power-of-two rank count", lambda comm, call: comm.size.bit_count() == 1)
TWO_RANKS = Needs("exactly two ranks", lambda comm, call: comm.size == 2)


@dataclass(frozen=True, eq=False)
class Algorithm:
    collective: str
    name: str
    build: Callable[..., None]
    parameters: Mapping[str, int]  # with their defaults
    summary: str
    needs: tuple[Needs, ...] = ()

    @property
    def family(self) -> str:
        return Label(self.name).family

    @property
    def restriction(self) -> str:
        return " and ".join(need.text for need in self.needs)

    def declines(self, comm: Any, call: Any) -> bool:
        return any(need.declines and not need.holds(comm, call) for need in self.needs)

    def label(self, parameters: Mapping[str, int]) -> Label:
        """The name, with the parameters that differ from their defaults."""
        changed = {
            key: parameters[key] for key, usual in self.parameters.items() if parameters.get(key, usual) != usual
        }
        return Label.of(self.name, changed)

    def check_parameters(self, parameters: Mapping[str, Any]) -> None:
        for name, value in parameters.items():
            if name not in self.parameters:
                taken = ", ".join(self.parameters) or "none"
                raise InputError(f"{self.collective} {self.name} has no parameter {name!r}; it takes: {taken}")
            least = 2 if name == "radix" else 0
            if not isinstance(value, Integral) or int(value) < least:
                raise InputError(f"{name} is {value!r}, but {self.name} needs a whole number of at least {least}")

    def __reduce__(self) -> Any:
        if _catalogue.get((self.collective, self.name)) is self:
            return find, (self.collective, self.name)
        return define, (self.collective, self.name, self.build)


_catalogue: dict[tuple[str, str], Algorithm] = {}


def define(collective: str, name: str, function: Callable[..., None], *needs: Needs) -> Algorithm:
    """Wraps `function(comm, call, *, parameter=default)`. Its docstring's first line is the summary."""
    check_collective(collective)
    keywords = [p for p in inspect.signature(function).parameters.values() if p.default is not p.empty]
    summary = (inspect.getdoc(function) or "").partition("\n")[0]
    return Algorithm(collective, name, function, {p.name: p.default for p in keywords}, summary, needs)


def algorithm(collectives: Collectives, name: str, *needs: Needs) -> Callable[[Build], Build]:
    """Registers a function in the catalogue. Stack the decorator to give it several names."""

    def register(function: Build) -> Build:
        for collective in [collectives] if isinstance(collectives, str) else collectives:
            _catalogue[collective, name] = define(collective, name, function, *needs)
        return function

    return register


def variant(
    collectives: Collectives,
    name: str,
    pattern: Callable[..., object],
    /,
    *needs: Needs,
    summary: str = "",
    **options: Any,
) -> None:
    """Registers `pattern(comm, call, **options)` as an algorithm without parameters, by default with its summary."""

    def build(comm: Any, call: Any) -> None:
        pattern(comm, call, **options)

    build.__doc__ = summary or pattern.__doc__
    algorithm(collectives, name, *needs)(build)


def algorithms(collective: str | None = None) -> list[Algorithm]:
    for family in FAMILIES:
        for module in _modules(family, collective or ""):
            _load(module)
    found = [entry for entry in _catalogue.values() if collective in (None, entry.collective)]
    return sorted(found, key=lambda entry: (entry.collective, FAMILIES.index(entry.family), entry.name.lower()))


def lookup(collective: str, name: str) -> Algorithm | None:
    family = Label(name).family
    # Importing a whole family takes longer than most simulations, so stop at the module that has the algorithm.
    for module in _modules(family, collective) if family in FAMILIES else ():
        if (collective, name) in _catalogue:
            break
        _load(module)
    return _catalogue.get((collective, name))


def find(collective: str, name: str) -> Algorithm:
    check_collective(collective)
    if found := lookup(collective, name):
        return found
    names = [entry.name for entry in algorithms(collective)]
    raise InputError(f"{collective} has no algorithm {name!r}; {suggestion(name, names)}")


def resolve(
    collective: str, algorithm: str | Callable[..., None], parameters: Mapping[str, int] | None = None
) -> tuple[Algorithm, dict[str, int]]:
    """The algorithm of a label or of a user's function, and its parameters. Those given override the label's."""
    labelled: dict[str, int] = {}
    if callable(algorithm):
        found = define(collective, f"{USER}.{getattr(algorithm, '__name__', 'function')}", algorithm)
    else:
        name, labelled = Label(algorithm).parts()
        found = find(collective, name)
    found.check_parameters(parameters := {**labelled, **(parameters or {})})
    return found, parameters


def check_collective(collective: str) -> None:
    if collective not in COLLECTIVES:
        raise unknown("collective", collective, COLLECTIVES)


@functools.cache
def _modules(family: str, collective: str) -> list[str]:
    """All of a family's modules, first those named after the collective."""
    package = importlib.import_module(f"simcore.algorithms.{family}")
    stem = collective.removeprefix("ex").removesuffix("v").removesuffix("_block")
    stem = "gather_scatter" if stem in ("gather", "scatter") else stem
    names = [module.name for module in pkgutil.iter_modules(package.__path__)]
    return [f"{package.__name__}.{name}" for name in sorted(names, key=lambda name: not name.startswith(stem))]


_load = functools.cache(importlib.import_module)
