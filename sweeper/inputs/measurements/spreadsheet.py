"""Measured collective times and raw ping-pong samples in CSV."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import cache

from simcore.errors import InputError
from simcore.units import parse_number, parse_size, parse_time
from sweeper.inputs import values
from sweeper.inputs.csv_file import Columns, Row
from sweeper.inputs.errors import blamed
from sweeper.inputs.measurements.records import Measured, Measurements, Skipped, canonical_label, sample

FORMS = "collective,algorithm,nodes,ranks_per_node,size,seconds for collectives, or size,seconds for ping-pong"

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


def _needed(names: Collection[str]) -> list[str]:
    needed = [*_CELL, "size"] if {"collective", "algorithm"} & set(names) else ["size"]
    if set(_HALVES) & set(names):
        return [*needed, *_HALVES]
    return needed if "microseconds" in names else [*needed, "seconds"]


_ADVICE = f"The columns are {FORMS}; times in microseconds go in a column `microseconds`"
COLUMNS = Columns(_NAMES, ("collective", "algorithm", "over_ranks"), _TIMES, _needed, _ADVICE)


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
    label = cache(canonical_label)
    for line, row in COLUMNS.rows(lines, header, delimiter, lambda line: skipped.lines["a comment"].append(line)):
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


def _whole(row: Row, name: str) -> int:
    with blamed(name):
        return values.whole(parse_number(row[name]))


def _seconds(row: Row) -> float:
    if "send_us" in row:
        return sum(parse_number(row[half]) for half in _HALVES) / 2e6
    return parse_time(row["seconds"]) if "seconds" in row else parse_number(row["microseconds"]) / 1e6


def _measured(row: Row, label: Callable[[str, str], str], mean: bool) -> Measured:
    if over_ranks := row.get("over_ranks"):
        mean = values.choice(over_ranks, "over_ranks", (*_MEANS, *_SLOWEST)) in _MEANS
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
