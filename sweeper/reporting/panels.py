"""What every plot is drawn from: one collective's times at one place, and who wins there."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from simcore.arrays import Array, Floats, Ints
from simcore.errors import unknown
from simcore.labels import Label
from simcore.status import Status
from sweeper.libraries.policy import ANY
from sweeper.libraries.probes import Probe, course
from sweeper.libraries.table import LIBRARIES
from sweeper.selection.contest import TIE

CELL_DIMS = ("algorithm", "nodes", "size")
REPLAY_DIMS = ("selector", "workload")
NOBODY = -1
# In the others, the size is one block of a buffer that has one for each rank.
_WHOLE_BUFFER = frozenset({"allreduce", "bcast", "exscan", "reduce", "scan"})


@dataclass(frozen=True, eq=False)
class Panel:
    """The arrays are [label, nodes, size]. A place has a value for every other dimension."""

    collective: str
    place: dict[str, Any]
    labels: list[str]
    nodes: list[int]
    sizes: list[int]
    seconds: Floats  # NaN where there is no valid time.
    status: Ints
    reason: Ints
    ranks_per_node: int
    element_bytes: int

    @property
    def whole_buffer(self) -> bool:
        return self.collective in _WHOLE_BUFFER

    @property
    def blocks(self) -> Ints:
        """For each node count, how many times the size fits into a rank's buffer."""
        return np.array([1 if self.whole_buffer else nodes * self.ranks_per_node for nodes in self.nodes])

    @property
    def bandwidth_title(self) -> str:
        return "size / time" if self.whole_buffer else "size \N{MULTIPLICATION SIGN} ranks / time"

    def probe(self, label: int, row: int, column: int) -> Probe:
        ranks, size = self.nodes[row] * self.ranks_per_node, self.sizes[column]
        return Probe(self.collective, self.labels[label], ranks, size, self.ranks_per_node, self.element_bytes)


@dataclass(frozen=True, eq=False)
class Replays:
    """The workloads' times at one place. The arrays are [label, workload], and a label is a selector."""

    place: dict[str, Any]
    labels: list[str]
    workloads: list[str]
    seconds: Floats
    status: Ints
    reason: Ints

    @property
    def slowdown(self) -> Floats:
        """Each time over that of the workload's fastest selector."""
        return _ratio(self.seconds, np.fmin.reduce(self.seconds))


@dataclass(frozen=True, eq=False)
class Standings:
    """The race among one library's algorithms, or among all. Labels are given by their index in the panel."""

    panel: Panel
    library: str

    @cached_property
    def shown(self) -> list[int]:
        """Swept tables are shown beside every library."""
        labels = self.panel.labels
        return [
            at
            for at, label in enumerate(labels)
            if self.library == ANY or Label(label).family in (self.library, "table")
        ]

    @cached_property
    def default(self) -> int | None:
        labels = self.panel.labels
        wanted = (f"{name}.default" for name in LIBRARIES if self.library in (name, ANY))
        return next((labels.index(label) for label in wanted if label in labels), None)

    @cached_property
    def winner(self) -> Ints:
        """[nodes, size]. A tie goes to an algorithm that ran under its own name, then to the most frequent winner.

        Nobody wins where an entrant is pending or failed, since that one may be the fastest.
        """
        panel = self.panel
        entrants = [at for at in self.shown if Label(panel.labels[at]).family != "table"] or self.shown
        decided = ~np.isin(panel.status[entrants], [Status.PENDING, Status.FAILED]).any(axis=0)
        fastest = is_fastest(panel.seconds[entrants]) & decided
        order = np.argsort(-fastest.sum(axis=(1, 2)), kind="stable")
        winner = np.full(panel.seconds.shape[1:], NOBODY)
        for row, column in np.argwhere(fastest.any(axis=0)).tolist():
            tied = [entrants[at] for at in order[fastest[order, row, column]]]
            named = [at for at in tied if not Label(panel.labels[at]).is_default] or tied
            honest = (at for at in named if len(tied) == 1 or not course(panel.probe(at, row, column)).falls_back)
            winner[row, column] = next(honest, self.default if self.default in tied else tied[0])
        return winner

    def delegates(self, row: int, column: int) -> dict[int, str]:
        """What the default runs in a cell, and what those that tie with the winner fall back on."""
        panel, winner = self.panel, self.winner[row, column]
        seconds = panel.seconds[:, row, column]
        best = np.nan if winner == NOBODY else seconds[winner]
        asked = [at for at in self.shown if at == self.default or (at != winner and seconds[at] == best)]
        runs = {at: course(panel.probe(at, row, column)).runs for at in asked}
        return {at: label for at, label in runs.items() if label and label != panel.labels[at]}

    @property
    def winners(self) -> list[int]:
        """Those that win somewhere, from the smallest sizes to the largest."""
        columns = np.indices(self.winner.shape)[1]
        return sorted(set(self.winner.ravel().tolist()) - {NOBODY}, key=lambda at: columns[self.winner == at].mean())

    @cached_property
    def gain(self) -> Floats:
        """[nodes, size]: the default's time over the winner's."""
        seconds = self.panel.seconds
        if self.default is None:
            return np.full(self.winner.shape, np.nan)
        best = np.where(self.winner == NOBODY, np.nan, np.take_along_axis(seconds, self.winner[None], axis=0)[0])
        return _ratio(seconds[self.default], best)

    @property
    def featured(self) -> list[int]:
        """The lines worth drawing: all if they are few, and else the winners and what they are measured against."""
        labels, winners = self.panel.labels, self.winners
        references = [at for at in self.shown if Label(labels[at]).is_default or Label(labels[at]).family == "table"]
        return list(dict.fromkeys([*winners, *(self.shown if len(self.shown) <= 8 else ()), *references]))

    @property
    def layers(self) -> list[int]:
        """The order in which to draw lines. Where they coincide, a winner shows, under the default's dashes."""
        winners = self.winners
        return sorted(self.shown, key=lambda at: (Label(self.panel.labels[at]).is_default, at in winners))

    @property
    def highlight(self) -> tuple[int, int]:
        """The row and column of the largest gain, or else the last."""
        backwards = np.nan_to_num(self.gain.round(6), nan=1).ravel()[::-1]
        return divmod(backwards.size - 1 - int(backwards.argmax()), len(self.panel.sizes))


