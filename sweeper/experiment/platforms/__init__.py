"""Platforms by the names that users give them: a preset, a SimGrid XML file or a YAML file."""

from sweeper.experiment.platforms.reader import read_platform, resolve_platform
from sweeper.experiment.platforms.source import PlatformSource

__all__ = ["PlatformSource", "read_platform", "resolve_platform"]
