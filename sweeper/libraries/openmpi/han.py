"""Writes the file that makes han hand a table's calls to `tuned`, and keep all others.

From 5.0, han takes some collectives on several nodes, and `tuned`'s rules then do not see them. Turning han off
would give the calls without a rule to `tuned`'s own decision, which breaks some that han gets right.
"""

from collections.abc import Iterator
from itertools import groupby

from sweeper.libraries.assumptions import Version
from sweeper.libraries.openmpi.algorithms import LARGEST_INT
from sweeper.libraries.table import Table, blocks

SUFFIX = ".han"
# For the others han counts sizes in its own way, so it hands over all sizes of a rank count that has a rule.
_BY_SIZE = ("allreduce", "bcast", "reduce")
_TAKEN = (*_BY_SIZE, "allgather", "barrier", "gather", "scatter")
_TAKEN_FROM_6 = (*_TAKEN, "alltoall", "alltoallv")


def taken(table: Table, version: Version) -> list[str]:
    """The collectives with rules that han would take. It drops a file that names another."""
    names = _TAKEN_FROM_6 if version >= (6,) else _TAKEN
    return list(filter(table.changes, names))


def files(table: Table, version: Version) -> dict[str, str]:
    """The file's text by its suffix; nothing if it is not needed."""
    if not (collectives := taken(table, version)):
        return {}
    lines = [str(len(collectives))]
    for collective in collectives:
        found = dict(_blocks(table, collective))
        lines += [f"{collective} 1 global_communicator {len(found)}", *(f"  {n} {steps}" for n, steps in found.items())]
    return {SUFFIX: "\n".join([*lines, ""])}


def _blocks(table: Table, collective: str) -> Iterator[tuple[int, str]]:
    """Each block's least rank count, which starts at 1, and its counted pairs of a least size and a component."""
    before = None
    for block in (block for block in blocks(table, collective) if block.ranks.first <= LARGEST_INT):
        runs = groupby(block.steps, lambda step: "han" if step.algorithm == table.default else "tuned")
        steps = [f"{next(run).size} {component}" for component, run in runs]
        if collective not in _BY_SIZE and len(steps) > 1:
            steps = ["0 tuned"]
        if before != (before := steps):
            yield max(block.ranks.first, 1), f"{len(steps)}  {'  '.join(steps)}"
