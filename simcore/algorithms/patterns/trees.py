"""Trees: their shapes, and passes along a binomial one. Unless it says otherwise, the root is rank 0: see `from_root`.

In those passes a rank's parent is the rank without its lowest set bit.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from simcore.algorithms.patterns.blocks import Blocks
from simcore.algorithms.patterns.hypercube import powers_below
from simcore.arrays import Array, Ints
from simcore.errors import TooLarge
from simcore.schedule import Comm, Value

MAX_TABLE = 2**28
"""Ranks times the most children of one rank. A radix of 64 on a million ranks fits."""


class Tree:
    """`parent[r]` is rank r's parent, or -1. A rank serves its children by ascending `order`, then by rank."""

    def __init__(self, parent: Ints, order: Ints | None = None) -> None:
        self.parent = parent
        self._order = order

    @cached_property
    def degree(self) -> Ints:
        """How many children each rank has."""
        return np.bincount(self.parent + 1, minlength=self.parent.size + 1)[1:]

    @cached_property
    def children(self) -> list[Array]:
        """`children[k][r]` is rank r's k-th child, or -1."""
        size, widest = self.parent.size, int(self.degree.max())
        if size * widest > MAX_TABLE:
            raise TooLarge(
                f"a tree of {size:,} ranks can have {MAX_TABLE // size:,} children a rank, not {widest:,}; "
                "lower the radix"
            )
        keys = (self.parent,) if self._order is None else (self._order, self.parent)
        child = np.lexsort(keys)[size - self.degree.sum() :]
        parent = self.parent[child]
        table = np.full((widest, size), -1, np.int32)
        table[np.arange(child.size) - (self.degree.cumsum() - self.degree)[parent], parent] = child
        return list(table)


def chains(size: int, fanout: int = 1) -> Tree:
    """`fanout` chains of consecutive ranks that hang from the root, the longer ones first."""
    parent = np.arange(size) - 1
    chain = np.arange(min(fanout, size - 1))
    length, longer = divmod(size - 1, max(chain.size, 1))
    parent[1 + chain * length + np.minimum(chain, longer)] = 0
    return Tree(parent)


def kary(size: int, radix: int) -> Tree:
    """The layout of a heap: rank r's children follow rank r x radix."""
    return Tree((np.arange(size) - 1) // min(radix, size))


def knomial(size: int, radix: int, *, nearest_first: bool = False) -> Tree:
    """A rank's parent is the rank without its lowest non-zero digit. The largest subtrees come first by default."""
    rank, radix = np.arange(size), min(radix, max(size, 2))
    place = np.ones(size, np.int64)
    power = radix
    while power < size:
        place[::power] = power
        power *= radix
    parent = rank - rank % (place * radix)
    parent[0] = -1
    return Tree(parent, None if nearest_first else -place)


def doubling_binomial(size: int) -> Tree:
    """The binomial tree in which a rank's parent is the rank without its highest bit."""
    rank = np.arange(size)
    return Tree(np.where(rank, rank - _highest_bit(rank), -1))


def interleaved_binary(size: int) -> Tree:
    """A binary tree in which a level lists all first children, then all second ones. Odd ranks hang below rank 1."""
    number = np.arange(size) + 1
    above = _highest_bit(number) // 2
    return Tree(np.where(above, above + (number & (above - 1)) - 1, -1))


def in_order_binary(size: int) -> Tree:
    """A binary tree whose subtrees are runs of consecutive ranks, each under its last. The root is the last rank."""
    parent = np.full(size, -1)
    top, length = np.array([size - 1]), np.array([size])
    while top.size:
        lower = length // 2
        upper = length - 1 - lower
        above, top, length = np.tile(top, 2), np.concatenate([top - 1, top - 1 - upper]), np.concatenate([upper, lower])
        above, top, length = above[length > 0], top[length > 0], length[length > 0]
        parent[top] = above
    return Tree(parent, -np.arange(size))


def across_then_within(across: Tree, within: Tree) -> Tree:
    """`across` joins the first ranks of equal runs of ranks, and `within` each run. Other runs are served first."""
    run = within.parent.size
    first, local = np.divmod(np.arange(across.parent.size * run), run)
    parent = np.where(local, first * run + within.parent[local], np.maximum(across.parent[first] * run, -1))
    return Tree(parent, np.sign(local))


def _highest_bit(values: Ints) -> Ints:
    bits: Ints = (1 << np.frexp(values)[1].astype(np.int64)) >> 1
    return bits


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
