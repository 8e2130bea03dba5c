"""XML as a tree of elements that know their line, with SimGrid's units and today's spellings."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from xml.parsers import expat

from simcore.errors import InputError, suggestion

MAX_ELEMENTS = 1 << 20
MAX_DEPTH = 64
_LEAST, _MOST = 1e-40, 1e40  # Beyond these, a time could overflow.

_OLD_TAGS = {"AS": "zone", "ASroute": "zoneRoute", "bypassASroute": "bypassZoneRoute", "process": "actor"}
_OLD_ATTRIBUTES = {"power": "speed", "availability_file": "speed_file"}

_DECIMAL = {"": 1.0} | {prefix: 1000.0**power for power, prefix in enumerate("kMGTPEZY", 1)}
_BINARY = {f"{prefix}i": 1024.0**power for power, prefix in enumerate("KMGTPEZY", 1)}
_WORDS = dict(zip(["", "kilo", "mega", "giga", "tera", "peta", "exa", "zeta", "yotta"], _DECIMAL.values(), strict=True))
_UNITS = {
    "bandwidth": {
        prefix + unit: scale * nbytes
        for prefix, scale in (_DECIMAL | _BINARY).items()
        for unit, nbytes in (("Bps", 1.0), ("bps", 0.125))
    },
    "time": {"ps": 1e-12, "ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}
    | {"w": 604800.0},
    "speed": {f"{prefix}f": scale for prefix, scale in _DECIMAL.items()}
    | {f"{prefix}flops": scale for prefix, scale in (_WORDS | {"zetta": 1e21}).items()},
    "number": {},
}
_EXAMPLES = {"bandwidth": "125MBps, 10Gbps or 1GiBps", "time": "50us or 1.5ms", "speed": "10Gf", "number": "0.5 or 1e3"}
_COMMENT_OR_ENTITY = re.compile(r"<!--.*?(?:-->|\Z)|&(?!(?:amp|lt|gt|quot|apos);)([\w.:-]+);", re.DOTALL)
_QUANTITY = re.compile(r"\+?((?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)([A-Za-z]*)", re.ASCII)


def quantity(text: str, kind: str) -> float:
    """A bandwidth, time, speed or plain number in SimGrid's units, which are case-sensitive."""
    match = _QUANTITY.fullmatch(text.strip())
    if match and (not match[2] or match[2] in _UNITS[kind]):
        value = float(match[1]) * _UNITS[kind].get(match[2], 1.0)
        if value and not _LEAST <= value <= _MOST:
            raise InputError(f"{text[:60]!r} is out of range: a {kind} is 0, or from {_LEAST:g} to {_MOST:g}")
        return value
    raise InputError(f"{text[:60]!r} is not a {kind} that SimGrid reads; write it like {_EXAMPLES[kind]}")


def integer(text: str, least: int = 0) -> int:
    digits = text.strip()
    if not (digits.isascii() and digits.isdigit() and len(digits) < 16 and int(digits) >= least):
        raise InputError(f"{text[:60]!r} is not a whole number of {least} or more (and under 16 digits)")
    return int(digits)


class LocatedError(InputError):
    """An error that already names its file and line."""


@dataclass(eq=False, slots=True)
class Element:
    tag: str
    attributes: dict[str, str]
    file: str
    line: int
    children: list["Element"] = field(default_factory=list)

    @property
    def where(self) -> str:
        name = f' id="{self.attributes["id"][:80]}"' if "id" in self.attributes else ""
        return f"{self.file}, line {self.line}, <{self.tag}{name}>"

    def walk(self) -> Iterator["Element"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def error(self, message: str) -> InputError:
        return LocatedError(f"{self.where}: {message}")

    @contextmanager
    def blamed(self, attribute: str = "") -> Iterator[None]:
        """Adds this element's file and line to the errors raised inside."""
        try:
            yield
        except LocatedError:
            raise
        except InputError as error:
            raise self.error(f"{attribute}: {error}" if attribute else str(error)) from None

    def text(self, attribute: str, default: str | None = None) -> str:
        value = self.attributes.get(attribute, default)
        if value is None:
            raise self.error(f'the attribute {attribute} is missing; add {attribute}="..."')
        return value

    def quantity(self, attribute: str, kind: str, default: str | None = None) -> float:
        with self.blamed(attribute):
            return quantity(self.text(attribute, default) or default or "", kind)

    def positive(self, attribute: str, kind: str) -> float:
        value = self.quantity(attribute, kind)
        if not value:
            raise self.error(f"{attribute} is 0; it must be positive")
        return value

    def choice(self, attribute: str, choices: Sequence[str], required: bool = False) -> str:
        """One of `choices` in any letter case; the first is the default."""
        value = self.text(attribute, None if required else choices[0])
        for choice in choices:
            if choice.lower() == value.lower():
                return choice
        raise self.error(f"{attribute}={value!r:.80} is unknown; {suggestion(value, choices)}")


def parse_document(content: str | bytes, file: str) -> Element:
    """The root element. Expat fetches nothing by itself, and entity declarations are refused."""
    parser = expat.ParserCreate()
    parser.specified_attributes = True  # Defaults in a DOCTYPE would be copied into every element.
    elements = count(1)
    path = [Element("", {}, file, 0)]

    def start(tag: str, attributes: dict[str, str]) -> None:
        attributes = {_OLD_ATTRIBUTES.get(key, key): value for key, value in attributes.items()}
        element = Element(_OLD_TAGS.get(tag, tag), attributes, file, parser.CurrentLineNumber)
        if len(path) > MAX_DEPTH:
            raise element.error(f"elements nest more than {MAX_DEPTH} deep, which is the limit")
        if next(elements) > MAX_ELEMENTS:
            raise element.error(f"more than {MAX_ELEMENTS:,} elements, which is the limit; use clusters")
        path[-1].children.append(element)
        path.append(element)

    def entity_error(name: str, line: int) -> InputError:
        return InputError(f"{file}, line {line}: the entity {name!r} is not expanded; write its text in place")

    def refuse_entity(name: str, *_: object) -> None:
        raise entity_error(name, parser.CurrentLineNumber)

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: path.pop()
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(content, True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:  # The last two are for encodings.
        raise InputError(f"{file} is not well-formed XML: {error}") from None
    # Under a DOCTYPE that it has not read, Expat drops an entity from an attribute without a word.
    text = content if isinstance(content, str) else content.decode("latin-1")
    for match in (match for match in _COMMENT_OR_ENTITY.finditer(text) if match[1]):
        raise entity_error(match[1], text.count("\n", 0, match.start()) + 1)
    return path[0].children[0]
