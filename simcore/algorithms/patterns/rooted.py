"""Gather, scatter, bcast and reduce without a pipeline: straight from or to the root, along a tree, or in blocks."""

from collections.abc import Iterator

import numpy as np

from simcore.algorithms.call import Call
from simcore.algorithms.patterns.allgathers import double_blocks
from simcore.algorithms.patterns.blocks import Blocks, rounded_up
from simcore.algorithms.patterns.hypercube import halve, halvings, surplus_pairs, surplus_ranks
from simcore.algorithms.patterns.primitives import Sendrecv, hand_over, one_buffer
from simcore.algorithms.patterns.rings import ring
from simcore.algorithms.patterns.trees import binomial_levels, from_root, reduce_in_turn, scatter_down, send_down
from simcore.schedule import Comm, Value


def others(comm: Comm, root: int) -> Iterator[Value]:
    """A loop over the ranks but the root, in order."""
    for i in comm.loop(comm.size - 1):
        yield i + (i >= root)


def others_and_copy(comm: Comm, root: int, root_bytes: int) -> Iterator[Value]:
    """Loops over the ranks but the root, which copies its own block when its turn comes."""
    if root > 0:
        yield from comm.loop(root)
    comm.copy(root_bytes, where=comm.rank == root)
    if root < comm.size - 1:
        for i in comm.loop(comm.size - 1 - root):
            yield i + root + 1


def receive_at_once(comm: Comm, blocks: Blocks, root: int, *, skip_empty: bool = False) -> None:
    """The root posts all its receives, then waits."""
    peers, least = others_and_copy(comm, root, blocks[root]), int(skip_empty)
    comm.wait([comm.irecv(peer, where=(comm.rank == root) & (blocks[peer] >= least)) for peer in peers])


def scatter_at_once(comm: Comm, call: Call, *, skip_empty: bool = False) -> None:
    """The root posts all its sends at once."""
    blocks, at_root, least = call.blocks(comm), comm.rank == call.root, int(skip_empty)
    comm.recv(call.root, where=~at_root & (blocks[comm.rank] >= least))
    peers = others_and_copy(comm, call.root, blocks[call.root])
    comm.wait([comm.isend(peer, blocks[peer], where=at_root & (blocks[peer] >= least)) for peer in peers])


def gather_in_turn(comm: Comm, call: Call, *, skip_empty: bool = False) -> None:
    """The root receives from one rank after another."""
    blocks, at_root, least = call.blocks(comm), comm.rank == call.root, int(skip_empty)
    comm.send(call.root, blocks[comm.rank], where=~at_root & (blocks[comm.rank] >= least))
    for peer in others_and_copy(comm, call.root, blocks[call.root]):
        comm.recv(peer, where=at_root & (blocks[peer] >= least))


def scatter_in_turn(comm: Comm, call: Call, *, skip_empty: bool = False) -> None:
    """The root sends to one rank after another."""
    blocks, at_root, least = call.blocks(comm), comm.rank == call.root, int(skip_empty)
    comm.recv(call.root, where=~at_root & (blocks[comm.rank] >= least))
    for peer in others_and_copy(comm, call.root, blocks[call.root]):
        comm.send(peer, blocks[peer], where=at_root & (blocks[peer] >= least))


def gather_up(comm: Comm, call: Call) -> None:
    """Blocks climb a binomial tree; a parent receives from its nearest child first."""
    for level in binomial_levels(from_root(comm, call.root)):
        level.up(call.nbytes)


def gather_on_request(comm: Comm, nbytes: int, root: int, first_bytes: int) -> None:
    """The root asks one rank after another for its block, and moves on once the first part has come."""
    at_root = comm.rank == root
    comm.recv(root, where=~at_root)
    comm.send(root, first_bytes, where=~at_root)
    comm.send(root, nbytes - first_bytes, where=~at_root)
    for peer in others(comm, root):
        first = comm.irecv(peer, where=at_root)
        comm.send(peer, 0, where=at_root)
        rest = comm.irecv(peer, where=at_root)
        comm.wait(first)
    comm.copy(nbytes, where=at_root)
    comm.wait(rest)


