"""Where the time of one call goes."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from simcore.errors import InputError, NotApplicable
from simcore.explanation import Explanation, explain_case
from simcore.units import format_size
from sweeper.execution.series import Series
from sweeper.execution.timing import series_at
from sweeper.experiment.algorithms.entries import parse_entry
from sweeper.experiment.axes import further_axes
from sweeper.experiment.compose import compose_config
from sweeper.experiment.experiment import Experiment, parse_experiment
from sweeper.experiment.files import Files
from sweeper.inputs import values
from sweeper.inputs.errors import blamed, encodable_names
from sweeper.inputs.files import OUTPUTS, write_output
from sweeper.inputs.wording import file_stem
from sweeper.reporting.figures import FORMATS, rendered
from sweeper.reporting.text.explanations import call_text, explanations_text
from sweeper.reporting.text.layout import Printable
from sweeper.reporting.timeline import chrome_trace, timeline_figure
from sweeper.results.reader import ResultSource, read_result
from sweeper.results.slices import swept_values, wanted_of

log = logging.getLogger(__name__)

_MOST_DRAWN = 300_000  # Messages. Their trace file has about 125 MB.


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

    def save(self, out: str | Path | None = None, format: str = "png") -> list[Path]:
        """Writes the figure, and a trace for ui.perfetto.dev, into the folder `out`."""
        series, format = self.series, values.choice(format, "format", FORMATS)
        if (messages := sum(len(why.timeline.messages) for why in self.explanations.values())) > _MOST_DRAWN:
            log.warning(
                "No timeline and no trace: %s messages are past their limit of %s.", f"{messages:,}", f"{_MOST_DRAWN:,}"
            )
            return []
        layout, names = f"{series.nodes}x{series.ranks_per_node}", series.platform.load().hosts
        stem = Path(out or OUTPUTS / "explain") / file_stem(
            [series.collective, *self.explanations, layout, format_size(self.size)]
        )
        write_output(timeline := Path(f"{stem}.{format}"), rendered(self.figure(), format))
        write_output(
            trace := Path(f"{stem}.json"), chrome_trace(self.explanations, [names[host] for host in series.hosts()])
        )
        return [timeline, trace]


@encodable_names()
def explain(
    collective: str,
    algorithm: str,
    other: str | None = None,
    *,
    nodes: int,
    size: int | str | None = None,
    ranks_per_node: int | None = None,
    platform: str | None = None,
    where: Mapping[str, Any] | Iterable[str] | None = None,
    result: ResultSource | None = None,
    accuracy: str = "exact",
    trust_code: bool = False,
) -> ExplainedCall:
    """Explains the time of one cell, or compares two algorithms on it.

    Args:
        collective, nodes, size, ranks_per_node, accuracy: The cell, as in a sweep.
        algorithm, other: Each a label, or a table's file.
        platform: A preset or a file; "fat-tree" by default. With `result`, one of its platforms.
        where: Further settings, such as `{"placement": "cyclic"}`.
        result: A result or its folder, from which to take the platforms, algorithms and settings.
        trust_code: Lets the Python algorithms that the result holds run as you.

    Example:
        >>> sweeper.explain("bcast", "openmpi.chain", "openmpi.default", nodes=32, size="1MiB").figure()
    """
    collective = values.collective(collective)
    if size is None and collective != "barrier":
        raise InputError(f"say which size of {collective}, as with `size='64KiB'`")
    size = 0 if collective == "barrier" else values.keyword("size", size, values.size)
    counts = {"nodes": nodes, "ranks_per_node": ranks_per_node}
    point: dict[str, Any] = {name: values.keyword(name, n, values.whole) for name, n in counts.items() if n is not None}
    settings = {name: typed[-1] for name, typed in wanted_of(where).items()}
    if result is None:
        point_keys = {
            name: settings.pop(name) for name in ("element_bytes", "root", "placement", "imbalance") if name in settings
        }
        keys = {
            "platforms": [platform or "fat-tree"],
            "collectives": [collective],
            "algorithms": ["*"],
            "settings": settings,
        }
        experiment = parse_experiment(compose_config(keys | point | point_keys))
    else:
        experiment = read_result(result, trust_code).experiment
        swept = {axis.name: axis.labels() for axis in further_axes(experiment, collective)}
        point |= {name: found[0] for name, found in swept_values(wanted_of(settings), swept).items()}
        point |= {"platform": platform} if platform else {}
    experiment, labels = _with_tables(experiment, [algorithm, other] if other else [algorithm])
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
