"""The compositions of MPICH's ch4 device, and its choice among them, which is what a plain mpiexec runs.

The names are MPICH's, and the limits are from maint/tuning/coll/ch4/generic.json, alike in 4.0.2 to 5.0.2. A build for
UCX alone has no `shared_memory` steps, and sends messages within a node too. No rule reaches a step, because an
exported tree keeps rules off those communicators.
"""

from functools import partial

from simcore.algorithms.call import Call, choose, nested, unless_empty
from simcore.algorithms.mpich import allreduce, bcast, reduce, release_gather, scan
from simcore.algorithms.mpich.release_gather import LARGE_RADIX
from simcore.algorithms.patterns.nodes import leaders, within_nodes
from simcore.algorithms.patterns.primitives import hand_over, one_buffer
from simcore.algorithms.registry import Needs, algorithm
from simcore.schedule import Comm

ALPHA, BETA = "mpich.ch4_alpha", "mpich.ch4_beta"
PARENT = Needs(bcast.SHARED_NODE.text, allreduce.is_parent, declines=True)


@algorithm("allreduce", "mpich.ch4", PARENT)
def allreduce_by_node(comm: Comm, call: Call, *, shared_memory: int = 1, large_radix: int = LARGE_RADIX) -> None:
    """A plain run: reduce in shared memory, allreduce among leaders, then broadcast in shared memory."""
    if not shared_memory:
        choose(comm, call, "mpich.smp" if comm.node.any() else "mpich.default")
    elif call.count:
        allreduce.by_node(comm, call, partial(release_gather.reduce, large_radix=large_radix), release_gather.bcast)


@algorithm("barrier", "mpich.ch4", PARENT)
def barrier_by_node(comm: Comm, call: Call, *, shared_memory: int = 1) -> None:
    """A plain run: a barrier in shared memory and one among leaders, who then broadcast a byte."""
    if not shared_memory:
        choose(comm, call, "mpich.smp")
        return
    nodes = within_nodes(comm)
    for node in nodes:
        release_gather.barrier(node)
    nested(leaders(comm), "barrier", call, "mpich.default")
    for node in nodes:
        release_gather.bcast(node, call.of(1, element_bytes=1))


@algorithm("bcast", "mpich.ch4", PARENT)
def choose_bcast(comm: Comm, call: Call, *, shared_memory: int = 1) -> None:
    """A plain run: the device's choice, by rank count and size."""
    if bcast.is_long(comm, call):
        choose(comm, call, "mpich.default")
    else:
        choose(comm, call, ALPHA if bcast.is_short(comm, call) else BETA, shared_memory=shared_memory)


@algorithm("bcast", ALPHA, PARENT)
def bcast_from_leader(comm: Comm, call: Call, *, shared_memory: int = 1) -> None:
    """From the root to its node's leader, then among leaders, then in shared memory."""
    bcast.by_node(comm, call, release_gather.bcast if shared_memory else bcast.flat_bcast, home_first=False)


@algorithm("bcast", BETA, PARENT)
def bcast_home_first(comm: Comm, call: Call, *, shared_memory: int = 1) -> None:
    """The same, but a root that is no leader serves its whole node first."""
    bcast.by_node(comm, call, release_gather.bcast if shared_memory else bcast.flat_bcast, home_first=True)


@algorithm("reduce", "mpich.ch4", PARENT)
def choose_reduce(comm: Comm, call: Call, *, shared_memory: int = 1, large_radix: int = LARGE_RADIX) -> None:
    """A plain run: the device's choice, by size."""
    name = BETA if call.nbytes <= reduce.SHORT_BYTES else ALPHA
    choose(comm, call, name, shared_memory=shared_memory, large_radix=large_radix)


@algorithm("reduce", ALPHA, PARENT)
@unless_empty
def reduce_to_first(comm: Comm, call: Call, *, shared_memory: int = 1, large_radix: int = LARGE_RADIX) -> None:
    """In shared memory, then among leaders to rank 0, which sends the result to the root."""
    within = partial(release_gather.reduce, large_radix=large_radix) if shared_memory else reduce.flat_reduce
    across = leaders(comm)
    one_buffer(across, call.nbytes, where=(across.rank > 0) | (call.root > 0))
    for node in within_nodes(comm):
        within(node, call.of())
    if across.size > 1:
        reduce.in_place(across, call.of())
    hand_over(comm, 0, call.root, call.nbytes)


@algorithm("reduce", BETA, PARENT)
@unless_empty
def reduce_home_last(comm: Comm, call: Call, *, shared_memory: int = 1, large_radix: int = LARGE_RADIX) -> None:
    """In the other nodes' shared memory, then among leaders, then in that of the root's node."""
    across, shared = leaders(comm), partial(release_gather.reduce, large_radix=large_radix)
    one_buffer(across, call.nbytes, where=across.rank != comm.node[call.root])
    reduce.home_last(comm, call, *((shared, shared) if shared_memory else (reduce.flat_reduce, reduce.in_place)))


@algorithm("scan", "mpich.ch4", PARENT)
@unless_empty
def scan_by_node(comm: Comm, call: Call, *, shared_memory: int = 1) -> None:
    """A plain run: as `smp` with its broadcasts in shared memory, if nodes hold consecutive ranks."""
    if shared_memory and scan.node_consecutive(comm, call):
        scan.by_node(comm, call, release_gather.bcast)
    else:
        choose(comm, call, "mpich.default")
