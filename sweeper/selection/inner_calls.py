"""The calls that meet a rule from within: in a step of a node-aware algorithm, or in a collective that they call."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from simcore.algorithms.registry import COLLECTIVES, lookup
from sweeper.experiment.algorithms.candidate import table_candidate
from sweeper.libraries.dispatch import InnerCall, inner_calls, taker
from sweeper.libraries.table import Table
from sweeper.selection import samples
from sweeper.selection.curves import Curves
from sweeper.selection.plain import run_alone
from sweeper.selection.samples import Layout
from sweeper.selection.trials import Trial

_SIZES = [8 << power for power in range(23)]
_MOST_UNSWEPT = 6


def inner_trials(table: Table, curves: Sequence[Curves]) -> Iterator[tuple[Trial, list[InnerCall]]]:
    """Calls of any collective, swept or not, each with its inner calls that a rule takes."""
    plain = replace(table, rules={})
    for kind in () if table.shared_nodes_only else samples.kinds_of_job([one for one in curves if one.is_alone]):
        for layout in _layouts(table, kind):
            for collective in (name for name in COLLECTIVES if lookup(name, table.default)):
                for size in _sizes(collective, layout):
                    label = table.label(collective, layout.ranks, size)
                    call = layout.call(collective, label, size)
                    inner = inner_calls(call._replace(label=taker(call, plain)), table)
                    if ruled := [step for step in inner if table.lookup(*step)]:
                        reached = table_candidate(_reached(table, [(collective, layout.ranks, size), *ruled]))
                        unruled = run_alone(call._replace(label=table.default), plain)
                        yield Trial(collective, layout, size, reached, unruled), ruled


def _layouts(table: Table, kind: Sequence[Curves]) -> list[Layout]:
    """The swept jobs, and some at the ends of rules: with as many ranks, or with as many nodes for the steps across."""
    per_node, swept = kind[0].ranks_per_node, {curve.nodes: curve for curve in kind}
    if job := kind[0].job:  # A profile has rules for its own rank counts only.
        shapes = dict.fromkeys([*((nodes, per_node) for nodes in swept), (job.nodes, job.ranks_per_node)])
        return [Layout(swept.get(nodes, kind[0]), nodes, each) for nodes, each in shapes]
    ends = {end for rules in table.rules.values() for rule in rules for end in rule.ranks}
    counts = set(swept)
    for wanted in ({end // per_node for end in ends}, ends if table.plain else ()):
        others = sorted(nodes for nodes in wanted if min(swept) < nodes < max(swept) and nodes not in swept)
        counts.update(others[:: len(others) // _MOST_UNSWEPT + 1])
    return [Layout(swept.get(nodes, kind[0]), nodes, per_node) for nodes in sorted(counts)]


def _sizes(collective: str, layout: Layout) -> list[int]:
    return (
        [0] if collective == "barrier" else [size for size in _SIZES if size <= samples.top(collective, layout.ranks)]
    )


def _reached(table: Table, calls: Sequence[InnerCall]) -> Table:
    """With only the rules of these calls, so that their times stay in the cache while other rules change."""
    fired = {(call[0], table.lookup(*call)) for call in calls}
    rules = {name: tuple(rule for rule in rules if (name, rule) in fired) for name, rules in table.rules.items()}
    return replace(table, rules={name: kept for name, kept in rules.items() if kept})
