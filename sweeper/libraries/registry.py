"""The libraries: one for each subfolder."""

import pkgutil
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path

from simcore.labels import Label
from sweeper.libraries.library import Library, LibraryAlgorithm
from sweeper.libraries.table import Rule, Table

ANY = "any"  # In place of a library's name, it lets all swept algorithms compete.
SITE = "site"  # The format that holds the files of all of one library's tables, with modules and a launcher.

_FOLDERS = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.ispkg]
_FOUND: list[Library] = [import_module(f"{__package__}.{folder}.library").LIBRARY for folder in _FOLDERS]
LIBRARIES = {library.name: library for library in sorted(_FOUND, key=lambda library: library.order)}
FORMATS = {format: library for library in LIBRARIES.values() for format in library.formats}
WITH_FILES = {name: library for name, library in LIBRARIES.items() if library.loads_files}
FALLBACK = LIBRARIES["simgrid"]  # Whose default applies where nothing names a library.


def libraries_of(labels: Iterable[str]) -> list[str]:
    families = {Label(label).family for label in labels}
    return [name for name in LIBRARIES if name in families]


def title_of(library: str) -> str:
    return "any library" if library == ANY else LIBRARIES[library].title


def library_named(name: str) -> Library:
    """Any other name, such as the family of users' algorithms, gives a library without restrictions."""
    return LIBRARIES.get(name) or Library()


def record_of(collective: str, label: Label) -> LibraryAlgorithm:
    """What the label's library knows of the algorithm. An algorithm that it does not list gets an empty record."""
    return library_named(label.family).algorithms.get(collective, {}).get(label.stem) or LibraryAlgorithm()


def new_table(library: str, rules: Mapping[str, tuple[Rule, ...]], swept_ranks: Iterable[int]) -> Table:
    shared = any(record_of(name, rule.algorithm).needs_shared_nodes for name in rules for rule in rules[name])
    return Table(rules, library, tuple(sorted(swept_ranks)), shared_nodes_only=shared)
