"""Every rank passes blocks to its right-hand neighbour."""

from simcore.algorithms.patterns.blocks import Blocks, balanced
from simcore.algorithms.patterns.primitives import ALWAYS_MAPPED, Sendrecv
from simcore.schedule import Comm, Value


def ring(
    comm: Comm, blocks: Blocks, *, shift: int = 0, reduce: bool = False, sendrecv: Sendrecv = Comm.sendrecv
) -> None:
    """One lap. Rank r first sends block r + shift, and then always the block that it has just received."""
    rank, size = comm.rank, comm.size
    for i in comm.loop(size - 1):
        sendrecv(comm, (rank + 1) % size, blocks[(rank + shift - i) % size], (rank - 1) % size)
        if reduce:
            comm.reduce(blocks[(rank + shift - i - 1) % size])


def two_laps(comm: Comm, blocks: Blocks) -> None:
    """The textbook's ring allreduce: one lap reduces, the next passes the sums on."""
    ring(comm, blocks, shift=-1, reduce=True)
    ring(comm, blocks)


def reduce_ahead(
    comm: Comm, blocks: Blocks, *, shift: int = 0, laps: int = 1, element_bytes: int = 1, scratch: bool = False
) -> None:
    """A reducing ring with blocking sends, in which the next receive is posted before the last one is awaited.

    Each lap carries an even share of every block's elements. With `scratch`, the sums are sent from a scratch
    buffer, which is pinned block by block.
    """
    rank, size = comm.rank, comm.size
    even = blocks.uniform and blocks[0] % (laps * element_bytes) == 0
    for i in comm.loop(laps * size):
        lap, step = divmod(i, size) if laps > 1 else (0, i)
        nbytes: Value = blocks[(rank + shift - step) % size]
        if laps > 1:
            nbytes = nbytes // laps if even else (nbytes // element_bytes + laps - 1 - lap) // laps * element_bytes
        comm.wait(comm.irecv((rank - 1) % size, where=step < size - 1), lag=1)
        comm.reduce(nbytes, where=step > 0)
        if scratch and blocks.total >= ALWAYS_MAPPED:
            comm.allocate(nbytes)
        comm.send((rank + 1) % size, nbytes, where=step < size - 1)


def allreduce_in_laps(comm: Comm, count: int, element_bytes: int, each: int, sendrecv: Sendrecv) -> None:
    """Open MPI's ring allreduce, which reduces about `each` elements of every block in a lap."""
    laps, rest = divmod(count, comm.size * each)
    laps += rest >= comm.size and rest > comm.size * each // 2
    blocks = balanced(count, comm.size, element_bytes)
    reduce_ahead(comm, blocks, laps=laps, element_bytes=element_bytes)
    ring(comm, blocks, shift=1, sendrecv=sendrecv)
