"""Finding the rules of a table that break legal calls, and leaving them out."""

from dataclasses import replace
from typing import NamedTuple

from sweeper.libraries.assumptions import Flaw
from sweeper.libraries.blocks import blocks
from sweeper.libraries.openmpi import catalog as openmpi
from sweeper.libraries.policy import Policy
from sweeper.libraries.table import Rule, Span, Table


class Hazard(NamedTuple):
    what: str  # Such as "allreduce openmpi.ring".
    flaw: Flaw


def admitted(table: Table, version: openmpi.Version | None) -> tuple[Table, list[Hazard]]:
    """The table with the default in place of each rule that its assumptions do not make safe, and those rules."""
    policy = Policy(version=version).assuming(table.assumes)
    hazards: list[Hazard] = []
    rules: dict[str, tuple[Rule, ...]] = {}
    for collective, given in table.rules.items():
        kept: list[Rule] = []
        for rule in given:
            if flaw := policy.flaw(collective, rule.algorithm):
                hazards.append(Hazard(f"{collective} {rule.algorithm}", flaw))
                rule = rule._replace(algorithm=table.default)
            elif (collective, rule.algorithm) in openmpi.NOT_AT_SIZE_0 and rule.sizes.holds(0):
                hazards.append(Hazard(f"{collective} {rule.algorithm} at size 0", Flaw("calls in place")))
                kept.append(Rule(table.default, rule.ranks, Span(0, 0)))
            kept.append(rule)
        if table.library == "openmpi" and (flaw := policy.size_flaw(collective)):
            shaped = blocks(replace(table, rules={collective: tuple(kept)}), collective)
            if by_size := [Rule(table.default, block.ranks) for block in shaped if len(block.steps) > 1]:
                hazards.append(Hazard(f"a choice by size in {collective}", flaw))
                kept = by_size + kept
        rules[collective] = tuple(kept)
    return replace(table, rules=rules), list(dict.fromkeys(hazards))
