"""The output of `ibnetdiscover`."""

import math
import re
from collections import Counter
from collections.abc import Mapping

import numpy as np

from simcore.errors import InputError
from simcore.network.cabling import Cabling
from sweeper.inputs.topologies.graph import Cable, cabling_of
from sweeper.inputs.wording import count, some

# What a lane carries after its encoding, in Gb/s.
_LANES = {"SDR": 2, "DDR": 4, "QDR": 8, "FDR10": 10, "FDR": 150 / 11, "EDR": 25, "HDR": 50, "NDR": 100, "XDR": 200}
_DEVICE = re.compile(r'\s*(?:Switch|Ca|Hca|Rt)\s+\d+\s+"([SHR]-\w+)"(?:[^"]*"(.*)")?', re.IGNORECASE)
_PORT = re.compile(r'\s*\[(\d{1,3})\][^"]*"([SHR]-\w+)"\[(\d{1,3})\](?:[^"]*"(.*)")?(.*)')
_RATE = re.compile(r"\b(1|2|4|8|12)x(\w+)")
_BY_VENDOR = re.compile(
    r"^MT\d{4,5}\b|^localhost\b|^$|(?<![\w.-])(?:mellanox|nvidia|qlogic|voltaire|intel) |technologies", re.IGNORECASE
)
_NO_HOST = "aggregation node"  # SHARP's engine in a switch.

End = tuple[str, int]  # A device and its port.


def read_ibnetdiscover(text: str) -> Cabling:
    descriptions, cables = _records(text)
    titles = {device: _switch_title(device, text) for device, text in descriptions.items() if device[0] == "S"}
    repeats = Counter(titles.values())
    titles = {device: title if repeats[title] == 1 else device for device, title in titles.items()}
    cards = {device: text for device, text in descriptions.items() if device[0] == "H" and _NO_HOST not in text.lower()}
    hosts, warnings = _host_names(cards), []
    if unnamed := [device for device, host in hosts.items() if device == host]:
        said = f"{count(len(unnamed), 'card')} without a host's name of its own; each is a host, named by its GUID"
        warnings.append(f"{said}: {some(sorted(unnamed), 2)}")

    def position(ends: tuple[End, End]) -> tuple[object, ...]:
        (device, port), _ = ends
        return hosts[device] == device, _natural(hosts[device]), hosts[device], _natural(cards[device]), port

    # The ends are sorted, so a host's comes before a switch's.
    on_switches = sorted((ends for ends in cables if ends[0][0] in hosts and ends[1][0] in titles), key=position)
    to_hosts = [Cable(hosts[near[0]], far[0], cables[near, far]) for near, far in on_switches]
    between = [
        Cable(near[0], far[0], rate)
        for (near, far), rate in sorted(cables.items())
        if near[0] in titles and near[0] != far[0]
    ]
    return cabling_of(to_hosts, between, dict(sorted(titles.items())), True, warnings)


def _records(text: str) -> tuple[dict[str, str], dict[tuple[End, End], float]]:
    """Each device's description, and each cable's rate. The file lists a cable from both of its ends."""
    descriptions: dict[str, str] = {}
    cables: dict[tuple[End, End], float] = {}
    peers: dict[End, End] = {}
    device, described = None, set()
    for number, line in enumerate(text.splitlines(), 1):
        if found := _DEVICE.match(line):
            described.add(device := found[1])
            descriptions[device] = (found[2] or "").strip()
        elif re.match(r"\s*\[\d", line):
            if not (device and (found := _PORT.match(line))):
                raise InputError(f"line {number}: {line.strip()!r:.80} is no port of a device; save the output again")
            near, far = sorted([(device, int(found[1])), (found[2], int(found[3]))])
            if (peers.setdefault(near, far), peers.setdefault(far, near)) != (far, near):
                raise InputError(f"line {number}: a port has two cables; keep the output of one run")
            descriptions.setdefault(found[2], (found[4] or "").strip())
            rate = _RATE.search(found[5])
            known = int(rate[1]) * _LANES.get(rate[2].upper(), math.nan) * 1e9 / 8 if rate else math.nan
            cables[near, far] = float(np.fmin(known, cables.get((near, far), math.nan)))
    if missing := sorted(device for device in descriptions.keys() - described if device[0] == "S"):
        raise InputError(f"a cable leads to the switch {missing[0]}, which is not listed; the output is cut short")
    return descriptions, cables


def _host_names(cards: Mapping[str, str]) -> dict[str, str]:
    """A host's cards are described as its name and theirs, unless nobody has set that."""
    repeats = Counter(cards.values())
    return {
        device: device if repeats[text] > 1 or _BY_VENDOR.search(text) else text.split()[0]
        for device, text in cards.items()
    }


def _switch_title(device: str, description: str) -> str:
    managed = re.match(r"MF\d+;([^:]+):.*?(?:/([LS]\d+))?(?:/U\d+)?$", description)
    return "-".join(filter(None, managed.groups())) if managed else description or device


def _natural(name: str) -> list[object]:
    """So that cn2 comes before cn10."""
    return [(len(part), part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name.lower()))]
