"""A table as the files that its library loads."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sweeper.inputs import values
from sweeper.inputs.wording import value_text, version_text
from sweeper.libraries.assumptions import ASSUMPTIONS, UnsafeRule
from sweeper.libraries.header import checksum
from sweeper.libraries.library import Target
from sweeper.libraries.policy import without_unsafe
from sweeper.libraries.registry import LIBRARIES
from sweeper.libraries.table import Table

LAYOUT = ("nodes", "ranks_per_node", "placement")
# `verify` knows a stale second file by its checksum. That is as long as these words, as MPICH minds a file's length.
_ALONE = "Beside: no further file"


class TuningFiles(NamedTuple):
    texts: Mapping[str, str]  # By what follows the main file's name: nothing, for that file.
    launch: list[str]  # The parts of the shell line that loads them.
    left_out: list[UnsafeRule]


def tuning_files(table: Table, target: Target, file: str) -> TuningFiles:
    """`file` is where the main file will be, in the shell's syntax."""
    library = LIBRARIES[table.library]
    version = target.version or library.oldest
    table, unsafe = without_unsafe(table, target.version)
    launch = library.launch(table, file, version)
    releases = " and ".join(map(version_text, sorted(library.releases(target.version))))
    header = _header(table, f"{library.title} {releases}", " ".join(launch))
    texts = dict(target.write(table, [*header, _ALONE]))
    if beside := "".join(text for suffix, text in texts.items() if suffix):
        texts[""] = texts[""].replace(_ALONE, f"Beside: {checksum(beside)}", 1)
    return TuningFiles(texts, launch, unsafe)


def _header(table: Table, library: str, launch: str) -> list[str]:
    """What the file is for, what it assumes and how to load it."""
    made_for = {name: _text(name, value) for name, value in table.made_for.items() if name != "predicted"}
    layout = [f"{name} {made_for.pop(name)}" for name in LAYOUT if name in made_for]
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
        *(f"Predicted: {gains}" for gains in values.listed(table.made_for.get("predicted"))),
    ]
    # A line break in a name or a path would end the comment, and the rest would be read as rules.
    return ["".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line) for line in lines]


def _text(name: str, value: Any) -> str:
    items = value if isinstance(value, list) else [value]
    return ", ".join(value_text(name, item) for item in items)
