"""The double binary tree allreduce, laid out as in NCCL.

Sanders, Speck and Träff, "Two-tree algorithms for full bandwidth broadcast, reduction and scan", 2009.
"""

import numpy as np

from simcore.algorithms.call import Call, unless_empty
from simcore.algorithms.patterns.blocks import Segments, nearest_elements
from simcore.algorithms.patterns.trees import Tree
from simcore.algorithms.registry import algorithm
from simcore.arrays import Ints
from simcore.schedule import NOBODY, Comm


@algorithm("allreduce", "research.double_binary_tree")
@unless_empty
def double_binary_tree(comm: Comm, call: Call, *, segment: int = 65536) -> None:
    """Each half is pipelined up and down a binary tree of its own; one tree's leaves are the other's inner ranks."""
    halves = [count * call.element_bytes for count in (call.count - call.count // 2, call.count // 2) if count]
    comm.copy(call.nbytes)
    strands = [(comm.fork(), comm.fork()) for _ in halves]
    for tag, (nbytes, parent, (up, down)) in enumerate(zip(halves, _parents(comm.size), strands, strict=False)):
        tree, segments = Tree(parent), nearest_elements(nbytes, call.element_bytes, segment)
        _reduce(up, tree, segments, tag)
        _broadcast(down, tree, segments, tag)
    for up, down in strands:
        comm.join(up)
        comm.join(down)


def _parents(size: int) -> tuple[Ints, Ints]:
    """An in-order tree below rank 0 with the odd ranks as leaves, and its mirror image or, if odd, its shift by one."""
    rank = np.arange(size)
    bit = rank & -rank
    above = (rank - bit) | 2 * bit
    first = np.where(rank, np.where(above < size, above, rank - bit), NOBODY)
    image = (rank + 1) % size if size % 2 else size - 1 - rank
    second = np.empty_like(first)
    second[image] = np.where(rank, image[first], NOBODY)
    return first, second


def _reduce(comm: Comm, tree: Tree, segments: Segments, tag: int) -> None:
    """Segment i comes in while segment i - 1 goes to the parent, or from the root to its only child."""
    onward = np.where(tree.parent < 0, tree.children[0], tree.parent)
    for i in comm.loop(segments.count + 1):
        comm.wait([comm.irecv(child, where=i < segments.count, tag=tag) for child in tree.children], lag=1)
        for child in tree.children:
            comm.reduce(segments[i - 1], where=(child >= 0) & (i > 0))
        comm.send(onward, segments[i - 1], where=i > 0, tag=tag)


def _broadcast(comm: Comm, tree: Tree, segments: Segments, tag: int) -> None:
    below_root = tree.parent >= 0
    for i in comm.loop(segments.count + 1):
        comm.wait(comm.irecv(tree.parent, where=i < segments.count, tag=tag), lag=1)
        comm.wait([comm.isend(child, segments[i - 1], where=below_root & (i > 0), tag=tag) for child in tree.children])
