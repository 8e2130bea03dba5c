"""Tables as CSV and as JSON."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from simcore.errors import InputError
from sweeper.inputs.errors import blamed
from sweeper.inputs.files import read_file
from sweeper.inputs.json_file import decode, format_json, parse_json
from sweeper.libraries.policy import version_text
from sweeper.libraries.table import Table
from sweeper.libraries.table_file import FORMAT_VERSION, as_document, parse_table, rule_keys
from sweeper.selection.selection import CloseCall, Score, Selection
from sweeper.selection.stretches import stretches_of

_RULE_COLUMNS = ("collective", "min_ranks", "max_ranks", "min_size", "max_size", "algorithm")
_SCORE_COLUMNS = ("mean_regret", "worst_regret", "gain")
_CLOSE_CALLS = 24


def selections_csv(selections: Sequence[Selection]) -> str:
    """A line for each rule, and for each stretch of the sweep that keeps the default."""
    places = dict.fromkeys(name for selection in selections for name in selection.place)
    records = (
        {"library": selection.library, "collective": collective, "runs": own.runs or own.rule.algorithm}
        | {name: " and ".join(map(str, at)) if isinstance(at, list) else at for name, at in selection.place.items()}
        | rule_keys(own.rule)
        | (_figures(own.score) if own.score else {})
        for selection in selections
        for collective in selection.contests
        for own in stretches_of(selection, collective)
    )
    return _csv(["library", *places, *_RULE_COLUMNS, "runs", *_SCORE_COLUMNS], records)


def table_csv(table: Table) -> str:
    listed = as_document(table)["collectives"]
    return _csv(_RULE_COLUMNS, ({"collective": name, **rule} for name, rules in listed.items() for rule in rules))


def table_json(table: Table) -> str:
    return format_json(as_document(table))


def _csv(columns: Sequence[str], records: Iterator[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    for record in records:
        writer.writerow({key: inert(value) for key, value in {"min_ranks": 0, "min_size": 0, **record}.items()})
    return text.getvalue()


def inert(value: Any) -> Any:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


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
        "collectives": {name: _figures(selection.score(name)) for name in selection.contests},
        "replays": [own._asdict() | {"gain": round(own.gain, 6)} for own in selection.replays],
        "close_calls": [call._replace(margin=round(call.margin, 6))._asdict() for call in calls],
    }


def read_close_calls(path: str | Path) -> list[CloseCall]:
    """Those that `select --format json` wrote with a table."""
    content = read_file(Path(path))
    parse_table(content, str(path))
    with blamed(str(path)):
        try:
            return [CloseCall(**call) for call in parse_json(decode(content))["derived"]["close_calls"]]
        except (InputError, KeyError, TypeError):
            raise InputError(
                "it lists no close calls; give a result folder or what `select --format json` wrote"
            ) from None
