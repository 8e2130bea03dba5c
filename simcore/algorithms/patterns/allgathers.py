"""Ways of passing blocks on until every rank holds them all."""

import math

import numpy as np

from simcore.algorithms.call import Call
from simcore.algorithms.patterns.alltoalls import copy_own
from simcore.algorithms.patterns.blocks import Blocks
from simcore.algorithms.patterns.hypercube import powers_below
from simcore.algorithms.patterns.primitives import Sendrecv
from simcore.algorithms.patterns.rings import ring
from simcore.arrays import Ints
from simcore.schedule import NOBODY, Comm, Lookup, Value


def ring_allgather(comm: Comm, call: Call, sendrecv: Sendrecv) -> None:
    """Every block travels once round a ring."""
    blocks = call.blocks(comm)
    copy_own(comm, blocks)
    ring(comm, blocks, sendrecv=sendrecv)


def bruck_allgather(comm: Comm, blocks: Blocks, sendrecv: Sendrecv) -> None:
    """Each rank sends what it holds 1, 2, 4, ... ranks back. It ends with the blocks rotated, its own first."""
    rank, size = comm.rank, comm.size
    for distance in powers_below(size):
        nbytes = blocks.span(rank, min(distance, size - distance))
        sendrecv(comm, (rank - distance) % size, nbytes, (rank + distance) % size)


def double_blocks(comm: Comm, blocks: Blocks, sendrecv: Sendrecv) -> None:
    """Recursive doubling: aligned groups of 1, 2, 4, ... ranks swap all that they hold."""
    rank = comm.rank
    for width in powers_below(comm.size):
        sendrecv(comm, rank ^ width, group_bytes(comm, blocks, width), rank ^ width)
        if (short := comm.size % (2 * width) - width) > 0:
            serve_unpaired(comm, width, blocks.span(comm.size - short, short))


def group_bytes(comm: Comm, blocks: Blocks, width: int) -> Value:
    """The bytes of each rank's aligned group of `width` ranks."""
    first = comm.rank & -width
    return blocks.span(first, np.minimum(width, comm.size - first) if comm.size % width else width)


def serve_unpaired(comm: Comm, width: int, nbytes: int) -> None:
    """After groups of `width` ranks have swapped: a short last group's partners pass its data on to their own group."""
    short = comm.size % (2 * width) - width
    group = comm.subset(np.arange(width) + comm.size - short - width)
    for distance in reversed(powers_below(width)):
        place = group.rank % (2 * distance)
        if (sends := (place < min(distance, short)) & (place + distance >= short)).any():
            group.send(group.rank + distance, nbytes, where=sends)
            group.recv(group.rank - distance, where=np.roll(sends, distance))


def neighbour_exchange(comm: Comm, blocks: Blocks, sendrecv: Sendrecv) -> None:
    """Chen et al. (2005), for even rank counts: ranks pair up, then pass pairs of blocks left and right in turn."""
    rank, size = comm.rank, comm.size
    sendrecv(comm, rank ^ 1, blocks[rank], rank ^ 1)
    outwards = 2 * (rank % 2) - 1
    for i in comm.loop(size // 2 - 1):
        direction = outwards * (1 - 2 * (i % 2))
        # A pair of blocks keeps its direction, and moves on by one pair of ranks every second step.
        first = (rank & -2) - direction * 2 * ((i + 1) // 2)
        peer = (rank + direction) % size
        sendrecv(comm, peer, blocks.span(first, 2), peer)


class _Intervals(Lookup):
    """Given the ends of adjacent intervals, finds the interval that a position lies in."""

    def __call__(self, *indices: Value) -> Value:
        return self.values.searchsorted(indices[0], "right")


def ring_in_pieces(comm: Comm, blocks: Blocks, piece: int, sendrecv: Sendrecv) -> None:
    """A ring that moves at most `piece` bytes a step, so that a large block does not hold up the small ones."""
    rank, size = comm.rank, comm.size
    right, left = (rank + 1) % size, (rank - 1) % size
    if blocks.uniform:
        steps = -(-blocks[0] // piece)
        for i in comm.loop(steps * (size - 1)):
            sendrecv(comm, right, np.minimum(blocks[0] - i % steps * piece, piece), left)
        return
    # Every rank sends the same cycle of pieces, starting at its own block. An empty block takes an idle step.
    cycle = Lookup(blocks.values[::-1])
    lengths = np.maximum(-(-cycle.values // piece), 1)
    ends = lengths.cumsum()
    starts, block_at = Lookup(ends - lengths), _Intervals(ends)

    def piece_sent(sender: Value, step: Value) -> Value:
        position = (starts[size - 1 - sender] + step) % ends[-1]
        block = block_at[position]
        nbytes = np.minimum(cycle[block] - (position - starts[block]) * piece, piece)
        return nbytes * (step < ends[-1] - lengths[(size - 2 - sender) % size])

    for i in comm.loop(ends[-1] - lengths.min()):
        nbytes, receives = piece_sent(rank, i), piece_sent(left, i) > 0
        sendrecv(comm, np.where(nbytes > 0, right, NOBODY), nbytes, left, where=receives)
        comm.send(right, nbytes, where=(nbytes > 0) & ~receives)


def digits_reversed(size: int, radix: int) -> Ints:
    """The numbers below `size`, a power of `radix`, each read backwards."""
    return np.arange(size).reshape([radix] * round(math.log(size, radix))).T.ravel()
