"""The lines at the top of an exported file: what it is for, what it assumes and how to load it."""

import re
from typing import Any

from sweeper.libraries.assumptions import ASSUMPTIONS
from sweeper.libraries.table import Table

_LAYOUT = ("nodes", "ranks_per_node", "placement")
_ASSUMES = re.compile(r'^(?:[^\S\n]|["#])*+Assumes:([^(\n]*)', re.MULTILINE)


def header(table: Table, library: str, launch: str) -> list[str]:
    made_for = {name: _text(value) for name, value in table.made_for.items()}
    layout = [f"{name} {made_for.pop(name)}" for name in _LAYOUT if name in made_for]
    platform = [made_for.pop("platform")] if "platform" in made_for else []
    platform += [f"{name} {value}" for name, value in made_for.items()]
    assumes = sorted(table.assumes)
    meaning = "; ".join(ASSUMPTIONS[name] for name in assumes)
    lines = [
        f"Written by collsweep for {library}.",
        f"Platform: {'; '.join(platform) or 'not recorded'}",
        f"Layout: {'; '.join(layout) or 'not recorded'}",
        f"Assumes: {', '.join(assumes)} ({meaning})" if assumes else "Assumes: nothing",
        f"Launch: {launch}",
    ]
    # A line break in a name or a path would end the comment, and the rest would be read as rules.
    return ["".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line) for line in lines]


def _text(value: Any) -> str:
    items = value if isinstance(value, list) else [value]
    return ", ".join(f"{item:g}" if isinstance(item, float) else str(item) for item in items)


def stated_assumptions(text: str) -> frozenset[str]:
    """Those of the header, in a text that has each of its lines on a line."""
    found = _ASSUMES.search(text)
    return frozenset(re.findall(r"[\w-]+", found[1]) if found else ()).intersection(ASSUMPTIONS)
