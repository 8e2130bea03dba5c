"""All that the report shows, as plain values for its script. The script only picks, formats and draws."""

import json
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from simcore.arrays import Floats
from simcore.status import Status
from simcore.units import format_size
from sweeper.experiment.received import TIMINGS
from sweeper.inputs.wording import count
from sweeper.libraries.policy import TITLES, Policy, version_text
from sweeper.reporting import wording
from sweeper.reporting.panels import Panel, Replays, Standings, libraries_among, panels_of, replays_of
from sweeper.reporting.styles import GAINS, ink_on, styles_of
from sweeper.results import Result, reason_texts
from sweeper.selection import usage
from sweeper.selection.curves import curves_of
from sweeper.selection.places import selections
from sweeper.selection.refine import Timer
from sweeper.selection.selection import Selection
from sweeper.selection.stretches import stretches_of

CLOSE_MARGIN = 0.1
_CLOSE_CALLS_SHOWN = 12
_REASONS_SHOWN = 3

Record = dict[str, Any]


def content_of(result: Result, policy: Policy, retimer: Timer | None = None, library: str | None = None) -> Record:
    groups = result.collectives
    panels = [panel for name, group in groups.items() for panel in panels_of(name, group)]
    libraries = libraries_among(groups.values(), library)
    curves = curves_of(result)
    tables = [own for name in libraries for own in selections(curves, name, policy, retimer=retimer)]
    workloads = result.workloads
    replays = [] if workloads is None else list(replays_of(workloads))
    everything = groups | ({} if workloads is None else {"workloads": workloads})
    return {
        "libraries": [{"name": name, "title": TITLES[name]} for name in libraries],
        "dimensions": _dimensions([own.place for own in panels] + [own.place for own in replays]),
        "styles": {
            label: style._asdict() | {"ink": ink_on(style.colour), "quoted": shlex.quote(label)}
            for label, style in styles_of(everything.values()).items()
        },
        "gains": [
            {"start": start, "colour": colour, "ink": ink_on(colour), "text": text}
            for (start, colour), text in zip(GAINS.items(), wording.gain_classes(), strict=True)
        ],
        "statuses": [status.text for status in Status],
        "reasons": {name: reason_texts(group) for name, group in everything.items()},
        "closeMargin": CLOSE_MARGIN,
        "planCommand": shlex.join(["collsweep", "calibrate", "--plan", _source(result)]),
        "collectives": list(groups),
        "panels": [_panel(panel, libraries, result) for panel in panels],
        "tables": [_table(selection, result) for selection in tables],
        "replays": list(map(_replays, replays)),
        "warnings": _warnings(everything),
        "provenance": _provenance(result, everything.values()),
        "config": result.tree.attrs["config"],
    }


def _source(result: Result) -> str:
    """What commands call the result."""
    return str(result.folder if result.path.name == TIMINGS else result.path)


def _dimensions(places: Sequence[Mapping[str, Any]]) -> list[Record]:
    values: dict[str, dict[str, str]] = {}
    for place in places:
        for name, value in place.items():
            values.setdefault(name, {})[str(value)] = wording.value_text(name, value)
    return [
        {"name": name, "title": wording.dimension_text(name), "values": [*own.items()]} for name, own in values.items()
    ]


