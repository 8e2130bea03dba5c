"""The ch4 device's collectives within a node, which pass cells of 8 KiB through shared memory.

A reduction finishes one cell before it starts the next, and in a bcast all ranks read the same cell. So the time is
nearly linear in the cells, and they are simulated as one. A rank's read of another's cells is a message.
"""

from simcore.algorithms.call import Call, unless_empty
from simcore.algorithms.patterns.primitives import hand_over
from simcore.algorithms.patterns.trees import binomial_levels, from_root, kary
from simcore.schedule import Comm

CELL_BYTES = 8192
SMALL_BYTES, SMALL_RADIX, LARGE_RADIX = 2048, 4, 2
SHARED = 1
"""The tag of what goes through shared memory, and is no message in the library."""


@unless_empty
def bcast(node: Comm, call: Call) -> None:
    # Only rank 0 writes cells. Another root sends them to it, while the ranks read earlier ones.
    if call.root:
        pair = node.subset([call.root, 0])
        _read(pair, min(call.nbytes, CELL_BYTES))
    _release(node)
    _read(from_root(node, call.root), call.nbytes)


@unless_empty
def reduce(node: Comm, call: Call, *, large_radix: int = LARGE_RADIX) -> None:
    """Each rank copies its data to its own cells, and adds those of its children in a k-ary tree in turn."""
    if node.size == 1:
        return
    tree = kary(node.size, SMALL_RADIX if call.nbytes <= SMALL_BYTES else max(large_radix, 2))
    node.copy(call.nbytes)
    for child in tree.children:
        node.recv(child, tag=SHARED)
        node.reduce(call.nbytes, where=child >= 0)
    node.wait(node.isend(tree.parent, call.nbytes, tag=SHARED))
    hand_over(node, 0, call.root, call.nbytes)


def barrier(node: Comm) -> None:
    """Rank 0 reads the flags of all ranks, and they read its flag."""
    _read(node.subset(node.rank[::-1]), 0)
    for level in binomial_levels(node):
        level.comm.signal(level.comm.rank - level.edges, tag=SHARED)
        level.comm.recv(level.comm.rank + level.edges, tag=SHARED)
    _release(node)
    _read(node, 0)


def _release(node: Comm) -> None:
    """No rank goes on before rank 0 is here."""
    for level in reversed(binomial_levels(node)):
        level.comm.signal(level.comm.rank + level.edges, tag=SHARED)
        level.comm.recv(level.comm.rank - level.edges, tag=SHARED)


def _read(node: Comm, nbytes: int) -> None:
    """All ranks but the first read at once. They share the memory but no port, so each has a sender of its own."""
    node.wait(node.irecv(node.rank - 1, tag=SHARED), node.isend(node.rank + 1, nbytes, tag=SHARED))
