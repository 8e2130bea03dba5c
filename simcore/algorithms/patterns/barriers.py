"""Patterns of empty messages after which every rank knows that all have arrived."""

from simcore.algorithms.call import Call, nested
from simcore.algorithms.patterns.hypercube import largest_power_of_two, powers_below
from simcore.algorithms.patterns.nodes import leaders, within_nodes
from simcore.algorithms.patterns.primitives import Sendrecv
from simcore.algorithms.patterns.rooted import others
from simcore.algorithms.patterns.trees import binomial_levels
from simcore.schedule import Comm


def report_to_first(comm: Comm, call: Call, *, blocking: bool = False) -> None:
    """Every rank reports to rank 0, which then releases them."""
    first = comm.rank == 0
    comm.send(0, 0, where=~first)
    comm.recv(0, where=~first)
    for peer in others(comm, 0):
        reports = comm.irecv(peer, where=first)
    comm.wait(reports)
    for peer in others(comm, 0):
        if blocking:
            comm.send(peer, 0, where=first)
        else:
            releases = comm.isend(peer, 0, where=first)
    if not blocking:
        comm.wait(releases)


def double_ring(comm: Comm, call: Call, *, second_synchronous: bool = False) -> None:
    """A token goes round the ring twice."""
    for synchronous in (False, second_synchronous):
        comm.recv(comm.rank - 1)
        comm.send((comm.rank + 1) % comm.size, 0, synchronous=synchronous)
        comm.recv(comm.size - 1, where=comm.rank == 0)


def disseminate(comm: Comm, call: Call, sendrecv: Sendrecv = Comm.sendrecv) -> None:
    """Every rank signals the ranks 1, 2, 4, ... ahead of it."""
    for distance in powers_below(comm.size):
        sendrecv(comm, (comm.rank + distance) % comm.size, 0, (comm.rank - distance) % comm.size)


def doubling(comm: Comm, call: Call, sendrecv: Sendrecv = Comm.sendrecv, synchronous: bool = False) -> None:
    """Pairs of ranks at distances 1, 2, 4, ... signal each other."""
    # Each rank beyond the largest power of two is stood in for by one of the first.
    rank, core = comm.rank, largest_power_of_two(comm.size)
    if core < comm.size:
        sendrecv(comm, rank - core, 0, rank - core, where=rank >= core)
        comm.recv(rank + core)
    for distance in powers_below(core):
        sendrecv(comm, rank ^ distance, 0, rank ^ distance, where=rank < core)
    if core < comm.size:
        comm.send(rank + core, 0, synchronous=synchronous)


def up_and_down(comm: Comm, call: Call) -> None:
    """Up a binomial tree to rank 0, and down again."""
    levels = binomial_levels(comm)
    for level in levels:
        level.up(0)
    for level in reversed(levels):
        level.down(0)


def by_node(comm: Comm, call: Call, bcast: str, sendrecv: Sendrecv = Comm.sendrecv) -> None:
    """A barrier within each node and one across nodes; then each node's leader broadcasts a byte."""
    nodes = within_nodes(comm)
    for part in [*nodes, leaders(comm)]:
        disseminate(part, call, sendrecv)
    for node in nodes:
        nested(node, "bcast", call.of(1, element_bytes=1), bcast)
