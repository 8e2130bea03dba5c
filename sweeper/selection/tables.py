"""The tables of a result: one for each library and each place, or one that is robust over all places."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from simcore.errors import InputError
from simcore.labels import TABLE
from sweeper.inputs.wording import typed_argument
from sweeper.libraries.policy import Policy
from sweeper.libraries.registry import ANY, LIBRARIES, libraries_of
from sweeper.results.slices import P, Place, Placed, Wanted, describe, dimensions, only_at, swept_values, varying
from sweeper.selection.curves import Curves, Timer
from sweeper.selection.derive import derive
from sweeper.selection.selection import Selection

PLACE_KEYWORDS = ("platform", "ranks_per_node", "workload")  # Other dimensions are picked by `where`.


def selections(
    curves: Sequence[Curves],
    library: str | None = None,
    policy: Policy | None = None,
    timer: Timer | None = None,
    *,
    robust: bool = False,
    refine: bool = False,
    audit: bool = False,
) -> list[Selection]:
    """Without a `library`, a table for each one that was swept, and "any" if other algorithms were."""
    found = []
    for name in [library] if library else swept_libraries(curves):
        swept = curves_for(curves, name)
        for place, here in [(_robust_place(swept), swept)] if robust else places(swept):
            found.append(replace(derive(here, name, policy, timer, refine, audit), place=place))
    return [selection for selection in found if selection.choices or selection.undecided]


def _robust_place(curves: Sequence[Curves]) -> Place:
    """A dimension that varies has the list of its values."""
    swept = dimensions(curve.place for curve in curves)
    return {name: values[0] if len(values) == 1 else values for name, values in swept.items()}


def swept_libraries(curves: Sequence[Curves]) -> list[str]:
    labels = {label for curve in curves for label in curve.labels}
    has_others = any(label.family not in (*LIBRARIES, TABLE) for label in labels)
    return [*libraries_of(labels), ANY] if has_others else libraries_of(labels)


def curves_for(curves: Sequence[Curves], library: str) -> list[Curves]:
    return [curve for curve in curves if library == ANY or any(label.family == library for label in curve.labels)]


def places(items: Sequence[P]) -> list[tuple[Place, list[P]]]:
    """Groups the items by place. An item that lacks a dimension, such as the root, is at each of its values."""
    by_place: dict[frozenset[tuple[str, object]], list[P]] = {}
    for item in items:
        by_place.setdefault(frozenset(item.place.items()), []).append(item)
    kinds = dict.fromkeys(tuple(item.place) for item in items)
    swept = dimensions(item.place for item in items)
    found: list[tuple[Place, list[P]]] = []
    for point in itertools.product(*swept.values()):
        place = dict(zip(swept, point, strict=True))
        if here := [item for kind in kinds for item in by_place.get(frozenset((key, place[key]) for key in kind), ())]:
            found.append((place, here))
    return found


def narrowed(items: Sequence[P], wanted: Wanted) -> list[P]:
    kept = swept_values(wanted, dimensions(item.place for item in items))
    if not (found := only_at(items, kept)):
        raise InputError(f"nothing was swept at {describe(kept)}; choose other values, or none to see all tables")
    return found


def check_one(items: Sequence[Placed]) -> None:
    """Refuses items that give several tables, naming the keywords that would pick one."""
    if (count := len(places(items))) > 1:
        several = varying(item.place for item in items)
        example = " ".join(
            f"`{name}={values[0]!r}`"
            if name in PLACE_KEYWORDS
            else f"`where={ {name: typed_argument(name, values[0])} }`"
            for name, values in several.items()
        )
        raise InputError(
            f"a file holds one table, but there are {count}, for {describe(several)}; "
            f"pick one, as with {example}, or add `robust=True` for one that serves them all"
        )
