"""A table for the calls of a profile and the sizes around them, and what it saves of the run."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from simcore.arrays import Bools
from simcore.labels import Label
from simcore.status import Status
from sweeper.execution.profiles import ProfileRun
from sweeper.execution.series import Series
from sweeper.execution.timing import candidate
from sweeper.experiment.algorithms.candidate import table_candidate
from sweeper.experiment.algorithms.entries import Entry, candidates
from sweeper.inputs.profile import Kind, Profile
from sweeper.libraries.dispatch import on_release
from sweeper.libraries.registry import LIBRARIES
from sweeper.libraries.table import Table
from sweeper.results.slices import Place
from sweeper.selection.curves import Curves, Job, Timer, fill, seconds_of
from sweeper.selection.selection import CallGain, Selection

_MOST_SIZES = 12  # of one collective and rank count, the longest. Others count at the powers of two around them.
_MOST_OTHER_LAYOUTS = 4
_SEGMENTS = {"segment": (0, 8 << 10, 32 << 10)}  # Most of what bcast and reduce can gain needs them.
_MOST_SEGMENTED_RANKS = 4096  # Pipelines on more take minutes and gigabytes to simulate.
_NEAR = 4  # A size's neighbours are the powers of two within this factor.


class Profiled(NamedTuple):
    """A profile on one platform, with one value of each setting."""

    place: Place
    run: ProfileRun
    audited: bool  # Whether rules must also hold on the layouts that the job could have, and for a communicator alone.

    def curves(self, library: str, parameters: Mapping[str, Sequence[int]], timer: Timer) -> Iterator[Curves]:
        """Their cells are pending, so that those of all places can be simulated together."""
        for (collective, ranks), kinds in groupby(sorted(self.run.profile.tunable), lambda kind: kind[:2]):
            tried = parameters or (_SEGMENTS if ranks <= _MOST_SEGMENTED_RANKS else {})
            if labels := [Label(one.label) for one in candidates(Entry(f"{library}.*"), collective, tried)]:
                yield from self._sharing_rules(list(kinds), labels)

    def _sharing_rules(self, kinds: list[Kind], labels: list[Label]) -> Iterator[Curves]:
        """A rule sees no nodes, so all layouts of a rank count share their sizes. Those without calls must not lose."""
        profile, (collective, ranks, *_) = self.run.profile, kinds[0]
        element_bytes = math.gcd(8, *(profile.rows[kind].element_bytes for kind in kinds))
        longest = sorted(kinds, key=lambda kind: -profile.seconds([kind]))[:_MOST_SIZES]
        near = {size for kind in kinds for size in _neighbours(kind.size) if size >= element_bytes}
        sizes = sorted(near.union(kind.size for kind in longest).union([min(kind.size for kind in kinds)]))
        weights: dict[tuple[int, int], list[float]] = {}  # By nodes and sharing.
        for kind in kinds:
            calls = weights.setdefault((kind.nodes, profile.sharing(kind)), [0.0] * len(sizes))
            calls[int(np.searchsorted(sizes, kind.size, "right")) - 1] += profile.calls(kind)
        for nodes in [*(kind.nodes for kind in kinds), *_other_layouts(profile, ranks)] if self.audited else ():
            weights.setdefault((nodes, 1), [0.0] * len(sizes))
        shape = len(labels), len(sizes)
        for (nodes, sharing), calls in weights.items():
            kind = Kind(collective, ranks, nodes, 0)
            curves = Curves(
                collective,
                ranks,
                sizes,
                labels,
                np.full(shape, np.inf),
                np.full(shape, Status.PENDING),
                kind.ranks_per_node,
                element_bytes,
                series=partial(self._series, kind, element_bytes, sharing),
                place=self.place,
                fixed={"placement": self.run.placement},
            )
            job = Job(profile.nodes, profile.ranks_per_node, np.array(calls), sharing)
            yield replace(curves, job=job).fitted_by(self.run.platform.fit)

    def _series(self, kind: Kind, element_bytes: int, sharing: int, label: str) -> Series:
        return self.run.series(kind, candidate(kind.collective, label), element_bytes, sharing)

    def gains(self, selection: Selection, timer: Timer) -> list[CallGain]:
        """For each tunable kind of call, the longest first. They are over the release that the run was recorded on."""
        profile, table, library = self.run.profile, selection.table, LIBRARIES[selection.table.library]
        release = None if selection.policy.version else profile.release(library.name)
        if release and table.plain and not library.plain(release):
            table = on_release(table, None)
            plain, tuned = (self._simulated(one, timer) for one in (replace(table, rules={}), table))
            times = {kind: (plain[kind], tuned[kind]) for kind in plain if np.isfinite(plain[kind] + tuned[kind])}
        else:
            times = dict(self._chosen(selection))
        return [
            CallGain(
                kind,
                table.label(kind.collective, kind.ranks, kind.size, nodes=kind.nodes),
                profile.seconds([kind]),
                *(seconds * profile.calls(kind) for seconds in times.get(kind, (0, 0))),
            )
            for kind, _ in profile.longest_first()
            if kind in profile.tunable
        ]

    def _simulated(self, table: Table, timer: Timer) -> dict[Kind, float]:
        kinds = self.run._replace(selector=table_candidate(table)).kinds()
        rows = timer([(series, [kind.size for kind in alike]) for series, alike in kinds.items()])
        return dict(zip(chain(*kinds.values()), seconds_of(chain(*rows)).tolist(), strict=True))

    def _chosen(self, selection: Selection) -> Iterator[tuple[Kind, tuple[float, float]]]:
        """The plain and the tuned time that the table was chosen by. Sizes that were not simulated are interpolated."""
        profile, table, cells = self.run.profile, selection.table, dict[object, list[tuple[float, ...]]]()
        for curves, size, _, seconds, _, plain in selection.choices:
            if curves.job and curves.place == self.place and np.isfinite(seconds + plain):
                layout = curves.collective, curves.ranks, curves.ranks_per_node, curves.job.sharing
                cells.setdefault(layout, []).append((size, plain, seconds))
        for kind in profile.tunable:
            if timed := cells.get((kind.collective, kind.ranks, kind.ranks_per_node, profile.sharing(kind))):
                sizes, *times = np.array(timed).T
                plain, tuned = (float(np.interp(kind.size, sizes, seconds)) for seconds in times)
                ruled = table.lookup(kind.collective, kind.ranks, kind.size, nodes=kind.nodes)
                yield kind, (plain, tuned if ruled or kind.size in sizes else plain)


def simulate_pending(curves: Sequence[Curves], timer: Timer) -> None:
    """The profiles' own calls first. Other sizes and layouts need only the algorithms that gain on one of those."""
    pending = [(curve, curve.job.calls > 0) for curve in curves if curve.job]
    fill([(curve, row, called) for curve, called in pending if called.any() for row in range(len(curve.labels))], timer)
    useful: dict[object, Bools] = {}
    for curve, called in pending:
        library = LIBRARIES[curve.labels[0].family]
        is_plain = np.isin(curve.labels, [library.default, library.first_plain() or ""])
        seconds = curve.seconds[:, called]
        slowest_plain = np.max(seconds[is_plain], axis=0, where=np.isfinite(seconds[is_plain]), initial=0)
        # A fit may hold that the plain run is not the simulated one.
        gains = (seconds < slowest_plain).any(axis=1) | is_plain | bool(curve.measured_default)
        useful[_rules_of(curve)] = useful.get(_rules_of(curve), gains) | gains
    for curve, called in pending:
        curve.status[np.ix_(~useful[_rules_of(curve)], ~called)] = Status.PRUNED
    rows = (
        (curve, row, ~called) for curve, called in pending for row in np.flatnonzero(useful[_rules_of(curve)]).tolist()
    )
    fill([row for row in rows if row[2].any()], timer)


def _rules_of(curves: Curves) -> object:
    """The same for the curves that can share a rule. With `robust`, those of all places do."""
    return curves.place["workload"], curves.collective, curves.ranks, curves.labels[0].family


def _neighbours(size: int) -> list[int]:
    return [1 << power for power in range((size * _NEAR).bit_length()) if size / _NEAR < 1 << power < size * _NEAR]


def _other_layouts(profile: Profile, ranks: int) -> list[int]:
    """Node counts on which the job can have such a communicator: the fewest, the most and some between."""
    per_node = range(1, profile.ranks_per_node + 1)
    counts = [ranks // each for each in per_node if ranks % each == 0 and ranks // each <= profile.nodes]
    return [counts[round(at)] for at in np.linspace(0, len(counts) - 1, min(len(counts), _MOST_OTHER_LAYOUTS))]
