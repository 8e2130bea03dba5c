"""Slurm's `topology.conf` and `topology.yaml`, for trees and for blocks."""

import re
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from simcore.errors import InputError, unknown
from simcore.network.cabling import MAX_CABLES, Cabling
from sweeper.inputs import values
from sweeper.inputs.errors import blamed
from sweeper.inputs.node_list import expand
from sweeper.inputs.topologies.graph import Cable, cabling_of
from sweeper.inputs.wording import some

_PAIR = re.compile(r'\s*(\w+)\s*=(?:\s*+(?!\w+\s*=)("[^"]*"|(?:[^\s,]++|,\s*+(?!\w+\s*=)|,)++))?')
_KEYS = ("SwitchName", "BlockName", "Nodes", "Switches", "LinkSpeed", "Level", "BlockSizes", "BlockIndex", "BlockSize")
_ABOVE_BLOCKS = "all blocks"


class _Switch(NamedTuple):
    where: str
    name: str
    nodes: str
    children: str = ""
    is_block: bool = False


def read_conf(text: str) -> Cabling:
    """Also what `scontrol show topology` prints."""
    switches, warnings = [], []
    for number, line in _lines(text):
        with blamed(where := f"line {number}"):
            keys = _keys(line)
            if "linkspeed" in keys and "level" not in keys:
                warnings = ["LinkSpeed has no unit, so it is not used; every cable has `bandwidth`"]
            if "blockname" in keys:
                switches.append(_Switch(where, keys["blockname"], keys.get("nodes", ""), is_block=True))
            elif "switchname" in keys:
                # For a switch above others, scontrol repeats all the nodes below it.
                nodes = "" if keys.get("level", "0") != "0" else keys.get("nodes", "")
                switches.append(_Switch(where, keys["switchname"], nodes, keys.get("switches", "")))
            elif keys.keys() != {"blocksizes"}:
                raise InputError("it lacks SwitchName or BlockName; to continue the line before, end that with \\")
    return _cabling(switches, warnings)


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Without comments, and joined where one ends in a backslash."""
    parts: list[str] = []
    for number, line in enumerate([*text.splitlines(), ""], 1):
        line = line.partition("#")[0].rstrip()
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if whole := "".join(parts).strip():
                yield number + 1 - len(parts), whole
            parts = []


def _keys(line: str) -> dict[str, str]:
    keys, at = {}, 0
    while at < len(line):
        if not (pair := _PAIR.match(line, at)):
            fix = "paste that file here" if line.lower().startswith("include") else "write Key=value, or # before it"
            raise InputError(f"cannot read {line[at:].strip()!r:.80}; {fix}")
        if (key := pair[1].lower()) not in map(str.lower, _KEYS):
            raise unknown("key", pair[1], _KEYS)
        if key in keys:
            raise InputError(f"{pair[1]} is set twice; keep one")
        keys[key], at = (pair[2] or "").strip('"').replace("(null)", ""), pair.end()
    return keys


def read_yaml(document: list[Any]) -> Cabling:
    """The cluster's default topology, or else the first that has a network."""
    topologies = list(map(_lowered, document))
    if not (usable := [keys for keys in topologies if keys.get("tree") or keys.get("block")]):
        raise InputError(
            "it has no `tree` and no `block`, and so no network; for one switch write `topology: crossbar`"
        )
    chosen = next((keys for keys in usable if keys.get("cluster_default")), usable[0])
    name, warnings = chosen.get("topology"), []
    if others := [str(keys.get("topology")) for keys in usable if keys is not chosen]:
        warnings.append(f"took the topology {name}; for {some(others)}, move `cluster_default: true` there")
    kind, plural, single = ("tree", "switches", "switch") if chosen.get("tree") else ("block", "blocks", "block")
    switches = []
    for number, entry in enumerate(values.listed(_lowered(chosen[kind]).get(plural)), 1):
        with blamed(where := f"{single} {number} of {name}"):
            keys = values.mapping(_lowered(entry), (single, "nodes", "children"))
            nodes, children = (_joined(keys.get(key)) for key in ("nodes", "children"))
            with blamed(single):
                switches.append(_Switch(where, values.text(keys.get(single)), nodes, children, kind == "block"))
    return _cabling(switches, warnings)


def _lowered(value: Any) -> Mapping[str, Any]:
    return {key.lower(): item for key, item in values.mapping(value).items()}


def _joined(value: Any) -> str:
    return ",".join(values.text(item) for item in (value if isinstance(value, list) else [value]) if item is not None)


def _cabling(switches: list[_Switch], warnings: list[str]) -> Cabling:
    titles: dict[str, str] = {}
    for switch in switches:
        if len(switch.name.split()) != 1 or switch.name in titles:
            raise InputError(
                f"{switch.where}: {switch.name!r:.80} is taken or is not one word; give each switch a name"
            )
        titles[switch.name] = switch.name
    to_hosts, between, order = [], [], TopologicalSorter[str]()
    for switch in switches:
        with blamed(switch.where):
            to_hosts += [Cable(host, switch.name) for host in expand(switch.nodes)]
            for child in expand(switch.children):
                if child not in titles:
                    raise InputError(f"no switch is called {child!r:.80}; define it, or take it off this list")
                between.append(Cable(child, switch.name))
                order.add(switch.name, child)
            if len(to_hosts) + len(between) > MAX_CABLES:
                raise InputError(f"there are over {MAX_CABLES:,} cables, which is the limit")
    try:
        order.prepare()
    except CycleError as error:
        raise InputError(f"the switches {some(error.args[1][1:])} lie below each other; break that circle") from None
    # Blocks are for planning, and say nothing of what joins them.
    if len(blocks := [switch.name for switch in switches if switch.is_block]) > 1:
        titles[_ABOVE_BLOCKS] = _ABOVE_BLOCKS
        between += [Cable(block, _ABOVE_BLOCKS) for block in blocks]
    return cabling_of(to_hosts, between, titles, False, warnings)
