"""From the entries of `algorithms` and `parameters` to the candidates for one collective."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from simcore.algorithms import registry
from simcore.errors import InputError, suggestion
from sweeper.experiment.algorithms.candidate import Candidate, Catalogued, Origin
from sweeper.experiment.algorithms.user_function import UserFunction

MAX_VARIANTS = 10_000


@dataclass(frozen=True)
class Entry:
    """A pattern or label of the catalogue, or one algorithm from a file."""

    pattern: str
    fixed: Mapping[str, int] | None = None  # A label's values, which `parameters` leaves alone.
    origin: Origin | None = None

    def matches(self, collective: str | None = None) -> list[registry.Algorithm]:
        return [algorithm for algorithm in registry.algorithms(collective) if fnmatchcase(algorithm.name, self.pattern)]


def check_known(entry: Entry) -> None:
    """Refuses an entry that no collective at all has."""
    if entry.origin is not None:
        return
    if not (matches := entry.matches()):
        names = [algorithm.name for algorithm in registry.algorithms()]
        families = [f"{family}.*" for family in registry.FAMILIES]
        fix = suggestion(entry.pattern, names + families, "`collsweep list` shows them all")
        raise InputError(f"no algorithm matches {entry.pattern!r}; {fix}")
    if entry.fixed and not any(set(entry.fixed) <= set(algorithm.parameters) for algorithm in matches):
        max(matches, key=lambda algorithm: len(algorithm.parameters)).check_parameters(entry.fixed)


def candidates(entry: Entry, collective: str, parameters: Mapping[str, Sequence[int]]) -> list[Candidate]:
    """The entry's algorithms for this collective, each with every combination of the parameters that it takes."""
    found = []
    origins = [entry.origin] if entry.origin else [Catalogued(match.name) for match in entry.matches(collective)]
    for origin in origins:
        if isinstance(origin, UserFunction) and not origin.trusted and not parameters:  # Its label needs no code.
            found += [Candidate(origin.name, origin, {})] if collective == origin.collective else []
            continue
        if (algorithm := origin.algorithm(collective)) is None:
            continue
        if entry.fixed is not None:
            if set(entry.fixed) <= set(algorithm.parameters):
                found.append(Candidate.of(origin, algorithm, entry.fixed))
            continue
        taken = {name: parameters[name] for name in algorithm.parameters if name in parameters}
        if (count := math.prod(map(len, taken.values()))) > MAX_VARIANTS:
            raise InputError(f"{origin.name} would have {count:,} variants, past the limit of {MAX_VARIANTS:,}")
        for chosen in itertools.product(*taken.values()):
            found.append(Candidate.of(origin, algorithm, dict(zip(taken, chosen, strict=True))))
    return found
