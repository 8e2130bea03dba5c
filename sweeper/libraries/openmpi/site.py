"""Where the site's settings get in the way of the files, or the flags in the way of those."""

import re
from collections.abc import Collection, Iterator, Mapping

from sweeper.libraries.checks import Rival
from sweeper.libraries.openmpi.settings import OFF, SWITCHES, loaded_file

# These wrap the others, or take only communicators of one rank or of two groups.
_HARMLESS = {"han", "tuned", "accelerator", "cuda", "ftagree", "inter", "monitoring", "self", "sync"}
# Any other component may take every collective.
_TAKES = {"adapt": {"bcast", "reduce"}, "sm": {"allreduce", "barrier", "bcast", "reduce"}, "libnbc": set()}
_FORCED = re.compile(r"coll_(?:tuned|han_use)_(\w+)_algorithm")
# They drive network cards and switches, which faked nodes must not reach.
OFFLOADED = ("hcoll", "ucc")


def rivals(settings: Mapping[str, str], ruled: Collection[str]) -> Iterator[Rival]:
    """The components that get a ruled collective before `tuned` does."""
    priorities = {
        found[1]: int(value)
        for name, value in settings.items()
        if (found := re.fullmatch(r"coll_([a-z0-9]+)_priority", name)) and value.isdecimal()
    }
    for name, priority in priorities.items():
        enabled = settings.get(f"coll_{name}_enable", "1") not in OFF and _is_selected(name, settings.get("coll", ""))
        takes = name not in _HARMLESS and any(collective in _TAKES.get(name, ruled) for collective in ruled)
        if enabled and takes and priority > priorities.get("tuned", 0):
            yield Rival(name, {f"OMPI_MCA_coll_{name}_priority": "0"}, f"--mca coll_{name}_priority 0")


def _is_selected(component: str, selection: str) -> bool:
    return not selection or (component in selection.lstrip("^").split(",")) != selection.startswith("^")


def clashes(
    settings: Mapping[str, str], flags: Mapping[str, str], ruled: Collection[str], kept: Collection[str]
) -> Iterator[str]:
    """A sentence for each of the site's settings that the flags displace or bring to life, or that beats the files."""
    for component in SWITCHES:
        name, loaded = f"coll_{component}_dynamic_rules_filename", loaded_file(settings, component)
        if name in flags and loaded and ascii(loaded) not in kept:
            yield f"a plain run here loads {loaded}, and the flags displace it; export here again, or unset {name}"
    wakes = SWITCHES["tuned"] in flags and settings.get(SWITCHES["tuned"], "") in OFF
    for name, value in settings.items():
        if not (forced := _FORCED.fullmatch(name)) or value in OFF:
            continue
        if forced[1] in ruled:
            yield f"{name} is set to {value} here, and competes with the rules for {forced[1]}; unset it"
        elif wakes and name.startswith("coll_tuned"):
            yield f"{name} is set to {value} here, which a plain run ignores and the flags bring to life; unset it"
