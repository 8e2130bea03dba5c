"""Tables for an experiment's traces, and what each application gains under its table."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from simcore.errors import InputError, unknown
from simcore.labels import Label
from simcore.traces import ReplayCase, named_selector, run_replays
from sweeper.execution.makers import Maker
from sweeper.execution.replays import Replay
from sweeper.experiment.axes import beyond_fixed, union
from sweeper.experiment.experiment import Experiment
from sweeper.libraries.table import LIBRARIES, Table
from sweeper.selection.curves import Curves, Place
from sweeper.selection.selection import Replayed, Selection
from sweeper.selection.trace import trace_curves


class Run(NamedTuple):
    """A workload on one platform with one value of each setting."""

    place: Place
    replay: Replay

    def curves(self, experiment: Experiment, library: str) -> list[Curves]:
        """With the parameter values that the experiment sweeps."""
        trace, platform, hosts, _, accuracy = self.replay
        found = trace_curves(trace, platform.load(), hosts, library, experiment.grids[0].parameters, accuracy)
        return [replace(own, place=self.place) for own in found]

    def under(self, table: Table) -> Replayed:
        trace, platform, hosts, _, accuracy = self.replay
        cases = [ReplayCase(platform.load(), hosts, selector) for selector in (named_selector(table.default), table)]
        default, tuned = run_replays(trace, cases, accuracy)
        if reason := default.reason or tuned.reason:
            raise InputError(f"cannot replay {trace.name}: {reason}")
        return Replayed(self.place, default.seconds, tuned.seconds)


def runs_of(experiment: Experiment, name: str) -> Iterator[Run]:
    if not experiment.workloads:
        raise InputError(f"the experiment {experiment.name} has no traces; list them under `workloads`")
    if name not in experiment.workloads:
        raise unknown("workload", name, experiment.workloads)
    grids = [{key: grid.axes[key] for key in ("platform", *experiment.settings)} for grid in experiment.grids]
    axes = [union(("platform",), grids), *beyond_fixed(grids, experiment.together)]
    maker, selector = Maker(experiment), experiment.workloads[name].selectors()[0]
    for chosen in itertools.product(*(zip(axis.labels(), axis.points, strict=True) for axis in axes)):
        place, point = {"workload": name}, {"workload": name, "selector": selector}
        for axis, (label, values) in zip(axes, chosen, strict=True):
            place[axis.name] = label
            point |= zip(axis.members, values, strict=True)
        yield Run(place, maker.replay(point))


def replayed_libraries(experiment: Experiment, name: str) -> list[str]:
    """Those that the workload's selectors belong to."""
    families = {Label(selector.label).family for selector in experiment.workloads[name].selectors()}
    return [library for library in LIBRARIES if library in families] or ["simgrid"]


def replayed(selection: Selection, runs: Sequence[Run]) -> Selection:
    """With the end times of those runs that the table was derived for."""
    served = [choice.curves.place for choice in selection.choices]
    return replace(selection, replays=[run.under(selection.table) for run in runs if run.place in served])
