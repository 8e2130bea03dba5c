"""What `sweeper.compare` returns: rankings of designs, as text and as a frame."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from simcore.units import format_time
from sweeper.inputs.wording import count, spaced, value_text
from sweeper.libraries.registry import title_of
from sweeper.reporting.records import csv_text
from sweeper.reporting.text.layout import Printable, columns, heading, paragraphs, wrapped
from sweeper.results.winners import ratio
from sweeper.selection.comparison import Design, Ranking, ranks

_MOST_ROWS = 40
LEGEND = (
    "Tuned is each design under its own best table, and default is a plain run. Behind is the tuned time over the "
    "best design's, and gain the default's over the tuned. By setting, a time is the geometric mean over the others."
)


class Listing(NamedTuple):
    """A table of texts, for the terminal and for the report."""

    title: str
    rows: list[list[str]]  # The first has the columns' titles.
    numbers: Sequence[int]  # The columns that hold numbers.
    finding: str = ""


@dataclass(frozen=True, repr=False)
class Comparison(Printable):
    rankings: Sequence[Ranking]

    def to_dataframe(self) -> pd.DataFrame:
        """A row for each workload, library and design, the best first. Settings are in base units."""
        rows = [
            {"workload": ranking.workload, "library": ranking.library, **design.place}
            | {
                "rank": rank,
                "seconds": design.seconds,
                "default_rank": plain,
                "default_seconds": design.default_seconds,
            }
            for ranking in self.rankings
            for design, rank, plain in _ranked(ranking.designs)
        ]
        figures = ["rank", "seconds", "default_rank", "default_seconds"]
        names = dict.fromkeys(["workload", "library", *(name for row in rows for name in row if name not in figures)])
        frame = pd.DataFrame(rows, columns=[*names, *figures]).astype({"rank": "Int64", "default_rank": "Int64"})
        return frame.assign(gain=frame["default_seconds"] / frame["seconds"])

    def to_csv(self) -> str:
        return csv_text(self.to_dataframe())

    def __str__(self) -> str:
        parts = []
        for ranking in self.rankings:
            for title, rows, numbers, finding in listings(ranking):
                more = [f"  and {count(len(rows) - 1 - _MOST_ROWS, 'more row')}"] if len(rows) - 1 > _MOST_ROWS else []
                table = columns(rows[: _MOST_ROWS + 1], numbers, "  ")
                lines = [heading(wrapped(title, hanging="  ")), table, *more, wrapped(finding, "  ")]
                parts.append("\n".join(filter(None, lines)))
            parts += [paragraphs(ranking.notes)] if ranking.notes else []
        if all(len(ranking.designs) == 1 for ranking in self.rankings):
            parts.append("There is only one design. Sweep several `platforms`, or `settings`.")
        return "\n\n".join([*parts, wrapped(LEGEND)]) + "\n"


def listings(ranking: Ranking) -> Iterator[Listing]:
    """The ranking, and then how it moves with each setting."""
    swept, ranked = ranking.swept, _ranked(ranking.designs)
    rows = [["rank", *(name.replace("_", " ") for name in swept), "tuned", "behind", "default", "gain"]]
    for (place, default_seconds, seconds), rank, plain in ranked:
        times = _time(seconds, None), _ratio(seconds, ranked[0][0].seconds), _time(default_seconds, plain)
        design = (value_text(name, place[name]) for name in swept)
        rows.append([str(rank or "-"), *design, *times, _ratio(default_seconds, seconds)])
    title = f"{ranking.workload} under {title_of(ranking.library)}: {ranking.measure}"
    yield Listing(title, rows, [0, *range(len(swept) + 1, len(rows[0]))])
    if len(swept) > 2 or len(swept["platform"]) > 1:
        yield from (_by_setting(ranking, setting) for setting in swept if setting != "platform")


def _by_setting(ranking: Ranking, setting: str) -> Listing:
    name, platforms = setting.replace("_", " "), ranking.swept["platform"]
    rows, orders = [[name, "", *platforms]], dict[str, dict[tuple[Any, ...], list[str]]](tuned={}, default={})
    for value, designs in ranking.by(setting).items():
        for side, field in (("tuned", "seconds"), ("default", "default_seconds")):
            times = {design.place["platform"]: getattr(design, field) for design in designs}
            places = dict(zip(times, ranks(list(times.values())), strict=True))
            cells = [
                _time(times.get(one, math.nan), places.get(one) if len(platforms) > 1 else None) for one in platforms
            ]
            rows.append([value_text(setting, value) if side == "tuned" else "", side, *cells])
            order = tuple(sorted((rank, platform) for platform, rank in places.items() if rank))
            orders[side].setdefault(order, []).append(value_text(setting, value))
    findings = [_finding(side, name, found) for side, found in orders.items() if len(platforms) > 1 and any(found)]
    if findings and all(len(found) == 1 for found in orders.values()):
        findings = [f"The order is the same at each {name}, tuned and in a plain run."]
    return Listing(f"By {name}", rows, range(2, len(rows[0])), " ".join(findings))


def _finding(side: str, setting: str, orders: dict[tuple[Any, ...], list[str]]) -> str:
    lead = "Tuned" if side == "tuned" else "In a plain run"
    if len(orders) == 1:
        return f"{lead}, the order is the same at each {setting}."
    leaders: dict[str, list[str]] = {}
    for order, values in orders.items():
        leaders.setdefault(" and ".join(platform for rank, platform in order if rank == 1), []).extend(values)
    if len(leaders) == 1:
        return f"{lead}, the order changes with the {setting}, but not the best: {next(iter(leaders))}."
    where = "; ".join(f"{leader} at {', '.join(values)}" for leader, values in leaders.items() if leader)
    return f"{lead}, the best changes with the {setting}: {where}."


def _ranked(designs: Sequence[Design]) -> list[tuple[Design, int | None, int | None]]:
    """Each with its rank when tuned and by default."""
    tuned, plain = ranks([design.seconds for design in designs]), ranks([design.default_seconds for design in designs])
    return sorted(zip(designs, tuned, plain, strict=True), key=lambda entry: entry[1] or math.inf)


def _time(seconds: float, rank: int | None) -> str:
    return "-" if math.isnan(seconds) else spaced(format_time(seconds)) + (f" ({rank})" if rank else "")


def _ratio(seconds: float, reference: float) -> str:
    return "-" if math.isnan(seconds + reference) else f"{ratio(seconds, reference):.2f}x"
