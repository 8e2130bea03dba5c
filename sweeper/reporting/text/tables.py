"""Selection tables as text for people."""

from collections.abc import Sequence

from simcore.units import format_size, format_time
from sweeper.inputs.wording import count, version_text
from sweeper.libraries.assumptions import ASSUMPTIONS, Version
from sweeper.libraries.blocks import blocks, per_rank, rules_in
from sweeper.libraries.registry import ANY, library_named, title_of
from sweeper.libraries.table import Rule, Table
from sweeper.reporting import usage
from sweeper.reporting.records import rows_of
from sweeper.reporting.text.layout import WIDTH, columns, paragraphs, wrapped
from sweeper.reporting.text.profiles import kind_cells, kinds_text
from sweeper.results.slices import describe
from sweeper.selection.selection import Score, Selection

LEGEND = (
    "Regret is the slowdown against the best algorithm; gain is a plain run's time over the table's. "
    "A `default` row is no rule."
)


def library_title(selection: Selection, first_only: bool = False) -> str:
    releases = sorted(library_named(selection.library).releases(selection.policy.version)[: 1 if first_only else None])
    return f"{title_of(selection.library)} {' and '.join(map(version_text, releases))}".strip()


def title(selection: Selection) -> str:
    return f"Table for {library_title(selection)}: {describe(selection.place)}"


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
    libraries = dict.fromkeys(selection.library for selection in selections if selection.library != ANY)
    export = f" For a file, run `collsweep select` with --format {' or '.join(libraries)}." if libraries else ""
    closing = "\n".join(map(wrapped, [LEGEND + export, *usage.baselines(libraries)]))
    return "\n\n".join([*(part for selection in selections for part in _selection(selection)), closing]) + "\n"


def _selection(selection: Selection) -> list[str]:
    table, head = selection.table, wrapped(title(selection), hanging="  ")
    parts = [f"{head}\n{'=' * max(map(len, head.splitlines()))}"]
    for collective in selection.grids:
        rows = [["ranks", "sizes", "algorithm", "gain"]]
        for rule, runs, score in rows_of(selection, collective):
            label = f"default: {_short(runs)}" if runs else rule.algorithm
            ends = () if score is None or score.gain is None else (score.least_gain, score.most_gain)
            gain = "..".join(dict.fromkeys(f"{end:.2f}" for end in ends))
            rows.append([rule.ranks.as_ranks(), rule.sizes.as_sizes(), label, f"{gain}x" if gain else "-"])
        totals = summary(len(table.rules[collective]), selection.score(collective))
        parts.append(f"{collective}: {totals}" + (f"\n{_listed(rows)}" if rows[1:] else ""))
    for replay in (replay for replay in selection.replays[:1] if replay.calls):
        calls = [
            [*kind_cells(call.kind), format_time(call.recorded_seconds), f"{call.gain:.2f}x", _short(call.label)]
            for call in replay.calls
        ]
        parts.append(f"The profile's calls\n{kinds_text(['recorded', 'gain', 'algorithm'], calls, texts=1)}")
    closing = [*usage.comparisons(selection), *usage.notes(selection)]
    if len(selection.grids) > 1:
        closing.insert(0, f"In all: {summary(table.rule_count, selection.score())}.")
    return [*parts, paragraphs(closing)] if closing else parts


def _short(label: str) -> str:
    return label.partition(".")[2]


def _listed(rows: Sequence[Sequence[str]]) -> str:
    """In columns, with a label's parameters on a line of their own if the lines would be too long."""
    text = columns(rows, indent="  ")
    if max(map(len, text.splitlines())) <= WIDTH:
        return text
    folded = []
    for ranks, sizes, label, last in rows:
        name, _, parameters = label.partition("(")
        folded.append([ranks, sizes, name, last])
        if parameters:
            folded.append(["", "", f" ({parameters}", ""])
    return columns(folded, indent="  ")


def table_text(table: Table, version: Version | None = None) -> str:
    """A table that was read from a file."""
    parts, rest = (
        [_collective_text(table, collective) for collective in table.rules],
        f"Other calls run {table.default}.",
    )
    if table.layer:
        parts[:0] = (
            _rules_text(f"{name} in {table.plain}'s file", rules) for name, rules in table.layer.rules.items() if rules
        )
        rest = (
            f"Where ranks share several nodes, {table.plain}'s file decides first: {table.default} there hands a call "
            f"to the flat rules, and a call without a rule runs {table.plain}. {rest}"
        )
    elif table.plain:
        rest = f"Other calls run as in a plain run: {table.plain} where that applies, and else {table.default}."
    if table.multiple_of > 1:
        rest = f"Rules apply only to multiples of {table.multiple_of:,} ranks. {rest}"
    counted = f" Sizes are as {title_of(table.library)} counts them." if table.measures else ""
    assumed = (f"It assumes that {ASSUMPTIONS[name]}." for name in sorted(table.assumes))
    notes = [f"{rest}{counted}", *assumed, *usage.warnings(table, version)]
    return "\n\n".join([*parts, paragraphs(notes)]) + "\n"


def _collective_text(table: Table, collective: str) -> str:
    """An export repeats a rule for each rank count if the library multiplies its sizes by that. This undoes it."""
    rules = table.rules[collective]
    if table.measures.get(collective) == "total" and all(rule.layout == "any" for rule in rules):
        by_block = rules_in(per_rank(blocks(table, collective), table), table.default)
        if 2 * len(by_block) < len(rules):
            return _rules_text(f"{collective}, by the size of one block", by_block)
    return _rules_text(collective, rules)


def _rules_text(heading: str, rules: Sequence[Rule]) -> str:
    rows = [["ranks", "sizes", "algorithm", ""]]
    for label, ranks, sizes, layout in rules:
        rows.append([ranks.as_ranks(), sizes.as_sizes(), label, layout.replace("any", "")])
    return f"{heading}: {count(len(rules), 'rule')}\n{_listed(rows)}"


def lookup_text(table: Table, collective: str, ranks: int, size: int, nodes: int | None, title: str = "") -> str:
    call = f"{collective} on {count(ranks, 'rank')}" + ("" if collective == "barrier" else f" at {format_size(size)}")
    rule, first = table.lookup(collective, ranks, size, nodes=nodes), table.layer_rule(collective, ranks, size, nodes)
    reasons = []
    if table.layer and first:
        reasons.append(f"in {table.plain}'s file, {_which(first, table.layer.rules[collective])}")
    if not first or first.algorithm == table.default:
        reasons.append(f"{'in the flat rules, ' if first else ''}{_which(rule, table.rules.get(collective, ()))}")
        if table.measures:
            counted = format_size(table.measured(collective, ranks, size))
            reasons.append(f"{title_of(table.library)} counts the call as {counted}")
    answer = f"{call}: {rule.algorithm if rule else table.default}"
    return f"{paragraphs(filter(None, [title, answer]))}\n{wrapped('; '.join(reasons), '  ')}\n"


def _which(rule: Rule | None, rules: Sequence[Rule]) -> str:
    if rule is None or rule not in rules:
        return "no rule matches"
    return f"rule {rules.index(rule) + 1}: ranks {rule.ranks.as_ranks()}, sizes {rule.sizes.as_sizes()}"
