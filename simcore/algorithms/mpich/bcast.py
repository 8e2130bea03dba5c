"""MPICH's bcast algorithms, and its choice among them."""

from collections.abc import Callable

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

Step = Callable[[Comm, Call], None]
"""What a node-aware algorithm does within each node."""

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
    if is_long(comm, call):
        fall_back(comm, call, RING)
    else:
        by_node(comm, call, flat_bcast, home_first=not is_short(comm, call))


def is_short(comm: Comm, call: Call) -> bool:
    return call.nbytes < SHORT_BYTES or comm.size < FEW_RANKS


def is_long(comm: Comm, call: Call) -> bool:
    return not is_short(comm, call) and (call.nbytes >= LONG_BYTES or comm.size.bit_count() > 1)


def by_node(comm: Comm, call: Call, within: Step, *, home_first: bool) -> None:
    """A root that does not lead its node serves that node first, or else only its leader."""
    home, local_root, elsewhere = around_root(comm, call.root)
    if served := home_first and local_root:
        within(home, call.of(root=local_root))
    else:
        hand_over(home, local_root, 0, call.nbytes)
    flat_bcast(leaders(comm), call.of(root=comm.node[call.root]))
    for node in elsewhere if served else [home, *elsewhere]:
        within(node, call.of())


def flat_bcast(comm: Comm, call: Call) -> None:
    nested(comm, "bcast", call, "mpich.default")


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