def _place(place: Mapping[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in place.items()}


def _numbers(values: Floats) -> Any:
    """Nested lists, with five digits and None for what is not finite."""
    rounded = [float(f"{value:.5g}") if np.isfinite(value) else None for value in values.ravel().tolist()]
    return np.array(rounded, dtype=object).reshape(values.shape).tolist()


def _cells(own: Panel | Replays) -> Record:
    cells = {"seconds": _numbers(own.seconds), "status": own.status.tolist(), "reason": own.reason.tolist()}
    return {"place": _place(own.place), "labels": own.labels, **cells}


def _replays(replays: Replays) -> Record:
    return _cells(replays) | {"workloads": replays.workloads, "slowdown": _numbers(replays.slowdown)}


def _panel(panel: Panel, libraries: Sequence[str], result: Result) -> Record:
    races = [Standings(panel, library) for library in libraries]
    options = [word for name, value in panel.place.items() for word in usage.pick(name, value)]
    return _cells(panel) | {
        "collective": panel.collective,
        "nodes": panel.nodes,
        "ranksPerNode": panel.ranks_per_node,
        "sizes": panel.sizes,
        "sizeTexts": list(map(format_size, panel.sizes)),
        "blocks": panel.blocks.tolist(),
        "bandwidthTitle": panel.bandwidth_title,
        "explainOptions": shlex.join(["--result", _source(result), *options]),
        "standings": {own.library: _standings(own) for own in races if own.shown},
    }


def _standings(standings: Standings) -> Record:
    rows, columns = map(range, standings.winner.shape)
    return {
        "shown": standings.shown,
        "featured": standings.featured,
        "winners": standings.winners,
        "layers": standings.layers,
        "highlight": standings.highlight,
        "default": standings.default,
        "delegates": [[standings.delegates(row, column) for column in columns] for row in rows],
        "winner": standings.winner.tolist(),
        "gain": _numbers(standings.gain),
    }


def _table(selection: Selection, result: Result) -> Record:
    version = version_text(selection.policy.version_of(selection.library))
    calls = selection.close_calls(CLOSE_MARGIN)
    collectives = {}
    for name in selection.contests:
        close = [call._asdict() for call in calls if call.collective == name]
        collectives[name] = {
            "score": selection.score(name)._asdict(),
            "ruleCount": len(selection.table.rules[name]),
            "rules": [
                {
                    "ranks": own.rule.ranks.as_ranks(),
                    "sizes": own.rule.sizes.as_sizes(),
                    "label": own.rule.algorithm,
                    "runs": own.runs,
                    "score": own.score and own.score._asdict(),
                }
                for own in stretches_of(selection, name)
            ],
            "closeCalls": close[:_CLOSE_CALLS_SHOWN],
            "closeCallCount": len(close),
        }
    swept = [
        f"{label} takes {mean:.2f}{wording.TIMES} this table's time in the geometric mean, "
        f"and {worst:.2f}{wording.TIMES} at worst."
        for label, (mean, worst) in selection.against_swept_tables().items()
    ]
    return {
        "library": selection.library,
        "title": f"{TITLES[selection.library]} {version}".strip(),
        "default": selection.table.default,
        "place": _place(selection.place),
        "score": selection.score()._asdict(),
        "ruleCount": selection.table.rule_count,
        "maxRegret": selection.policy.max_regret,
        "commands": usage.commands(selection, _source(result)),
        "notes": swept + usage.baselines([selection.library]) + usage.notes(selection),
        "collectives": collectives,
    }


def _warnings(groups: Mapping[str, xr.Dataset]) -> list[str]:
    """The cells that should have had a time."""
    found = []
    advice = {Status.PENDING: "run the sweep again to complete it", Status.FAILED: ""}
    for status, fix in advice.items():
        reasons: Counter[str] = Counter()
        for group in groups.values():
            texts = reason_texts(group)
            reasons.update(texts[at] for at in group["reason"].to_numpy()[group["status"].to_numpy() == status])
        if reasons:
            why = fix or "; ".join(reason for reason, _ in reasons.most_common(_REASONS_SHOWN))
            found.append(f"{count(reasons.total(), 'cell')} {status.text}, so no algorithm wins there: {why}.")
    return found


def _provenance(result: Result, groups: Iterable[xr.Dataset]) -> list[tuple[str, str]]:
    attrs = result.tree.attrs
    cells = sum(np.bincount(group["status"].to_numpy().ravel(), minlength=len(Status)) for group in groups)
    tally = zip(Status, np.broadcast_to(cells, len(Status)).tolist(), strict=True)
    rows = {
        "Result": str(result.path),
        "Cells": ", ".join(f"{number:,} {status.text}" for status, number in tally if number),
        "Accuracy": attrs["accuracy"],
        "Input files": ", ".join(json.loads(attrs["files"])),
        "Seeds": ", ".join(map(str, json.loads(attrs["seeds"]))),
        "Versions": ", ".join(f"{name} {version}" for name, version in json.loads(attrs["versions"]).items()),
        "Core fingerprint": attrs["core_fingerprint"],
        "To repeat it": shlex.join(["collsweep", "reproduce", _source(result)]),
    }
    return [(name, text) for name, text in rows.items() if text]
