"""Reads the JSON rules files of Open MPI 6 as it does, but names the mistakes that it would pass over."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from simcore.errors import suggestion, unknown
from sweeper.inputs import values
from sweeper.inputs.errors import blamed, check_version
from sweeper.libraries.openmpi.algorithms import ALGORITHMS, COLLECTIVES, json_names, names
from sweeper.libraries.openmpi.reader import Line, as_table, job_wide, label_of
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
        log.warning("%s: Open MPI ignores the key %.40r, and so does collsweep; %s", name, key, suggestion(key, known))
    return as_table(rules)


def _block(
    collective: str, given: Any, settings: Mapping[str, int], ignored: dict[str, tuple[str, ...]]
) -> Iterator[Rule]:
    """Adds each key that Open MPI does not read to `ignored`, with those that it reads there."""
    block = values.mapping(given)
    ignored |= {key: _BLOCK_KEYS for key in block if key not in _BLOCK_KEYS}
    ranks = _span(block, "comm_size")
    layout = values.choice(block.get("comm_rank_distribution", "any"), "comm_rank_distribution", _LAYOUTS)
    spelt = json_names(collective)
    numbers = {
        name: at
        for at, json_name in enumerate(spelt)
        for name in (json_name.removesuffix("-k-fanout"), json_name, str(at))
    }
    sizes = None
    for rule in map(values.mapping, values.listed(block.get("rules"))):
        ignored |= {key: _RULE_KEYS for key in rule if key not in _RULE_KEYS}
        if (name := values.text(rule.get("alg", 0)).lower()) not in numbers:
            raise unknown("algorithm", name, spelt)
        line = Line(0, numbers[name], *(values.whole(rule.get(key, 0), 0) for key in _PARAMETER_KEYS))
        yield Rule(label_of(collective, line, settings), ranks, sizes := _span(rule, "msg_size"), layout)
    # Only the first block that matches is looked at.
    if sizes != Span():
        yield Rule(names(collective)[0], ranks, Span(), layout)


def _span(keys: Mapping[str, Any], stem: str) -> Span:
    last = keys.get(f"{stem}_max", "inf")
    last = ENDLESS if str(last).lower() in ("inf", "-1") else min(values.whole(last, 0), ENDLESS)
    return Span(values.whole(keys.get(f"{stem}_min", 0), 0), last)
