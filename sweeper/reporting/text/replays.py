"""Replays as text for people, and as a record for programs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from simcore.traces import Replay, Trace
from simcore.units import format_time
from sweeper.experiment.workloads import ALL_RANKS
from sweeper.inputs.wording import count
from sweeper.reporting.text.layout import Printable, columns, heading, wrapped
from sweeper.results.winners import ratio

if TYPE_CHECKING:
    from sweeper.reporting.selection_table import SelectionTable

FORMAT_VERSION = 1


@dataclass(frozen=True, repr=False)
class ReplayReport(Printable):
    record: dict[str, Any]  # As `replay --format json` prints it.
    table: "SelectionTable | None" = None  # The one that was derived for the trace.

    @property
    def seconds(self) -> float:
        return float(self.record["seconds"])

    def __str__(self) -> str:
        return f"{self.table}\n{replay_text(self.record)}" if self.table is not None else replay_text(self.record)


def replay_record(trace: Trace, platform: str, hosts: Sequence[str], replays: Mapping[str, Replay]) -> dict[str, Any]:
    """The first of `replays`, which go by their selector. A second one is the default that it is compared with."""
    (selector, replay), *compared = replays.items()
    record = {
        "version": FORMAT_VERSION,
        "trace": trace.name,
        "dialect": trace.dialect,
        "lines": trace.lines,
        "platform": platform,
        "selector": selector,
        "seconds": replay.seconds,
        "sizes_known": trace.sized,
        "collectives_on": "all ranks",
    }
    for label, default in compared:
        record["default"] = {"selector": label, "seconds": default.seconds}
        record["gain"] = ratio(default.seconds, replay.seconds)
    times = np.array([replay.compute, replay.sleep, replay.waiting, replay.ends]).T.tolist()
    return record | {
        "collectives": {name: asdict(calls) for name, calls in replay.collectives.items()},
        "ranks": [
            {"rank": rank, "host": host, **dict(zip(("compute", "sleep", "waiting", "end"), seconds, strict=True))}
            for rank, (host, seconds) in enumerate(zip(hosts, times, strict=True))
        ],
        "warnings": list(trace.warnings),
    }


def replay_text(record: Mapping[str, Any]) -> str:
    """The end time comes last, where it stays in sight after many ranks."""
    ranks = record["ranks"]
    times = ["compute", *(["sleep"] if any(rank["sleep"] for rank in ranks) else []), "waiting", "end"]
    rows = [[rank["rank"], rank["host"], *(format_time(rank[key]) for key in times)] for rank in ranks]
    parts = [heading("Ranks") + "\n" + columns([["rank", "host", *times], *rows], (0, 2, 3, 4, 5), "  ")]
    if record["collectives"]:
        rows = [["collective", "calls", "time", "algorithms"]]
        for name, calls in record["collectives"].items():
            first, *others = calls["algorithms"]
            rows += [[name, f"{calls['calls']:,}", format_time(calls["seconds"]), first]]
            rows += [["", "", "", label] for label in others]
        parts.append(heading("Collectives (mean over the ranks)") + "\n" + columns(rows, (1, 2), "  "))
        parts[-1] += "\n" + wrapped(ALL_RANKS, "  ")
    facts = {
        "trace": record["trace"],
        "size": f"{count(len(ranks), 'rank')}, {count(record['lines'], 'line')}",
        "dialect": record["dialect"],
        "platform": record["platform"],
        "selector": record["selector"],
        "end time": f"{record['seconds']:.9g} s",
    }
    if not record["sizes_known"]:
        facts["end time"] += ", without the data of derived datatypes, whose size is unknown"
    if default := record.get("default"):
        facts["gain"] = f"{record['gain']:.3f}x over {default['selector']}, which ends at {default['seconds']:.9g} s"
    return "\n\n".join([*parts, heading("Replay") + "\n" + columns(list(facts.items()), indent="  ")])