def is_fastest(seconds: Floats) -> Array:
    """Along the first axis."""
    fastest: Array = seconds <= np.fmin.reduce(seconds, initial=np.inf) * TIE
    return fastest


def valid_seconds(timings: xr.Dataset) -> xr.DataArray:
    return timings["time"].where(timings["status"].isin([Status.DONE, Status.MEASURED]))


def libraries_among(groups: Iterable[xr.Dataset], wanted: str | None = None) -> list[str]:
    """The `wanted` one, or else each that was swept, and "any" unless one of them has all the algorithms."""
    labels = [label for group in groups for label in group["algorithm"].to_numpy().ravel().tolist()]
    families = {Label(label).family for label in labels} - {"table"}
    found = [name for name in LIBRARIES if name in families]
    if wanted not in (None, ANY, *found):
        raise unknown("library", wanted, [*found, ANY])
    if wanted:
        return [wanted]
    return found if not labels or len(found) == len(families) == 1 else [*found, ANY]


def panels_of(collective: str, timings: xr.Dataset) -> Iterator[Panel]:
    """One for each place, without the labels, node counts and sizes that were not asked for there."""
    timings = with_dims(timings, CELL_DIMS).sortby(["nodes", "size"])
    for place, scalars, axes, arrays in _places(timings, CELL_DIMS):
        labels, nodes, sizes = axes
        calls = scalars.get("ranks_per_node", 1), scalars.get("element_bytes", 8)
        yield Panel(collective, place, labels, nodes, sizes, arrays[0], arrays[1], arrays[2], *calls)


def replays_of(timings: xr.Dataset) -> Iterator[Replays]:
    for place, _, (labels, workloads), arrays in _places(with_dims(timings, REPLAY_DIMS), REPLAY_DIMS):
        yield Replays(place, labels, workloads, *arrays)


def _ratio(seconds: Floats, fastest: Floats) -> Floats:
    """An empty call can take no time. Nothing else has a ratio to that."""
    return np.where(seconds == fastest, 1, seconds / np.where(fastest > 0, fastest, np.nan))


def with_dims(timings: xr.Dataset, dims: Sequence[str]) -> xr.Dataset:
    """Restores the dimensions that a user's `sel` dropped."""
    wanted = ("platform", "ranks_per_node", *dims)
    return timings.expand_dims([dim for dim in wanted if dim in timings.coords and not timings[dim].ndim])


def _places(
    timings: xr.Dataset, inner: Sequence[str]
) -> Iterator[tuple[dict[str, Any], dict[str, Any], list[list[Any]], list[Array]]]:
    """The place, all coordinates that it fixes, the values along `inner`, and seconds, status and reason."""
    outer = [str(dim) for dim in timings["time"].dims if dim not in inner]
    variables = (valid_seconds(timings), timings["status"], timings["reason"])
    arrays = [variable.transpose(*outer, *inner).to_numpy() for variable in variables]
    axes = [timings[dim].to_numpy() for dim in inner]
    fixed = {str(name): own.variable for name, own in timings.coords.items() if set(own.dims) <= set(outer)}
    for index in np.ndindex(*arrays[0].shape[: len(outer)]):
        asked = arrays[1][index] != Status.EXCLUDED
        if not asked.any():
            continue
        kept = [np.unique(along) for along in asked.nonzero()]
        at = dict(zip(outer, index, strict=True))
        scalars = {name: own.to_numpy().item(*(at[str(dim)] for dim in own.dims)) for name, own in fixed.items()}
        yield (
            {dim: scalars[dim] for dim in outer},
            scalars,
            [axis[own].tolist() for axis, own in zip(axes, kept, strict=True)],
            [array[index][np.ix_(*kept)] for array in arrays],
        )
