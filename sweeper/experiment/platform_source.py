"""A platform in the form in which it travels to workers."""

import hashlib
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from simcore.network import Platform, parse_platform_xml
from simcore.network.cabling import Cabling
from simcore.network.load import described
from simcore.network.settings import FIT, PROTOCOL, flatten, parse_settings
from sweeper.inputs.errors import blamed
from sweeper.inputs.fit_record import FitRecord

_SPEEDS = ("bandwidth", "latency", "rate")
_MOST_LINKS_KEPT = 4_000_000


@dataclass(frozen=True)
class PlatformSource:
    """A description, or a file's network with changes to it. Equal values, however typed, give one digest."""

    name: str  # Stands for it in messages.
    settings: Mapping[str, Any] = field(compare=False)
    xml: bytes | None = field(default=None, compare=False, repr=False)
    cabling: Cabling | None = field(default=None, compare=False, repr=False)
    digest: str = field(init=False)
    wiring: str = field(init=False, compare=False)  # The same digest, but blind to speeds and to the protocol.
    fit: FitRecord | None = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        with blamed(self.name):
            values = sorted(parse_settings(flatten(self.settings)).items())
            with blamed(FIT):
                fit = None if self.settings.get(FIT) is None else FitRecord.parse(self.settings[FIT])
        object.__setattr__(self, "fit", fit)
        wiring = [pair for pair in values if not (PROTOCOL in pair[0] or pair[0].endswith(_SPEEDS))]
        network = self.cabling.digest.encode() if self.cabling else self.xml or b""
        for name, pairs in (("digest", values), ("wiring", wiring)):
            object.__setattr__(self, name, hashlib.sha256(repr(pairs).encode() + network).hexdigest())

    def changed(self, settings: Mapping[str, Any]) -> "PlatformSource":
        return replace(self, settings=flatten(self.settings) | flatten(settings)) if settings else self

    def load(self) -> Platform:
        return _loaded.get(self)


class _Loaded:
    """The latest platforms: many small ones, or one huge one."""

    def __init__(self) -> None:
        self._platforms: dict[PlatformSource, Platform] = {}
        self._links = 0
        self._lock = threading.Lock()  # A Dask worker may have several threads.

    def get(self, source: PlatformSource) -> Platform:
        with self._lock:
            if (platform := self._platforms.pop(source, None)) is None:
                platform = _load(source)
                self._links += len(platform.links)
            while self._platforms and self._links > _MOST_LINKS_KEPT:
                self._links -= len(self._platforms.pop(next(iter(self._platforms))).links)
            self._platforms[source] = platform
        return platform


_loaded = _Loaded()


def _load(source: PlatformSource) -> Platform:
    if source.xml is None:
        return described(source.settings, source.name, source.cabling)
    changes = {key: value for key, value in source.settings.items() if key != "version"}
    return parse_platform_xml(source.xml, source.name, changes)
