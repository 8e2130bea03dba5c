"""Open MPI's allreduce algorithms."""

import numpy as np

from simcore.algorithms.call import ANY, Call, choose, decide, fall_back, nested, unless_empty
from simcore.algorithms.patterns import hypercube
from simcore.algorithms.patterns.blocks import bisected, nearest_elements
from simcore.algorithms.patterns.primitives import hand_over, one_buffer, openmpi_sendrecv
from simcore.algorithms.patterns.rings import allreduce_in_laps
from simcore.algorithms.patterns.rooted import absorb_by_halves
from simcore.algorithms.registry import algorithm, variant
from simcore.schedule import Comm

TREES, DOUBLING, RING = "nonoverlapping", "recursive_doubling", "ring"
SEGMENTED, HALVING = "segmented_ring", "rabenseifner"

# Ranks below, then bytes below. From coll_tuned_decision_fixed.c of Open MPI 4.1.4 and 5.0.10.
DECISION = {
    4: {8: RING, 4096: DOUBLING, 8192: RING, 16384: DOUBLING, 65536: RING, 262144: SEGMENTED, ANY: HALVING},
    8: {16: RING, 8192: DOUBLING, ANY: HALVING},
    16: {8192: DOUBLING, ANY: HALVING},
    32: {64: SEGMENTED, 4096: DOUBLING, ANY: HALVING},
    64: {128: SEGMENTED, ANY: HALVING},
    128: {262144: DOUBLING, ANY: HALVING},
    256: {131072: TREES, 262144: DOUBLING, ANY: HALVING},
    512: {4096: TREES, ANY: HALVING},
    2048: {2048: TREES, 16384: DOUBLING, ANY: HALVING},
    4096: {2048: TREES, 4096: SEGMENTED, 16384: DOUBLING, ANY: HALVING},
    ANY: {2048: TREES, 16384: SEGMENTED, 32768: DOUBLING, ANY: HALVING},
}


@algorithm("allreduce", "openmpi.default")
def default(comm: Comm, call: Call) -> None:
    """Open MPI's own choice, by rank count and size."""
    choose(comm, call, f"openmpi.{decide(DECISION, comm.size, call.nbytes)}")


@algorithm("allreduce", "openmpi.basic_linear")
@unless_empty
def basic_linear(comm: Comm, call: Call) -> None:
    """Linear reduce to rank 0, then linear broadcast."""
    nested(comm, "reduce", call, "openmpi.linear")
    nested(comm, "bcast", call, "openmpi.basic_linear")


def reduce_then_bcast(comm: Comm, call: Call) -> None:
    """Reduce to rank 0, then broadcast."""
    nested(comm, "reduce", call)
    nested(comm, "bcast", call)


variant("allreduce", "openmpi.nonoverlapping", unless_empty(reduce_then_bcast))


@algorithm("allreduce", "openmpi.recursive_doubling")
@unless_empty
def recursive_doubling(comm: Comm, call: Call) -> None:
    """Recursive doubling."""
    one_buffer(comm, call.nbytes)
    comm.copy(call.nbytes)
    core = hypercube.allreduce_by_doubling(comm, call, openmpi_sendrecv)
    # The sum changes buffers whenever the peer is higher, and is copied back if it ends in the scratch one.
    swaps = np.bitwise_count(core.rank ^ (core.size - 1))
    core.copy(call.nbytes, where=swaps % 2 == 0)


@algorithm("allreduce", "openmpi.ring")
@unless_empty
def ring(comm: Comm, call: Call) -> None:
    """Ring reduce-scatter, then ring allgather; recursive doubling with fewer elements than ranks."""
    if call.count < comm.size:
        fall_back(comm, call, "openmpi.recursive_doubling")
        return
    _copy_input(comm, call)
    allreduce_in_laps(comm, call.count, call.element_bytes, call.count // comm.size, openmpi_sendrecv)


@algorithm("allreduce", "openmpi.segmented_ring")
@unless_empty
def segmented_ring(comm: Comm, call: Call, *, segment: int = 0) -> None:
    """Ring reduce-scatter of one segment of each block at a time, then ring allgather; ring if no block fills one."""
    each = nearest_elements(call.nbytes, call.element_bytes, segment).each // call.element_bytes
    if call.count < comm.size * each:
        fall_back(comm, call, "openmpi.ring")
        return
    _copy_input(comm, call)
    allreduce_in_laps(comm, call.count, call.element_bytes, each, openmpi_sendrecv)


@algorithm("allreduce", "openmpi.rabenseifner")
@unless_empty
def rabenseifner(comm: Comm, call: Call) -> None:
    """Reduce-scatter by recursive halving, allgather by recursive doubling; linear with too few elements to halve."""
    parts = hypercube.largest_power_of_two(comm.size)
    if call.count < parts:
        fall_back(comm, call, "openmpi.basic_linear")
        return
    one_buffer(comm, call.nbytes, used=call.nbytes // 2)
    _copy_input(comm, call)
    blocks = bisected(call.count, parts, call.element_bytes)
    if not (pairs := hypercube.surplus_pairs(comm)):
        hypercube.halve_then_double(comm, blocks, openmpi_sendrecv)
        return
    absorb_by_halves(pairs, bisected(call.count, 2, call.element_bytes), openmpi_sendrecv)
    hypercube.halve_then_double(comm.subset(hypercube.surplus_ranks(comm, odd=True)[1]), blocks, openmpi_sendrecv)
    hand_over(pairs, 0, 1, call.nbytes)


def _copy_input(comm: Comm, call: Call) -> None:
    if not call.in_place:
        comm.copy(call.nbytes)
