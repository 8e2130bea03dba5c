"""What every plot is drawn from: one collective's times at one place, and who wins there."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from simcore.arrays import Floats, Ints
from simcore.labels import TABLE, Label
from simcore.status import Status
from sweeper.inputs import values
from sweeper.libraries.checks import WHOLE_BUFFER
from sweeper.libraries.dispatch import AlgorithmCall, dispatch
from sweeper.libraries.registry import ANY, LIBRARIES, libraries_of
from sweeper.results.slices import Slice
from sweeper.results.winners import NOBODY, winners

CELL_DIMS = ("algorithm", "nodes", "size")
REPLAY_DIMS = ("selector", "workload")


class Panel(Slice):
    """The arrays are [label, nodes, size]."""

    @property
    def nodes(self) -> list[int]:
        return self.axes[0]

    @property
    def sizes(self) -> list[int]:
        return self.axes[1]

    @property
    def ranks_per_node(self) -> int:
        return int(self.scalars.get("ranks_per_node", 1))

    @property
    def blocks(self) -> Ints:
        """For each node count, how many times the size fits into a rank's buffer."""
        return np.array([1 if self.group in WHOLE_BUFFER else nodes * self.ranks_per_node for nodes in self.nodes])

    @property
    def bandwidth_title(self) -> str:
        return "size / time" if self.group in WHOLE_BUFFER else "size \N{MULTIPLICATION SIGN} ranks / time"

    def call(self, label: Label, row: int, column: int) -> AlgorithmCall:
        ranks, element_bytes = self.nodes[row] * self.ranks_per_node, self.scalars.get("element_bytes", 8)
        return AlgorithmCall(self.group, label, ranks, self.sizes[column], self.ranks_per_node, element_bytes)


class Replays(Slice):
    """The arrays are [label, workload], and a label is a selector."""

    @property
    def workloads(self) -> list[str]:
        return self.axes[0]

    @property
    def slowdown(self) -> Floats:
        """Each time over that of the workload's fastest selector."""
        return _plotted_ratio(self.seconds, np.fmin.reduce(self.seconds))


@dataclass(frozen=True, eq=False)
class DecisionMap:
    """The winners among one library's algorithms, or among all. Labels are given by their index in the panel."""

    panel: Panel
    library: str

    @cached_property
    def shown(self) -> list[int]:
        """Swept tables are shown beside every library."""
        labels = self.panel.labels
        return [at for at, label in enumerate(labels) if self.library == ANY or label.family in (self.library, TABLE)]

    @cached_property
    def _plain(self) -> list[int]:
        """What a plain run takes: the node-aware algorithm where that applies, and else the flat default."""
        labels, shared = self.panel.labels, self.panel.ranks_per_node > 1
        for name, library in LIBRARIES.items():
            if self.library in (name, ANY) and library.default in labels:
                tried = (library.first_plain() if shared else None, library.default)
                return [labels.index(label) for label in tried if label and label in labels]
        return []

    @property
    def default(self) -> int | None:
        return next(iter(self._plain), None)

    @cached_property
    def winner(self) -> Ints:
        """[nodes, size]"""
        panel, shown = self.panel, self.shown
        won = winners([panel.labels[at] for at in shown], panel.seconds[shown], panel.status[shown], panel.call)
        return np.where(won == NOBODY, NOBODY, np.take(shown, won))

    def dispatched(self, row: int, column: int) -> dict[int, Label]:
        """What the default runs in a cell, and what those that tie with the winner fall back on."""
        panel, winner = self.panel, self.winner[row, column]
        seconds = panel.seconds[:, row, column]
        best = np.nan if winner == NOBODY else seconds[winner]
        asked = [at for at in self.shown if at in self._plain or (at != winner and seconds[at] == best)]
        runs = {at: dispatch(panel.call(panel.labels[at], row, column)).runs for at in asked}
        return {at: label for at, label in runs.items() if label and label != panel.labels[at]}

    @property
    def winners(self) -> list[int]:
        """Those that win somewhere, from the smallest sizes to the largest."""
        columns = np.indices(self.winner.shape)[1]
        return sorted(set(self.winner.ravel().tolist()) - {NOBODY}, key=lambda at: columns[self.winner == at].mean())

    @cached_property
    def gain(self) -> Floats:
        """[nodes, size]: a plain run's time over the winner's."""
        seconds = self.panel.seconds
        if self.default is None:
            return np.full(self.winner.shape, np.nan)
        best = np.where(self.winner == NOBODY, np.nan, np.take_along_axis(seconds, self.winner[None], axis=0)[0])
        declined = self.panel.status[self.default] == Status.NOT_APPLICABLE
        return _plotted_ratio(np.where(declined, seconds[self._plain[-1]], seconds[self.default]), best)

    @property
    def featured(self) -> list[int]:
        """The lines worth drawing: all if they are few, and else the winners and what they are measured against."""
        labels, winners = self.panel.labels, self.winners
        references = [
            at for at in self.shown if at in self._plain or labels[at].is_default or labels[at].family == TABLE
        ]
        return list(dict.fromkeys([*winners, *(self.shown if len(self.shown) <= 8 else ()), *references]))

    @property
    def layers(self) -> list[int]:
        """The order in which to draw lines. Where they coincide, a winner shows, under the default's dashes."""
        winners = self.winners
        return sorted(self.shown, key=lambda at: (self.panel.labels[at].is_default, at in winners))

    @property
    def highlight(self) -> tuple[int, int]:
        """The row and column of the largest gain, or else the last."""
        backwards = np.nan_to_num(self.gain.round(6), nan=1).ravel()[::-1]
        return divmod(backwards.size - 1 - int(backwards.argmax()), len(self.panel.sizes))


def libraries_among(groups: Iterable[xr.Dataset], wanted: str | None = None) -> list[str]:
    """The `wanted` one, or else each that was swept, and "any" unless one of them has all the algorithms."""
    labels = [Label(label) for group in groups for label in group["algorithm"].to_numpy().ravel().tolist()]
    families, found = {label.family for label in labels} - {TABLE}, libraries_of(labels)
    if wanted:
        return [values.choice(wanted, "library", [*(found if labels else LIBRARIES), ANY])]
    return found if not labels or len(found) == len(families) == 1 else [*found, ANY]


def panels_of(collective: str, timings: xr.Dataset) -> Iterator[Panel]:
    return Panel.each(collective, timings, CELL_DIMS)


def replays_of(timings: xr.Dataset) -> Iterator[Replays]:
    return Replays.each("workloads", timings, REPLAY_DIMS)


def _plotted_ratio(seconds: Floats, fastest: Floats) -> Floats:
    """NaN against a call that takes no time, as such a ratio would swamp the plot."""
    return np.where(seconds == fastest, 1, seconds / np.where(fastest > 0, fastest, np.nan))
