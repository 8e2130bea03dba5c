"""Timings and tables as frames, CSV and JSON. A table's rows are its rules, and what its default runs between them."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from simcore.labels import Label
from simcore.status import Method, Status
from sweeper.execution.group import WORKLOADS
from sweeper.experiment.axes import FIXED
from sweeper.inputs.json_file import format_json
from sweeper.inputs.wording import version_text
from sweeper.libraries.dispatch import dispatch
from sweeper.libraries.table import Rule, Span, Table
from sweeper.libraries.table_file import FORMAT_VERSION, as_document, rule_keys
from sweeper.results.reader import reason_texts
from sweeper.results.slices import joined, unsure_seconds, valid_seconds
from sweeper.selection.doubts import DoubtRange, doubt_ranges
from sweeper.selection.selection import Choice, Replayed, Score, Selection, score

_BOUNDS = ("min_ranks", "max_ranks", "min_size", "max_size")
_SCORE_COLUMNS = ("mean_regret", "worst_regret", "gain")
_CLOSE_CALLS = 24
_VALUES = ("seconds", "status", "reason", "method")


class Row(NamedTuple):
    rule: Rule  # Names the default where the table has no rule.
    runs: Label | None  # What the default picks, where that is known.
    score: Score | None


def rows_of(selection: Selection, collective: str) -> list[Row]:
    choices = [choice for choice in selection.choices if choice.curves.collective == collective]
    rules = selection.table.rules[collective]
    if selection.grids[collective].is_weighted:  # The default differs between a profile's layouts of one rank count.
        taken = [(selection.table.lookup(collective, choice.curves.ranks, choice.size), choice) for choice in choices]
        called = ([choice for fired, choice in taken if fired == rule and choice.calls] for rule in rules)
        return [Row(rule, None, score(cells) if cells else None) for rule, cells in zip(rules, called, strict=True)]
    found: dict[tuple[Rule, Label | None], list[Choice]] = {(rule, None): [] for rule in rules}
    previous: dict[tuple[Span, Label | None], Rule] = {}
    for ranks, by_size in itertools.groupby(sorted(choices, key=_position), lambda choice: choice.curves.ranks):
        current = {}
        for rule, sizes, runs, cells in _ranges(selection, list(by_size)):
            if rule is None:
                before = previous.get((sizes, runs))
                cells = found.pop((before, runs), []) + cells if before else cells
                rule = Rule(selection.table.default, Span(before.ranks.first if before else ranks, ranks), sizes)
                current[sizes, runs] = rule
            found.setdefault((rule, runs), []).extend(cells)
        previous = current
    rows = [Row(rule, runs, score(cells) if cells else None) for (rule, runs), cells in found.items()]
    return sorted(rows, key=lambda row: (row.rule.ranks.first, row.rule.sizes.first))


def _position(choice: Choice) -> tuple[int, int]:
    curves = choice.curves
    return curves.ranks, choice.size if curves.imbalance == 1 else curves.table_size(choice.size)


def _ranges(
    selection: Selection, by_size: Sequence[Choice]
) -> Iterator[tuple[Rule | None, Span, Label | None, list[Choice]]]:
    """The runs of one rank count's cells that have the same rule, or the same pick of the default."""
    table = selection.table

    def decision(choice: Choice) -> tuple[Rule | None, Label | None]:
        curves = choice.curves
        if rule := table.lookup(curves.collective, curves.ranks, curves.table_size(choice.size)):
            return rule, None
        if table.default not in curves.labels:
            return None, None
        runs = dispatch(curves.call(table.default, choice.size)).runs
        return None, None if runs == table.default else runs

    groups = [(rule, runs, list(cells)) for (rule, runs), cells in itertools.groupby(by_size, decision)]
    first = _position(by_size[0])[1]
    for at, (rule, runs, cells) in enumerate(groups):
        last = _position(cells[-1])[1]
        if rule:
            last = rule.sizes.last
        elif at + 1 < len(groups):
            following, _, after = groups[at + 1]
            last = max(last, (following.sizes.first if following else _position(after[0])[1]) - 1)
        sizes = Span() if cells[0].curves.collective == "barrier" else Span(min(first, _position(cells[0])[1]), last)
        yield rule, sizes, runs, cells
        first = last + 1


