"""Makes a schedule from copies of another's statements."""

from collections.abc import Iterable
from typing import Any

from simcore.schedule.form import Block, Schedule, Statement
from simcore.schedule.lazy import Value


class Rewriter:
    """Statements go into the block that was begun last."""

    def __init__(self, ranks: int, strands: int) -> None:
        self.schedule = Schedule(ranks, strands=strands, looping=True)
        self._copies: dict[Statement, Statement] = {}

    def begin(self, iterations: int) -> None:
        self.schedule.blocks.append(Block(self.schedule.slots, iterations))

    def copy(self, statement: Statement, amount: Value, **changes: Any) -> None:
        s = statement
        fields = {"group": s.group, "where": s.where, "peer": s.peer, "tag": s.tag} | changes
        self._copies[s] = self.schedule.add(Statement(s.kind, strand=s.strand, any_order=s.any_order, **fields), amount)

    def finished(self) -> Schedule:
        """The waits of every copied request must have been copied too."""
        for statement, copy in self._copies.items():
            copy.waits = [(self._copies[wait], lag) for wait, lag in statement.waits]
        self.schedule.looping = False
        return self.schedule


def with_iterations(whole: Schedule, blocks: Iterable[tuple[Block, int]]) -> Schedule:
    """Some of a schedule's blocks, each for the given number of iterations."""
    rewriter = Rewriter(whole.ranks, whole.strands)
    for block, iterations in blocks:
        rewriter.begin(iterations)
        for statement in block.statements:
            rewriter.copy(statement, whole.amounts[statement.index])
    return rewriter.finished()
