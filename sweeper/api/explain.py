"""Where the time of one call goes."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from simcore.errors import InputError, NotApplicable
from simcore.explanation import Explanation, explain_case
from simcore.units import format_size
from sweeper.api.arguments import File, Name, PlatformSpec, Where, public
from sweeper.execution.series import Series
from sweeper.execution.timing import series_at
from sweeper.experiment.algorithms.entries import parse_entry
from sweeper.experiment.axes import further_axes
from sweeper.experiment.compose import compose_config
from sweeper.experiment.experiment import Experiment, parse_experiment
from sweeper.experiment.files import Files
from sweeper.inputs import values
from sweeper.inputs.errors import blamed
from sweeper.inputs.files import OUTPUTS, write_output
from sweeper.inputs.wording import file_stem
from sweeper.reporting.figures import FORMATS, rendered
from sweeper.reporting.text.explanations import call_text, explanations_text
from sweeper.reporting.text.layout import Printable
from sweeper.reporting.timeline import chrome_trace, timeline_figure
from sweeper.results.reader import ResultSource, read_result
from sweeper.results.slices import coordinates, swept_values, wanted_of

log = logging.getLogger(__name__)

_MOST_DRAWN = 300_000  # Messages. Their trace file has about 125 MB.
_CALL_KEYS = ("element_bytes", "root", "placement", "imbalance")  # Other settings are the platform's.


@dataclass(frozen=True, repr=False)
class ExplainedCall(Printable):
    series: Series
    size: int
    explanations: Mapping[str, Explanation]  # By label, each as `simcore.explain` gives it.

    def __str__(self) -> str:
        return explanations_text(call_text(self.series, self.size), self.explanations, self.series.hosts())

    def figure(self) -> Figure:
        """Each rank's timeline."""
        return timeline_figure(call_text(self.series, self.size), self.explanations, self.series.ranks)

    @public
    def save(self, out: File | None = None, format: str = "png") -> list[Path]:
        """Writes the figure, and a trace for ui.perfetto.dev, into the folder `out`."""
        series, format = self.series, values.choice(format, "format", FORMATS)
        if (messages := sum(len(why.timeline.messages) for why in self.explanations.values())) > _MOST_DRAWN:
            log.warning(f"No timeline and no trace: {messages:,} messages are past their limit of {_MOST_DRAWN:,}.")
            return []
        parts = [
            series.collective,
            *self.explanations,
            f"{series.nodes}x{series.ranks_per_node}",
            format_size(self.size),
        ]
        stem = Path(out or OUTPUTS / "explain") / file_stem(parts)
        timeline, trace, names = Path(f"{stem}.{format}"), Path(f"{stem}.json"), series.platform.load().hosts
        write_output(timeline, rendered(self.figure(), format))
        write_output(trace, chrome_trace(self.explanations, [names[host] for host in series.hosts()]))
        return [timeline, trace]


@public
def explain(
    collective: str,
    algorithm: Name,
    other: Name | None = None,
    *,
    nodes: int,
    size: int | str | None = None,
    ranks_per_node: int | None = None,
    platform: PlatformSpec | None = None,
    where: Where | None = None,
    result: ResultSource | None = None,
    accuracy: str = "exact",
    trust_code: bool = False,
) -> ExplainedCall:
    """Explains the time of one cell, or compares two algorithms on it.

    Args:
        collective, nodes, size, ranks_per_node, accuracy: The cell, as in a sweep.
        algorithm, other: Each a label, or a table's file.
        platform: A preset, a file or a mapping; "fat-tree" by default. With `result`, one of its platforms.
        where: Further settings, such as `{"placement": "cyclic"}`.
        result: A result or its folder, from which to take the platforms, algorithms and settings.
        trust_code: Lets the Python algorithms that the result holds run as you.

    Example:
        >>> sweeper.explain("bcast", "openmpi.chain", "openmpi.default", nodes=32, size="1MiB").figure()
    """
    collective, accuracy = values.collective(collective), values.choice(accuracy, "accuracy", ("exact", "fast"))
    if size is None and collective != "barrier":
        raise InputError(f"say which size of {collective}, as with `size='64KiB'`")
    size = 0 if collective == "barrier" else values.keyword("size", size, values.size)
    point: dict[str, Any] = {"nodes": nodes} | ({"ranks_per_node": ranks_per_node} if ranks_per_node else {})
    settings = {name: typed[-1] for name, typed in wanted_of(where).items()}
    if result is None:
        keys = {name: settings.pop(name) for name in _CALL_KEYS if name in settings} | point
        keys |= {"platforms": [platform or "fat-tree"], "collectives": collective, "algorithms": "*"}
        experiment = parse_experiment(compose_config(keys | {"settings": settings}))
    else:
        stored = read_result(result, trust_code)
        experiment, kept = stored.experiment, coordinates(stored.collectives.get(collective))
        swept = {axis.name: axis.labels() for axis in further_axes(experiment, collective)}
        picked = ["platform", "ranks_per_node", *(name for name in swept if len(swept[name]) > 1)]
        point = {name: kept[name][0] for name in picked if len(kept.get(name, ())) == 1} | point  # By `tree.sel`.
        point |= {name: found[0] for name, found in swept_values(wanted_of(settings), swept).items()}
        point |= {"platform": str(platform)} if platform else {}
    experiment, labels = _with_tables(experiment, [str(name) for name in (algorithm, other) if name])
    every = [series_at(experiment, collective, algorithm=label, **point) for label in labels]
    explanations = {}
    for series in every:
        with blamed(label := series.algorithm.label):
            try:
                explanations[str(label)] = explain_case(series.case([size]), accuracy)
            except NotApplicable as refusal:
                raise InputError(f"it does not apply to this call: {refusal}") from None
    return ExplainedCall(every[0], size, explanations)


def _with_tables(experiment: Experiment, algorithms: list[str]) -> tuple[Experiment, list[str]]:
    """Adds those of the typed algorithms that are tables' files, and gives the labels of all."""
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
