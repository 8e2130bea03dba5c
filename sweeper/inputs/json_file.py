"""From a tuning file's bytes to its text or its JSON."""

import json
import re
from collections import Counter
from typing import Any

from simcore.errors import InputError

MAX_BYTES = 16 << 20
MAX_DEPTH = 64
# Both libraries allow one. A string is matched too, so that a comma in it stays.
_TRAILING_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*+[}\]])')


def decode(content: bytes) -> str:
    if len(content) > MAX_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB for a table; check the path")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; check the path, or save it as UTF-8") from None


def parse_json(text: str) -> dict[str, Any]:
    """An object, with its keys in the file's order."""
    too_deep = InputError(f"it is nested past the limit of {MAX_DEPTH} levels; check the path")
    try:
        document = json.loads(_TRAILING_COMMA.sub(r"\1", text), object_pairs_hook=_without_repeats)
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: not valid JSON: {error.msg}") from None
    except ValueError as error:
        raise InputError(str(error)) from None
    if not isinstance(document, dict):
        raise InputError("it is no JSON object; check the path")
    level: list[Any] = [document]
    for _ in range(MAX_DEPTH):
        inner = (value.values() if isinstance(value, dict) else value for value in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
    if level:
        raise too_deep
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(merged := dict(pairs)) < len(pairs):
        raise InputError(f"{Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is set twice; keep one")
    return merged


def format_json(document: Any) -> str:
    """Indented, with each innermost object or list on one line. JSON has no line break within a string."""
    innermost = re.compile(r"[{\[]\n(?:.*[^{\[\n]\n)+? *[}\]]")
    text = json.dumps(document, indent=2)
    return innermost.sub(lambda part: json.dumps(json.loads(part[0])), text) + "\n"
