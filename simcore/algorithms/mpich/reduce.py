"""MPICH's reduce algorithms, and its choice among them for a built-in operation."""

from simcore.algorithms.call import Call, choose, nested, unless_empty
from simcore.algorithms.mpich.allreduce import ENOUGH_ELEMENTS
from simcore.algorithms.mpich.bcast import SHARED_NODE, Step
from simcore.algorithms.patterns.blocks import balanced
from simcore.algorithms.patterns.hypercube import largest_power_of_two
from simcore.algorithms.patterns.nodes import around_root, leaders
from simcore.algorithms.patterns.primitives import copy_to_halve, mpich_sendrecv, two_buffers
from simcore.algorithms.patterns.rooted import absorb_odd_ranks, binomial_reduce, halve_then_gather
from simcore.algorithms.registry import algorithm
from simcore.schedule import Comm

SHORT_BYTES = 2048  # from maint/tuning/coll/mpir/generic.json of MPICH 4.0.2


@algorithm("reduce", "mpich.default")
def default(comm: Comm, call: Call) -> None:
    """MPICH's own choice, by rank count and size."""
    choose(comm, call, "mpich.reduce_scatter_gather" if _is_long(comm, call) else "mpich.binomial")


@algorithm("reduce", "mpich.binomial")
@unless_empty
def binomial(comm: Comm, call: Call) -> None:
    """Binomial tree, one child after another."""
    two_buffers(comm, call.nbytes)
    comm.copy(call.nbytes)
    binomial_reduce(comm, call)


@algorithm("reduce", "mpich.reduce_scatter_gather", ENOUGH_ELEMENTS)
def reduce_scatter_gather(comm: Comm, call: Call) -> None:
    """Reduce-scatter by recursive halving, then binomial gather."""
    copy_to_halve(comm, call.nbytes)
    _reduce_scatter_gather(comm, call)


@algorithm("reduce", "mpich.smp", SHARED_NODE)
@unless_empty
def smp(comm: Comm, call: Call) -> None:
    """Within the other nodes, then across nodes, then within the root's node."""
    home_last(comm, call, flat_reduce, in_place)


def home_last(comm: Comm, call: Call, within: Step, at_home: Step) -> None:
    home, local_root, elsewhere = around_root(comm, call.root)
    for node in elsewhere:
        within(node, call.of())
    flat_reduce(leaders(comm), call.of(root=comm.node[call.root]))
    if not elsewhere:
        # The only leader's reduce across nodes is a copy.
        comm.copy(call.nbytes, where=comm.rank == 0)
    if home.size > 1:
        at_home(home, call.of(root=local_root))


def flat_reduce(comm: Comm, call: Call) -> None:
    nested(comm, "reduce", call, "mpich.default")


def in_place(comm: Comm, call: Call) -> None:
    """The default, in which a root that is rank 0 already holds its share in the result buffer."""
    comm.copy(call.nbytes, where=comm.rank >= (call.root == 0))
    (_reduce_scatter_gather if _is_long(comm, call) else binomial_reduce)(comm, call)


def _is_long(comm: Comm, call: Call) -> bool:
    return call.nbytes > SHORT_BYTES and ENOUGH_ELEMENTS.holds(comm, call)


def _reduce_scatter_gather(comm: Comm, call: Call) -> None:
    absorb_odd_ranks(comm, call.nbytes)
    blocks = balanced(call.count, largest_power_of_two(comm.size), call.element_bytes)
    halve_then_gather(comm, blocks, call.root, mpich_sendrecv)
