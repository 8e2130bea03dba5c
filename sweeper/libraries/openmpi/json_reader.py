"""Reads the JSON rules files of Open MPI 6 as it does, but names the mistakes that it would pass over."""

import difflib
import logging
from collections.abc import Iterator, Mapping
from typing import Any

from simcore.errors import unknown
from sweeper.inputs import values
from sweeper.inputs.errors import blamed, check_version
from sweeper.libraries.openmpi.catalog import ALGORITHMS, COLLECTIVES
from sweeper.libraries.openmpi.reader import Line, job_wide, label_of
from sweeper.libraries.table import ENDLESS, Rule, Span, Table

log = logging.getLogger(__name__)

_BLOCK_KEYS = ("comm_size_min", "comm_size_max", "comm_rank_distribution", "rules")
_PARAMETER_KEYS = ("faninout", "seg_size", "reqs")
_RULE_KEYS = ("msg_size_min", "msg_size_max", "alg", *_PARAMETER_KEYS)
_LAYOUTS = ("any", "one-per-node", "single-node")
_KEYS_NAMED = 5


def json_table(document: Mapping[str, Any], name: str) -> Table:
    check_version("the rules file", values.whole(document.get("rule_file_version", 3)), 3)
    settings = job_wide(str(document.get("comment")))
    rules: dict[str, list[Rule]] = {}
    ignored: dict[str, tuple[str, ...]] = {}
    for key, blocks in values.mapping(document.get("collectives")).items():
        if (collective := key.lower()) not in COLLECTIVES:
            raise unknown("collective", key, ALGORITHMS)
        for number, block in enumerate(values.listed(blocks) if collective in ALGORITHMS else (), 1):
            with blamed(f"{collective}, block {number}"):
                rules.setdefault(collective, []).extend(_block(collective, block, settings, ignored))
    for key, known in list(ignored.items())[:_KEYS_NAMED]:
        meant = difflib.get_close_matches(key.lower()[:40], known, 1, 0.5) or known
        log.warning("%s: Open MPI ignores the key `%.40s`, and so does collsweep. It reads %s.", name, key, _all(meant))
    return Table({collective: tuple(found) for collective, found in rules.items()}, "openmpi", openmpi_sizes=True)


def _all(keys: list[str] | tuple[str, ...]) -> str:
    return ", ".join(f"`{key}`" for key in keys)


def _block(
    collective: str, given: Any, settings: Mapping[str, int], ignored: dict[str, tuple[str, ...]]
) -> Iterator[Rule]:
    """Adds each key that Open MPI does not read to `ignored`, with those that it reads there."""
    block = values.mapping(given)
    ignored |= {key: _BLOCK_KEYS for key in block if key not in _BLOCK_KEYS}
    ranks = _span(block, "comm_size")
    layout = values.choice(block.get("comm_rank_distribution", "any"), "comm_rank_distribution", _LAYOUTS)
    names = ["ignore", *ALGORITHMS[collective]]
    sizes = None
    for rule in map(values.mapping, values.listed(block.get("rules"))):
        ignored |= {key: _RULE_KEYS for key in rule if key not in _RULE_KEYS}
        name = values.text(rule.get("alg", 0)).lower().replace("bruck-k-fanout", "bruck")
        if name not in names and name not in map(str, range(len(names))):
            raise unknown("algorithm", name, names)
        numbers = (values.whole(rule.get(key, 0), 0) for key in _PARAMETER_KEYS)
        line = Line(0, names.index(name) if name in names else int(name), *numbers)
        yield Rule(label_of(collective, line, settings), ranks, sizes := _span(rule, "msg_size"), layout)
    # Only the first block that matches is looked at.
    if sizes != Span():
        yield Rule("openmpi.default", ranks, Span(), layout)


def _span(keys: Mapping[str, Any], stem: str) -> Span:
    last = keys.get(f"{stem}_max", "inf")
    last = ENDLESS if str(last).lower() in ("inf", "-1") else min(values.whole(last, 0), ENDLESS)
    return Span(values.whole(keys.get(f"{stem}_min", 0), 0), last)
