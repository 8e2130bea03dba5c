"""Finding the tables of the OSU Micro-Benchmarks and the Intel MPI Benchmarks amid whatever else a job printed.

Launchers, logs and web pages put their own text around each line. A table's header shows what that text looks like,
and a row is a line that has the header's columns amid the same kind of text.
"""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from sweeper.inputs import values
from sweeper.inputs.errors import blamed
from sweeper.inputs.measurements.records import Skipped

MARK = "# collsweep:"

# A line with a `$` is no mark: it is the plan's script, which a job's log may repeat.
_MARK = re.compile(r"(?:# ?collsweep:|collsweep:(?= \w+=))(?!.*\$)([^<|']*)", re.IGNORECASE)
_OSU_TITLE = re.compile(r"(?:^|# ?|\b(?=osu mpi))(?P<title>osu (?:mpi(?P<gpu>-[a-z-]+)? )?(?P<name>.{1,80}?) test)\b")
_IMB_TITLE = re.compile(r"(?:^|# ?)benchmarking (?P<title>[\w-]+)")
_IMB_BANNER = re.compile(r"intel ?\(r\) mpi benchmark\D*(\d{1,9})")
_COLUMN = (
    r"(?:transmit )?size|bytes|repetitions|iterations|validation|defects|[a-z]+/s(?:ec)?"
    r"|(?:[a-z][\w.]* ){0,2}[a-z][\w.]* ?[(\[](?:[mun]?s|usec|[kmg]i?b/s|%)[)\]]"
)
_NEXT_COLUMN = rf"(?:[ ,;|#]+(?:{_COLUMN}))"
_HEADER = re.compile(
    rf"(?P<hash>#+ ?)?\b(?P<columns>(?:(?:size|bytes|repetitions){_NEXT_COLUMN}|avg latency ?\(us\)){_NEXT_COLUMN}*)"
)
# A number and a separator. A comma either marks decimals or separates fields, so a size such as 1,000 is no row.
_NOTATIONS = ((r"\d{1,15}(?:[.,]\d{1,15})?", "[ ;|]+"), (r"\d{1,15}(?:\.\d{1,15})?", "[ ;|,]+"))
_FIELDS = {"size": r"\d{1,15}(?:\.00?)?", "bytes": r"\d{1,15}(?:\.00?)?", "validation": "pass"}

Row = dict[str, float]


class Launch(NamedTuple):
    """How a benchmark was run, which its output does not say."""

    nodes: int | None = None
    ranks_per_node: int | None = None
    algorithm: str | None = None
    placement: str | None = None


@dataclass
class Table:
    title: str = ""  # as printed
    name: str = ""  # the part of the title that names the benchmark, in lower case
    line: int = 0
    mark: Launch | None = None
    imb_year: int | None = None  # 0 without IMB's banner, and None for OSU
    gpu: bool = False
    datatype: str = ""
    ranks: int | None = None
    waiting_ranks: int = 0  # IMB runs it on the first ranks of a larger job.
    columns: Sequence[str] = ()
    rows: list[tuple[int, Row]] = field(default_factory=list)  # with their lines


class _Header:
    def __init__(self, match: re.Match[str]) -> None:
        self.columns = [name.replace(" ", "") for name in re.findall(_COLUMN, match["columns"])]
        self._before, self._after = match.string[: match.start()], match.string[match.end() :]
        self._prefix, self._suffix = _pattern_of_words(self._before), _pattern_of_words(self._after)

    @cached_property
    def _rows(self) -> list[re.Pattern[str]]:
        return [
            re.compile(gap.join(f"({_FIELDS.get(name, number)})" for name in self.columns) + r"(?![.,]?\w)")
            for number, gap in _NOTATIONS
        ]

    def is_comment(self, text: str) -> bool:
        """Whether the line is a comment or empty, but for the text around every line."""
        words = _pattern_of_words(text)
        return text.count("#") > (self._before + self._after).count("#") or words in ([], self._prefix + self._suffix)

    def row(self, text: str) -> Row | None:
        """The line's numbers if it is a row. Other output has numbers too, but amid other words or without decimals."""
        starts = [word.start() for word in re.finditer(r"\w+", text)]
        if len(starts) <= len(self._prefix):
            return None
        start = starts[len(self._prefix)]
        if _pattern_of_words(text[:start]) != self._prefix or text[:start].count("#") > self._before.count("#"):
            return None
        for pattern in self._rows:
            if (match := pattern.match(text, start)) and self._may_follow(text[match.end() :]):
                fields = [field.replace(",", ".") for field in match.groups()]
                if any("." in field for field in fields):
                    named = zip(self.columns, fields, strict=True)
                    return {name: float(field) for name, field in named if name != "validation"}
        return None

    def _may_follow(self, text: str) -> bool:
        """Whether a row may end in this text: a log's words as after the header, or the numbers of unknown columns."""
        return _pattern_of_words(text) == self._suffix or bool(self._suffix and re.match(r"[ ,;|]+\d", text))


