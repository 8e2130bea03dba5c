"""The compositions of MPICH's ch4 device, and its choice among them, which is what a plain mpiexec runs.

The names are MPICH's, and the limits are from maint/tuning/coll/ch4/generic.json, alike in 4.0.2 to 5.0.2. Rules never
reach the steps among leaders, because an exported tree keeps them off that communicator.
"""

from functools import partial

from simcore.algorithms.call import Call, choose, nested, unless_empty
from simcore.algorithms.mpich import allreduce, bcast, reduce, release_gather, scan
from simcore.algorithms.mpich.release_gather import LARGE_RADIX
from simcore.algorithms.patterns.nodes import leaders, within_nodes
from simcore.algorithms.patterns.primitives import hand_over, one_buffer
from simcore.algorithms.registry import Needs, algorithm, variant
from simcore.schedule import Comm

ALPHA, BETA = "mpich.ch4_alpha", "mpich.ch4_beta"
PARENT = Needs(bcast.SHARED_NODE.text, allreduce.is_parent, declines=True)


@algorithm("allreduce", "mpich.ch4", PARENT)
@unless_empty
def allreduce_by_node(comm: Comm, call: Call, *, large_radix: int = LARGE_RADIX) -> None:
    """A plain run: reduce in shared memory, allreduce among leaders, then broadcast in shared memory."""
    allreduce.by_node(comm, call, partial(release_gather.reduce, large_radix=large_radix), release_gather.bcast)


@algorithm("barrier", "mpich.ch4", PARENT)
def barrier_by_node(comm: Comm, call: Call) -> None:
    """A plain run: a barrier in shared memory and one among leaders, who then broadcast a byte."""
    nodes = within_nodes(comm)
    for node in nodes:
        release_gather.barrier(node)
    nested(leaders(comm), "barrier", call, "mpich.default")
    for node in nodes:
        release_gather.bcast(node, call.of(1, element_bytes=1))


@algorithm("bcast", "mpich.ch4", PARENT)
def choose_bcast(comm: Comm, call: Call) -> None:
    """A plain run: the device's choice, by rank count and size."""
    choose(comm, call, "mpich.default" if bcast.is_long(comm, call) else ALPHA if bcast.is_short(comm, call) else BETA)


_bcast = unless_empty(partial(bcast.by_node, within=release_gather.bcast))
variant("bcast", ALPHA, _bcast, PARENT, home_first=False, summary="Among leaders, then in shared memory.")
variant("bcast", BETA, _bcast, PARENT, home_first=True, summary="As `ch4_alpha`, but a root serves its own node first.")


@algorithm("reduce", "mpich.ch4", PARENT)
def choose_reduce(comm: Comm, call: Call, *, large_radix: int = LARGE_RADIX) -> None:
    """A plain run: the device's choice, by size."""
    choose(comm, call, BETA if call.nbytes <= reduce.SHORT_BYTES else ALPHA, large_radix=large_radix)


@algorithm("reduce", ALPHA, PARENT)
@unless_empty
def reduce_to_first(comm: Comm, call: Call, *, large_radix: int = LARGE_RADIX) -> None:
    """In shared memory, then among leaders to rank 0, which sends the result to the root."""
    across = leaders(comm)
    one_buffer(across, call.nbytes, where=(across.rank > 0) | (call.root > 0))
    for node in within_nodes(comm):
        release_gather.reduce(node, call.of(), large_radix=large_radix)
    reduce.flat_reduce(across, call.of())
    hand_over(comm, 0, call.root, call.nbytes)


@algorithm("reduce", BETA, PARENT)
@unless_empty
def reduce_home_last(comm: Comm, call: Call, *, large_radix: int = LARGE_RADIX) -> None:
    """In the other nodes' shared memory, then among leaders, then in that of the root's node."""
    within = partial(release_gather.reduce, large_radix=large_radix)
    one_buffer(leaders(comm), call.nbytes, where=leaders(comm).rank != comm.node[call.root])
    reduce.home_last(comm, call, within, within)


@algorithm("scan", "mpich.ch4", PARENT)
@unless_empty
def scan_by_node(comm: Comm, call: Call) -> None:
    """A plain run: as `smp` with its broadcasts in shared memory, if nodes hold consecutive ranks."""
    if scan.node_consecutive(comm, call):
        scan.by_node(comm, call, release_gather.bcast)
    else:
        choose(comm, call, "mpich.default")
