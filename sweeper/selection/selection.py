"""A derived table, with what it is predicted to cost and to gain."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from simcore.labels import TABLE, Label
from sweeper.inputs.profile import Kind, Profile
from sweeper.libraries.policy import Policy
from sweeper.libraries.registry import WITH_FILES
from sweeper.libraries.table import Table
from sweeper.results.slices import Place
from sweeper.results.winners import TIE, ratio
from sweeper.selection.audit import Audit
from sweeper.selection.curves import Curves
from sweeper.selection.regret import RegretGrid

_CLEAR_LEAD = 1.1  # A smaller lead is a close call even between sure times.


class Choice(NamedTuple):
    """What a table does at one swept cell. A time that the sweep does not have is infinite."""

    curves: Curves
    size: int
    label: Label
    seconds: float
    best_seconds: float
    default_seconds: float

    @property
    def regret(self) -> float:
        return float(ratio(self.seconds, self.best_seconds)) - 1

    @property
    def gain(self) -> float:
        """A plain run's time over the table's."""
        return float(ratio(self.default_seconds, self.seconds))

    @property
    def calls(self) -> float | None:
        """Its weight in a profile."""
        job = self.curves.job
        return float(job.calls[self.curves.sizes.index(self.size)]) if job else None

    def with_time(self, seconds: float) -> "Choice":
        """The same choice with another time, which may be the new best."""
        return self._replace(seconds=seconds, best_seconds=min(seconds, self.best_seconds))


class Score(NamedTuple):
    cells: int
    mean_regret: float
    worst_regret: float
    gain: float | None  # The geometric mean, or for a profile that of all calls together. None without a default.
    least_gain: float | None
    most_gain: float | None


def score(choices: Sequence[Choice]) -> Score:
    timed = [choice for choice in choices if np.isfinite(choice.seconds) and choice.calls != 0]
    regrets = [choice.regret for choice in timed] or [0.0]
    compared = [choice for choice in timed if np.isfinite(choice.default_seconds)]
    gains = [choice.gain for choice in compared]
    times = [(choice.calls or 0) * choice.seconds for choice in compared]
    if not gains:
        return Score(len(timed), statistics.fmean(regrets), max(regrets), None, None, None)
    gain = statistics.fmean(gains, times) if any(times) else statistics.geometric_mean(gains)
    return Score(len(timed), statistics.fmean(regrets), max(regrets), gain, min(gains), max(gains))


class CloseCall(NamedTuple):
    collective: str
    nodes: int
    ranks_per_node: int
    size: int
    chosen: str
    rival: str
    margin: float  # The rival's time over the chosen one's, less 1.


class CallGain(NamedTuple):
    """All of a profile's calls of one kind. Times are those of one rank, in the mean over the job."""

    kind: Kind
    label: Label
    recorded_seconds: float
    default_seconds: float
    seconds: float

    @property
    def gain(self) -> float:
        return float(ratio(self.default_seconds, self.seconds))

    def saved(self, seconds: float) -> float:
        """What the gain takes off so much time."""
        return seconds * (1 - 1 / self.gain)


class Replayed(NamedTuple):
    """When a trace ends, or what a profile's calls take, under the default and under the table."""

    place: Place
    default_seconds: float
    seconds: float
    profile: Profile | None = None
    calls: Sequence[CallGain] = ()

    @property
    def saved_seconds(self) -> tuple[float, float]:
        """Of a profile's run: if all recorded time beyond the simulated is waiting for late ranks, and if none is."""
        least = sum(call.saved(min(call.recorded_seconds, call.default_seconds)) for call in self.calls)
        return least, sum(call.saved(call.recorded_seconds) for call in self.calls)

    @property
    def gain(self) -> float:
        return float(ratio(self.default_seconds, self.seconds))


