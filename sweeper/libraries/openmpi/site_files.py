"""The rules files that a plain run loads at this site. A component loads one file, so ours must hold their rules."""

import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from simcore.errors import InputError
from sweeper.inputs.files import read_file
from sweeper.inputs.json_file import decode, parse_json
from sweeper.libraries.openmpi import han_reader, reader, writer
from sweeper.libraries.openmpi.settings import loaded_file, read_settings
from sweeper.libraries.table import Table

T = TypeVar("T")


class SiteFiles(NamedTuple):
    tuned: Table | None
    han: writer.HanLevels | None
    kept: list[str]  # Their paths.
    remarks: list[str]


def site_files() -> SiteFiles:
    kept: list[str] = []
    remarks: list[str] = []
    settings = _settings(tuple(item for item in os.environ.items() if item[0].startswith(("OMPI_", "PATH", "HOME"))))

    def read(component: str, parse: Callable[[str, str], T]) -> T | None:
        # Open MPI passes over a missing file. An earlier export is what this one replaces.
        if not (name := loaded_file(settings, component)) or not os.path.isfile(name):  # noqa: PTH113
            return None
        try:
            if _is_an_export(name):
                return None
            found = parse(_text(name), name)
        except InputError as error:
            remarks.append(f"A plain run here loads {name}, whose rules are not kept, as {error}.")
            return None
        kept.append(name)
        remarks.append(f"A plain run here loads {name}. Its rules are kept for the calls that have none in the table.")
        return found

    return SiteFiles(read("tuned", _tuned_table), read("han", han_reader.levels), kept, remarks)


@lru_cache(maxsize=1)
def _settings(environment: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """`ompi_info` takes a third of a second, so it runs again only in another environment."""
    return read_settings()


def _text(name: str) -> str:
    return decode(read_file(Path(name)))


def _is_an_export(name: str) -> bool:
    main = name.removesuffix(writer.HAN_SUFFIX)
    return Path(main).is_file() and "Written by collsweep" in _text(main)


def _tuned_table(text: str, name: str) -> Table:
    table = reader.classic_table(text) if reader.is_classic(text) else reader.json_table(parse_json(text), name)
    if any(rule.layout != "any" for rules in table.rules.values() for rule in rules):
        raise InputError("some are for one layout only, which cannot be converted")
    return table
