"""A shell script and SLURM job of the OSU runs that tell the most within a budget."""

import logging
import math
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress

import jinja2

from simcore.algorithms.registry import REDUCTIONS
from simcore.errors import InputError
from simcore.labels import Label
from sweeper.calibration.first_round import Run, first_round
from sweeper.calibration.second_round import Call
from sweeper.inputs.measurements.benchmark_output import BUFFER_SIZED, SPLIT_BY_BENCHMARK
from sweeper.inputs.measurements.benchmark_tables import MARK
from sweeper.inputs.wording import count
from sweeper.libraries.library import Library

log = logging.getLogger(__name__)

_OSU_MEMORY = 512 << 20  # Above this it needs -M.
_NOT_IN_OSU = ("scan", "exscan")
_FLOAT_BYTES = 4
_FEWEST, _MOST = 3, 100  # iterations
# Guesses, by which a budget is shared out. The script keeps to the budget whatever they really are.
_LAUNCH_SECONDS, _LAUNCH_SECONDS_PER_RANK = 1.5, 0.001
_SPARE_MINUTES = 2  # of the job


def script(library: Library, layout: tuple[int, int] | None, calls: Sequence[Call], minutes: float) -> str:
    """The first round on the `layout`, if there is one, and as many of the `calls` as the rest of the budget allows."""
    seconds = 60 * minutes
    each = min(max(seconds / 600, 0.1), 2)  # The seconds for a run's largest size.
    chosen = _affordable(calls, seconds / (2 if layout else 1), each)
    rounds = list(first_round(library, *layout).items()) if layout else []
    rounds.insert(1, ("The calls at which the table may lose most, for `collsweep select --measured`", chosen))
    sections = {heading: [_line(library, run) for run in runs] for heading, runs in rounds}
    if layout:
        pairs = [f"2 1 {library.default} osu_latency $pingpong", f"2 1 {library.default} osu_bw $stream"]
        # On nodes of one slot, Open MPI puts a second rank on the next node without a word.
        pairs += [f"1 2 {library.default} osu_latency -i 200"] if layout[1] > 1 else []
        sections = {"Latency, bandwidth and protocol switches": [f"run {pair}" for pair in pairs]} | sections
    every = [run for _, runs in rounds for run in runs]
    oldest, *later = sorted(library.releases(None))
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), keep_trailing_newline=True)
    return templates.get_template("plan.sh").render(
        nodes=max([2, *(run.nodes for run in every)]),
        ranks_per_node=max([1, *(run.ranks_per_node for run in every)]),
        job_minutes=math.ceil(minutes) + _SPARE_MINUTES,
        seconds=math.ceil(seconds),
        milliseconds=round(1000 * each),
        buffer_milliseconds=round(200 * min(each, 1)),
        fewest=_FEWEST,
        most=_MOST,
        launcher=library.launcher,
        cyclic_launcher=library.cyclic_launcher,
        program=library.launcher.split()[0],
        option=library.setting_option,
        prefix=library.setting_prefix,
        mark=MARK,
        plain=library.plain(oldest) or library.default,
        later_plains=[(release[0], library.plain(release) or library.default) for release in later],
        sections=sections,
    )


def runnable(calls: Iterable[Call], library: Library, most_nodes: int | None) -> list[Call]:
    """The calls of this library that OSU has, without the algorithms that the library cannot be told to use."""
    found = []
    for call in calls:
        can_place = call.nodes <= (most_nodes or call.nodes) and (library.cyclic_launcher or not call.cyclic)
        if can_place and call.collective not in _NOT_IN_OSU:
            labels = tuple(label for label in call.labels if can_force(library, call.collective, label))
            found += [call._replace(labels=labels)] if len(labels) > 1 else []
    return found


def can_force(library: Library, collective: str, label: Label) -> bool:
    with suppress(InputError):
        return label.family == library.name and (label.is_default or bool(library.forcing(collective, label)))
    return False


def _affordable(calls: Sequence[Call], seconds: float, each: float) -> list[Run]:
    """The first calls that fit. Sizes that differ by a power of two share a launch, which is most of their cost."""
    launches: dict[tuple[object, ...], Run] = {}
    taken = 0
    for collective, nodes, ranks_per_node, size, labels, _, timed, _, cyclic in calls:
        # In a table, the default stands for a plain run.
        runs = [
            Run(collective, None if of.is_default else of, nodes, ranks_per_node, size, size, "exact", cyclic)
            for of in labels
        ]
        keys = [(*run[:4], cyclic, size // (size & -size or 1)) for run in runs]
        launch = _LAUNCH_SECONDS + _LAUNCH_SECONDS_PER_RANK * nodes * ranks_per_node
        cost = launch * len(set(keys) - set(launches)) + min(max(each * len(runs), _FEWEST * timed), _MOST * timed)
        if cost > seconds and taken:
            continue
        seconds, taken = seconds - cost, taken + 1
        for key, run in zip(keys, runs, strict=True):
            old = launches.setdefault(key, run)
            launches[key] = old._replace(least=min(old.least, size), most=max(old.most, size))
    if calls:
        log.info("Of %s in doubt, the script runs %d.", count(len(calls), "call"), taken)
    return list(launches.values())


def _line(library: Library, run: Run) -> str:
    collective, label, nodes, ranks_per_node = run[:4]
    algorithm = shlex.join([label, *library.forcing(collective, label)]) if label else '"$plain"'
    command = f"run {nodes} {ranks_per_node} {algorithm} osu_{collective} -f {_sizes(run)}"
    if run.cyclic:
        command = f"cyclic {command}"
    if collective in REDUCTIONS:
        command += " $floats"
    return f"if have osu_{collective}; then {command}; fi" if collective == "reduce_scatter_block" else command


def _sizes(run: Run) -> str:
    """OSU's options for the run's sizes and iterations."""
    ranks, sharing = run.nodes * run.ranks_per_node, run.ranks_per_node if run.nodes > 1 else 1
    if run.collective == "barrier":
        return "$(iterations 4096)"
    scale = ranks if run.collective in SPLIT_BY_BENCHMARK else 1
    least, most = (max(size * scale, _FLOAT_BYTES if run.collective in REDUCTIONS else 1) for size in run[4:6])
    blocks = 1 if run.collective in BUFFER_SIZED else ranks // scale
    if run.part != "exact":
        return f"$(sizes {least} {most} {blocks} {sharing} {run.part})"
    # OSU 5.3 rounds the least size up to a power of two. Later releases start at it, and double it past this limit.
    most = 1 << (most - 1).bit_length()
    memory = f" -M {most * blocks}" if most * blocks > _OSU_MEMORY else ""
    return f"$(iterations {most * blocks * sharing}) -m {least}:{most}{memory}"