@dataclass(frozen=True, eq=False)
class Selection:
    table: Table
    library: str  # The table's, or "any".
    policy: Policy
    choices: Sequence[Choice]
    grids: Mapping[str, RegretGrid] = field(repr=False)
    left_out: Mapping[str, Sequence[str]]  # For each reason, the "collective label"s that it bars.
    undecided: Mapping[str, int]  # For each reason, the swept points that it keeps from having a rule.
    under: Callable[[Policy], "Selection"] = field(
        repr=False
    )  # Derives the table again, without refining or auditing it.
    audit: Audit | None = None
    place: Place = field(default_factory=dict)
    replays: Sequence[Replayed] = ()  # For a workload's table.

    @property
    def made_for(self) -> Place:
        """The place, with the node counts, all else that the sweep held fixed, and the gains to compare runs with."""
        curves = [curve for grid in self.grids.values() for curve in grid.curves]
        layout = {
            "nodes": sorted({curve.job_layout[0] for curve in curves}),
            "ranks_per_node": sorted({curve.job_layout[1] for curve in curves}),
        }
        fixed = {name: value for curve in curves for name, value in curve.fixed.items()}
        return layout | dict(self.place) | fixed | ({"predicted": gains} if (gains := self._predicted()) else {})

    def _predicted(self) -> list[str]:
        """For each collective and layout, the gain at each size that has a rule; the least, if places differ."""
        gains: dict[str, dict[int, float]] = {}
        for choice in self.choices if self.library in WITH_FILES else ():
            if choice.label != self.table.default and 0 < choice.gain < np.inf and _is_as_benchmarked(choice.curves):
                curve = choice.curves
                by_size = gains.setdefault(f"{curve.collective} on {curve.nodes} x {curve.ranks_per_node}", {})
                by_size[choice.size] = min(choice.gain, by_size.get(choice.size, np.inf))
        return [f"{call}: {' '.join(f'{size}={gain:.2f}' for size, gain in gains[call].items())}" for call in gains]

    def score(self, collective: str | None = None) -> Score:
        return score([choice for choice in self.choices if collective in (None, choice.curves.collective)])

    def gains_assuming(self) -> dict[tuple[str, ...], float]:
        """The gain, before any audit, under each further assumption that would let something in."""
        flaws = []
        for collective, grid in self.grids.items() if self.library in WITH_FILES else ():
            labels = {label for curve in grid.curves for label in curve.labels if label.family == self.library}
            flaws += [self.policy.flaw(collective, label) for label in labels]
            flaws.append(self.policy.size_flaw(self.library, collective))
        names = sorted({flaw.assumption for flaw in flaws if flaw and flaw.assumption})
        options = dict.fromkeys([*((name,) for name in names), tuple(names)] if names else [])
        gains = {option: self.under(self.policy.assuming(option)).score().gain for option in options}
        return {option: gain for option, gain in gains.items() if gain is not None}

    def against_swept_tables(self) -> dict[str, tuple[float, float]]:
        """For each table that was swept, its time over this one's: the geometric mean and the worst."""
        ratios: dict[str, list[float]] = {}
        for choice in (choice for choice in self.choices if np.isfinite(choice.seconds)):
            curve = choice.curves
            for label, seconds in zip(curve.labels, curve.seconds[:, curve.sizes.index(choice.size)], strict=True):
                if label.family == TABLE and np.isfinite(seconds):
                    ratios.setdefault(label, []).append(ratio(seconds, choice.seconds))
        return {label: (statistics.geometric_mean(found), float(max(found))) for label, found in ratios.items()}

    def unsure_leaders(self) -> list[tuple[Choice, Label]]:
        """The choices that an unsure time clearly beats, each with the fastest such label that a rule could name."""
        found = []
        for choice in (choice for choice in self.choices if choice.curves.unsure):
            curve, size, grid = choice.curves, choice.size, self.grids[choice.curves.collective]
            times = {label: curve.unsure[label, size] for label in grid.labels if (label, size) in curve.unsure}
            leading = (
                label
                for label in sorted(times, key=times.__getitem__)
                if curve.corrected(times[label], label, size) * _CLEAR_LEAD < choice.best_seconds
                and grid.runs_as_timed(curve, label, size)
            )
            if leader := next(leading, None):
                found.append((choice, leader))
        return found

    def close_calls(self, margin: float = 0.1) -> list[CloseCall]:
        """The cells at which another schedule is within `margin` of the chosen one, the closest first."""
        calls = (call for choice in self.choices if (call := self._close_call(choice, margin)))
        return sorted(calls, key=lambda call: abs(call.margin))

    def _close_call(self, choice: Choice, margin: float) -> CloseCall | None:
        curve, grid = choice.curves, self.grids[choice.curves.collective]
        if not np.isfinite(choice.seconds):
            return None
        margins = ratio(grid.seconds[curve][curve.sizes.index(choice.size)], choice.seconds) - 1
        for at in np.argsort(margins).tolist():
            rival = grid.labels[at]
            if TIE - 1 < abs(margins[at]) <= margin and grid.runs_as_timed(curve, rival, choice.size):
                where = curve.collective, curve.nodes, curve.ranks_per_node, choice.size
                return CloseCall(*where, choice.label, rival, float(margins[at]))
        return None


def _is_as_benchmarked(curves: Curves) -> bool:
    """Whether a job of this layout alone would time the same calls."""
    return curves.is_alone and curves.ranks == curves.nodes * curves.ranks_per_node


def choices_of(table: Table, grid: RegretGrid) -> Iterator[Choice]:
    for curve in grid.curves:
        defaults = curve.times(table.default).tolist()
        for size, row, default in zip(curve.sizes, grid.seconds[curve].tolist(), defaults, strict=True):
            if np.isfinite(best := min(row)):
                label = table.label(curve.collective, curve.ranks, curve.table_size(size), curve.element_bytes)
                seconds = row[grid.labels.index(label)] if label in grid.labels else np.inf
                yield Choice(curve, size, label, seconds, best, default)
