"""MPICH's allreduce algorithms: those of 4.0, then those that 4.1 and 4.3 added."""

import numpy as np

from simcore.algorithms.call import Call, choose, fall_back, nested, unless_empty
from simcore.algorithms.mpich.bcast import SHARED_NODE, Step, flat_bcast
from simcore.algorithms.patterns import digits, hypercube, rings
from simcore.algorithms.patterns.allgathers import digits_reversed, ring_in_pieces
from simcore.algorithms.patterns.blocks import balanced, cut, rest_in_last, rounded_up
from simcore.algorithms.patterns.nodes import leaders, within_nodes
from simcore.algorithms.patterns.primitives import mpich_sendrecv, one_buffer
from simcore.algorithms.patterns.trees import Tree, reduce_in_turn
from simcore.algorithms.registry import Needs, algorithm
from simcore.schedule import NOBODY, Comm, Lookup, Value

SHORT_BYTES = 8  # from maint/tuning/coll/mpir/generic.json of MPICH 4.0.2

ENOUGH_ELEMENTS = Needs(
    "at least as many elements as the largest power of two in the rank count",
    lambda comm, call: call.count >= hypercube.largest_power_of_two(comm.size),
)

# Forced, MPICH also tries the algorithm on its inner communicators, and falls back there.
PARENT = Needs(SHARED_NODE.text, lambda comm, call: call.depth > 0 or SHARED_NODE.holds(comm, call))

ALLGATHERV_PIECE = 32768


def is_parent(comm: Comm, call: Call) -> bool:
    """Whether MPICH has split the communicator by node: some ranks share one, and it is not such a part itself."""
    nodes = int(comm.node.max()) + 1
    return nodes < comm.size and (nodes > 1 or call.depth == 0)


def copy_in(comm: Comm, call: Call) -> None:
    """Copies the vector to the result buffer. An inner allreduce works in place."""
    if call.depth == 0:
        comm.copy(call.nbytes)


@algorithm("allreduce", "mpich.default")
def default(comm: Comm, call: Call) -> None:
    """MPICH's own choice, by size."""
    if call.count:
        halves = call.nbytes > SHORT_BYTES and ENOUGH_ELEMENTS.holds(comm, call)
        choose(comm, call, "mpich.reduce_scatter_allgather" if halves else "mpich.recursive_doubling")
    elif is_parent(comm, call):
        choose(comm, call, "mpich.smp")


@algorithm("allreduce", "mpich.recursive_doubling")
def recursive_doubling(comm: Comm, call: Call) -> None:
    """Recursive doubling."""
    one_buffer(comm, call.nbytes)
    copy_in(comm, call)
    hypercube.allreduce_by_doubling(comm, call, mpich_sendrecv)