def selections_frame(selections: Sequence[Selection]) -> pd.DataFrame:
    """A row for each rule, and for each range of the sweep that keeps the default."""
    places = dict.fromkeys(name for selection in selections for name in selection.place)
    records = (
        {"library": selection.library, "collective": collective, "runs": row.runs or row.rule.algorithm}
        | {name: joined(value) for name, value in selection.place.items()}
        | rule_keys(row.rule)
        | {"multiple_of": selection.table.multiple_of}
        | (_figures(row.score) if row.score else {})
        for selection in selections
        for collective in selection.grids
        for row in rows_of(selection, collective)
    )
    bounds = _bounds(selection.table for selection in selections)
    frame = _frame(records, ["library", *places, "collective", *bounds, "algorithm", "runs", *_SCORE_COLUMNS])
    return frame.astype(dict.fromkeys(_SCORE_COLUMNS, float))


def table_frame(table: Table) -> pd.DataFrame:
    records = ({"collective": name, **rule_keys(rule)} for name, rules in table.rules.items() for rule in rules)
    records = (record | {"multiple_of": table.multiple_of} for record in records)
    return _frame(records, ["collective", *_bounds([table]), "algorithm"])


def _bounds(tables: Iterable[Table]) -> tuple[str, ...]:
    return (*_BOUNDS, "multiple_of") if any(table.multiple_of > 1 for table in tables) else _BOUNDS


def _frame(records: Iterable[dict[str, Any]], columns: Sequence[str]) -> pd.DataFrame:
    """A bound that a rule lacks is 0 or missing."""
    rows = [{"min_ranks": 0, "min_size": 0, **record} for record in records]
    frame = pd.DataFrame(rows, columns=columns, dtype=object)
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
        "min_gain": selection.policy.min_gain_of(selection.library),
        "doubt": [_doubt(each) for each in doubt_ranges(selection)],
        "calls_audited": selection.audit.calls if selection.audit else 0,
        "points_not_compared": sum(selection.undecided.values()),
        **_figures(selection.score()),
        "collectives": {name: _figures(selection.score(name)) for name in selection.grids},
        "replays": list(map(_replay, selection.replays)),
        "close_calls": [call._replace(margin=round(call.margin, 6))._asdict() for call in calls],
    }


def _replay(replay: Replayed) -> dict[str, Any]:
    record = {name: getattr(replay, name) for name in ("place", "default_seconds", "seconds")}
    if replay.profile:
        least, most = (round(seconds / replay.profile.whole_seconds, 6) for seconds in replay.saved_seconds)
        record |= {"share_saved": most, "least_share_saved": least, "run_seconds": replay.profile.job.run_seconds}
    return record | {"gain": round(replay.gain, 6)}


def _doubt(doubt: DoubtRange) -> dict[str, Any]:
    return doubt._asdict() | {name: round(getattr(doubt, name), 4) for name in ("error", "min_gain")}


def timings_frame(groups: Mapping[str, xr.Dataset]) -> pd.DataFrame:
    """A row for each cell but the excluded. A coordinate that means nothing to a collective is missing in its rows."""
    frame = pd.concat([_group_frame(name, group) for name, group in groups.items()], ignore_index=True)
    first = [name for name in ("collective", *FIXED) if name in frame]
    return frame[[*first, *(name for name in frame if name not in (*first, *_VALUES)), *_VALUES]]


def _group_frame(name: str, group: xr.Dataset) -> pd.DataFrame:
    seconds = valid_seconds(group).fillna(unsure_seconds(group))
    frame = group.drop_vars("time").assign(seconds=seconds).to_dataframe().reset_index()
    frame = frame[frame["status"] != Status.EXCLUDED]
    frame = frame.assign(
        status=np.array([status.text for status in Status])[frame["status"]],
        reason=np.array(reason_texts(group), dtype=object)[frame["reason"]],
        method=np.array([method.name.lower() for method in Method])[frame["method"]],
        **({} if name == WORKLOADS else {"collective": name}),
    )
    # So whole numbers stay whole beside another collective's gaps.
    return frame.astype(dict.fromkeys(frame.select_dtypes("integer"), "Int64"))


def csv_text(frame: pd.DataFrame) -> str:
    texts = {name: frame[name].map(_inert) for name in frame.select_dtypes(exclude="number")}
    return str(frame.assign(**texts).to_csv(index=False, lineterminator="\n"))


def _inert(value: Any) -> Any:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
