"""Reading a table from any file that holds one, and writing our own form."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from simcore.algorithms.registry import COLLECTIVES
from simcore.errors import InputError
from simcore.labels import Label
from sweeper.inputs import values
from sweeper.inputs.errors import blamed, check_version
from sweeper.inputs.files import read_file
from sweeper.inputs.json_file import decode, parse_json
from sweeper.inputs.yaml_file import parse_mapping
from sweeper.libraries.assumptions import ASSUMPTIONS
from sweeper.libraries.header import stated_assumptions
from sweeper.libraries.openmpi import json_reader, reader
from sweeper.libraries.table import ENDLESS, LIBRARIES, Rule, Span, Table, resolve

FORMAT_VERSION = 1
MAX_RULES = 5_000
# `derived` says where a table came from, and changes no choice.
_KEYS = ("version", "library", "collectives", "swept_ranks", "assumes", "derived")
_RULE_KEYS = ("algorithm", "min_ranks", "max_ranks", "min_size", "max_size")


def read_table(path: str | Path) -> Table:
    """Our JSON or YAML, or a classic or JSON rules file of Open MPI's."""
    return parse_table(read_file(Path(path)), str(path))


def parse_table(content: bytes, name: str) -> Table:
    """`name` stands for the file in messages."""
    with blamed(name):
        table = _parsed(decode(content), name)
        for collective in (collective for collective, rules in table.rules.items() if len(rules) > MAX_RULES):
            raise InputError(f"{collective} is past the limit of {MAX_RULES:,} rules; merge some")
    return table


def _parsed(text: str, name: str) -> Table:
    if name.lower().endswith(".csv"):
        raise InputError("CSV is for reading by people; give what `collsweep select --format json` writes")
    if reader.is_classic(text):
        return replace(reader.classic_table(text, name), assumes=stated_assumptions(text))
    suffix = Path(name).suffix.lower()
    is_json = suffix == ".json" or (text.lstrip().startswith("{") and suffix not in (".yaml", ".yml"))
    document = parse_json(text) if is_json else parse_mapping(text, name)
    if "rule_file_version" in document or "module" in document:
        comment = "\n".join(map(str, lines)) if isinstance(lines := document.get("comment"), list) else ""
        return replace(json_reader.json_table(document, name), assumes=stated_assumptions(comment))
    return _table(document)


def _table(document: Mapping[str, Any]) -> Table:
    if any(str(key).startswith("collective=") for key in document):
        raise InputError("it is a selection tree of MPICH's; give the table that it was exported from")
    document = _lowered(document)
    check_version("the table", values.whole(document.get("version", FORMAT_VERSION)), FORMAT_VERSION)
    if "tables" in document:
        raise InputError("it holds several tables; write one with `collsweep select --platform NAME` or `--robust`")
    if "collectives" not in values.mapping(document, _KEYS):
        raise InputError("there is no key `collectives`; under it, list each collective's rules")
    library = None if document.get("library") is None else values.choice(document["library"], "library", LIBRARIES)
    rules: dict[str, list[Rule]] = {}
    for key, listed in _lowered(document["collectives"]).items():
        collective = values.choice(key.removeprefix("mpi_"), "collective", COLLECTIVES)
        for number, rule in enumerate(values.listed(listed), 1):
            with blamed(f"{collective}, rule {number}"):
                rules.setdefault(collective, []).append(_rule(collective, rule, library))
    with blamed("swept_ranks"):
        swept = tuple(sorted(map(values.whole, values.listed(document.get("swept_ranks")))))
    with blamed("assumes"):
        names = (values.text(name).strip("-").replace("_", "-") for name in values.listed(document.get("assumes")))
        assumes = frozenset(values.choice(name, "assumption", tuple(ASSUMPTIONS)) for name in names)
    made_for = derived.get("for") if isinstance(derived := document.get("derived"), Mapping) else None
    return Table(
        {key: tuple(own) for key, own in rules.items()},
        library or _only_library(rules),
        swept,
        assumes=assumes,
        made_for=made_for if isinstance(made_for, Mapping) else {},
    )


def _lowered(value: Any) -> dict[str, Any]:
    given = values.mapping(value)
    lowered = {key.strip().lower(): item for key, item in given.items()}
    if len(lowered) < len(given):
        raise InputError(f"two of the keys {', '.join(given)} differ only in case; keep one")
    return lowered


def _only_library(rules: Mapping[str, list[Rule]]) -> str:
    named = sorted({Label(rule.algorithm).family for own in rules.values() for rule in own} & set(LIBRARIES))
    if len(named) > 1:
        raise InputError(f"the rules mix {' and '.join(named)}; say whose default applies, as in `library: {named[0]}`")
    return named[0] if named else "simgrid"


def _rule(collective: str, given: Any, library: str | None) -> Rule:
    keys = values.mapping(_lowered({"algorithm": given} if isinstance(given, str) else given), _RULE_KEYS)
    if "algorithm" not in keys:
        raise InputError("it names no algorithm; write it like {max_size: 4KiB, algorithm: openmpi.ring}")
    label = values.text(keys["algorithm"])
    if label.count("(") != label.count(")"):
        raise InputError(f"{label!r} is half a label; within braces, put a label with commas in quotes")
    name, parameters = Label(label).parts()
    algorithm, _ = resolve(collective, f"{library}.{name}" if library and "." not in name else name)
    algorithm.check_parameters(parameters)
    return Rule(algorithm.label(parameters), _span(keys, "ranks"), _span(keys, "size"))


def _span(keys: Mapping[str, Any], noun: str) -> Span:
    ends = []
    for key, unset in ((f"min_{noun}", 0), (f"max_{noun}", ENDLESS)):
        with blamed(key):
            given = keys.get(key)
            ends.append(unset if given is None else values.size(given) if noun == "size" else values.whole(given, 0))
    if ends[0] > ends[1]:
        raise InputError(f"min_{noun} is {ends[0]:,}, above max_{noun} of {ends[1]:,}, so it never fires; swap them")
    return Span(ends[0], min(ends[1], ENDLESS))


def rule_keys(rule: Rule) -> dict[str, Any]:
    """A rule as it is written, without the bounds that it does not have."""
    bounds = zip(_RULE_KEYS[1:], (*rule.ranks, *rule.sizes), (0, ENDLESS) * 2, strict=True)
    return {key: bound for key, bound, unset in bounds if bound != unset} | {"algorithm": rule.algorithm}


def as_document(table: Table) -> dict[str, Any]:
    if table.openmpi_sizes:
        raise InputError("a rules file of Open MPI's counts sizes its own way; choose --format table or openmpi-json")
    return {
        "version": FORMAT_VERSION,
        "library": table.library,
        **({"swept_ranks": list(table.swept_ranks)} if table.swept_ranks else {}),
        **({"assumes": sorted(table.assumes)} if table.assumes else {}),
        "collectives": {collective: list(map(rule_keys, rules)) for collective, rules in table.rules.items()},
    }
