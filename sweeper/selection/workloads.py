"""The tables of an experiment's workloads, and what each gains under its table."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from simcore.errors import InputError, unknown
from sweeper.execution.profiles import ProfileRun
from sweeper.execution.timing import runs_of
from sweeper.experiment.algorithms.candidate import table_candidate
from sweeper.experiment.experiment import Experiment
from sweeper.experiment.files import Files
from sweeper.experiment.workloads import ProfileWorkload, TraceWorkload, Workload, profile_workload
from sweeper.inputs.profile import PROMISES
from sweeper.inputs.wording import some
from sweeper.libraries.registry import ANY, FALLBACK, LIBRARIES, libraries_of
from sweeper.results.reader import Result
from sweeper.results.slices import coordinates, only_at
from sweeper.selection.curves import Curves, Timer
from sweeper.selection.profiles import Profiled, simulate_pending
from sweeper.selection.selection import Replayed, Selection
from sweeper.selection.traces import Traced

Application = Traced | Profiled


def chosen_workloads(result: Result, name: str | None, profile: Path | str | None, all_ranks: bool) -> list[Workload]:
    """The profile in a file, or the result's workload of this name, or else all that it has."""
    if name and profile:
        raise InputError("`workload=` and `profile=` both say what to tune for; keep one")
    if profile:
        swept = (label for group in result.groups.values() for label in coordinates(group).get("algorithm", ()))
        defaults = [str(LIBRARIES[name].default) for name in libraries_of(swept)]
        return [profile_workload(Path(profile).stem, str(profile), {}, Files(), defaults)]
    if not (name or result.workloads is not None):
        return []
    if not (listed := result.experiment.workloads):
        raise InputError(f"the experiment {result.experiment.name} has no workloads; list them under `workloads`")
    if name and name not in listed:
        raise unknown("workload", name, listed)
    chosen = [listed[name] for name in ([name] if name else coordinates(result.workloads)["workload"])]
    return [replace(one, all_ranks=True) if all_ranks and isinstance(one, TraceWorkload) else one for one in chosen]


def applications_of(result: Result, workload: Workload, audit: bool) -> list[Application]:
    """They come from the experiment, so those that `tree.sel` has dropped are dropped here."""
    runs = runs_of(result.experiment, workload)
    every = [Profiled(place, run, audit) if isinstance(run, ProfileRun) else Traced(place, run) for place, run in runs]
    kept = coordinates(result.workloads if result.workloads is not None else next(iter(result.groups.values()), None))
    return only_at(every, {name: values for name, values in kept.items() if name != "workload"}) or every


def libraries_for(workload: Workload, library: str | None) -> list[str]:
    """Without a `library`, those that the workload's selectors belong to."""
    workload = replace(workload, entries=tuple(entry for entry in workload.entries if not entry.origin))
    if library == ANY:
        raise InputError(f"a workload runs under one library; give `library=` one of {', '.join(LIBRARIES)}")
    return (
        [library] if library else libraries_of(selector.label for selector in workload.selectors()) or [FALLBACK.name]
    )


def check_tunable(workload: Workload, assumes: Collection[str]) -> None:
    """Refuses a table that would be for other calls than the application makes, or would break some."""
    if isinstance(workload, TraceWorkload):
        workload.check_tunable()
    elif isinstance(workload, ProfileWorkload):
        for promise in (promise for promise in PROMISES if promise.replace("_", "-") in assumes):
            if kinds := workload.profile.breaking(promise):
                raise InputError(
                    f"the run in {workload.file} broke the promise `{promise}=True`, in "
                    f"{some(list(map(str, kinds)), 2)}. A table that relies on it could give wrong results; drop it"
                )


def workload_curves(
    experiment: Experiment, applications: Iterable[Application], libraries: Sequence[str], timer: Timer
) -> list[Curves]:
    parameters = experiment.grids[0].parameters
    with_each = ((application, name) for application in applications for name in libraries)
    curves = [curve for application, name in with_each for curve in application.curves(name, parameters, timer)]
    simulate_pending(curves, timer)
    return curves


def with_replays(selection: Selection, applications: Sequence[Application], timer: Timer) -> Selection:
    """Adds the times, in a plain run and under the table, of the applications that it was derived for."""
    served, table = [curve.place for grid in selection.grids.values() for curve in grid.curves], selection.table
    selectors = table_candidate(replace(table, rules={})), table_candidate(table)
    replays = []
    for application in (application for application in applications if application.place in served):
        (default,), (tuned,) = timer([(application.run._replace(selector=selector), [0]) for selector in selectors])
        if not np.isfinite(default.seconds + tuned.seconds):
            raise InputError(f"cannot time {application.place['workload']}: {default.reason or tuned.reason}")
        replayed = Replayed(application.place, default.seconds, tuned.seconds)
        if isinstance(application, Profiled):
            replayed = replayed._replace(profile=application.run.profile, calls=application.gains(selection, timer))
        replays.append(replayed)
    return replace(selection, replays=replays)
