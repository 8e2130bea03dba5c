"""What the environment does to MPICH's collectives before any file is loaded."""

import os
import re
from collections.abc import Collection, Iterator

from sweeper.libraries.checks import Rival

# MPICH takes a setting under any of these names.
_SETTING = re.compile(r"(?:MPIR_CVAR|MPIR_PARAM|MPICH)_(\w+)")
_FORCED = re.compile(r"(\w+?)_(?:INTRA_ALGORITHM|COMPOSITION)")
_OFF = ("", "0", "auto", "false", "no", "off")
# Both are off unless they are asked for.
_RIVALS = {"ENABLE_HCOLL": "hcoll", "CH4_UCX_ENABLE_UCC": "UCC", "CH4_UCC_ENABLE": "UCC"}


def _settings() -> Iterator[tuple[str, str, str]]:
    """Each one's stem, variable and value."""
    for name, value in os.environ.items():
        if (found := _SETTING.fullmatch(name)) and value.lower() not in _OFF:
            yield found[1], name, value


def rivals() -> list[Rival]:
    return [Rival(_RIVALS[stem], {name: "0"}, f"{name}=0") for stem, name, _ in _settings() if stem in _RIVALS]


def value_of(variable: str) -> str | None:
    return next((value for stem, _, value in _settings() if variable == f"MPIR_CVAR_{stem}"), None)


def clashes(ruled: Collection[str]) -> Iterator[str]:
    """A sentence for each setting that beats the files."""
    for stem, name, value in _settings():
        if (forced := _FORCED.fullmatch(stem)) and forced[1].lower() in ruled:
            yield f"{name} is set to {value} here, and beats the rules for {forced[1].lower()}; unset it"
