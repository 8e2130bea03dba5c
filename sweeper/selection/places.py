"""The tables of a result: one for each library and each place, or one that is robust over all places."""

import itertools
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from simcore import units
from simcore.errors import InputError, unknown
from simcore.labels import Label
from sweeper.libraries.policy import ANY, Policy
from sweeper.libraries.table import LIBRARIES
from sweeper.selection.curves import Curves, Place, curves_of
from sweeper.selection.derive import derive
from sweeper.selection.refine import Timer
from sweeper.selection.selection import Selection
from sweeper.selection.usage import pick

if TYPE_CHECKING:
    from sweeper.results import Result


class Placed(Protocol):
    @property
    def place(self) -> Place: ...


P = TypeVar("P", bound=Placed)


def selections(
    source: "Result | Sequence[Curves]",
    library: str | None = None,
    policy: Policy | None = None,
    *,
    robust: bool = False,
    timer: Timer | None = None,
    retimer: Timer | None = None,
) -> list[Selection]:
    """Without a `library`, a table for each one that was swept, and "any" if other algorithms were."""
    curves = source if isinstance(source, Sequence) else curves_of(source)
    found = []
    for name in [library] if library else libraries(curves):
        own = curves_for(curves, name)
        for place, here in [(_common(own), own)] if robust else places(own):
            found.append(replace(derive(here, name, policy, timer, retimer), place=place))
    return [selection for selection in found if selection.choices or selection.undecided]


def libraries(curves: Sequence[Curves]) -> list[str]:
    families = {Label(label).family for labels in {tuple(own.labels) for own in curves} for label in labels} - {"table"}
    return [name for name in LIBRARIES if name in families] + [ANY] * bool(families - set(LIBRARIES))


def curves_for(curves: Sequence[Curves], library: str) -> list[Curves]:
    return [own for own in curves if library == ANY or library in (Label(label).family for label in own.labels)]


def dimensions(curves: Iterable[Placed]) -> dict[str, list[Any]]:
    """The values of each dimension of the places."""
    found: dict[str, dict[Any, None]] = {}
    for own in curves:
        for name, value in own.place.items():
            found.setdefault(name, {})[value] = None
    return {name: list(values) for name, values in found.items()}


def places(curves: Sequence[P]) -> list[tuple[Place, list[P]]]:
    """A collective without some dimension, such as the root, is in the places of all its values."""
    by_place: dict[frozenset[tuple[str, Any]], list[P]] = {}
    for own in curves:
        by_place.setdefault(frozenset(own.place.items()), []).append(own)
    kinds = list({tuple(own.place): None for own in curves})
    swept = dimensions(curves)
    found: list[tuple[Place, list[P]]] = []
    for point in itertools.product(*swept.values()):
        place = dict(zip(swept, point, strict=True))
        here = [own for kind in kinds for own in by_place.get(frozenset((key, place[key]) for key in kind), ())]
        if here:
            found.append((place, here))
    return found


def check_one(curves: Sequence[Placed]) -> None:
    """Refuses curves that give several tables, naming the options that would pick one."""
    if (count := len(places(curves))) > 1:
        several = {name: values for name, values in dimensions(curves).items() if len(values) > 1}
        example = shlex.join(word for name, values in several.items() for word in pick(name, values[0]))
        raise InputError(
            f"a file holds one table, but there are {count}, for {describe(several)}; "
            f"pick one, as with {example}, or add --robust for one that serves them all"
        )


def _common(curves: Sequence[Curves]) -> Place:
    return {name: values[0] if len(values) == 1 else values for name, values in dimensions(curves).items()}


def narrowed(curves: Sequence[P], wanted: Sequence[tuple[str, str]]) -> list[P]:
    """The curves at the values that were typed for some dimensions. Several for one dimension are alternatives."""
    swept = dimensions(curves)
    kept: dict[str, list[Any]] = {}
    for name, typed in wanted:
        if name not in swept:
            raise unknown("dimension", name, swept)
        kept.setdefault(name, []).append(typed_value(name, typed, swept[name]))
    found = [own for own in curves if all(own.place.get(name, values[0]) in values for name, values in kept.items())]
    if not found:
        raise InputError(f"nothing was swept at {describe(kept)}; `collsweep select DIR` shows what was")
    return found


def typed_value(name: str, typed: str, swept: Sequence[Any]) -> Any:
    readings: list[Any] = [typed]
    for parse in (units.parse_number, units.parse_size, units.parse_time, units.parse_bandwidth):
        try:
            readings.append(parse(typed))
        except InputError:
            continue
    for value in swept:
        if value in readings or str(value) == typed:
            return value
    raise InputError(f"{name} {typed!r} was not swept; choose from {', '.join(map(str, swept))}")


def describe(place: Mapping[str, Any]) -> str:
    texts = {name: " and ".join(map(str, own)) if isinstance(own, list) else own for name, own in place.items()}
    return ", ".join(f"{name} {text}" for name, text in texts.items())
