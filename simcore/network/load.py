"""Loading a platform from a file or a description, and changing its settings."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simcore.errors import InputError
from simcore.network.cabling import Cabling
from simcore.network.description import build_platform
from simcore.network.files import read_limited
from simcore.network.platform import Platform
from simcore.network.settings import flatten
from simcore.network.simgrid.reader import parse_platform_xml

Source = str | os.PathLike[str] | Mapping[str, Any]


def load_platform(source: Source, name: str | None = None) -> Platform:
    """A cluster's hosts, links and protocol.

    Args:
        source: The path of a SimGrid XML file, or a mapping with the keys of a platform YAML file.
        name: Stands for the source in messages.

    Example:
        >>> simcore.load_platform({"topology": "crossbar", "nodes": 2, "bandwidth": "1GB/s", "latency": "1us"}).hosts
        ['n0', 'n1']
    """
    if isinstance(source, Mapping):
        return described(source, name or "platform")
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"{name or 'a platform'} must be keys and values or an XML file's path, not {source!r:.80}")
    path = Path(source)
    if path.suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"{path}: simcore reads no YAML; pass what yaml.safe_load makes of the file")
    platform = parse_platform_xml(read_limited(path, "platform"), name or str(path))
    for warning in platform.warnings:
        logging.getLogger(__name__).warning(warning)
    return platform


def with_settings(source: Platform | Source, settings: Mapping[str, Any]) -> Platform:
    """A platform with some keys changed, such as {"bandwidth": "200Gbps", "protocol.eager_threshold": "16KiB"}."""
    if isinstance(source, Mapping):
        return described(source, "platform", changes=settings)
    platform = source if isinstance(source, Platform) else load_platform(source)
    if not settings:
        return platform
    if platform.xml is None:
        return described(platform.settings, platform.name, platform.cabling, settings)
    return parse_platform_xml(platform.xml, platform.name, {**platform.settings, **flatten(settings)})


def described(
    keys: Mapping[str, Any], name: str, cabling: Cabling | None = None, changes: Mapping[str, Any] | None = None
) -> Platform:
    try:
        return build_platform(flatten(keys) | flatten(changes or {}), name, cabling)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
