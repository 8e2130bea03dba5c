"""Measured collective times and raw ping-pong samples in CSV, also as spreadsheets save it."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice

from simcore.errors import InputError
from simcore.units import parse_number, parse_size, parse_time
from sweeper.inputs import values
from sweeper.inputs.errors import blamed
from sweeper.inputs.measurements.records import Measured, Measurements, Skipped, canonical_label, sample

FORMS = "collective,algorithm,nodes,ranks_per_node,size,seconds for collectives, or size,seconds for ping-pong"

_TITLE_LINES = 100
_CELL = ("collective", "algorithm", "nodes", "ranks_per_node")
_HALVES = ("send_us", "recv_us")
_TIMES = ("seconds", "microseconds", *_HALVES)
_NAMES = {name: name for name in (*_CELL, *_TIMES, "size", "element_bytes", "over_ranks")} | {
    "ppn": "ranks_per_node",
    "bytes": "size",
    "size_bytes": "size",
    "time_s": "seconds",
    "time_us": "microseconds",
    "latency_us": "microseconds",
}
_MEANS, _SLOWEST = ("mean", "avg", "average"), ("max", "slowest")
_GROUPING = re.compile(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3})")

Row = dict[str, str]


def find_header(lines: Sequence[str]) -> tuple[int, str] | None:
    """The index of the line that names the columns, and its delimiter.

    Without a line of known names, any line of words above a row of numbers is taken, so that an error can quote it.
    """
    foreign = None
    above: dict[str, tuple[int, list[str]]] = {}
    for index, line in enumerate(islice(lines, _TITLE_LINES)):
        for delimiter in ",;\t|":
            fields = next(csv.reader([line[:4096]], delimiter=delimiter, skipinitialspace=True), [])
            names = set(_names(fields))
            if len(names - {""}) >= 3 or ("size" in names and names & set(_TIMES)):
                return index, delimiter
            if any(re.fullmatch(r"\d[\d.,e+-]*\s*", field, re.IGNORECASE) for field in fields):
                header, words = above.get(delimiter, (0, []))
                if not foreign and len(words) == len(fields) > 1:
                    foreign = header, delimiter
            elif any(fields):
                above[delimiter] = index, fields
    return foreign


def read_spreadsheet(
    lines: Sequence[str],
    found: Measurements,
    skipped: Skipped,
    header: int,
    delimiter: str,
    within_node: bool,
    means: bool,
) -> None:
    """Adds the rows below the line at index `header` to `found`, or to `skipped`.

    With `means`, a collective's time is the mean over ranks, unless its row says otherwise.
    """
    rows = list(_rows(lines, header, delimiter, skipped))
    decimal = _decimal_mark(rows, delimiter)
    thousands = re.compile(rf"(?<=\d)[{'.' if decimal == ',' else ','}](?=\d{{3}}(?!\d))")
    label = cache(canonical_label)
    for line, row in rows:
        for name in row.keys() - {"collective", "algorithm", "over_ranks"}:
            row[name] = thousands.sub("", _GROUPING.sub("", row[name])).replace(decimal, ".")
        try:
            if "collective" in row:
                found.collectives.append(_measured(row, label, means))
            else:
                one_node = _whole(row, "nodes") == 1 if "nodes" in row else within_node
                samples = found.within_node if one_node else found.between_nodes
                size, seconds = parse_size(row["size"]), _seconds(row)
                samples.append(sample(size, seconds, parse_number(row.get("send_us", "0")) / 1e6))
        except InputError as error:
            skipped.lines[str(error)].append(line)


def _names(fields: Sequence[str]) -> list[str]:
    """Our name for each column; empty for those that we do not read."""
    return [_NAMES.get("_".join(re.findall(r"[a-z]+", field.lower())), "") for field in fields]


def _check_columns(fields: list[str], line: int) -> None:
    names = _names(fields)
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"line {line} has two columns for {repeated[0]}; keep one")
    needed = [*_CELL, "size"] if {"collective", "algorithm"} & set(names) else ["size"]
    if set(_HALVES) & set(names):
        needed += _HALVES
    elif "microseconds" not in names:
        needed.append("seconds")
    if missing := [name for name in needed if name not in names]:
        raise InputError(
            f"the header in line {line} lacks {', '.join(missing)}: it has {', '.join(fields)[:200]!r}. "
            f"The columns are {FORMS}; times in microseconds go in a column `microseconds`"
        )


def _rows(lines: Sequence[str], header: int, delimiter: str, skipped: Skipped) -> Iterator[tuple[int, Row]]:
    reader = csv.reader(lines[header:], delimiter=delimiter, skipinitialspace=True)
    try:
        _check_columns(fields := next(reader), header + 1)
        names = _names(fields)
        for fields in reader:
            line, fields = header + reader.line_num, [field.strip() for field in fields]
            if not any(fields):
                continue
            if fields[0].startswith("#"):
                skipped.lines["a comment"].append(line)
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


def _decimal_mark(rows: list[tuple[int, Row]], delimiter: str) -> str:
    """The decimal mark of the times. In 1,250 the comma may also group thousands, unlike in 0,25 or 1,250.5."""
    sure: dict[str, tuple[int, str]] = {}
    doubtful: dict[str, tuple[int, str]] = {}
    for line, row in rows:
        for text in filter(None, map(row.get, _TIMES)):
            if last := re.match(r"(?:\d[\d.,' ]*)?([.,])\d", text):
                grouped = re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*", text)
                (doubtful if grouped else sure).setdefault(last[1], (line, text))
    marks = sure or doubtful
    if len(marks) > 1:
        (line, text), (other_line, other) = marks.values()
        raise InputError(f"line {line} has {text!r}, but line {other_line} has {other!r}; use one decimal mark")
    if not sure and "," in marks and delimiter != ";":
        line, text = marks[","]
        raise InputError(f"the comma of {text!r} in line {line} may mark decimals or thousands; use a decimal point")
    return next(iter(marks), "," if delimiter == ";" else ".")


def _whole(row: Row, name: str) -> int:
    with blamed(name):
        return values.whole(parse_number(row[name]))


def _seconds(row: Row) -> float:
    if "send_us" in row:
        return sum(parse_number(row[half]) for half in _HALVES) / 2e6
    return parse_time(row["seconds"]) if "seconds" in row else parse_number(row["microseconds"]) / 1e6


def _measured(row: Row, label: Callable[[str, str], str], mean: bool) -> Measured:
    if over_ranks := row.get("over_ranks"):
        mean = values.choice(over_ranks.lower(), "over_ranks", (*_MEANS, *_SLOWEST)) in _MEANS
    collective = values.collective(re.sub(r"[\s-]", "_", row["collective"]))
    return Measured(
        collective,
        label(collective, row["algorithm"][:200]),
        _whole(row, "nodes"),
        _whole(row, "ranks_per_node"),
        0 if collective == "barrier" else parse_size(row["size"]),
        _seconds(row),
        parse_size(row["element_bytes"]) if row.get("element_bytes") else None,
        mean,
    )
