"""A block for every rank, collected at a root or dealt out from it."""

from collections.abc import Iterator

from simcore.algorithms.call import Call
from simcore.algorithms.patterns.binomial import binomial_levels, from_root
from simcore.algorithms.patterns.blocks import Blocks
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
