"""A sweep as text: what it would do, and what became of its cells."""

import shlex
from collections import Counter
from pathlib import Path

from simcore.errors import InputError
from simcore.status import Status
from sweeper.cli.terminal import note
from sweeper.inputs.wording import count, duration, memory
from sweeper.reporting.text.layout import columns, heading
from sweeper.results.sweep import Sweep

_FAILURES_SHOWN = 5


def summarize(sweep: Sweep, seconds: float) -> int:
    """Says what became of the cells, and returns how many failed."""
    from simcore.labels import USER
    from sweeper.execution.group import WORKLOADS

    tally = sweep.tally
    statuses: Counter[Status] = Counter()
    failures: Counter[str] = Counter()
    invalid: dict[str, list[str]] = {}  # The reasons for each algorithm of a user's.
    for group in sweep.groups:
        sheet, reasons = group.sheet, list(group.sheet.reasons)
        statuses.update({status: int(sheet.uses[sheet.status == status].sum()) for status in Status})
        labels = group.axes[1].labels()
        status, why = group.spread(sheet.status, Status.EXCLUDED), group.spread(sheet.reason, 0)
        # An invalid algorithm is a finding, but an invalid replay is a deadlock.
        failed = (status == Status.FAILED) | (status == Status.INVALID) & (group.name == WORKLOADS)
        for algorithm, reason in zip(failed.nonzero()[1], why[failed], strict=True):
            failures[f"{group.name} {labels[algorithm]}: {reasons[reason]}"] += 1
        faulty = (status == Status.INVALID) & ~failed
        for algorithm, reason in zip(faulty.nonzero()[1], why[faulty], strict=True):
            if labels[algorithm].startswith(f"{USER}."):
                invalid.setdefault(f"{group.name} {labels[algorithm]}", []).append(reasons[reason])
    others = ", ".join(f"{n:,} {status.text}" for status, n in statuses.items() if n and status != Status.DONE)
    print(flush=True)
    note(
        f"{count(tally.total, 'cell')} in {duration(seconds)}: {tally.simulated:,} simulated, "
        f"{tally.reused:,} from the cache{f' ({others})' if others else ''}."
    )
    if sweep.experiment.prune and tally.simulated:
        share = tally.seconds_pruned / (tally.seconds_pruned + tally.seconds_done or 1)
        note(f"Pruning skipped {tally.pruned / tally.total:.0%} of the cells and {share:.0%} of the estimated work.")
    for name, faults in list(invalid.items())[:_FAILURES_SHOWN]:
        note(f"Invalid, {count(len(faults), 'cell')} of {name}. In the first, {faults[0]}.")
    for failure, cells in failures.most_common(_FAILURES_SHOWN):
        for line in f"Failed, {count(cells, 'cell')} of {failure}".splitlines():
            note(line)
    if len(failures) > _FAILURES_SHOWN:
        note(f"And {len(failures) - _FAILURES_SHOWN} more; `reason` in timings.nc has them all.")
    note(f"Results: {sweep.folder}")
    note(f"For plots and reasons: collsweep report {shlex.quote(str(sweep.folder))}")
    return failures.total()


def describe(sweep: Sweep, cache_path: Path, force: bool) -> None:
    from sweeper.execution import clusters as pools
    from sweeper.execution.cache import Cache
    from sweeper.experiment.cluster import BATCH_KINDS
    from sweeper.inputs.yaml_file import format_mapping
    from sweeper.results.folder import check_folder

    cluster = sweep.experiment.cluster
    with Cache(cache_path if cache_path.exists() else None) as cache:
        runner = sweep.runner(cache)
    tally = runner.tally
    facts = [
        ("cells", f"{tally.total:,}"),
        ("cached", f"{tally.reused:,}"),
        ("missing", f"{tally.total - tally.reused:,}"),
    ]
    if tally.refused:
        facts.append(("too large", f"{tally.refused:,}"))
    if runner.pieces:
        workers = pools.worker_count(cluster, tally.seconds_left)
        longest = max(piece.cost.seconds for piece in runner.pieces)
        largest = max(piece.cost.memory_bytes for piece in runner.pieces)
        shared = f", {duration(max(longest, tally.seconds_left / workers))} on {workers:,}" * (workers > 1)
        facts.append(("estimated time", f"{duration(tally.seconds_left)} on one worker{shared}, plus start-up"))
        facts.append(("estimated memory", f"{memory(largest)} at most; the limit is {memory(runner.memory_limit)}"))
    print(heading("Config"), format_mapping(sweep.experiment.config.values), sep="\n")
    print(heading("Work"), columns([*facts, ("result folder", sweep.folder)]), sep="\n")
    if cluster.kind in BATCH_KINDS:
        from sweeper.execution.clusters.job_scripts import job_script

        print("", heading("Job script"), job_script(cluster).rstrip(), sep="\n")
    try:
        check_folder(sweep.folder, sweep.experiment, sweep.groups, force)
    except InputError as error:
        note(f"The run would be refused: {error}.")
