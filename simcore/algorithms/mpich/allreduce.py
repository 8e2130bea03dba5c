"""MPICH 4.0's allreduce algorithms."""

from simcore.algorithms.call import Call, choose, fall_back, nested
from simcore.algorithms.mpich.bcast import SHARED_NODE
from simcore.algorithms.patterns import hypercube
from simcore.algorithms.patterns.binomial import reduce_in_turn
from simcore.algorithms.patterns.blocks import balanced
from simcore.algorithms.patterns.nodes import leaders, within_nodes
from simcore.algorithms.patterns.primitives import mpich_sendrecv, one_buffer
from simcore.algorithms.registry import Needs, algorithm
from simcore.schedule import Comm

SHORT_BYTES = 8  # from maint/tuning/coll/mpir/generic.json of MPICH 4.0.2

ENOUGH_ELEMENTS = Needs(
    "at least as many elements as the largest power of two in the rank count",
    lambda comm, call: call.count >= hypercube.largest_power_of_two(comm.size),
)

# Forced, MPICH also tries the algorithm on its inner communicators, and falls back there.
PARENT = Needs(SHARED_NODE.text, lambda comm, call: call.depth > 0 or SHARED_NODE.holds(comm, call))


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
    nodes = within_nodes(comm)
    for node in nodes:
        if node.size == 1:
            node.copy(call.nbytes)
        if call.count:
            nested(node, "reduce", call)
        else:
            # Only MPI_Reduce itself returns at once without data; this inner call sends empty messages.
            reduce_in_turn(node, 0)
    nested(leaders(comm), "allreduce", call)
    for node in nodes:
        nested(node, "bcast", call)
