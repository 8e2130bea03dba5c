"""Reading presets, platform files and platforms that are given by their keys."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simcore.errors import InputError
from simcore.network import Platform
from simcore.network.cabling import Cabling
from simcore.network.settings import SHAPE_KEYS, flatten
from sweeper.experiment.files import Document, Files, group_file
from sweeper.experiment.platform_source import PlatformSource
from sweeper.inputs import values
from sweeper.inputs.errors import blamed
from sweeper.inputs.topologies.files import SUFFIXES, read_topology
from sweeper.inputs.yaml_file import parse_mapping, plain

log = logging.getLogger(__name__)

_NETWORK_KEYS = SHAPE_KEYS | {"bandwidth", "latency"}


def resolve_platform(spec: str | Path | Mapping[str, Any]) -> Platform:
    """Loads a platform.

    Args:
        spec: A preset's name, the path of a YAML or SimGrid XML file, or a mapping of the keys that a YAML file has.

    Example:
        >>> len(sweeper.resolve_platform({"defaults": ["fat-tree"], "nodes": 64}).hosts)
        64
    """
    platform = given_platform(spec).load()
    for warning in platform.warnings:
        log.warning("%s", warning)
    return platform


def platform_name(spec: Any) -> str:
    return values.text(spec.get("name", "custom") if isinstance(spec, Mapping) else spec)


def given_platform(spec: str | Path | Mapping[str, Any]) -> PlatformSource:
    """Of an argument, which unlike a config's value may be a Path or hold arrays."""
    return read_platform(plain(spec) if isinstance(spec, Mapping) else str(spec))


def read_platform(spec: str | Mapping[str, Any], files: Files | None = None) -> PlatformSource:
    reader, name = _Reader(files or Files()), platform_name(spec)
    if isinstance(spec, Mapping):
        reader.inline = {key: value for key, value in spec.items() if key != "name"}
        top = Document(name, Path(), reader.inline)
    else:
        top = reader.read(name)
    documents = [top]
    if top.keys.get("defaults"):
        from sweeper.experiment.defaults import Repository  # Hydra takes 0.13 s to import, and a preset needs none.

        documents = [document for document, _ in Repository(reader.extended).resolve(top)]
    # A whole key replaces the one before it. Merging would mix two tables of factors into a third.
    description: dict[str, Any] = {}
    for document in documents:
        if document.name in reader.cablings:  # It replaces the network of a preset before it, and leaves the nodes.
            description = {key: value for key, value in description.items() if key not in _NETWORK_KEYS}
        with blamed(document.name):
            description |= flatten(document.keys)
    description.pop("defaults", None)
    if len(networks := [*reader.xml, *reader.cablings]) > 1:
        kind = "files with a network" if reader.cablings else "SimGrid files"
        raise InputError(f"{top.name}: defaults names two {kind}, {networks[0]} and {networks[1]}; keep one")
    xml, cabling = next(iter(reader.xml.values()), None), next(iter(reader.cablings.values()), None)
    return PlatformSource(top.name, description, xml, cabling)


def is_preset(spec: str) -> bool:
    return "/" not in spec and not spec.lower().endswith((".xml", ".yaml", ".yml", *SUFFIXES))


class _Reader:
    """Reads the files of one platform, under the names by which a result stores them."""

    def __init__(self, files: Files) -> None:
        self.xml: dict[str, bytes] = {}
        self.cablings: dict[str, Cabling] = {}
        self.inline: dict[str, Any] | None = None  # Keys without a file. `files` knows where their paths start.
        self._files = files
        self._search = files.search

    def read(self, name: str, path: Path | None = None) -> Document:
        def find(name: str) -> Path:
            return group_file("platform", name, self._search) if is_preset(name) else path or self._files.find(name)

        content = self._files.read(name, find)
        folder = self._files.paths.get(name, Path()).parent
        if name.lower().endswith(".xml"):
            self.xml[name] = content
            return Document(name, folder, {})
        if cabling := read_topology(content, name):
            self.cablings[name] = cabling
            return Document(name, folder, {})
        keys = parse_mapping(content, name)
        if "collectives" in keys or "platforms" in keys:
            raise InputError(f"{name} is an experiment, not a platform; name a file that has `topology` or `defaults`")
        if folder.name == "platform" and not is_preset(name):  # It may extend the other members of its group.
            self._search = [folder.parent]
        return Document(name, folder, keys)

    def extended(self, name: str, parent: Document) -> Document:
        with blamed(parent.name):
            if is_preset(name) or parent.values is self.inline:
                return self.read(name)
            stored = Path("platform" if is_preset(parent.name) else Path(parent.name).parent, name)
            return self.read(str(stored), parent.folder / name)
