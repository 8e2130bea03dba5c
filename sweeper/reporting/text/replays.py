"""Replays as text for people, and as a record for programs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from simcore.status import Status
from simcore.traces import Replay, Trace
from simcore.units import format_time
from sweeper.inputs.wording import count
from sweeper.reporting.text.layout import columns, heading, wrapped
from sweeper.selection.contest import INSTANT
from sweeper.selection.places import describe

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1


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
    }
    for label, default in compared:
        record["default"] = {"selector": label, "seconds": default.seconds}
        record["gain"] = (default.seconds + INSTANT) / (replay.seconds + INSTANT)
    times = np.array([replay.compute, replay.sleep, replay.waiting, replay.ends]).T.tolist()
    return record | {
        "collectives": {name: asdict(own) for name, own in replay.collectives.items()},
        "ranks": [
            {"rank": rank, "host": host, **dict(zip(("compute", "sleep", "waiting", "end"), own, strict=True))}
            for rank, (host, own) in enumerate(zip(hosts, times, strict=True))
        ],
        "warnings": list(trace.warnings),
    }


def replay_text(record: Mapping[str, Any]) -> str:
    """The end time comes last, where it stays in sight after many ranks."""
    ranks = record["ranks"]
    times = [key for key in ("compute", "sleep", "waiting", "end") if key != "sleep" or any(own[key] for own in ranks)]
    rows = [[own["rank"], own["host"], *(format_time(own[key]) for key in times)] for own in ranks]
    parts = [heading("Ranks") + "\n" + columns([["rank", "host", *times], *rows], (0, 2, 3, 4, 5), "  ")]
    if record["collectives"]:
        rows = [["collective", "calls", "time", "algorithms"]]
        for name, own in record["collectives"].items():
            first, *others = own["algorithms"]
            rows += [[name, f"{own['calls']:,}", format_time(own["seconds"]), first]]
            rows += [["", "", "", label] for label in others]
        parts.append(heading("Collectives (mean over the ranks)") + "\n" + columns(rows, (1, 2), "  "))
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


def workloads_text(timings: "xr.Dataset") -> str:
    """For each workload and place, the selectors' end times, fastest first."""
    from sweeper.reporting.panels import replays_of

    parts = []
    for own in replays_of(timings):
        for workload, seconds, status in zip(own.workloads, own.seconds.T, own.status.T, strict=True):
            ends = dict(zip(own.labels, seconds.tolist(), strict=True))
            rows = [["selector", "end time", "gain"]]
            for at in np.argsort(seconds, kind="stable").tolist():
                if status[at] == Status.DONE:
                    rows.append([own.labels[at], format_time(seconds[at]), _gain(own.labels[at], ends)])
                elif status[at] != Status.EXCLUDED:
                    rows.append([own.labels[at], Status(status[at]).text, "-"])
            title = heading(wrapped(f"Workload {workload}: {describe(own.place)}", hanging="  "))
            parts += [f"{title}\n{columns(rows, (1, 2), '  ')}"] * (len(rows) > 1)
    legend = (
        "Gain is the time under the default over the selector's. For a table of just one trace's calls, "
        "run `collsweep select` with --workload NAME."
    )
    return "\n\n".join([*parts, wrapped(legend)]) + "\n"


def _gain(label: str, ends: Mapping[str, float]) -> str:
    """Against its own library's default, or else the first default that was swept."""
    defaults = [name for name, end in ends.items() if name.endswith(".default") and np.isfinite(end)]
    own = f"{label.partition('.')[0]}.default"
    default = own if own in defaults else next(iter(defaults), None)
    if default in (None, label):
        return "-"
    return f"{(ends[default] + INSTANT) / (ends[label] + INSTANT):.2f}x" + f" over {default}" * (len(defaults) > 1)