def send_to_all(comm: Comm, call: Call) -> None:
    """The root sends to all other ranks at once."""
    comm.recv(call.root, where=comm.rank != call.root)
    for peer in others(comm, call.root):
        sends = comm.isend(peer, call.nbytes, where=comm.rank == call.root)
    comm.wait(sends)


def binomial_bcast(comm: Comm, call: Call) -> None:
    """Binomial tree, one child after another."""
    send_down(from_root(comm, call.root), call.nbytes)


def binomial_reduce(comm: Comm, call: Call) -> None:
    """Binomial tree, one child after another."""
    reduce_in_turn(from_root(comm, call.root), call.nbytes)


def reduce_from_last(comm: Comm, call: Call) -> None:
    """The root receives from one rank after another."""
    root, nbytes, at_root = call.root, call.nbytes, comm.rank == call.root
    comm.send(root, nbytes, where=~at_root)
    one_buffer(comm, nbytes, where=at_root)
    if root == comm.size - 1:
        comm.copy(nbytes, where=at_root)
    for i in comm.loop(comm.size):
        peer = comm.size - 1 - i
        comm.recv(peer, where=at_root & (peer != root))
        comm.reduce(nbytes, where=at_root & (i > 0))


def scatter_then_ring(comm: Comm, call: Call, sendrecv: Sendrecv = Comm.sendrecv, unit: int = 1) -> None:
    """Binomial scatter, then ring allgather."""
    ring(*_scattered(comm, call, unit), sendrecv=sendrecv)


def scatter_then_double(comm: Comm, call: Call, sendrecv: Sendrecv = Comm.sendrecv, unit: int = 1) -> None:
    """Binomial scatter, then allgather by recursive doubling."""
    double_blocks(*_scattered(comm, call, unit), sendrecv)


def _scattered(comm: Comm, call: Call, unit: int) -> tuple[Comm, Blocks]:
    """The ranks from the root on, once each has got its block; and the blocks, in multiples of `unit` bytes."""
    tree, blocks = from_root(comm, call.root), rounded_up(call.nbytes // unit, comm.size, unit)
    scatter_down(tree, blocks)
    return tree, blocks


def absorb_odd_ranks(comm: Comm, nbytes: int) -> None:
    """Each surplus rank hands its vector to the rank before it."""
    if pairs := surplus_pairs(comm):
        reduce_in_turn(pairs, nbytes)


def absorb_by_halves(pairs: Comm, halves: Blocks, sendrecv: Sendrecv) -> None:
    """The two ranks of a pair each reduce a half, and the odd one then hands its half over."""
    side = pairs.rank
    sendrecv(pairs, 1 - side, halves[1 - side], 1 - side)
    pairs.reduce(halves[side])
    hand_over(pairs, 1, 0, halves[1])


def halve_then_gather(comm: Comm, blocks: Blocks, root: int, sendrecv: Sendrecv) -> None:
    """Rabenseifner's reduce, once the surplus odd ranks have been absorbed. A root among those replaces rank 0."""
    paired = 2 * (comm.size - len(blocks))
    members = surplus_ranks(comm, odd=True)[1]
    core = comm.subset(members) if paired else comm
    steps = list(halvings(core, blocks))
    halve(core, steps, sendrecv)
    if root < paired and root % 2:
        hand_over(comm, 0, root, int(blocks[0]))
        core = comm.subset(members := np.concatenate([[root], members[1:]]))
    apart = core.rank ^ np.argmax(members == root)
    for level, (peer, _, kept) in reversed(list(enumerate(steps))):
        core.send(peer, kept, where=apart >> level == 1)
        core.recv(peer, where=apart >> level == 0)
