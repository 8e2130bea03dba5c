"""A sweep as text: what it would do, its tables, and what became of its cells."""

import logging
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import xarray as xr

from simcore.errors import InputError
from simcore.labels import USER, Label
from simcore.status import Method, Status
from simcore.units import format_time
from sweeper.execution.cache import Cache
from sweeper.execution.group import WORKLOADS
from sweeper.execution.runner import Runner
from sweeper.execution.timing import CellTimer
from sweeper.experiment.cluster import BATCH_KINDS, Cluster
from sweeper.experiment.workloads import ALL_RANKS, TraceWorkload
from sweeper.inputs.wording import count, duration, memory, value_text
from sweeper.inputs.yaml_file import format_mapping
from sweeper.reporting.methods import rounds_note, unsure_note
from sweeper.reporting.panels import Replays, replays_of
from sweeper.reporting.text.layout import columns, heading, paragraphs, wrapped
from sweeper.reporting.text.tables import scored, selections_text
from sweeper.results.folder import check_folder
from sweeper.results.reader import read_result
from sweeper.results.slices import varying
from sweeper.results.sweep import Sweep
from sweeper.results.winners import ratio
from sweeper.selection.curves import curves_of
from sweeper.selection.local_work import local_work_notes
from sweeper.selection.tables import places, selections

log = logging.getLogger(__name__)

_FAILURES_SHOWN = 5
_MOST_PLACES = 32  # A grid of settings can have thousands, each with its own table.
_MOST_LINES = 300


def summarize(sweep: Sweep, seconds: float) -> int:
    """Logs what became of the cells, and returns how many failed."""
    progress = sweep.progress
    statuses: Counter[Status] = Counter()
    failures: Counter[str] = Counter()
    invalid: dict[str, list[str]] = {}  # The reasons for each algorithm of a user's.
    for group in sweep.groups:
        cells, reasons = group.cells, list(group.cells.reasons)
        statuses.update({status: cells.count(status) for status in Status})
        labels = group.axes[1].labels()
        status, why = group.spread(cells.status, Status.EXCLUDED), group.spread(cells.reason, 0)
        # An invalid algorithm is a finding, but an invalid replay is a deadlock.
        failed = (status == Status.FAILED) | (status == Status.INVALID) & (group.name == WORKLOADS)
        for algorithm, reason in zip(failed.nonzero()[1], why[failed], strict=True):
            failures[f"{group.name} {labels[algorithm]}: {reasons[reason]}"] += 1
        faulty = (status == Status.INVALID) & ~failed
        for algorithm, reason in zip(faulty.nonzero()[1], why[faulty], strict=True):
            if Label(labels[algorithm]).family == USER:
                invalid.setdefault(f"{group.name} {labels[algorithm]}", []).append(reasons[reason])
    others = ", ".join(f"{n:,} {status.text}" for status, n in statuses.items() if n and status != Status.DONE)
    log.info(
        f"{count(progress.total, 'cell')} in {duration(seconds)}: {progress.simulated:,} simulated, "
        f"{progress.reused:,} from the cache{f' ({others})' if others else ''}."
    )
    rounds = rounds_note(group.spread(group.cells.method, Method.NONE) for group in sweep.groups)
    unsure = unsure_note(group.spread(group.cells.status, Status.EXCLUDED) for group in sweep.groups)
    for note in filter(None, (rounds, unsure)):
        log.info(note)
    if sweep.experiment.prune and progress.simulated:
        share, work = progress.skipped / progress.total, max(0, 1 - progress.seconds_done / progress.seconds_planned)
        log.info(f"Pruning skipped {share:.0%} of the cells and {work:.0%} of the estimated work.")
    for name, faults in list(invalid.items())[:_FAILURES_SHOWN]:
        log.info(f"Invalid, {count(len(faults), 'cell')} of {name}. In the first, {faults[0]}.")
    for failure, number in failures.most_common(_FAILURES_SHOWN):
        for line in f"Failed, {count(number, 'cell')} of {failure}".splitlines():
            log.info(line)
    if len(failures) > _FAILURES_SHOWN:
        log.info(f"And {len(failures) - _FAILURES_SHOWN} more; `reason` in timings.nc has them all.")
    log.info(f"Results: {sweep.folder}")
    log.info(f"For plots and reasons: collsweep report {shlex.quote(str(sweep.folder))}")
    return failures.total()


