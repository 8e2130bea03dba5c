"""The report: one HTML file that holds its data, its script and Plotly. The script only picks, formats and draws."""

import json
import shlex
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import jinja2
import numpy as np
import xarray as xr
from plotly.offline import get_plotlyjs

from simcore.arrays import Floats
from simcore.status import Status
from simcore.units import format_size
from sweeper.inputs.wording import as_options, count, value_text
from sweeper.libraries.policy import MAX_REGRET, Policy
from sweeper.libraries.registry import title_of
from sweeper.reporting import usage
from sweeper.reporting.methods import rounds_note, unsure_note
from sweeper.reporting.panels import DecisionMap, Panel, Replays, libraries_among, panels_of, replays_of
from sweeper.reporting.records import Row, rows_of
from sweeper.reporting.styles import DASHES, GAINS, PALETTE, TIMES, gain_classes, ink_on, line_style, styles_of
from sweeper.reporting.text.comparison import listings
from sweeper.reporting.text.tables import library_title
from sweeper.results.reader import Result, reason_texts
from sweeper.results.slices import Slice, dimensions
from sweeper.selection.comparison import Ranking, swept_rankings
from sweeper.selection.curves import Timer, completed, curves_of
from sweeper.selection.doubts import doubt_ranges
from sweeper.selection.selection import Choice, Selection
from sweeper.selection.tables import selections

CLOSE_MARGIN = 0.1
_CLOSE_CALLS_SHOWN = 12
_REASONS_SHOWN = 3

Record = dict[str, Any]


def report_html(
    result: Result,
    policy: Policy,
    timer: Timer | None = None,
    library: str | None = None,
    audit: bool = False,
    rankings: Sequence[Ranking] = (),
) -> str:
    """Without a `library`, it has each. With a `timer`, a default that was not swept is simulated.

    `rankings` are those of the workloads. The swept calls get theirs from the page's own tables.
    """
    assets = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "assets"), autoescape=True)
    assets.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page, content = assets.get_template("page.html"), content_of(result, policy, timer, library, audit, rankings)
    return page.render(name=result.tree.attrs["name"], content=content, plotly=get_plotlyjs())


def content_of(
    result: Result,
    policy: Policy,
    timer: Timer | None = None,
    library: str | None = None,
    audit: bool = False,
    rankings: Sequence[Ranking] = (),
) -> Record:
    groups, workloads = result.collectives, result.workloads
    panels = [panel for name, group in groups.items() for panel in panels_of(name, group)]
    libraries = libraries_among(groups.values(), library)
    curves = completed(curves_of(result), timer, policy.max_regret > MAX_REGRET) if timer else curves_of(result)
    tables = [selection for name in libraries for selection in selections(curves, name, policy, timer, audit=audit)]
    replays = [] if workloads is None else list(replays_of(workloads))
    everything = groups | ({} if workloads is None else {"workloads": workloads})
    return {
        "libraries": [{"name": name, "title": title_of(name)} for name in libraries],
        "dimensions": _dimensions(dimensions(cells.place for cells in (*panels, *replays))),
        "lineStyles": [line_style(at)._asdict() for at in range(len(PALETTE) * len(DASHES))],
        "styles": {
            label: style._asdict() | {"ink": ink_on(style.colour), "quoted": shlex.quote(label)}
            for label, style in styles_of(everything.values()).items()
        },
        "gains": [
            {"start": start, "colour": colour, "ink": ink_on(colour), "text": text}
            for (start, colour), text in zip(GAINS.items(), gain_classes(), strict=True)
        ],
        "statuses": [status.text for status in Status],
        "reasons": {name: reason_texts(group) for name, group in everything.items()},
        "closeMargin": CLOSE_MARGIN,
        "planCommand": shlex.join(["collsweep", "calibrate", "--plan", usage.source_of(result)]),
        "collectives": list(groups),
        "panels": [_panel(panel, libraries, result) for panel in panels],
        "tables": [_table(selection, result) for selection in tables],
        "replays": list(map(_replays, replays)),
        "rankings": [_ranking(one) for one in (*rankings, *swept_rankings(tables)) if len(one.designs) > 1],
        "warnings": _warnings(everything),
        "provenance": _provenance(result, everything.values()),
        "config": result.tree.attrs["config"],
    }


def _dimensions(swept: Mapping[str, Sequence[Any]]) -> list[Record]:
    return [
        {"name": name, "values": [(str(at), value_text(name, at)) for at in values]} for name, values in swept.items()
    ]


def _ranking(ranking: Ranking) -> Record:
    times = _numbers(np.array([design[1:] for design in ranking.designs]))
    return {
        "workload": ranking.workload,
        "title": title_of(ranking.library),
        "dimensions": _dimensions({name: values for name, values in ranking.swept.items() if len(values) > 1}),
        "designs": [
            {"place": _place(design.place), "defaultSeconds": plain, "seconds": tuned}
            for design, (plain, tuned) in zip(ranking.designs, times, strict=True)
        ],
        "listings": [listing._asdict() | {"numbers": list(listing.numbers)} for listing in listings(ranking)],
        "notes": list(map(as_options, ranking.notes)),
    }


