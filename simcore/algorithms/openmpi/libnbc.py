"""The non-blocking bcast and reduce of Open MPI's libnbc, which han runs between nodes. No file can choose them."""

from simcore.algorithms.call import Call
from simcore.algorithms.patterns.blocks import Segments, bisected, whole
from simcore.algorithms.patterns.hypercube import largest_power_of_two, powers_below, surplus_pairs
from simcore.algorithms.patterns.pipelines import relay
from simcore.algorithms.patterns.rooted import absorb_by_halves, halve_then_gather, send_to_all
from simcore.algorithms.patterns.trees import doubling_binomial, reduce_in_turn
from simcore.schedule import Comm

# From nbc_ibcast.c and nbc_ireduce.c of Open MPI 5.0.10.
FEW_RANKS, CHAIN_FROM, FRAGMENT = 4, 65536, 8192


def ibcast(comm: Comm, call: Call) -> None:
    """Linear on a few ranks, and otherwise a binomial tree, to all children at once."""
    if comm.size <= FEW_RANKS:
        send_to_all(comm, call)
    else:
        relay(_root_first(comm, call.root), doubling_binomial(comm.size), whole(call.nbytes))


def ireduce(comm: Comm, call: Call) -> None:
    """Rabenseifner's reduce, or on two ranks or with too few elements a tree or a chain. The root reduces in place."""
    comm, core = comm.without_blocking_sends(), largest_power_of_two(comm.size)
    if comm.size > 2 and call.count >= core:
        comm.copy(call.nbytes, where=comm.rank != call.root)
        if pairs := surplus_pairs(comm):
            absorb_by_halves(pairs, bisected(call.count, 2, call.element_bytes), Comm.sendrecv)
        halve_then_gather(comm, bisected(call.count, core, call.element_bytes), call.root, Comm.sendrecv)
    elif comm.size > FEW_RANKS or call.nbytes < CHAIN_FROM:
        # The sum changes buffers at each level, and must end in the root's own.
        if len(powers_below(comm.size)) % 2:
            comm.copy(call.nbytes, where=comm.rank == call.root)
        reduce_in_turn(_root_first(comm, call.root), call.nbytes)
    else:
        _reduce_along_chain(_root_first(comm, call.root), call)


def _reduce_along_chain(chain: Comm, call: Call) -> None:
    count = -(-call.nbytes // FRAGMENT)
    each = call.count // count * call.element_bytes
    fragments = Segments(count, each, count * each - call.nbytes)  # The last takes what remains.
    for i in chain.loop(count):
        chain.recv(chain.rank + 1)
        chain.reduce(fragments[i], where=chain.rank < chain.size - 1)
        chain.send(chain.rank - 1, fragments[i])


def _root_first(comm: Comm, root: int) -> Comm:
    """The same ranks, with the root and rank 0 in each other's place."""
    order = comm.rank.copy()
    order[[0, root]] = root, 0
    return comm.subset(order) if root else comm
