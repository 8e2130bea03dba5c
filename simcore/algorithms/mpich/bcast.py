"""MPICH's bcast algorithms, and its choice among them."""

from simcore.algorithms.call import Call, choose, fall_back, nested, unless_empty
from simcore.algorithms.patterns.blocks import cut, whole
from simcore.algorithms.patterns.nodes import around_root, leaders
from simcore.algorithms.patterns.pipelines import stream
from simcore.algorithms.patterns.primitives import hand_over, mpich_sendrecv
from simcore.algorithms.patterns.rooted import binomial_bcast, scatter_then_double, scatter_then_ring
from simcore.algorithms.patterns.trees import from_root, kary
from simcore.algorithms.registry import Needs, algorithm, variant
from simcore.schedule import Comm

DOUBLING, RING = "mpich.scatter_recursive_doubling_allgather", "mpich.scatter_ring_allgather"
SHORT_BYTES, LONG_BYTES, FEW_RANKS = 12288, 2**19, 8  # from maint/tuning/coll/mpir/generic.json of MPICH 4.0.2
POSTED_AHEAD = 3

SHARED_NODE = Needs("a node with several ranks", lambda comm, call: comm.node.max() + 1 < comm.size)


@algorithm("bcast", "mpich.default")
def default(comm: Comm, call: Call) -> None:
    """MPICH's own choice, by rank count and size."""
    if comm.size < FEW_RANKS or call.nbytes <= SHORT_BYTES:
        choose(comm, call, "mpich.binomial")
    else:
        choose(comm, call, DOUBLING if comm.size.bit_count() == 1 and call.nbytes <= LONG_BYTES else RING)


variant("bcast", "mpich.binomial", unless_empty(binomial_bcast))
variant("bcast", DOUBLING, unless_empty(scatter_then_double), sendrecv=mpich_sendrecv)
variant("bcast", RING, unless_empty(scatter_then_ring), sendrecv=mpich_sendrecv)


@algorithm("bcast", "mpich.smp", SHARED_NODE)
@unless_empty
def smp(comm: Comm, call: Call) -> None:
    """Across nodes, then within them."""
    short = call.nbytes < SHORT_BYTES or comm.size < FEW_RANKS
    if not short and (call.nbytes >= LONG_BYTES or comm.size.bit_count() > 1):
        fall_back(comm, call, RING)
        return
    home, local_root, elsewhere = around_root(comm, call.root)
    home_first = local_root and not short
    if home_first:
        _inner(home, call, local_root)
    else:
        hand_over(home, local_root, 0, call.nbytes)
    _inner(leaders(comm), call, comm.node[call.root])
    for node in elsewhere if home_first else [home, *elsewhere]:
        _inner(node, call, 0)


def _inner(comm: Comm, call: Call, root: int) -> None:
    nested(comm, "bcast", call.of(root=root), "mpich.default")


@algorithm("bcast", "mpich.tree")
@unless_empty
def tree(comm: Comm, call: Call, *, radix: int = 2) -> None:
    """K-ary tree, to all children at once (MPICH 4.1)."""
    stream(from_root(comm, call.root), kary(comm.size, radix), whole(call.nbytes), posted=1)


@algorithm("bcast", "mpich.pipelined_tree")
@unless_empty
def pipelined_tree(comm: Comm, call: Call, *, segment: int = 8192, radix: int = 2) -> None:
    """Segments down a k-ary tree (MPICH 4.1)."""
    segments = cut(call.nbytes, segment, short_first=True)
    stream(from_root(comm, call.root), kary(comm.size, radix), segments, posted=POSTED_AHEAD)
