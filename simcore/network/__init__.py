"""Platforms: hosts, links, the routes between them, and the protocol that MPI speaks over them."""

from simcore.network.load import load_platform, with_settings
from simcore.network.platform import Platform
from simcore.network.protocol import Protocol
from simcore.network.simgrid.reader import parse_platform_xml
from simcore.network.summary import describe

__all__ = ["Platform", "Protocol", "describe", "load_platform", "parse_platform_xml", "with_settings"]
