"""Reading presets and platform files."""

import logging
from pathlib import Path
from typing import Any

from simcore.errors import InputError
from simcore.network import Platform
from simcore.network.settings import flatten
from sweeper.experiment.files import Files, group_file
from sweeper.experiment.platforms.source import PlatformSource
from sweeper.inputs import values
from sweeper.inputs.errors import blamed
from sweeper.inputs.yaml_file import MAX_DEPTH, parse_mapping

log = logging.getLogger(__name__)


def resolve_platform(spec: str | Path) -> Platform:
    """The platform for a preset's name, or for the path of an XML or YAML file."""
    platform = read_platform(str(spec)).load()
    for warning in platform.warnings:
        log.warning("%s", warning)
    return platform


def read_platform(spec: str, files: Files | None = None) -> PlatformSource:
    files = files or Files()
    return PlatformSource(spec, *_description(spec, files, files.folder, None, ()))


def is_preset(spec: str) -> bool:
    return "/" not in spec and not spec.lower().endswith((".xml", ".yaml", ".yml"))


def _description(
    spec: str, files: Files, folder: Path, path: Path | None, children: tuple[str, ...]
) -> tuple[dict[str, Any], bytes | None]:
    """The file's keys over those of its `defaults`, and the SimGrid file that they change, if any.

    Presets are looked for in `folder`, and a file at `path` if that is known. Hydra's merge would mix two tables of
    factors into a third.
    """
    if spec in children or len(children) > MAX_DEPTH:
        raise InputError(f"{spec} extends itself through `defaults`; remove it from that list")
    preset = is_preset(spec)
    content = files.read(spec, lambda _: group_file("platform", spec, folder) if preset else path or files.find(spec))
    if spec.lower().endswith(".xml"):
        return {}, content
    own = parse_mapping(content, spec)
    if "collectives" in own or "platforms" in own:
        raise InputError(f"{spec} is an experiment, not a platform; name a file that has `topology` or `defaults`")
    beside = files.paths.get(spec, Path()).parent
    folder = beside.parent if beside.name == "platform" else folder
    description: dict[str, Any] = {}
    xml = None
    with blamed(spec):
        for parent in map(values.text, values.listed(own.pop("defaults", None))):
            if parent != "_self_":
                name = parent if is_preset(parent) else str(Path("platform" if preset else Path(spec).parent, parent))
                keys, base = _description(name, files, folder, beside / parent, (*children, spec))
                if base and xml:
                    raise InputError("defaults names two SimGrid files; keep one")
                description, xml = description | keys, base or xml
        return description | flatten(own), xml