@algorithm("allreduce", "mpich.reduce_scatter_allgather", ENOUGH_ELEMENTS)
def reduce_scatter_allgather(comm: Comm, call: Call) -> None:
    """Rabenseifner: reduce-scatter by recursive halving, allgather by recursive doubling."""
    one_buffer(comm, call.nbytes, used=call.nbytes // 2)
    copy_in(comm, call)
    with hypercube.power_of_two_core(comm, call.nbytes) as core:
        hypercube.halve_then_double(core, balanced(call.count, core.size, call.element_bytes), mpich_sendrecv)


@algorithm("allreduce", "mpich.smp", PARENT)
def smp(comm: Comm, call: Call) -> None:
    """Reduce within each node, allreduce among leaders, then broadcast within each node."""
    if not is_parent(comm, call):
        fall_back(comm, call, "mpich.default")
        return
    by_node(comm, call, _reduce_in_node, flat_bcast)


def by_node(comm: Comm, call: Call, reduce: Step, bcast: Step) -> None:
    nodes = within_nodes(comm)
    for node in nodes:
        if node.size == 1:
            node.copy(call.nbytes)
        reduce(node, call)
    nested(leaders(comm), "allreduce", call, "mpich.default")
    for node in nodes:
        bcast(node, call)


def _reduce_in_node(node: Comm, call: Call) -> None:
    if call.count:
        nested(node, "reduce", call, "mpich.default")
    else:
        # Only MPI_Reduce itself returns at once without data; this inner call sends empty messages.
        reduce_in_turn(node, 0)


@algorithm("allreduce", "mpich.ring")
def ring(comm: Comm, call: Call) -> None:
    """Ring reduce-scatter, then ring allgather in pieces of 32 KiB (MPICH 4.1)."""
    blocks = rounded_up(call.count, comm.size, call.element_bytes)
    copy_in(comm, call)
    rings.ring(comm, blocks, shift=-1, reduce=True, sendrecv=mpich_sendrecv)
    ring_in_pieces(comm, blocks, max(ALLGATHERV_PIECE // call.element_bytes, 1) * call.element_bytes, mpich_sendrecv)


@algorithm("allreduce", "mpich.tree")
@unless_empty
def tree(comm: Comm, call: Call, *, segment: int = 0, radix: int = 2) -> None:
    """Each segment goes up a k-nomial tree and comes down before the next one starts (MPICH 4.1)."""
    shape = _preorder_knomial(comm.size, radix)
    segments = cut(call.nbytes, segment - segment % call.element_bytes, short_first=True)
    copy_in(comm, call)
    for i in comm.loop(segments.count):
        for child in shape.children:
            comm.recv(child)
            comm.reduce(segments[i], where=child >= 0)
        up = comm.isend(shape.parent, segments[i])
        comm.recv(shape.parent)
        down = [comm.isend(child, segments[i]) for child in shape.children]
    comm.wait(up, down)


@algorithm("allreduce", "mpich.recexch")
def recexch(comm: Comm, call: Call, *, radix: int = 2) -> None:
    """Recursive exchange of the whole vector, with the receives of two rounds posted at a time (MPICH 4.1)."""
    proxies = digits.Proxies(comm, radix)
    core, radix = proxies.core, proxies.radix
    copy_in(comm, call)
    comm.send(proxies.proxy, call.nbytes)
    comm.wait([comm.irecv(client) for client in proxies.each_client()])
    comm.reduce(proxies.clients * call.nbytes, where=proxies.clients > 0)
    for rounds in digits.posted_in_pairs(core, proxies.places, radix):
        for place, receives in rounds:
            core.wait(digits.send_round(core, place, radix, call.nbytes))
            core.wait(receives)
            _reduce_in_rank_order(core, place, radix, call.nbytes)
    proxies.hand_back(call.nbytes)


@algorithm("allreduce", "mpich.k_reduce_scatter_allgather")
def k_reduce_scatter_allgather(comm: Comm, call: Call, *, radix: int = 2) -> None:
    """Rabenseifner's algorithm with any radix (MPICH 4.1)."""
    proxies = digits.Proxies(comm, radix)
    core, radix = proxies.core, proxies.radix
    blocks = rest_in_last(call.count, core.size, call.element_bytes)
    own_block = Lookup(0 if blocks.uniform else digits_reversed(core.size, radix))

    def share(rank: Value, place: int) -> Value:
        length = core.size // (place * radix)
        return blocks.span(own_block[rank] // length * length, length)

    copy_in(comm, call)
    comm.send(proxies.proxy, call.nbytes)
    for client in proxies.each_client():
        comm.recv(client)
        comm.reduce(call.nbytes, where=client >= 0)
    for place in proxies.places:
        for peer in digits.digit_peers(core, place, radix):
            core.wait(core.isend(peer, share(peer, place)), core.irecv(peer))
            core.reduce(share(core.rank, place))
    back = proxies.places[::-1]
    digits.gather_by_digits(core, back, radix, lambda rounds: share(core.rank, back[rounds]))
    proxies.hand_back(call.nbytes)


@algorithm("allreduce", "mpich.recursive_multiplying")
def recursive_multiplying(comm: Comm, call: Call, *, radix: int = 2) -> None:
    """Recursive exchange of the whole vector among the first power of the radix of the ranks (MPICH 4.3)."""
    rank, places = comm.rank, digits.digit_places(comm.size, radix)
    size = radix ** len(places)
    core, inside = comm.subset(rank[:size]), rank < size
    proxy, turns = np.where(inside, NOBODY, rank % size), (comm.size - 1) // size
    copy_in(comm, call)
    comm.send(proxy, call.nbytes)
    comm.wait([comm.irecv(rank + (i + 1) * size, where=inside) for i in comm.loop(turns)])
    comm.reduce((comm.size - 1 - rank) // size * call.nbytes, where=inside & (rank + size < comm.size))
    for place in places:
        core.wait(
            *[(core.isend(peer, call.nbytes), core.irecv(peer)) for peer in digits.digit_peers(core, place, radix)]
        )
        _reduce_in_rank_order(core, place, radix, call.nbytes)
    comm.recv(proxy)
    comm.wait([comm.isend(rank + (i + 1) * size, call.nbytes, where=inside) for i in comm.loop(turns)])


def _reduce_in_rank_order(core: Comm, place: int, radix: int, nbytes: int) -> None:
    """So that all ranks round alike. The sum ends in the highest rank's buffer, from which the others copy it."""
    core.reduce((radix - 1) * nbytes)
    core.copy(nbytes, where=core.rank // place % radix < radix - 1)


def _preorder_knomial(size: int, radix: int) -> Tree:
    """A k-nomial tree in which each rank is followed by its subtrees, the largest first."""
    rank, radix = np.arange(size), min(radix, size)
    parent, top, first_child = np.full(size, NOBODY), np.zeros(size, np.int64), np.ones(size, np.int64)
    for width in reversed([radix**digit for digit in range(len(digits.digit_places(size - 1, radix)) + 1)]):
        subtree = (rank - first_child) // width
        descends = (rank > top) & (subtree < radix - 1)
        parent = np.where(descends, top, parent)
        top = np.where(descends, first_child + subtree * width, top)
        first_child = np.where(descends, top + 1, first_child + (radix - 1) * width)
    return Tree(parent)
