"""Reading one entry of `algorithms`, and the file that it names."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simcore.algorithms import registry
from simcore.errors import InputError
from simcore.labels import Label
from sweeper.experiment.algorithms.entries import Entry
from sweeper.experiment.algorithms.table import TableOrigin
from sweeper.experiment.algorithms.user_function import UserFunction
from sweeper.experiment.files import Files
from sweeper.inputs import values
from sweeper.libraries.table_file import parse_table

_FUNCTION_FORM = "{file: mine.py, function: my_ring, collective: allreduce}"
_TABLE_FILE = re.compile(r"/|\.(json|ya?ml|txt|conf|cfg|rules)$", re.IGNORECASE)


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
    keys = {key: values.text(value) for key, value in values.mapping(entry, ("table", "name")).items()}
    name = re.sub(r"[\s(),]+", "_", keys.get("name") or Path(keys["table"]).stem)
    return TableOrigin(f"table.{name}", parse_table(files.read(keys["table"]), keys["table"]))


def _user_function(entry: Any, files: Files, collective: str | None) -> UserFunction:
    keys = {key: values.text(value) for key, value in values.mapping(entry, ("file", "function", "collective")).items()}
    if not {"file", "function"} <= keys.keys():
        raise InputError(f"{entry!r} lacks a key; write {_FUNCTION_FORM}")
    function, file = keys["function"], keys["file"]
    if not (named := keys.get("collective", collective)):
        raise InputError(f"say which collective {function} is, as in {{function: {function}, collective: allreduce}}")
    return UserFunction.read(function, values.collective(named), file, files)
