"""Changes between two results, as text and as JSON."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from simcore.status import Status
from simcore.units import format_size, format_time
from sweeper.inputs.wording import count, value_text
from sweeper.reporting.text.layout import Printable, heading, wrapped
from sweeper.results.changes import Changes


@dataclass(frozen=True, repr=False)
class Difference(Printable):
    """Between two results. Each of the `groups` has frames of the `cells` and the `winners` that changed."""

    causes: Sequence[str]  # What differs in how they were made.
    groups: Mapping[str, Changes]
    limit: int  # The lines of each list in the text.
    sides: Sequence[str] = ()

    def __str__(self) -> str:
        groups = self.groups.values()
        parts = [_changes_text(name, changes, self.limit, self.sides) for name, changes in self.groups.items()]
        if not any(changes.compared for changes in groups):
            parts.append("The results have no cell in common.")
        elif not any(len(changes.cells) or len(changes.winners) for changes in groups):
            parts.append("No time and no winner changed.")
        return _causes_text("How they were made", self.causes) + "\n".join(parts)

    def to_json(self) -> str:
        document = {name: _document(changes) for name, changes in self.groups.items()}
        return json.dumps({"version": 1, "causes": self.causes, "groups": document}, indent=1)


class Reproduction(Difference):
    """Between a result and its cells as today's code gives them. It is true if none differs."""

    @property
    def cells(self) -> int:
        return sum(changes.only_before + changes.compared for changes in self.groups.values())

    def __bool__(self) -> bool:
        return not any(len(changes.cells) or changes.only_before for changes in self.groups.values())

    def __str__(self) -> str:
        differing = {name: changes for name, changes in self.groups.items() if len(changes.cells)}
        lost = sum(changes.only_before for changes in self.groups.values())
        verdict = f"Reproduced: {count(self.cells, 'cell')} simulated again, and no difference."
        if not self:
            gone = f", and {lost:,} failed or no longer exist" if lost else ""
            number = sum(len(changes.cells) for changes in differing.values())
            verdict = wrapped(f"Not reproduced: {number:,} of {count(self.cells, 'cell')} differ{gone}.")
        parts = [*(_changes_text(name, changes, self.limit) for name, changes in differing.items()), verdict]
        return _causes_text("Changed since the result was made", self.causes) + "\n".join(parts)


def _causes_text(title: str, causes: Iterable[str]) -> str:
    lines = [_item(cause) for cause in causes]
    return "\n".join([heading(title), *lines, "", ""]) if lines else ""


def _changes_text(name: str, changes: Changes, limit: int, sides: Sequence[str] = ()) -> str:
    """With `sides`, which name the results, also their winners and the cells that only one has."""
    facts = [f"{len(changes.cells):,} of {count(changes.compared, 'cell')} changed{_spread(changes.cells)}"]
    lines = _cell_lines(changes.cells, limit)
    if sides:
        only = zip((changes.only_before, changes.only_after), sides, strict=True)
        facts += [f"{number:,} only in {side}" for number, side in only if number]
        if runs := list(_winner_lines(changes)):
            lines.append(f"  The winner changed at {count(len(changes.winners), 'point')}:")
            lines += [_item(run, "    ") for run in runs[:limit]] + _more(len(runs) - limit)
    return "\n".join([heading(wrapped(f"{name}: {'; '.join(facts)}", hanging="  ")), *lines, ""])


def _document(changes: Changes) -> dict[str, Any]:
    def plain(key: str, value: Any) -> Any:
        if key.startswith("status_"):
            return Status(value).text
        return None if isinstance(value, float) and not math.isfinite(value) else value

    document = {name: getattr(changes, name) for name in ("compared", "only_before", "only_after")}
    for name in ("cells", "winners"):
        rows = getattr(changes, name).reset_index().to_dict("records")
        document[name] = [{key: plain(key, value) for key, value in row.items()} for row in rows]
    return document


def _spread(cells: pd.DataFrame) -> str:
    ratios = cells["after"] / cells["before"] if len(cells) else np.zeros(0)
    ratios = ratios[np.isfinite(ratios)]
    return f", by {_percent(ratios.min())} to {_percent(ratios.max())}" if len(ratios) else ""


def _cell_lines(cells: pd.DataFrame, limit: int) -> list[str]:
    if not len(cells):
        return []
    with np.errstate(divide="ignore"):
        distance = np.abs(np.log(cells["after"] / cells["before"]))
    distance = distance.where(cells["status_before"] == cells["status_after"], np.inf)
    lines = ["  Largest changes:"]
    for row in cells.iloc[np.argsort(-distance.to_numpy(), kind="stable")[:limit]].itertuples():
        point = dict(zip(cells.index.names, row.Index, strict=True))
        size = f" at {format_size(point.pop('size'))}" if "size" in point else ""
        name = point.pop("algorithm" if "algorithm" in point else "selector")
        change = f"{_value(row.before, row.status_before)} -> {_value(row.after, row.status_after)}"
        if row.status_before == row.status_after and row.before:
            change += f" ({_percent(row.after / row.before)})"
        lines.append(_item(f"{name}{size} on {_point_text(point)}: {change}", "    "))
    return lines + _more(len(cells) - limit)


def _winner_lines(changes: Changes) -> Iterator[str]:
    """A line for each run of neighbouring sizes with the same change, the costliest first."""
    if not len(changes.winners):
        return
    frame = changes.winners.reset_index()
    dims = [dim for dim in changes.winners.index.names if dim != "size"]
    frame = frame.sort_values([*dims, "size"] if changes.sizes else dims)
    frame["run"] = np.searchsorted(changes.sizes, frame["size"]) - np.arange(len(frame)) if changes.sizes else 0
    runs = [run for _, run in frame.groupby([*dims, "before", "after", "run"], sort=False)]
    for run in sorted(runs, key=lambda run: -run["loss"].max()):
        first, loss = run.iloc[0], run["loss"].max()
        ends = dict.fromkeys(map(format_size, run["size"].iloc[[0, -1]].tolist())) if changes.sizes else ()
        place = " on ".join(filter(None, ["..".join(ends), _point_text({dim: first[dim] for dim in dims})]))
        cost = f"which is now up to {_percent(loss)[1:]} slower" if math.isfinite(loss) else "which has no time now"
        yield f"{place}: {first['after']} replaces {first['before']}, {cost}"


def _point_text(point: Mapping[str, Any]) -> str:
    words = {"platform": "{}", "workload": "{}", "nodes": "{} nodes", "ranks_per_node": "{} per node"}
    return ", ".join(
        words.get(dim, f"{dim} {{}}").format(value_text(dim, value))
        for dim, value in point.items()
        if (dim, value) != ("ranks_per_node", 1)
    )


def _value(seconds: float, status: int) -> str:
    if status == Status.UNSURE:
        return f"{format_time(seconds)} (unsure)"
    return format_time(seconds) if status == Status.DONE else Status(status).text


def _percent(ratio: float) -> str:
    change = 100 * (ratio - 1)
    return f"{change:+.2g}%" if abs(change) < 1 else f"{change:+,.1f}%"


def _more(hidden: int) -> list[str]:
    return [f"    and {hidden:,} more"] if hidden > 0 else []


def _item(text: str, indent: str = "  ") -> str:
    return wrapped(text, indent, indent + "  ")
