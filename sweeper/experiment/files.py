"""Finding the files that an experiment names, and keeping their contents for workers and for the result."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from simcore.errors import InputError, unknown
from sweeper.inputs.files import read_file

if TYPE_CHECKING:
    from simcore.traces import TraceFile


_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds conf/ inside the package, a checkout beside it.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def _roots(folder: Path) -> list[Path]:
    """Where groups lie. Those of a file that is itself in a group lie beside that one."""
    return [CONF, folder, *[folder.absolute().parent] * (folder.absolute().name in ("experiment", "platform"))]


def group_options(group: str, folder: Path = CONF) -> list[str]:
    """The names in a packaged group and in the user's group of the same name."""
    return sorted({path.stem for root in _roots(folder) for path in (root / group).glob("*.yaml")})


def group_file(group: str, option: str, folder: Path) -> Path:
    """The one file that gives this option. Hydra would let the packaged one hide the user's without a word."""
    paths = {(root / group / f"{option}.yaml").resolve() for root in _roots(folder)}
    found = [path for path in paths if path.is_file()]
    if not found:
        raise unknown(group, option, group_options(group, folder))
    if len(found) > 1:
        raise InputError(
            f"{next(path for path in found if CONF not in path.parents)} has the name of a packaged {group}; rename it"
        )
    return found[0]


class Files:
    """The files of one experiment, by their names as typed.

    A name is relative to the folder of the text in `typed` that holds it, and else to the experiment's `folder`.
    With `contents` and `traces` from a result, the disk is never looked at. Python among the files can run only if
    they are `trusted`.
    """

    def __init__(
        self,
        folder: Path = Path(),
        typed: Sequence[tuple[str, Path]] = (),
        contents: Mapping[str, bytes] | None = None,
        traces: Mapping[str, list["TraceFile"]] | None = None,
        trusted: bool = False,
    ) -> None:
        self.folder = folder
        self.trusted = trusted
        self.contents = dict(contents or {})
        self.traces = dict(traces or {})
        self.paths: dict[str, Path] = {}
        self._typed = typed
        self._on_disk = contents is None

    def find(self, name: str) -> Path:
        folders = [*(folder for text, folder in self._typed if name in text), self.folder]
        paths = [folder / os.path.expanduser(name) for folder in folders]  # noqa: PTH111 (Path's raises on ~nobody)
        return next(filter(os.path.exists, paths), paths[0])

    def has(self, name: str) -> bool:
        return name in self.contents or (self._on_disk and os.path.isfile(self.find(name)))  # noqa: PTH113

    def read(self, name: str, find: Callable[[str], Path] | None = None) -> bytes:
        if name not in self.contents:
            self.contents[name] = read_file(self._located(name, find or self.find))
        return self.contents[name]

    def read_trace(self, name: str) -> list["TraceFile"]:
        """The trace's one file, or those that its index lists."""
        from simcore.traces import read_files

        if name not in self.traces:
            self.traces[name] = read_files(self._located(name, self.find))
        return self.traces[name]

    def _located(self, name: str, find: Callable[[str], Path]) -> Path:
        if not self._on_disk:
            raise InputError(f"the result lacks its copy of {name}; run the sweep again with --force")
        self.paths[name] = find(name)
        return self.paths[name]


def short_names(names: Sequence[str]) -> list[str]:
    """A label for each file: its stem, or as much of its path as tells it from the others."""
    forms = []
    for path in map(Path, names):
        forms.append([path.stem, *("/".join(path.parts[-length:]) for length in range(1, len(path.parts) + 1))])
    return [
        next((form for form in own if sum(form in other for other in forms) == 1), name)
        for name, own in zip(names, forms, strict=True)
    ]
