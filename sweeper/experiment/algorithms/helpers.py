"""Finding the modules that a user's algorithm imports, without running any of them.

A helper is a module of the user's: its text is read once, and that text is what runs, on workers and from a result too.
An installed package stays where it is, and only its digest travels.
"""

import ast
import hashlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

from simcore.errors import InputError
from sweeper.experiment.algorithms import syntax
from sweeper.experiment.files import Files
from sweeper.inputs.files import read_file

# The core's fingerprint and the result's versions stand for these.
PROVIDED = sys.stdlib_module_names | {"numpy", "simcore", "sweeper"}


class Helper(NamedTuple):
    module: str
    file: str  # Such as trees.py or trees/__init__.py, or trees/ for a package without code.
    source: bytes
    path: str  # Its `__file__`.

    @property
    def is_package(self) -> bool:
        return self.file.endswith(("/", "/__init__.py"))


class Imports(NamedTuple):
    helpers: tuple[Helper, ...] = ()
    installed: tuple[tuple[str, str], ...] = ()  # Each package's name and digest.
    digest: str = ""  # Of all that code.


def imports_of(code: ast.Module, file: str, files: Files) -> Imports:
    """Also adds the helpers to `files`, so that the result holds them."""
    importlib.invalidate_caches()
    search = _Search(file, files)
    try:
        search.follow(code, "")
    except RecursionError:
        raise InputError(f"{file}: its code or its imports are nested too deeply; simplify them") from None
    digest = hashlib.sha256(repr(sorted(search.texts.items())).encode()).hexdigest()
    return Imports(tuple(filter(None, search.helpers.values())), tuple(search.installed.items()), digest)


def find_module(name: str, folders: list[str] | None = None) -> ModuleSpec | None:
    """A top-level module. Python's own search comes last, because it remembers where a loaded one once was."""
    with suppress(ImportError, ValueError):
        return PathFinder.find_spec(name, [*(folders or ()), *sys.path]) or importlib.util.find_spec(name)
    return None


def is_installed(spec: ModuleSpec) -> bool:
    """Compiled or zipped code counts as installed wherever it lies, because it cannot travel as text."""
    if any({"site-packages", "dist-packages"} & set(Path(place).parts) for place in _places(spec)):
        return True
    return spec.origin is not None and not (spec.origin.endswith(".py") and Path(spec.origin).is_file())


def installed_digest(spec: ModuleSpec) -> str:
    return _digest_of(_places(spec))


def _places(spec: ModuleSpec) -> tuple[str, ...]:
    if archive := getattr(spec.loader, "archive", None):
        return (archive,)
    return tuple(spec.submodule_search_locations or filter(None, [spec.origin]))


@cache  # For as long as this process keeps the package that it first imported.
def _digest_of(places: tuple[str, ...]) -> str:
    digest = hashlib.sha256()
    for place in map(Path, places):
        code = sorted(path for path in place.rglob("*") if path.name.endswith((".py", *EXTENSION_SUFFIXES)))
        for path in filter(Path.is_file, [place, *code]):
            digest.update(_file_digest(path))
    return digest.hexdigest()


def _file_digest(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
    return b""


class _Search:
    """Looks in the result, in folders that the code adds to `sys.path`, beside the file, and then as Python does."""

    def __init__(self, file: str, files: Files) -> None:
        self.helpers: dict[str, Helper | None] = {}
        self.installed: dict[str, str] = {}
        self.texts: dict[str, str] = {}  # What counts of each.
        self._prefix, self._files = f"{file}: ", files
        self._beside = [str(files.paths[file].absolute().parent)] if file in files.paths else []
        self._added: list[str] = []
        self._package_folders: dict[str, list[str]] = {}

    def follow(self, code: ast.Module, package: str, beside: Sequence[str] = ()) -> None:
        if self._files.trusted:
            self._follow_paths(code, [str(Path.cwd()), *self._beside, *beside])
        for name in syntax.imported_names(code):
            with suppress(ImportError):  # A relative name outside any package.
                self._helper(importlib.util.resolve_name(name, package))

    def _follow_paths(self, code: ast.Module, folders: Sequence[str]) -> None:
        """A file that the code names, as for `runpy` or `np.load`, counts too, though it stays where it is."""
        if "sys.path" in ast.unparse(code):
            named = (str(Path(folder, text)) for text in syntax.strings(code) for folder in folders)
            self._added += filter(os.path.isdir, named)
        for name in syntax.read_names(code):
            paths = dict.fromkeys(Path(folder, name) for folder in folders)
            if digests := sorted({_file_digest(path).hex() for path in filter(os.path.isfile, paths)}):
                self._fingerprint(name, " ".join(digests))

    def _helper(self, module: str) -> Helper | None:
        if module in self.helpers:
            return self.helpers[module]
        parent, _, name = module.rpartition(".")
        package = self._helper(parent) if parent else None
        if module in self.helpers:  # Its package imports it.
            return self.helpers[module]
        possible = name.isidentifier() and (bool(package and package.is_package) if parent else name not in PROVIDED)
        self.helpers[module] = helper = self._read(module) if possible else None
        if helper:
            self._files.contents[self._prefix + helper.file] = helper.source
            try:
                code = syntax.parse(helper.source, helper.file)
            except InputError:  # Importing it will say so, if that ever happens.
                code = ast.Module([ast.Expr(ast.Constant(helper.source))], [])
            self.texts[helper.file] = ast.unparse(code)
            self.follow(code, module if helper.is_package else parent, [str(Path(helper.path).parent)])
        return helper

    def _read(self, module: str) -> Helper | None:
        stem, (parent, _, name) = module.replace(".", "/"), module.rpartition(".")
        for file in (f"{stem}/__init__.py", f"{stem}.py", f"{stem}/") if not self._beside else ():
            if (source := self._files.contents.get(self._prefix + file)) is not None:
                return Helper(module, file, source, file)
        if not self._files.trusted:  # It cannot run, and must not make us read our own files.
            return None
        if parent:
            spec = PathFinder.find_spec(name, self._package_folders.get(parent, []))
        else:
            spec = find_module(name, [*self._added, *self._beside])
        if spec is None:
            return None
        if is_installed(spec):
            self.installed[module] = installed_digest(spec)
            self._fingerprint(module, self.installed[module])
            return None
        self._package_folders[module] = folders = list(spec.submodule_search_locations or ())
        if spec.origin is None:
            return Helper(module, f"{stem}/", b"", f"{stem}/")
        file = f"{stem}/__init__.py" if folders else f"{stem}.py"
        # Every function of one experiment gets the text that the result holds.
        source = self._files.contents.get(self._prefix + file) or read_file(Path(spec.origin))
        return Helper(module, file, source, spec.origin)

    def _fingerprint(self, name: str, digest: str) -> None:
        key = f"{name} (digest)"
        self.texts[key] = self.texts.get(key, "") + digest  # Two helpers may each have a file of this name.
        self._files.contents[self._prefix + key] = self.texts[key].encode()