def _place(place: Mapping[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in place.items()}


def _numbers(values: Floats) -> Any:
    """Nested lists, with five digits and None for what is not finite."""
    rounded = [float(f"{value:.5g}") if np.isfinite(value) else None for value in values.ravel().tolist()]
    return np.array(rounded, dtype=object).reshape(values.shape).tolist()


def _cells(cells: Slice) -> Record:
    arrays = {"seconds": _numbers(cells.seconds), "status": cells.status.tolist(), "reason": cells.reason.tolist()}
    return {"place": _place(cells.place), "labels": cells.labels, **arrays}


def _replays(replays: Replays) -> Record:
    return _cells(replays) | {"workloads": replays.workloads, "slowdown": _numbers(replays.slowdown)}


def _panel(panel: Panel, libraries: Sequence[str], result: Result) -> Record:
    maps = [DecisionMap(panel, library) for library in libraries]
    return _cells(panel) | {
        "collective": panel.group,
        "nodes": panel.nodes,
        "ranksPerNode": panel.ranks_per_node,
        "sizes": panel.sizes,
        "sizeTexts": list(map(format_size, panel.sizes)),
        "unsureSeconds": _numbers(panel.unsure_seconds) if Status.UNSURE in panel.status else None,
        "blocks": panel.blocks.tolist(),
        "bandwidthTitle": panel.bandwidth_title,
        "explainOptions": shlex.join(["--result", usage.source_of(result), *usage.place_options(panel.place)]),
        "decisions": {decisions.library: _decisions(decisions) for decisions in maps if decisions.shown},
    }


def _decisions(decisions: DecisionMap) -> Record:
    rows, columns = map(range, decisions.winner.shape)
    plain = ("shown", "featured", "winners", "layers", "highlight", "default")
    return {name: getattr(decisions, name) for name in plain} | {
        "dispatched": [[decisions.dispatched(row, column) for column in columns] for row in rows],
        "winner": decisions.winner.tolist(),
    }


def _table(selection: Selection, result: Result) -> Record:
    calls = selection.close_calls(CLOSE_MARGIN)
    collectives, doubts = {}, list(doubt_ranges(selection))
    for name in selection.grids:
        close = [call._asdict() for call in calls if call.collective == name]
        collectives[name] = {
            "score": selection.score(name)._asdict(),
            "ruleCount": len(selection.table.rules[name]),
            "rules": list(map(_rule, rows_of(selection, name))),
            "choices": {
                f"{choice.curves.nodes} {choice.size}": _choice(choice)
                for choice in selection.choices
                if choice.curves.collective == name and 0 < choice.gain < np.inf
            },
            "doubts": [each._asdict() | {"sizes": each.sizes.as_sizes()} for each in doubts if each.collective == name],
            "closeCalls": close[:_CLOSE_CALLS_SHOWN],
            "closeCallCount": len(close),
        }
    least_gain = min((each.min_gain for each in doubts), default=selection.policy.min_gain_of(selection.library))
    notes = usage.comparisons(selection, TIMES) + usage.baselines([selection.library]) + usage.notes(selection)
    return {
        "library": selection.library,
        "title": library_title(selection),
        # Where ranks share nodes, the releases' plain runs differ.
        "gainOver": library_title(selection, first_only=bool(selection.table.plain)),
        "default": selection.table.plain or selection.table.default,
        "place": _place(selection.place),
        "score": selection.score()._asdict(),
        "ruleCount": selection.table.rule_count,
        "minGain": max(selection.policy.max_regret, least_gain),
        "commands": usage.commands(selection, usage.source_of(result)),
        "notes": list(map(as_options, notes)),
        "collectives": collectives,
    }


def _choice(choice: Choice) -> list[Any]:
    """The rule's algorithm or None, its time, and the gain."""
    return [None if choice.label.is_default else choice.label, *_numbers(np.array([choice.seconds, choice.gain]))]


def _rule(row: Row) -> Record:
    spans = {"ranks": row.rule.ranks.as_ranks(), "sizes": row.rule.sizes.as_sizes()}
    return spans | {"label": row.rule.algorithm, "runs": row.runs, "score": row.score and row.score._asdict()}


def _warnings(groups: Mapping[str, xr.Dataset]) -> list[str]:
    """The cells that should have had a time, or a sure one."""
    found = []
    for status, fix in {Status.PENDING: "run the sweep again to complete it", Status.FAILED: ""}.items():
        reasons: Counter[str] = Counter()
        for group in groups.values():
            texts = reason_texts(group)
            reasons.update(texts[at] for at in group["reason"].to_numpy()[group["status"].to_numpy() == status])
        if reasons:
            why = fix or "; ".join(reason for reason, _ in reasons.most_common(_REASONS_SHOWN))
            found.append(f"{count(reasons.total(), 'cell')} {status.text}, so no algorithm wins there: {why}.")
    if unsure := unsure_note(group["status"].to_numpy() for group in groups.values()):
        found.append(unsure)
    return found


def _provenance(result: Result, groups: Collection[xr.Dataset]) -> list[tuple[str, str]]:
    attrs = result.tree.attrs
    cells = sum(np.bincount(group["status"].to_numpy().ravel(), minlength=len(Status)) for group in groups)
    tally = zip(Status, np.broadcast_to(cells, len(Status)).tolist(), strict=True)
    rows = {
        "Result": str(result.path),
        "Cells": ", ".join(f"{number:,} {status.text}" for status, number in tally if number),
        "Accuracy": attrs["accuracy"],
        "Method": rounds_note(group["method"].to_numpy() for group in groups),
        "Input files": ", ".join(json.loads(attrs["files"])),
        "Seeds": ", ".join(map(str, json.loads(attrs["seeds"]))),
        "Versions": ", ".join(f"{name} {version}" for name, version in json.loads(attrs["versions"]).items()),
        "Core fingerprint": attrs["core_fingerprint"],
        "To repeat it": shlex.join(["collsweep", "reproduce", usage.source_of(result)]),
    }
    return [(name, text) for name, text in rows.items() if text]
