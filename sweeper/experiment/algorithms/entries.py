"""From the entries of `algorithms` and `parameters` to the candidates for one collective."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from simcore.algorithms import registry
from simcore.errors import InputError, suggestion
from simcore.labels import Label
from sweeper.experiment.algorithms.candidate import Candidate, Catalogued, Origin, TableOrigin
from sweeper.experiment.algorithms.user_function import UserFunction
from sweeper.experiment.files import Files
from sweeper.inputs import values
from sweeper.libraries.table_file import layer_file, parse_table, with_layer

MAX_VARIANTS = 10_000
_FUNCTION_FORM = "{file: mine.py, function: my_ring, collective: allreduce}"
_TABLE_FILE = re.compile(r"/|\.(json|ya?ml|txt|conf|cfg|rules)$", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    """A pattern or label of the catalogue, or one algorithm from a file."""

    pattern: str
    fixed: Mapping[str, int] | None = None  # A label's values, which `parameters` leaves alone.
    origin: Origin | None = None

    def matches(self, collective: str | None = None) -> list[registry.Algorithm]:
        return [algorithm for algorithm in registry.algorithms(collective) if fnmatchcase(algorithm.name, self.pattern)]


def check_known(entry: Entry) -> None:
    """Refuses an entry that no collective at all has."""
    if entry.origin is not None:
        return
    if not (matches := entry.matches()):
        names = [algorithm.name for algorithm in registry.algorithms()]
        families = [f"{family}.*" for family in registry.FAMILIES]
        fix = suggestion(entry.pattern, names + families, "`collsweep list` shows them all")
        raise InputError(f"no algorithm matches {entry.pattern!r}; {fix}")
    if entry.fixed and not any(set(entry.fixed) <= set(algorithm.parameters) for algorithm in matches):
        max(matches, key=lambda algorithm: len(algorithm.parameters)).check_parameters(entry.fixed)


def candidates(entry: Entry, collective: str, parameters: Mapping[str, Sequence[int]]) -> list[Candidate]:
    """The entry's algorithms for this collective, each with every combination of the parameters that it takes."""
    found = []
    origins = [entry.origin] if entry.origin else [Catalogued(match.name) for match in entry.matches(collective)]
    for origin in origins:
        if isinstance(origin, UserFunction) and not origin.trusted and not parameters:  # Its label needs no code.
            found += [Candidate(origin.name, origin, {})] if collective == origin.collective else []
            continue
        if (algorithm := origin.algorithm(collective)) is None:
            continue
        if entry.fixed is not None:
            if set(entry.fixed) <= set(algorithm.parameters):
                found.append(Candidate.of(origin, algorithm, entry.fixed))
            continue
        taken = {name: parameters[name] for name in algorithm.parameters if name in parameters}
        if (count := math.prod(map(len, taken.values()))) > MAX_VARIANTS:
            raise InputError(f"{origin.name} would have {count:,} variants, past the limit of {MAX_VARIANTS:,}")
        for chosen in itertools.product(*taken.values()):
            found.append(Candidate.of(origin, algorithm, dict(zip(taken, chosen, strict=True))))
    return found


def parse_entry(entry: Any, files: Files, collective: str | None = None) -> Entry:
    """`collective` is that of a function whose entry names none."""
    if isinstance(entry, Mapping):
        origin = _table(entry, files) if "table" in entry else _user_function(entry, files, collective)
        return Entry(origin.name, origin=origin)
    text = values.text(entry)
    if re.search(r"\.py(:\w+)?$", text):
        raise InputError(f"{text!r} does not say all that is needed; write {_FUNCTION_FORM}")
    if _TABLE_FILE.search(text) or (text.partition(".")[0] not in registry.FAMILIES and files.has(text)):
        return parse_entry({"table": text}, files)
    if text.count("(") != text.count(")"):
        raise InputError(f"{text!r} is half a label; within brackets, put a label with commas in quotes")
    name, fixed = Label(text).parts()
    return Entry(name, fixed if "(" in text else None)


def _table(entry: Any, files: Files) -> TableOrigin:
    """Labelled `table.<name>`, by default after the file."""
    keys = {key: values.text(value) for key, value in values.mapping(entry, ("table", "han", "name")).items()}
    name = re.sub(r"[\s(),]+", "_", keys.get("name") or Path(keys["table"]).stem)
    table = parse_table(content := files.read(file := keys["table"]), file)
    layer = keys.get("han")
    if not layer and (beside := layer_file(table, content, file)):
        for folder in files.folders.get(file, ()):
            files.typed_in(folder, beside)
        layer = beside if files.has(beside) else None
    return TableOrigin(f"table.{name}", with_layer(table, files.read(layer), layer) if layer else table)


def _user_function(entry: Any, files: Files, collective: str | None) -> UserFunction:
    keys = {key: values.text(value) for key, value in values.mapping(entry, ("file", "function", "collective")).items()}
    if not {"file", "function"} <= keys.keys():
        raise InputError(f"{entry!r} lacks a key; write {_FUNCTION_FORM}")
    function, file = keys["function"], keys["file"]
    if not (named := keys.get("collective", collective)):
        raise InputError(f"say which collective {function} is, as in {{function: {function}, collective: allreduce}}")
    return UserFunction.read(function, values.collective(named), file, files)
