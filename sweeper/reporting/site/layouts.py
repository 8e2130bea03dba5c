"""The layouts of a site. Each has one table, and a job shows which one it has."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from simcore.errors import InputError
from sweeper.inputs import values
from sweeper.inputs.errors import blamed
from sweeper.inputs.placement import BLOCK, Placement
from sweeper.inputs.wording import count, typed_argument
from sweeper.libraries.export import LAYOUT
from sweeper.libraries.table import Span, Table
from sweeper.results.slices import Place, describe, varying
from sweeper.selection.tables import PLACE_KEYWORDS


class Layout(NamedTuple):
    ranks_per_node: int
    mapping: str  # "block" or "cyclic".
    nodes: Span
    table: Table

    @property
    def name(self) -> str:
        return f"{self.ranks_per_node}-{self.mapping}"

    def __str__(self) -> str:
        return f"{self.nodes.as_ranks()} nodes of {count(self.ranks_per_node, 'rank')} in {self.mapping} mapping"


def layouts_of(tables: Sequence[Table], places: Sequence[Place]) -> list[Layout]:
    """`places` are those that the tables were derived at."""
    layouts = list(map(_layout, tables))
    check_layouts(places)
    found: dict[str, Layout] = {}
    for layout in layouts:
        first = found.setdefault(layout.name, layout)
        placements = [_placement(one.table) for one in (first, layout)]
        # With one rank a node, cyclic is block.
        if first is not layout and set(placements) != {"block", "cyclic"}:
            raise InputError(
                f"a job does not show whether its placement is {' or '.join(placements)}; "
                f"keep one of them, as with {_where('placement', placements[0])}"
            )
    return sorted(found.values(), key=lambda layout: (layout.ranks_per_node, layout.mapping))


def check_layouts(places: Sequence[Place]) -> None:
    """Refuses places that differ in more than their layout."""
    if several := {name: swept for name, swept in varying(places).items() if name not in LAYOUT}:
        picks = (
            f"`{name}={swept[0]!r}`" if name in PLACE_KEYWORDS else _where(name, swept[0])
            for name, swept in several.items()
        )
        raise InputError(
            f"a job shows only its layout, but there are tables for {describe(several)}; "
            f"pick one, as with {' '.join(picks)}"
        )


def _where(name: str, value: Any) -> str:
    return f"`where={ {name: typed_argument(name, value)} }`"


def _layout(table: Table) -> Layout:
    made_for = table.made_for
    if "workload" in made_for:
        raise InputError(
            "a workload's table is for one application, and not for a site; export it in its library's format"
        )
    if not (made_for.get("nodes") and made_for.get("ranks_per_node")):
        raise InputError("the table does not record the layout that it is for; name a result, or its `format='json'`")
    place = {name: value for name, value in made_for.items() if name not in ("nodes", "predicted")}
    if several := [name for name, value in place.items() if len(_listed(value)) > 1]:
        raise InputError(
            f"a site has a table for each layout, but this one is for several of {several[0]}; drop `robust=`"
        )
    with blamed("the table's layout"):
        nodes = values.several(made_for["nodes"], values.whole)
        per_node = values.whole(_listed(made_for["ranks_per_node"])[0])
        mapping = Placement.parse(_placement(table)).mapping
    return Layout(per_node, mapping if per_node > 1 else BLOCK, Span(min(nodes), max(nodes)), table)


def _placement(table: Table) -> str:
    return values.text(_listed(table.made_for.get("placement") or "block")[0])


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
