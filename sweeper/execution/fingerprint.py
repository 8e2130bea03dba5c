"""A digest of the code that computes times, so that the cache never mixes versions of it.

Sources are read as text: parsing them would slow every start, and syntax trees differ between versions of Python.
"""

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

import simcore

_STRING_OR_COMMENT = re.compile(
    r"(#[^\n]*"
    r'|"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"""|"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
    r"|'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''|'[^'\\\n]*(?:\\.[^'\\\n]*)*')",
    re.DOTALL,
)
_LINE_START = re.compile(r"(?<!\\)\n *[rR]?\Z")
_IMPORT = re.compile(r"^ *(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)
_ONLY_FOR_TYPES = re.compile(r"^if TYPE_CHECKING:\n(?: .*\n)*", re.MULTILINE)
# A task holds a `Work` and an `Origin`, whose modules pickle imports. These methods mark the two protocols and
# their classes. `Work` is defined beside `Task`, so the code that runs a task is found too.
_SENT_TO_WORKERS = re.compile(r"^    def (?:simulate\(cls|selector\(self)\b", re.MULTILINE)
_NO_DATA = re.compile(r"__pycache__|(^|/)\.|(\.md|\.orig|~)$")


class Code(NamedTuple):
    """A source without its comments, docstrings and empty lines."""

    text: str  # Each string literal is "".
    strings: list[str]


@cache
def core_fingerprint() -> str:
    """A digest of all that can change a time. Unlike the version number, it follows every edit of that code."""
    return fingerprint_of(Path(simcore.__file__).parent, Path(__file__).parents[1])


def fingerprint_of(core: Path, package: Path) -> str:
    """Of the whole simulator, and of the modules of this package that run on a worker.

    The rest of this package only chooses the simulator's input, and that is in each cell's key.
    """
    digest = hashlib.sha256()
    for name, path in _files(core):
        content = ascii(code_of(path.read_text("utf-8"))).encode() if path.suffix == ".py" else path.read_bytes()
        digest.update(name.encode() + hashlib.sha256(content).digest())
    digest.update(ascii(sorted(worker_modules(package).items())).encode())
    return digest.hexdigest()[:16]


def worker_modules(package: Path) -> dict[str, Code]:
    """The modules of a task and of all that it can hold, and whatever they import from this package."""
    paths = {_module(name): path for name, path in _files(package) if path.suffix == ".py"}
    sources = {module: path.read_text("utf-8") for module, path in paths.items()}
    pending = [module for module, source in sources.items() if _SENT_TO_WORKERS.search(source)]
    found: dict[str, Code] = {}
    while pending:
        if (module := pending.pop()) in sources and module not in found:
            found[module] = code_of(sources[module])
            parent = module if paths[module].stem == "__init__" else module.rpartition(".")[0]
            for origin, name in _imports(found[module], parent):
                pending.append(f"{origin}.{name}" if f"{origin}.{name}" in sources else origin)
    return found


def code_of(source: str) -> Code:
    pieces = _STRING_OR_COMMENT.split(f"\n{source}\n")
    text, strings, depth = [], [], 0
    for at in range(1, len(pieces), 2):
        before, token = pieces[at - 1 : at + 1]
        depth += sum(map(before.count, "([{")) - sum(map(before.count, ")]}"))
        if token.startswith("#"):
            text.append(before)
        elif not depth and _LINE_START.search(before) and "".join(pieces[at + 1 : at + 3]).lstrip(" ")[0] in "\n#":
            text.append(before.rstrip("rR"))
        else:
            text.append(before + '""')
            strings.append(token)
    lines = map(str.rstrip, "".join([*text, pieces[-1]]).split("\n"))
    return Code("".join(f"{line}\n" for line in lines if line), strings)


def _imports(code: Code, parent: str) -> Iterator[tuple[str, str]]:
    """Each imported module, with a name that is taken from it."""
    for origin, listed in _IMPORT.findall(_ONLY_FOR_TYPES.sub("", code.text)):
        for name in re.findall(r"[\w.*]+", listed):
            yield (resolve_name(origin, parent), name) if origin else (name, "")


def _files(folder: Path) -> list[tuple[str, Path]]:
    named = ((path.relative_to(folder).as_posix(), path) for path in folder.rglob("*.*"))
    return sorted((name, path) for name, path in named if not _NO_DATA.search(name) and path.is_file())


def _module(file: str) -> str:
    return f"sweeper/{file}".removesuffix(".py").removesuffix("/__init__").replace("/", ".")
