"""The binomial tree in which a rank's parent is the rank without its lowest set bit, counted from the root."""

from typing import NamedTuple

import numpy as np

from simcore.algorithms.patterns.blocks import Blocks
from simcore.algorithms.patterns.hypercube import powers_below
from simcore.arrays import Ints
from simcore.schedule import Comm, Value


def from_root(comm: Comm, root: int) -> Comm:
    """The same ranks, renumbered so that `root` is 0."""
    return comm.subset((comm.rank + root) % comm.size) if root else comm


def subtree_sizes(comm: Comm) -> Ints:
    rank = comm.rank
    return np.where(rank, np.minimum(rank & -rank, comm.size - rank), comm.size)


def send_down(tree: Comm, nbytes: int, *, where: Value = True) -> None:
    """A rank gets the buffer from its parent, then serves its children one by one, the largest subtree first."""
    for pair in reversed(_edges(tree)):
        pair.send(pair.rank + 1, nbytes, where=where)
        pair.recv(pair.rank - 1, where=where)


def reduce_in_turn(tree: Comm, nbytes: int, *, where: Value = True) -> None:
    """A rank takes its children one by one, the smallest subtree first, and then sends to its parent."""
    for pair in _edges(tree):
        pair.send(pair.rank - 1, nbytes, where=where)
        pair.recv(pair.rank + 1, where=where)
        pair.reduce(nbytes, where=where & (pair.rank == 0))


def _edges(tree: Comm) -> list[Comm]:
    """The (parent, child) pairs of each level, from the leaves up."""
    children = {distance: tree.rank[distance :: 2 * distance] for distance in powers_below(tree.size)}
    return [tree.subset(np.column_stack([child - distance, child])) for distance, child in children.items()]


def scatter_down(tree: Comm, blocks: Blocks) -> None:
    """Each rank gets its subtree's blocks, unless they are empty."""
    nbytes = np.broadcast_to(blocks.span(tree.rank, subtree_sizes(tree)), tree.size)
    for distance in reversed(powers_below(tree.size)):
        children = tree.rank[distance :: 2 * distance]
        if (children := children[nbytes[children] > 0]).size:
            level = tree.subset(np.concatenate([children - distance, children]))
            level.send(level.rank + children.size, np.tile(nbytes[children], 2))
            level.recv(level.rank - children.size)


class Level(NamedTuple):
    """The edges of one length in a binomial tree, as a communicator of the parents followed by their children."""

    comm: Comm
    distance: int
    subtree: Value  # the ranks under each edge, for both of its ends

    @property
    def edges(self) -> int:
        return self.comm.size // 2

    @property
    def is_child(self) -> Value:
        return self.comm.rank >= self.edges

    def up(self, block_bytes: int) -> None:
        self.comm.send(self.comm.rank - self.edges, self.subtree * block_bytes)
        self.comm.recv(self.comm.rank + self.edges)

    def down(self, block_bytes: int) -> None:
        self.comm.send(self.comm.rank + self.edges, self.subtree * block_bytes)
        self.comm.recv(self.comm.rank - self.edges)


def binomial_levels(tree: Comm) -> list[Level]:
    """From the leaves to rank 0. A communicator for each level keeps its arrays as small as the level."""
    levels = []
    for distance in powers_below(tree.size):
        children = tree.rank[distance :: 2 * distance]
        full = children[-1] + distance <= tree.size
        subtree = distance if full else np.tile(np.minimum(distance, tree.size - children), 2)
        levels.append(Level(tree.subset(np.concatenate([children - distance, children])), distance, subtree))
    return levels
