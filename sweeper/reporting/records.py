"""Selection tables as frames and as JSON."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from sweeper.inputs.json_file import format_json
from sweeper.inputs.wording import version_text
from sweeper.libraries.table import Table
from sweeper.libraries.table_file import FORMAT_VERSION, as_document, rule_keys
from sweeper.reporting.rows import rows_of
from sweeper.results.slices import joined
from sweeper.selection.selection import Score, Selection

_BOUNDS = ("min_ranks", "max_ranks", "min_size", "max_size")
_SCORE_COLUMNS = ("mean_regret", "worst_regret", "gain")
_CLOSE_CALLS = 24


def selections_frame(selections: Sequence[Selection]) -> pd.DataFrame:
    """A row for each rule, and for each range of the sweep that keeps the default."""
    places = dict.fromkeys(name for selection in selections for name in selection.place)
    records = (
        {"library": selection.library, "collective": collective, "runs": row.runs or row.rule.algorithm}
        | {name: joined(value) for name, value in selection.place.items()}
        | rule_keys(row.rule)
        | (_figures(row.score) if row.score else {})
        for selection in selections
        for collective in selection.grids
        for row in rows_of(selection, collective)
    )
    frame = _frame(records, ["library", *places, "collective", *_BOUNDS, "algorithm", "runs", *_SCORE_COLUMNS])
    return frame.astype(dict.fromkeys(_SCORE_COLUMNS, float))


def table_frame(table: Table) -> pd.DataFrame:
    records = ({"collective": name, **rule_keys(rule)} for name, rules in table.rules.items() for rule in rules)
    return _frame(records, ["collective", *_BOUNDS, "algorithm"])


def _frame(records: Iterable[dict[str, Any]], columns: Sequence[str]) -> pd.DataFrame:
    """A bound that a rule lacks is 0 or missing."""
    frame = pd.DataFrame(
        [{"min_ranks": 0, "min_size": 0, **record} for record in records], columns=columns, dtype=object
    )
    whole = (name for name in columns if name in _BOUNDS or pd.api.types.infer_dtype(frame[name]) == "integer")
    return frame.astype(dict.fromkeys(whole, "Int64")).infer_objects()


def _figures(score: Score) -> dict[str, float | None]:
    return {name: None if (value := getattr(score, name)) is None else round(value, 6) for name in _SCORE_COLUMNS}


def selections_json(selections: Sequence[Selection]) -> str:
    """One table as it can be read back, or several in a list."""
    documents = [as_document(selection.table) | {"derived": _derived(selection)} for selection in selections]
    return format_json(documents[0] if len(documents) == 1 else {"version": FORMAT_VERSION, "tables": documents})


def _derived(selection: Selection) -> dict[str, Any]:
    calls = selection.close_calls()[:_CLOSE_CALLS]
    return {
        "for": dict(selection.made_for),
        "among": selection.library,
        "library_version": version_text(selection.policy.version_of(selection.library)) or None,
        "max_regret": selection.policy.max_regret,
        "points_not_compared": sum(selection.undecided.values()),
        **_figures(selection.score()),
        "collectives": {name: _figures(selection.score(name)) for name in selection.grids},
        "replays": [replay._asdict() | {"gain": round(replay.gain, 6)} for replay in selection.replays],
        "close_calls": [call._replace(margin=round(call.margin, 6))._asdict() for call in calls],
    }
