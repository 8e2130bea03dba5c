"""Reading a table from any file that holds one, and writing our own form."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from simcore.algorithms.registry import resolve
from simcore.errors import InputError
from simcore.labels import Label
from sweeper.inputs import values
from sweeper.inputs.errors import blamed, check_version
from sweeper.inputs.files import read_file
from sweeper.inputs.json_file import decode, parse_json
from sweeper.inputs.yaml_file import parse_mapping
from sweeper.libraries.assumptions import ASSUMPTIONS
from sweeper.libraries.blocks import overlapping
from sweeper.libraries.registry import FALLBACK, LIBRARIES, libraries_of, library_named, new_table
from sweeper.libraries.table import ENDLESS, Rule, Span, Table, modelled

FORMAT_VERSION = 1
MAX_RULES = 5_000
# `derived` says where a table came from, and changes no choice.
_KEYS = (
    *("version", "library", "collectives", "swept_ranks", "multiple_of", "shared_nodes_only", "plain", "assumes"),
    "derived",
)
_RULE_KEYS = ("algorithm", "min_ranks", "max_ranks", "min_size", "max_size")


def read_table(path: str | Path) -> Table:
    """Our JSON or YAML, or a library's file of rules, with the node-aware layer's if its header names that."""
    table = parse_table(content := read_file(Path(path)), str(path))
    if (beside := layer_file(table, content, str(path))) and Path(beside).is_file():
        return with_layer(table, read_file(Path(beside)), beside)
    return table


def layer_file(table: Table, content: bytes, name: str) -> str | None:
    """The name of the file that was exported beside this one, if its header says that one was."""
    suffix = LIBRARIES[table.library].layer_suffix(decode(content)) if table.measures and not table.plain else None
    return suffix and name + suffix


def with_layer(table: Table, content: bytes, name: str) -> Table:
    with blamed(name):
        return LIBRARIES[table.library].with_layer(table, decode(content), name)


def parse_table(content: bytes, name: str) -> Table:
    """`name` stands for the file in messages."""
    with blamed(name):
        table = _parsed(decode(content), name)
        for collective, rules in table.rules.items():
            # A library's file may have a block for each rank count. Only rules that cut each other cost a square.
            groups = [group for _, group in overlapping(rules) if len({rule.ranks for rule in group}) > 1]
            if max(map(len, groups if table.measures else [rules]), default=0) > MAX_RULES:
                raise InputError(f"{collective} is past the limit of {MAX_RULES:,} rules; merge some")
    return table


def _parsed(text: str, name: str) -> Table:
    if (suffix := Path(name).suffix.lower()) == ".csv":
        raise InputError("CSV is for reading by people; give the table as `format='json'` writes it")
    if table := _of_a_library(text, name):
        return table
    is_json = suffix == ".json" or (text.lstrip().startswith("{") and suffix not in (".yaml", ".yml"))
    document = parse_json(text) if is_json else parse_mapping(text, name)
    return _of_a_library(document, name) or _table(document)


def _of_a_library(content: str | Mapping[str, Any], name: str) -> Table | None:
    return next(filter(None, (library.table_in(content, name) for library in LIBRARIES.values())), None)


def _table(document: Mapping[str, Any]) -> Table:
    document = _lowered(document)
    check_version("the table", values.whole(document.get("version", FORMAT_VERSION)), FORMAT_VERSION)
    if "tables" in document:
        raise InputError("it holds several tables; select one with `platform=` or `robust=True`")
    if "collectives" not in values.mapping(document, _KEYS):
        raise InputError("there is no key `collectives`; under it, list each collective's rules")
    library = None if document.get("library") is None else values.choice(document["library"], "library", LIBRARIES)
    rules: dict[str, list[Rule]] = {}
    for key, listed in _lowered(document["collectives"]).items():
        collective = values.collective(key)
        for number, rule in enumerate(values.listed(listed), 1):
            with blamed(f"{collective}, rule {number}"):
                rules.setdefault(collective, []).append(_rule(collective, rule, library))
    with blamed("swept_ranks"):
        swept = list(map(values.whole, values.listed(document.get("swept_ranks"))))
    with blamed("multiple_of"):
        multiple_of = values.whole(document.get("multiple_of", 1))
    with blamed("assumes"):
        names = (values.text(name).strip("-").replace("_", "-") for name in values.listed(document.get("assumes")))
        assumes = frozenset(values.choice(name, "assumption", tuple(ASSUMPTIONS)) for name in names)
    made_for = derived.get("for") if isinstance(derived := document.get("derived"), Mapping) else None
    table = new_table(library or _only_library(rules), {key: tuple(rules[key]) for key in rules}, swept)
    known = LIBRARIES[table.library]
    if plain := document.get("plain"):
        with blamed("plain"):
            layers = [label for release in known.releases(None) if (label := known.plain(release))]
            name, parameters = Label(values.text(plain)).parts()
            table = replace(table, plain=Label.of(values.choice(name, "node-aware algorithm", layers), parameters))
    with blamed("shared_nodes_only"):
        if values.flag(document.get("shared_nodes_only", False)):
            if not known.tells_shared_nodes:
                raise InputError(f"the files of {known.title} cannot ask for that; remove the key")
            table = replace(table, shared_nodes_only=True)
    return replace(
        table, multiple_of=multiple_of, assumes=assumes, made_for=made_for if isinstance(made_for, Mapping) else {}
    )


def _lowered(value: Any) -> dict[str, Any]:
    given = values.mapping(value)
    lowered = {key.strip().lower(): item for key, item in given.items()}
    if len(lowered) < len(given):
        raise InputError(f"two of the keys {', '.join(given)} differ only in case; keep one")
    return lowered


def _only_library(rules: Mapping[str, list[Rule]]) -> str:
    named = sorted(libraries_of(rule.algorithm for listed in rules.values() for rule in listed))
    if len(named) > 1:
        raise InputError(f"the rules mix {' and '.join(named)}; say whose default applies, as in `library: {named[0]}`")
    return named[0] if named else FALLBACK.name


def _rule(collective: str, given: Any, library: str | None) -> Rule:
    keys = values.mapping(_lowered({"algorithm": given} if isinstance(given, str) else given), _RULE_KEYS)
    if "algorithm" not in keys:
        raise InputError("it names no algorithm; write it like {max_size: 4KiB, algorithm: openmpi.ring}")
    typed = values.text(keys["algorithm"])
    if typed.count("(") != typed.count(")"):
        raise InputError(f"{typed!r} is half a label; within braces, put a label with commas in quotes")
    label = Label(f"{library}.{typed}" if library and not Label(typed).stem else typed)
    listed = label.stem in library_named(label.family).algorithms.get(collective, ())
    algorithm, parameters = modelled(collective, label) if listed else resolve(collective, label)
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
    if table.measures:
        title = LIBRARIES[table.library].title
        raise InputError(
            f"a rules file of {title}'s counts sizes its own way; choose `format='table'` or one of {title}'s"
        )
    return {
        "version": FORMAT_VERSION,
        "library": table.library,
        **({"swept_ranks": list(table.swept_ranks)} if table.swept_ranks else {}),
        **({"multiple_of": table.multiple_of} if table.multiple_of > 1 else {}),
        **({"plain": table.plain} if table.plain else {}),
        **({"assumes": sorted(table.assumes)} if table.assumes else {}),
        **({"shared_nodes_only": True} if table.shared_nodes_only else {}),
        "collectives": {collective: list(map(rule_keys, rules)) for collective, rules in table.rules.items()},
    }
