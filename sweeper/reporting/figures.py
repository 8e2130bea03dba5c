"""The report's plots as Matplotlib figures."""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from matplotlib.typing import LineStyleType

from simcore.arrays import Floats, Ints
from simcore.units import format_size
from sweeper.inputs.wording import count, value_text
from sweeper.reporting.lines import Lines
from sweeper.reporting.panels import DecisionMap, Panel, Replays
from sweeper.reporting.styles import (
    GAINS,
    MARKERS,
    Style,
    bandwidth_text,
    gain_classes,
    ink_on,
    line_style,
    place_text,
    time_text,
)
from sweeper.results.winners import NOBODY

Styles = Mapping[str, Style]

FORMATS = ("png", "svg", "pdf")
WIDTH = 7.2  # Inches: both columns of a paper.
_MARKERS = dict(zip(MARKERS, "osD^vPX", strict=True))  # From Plotly's names.
_DASHES: dict[str, LineStyleType] = {"solid": "-", "dash": "--", "dot": ":", "dashdot": "-."}
_LEGEND_LETTERS = 110  # About as many fit side by side.
_MOST_WRITTEN = 24  # A map with more rows or columns has no room for text in its cells.


class ShownFigure(Figure):
    """A notebook shows it although pyplot has not been set up."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png", dpi=100)


def decision_map(decisions: DecisionMap, styles: Styles) -> Figure:
    panel = decisions.panel
    looks = [styles[label] for label in panel.labels]
    keys = [Patch(color=looks[at].colour, label=f"{looks[at].code}  {panel.labels[at]}") for at in decisions.winners]
    codes = np.array([look.code for look in looks])[decisions.winner].tolist()
    return _map(panel, "the fastest algorithm", decisions.winner, [look.colour for look in looks], codes, keys)


def gain_map(decisions: DecisionMap) -> Figure:
    panel, gain, colours = decisions.panel, decisions.gain, list(GAINS.values())
    classes = np.where(np.isnan(gain), NOBODY, np.searchsorted(list(GAINS), gain, "right") - 1)
    keys = [Patch(color=colour, label=text) for colour, text in zip(colours, gain_classes(), strict=True)]
    texts = [[f"{value:.{2 if value < 9.995 else 0}f}" for value in row] for row in gain.tolist()]
    return _map(panel, f"gain over {panel.labels[decisions.default or 0]}", classes, colours, texts, keys)


def time_curves(decisions: DecisionMap, styles: Styles, row: int) -> Figure:
    panel = decisions.panel
    axes = _lines(decisions, styles, f"time on {count(panel.nodes[row], 'node')}", panel.sizes, panel.seconds[:, row])
    return _labelled(axes, ("size", panel.sizes, format_size), ("time", time_text))


def bandwidth_curves(decisions: DecisionMap, styles: Styles, row: int) -> Figure:
    panel = decisions.panel
    with np.errstate(divide="ignore", invalid="ignore"):
        rates = np.multiply(panel.sizes, panel.blocks[row]) / panel.seconds[:, row]
    axes = _lines(decisions, styles, f"bandwidth on {count(panel.nodes[row], 'node')}", panel.sizes, rates)
    return _labelled(axes, ("size", panel.sizes, format_size), (panel.bandwidth_title, bandwidth_text))


def scaling_curves(decisions: DecisionMap, styles: Styles, column: int) -> Figure:
    panel = decisions.panel
    title = f"time at {format_size(panel.sizes[column])}" if panel.group != "barrier" else "time"
    axes = _lines(decisions, styles, title, panel.nodes, panel.seconds[:, :, column])
    return _labelled(axes, ("nodes", panel.nodes, str), ("time", time_text))


def any_lines(lines: Lines, styles: Styles) -> Figure:
    """Names on the x-axis stand side by side."""
    numeric = all(isinstance(value, int | float) for value in lines.x_values)
    places = lines.x_values if numeric else [2.0**at for at in range(len(lines.x_values))]
    texts = {place: literal(value_text(lines.x, value)) for place, value in zip(places, lines.x_values, strict=True)}
    labelled = lines.by in ("algorithm", "selector")
    drawn = [
        _line(
            value if isinstance(value, str) else place_text({lines.by: value}),
            styles[value] if labelled else line_style(at),
            places,
            lines.seconds[at],
        )
        for at, value in enumerate(lines.by_values)
    ]
    title = f"{lines.group}: time" + (f" of the fastest {lines.of_fastest}" if lines.of_fastest else "")
    axes = _with_lines(new_axes(title, place_text(lines.place), 2.9, drawn), drawn)
    if max(map(len, texts.values())) * min(len(texts), 13) > _LEGEND_LETTERS:
        axes.tick_params("x", labelrotation=60)
    most = 13 if numeric else len(places) + 1
    return _labelled(axes, (lines.x.replace("_", " "), places, texts.__getitem__), ("time", time_text), most)


def replay_bars(replays: Replays, styles: Styles) -> Figure:
    bars, rows = len(replays.labels), np.arange(len(replays.workloads))
    keys = [Patch(color=styles[label].colour, label=label) for label in replays.labels]
    axes = new_axes("workloads", place_text(replays.place), 0.2 * (bars + 1) * rows.size + 0.3, keys)
    for at, label in enumerate(replays.labels):
        offset = (at - (bars - 1) / 2) / (bars + 1)
        lengths = np.nan_to_num(replays.slowdown[at])
        drawn = axes.barh(rows + offset, lengths, 0.9 / (bars + 1), color=styles[label].colour)
        times = ("no time" if np.isnan(seconds) else time_text(seconds) for seconds in replays.seconds[at])
        axes.bar_label(drawn, [literal(f"{label}: {time}") for time in times], padding=3, fontsize=7)
    axes.set_yticks(rows, map(literal, replays.workloads))
    axes.set_xlabel("time over the fastest", fontsize=9)
    axes.margins(x=0.35)
    axes.invert_yaxis()
    return figure_of(axes)


def new_axes(title: str, subtitle: str, height: float, keys: Sequence[Artist]) -> Axes:
    """About `height` inches, between the titles and the legend of the `keys`."""
    texts = [str(key.get_label()) for key in keys]
    columns = max(1, min(len(keys), _LEGEND_LETTERS // (max(map(len, texts), default=0) + 6)))
    figure = ShownFigure((WIDTH, height + 0.85 + 0.19 * math.ceil(len(keys) / columns)), layout="constrained")
    if keys:
        spacing: dict[str, Any] = {"ncols": columns, "columnspacing": 1.2, "handletextpad": 0.5}
        figure.legend(keys, map(literal, texts), loc="outside lower center", frameon=False, fontsize=8, **spacing)
    axes = figure.add_subplot()
    beside = len(title) + 0.75 * len(subtitle) < 78
    axes.set_title(literal(title) + ("" if beside else "\n"), loc="left", fontsize=10, fontweight="bold")
    axes.set_title(literal(subtitle), loc="right", fontsize=8, color="#5b6475")
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def figure_of(axes: Axes) -> Figure:
    assert isinstance(axes.figure, Figure)
    return axes.figure


def literal(text: str) -> str:
    """Matplotlib reads what lies between two dollar signs as a formula."""
    return text.replace("$", r"\$")


def rendered(figure: Figure, form: str, dpi: int = 200) -> bytes:
    """The same figure gives the same bytes. Its text stays text, in the TrueType fonts that publishers ask for."""
    content = io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(form)
    with mpl.rc_context({"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "collsweep"}):
        figure.savefig(content, format=form, dpi=dpi, metadata=undated)
    return content.getvalue()


def _map(
    panel: Panel, title: str, fills: Ints, colours: list[str], texts: list[list[str]], keys: list[Patch]
) -> Figure:
    rows, columns = fills.shape
    axes = new_axes(f"{panel.group}: {title}", place_text(panel.place), min(0.25 * rows, 6), keys)
    roomy = max(rows, columns) <= _MOST_WRITTEN
    axes.pcolormesh(
        np.arange(columns + 1) - 0.5,
        np.arange(rows + 1) - 0.5,
        np.ma.masked_equal(fills, NOBODY),
        cmap=ListedColormap(colours),
        vmin=-0.5,
        vmax=len(colours) - 0.5,
        edgecolors="white" if roomy else "face",
        linewidth=0.6 if roomy else 0.1,
    )
    for row, column in np.argwhere((fills != NOBODY) & roomy).tolist():
        ink = ink_on(colours[fills[row, column]])
        axes.text(column, row, texts[row][column], color=ink, fontsize=6.5, ha="center", va="center_baseline")
    _ticks(axes.xaxis, "size", range(columns), list(map(format_size, panel.sizes)), 13)
    axes.xaxis.set_visible(panel.group != "barrier")
    _ticks(axes.yaxis, "nodes", range(rows), list(map(str, panel.nodes)), _MOST_WRITTEN)
    axes.spines[:].set_visible(False)
    return figure_of(axes)


def _lines(decisions: DecisionMap, styles: Styles, title: str, x: Sequence[int], values: Floats) -> Axes:
    panel = decisions.panel
    lines = {at: _line(panel.labels[at], styles[panel.labels[at]], x, values[at]) for at in decisions.featured}
    layers = [lines[at] for at in decisions.layers if at in lines]
    return _with_lines(new_axes(f"{panel.group}: {title}", place_text(panel.place), 2.9, list(lines.values())), layers)


def _line(label: str, style: Style, x: Sequence[float], values: Floats) -> Line2D:
    return Line2D(
        _log_places(x),
        np.where((values > 0) & np.isfinite(values), values, np.nan),
        color=style.colour,
        marker=_MARKERS[style.marker],
        markersize=2 if style.dash == "dash" else 4,
        linestyle=_DASHES[style.dash],
        linewidth=1.3,
        label=label,
    )


def _with_lines(axes: Axes, lines: Sequence[Line2D]) -> Axes:
    for line in lines:
        axes.add_line(line)
    if not any(np.isfinite(line.get_ydata()).any() for line in lines):
        axes.update_datalim([(1, 1), (2, 2)])  # A logarithmic axis cannot be empty.
    axes.set(xscale="log", yscale="log")
    axes.autoscale()
    axes.grid(color="#eceef2")
    return axes


def _labelled(
    axes: Axes,
    x: tuple[str, Sequence[Any], Callable[[Any], str]],
    y: tuple[str, Callable[[float], str]],
    most: int = 13,
) -> Figure:
    (x_title, values, x_text), (y_title, y_text) = x, y
    _ticks(axes.xaxis, x_title, _log_places(values), list(map(x_text, values)), most)
    axes.set_xticks([], minor=True)
    low, high = axes.get_ylim()
    steps = (1,) if high / low > 300 else (1, 2, 5) if high / low > 6 else (1, 1.5, 2, 3, 4, 5, 6, 8)
    axes.yaxis.set_major_locator(LogLocator(subs=steps, numticks=20) if high / low > 2 else MaxNLocator(6))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: y_text(value)))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.set_ylabel(y_title, fontsize=9)
    return figure_of(axes)


def _log_places(values: Sequence[float]) -> list[float]:
    """A logarithmic axis has no 0, so an empty message stands a step to the left of the rest."""
    return [value or [*values, 2][1] / 2 for value in values]


def _ticks(axis: Axis, title: str, places: Sequence[float], texts: Sequence[str], most: int) -> None:
    along = axis.get_transform().transform(np.array(places, float))
    kept = [0]
    for at in range(1, len(places)):
        if along[at] - along[kept[-1]] >= (along[-1] - along[0]) / (most - 1):
            kept.append(at)
    axis.set_ticks([places[at] for at in kept], [texts[at] for at in kept])
    axis.set_label_text(title, fontsize=9)
