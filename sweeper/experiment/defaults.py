"""Hydra's resolver of `defaults` lists, for experiments and for platforms.

Hydra decides which files count, in which order and under which key. We find and read them, because Hydra reads YAML 1.1
(see `yaml_file`) and cannot read from a result.

The public `hydra.compose` returns only the merged config. Messages, relative paths and consent all need to know which
file gave a value, so this calls the step below it, which also leaves the caller's `GlobalHydra` alone. That step is
internal to Hydra 1.3, to which collsweep is pinned.
"""

import posixpath
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hydra._internal.config_repository import ConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra.core.default_element import ConfigDefault, InputDefault
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from simcore.errors import InputError, unknown
from sweeper.experiment.files import Document
from sweeper.inputs import values
from sweeper.inputs.yaml_file import MAX_DEPTH

MAX_FILES = 1000
# Hydra knows a file that a `defaults` list names by its folder and a number, such as lib/#2.
_NUMBERED = re.compile(r"[^\s']*#(\d+)")


class Repository(ConfigRepository):
    """Gives Hydra the files that it asks for. `find(name, parent)` reads the one that a document names."""

    def __init__(self, find: Callable[[str, Document], Document]) -> None:
        self.sources = []
        self.choices: dict[str, str | None] = {}  # The option that was taken from each group.
        self._find = find
        self._numbered: list[Document] = []
        self._loaded: dict[str, tuple[Document, ConfigResult]] = {}

    def resolve(self, top: Document, overrides: Sequence[Override] = ()) -> list[tuple[Document, str]]:
        """Each document with the key that its values go under. A later one overrides an earlier one."""
        path = str(self.include(top).path)
        try:
            resolved = create_defaults_list(self, path, list(overrides), prepend_hydra=False, skip_missing=False)
        except RecursionError:
            raise InputError(f"{top.name}: an option of a group extends itself; take it off its `defaults`") from None
        except MissingConfigException as error:
            group, _, option = str(error.missing_cfg_file).rpartition("/")
            raise unknown(group or "file", option, self.get_group_options(group)) from None
        except InputError:
            raise
        except (HydraException, OmegaConfBaseException, ValueError) as error:
            message = _NUMBERED.sub(lambda match: self._name(match[0]), " ".join(str(error).split()))
            raise InputError(f"{top.name}: {message}") from None
        self.choices = resolved.overrides.known_choices
        return [(self._loaded[str(entry.config_path)][0], entry.package or "") for entry in resolved.defaults]

    def include(self, document: Document, folder: str = "", package: str | None = None) -> ConfigDefault:
        """An entry for a document. Unless it has a package, its keys go where those of the naming file go."""
        if len(self._numbered) > MAX_FILES:
            raise InputError(f"{document.name}: `defaults` name over {MAX_FILES:,} files, which is the limit")
        self._numbered.append(document)
        path = posixpath.join(folder, f"#{len(self._numbered) - 1}")
        return ConfigDefault(path=path, package=package or (None if document.package else "_here_"))

    def entry(self, item: Any, parent: Document, package: str | None = None) -> InputDefault:
        """One item of a `defaults` list."""
        if item == "_self_":
            return ConfigDefault(path=item)
        if not isinstance(item, str | int | float | Path):
            raise InputError(f"{parent.name}: defaults: {item!r} is not the name of a file")
        if parent.depth > MAX_DEPTH:
            raise InputError(f"{parent.name} extends itself, or over {MAX_DEPTH} files in a row; change its `defaults`")
        document = self._find(str(item), parent)._replace(depth=parent.depth + 1)
        return self.include(document, posixpath.dirname(str(item)), package)

    def entries(self, document: Document) -> list[InputDefault]:
        return [self.entry(item, document) for item in values.listed(document.keys.get("defaults"))]

    def document(self, config_path: str) -> Document | None:
        match = _NUMBERED.fullmatch(posixpath.basename(config_path))
        return self._numbered[int(match[1])] if match and int(match[1]) < len(self._numbered) else None

    def config_exists(self, config_path: str) -> bool:
        return self.load_config(config_path) is not None

    def load_config(self, config_path: str) -> ConfigResult | None:
        if config_path not in self._loaded:
            if (document := self.document(config_path)) is None:
                return None
            document = document._replace(group=posixpath.dirname(config_path))
            header = {"package": document.package}
            result = ConfigResult("collsweep", document.name, OmegaConf.create(), header, self.entries(document))
            self._loaded[config_path] = document, result
        return self._loaded[config_path][1]

    def _name(self, config_path: str) -> str:
        document = self.document(config_path)
        return document.name if document else config_path
