"""MPICH's gather, gatherv, scatter and scatterv algorithms. It has one of each."""

from simcore.algorithms.call import Call, choose, unless_empty
from simcore.algorithms.patterns.primitives import one_buffer
from simcore.algorithms.patterns.rooted import gather_up, receive_at_once, scatter_at_once
from simcore.algorithms.patterns.trees import binomial_levels, from_root, subtree_sizes
from simcore.algorithms.registry import algorithm, variant
from simcore.schedule import Comm

BOTH = "gather", "scatter"
PACKED_BELOW = 1024
"""Smaller blocks are copied side by side before they travel on; larger ones are sent from where they lie."""
SYNCHRONOUS_FROM = 32
"""From this many ranks on, gatherv sends synchronously, so as not to flood the root. From MPICH 4.3 it never does."""


variant(BOTH, "mpich.default", choose, name="mpich.binomial", summary="MPICH's own choice: always binomial.")
variant("scatterv", "mpich.default", choose, name="mpich.linear", summary="MPICH's own choice: always linear.")


@algorithm("gather", "mpich.binomial")
@unless_empty
def binomial_gather(comm: Comm, call: Call) -> None:
    """Blocks climb a binomial tree; a parent receives from its nearest child first."""
    tree, packed = from_root(comm, call.root), call.nbytes < PACKED_BELOW
    if not packed:  # An inner rank keeps its descendants' blocks.
        one_buffer(tree, (subtree_sizes(tree) - 1) * call.nbytes, where=(tree.rank > 0) & (tree.rank % 2 == 0))
    tree.copy(call.nbytes, where=packed | (tree.rank == 0))
    gather_up(tree, call.of())
    if packed:
        tree.copy(_wrapping_blocks(comm.size, call.root) * call.nbytes, where=tree.rank == 0)


def _wrapping_blocks(size: int, root: int) -> int:
    """The size of the root's subtree that runs on past the last rank, which the root must unpack; or 0."""
    first_rank = size - root  # rank 0, counted from the root
    child = 1 << (first_rank.bit_length() - 1)
    return min(child, size - child) if root and child < first_rank else 0


@algorithm("gatherv", "mpich.default")
def gatherv_default(comm: Comm, call: Call, *, synchronous_from: int = SYNCHRONOUS_FROM) -> None:
    """MPICH's own choice: always linear."""
    choose(comm, call, "mpich.linear", synchronous_from=synchronous_from)


@algorithm("gatherv", "mpich.linear")
def gatherv(comm: Comm, call: Call, *, synchronous_from: int = SYNCHRONOUS_FROM) -> None:
    """Every rank sends to the root, which has posted all its receives; empty blocks are not sent."""
    blocks = call.blocks(comm)
    block = blocks[comm.rank]
    comm.send(
        call.root, block, where=(comm.rank != call.root) & (block > 0), synchronous=0 < synchronous_from <= comm.size
    )
    receive_at_once(comm, blocks, call.root, skip_empty=True)


@algorithm("scatter", "mpich.binomial")
@unless_empty
def binomial_scatter(comm: Comm, call: Call) -> None:
    """Blocks go down a binomial tree; a parent sends to its largest subtree first."""
    tree = from_root(comm, call.root)
    if call.root:
        one_buffer(tree, call.nbytes * tree.size, where=tree.rank == 0)
        tree.copy(call.nbytes * tree.size, where=tree.rank == 0)
    for level in reversed(binomial_levels(tree)):
        level.down(call.nbytes)
        if level.distance > 1:  # Every inner rank asks for room for half of all blocks.
            one_buffer(level.comm, call.nbytes * tree.size // 2, used=level.subtree * call.nbytes, where=level.is_child)
    tree.copy(call.nbytes, where=tree.rank % 2 == 0)


@algorithm("scatterv", "mpich.linear")
def scatterv(comm: Comm, call: Call) -> None:
    """The root posts all its sends at once; empty blocks are not sent."""
    scatter_at_once(comm, call, skip_empty=True)
