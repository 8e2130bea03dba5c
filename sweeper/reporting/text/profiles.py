"""A profile, and the change between two, as text and as data."""

import csv
import io
import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from simcore.units import format_size, format_time
from sweeper.inputs.profile import COLUMNS, PROMISES, Kind, Profile
from sweeper.inputs.wording import count, some
from sweeper.reporting.text.layout import Printable, columns, paragraphs

if TYPE_CHECKING:
    import pandas as pd

KIND_TITLES = ("collective", "ranks", "nodes", "size")
MOST_KINDS = 20  # in a list


def kind_cells(kind: Kind) -> list[str]:
    size = "" if kind.collective.endswith("barrier") else format_size(kind.size)
    return [kind.collective, f"{kind.ranks:,}", f"{kind.nodes:,}", size]


def kinds_text(titles: list[str], rows: list[list[str]], limit: int = MOST_KINDS, texts: int = 0) -> str:
    """Rows that start with `kind_cells`. Their last `texts` columns are no numbers."""
    titles = [*KIND_TITLES, *titles]
    more = f"\n  and {count(len(rows) - limit, 'shorter kind')}" if len(rows) > limit else ""
    return columns([titles, *rows[:limit]], range(1, len(titles) - texts), "  ") + more


@dataclass(frozen=True, repr=False)
class ProfileReport(Printable):
    profile: Profile
    status: int  # The command's.

    def to_dataframe(self) -> "pd.DataFrame":
        """The rows of the file."""
        import pandas as pd  # A job need not wait for this.

        return pd.DataFrame(self.profile.records(), columns=COLUMNS)

    def to_csv(self) -> str:
        writer = csv.DictWriter(text := io.StringIO(), COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: _field(value) for name, value in row.items()} for row in self.profile.records())
        return text.getvalue()

    def __str__(self) -> str:
        profile = self.profile
        run = profile.whole_seconds
        rows = []
        for kind, row in profile.longest_first():
            times = [format_time(row.seconds), f"{profile.seconds([kind]) / run:.1%}"]
            rows.append([*kind_cells(kind), f"{row.calls:,.0f}", *times, "" if kind.tunable else "not tunable"])
        said = (
            f"Wrote {profile.name}: {count(profile.ranks, 'rank')} on {count(profile.nodes, 'node')} ran for "
            f"{format_time(run)}, {profile.seconds(profile.tunable) / run:.1%} of it in collectives that can be tuned."
        )
        table = [kinds_text(["calls", "time", "of the run", ""], rows, texts=1)] if rows else []
        if not profile.tunable:
            return "\n".join([*table, paragraphs([said])])
        library, _, release = (profile.job.library or "").partition(" ")
        kept = [f"--{name.replace('_', '-')}" for name in PROMISES if profile.kept(name)]
        run_line = ["collsweep", "run", "name=app", "platforms=ours.yaml", f"workloads={profile.name}"]
        select = ["collsweep select outputs/app --format", library, "--library-version", release, "--out tuning"]
        advice = f"{'If all its runs are like this one, add ' + ' '.join(kept) + '. ' if kept else ''}To tune for it:"
        notes = paragraphs([said, *promise_notes(profile), advice])
        return "\n".join([*table, notes, f"  {shlex.join(run_line)}", f"  {' '.join(select)}"])


def _field(value: Any) -> Any:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.9f}" if isinstance(value, float) else value


def promise_notes(profile: Profile) -> Iterator[str]:
    for promise in PROMISES:
        if kinds := profile.breaking(promise):
            yield f"`{promise}=True` did not hold in that run: see {some(list(map(str, kinds)), 2)}."
    if kept := [f"`{promise}=True`" for promise in PROMISES if profile.kept(promise)]:
        yield f"{' and '.join(kept)} held in that run."


@dataclass(frozen=True, repr=False)
class ProfileDifference(Printable):
    """Between two runs of an application. A gain is the time before over the time after."""

    before: Profile
    after: Profile
    limit: int

    @property
    def kinds(self) -> list[Kind]:
        """Those of both, the longest first."""
        return [kind for kind, _ in self.before.longest_first() if self.before.calls(kind) and self._made_after(kind)]

    def _made_after(self, kind: Kind) -> bool:
        return kind in self.after.rows and bool(self.after.calls(kind))

    def _seconds(self, kinds: list[Kind]) -> tuple[float, float]:
        """The second is for as many calls as the first."""
        before, after = self.before, self.after
        return before.seconds(kinds), sum(
            after.seconds([kind]) * before.calls(kind) / after.calls(kind) for kind in kinds
        )

    @property
    def gain(self) -> float | None:
        """Of the collectives that both runs made."""
        return _gain(*self._seconds(self.kinds))

    @property
    def run_gain(self) -> float | None:
        """Of the whole run, if both profiles have its time."""
        return _gain(self.before.job.run_seconds, self.after.job.run_seconds)

    @property
    def causes(self) -> list[str]:
        """What else than the collectives' speed differs."""
        before, after, shared = self.before, self.after, set(self.kinds)
        jobs = zip(before.job._fields, before.job, after.job, strict=True)
        found = [
            f"{key} {old} and {new}" for key, old, new in jobs if old and new and old != new and key != "run_seconds"
        ]
        for profile in (before, after):
            if others := len(profile.rows.keys() - shared):
                found.append(f"{count(others, 'kind')} of call only in {profile.name}")
        if recounted := sum(before.rows[kind].calls != after.rows[kind].calls for kind in shared):
            found.append(f"{count(recounted, 'kind')} with another number of calls, scaled to that of {before.name}")
        return found

    def __str__(self) -> str:
        rows = [[*kind_cells(kind), *_change(*self._seconds([kind]))] for kind in self.kinds]
        totals = {"Collectives": self._seconds(self.kinds)} if rows else {}
        if self.run_gain:
            totals["The whole run"] = self.before.job.run_seconds or 0, self.after.job.run_seconds or 0
        notes = [
            "{}: {} before and {} after, a gain of {}.".format(name, *_change(*pair)) for name, pair in totals.items()
        ]
        if causes := self.causes:
            notes.append(f"The runs differ in more than speed: {'; '.join(causes)}.")
        table = kinds_text(["before", "after", "gain"], rows, self.limit) if rows else "The runs share no kind of call."
        return f"{table}\n{paragraphs(notes)}"

    def to_json(self) -> str:
        rows = [
            kind._asdict() | dict(zip(("before", "after"), self._seconds([kind]), strict=True)) for kind in self.kinds
        ]
        gains = {"gain": self.gain, "run_gain": self.run_gain}
        return json.dumps({"version": 1, "causes": self.causes, **gains, "calls": rows}, indent=1)


def _gain(before: float | None, after: float | None) -> float | None:
    return before / after if before and after else None


def _change(before: float, after: float) -> list[str]:
    return [format_time(before), format_time(after), f"{gain:.2f}x" if (gain := _gain(before, after)) else "-"]
