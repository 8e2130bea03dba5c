"""Reading YAML as people mean it, and writing it."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import islice, takewhile
from typing import Any

import numpy as np
import yaml

from simcore.errors import InputError

MAX_DEPTH = 16
MAX_VALUES = 100_000
TEXT_KEYS = ("name", "queue", "account")  # Their values stay as typed, also 1.10, 007 and no.


class _Loader(yaml.SafeLoader):
    """YAML 1.1 reads 12:00:00 as 43200, 010 as 8 and 1e9 as text, and lets a repeated key win silently."""

    def construct_number(self, node: yaml.ScalarNode) -> int | str:
        return int(node.value) if re.fullmatch(r"[-+]?\d+(_\d+)*", node.value) else str(node.value)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is set twice; keep one", problem_mark=key.start_mark)
            seen.add(str(key.value))
            if key.value in TEXT_KEYS and isinstance(value, yaml.ScalarNode) and not value.tag.endswith(":null"):
                value.tag = self.DEFAULT_SCALAR_TAG
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    def represent_short_list(self, items: list[Any]) -> yaml.Node:
        inline = not any(isinstance(item, dict) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=inline)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_number)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Dumper.add_representer(list, _Dumper.represent_short_list)
for _side in (_Loader, _Dumper):
    _side.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"\d+\.?\d*[eE][-+]?\d+$"), list("0123456789"))


def parse_mapping(content: bytes | str, name: str) -> dict[str, Any]:
    """The keys and values in a file's content. `name` stands for the file in messages."""
    values = parse_yaml(content, name)
    if not isinstance(values, dict):
        raise InputError(f"{name} {'is empty' if values is None else 'has no keys'}; write lines of `key: value`")
    return values


def parse_yaml(content: bytes | str, name: str) -> Any:
    try:
        _check_extent(content, name)
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{name}{line}: not valid YAML: {error.problem}{_hint(error)}") from None
    except (yaml.YAMLError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{name} is not YAML text ({str(error).splitlines()[0]}); save it as UTF-8") from None


def package_header(content: bytes) -> str | None:
    """The package in Hydra's `# @package NAME`, among the comments that a file starts with."""
    text = yaml.reader.Reader(content).buffer.lstrip("\ufeff")
    comments = takewhile(lambda line: line.strip()[:1] in ("", "#"), text.splitlines())
    return next((match[1] for line in comments if (match := re.match(r"\s*#\s*@package\s+(\S+)", line))), None)


def _hint(error: yaml.MarkedYAMLError) -> str:
    if "'\\t'" in str(error.problem):
        return "; use spaces, not tabs"
    if error.problem_mark and "\N{NO-BREAK SPACE}" in (error.problem_mark.buffer or ""):
        return "; the file has no-break spaces, as text from a web page does; replace them with plain ones"
    return "; put a value that starts with * or ! in quotes" if re.search("alias|tag", str(error)) else ""


def _check_extent(content: bytes | str, name: str) -> None:
    """Counts values as if aliases were expanded, without expanding them."""
    count = 0
    anchors: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            anchors[event.anchor] = MAX_VALUES  # An alias within its own anchor never ends.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchors[anchor] = count - before
        count += anchors.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if count > MAX_VALUES or len(opened) > MAX_DEPTH:
            raise InputError(
                f"{name} is past the limit of {MAX_VALUES:,} values and {MAX_DEPTH} levels; simplify it, "
                "with ranges such as 8..4MiB"
            )


def plain(value: Any, convert: Callable[[Any], Any] = lambda value: value, depth: int = 0) -> Any:
    """A caller's paths, arrays, ranges and Hydra nodes as YAML would hold them. `convert` sees each value first."""
    if depth > MAX_DEPTH:
        raise InputError(f"config is past the limit of {MAX_DEPTH} levels; simplify it")
    value = convert(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {plain(key): plain(item, convert, depth + 1) for key, item in value.items()}
    if isinstance(value, Iterable):
        return [plain(item, convert, depth + 1) for item in limited(value, "config: a list")]
    raise InputError(f"config: a {type(value).__name__} cannot be stored with the result; give its keys or its file")


def limited(items: Iterable[Any], what: str) -> list[Any]:
    if len(taken := list(islice(items, MAX_VALUES + 1))) > MAX_VALUES:
        raise InputError(f"{what} has more than {MAX_VALUES:,} values, which is the limit")
    return taken


def format_mapping(values: dict[str, Any] | list[Any]) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
