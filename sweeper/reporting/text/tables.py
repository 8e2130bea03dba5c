"""Selection tables as text for people."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from simcore.units import format_size
from sweeper.inputs.wording import count
from sweeper.libraries.assumptions import ASSUMPTIONS
from sweeper.libraries.openmpi.catalog import Version, message_size
from sweeper.libraries.policy import TITLES, version_text
from sweeper.libraries.table import Table
from sweeper.reporting.text.layout import WIDTH, columns, wrapped
from sweeper.selection import usage
from sweeper.selection.places import describe
from sweeper.selection.selection import Score, Selection
from sweeper.selection.stretches import stretches_of

_MOST_LINES = 300


def title(selection: Selection) -> str:
    version = version_text(selection.policy.version_of(selection.library))
    return f"Table for {TITLES[selection.library]} {version}".strip() + f": {describe(selection.place)}"


def summary(rules: int, score: Score) -> str:
    if not score.cells:
        return f"{count(rules, 'rule')}; no point was compared"
    gain = "" if score.gain is None else f"; gain {score.gain:.2f}x"
    return f"{count(rules, 'rule')}; regret {score.mean_regret:.1%} mean, {score.worst_regret:.1%} worst{gain}"


def scored(selection: Selection) -> str:
    return f"{title(selection)}: {summary(selection.table.rule_count, selection.score())}."


def selections_text(selections: Sequence[Selection]) -> str:
    if not selections:
        return "There is no table: no algorithm that a rule can name has a valid time.\n"
    legend = "Regret is the slowdown against the best algorithm; gain is the default's time over the table's."
    legend += " A `default` row is no rule."
    if libraries := dict.fromkeys(own.library for own in selections if own.library != "any"):
        legend += f" For a file, run `collsweep select` with --format {' or '.join(libraries)}."
    closing = "\n".join(map(wrapped, [legend, *usage.baselines(libraries)]))
    return "\n\n".join([*(part for own in selections for part in _selection(own)), closing]) + "\n"


def overview_text(selections: Sequence[Selection], folder: Path) -> str:
    """The tables or, if those would fill many screens, a line for each."""
    if (text := selections_text(selections)).count("\n") <= _MOST_LINES:
        return text
    lines = [*map(scored, selections), f"For the rules, run `collsweep select {shlex.quote(str(folder))}`."]
    return "".join(f"{wrapped(line, hanging='  ')}\n" for line in lines)


def _selection(selection: Selection) -> list[str]:
    table, head = selection.table, wrapped(title(selection), hanging="  ")
    parts = [f"{head}\n{'=' * max(map(len, head.splitlines()))}"]
    for collective in selection.contests:
        rows = [["ranks", "sizes", "algorithm", "gain"]]
        for _, rule, runs, score in stretches_of(selection, collective):
            label = f"default: {runs.partition('.')[2]}" if runs else rule.algorithm
            ends = () if score is None or score.gain is None else (score.least_gain, score.most_gain)
            gain = "..".join(dict.fromkeys(f"{end:.2f}" for end in ends))
            rows.append([rule.ranks.as_ranks(), rule.sizes.as_sizes(), label, f"{gain}x" if gain else "-"])
        parts.append(
            f"{collective}: {summary(len(table.rules[collective]), selection.score(collective))}\n{_listed(rows)}"
        )
    closing = [f"In all: {summary(table.rule_count, selection.score())}."] * (len(selection.contests) > 1)
    for label, (mean, worst) in selection.against_swept_tables().items():
        closing.append(f"{label} takes {mean:.2f}x this table's time in the geometric mean, and {worst:.2f}x at worst.")
    closing += usage.notes(selection)
    return parts + ["\n".join(wrapped(line, hanging="  ") for line in closing)] * bool(closing)


def _listed(rows: Sequence[Sequence[str]]) -> str:
    """In columns, with a label's parameters on a line of their own if the lines would be too long."""
    text = columns(rows, indent="  ")
    if max(map(len, text.splitlines())) <= WIDTH:
        return text
    folded = []
    for ranks, sizes, label, *rest in rows:
        name, bracket, parameters = label.partition("(")
        folded += [[ranks, sizes, name, *rest]] + [["", "", f" ({parameters}", *[""] * len(rest)]] * bool(bracket)
    return columns(folded, indent="  ")


def table_text(table: Table, version: Version | None = None) -> str:
    """A table that was read from a file."""
    parts = []
    for collective, rules in table.rules.items():
        rows = [
            [own.ranks.as_ranks(), own.sizes.as_sizes(), own.algorithm, own.layout.replace("any", "")] for own in rules
        ]
        parts.append(
            f"{collective}: {count(len(rules), 'rule')}\n{_listed([['ranks', 'sizes', 'algorithm', ''], *rows])}"
        )
    closing = [f"Other calls run {table.default}." + " Sizes are as Open MPI counts them." * table.openmpi_sizes]
    closing += [f"It assumes that {ASSUMPTIONS[name]}." for name in sorted(table.assumes)]
    closing += usage.warnings(table, version)
    return "\n\n".join([*parts, "\n".join(wrapped(line, hanging="  ") for line in closing)]) + "\n"


def lookup_text(table: Table, collective: str, ranks: int, size: int, ranks_per_node: int | None) -> str:
    call = f"{collective} on {count(ranks, 'rank')}" + f" at {format_size(size)}" * (collective != "barrier")
    rule = table.lookup(collective, ranks, size, nodes=-(-ranks // ranks_per_node) if ranks_per_node else None)
    why = "no rule matches"
    if rule:
        number = table.rules[collective].index(rule) + 1
        why = f"rule {number}: ranks {rule.ranks.as_ranks()}, sizes {rule.sizes.as_sizes()}"
    if table.openmpi_sizes:
        why += f"; Open MPI counts the call as {format_size(message_size(collective, ranks, size, 8))}"
    return f"{wrapped(f'{call}: {rule.algorithm if rule else table.default}', hanging='  ')}\n{wrapped(why, '  ')}\n"
