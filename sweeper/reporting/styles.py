"""How algorithms, gains and coordinates look and read, the same in the report and in figures."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from simcore import units
from simcore.arrays import Floats, Ints
from simcore.labels import TABLE, Label
from sweeper.inputs.wording import spaced, value_text
from sweeper.libraries.registry import LIBRARIES
from sweeper.reporting.panels import CELL_DIMS, REPLAY_DIMS
from sweeper.results.slices import valid_seconds, with_dims
from sweeper.results.winners import is_fastest

# Six of Okabe and Ito's colours, then some of Paul Tol's that stay apart from them in each kind of colour blindness.
PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"),
    *("#EEDD88", "#661100", "#222255", "#FFAABB", "#99DDFF", "#999933"),
)
GREYS = ("#55595F", "#000000", "#7C7C7C")  # For the libraries' defaults.
MARKERS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x")
DASHES = ("solid", "dot", "dashdot")
# Where each class of gain starts, and its colour. They differ in lightness, which everyone sees.
GAINS = {
    0: "#F1F1F4",
    1.03: "#E0DCF0",
    1.1: "#C7C0E4",
    1.25: "#AA9FD5",
    1.5: "#8978C1",
    2: "#6B54AC",
    3: "#4E3390",
    5: "#31176A",
}
TIMES = "\N{MULTIPLICATION SIGN}"


class Style(NamedTuple):
    """Colours run out before algorithms do, so a code, a marker and a dash tell them apart as well."""

    colour: str
    marker: str
    dash: str
    code: str


def styles_of(groups: Iterable[xr.Dataset]) -> dict[str, Style]:
    """For each algorithm and selector. The most frequent winners choose first, and avoid the colours beside them."""
    together: defaultdict[Label, Counter[Label]] = defaultdict(Counter)
    for timings in groups:
        labels, weights = _co_occurrence(timings)
        for label, row in zip(labels, weights.tolist(), strict=True):
            together[label].update(dict(zip(labels, row, strict=True)))
    order = sorted(together, key=lambda label: (-together[label][label], label))
    codes: dict[Label, str] = {}
    # The first library, which the report opens with, gets the codes without a number.
    for label in sorted(order, key=lambda label: (*LIBRARIES, label.family).index(label.family)):
        codes[label] = _code(label, {codes[other] for other in together[label] if other in codes})
    greys = dict(zip((label for label in codes if label.is_default), GREYS, strict=False))
    styles: dict[str, Style] = {}
    for label in order:
        others = {other: styles[other].colour for other in together[label] if other in styles}
        clashes: Counter[str] = Counter()
        for other, colour in others.items():
            clashes[colour] += together[label][other]
        colour = greys.get(label) or min(PALETTE, key=clashes.__getitem__)
        repeat = list(others.values()).count(colour)
        marker = MARKERS[((*PALETTE, *GREYS).index(colour) + repeat) % len(MARKERS)]
        styles[label] = Style(colour, marker, "dash" if label in greys else DASHES[repeat % len(DASHES)], codes[label])
    return styles


def line_style(at: int) -> Style:
    """For the values of any other dimension, in their order."""
    return Style(PALETTE[at % len(PALETTE)], MARKERS[at % len(MARKERS)], DASHES[at // len(PALETTE) % len(DASHES)], "")


def _co_occurrence(timings: xr.Dataset) -> tuple[list[Label], Ints]:
    """The labels, and for each pair how much they are seen together: above all, as winners in one map."""
    dim, *inner = REPLAY_DIMS if "selector" in timings.coords else CELL_DIMS
    seconds = valid_seconds(with_dims(timings, (dim, *inner))).transpose(dim, ..., *inner)
    labels = [*map(Label, seconds[dim].to_numpy().tolist())]
    maps = seconds.to_numpy().reshape(len(labels), -1, math.prod(seconds.sizes[name] for name in inner))
    families = np.array([label.family for label in labels])
    named = (families != TABLE) & ~np.array([label.is_default for label in labels])
    weights = np.ones((len(labels), len(labels)), np.int64)
    for compared, weight in [(named, 1), *((named & (families == name), 10) for name in set(families))]:
        if compared.any():
            seen = _prominence(maps[compared])
            weights[np.ix_(compared, compared)] += weight * seen @ seen.T
    return labels, weights


def _prominence(seconds: Floats) -> Ints:
    """[label, map], from [label, map, cell]. A shared win counts for little, as it may be another's fallback."""
    fastest = is_fastest(seconds)
    frequency = fastest * fastest.sum(axis=2, keepdims=True)
    leads = fastest & (frequency == frequency.max(axis=0))
    prominence: Ints = 1 + 5 * fastest.any(axis=2) + 25 * leads.any(axis=2)
    return prominence


def _code(label: Label, taken: set[str]) -> str:
    """RD for openmpi.recursive_doubling, Ri for openmpi.ring."""
    words = re.findall(r"[A-Za-z0-9]+", label.stem) or ["x"]
    stem = words[0][:2].capitalize() if len(words) == 1 else "".join(word[0] for word in words[:3]).upper()
    numbered = (f"{stem}{number}" for number in range(2, len(taken) + 3))
    return next(code for code in (stem, *numbered) if code not in taken)


def ink_on(colour: str) -> str:
    """Black or white, whichever is easier to read."""
    red, green, blue = (part / 255 for part in bytes.fromhex(colour[1:]))
    return "#000000" if 0.2126 * red**2.2 + 0.7152 * green**2.2 + 0.0722 * blue**2.2 > 0.2 else "#FFFFFF"


def time_text(seconds: float) -> str:
    return spaced(units.format_time(seconds)).replace(" us", " \N{MICRO SIGN}s")


def bandwidth_text(bytes_per_second: float) -> str:
    return spaced(units.format_bandwidth(bytes_per_second))


def place_text(place: Mapping[str, Any]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {value_text(name, value)}" for name, value in place.items())


def gain_classes() -> list[str]:
    _, first, *others = GAINS
    return [f"< {first:g}{TIMES}", *(f"\N{GREATER-THAN OR EQUAL TO} {start:g}{TIMES}" for start in (first, *others))]
