"""Finding the files that an experiment names, and keeping their contents for workers and for the result."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from simcore.errors import InputError, unknown
from simcore.traces import TraceFile, read_files
from sweeper.inputs import values
from sweeper.inputs.files import read_file

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds conf/ inside the package, a checkout beside it.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


class Document(NamedTuple):
    """What one YAML file holds, or a mapping that stands for one."""

    name: str  # Stands for it in messages.
    folder: Path
    values: Any  # A mapping, or a list for an option of a group.
    package: str | None = None  # From its `# @package` line.
    group: str = ""  # Its folder as Hydra names it.
    depth: int = 0  # How many files in a row extend it.

    @property
    def keys(self) -> dict[str, Any]:
        return self.values if isinstance(self.values, dict) else {}


def strings(value: Any) -> Iterator[str]:
    """All the text in nested lists and mappings, keys included."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple | set):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from strings(item)


def search_path(folder: Path) -> list[Path]:
    """Where the groups of a file in this folder lie. If it is in a group itself, they also lie beside that group."""
    return [folder, folder.absolute().parent] if folder.absolute().name in ("experiment", "platform") else [folder]


def group_options(group: str, search: Sequence[Path] = ()) -> list[str]:
    """The names in a packaged group and in the user's groups of the same name."""
    return sorted({path.stem for root in (CONF, *search) for path in (root / group).glob("*.y*ml")})


def group_file(group: str, option: str, search: Sequence[Path] = ()) -> Path:
    """The file that gives this option. Hydra would let the packaged one hide the user's without a word."""
    paths = (root / group / f"{option}{suffix}" for root in (CONF, *search) for suffix in (".yaml", ".yml"))
    found = list(dict.fromkeys(path.resolve() for path in filter(os.path.isfile, paths)))
    if not found:
        raise unknown(group, option, group_options(group, search))
    if len(found) > 1 and CONF in found[0].parents:
        raise InputError(f"{found[1]} has the name of a packaged {group}; rename it")
    return found[0]


class Files:
    """The files of one experiment, by their names as typed.

    A name is relative to the folder that `typed_in` gives it, and else to the experiment's `folder`. `search` has the
    folders with the user's groups. With `contents` and `traces` from a result, the disk is never looked at. Python
    among the files can run only if they are `trusted`.
    """

    def __init__(
        self,
        folder: Path = Path(),
        search: Sequence[Path] = (),
        contents: Mapping[str, bytes] | None = None,
        traces: Mapping[str, list[TraceFile]] | None = None,
        trusted: bool = False,
    ) -> None:
        self.folder = folder
        self.search = search or search_path(folder)
        self.trusted = trusted
        self.contents = dict(contents or {})
        self.traces = dict(traces or {})
        self.folders: dict[str, set[Path]] = {}
        self.paths: dict[str, Path] = {}
        self._on_disk = contents is None

    def typed_in(self, folder: Path, value: Any) -> None:
        """Records that the names in this value of a config come from a file in `folder`."""
        for text in strings(value):
            for name in {text, *map(str.strip, text.split(","))}:
                self.folders.setdefault(name, set()).add(folder)

    def find(self, name: str) -> Path:
        relative = values.path(name)
        paths = [folder / relative for folder in sorted(self.folders.get(name, ()))]
        found = [*filter(os.path.exists, paths)] or [*filter(os.path.exists, [self.folder / relative])]
        for other in found[1:]:
            _check_same(name, found[0], other)
        return (found or paths or [self.folder / relative])[0]

    def has(self, name: str) -> bool:
        return name in self.contents or (self._on_disk and os.path.isfile(self.find(name)))  # noqa: PTH113

    def read(self, name: str, find: Callable[[str], Path] | None = None) -> bytes:
        if name in self.paths:
            _check_same(name, self.paths[name], (find or self.find)(name))
        if name not in self.contents:
            self.contents[name] = read_file(self._located(name, find or self.find))
        return self.contents[name]

    def read_trace(self, name: str) -> list[TraceFile]:
        """The trace's one file, or those that its index lists."""
        if name not in self.traces:
            self.traces[name] = read_files(self._located(name, self.find))
        return self.traces[name]

    def _located(self, name: str, find: Callable[[str], Path]) -> Path:
        if not self._on_disk:
            raise InputError(f"the result lacks its copy of {name}; run the sweep again with `force=True`")
        self.paths[name] = find(name)
        return self.paths[name]


def _check_same(name: str, first: Path, second: Path) -> None:
    """A result holds one file under each name."""
    if os.path.isfile(second) and first.resolve() != second.resolve():  # noqa: PTH113
        raise InputError(f"{name} stands for both {first} and {second}; rename one of them")


def short_names(names: Sequence[str]) -> list[str]:
    """A label for each file: its stem, or as much of its path as tells it from the others."""
    forms = []
    for path in map(Path, names):
        forms.append([path.stem, *("/".join(path.parts[-length:]) for length in range(1, len(path.parts) + 1))])
    return [
        next((form for form in choices if sum(form in other for other in forms) == 1), name)
        for name, choices in zip(names, forms, strict=True)
    ]
