"""Rows of CSV by the names of their columns, also as spreadsheets save it."""

import csv
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from simcore.errors import InputError

_TITLE_LINES = 100
_GROUPING = re.compile(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3})")

Row = dict[str, str]


@dataclass(frozen=True)
class Columns:
    """The columns of one kind of file."""

    spellings: Mapping[str, str]  # Our name for each, by its words in lower case and joined by _.
    texts: Collection[str]  # Those that hold no numbers.
    fractions: Collection[str]  # Those that show the decimal mark.
    needed: Callable[[Collection[str]], Sequence[str]]  # Which a header must have, given those that it has.
    advice: str  # For a header that lacks one.

    def names(self, fields: Sequence[str]) -> list[str]:
        """Our name for each column; empty for those that we do not read."""
        return [self.spellings.get("_".join(re.findall(r"[a-z]+", field.lower())), "") for field in fields]

    def find_header(self, lines: Sequence[str]) -> tuple[int, str] | None:
        """The index of the line that names the columns, and its delimiter.

        Without a line of known names, any line of words above a row of numbers is taken, so that an error can quote it.
        """
        foreign = None
        above: dict[str, tuple[int, list[str]]] = {}
        for index, line in enumerate(islice(lines, _TITLE_LINES)):
            for delimiter in ",;\t|":
                fields = next(csv.reader([line[:4096]], delimiter=delimiter, skipinitialspace=True), [])
                names = set(self.names(fields)) - {""}
                if len(names) >= 3 or ("size" in names and names.intersection(self.fractions)):
                    return index, delimiter
                if any(re.fullmatch(r"\d[\d.,e+-]*\s*", field, re.IGNORECASE) for field in fields):
                    header, words = above.get(delimiter, (0, []))
                    if not foreign and len(words) == len(fields) > 1:
                        foreign = header, delimiter
                elif any(fields):
                    above[delimiter] = index, fields
        return foreign

    def rows(
        self, lines: Sequence[str], header: int, delimiter: str, on_comment: Callable[[int], object] = bool
    ) -> list[tuple[int, Row]]:
        """Each row below the line at index `header`, with its line's number. Its numbers have a decimal point."""
        rows = list(self._as_typed(lines, header, delimiter, on_comment))
        decimal = self._decimal_mark(rows, delimiter)
        thousands = re.compile(rf"(?<=\d)[{'.' if decimal == ',' else ','}](?=\d{{3}}(?!\d))")
        for _, row in rows:
            for name in row.keys() - self.texts:
                row[name] = thousands.sub("", _GROUPING.sub("", row[name])).replace(decimal, ".")
        return rows

    def _check(self, fields: list[str], line: int) -> None:
        names = self.names(fields)
        if repeated := [name for name in names if name and names.count(name) > 1]:
            raise InputError(f"line {line} has two columns for {repeated[0]}; keep one")
        if missing := [name for name in self.needed(names) if name not in names]:
            raise InputError(
                f"the header in line {line} lacks {', '.join(missing)}: it has {', '.join(fields)[:200]!r}. "
                f"{self.advice}"
            )

    def _as_typed(
        self, lines: Sequence[str], header: int, delimiter: str, on_comment: Callable[[int], object]
    ) -> Iterator[tuple[int, Row]]:
        reader = csv.reader(lines[header:], delimiter=delimiter, skipinitialspace=True)
        try:
            self._check(fields := next(reader), header + 1)
            names = self.names(fields)
            for fields in reader:
                line, fields = header + reader.line_num, [field.strip() for field in fields]
                if not any(fields):
                    continue
                if fields[0].startswith(("#", "```")):
                    on_comment(line)
                elif any(fields[len(names) :]):
                    raise InputError(
                        f"line {line} has {len(fields)} fields, but the header has {len(names)}; "
                        f"put a label or a number that holds {delimiter!r} in quotes"
                    )
                else:
                    fields += [""] * len(names)
                    yield line, {name: field for name, field in zip(names, fields, strict=False) if name}
        except csv.Error as error:
            raise InputError(f"line {header + reader.line_num} is not CSV: {error}; check its quotes") from None

    def _decimal_mark(self, rows: list[tuple[int, Row]], delimiter: str) -> str:
        """In 1,250 the comma may also group thousands, unlike in 0,25 or 1,250.5."""
        sure: dict[str, tuple[int, str]] = {}
        doubtful: dict[str, tuple[int, str]] = {}
        for line, row in rows:
            for text in filter(None, map(row.get, self.fractions)):
                if last := re.match(r"(?:\d[\d.,' ]*)?([.,])\d", text):
                    grouped = re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*", text)
                    (doubtful if grouped else sure).setdefault(last[1], (line, text))
        marks = sure or doubtful
        if len(marks) > 1:
            (line, text), (other_line, other) = marks.values()
            raise InputError(f"line {line} has {text!r}, but line {other_line} has {other!r}; use one decimal mark")
        if not sure and "," in marks and delimiter != ";":
            line, text = marks[","]
            raise InputError(
                f"the comma of {text!r} in line {line} may mark decimals or thousands; use a decimal point"
            )
        return next(iter(marks), "," if delimiter == ";" else ".")