def dry_run_text(sweep: Sweep, cache_path: Path, force: bool) -> str:
    """The config, the work that is missing and any job script, for a dry run."""
    from sweeper.execution.clusters.start import worker_count  # Dask takes half a second to import.

    cluster = sweep.experiment.cluster
    with Cache(cache_path if cache_path.exists() else None) as cache:
        runner = Runner([group.cells for group in sweep.groups], cache, cluster)
    progress = runner.progress
    counts = {"cells": progress.total, "cached": progress.reused, "missing": progress.total - progress.reused}
    facts = [(name, f"{number:,}") for name, number in counts.items()]
    if progress.refused:
        facts.append(("too large", f"{progress.refused:,}"))
    if runner.tasks:
        workers = worker_count(cluster, progress.seconds_left)
        largest = max(task.memory_bytes for task in runner.tasks)
        shared = f", {duration(runner.seconds_on(workers))} on {workers:,}" if workers > 1 else ""
        facts.append(("estimated time", f"{duration(progress.seconds_left)} on one worker{shared}, plus start-up"))
        facts.append(("estimated memory", f"{memory(largest)} at most; the limit is {memory(runner.memory_limit)}"))
    parts = [heading("Config"), format_mapping(sweep.experiment.config.values)]
    parts += [heading("Work"), columns([*facts, ("result folder", sweep.folder)])]
    if cluster.kind in BATCH_KINDS:
        from sweeper.execution.clusters.job_scripts import job_script  # This import writes into ~/.config.

        parts += ["", heading("Job script"), job_script(cluster).rstrip()]
    try:
        check_folder(sweep.folder, sweep.experiment, sweep.groups, force)
    except InputError as error:
        log.warning("The run would be refused: %s.", error)
    return "\n".join(parts)


def overview(sweep: Sweep, cache: Path | None) -> str:
    """The tables or, if those would fill many screens, a line for each. Then the workloads."""
    # Unless the sweep had local workers, this may be a login node, which gets no more than this process.
    timer = CellTimer(cache, None if sweep.experiment.cluster.kind == "local" else Cluster())
    result, parts = read_result(sweep.folder), []
    if result.collectives:
        curves = curves_of(result)
        if len(swept := places(curves)) > _MOST_PLACES:
            curves = swept[0][1]
            log.info("Showing the first of %s platforms and settings; `collsweep select` shows all.", f"{len(swept):,}")
        tables = selections(curves, timer=timer)
        if (text := selections_text(tables)).count("\n") > _MOST_LINES:
            command = f"For the rules, run `collsweep select {shlex.quote(str(sweep.folder))}`."
            text = paragraphs([*map(scored, tables), command]) + "\n"
        parts.append(text)
        for note in local_work_notes(result, timer):
            log.warning("%s", note)
    if result.workloads is not None:
        parts.append(_workloads_text(result.workloads, sweep.folder))
        if any(isinstance(one, TraceWorkload) and one.trace.all_calls for one in sweep.experiment.workloads.values()):
            log.info(ALL_RANKS)
    return "\n".join(parts)


def _workloads_text(timings: xr.Dataset, folder: Path) -> str:
    """For each workload, a row for each place with the time under each selector."""
    places, parts = list(replays_of(timings)), []
    swept = list(varying(cells.place for cells in places)) or ["platform"]
    for workload in dict.fromkeys(workload for cells in places for workload in cells.workloads):
        rows = [[*(name.replace("_", " ") for name in swept), "selector", "time", "gain"]]
        for cells in (cells for cells in places if workload in cells.workloads):
            place = [value_text(name, cells.place[name]) for name in swept]
            rows += [[*place, *row] for row in _selector_rows(cells, cells.workloads.index(workload))]
        more = f"\n  and {count(len(rows) - _MOST_LINES, 'more row')}" if len(rows) > _MOST_LINES else ""
        table = columns(rows[:_MOST_LINES], (len(swept) + 1, len(swept) + 2), "  ")
        parts.append(f"{heading(f'Workload {workload}')}\n{table}{more}")
    source = shlex.quote(str(folder))
    legend = (
        "The time is when a trace ends, or what a profile's collectives take. Gain is the time under the default over "
        f"the selector's. For a workload's own table, run `collsweep select {source}` with --workload NAME."
    )
    if len(places) > 1:
        legend += f" To rank the designs, each under its best table, run `collsweep compare {source}`."
    return "\n\n".join([*parts, wrapped(legend)]) + "\n"


def _selector_rows(cells: Replays, workload: int) -> Iterator[list[str]]:
    """The fastest first."""
    seconds, status = cells.seconds[:, workload], cells.status[:, workload]
    ends = dict(zip(cells.labels, seconds.tolist(), strict=True))
    for at in np.argsort(seconds, kind="stable").tolist():
        if status[at] == Status.DONE:
            yield [cells.labels[at], format_time(seconds[at]), _gain(cells.labels[at], ends)]
        elif status[at] != Status.EXCLUDED:
            yield [cells.labels[at], Status(status[at]).text, "-"]


def _gain(label: Label, ends: Mapping[Label, float]) -> str:
    """Against its own library's default, or else the first default that was swept."""
    defaults = [name for name, end in ends.items() if name.is_default and np.isfinite(end)]
    default = min(defaults, key=lambda name: name.family != label.family, default=None)
    if default is None or default == label:
        return "-"
    return f"{ratio(ends[default], ends[label]):.2f}x" + (f" over {default}" if len(defaults) > 1 else "")
