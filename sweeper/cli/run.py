"""Run a sweep and print its selection table.

With no FILE, runs the packaged experiment. Cells that the cache holds are not
simulated again, so the same command also resumes or widens a sweep.
"""

import argparse
import os
import re
import shlex
import time
from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from simcore.errors import InputError
from simcore.status import Status
from sweeper.cli.options import add_cache, add_trust
from sweeper.cli.terminal import columns, heading, note
from sweeper.wording import count, duration, memory

if TYPE_CHECKING:
    from sweeper.sweep import Sweep

EXAMPLE = """
collsweep run
collsweep run experiment.yaml nodes=[16,64] sizes=1KiB..1MiB
collsweep run experiment.yaml cluster=slurm cluster.queue=short --dry-run
"""
_OVERRIDE = re.compile(r"[+~]*[\w.@]+=|~\w+$")
_FAILURES_SHOWN = 5
_PLACES_SHOWN = 32  # A grid of settings can have thousands, each with its own table.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FILE] [key=value ...] [options]"
    parser.add_argument("words", nargs="*", metavar="FILE, key=value", help="the experiment, and overrides of its keys")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the result folder (default: outputs/<name>)")
    add_cache(parser)
    parser.add_argument("--dry-run", action="store_true", help="show the config and the work to do, and stop")
    parser.add_argument("--force", action="store_true", help="replace another experiment's result in DIR")
    add_trust(parser)


def main(arguments: argparse.Namespace) -> int:
    from sweeper.sweep import Sweep

    start = time.monotonic()
    words = _rejoined(arguments.words)
    files = [at for at, word in enumerate(words) if os.path.isfile(word) or not _OVERRIDE.match(word)]  # noqa: PTH113
    if others := [words[at] for at in files[1:] if os.path.isfile(words[at])]:  # noqa: PTH113
        raise InputError(
            f"{words[files[0]]} and {others[0]} are both files; name one experiment, and key=value for more"
        )
    sweep = Sweep(words.pop(files[0]) if files else None, words, arguments.out, arguments.trust_code)
    if arguments.dry_run:
        _describe(sweep, arguments.cache, arguments.force)
        return 0

    from sweeper.cli.progress import progress

    try:
        with progress() as watch:
            sweep.run(arguments.cache, force=arguments.force, watch=watch)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("finished cells are kept, and the same command resumes") from None
    seconds = time.monotonic() - start
    _print_result(sweep.folder, arguments.cache)
    return 1 if _summarize(sweep, seconds) else 0


def _rejoined(words: list[str]) -> list[str]:
    """The shell splits nodes=[4, 8] at its space."""
    whole: list[str] = []
    for word in words:
        if whole and _OVERRIDE.match(whole[-1]) and whole[-1].endswith(","):
            whole[-1] += word
        else:
            whole.append(word)
    return whole


def _print_result(folder: Path, cache: Path) -> None:
    from sweeper.cli.replays import workloads_text
    from sweeper.cli.tables import overview_text
    from sweeper.local_work import local_work_notes
    from sweeper.results import open_result
    from sweeper.tables.curves import curves_of
    from sweeper.tables.places import places, selections
    from sweeper.timing import time_cells

    result = open_result(folder)
    if result.collectives:
        curves = curves_of(result)
        swept = places(curves)
        many = len(swept) > _PLACES_SHOWN
        tables = selections(swept[0][1] if many else curves, retimer=partial(time_cells, cache=cache))
        print(overview_text(tables, folder), end="", flush=True)
        if many:
            note(
                f"That is for the first of {len(swept):,} platforms and settings; `collsweep select` shows the others."
            )
        for text in local_work_notes(result):
            note(text)
    if result.workloads is not None:
        print("\n" * bool(result.collectives) + workloads_text(result.workloads), end="")


def _summarize(sweep: "Sweep", seconds: float) -> int:
    """Says what became of the cells, and returns how many failed."""
    from simcore.labels import USER
    from sweeper.group import WORKLOADS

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


def _describe(sweep: "Sweep", cache_path: Path, force: bool) -> None:
    from sweeper import pools
    from sweeper.cache import Cache
    from sweeper.config.cluster import BATCH_KINDS
    from sweeper.config.yaml_file import format_mapping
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
        from sweeper.pools.job_scripts import job_script

        print("", heading("Job script"), job_script(cluster).rstrip(), sep="\n")
    try:
        check_folder(sweep.folder, sweep.experiment, sweep.groups, force)
    except InputError as error:
        note(f"The run would be refused: {error}.")