def is_benchmark_output(lines: Sequence[str]) -> bool:
    """CSV files have the same column names, so a header counts only with its `#` or below OSU's title."""
    titled = False
    for _, text in _cleaned(lines):
        text = text.lower()
        titled = titled or bool(_OSU_TITLE.search(text))
        if (header := _HEADER.search(text)) and (titled or header["hash"]):
            return True
    return False


def find_tables(lines: Sequence[str], skipped: Skipped) -> list[Table]:
    """The tables of a file for which `is_benchmark_output` holds."""
    header = _Header(next(filter(None, (_HEADER.search(text.lower()) for _, text in _cleaned(lines)))))
    tables: list[Table] = []
    pending, imb = Table(), Table(imb_year=0)  # What is known of the next table, and of all that IMB prints.
    mark, in_table = None, False
    for line, printed in _cleaned(lines):
        text = printed.lower()
        if in_table and (row := header.row(text)):
            tables[-1].rows.append((line, row))
        elif match := _MARK.search(printed):
            with blamed(f"line {line}"):
                mark, in_table = _launch(match[1]), False
        elif match := _OSU_TITLE.search(text):
            title = printed[slice(*match.span("title"))]
            pending, in_table = Table(title, match["name"], line, gpu=bool(match["gpu"])), False
        elif match := _IMB_TITLE.search(text):
            title = printed[slice(*match.span("title"))]
            pending, in_table = replace(imb, title=title, name=match["title"], line=line), False
        elif match := _IMB_BANNER.search(text):
            imb = Table(imb_year=int(match[1]), gpu="(gpu)" in text)
        elif match := re.search(r"datatype for reductions ?: mpi_(\w+)", text):
            imb.datatype = match[1]
        elif match := re.search(r"\bdatatype: mpi_(\w+)", text):
            # With several datatypes, OSU prints a table for each under one title.
            pending = replace(tables[-1], line=line) if in_table else pending
            pending.datatype, in_table = match[1], False
        elif match := re.search(r"send buffer on (\w+).* receive buffer on (\w+)", text):
            pending.gpu = match.groups() != ("host", "host")
        elif match := re.search(r"#processes = (\d{1,9})", text):
            pending.ranks = int(match[1])
        elif match := re.search(r"\( ?(\d{1,9}) additional process", text):
            pending.waiting_ranks = int(match[1])
        elif match := _HEADER.search(text):
            header = _Header(match)
            tables.append(replace(pending, line=pending.line or line, mark=mark, columns=header.columns, rows=[]))
            pending, in_table = Table(), True
        elif not header.is_comment(text):
            skipped.lines["not a row of a benchmark's table"].append(line)
    return tables


def _cleaned(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The lines that are not empty, without colours and the escapes of HTML, JSON and Markdown. Quotes become bars."""
    for number, line in enumerate(lines, 1):
        text = re.sub(r"\\[nrt]", " ", html.unescape(line[:1000])).replace('"', "|")
        if text := " ".join(re.sub(r"\x1b\[[\d;]*[mK]|\\", "", text).split()):
            yield number, text


def _pattern_of_words(text: str) -> list[bool]:
    """Which words have a digit. That stays the same while the time or the rank in a log's prefix changes."""
    return [not word.isalpha() for word in re.findall(r"\w+", text)]


def _launch(text: str) -> Launch:
    words = values.mapping(dict(word.partition("=")[::2] for word in text.strip(",; ").split()), Launch._fields)
    nodes, per_node = (values.whole(words[key]) if key in words else None for key in ("nodes", "ranks_per_node"))
    placement = values.choice(words["placement"], "placement", ("block", "cyclic")) if "placement" in words else None
    return Launch(nodes, per_node, words.get("algorithm"), placement)
