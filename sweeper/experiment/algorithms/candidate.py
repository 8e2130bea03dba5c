"""An algorithm with its parameter values, in the form in which it travels to workers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from simcore.algorithms.call import Selector
from simcore.algorithms.registry import Algorithm, lookup


class Origin(Protocol):
    """Where an algorithm comes from. It is hashable, and holds contents and no paths."""

    @property
    def name(self) -> str: ...

    @property
    def digest(self) -> str:
        """Changes whenever its schedules can, other than with the core."""

    def algorithm(self, collective: str) -> Algorithm | None:
        """None if it has nothing for this collective."""

    def selector(self) -> Selector | None:
        """What picks the algorithms of nested collectives; None leaves that to the library's default."""


@dataclass(frozen=True)
class Catalogued:
    name: str

    @property
    def digest(self) -> str:
        return self.name

    def algorithm(self, collective: str) -> Algorithm | None:
        return lookup(collective, self.name)

    def selector(self) -> None:
        return None


@dataclass(frozen=True)
class Candidate:
    """One point of a result's `algorithm` dimension."""

    label: str
    origin: Origin = field(compare=False)
    parameters: Mapping[str, int] = field(compare=False)  # Those that differ from their defaults.
    digest: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "digest", f"{self.origin.digest}{sorted(self.parameters.items())}")

    @classmethod
    def of(cls, origin: Origin, algorithm: Algorithm, parameters: Mapping[str, int]) -> "Candidate":
        algorithm.check_parameters(parameters)
        changed = {name: value for name, value in parameters.items() if value != algorithm.parameters[name]}
        return cls(algorithm.label(changed), origin, changed)
