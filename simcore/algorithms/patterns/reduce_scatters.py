"""Reduce-scatters: every rank gives a whole vector, and ends with its own block of the sum."""

import numpy as np

from simcore.algorithms.call import Call
from simcore.algorithms.patterns.allgathers import digits_reversed, group_bytes, serve_unpaired
from simcore.algorithms.patterns.blocks import Blocks
from simcore.algorithms.patterns.hypercube import halve, halvings, powers_below, shrink, surplus_ranks
from simcore.algorithms.patterns.primitives import Sendrecv, copy_to_halve, two_buffers
from simcore.algorithms.patterns.rings import reduce_ahead
from simcore.algorithms.registry import Needs
from simcore.arrays import Ints
from simcore.schedule import NOBODY, Comm, Lookup

EQUAL_BLOCKS = Needs("equal blocks", lambda comm, call: call.blocks(comm).uniform)


def pairwise(comm: Comm, call: Call, sendrecv: Sendrecv = Comm.sendrecv) -> None:
    """Pairwise exchange of blocks."""
    rank, size, blocks = comm.rank, comm.size, call.blocks(comm)
    comm.copy(blocks[rank])
    for i in comm.loop(size - 1):
        to = (rank + i + 1) % size
        sendrecv(comm, to, blocks[to], (rank - i - 1) % size)
        comm.reduce(blocks[rank])


def round_the_ring(comm: Comm, call: Call) -> None:
    """Each block goes round the ring to its owner."""
    blocks = call.blocks(comm)
    comm.copy(blocks.total)
    reduce_ahead(comm, blocks, shift=-1, scratch=True)
    comm.copy(blocks[comm.rank])


def halving(comm: Comm, call: Call, sendrecv: Sendrecv, *, only_swaps: bool = False) -> None:
    """Recursive halving, from the farthest peer inwards."""
    blocks, (leaving, staying) = call.blocks(comm), surplus_ranks(comm)
    copy_to_halve(comm, blocks.total)
    core = shrink(comm, blocks.total)
    # Empty halves are not sent; with `only_swaps`, nor are their replies.
    for peer, given, kept in halvings(core, _merged(blocks, leaving), farthest_first=True):
        sendrecv(core, peer, given, peer, where=(given > 0) & (kept > 0))
        if not only_swaps and not blocks.values.all():
            core.send(peer, given, where=(given > 0) & (kept == 0))
            core.recv(peer, where=(given == 0) & (kept > 0))
        core.reduce(kept)
    core.copy(blocks[staying])
    if leaving.size:
        rank = comm.rank
        served = (rank < 2 * leaving.size) & (blocks[rank & ~1] > 0)
        comm.send(rank - 1, blocks[rank - 1], where=served & (rank % 2 == 1))
        comm.recv(rank + 1, where=served & (rank % 2 == 0))


def butterfly(comm: Comm, call: Call, sendrecv: Sendrecv = Comm.sendrecv) -> None:
    """Recursive halving from the nearest peer outwards, then a swap of blocks."""
    blocks, (leaving, staying) = call.blocks(comm), surplus_ranks(comm)
    copy_to_halve(comm, blocks.total)
    core = shrink(comm, blocks.total)
    halve(core, halvings(core, _merged(blocks, leaving)), sendrecv)
    mirror = digits_reversed(core.size, 2)  # Halving has left each block at its owner's mirror image.
    if leaving.size:
        to, source = np.full((2, comm.size), NOBODY)
        holders = staying[mirror[: leaving.size]]
        to[holders], source[leaving] = leaving, holders
        comm.send(to, blocks[to])
        comm.recv(source)
    nbytes = blocks[staying[mirror]]
    sendrecv(core, mirror, nbytes, mirror, where=mirror != core.rank)
    core.copy(nbytes, where=mirror == core.rank)


def mirrored_halving(comm: Comm, call: Call, sendrecv: Sendrecv = Comm.sendrecv) -> None:
    """Recursive halving from the nearest peer outwards."""
    blocks = call.blocks(comm)
    # With equal blocks on a power of two of ranks, this copy can mirror them, which spares the butterfly's swap.
    copy_to_halve(comm, blocks.total)
    halve(comm, halvings(comm, blocks), sendrecv)
    comm.copy(blocks[0])


def doubling(comm: Comm, call: Call, sendrecv: Sendrecv = Comm.sendrecv) -> None:
    """Recursive doubling of all but the blocks of a rank's own subcube."""
    blocks = call.blocks(comm)
    rank, size, total = comm.rank, comm.size, blocks.total
    two_buffers(comm, total)
    comm.copy(total)
    for distance in powers_below(size):
        peer, first = rank ^ distance, rank & -distance
        outside = Lookup(total - group_bytes(comm, blocks, distance))
        sendrecv(comm, peer, outside[rank], peer, where=peer < size)
        if size % (2 * distance) > distance:
            serve_unpaired(comm, distance, outside[size - 1])
        comm.reduce(outside[peer], where=first ^ distance < size)
    comm.copy(blocks[rank])


def _merged(blocks: Blocks, leaving: Ints) -> Blocks:
    """The blocks of the ranks that stay, each with that of the rank that it stands in for."""
    paired = 2 * leaving.size
    return Blocks(np.concatenate([blocks.values[:paired].reshape(-1, 2).sum(axis=1), blocks.values[paired:]]))
