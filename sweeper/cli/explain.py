"""Explain the time of one call, or compare two algorithms on it.

Counts the messages, splits the critical path, names the busiest links and gives
the distance from the lower bound. Also draws each rank's timeline, and writes a
trace file for Perfetto.
"""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweeper.cli.options import add_trust
from sweeper.cli.terminal import note
from sweeper.inputs.files import OUTPUTS

if TYPE_CHECKING:
    from simcore.explanation import Explanation
    from sweeper.execution.series import Series
    from sweeper.experiment.experiment import Experiment

EXAMPLE = """
collsweep explain allreduce openmpi.ring --nodes 24 --size 1MiB
collsweep explain bcast openmpi.default 'openmpi.chain(segment=8192)' \\
    --platform torus --nodes 32 --size 4MiB --where root=5
"""
_PLATFORM = "fat-tree"
_MOST_DRAWN = 300_000  # Messages. Their trace file has about 125 MB.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s COLLECTIVE ALGORITHM [OTHER] --nodes N --size SIZE ..."
    add = parser.add_argument
    add("collective", metavar="COLLECTIVE", help="such as allreduce")
    add("algorithm", metavar="ALGORITHM", help="a name of `collsweep list`, or a table's file")
    add("other", nargs="?", metavar="OTHER", help="a second one, to compare")
    add("--nodes", required=True, metavar="N", help="the number of nodes")
    add("--size", metavar="SIZE", help="one block, or the buffer of bcast and reduce")
    add("--ranks-per-node", metavar="N", help="(default: 1)")
    add("--platform", metavar="NAME", help=f"a preset or a file (default: {_PLATFORM})")
    add("--where", action="append", metavar="KEY=VALUE", help="another setting, such as placement=cyclic")
    add("--result", type=Path, metavar="DIR", help="take platforms, algorithms and settings from a result")
    add("--accuracy", default="exact", type=str.lower, choices=("exact", "fast"), help="(default: exact)")
    add("--out", type=Path, metavar="DIR", help="the folder for the files (default: outputs/explain)")
    add("--format", default="png", type=str.lower, choices=("png", "svg", "pdf"), help="of the timeline (default: png)")
    add_trust(parser)


def main(arguments: argparse.Namespace) -> int:
    from simcore.algorithms.registry import COLLECTIVES
    from simcore.errors import InputError, NotApplicable
    from simcore.explanation import explain_case
    from sweeper.inputs import values
    from sweeper.inputs.errors import blamed
    from sweeper.reporting.text.explanations import call_text, explanations_text

    collective = values.choice(arguments.collective.lower().removeprefix("mpi_"), "collective", COLLECTIVES)
    if arguments.size is None and collective != "barrier":
        raise InputError(f"say which size of {collective}, as in --size 64KiB")
    with blamed("--size"):
        size = 0 if collective == "barrier" else values.size(arguments.size)
    every = _series(arguments, collective)
    explanations = {}
    for series in every:
        with blamed(label := series.algorithm.label):
            try:
                explanations[label] = explain_case(series.case([size]), arguments.accuracy)
            except NotApplicable as refusal:
                raise InputError(f"it does not apply to this call: {refusal}") from None
    title = call_text(every[0], size)
    print(explanations_text(title, explanations, every[0].hosts()), flush=True)
    if (messages := sum(len(own.timeline.messages) for own in explanations.values())) > _MOST_DRAWN:
        note(f"No timeline and no trace: {messages:,} messages are past their limit of {_MOST_DRAWN:,}.")
    else:
        _write_files(arguments, title, explanations, every[0], size)
    return 0


def _series(arguments: argparse.Namespace, collective: str) -> "list[Series]":
    from simcore.errors import unknown
    from sweeper.cli.place import typed_settings
    from sweeper.execution.timing import series_at
    from sweeper.experiment.axes import further_axes
    from sweeper.experiment.settings import dimension_named
    from sweeper.inputs import values
    from sweeper.inputs.errors import blamed
    from sweeper.selection.places import typed_value

    point: dict[str, Any] = {}
    for name in ("nodes", "ranks_per_node"):
        if (typed := getattr(arguments, name)) is not None:
            with blamed(f"--{name.replace('_', '-')}"):
                point[name] = values.whole(typed)
    settings = {dimension_named(name): typed for name, typed in typed_settings(arguments)}
    if arguments.result:
        from sweeper.results import open_result

        experiment = open_result(arguments.result, arguments.trust_code).experiment
        swept = {axis.name: axis.labels() for axis in further_axes(experiment, collective)}
        for name, typed in settings.items():
            if name not in swept:
                raise unknown("setting", name, swept)
            point[name] = typed_value(name, typed, swept[name])
        point |= {"platform": arguments.platform} if arguments.platform else {}
    else:
        experiment = _experiment(arguments.platform or _PLATFORM, collective, point, settings)
    experiment, labels = _with_tables(experiment, [arguments.algorithm, *filter(None, [arguments.other])])
    return [series_at(experiment, collective, algorithm=label, **point) for label in labels]


def _experiment(platform: str, collective: str, point: dict[str, Any], settings: dict[str, str]) -> "Experiment":
    """An experiment of just this call."""
    from sweeper.experiment.compose import compose_config
    from sweeper.experiment.experiment import COMMAND_LINE, Config, parse_experiment

    own = {name: settings.pop(name) for name in ("element_bytes", "root", "placement", "imbalance") if name in settings}
    keys = {"platforms": [platform], "collectives": [collective], "algorithms": ["*"], "settings": settings}
    packaged = compose_config()
    return parse_experiment(Config(packaged.values | keys | point | own, COMMAND_LINE, packaged.files))


def _with_tables(experiment: "Experiment", algorithms: list[str]) -> "tuple[Experiment, list[str]]":
    """Adds those of the typed algorithms that are tables' files, and gives the labels of all."""
    from sweeper.experiment.algorithms.reader import parse_entry
    from sweeper.experiment.files import Files

    known = {entry.origin.name for grid in experiment.grids for entry in grid.algorithms if entry.origin}
    files, (first, *others), labels = Files(), experiment.grids, []
    for typed in algorithms:
        if typed in known or not (entry := parse_entry(typed, files)).origin:
            labels.append(typed)
            continue
        if entry.pattern in (*known, *labels):  # Such as old/rules.txt and new/rules.txt.
            entry = parse_entry({"table": typed, "name": typed}, files)
        first = replace(first, algorithms=(entry, *first.algorithms))
        labels.append(entry.pattern)
    return replace(experiment, grids=(first, *others)), labels


def _write_files(
    arguments: argparse.Namespace, title: str, explanations: "dict[str, Explanation]", series: "Series", size: int
) -> None:
    from simcore.units import format_size
    from sweeper.inputs.files import write_output
    from sweeper.reporting.chrome_trace import chrome_trace
    from sweeper.reporting.figures import rendered
    from sweeper.reporting.timeline import timeline_figure

    parts = [series.collective, *explanations, f"{series.nodes}x{series.ranks_per_node}", format_size(size)]
    stem = re.sub(r"[^\w.=-]+", "_", "-".join(parts), flags=re.ASCII)[:200]
    folder = arguments.out or OUTPUTS / "explain"
    timeline, trace = folder / f"{stem}.{arguments.format}", folder / f"{stem}.json"
    names = series.platform.load().hosts
    write_output(timeline, rendered(timeline_figure(title, explanations, series.ranks), arguments.format))
    write_output(trace, chrome_trace(explanations, [names[host] for host in series.hosts()]))
    print(f"\nThe timeline, and the trace for ui.perfetto.dev:\n  {timeline}\n  {trace}")
