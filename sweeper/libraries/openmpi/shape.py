"""A table's rules as blocks of tuned's file and of han's, each with the sizes that its component counts."""

from collections.abc import Iterator
from dataclasses import replace

from simcore.labels import Label
from sweeper.libraries.blocks import Block, Step, blocks, distinct, joined, per_rank
from sweeper.libraries.openmpi.algorithms import HAN_SIMPLE, LARGEST_INT, TIMES_RANKS
from sweeper.libraries.table import Table

_EXACT_COUNTS = 4_096  # Open MPI reads such a file in about 10 ms.
_TO_TUNED = Label("tuned")  # In han's blocks, it stands for any flat algorithm.


def tuned_blocks(table: Table, collective: str) -> list[Block]:
    rules = table.rules.get(collective, ())
    flat = tuple(rule._replace(algorithm=table.default) if rule.algorithm == HAN_SIMPLE else rule for rule in rules)
    converts = collective in TIMES_RANKS and not table.measures
    found = blocks(replace(table, rules={collective: flat}), collective, converts, _EXACT_COUNTS)
    if not (converts and collective == "allgather"):
        return found
    # To tuned, an allgather in place with a send count of 0 has size 0, however large its blocks are. So only a
    # rule for just that size gets it.
    at_0 = (table.lookup(collective, block.ranks.first, 0) for block in found)
    return [
        block if rule and rule.sizes == (0, 0) else block._replace(steps=_from_1(block.steps, table.default))
        for block, rule in zip(found, at_0, strict=True)
    ]


def _from_1(steps: tuple[Step, ...], default: Label) -> tuple[Step, ...]:
    if len(steps) == 1:
        return steps
    starts = {0: default, 1: steps[0].algorithm} | dict(steps[1:])
    return distinct(map(Step._make, starts.items()))


def han_blocks(table: Table, collective: str) -> Iterator[Block]:
    """han counts one block where tuned counts all. Its bounds come from tuned's, so that it hands over no more."""
    times_ranks, kept = collective in TIMES_RANKS, (table.default, HAN_SIMPLE)
    found = joined(
        Block(ranks, distinct(Step(size, label if label in kept else _TO_TUNED) for size, label in steps))
        for ranks, steps in (tuned_blocks(table, collective) if times_ranks else blocks(table, collective))
        if ranks.first <= LARGEST_INT
    )
    return per_rank(found, table, _EXACT_COUNTS) if times_ranks else found
