"""Open MPI's allgather and allgatherv algorithms."""

from simcore.algorithms.call import ANY, Call, choose, decide, fall_back, nested, unless_empty
from simcore.algorithms.patterns.allgathers import bruck_allgather, double_blocks, neighbour_exchange, ring_allgather
from simcore.algorithms.patterns.alltoalls import XOR, ahead, behind, copy_own, in_turn
from simcore.algorithms.patterns.hypercube import powers_below
from simcore.algorithms.patterns.primitives import one_buffer, openmpi_sendrecv
from simcore.algorithms.registry import POWER_OF_TWO, TWO_RANKS, algorithm, variant
from simcore.schedule import Comm

BOTH = "allgather", "allgatherv"
GATHER_BCAST, BRUCK, DOUBLING = "openmpi.gatherv_bcast", "openmpi.bruck", "openmpi.recursive_doubling"
RING, NEIGHBOR, TWO_PROC = "openmpi.ring", "openmpi.neighbor", "openmpi.two_proc"

# Ranks below, then bytes of the mean block below. From coll_tuned_decision_fixed.c of Open MPI 4.1.4 and 5.0.10.
_DECISIONS: dict[str, dict[float, dict[float, str]]] = {
    "allgather": {
        3: {ANY: TWO_PROC},
        32: {ANY: DOUBLING},
        64: {1024: DOUBLING, 65536: NEIGHBOR, ANY: RING},
        128: {512: DOUBLING, 65536: NEIGHBOR, ANY: RING},
        256: {512: DOUBLING, 2**17: NEIGHBOR, 2**19: RING, 2**20: NEIGHBOR, ANY: RING},
        512: {32: DOUBLING, 128: BRUCK, 1024: DOUBLING, 2**17: NEIGHBOR, 2**19: RING, 2**20: NEIGHBOR, ANY: RING},
        1024: {64: DOUBLING, 256: BRUCK, 2048: DOUBLING, ANY: NEIGHBOR},
        2048: {
            4: DOUBLING,
            8: BRUCK,
            16: DOUBLING,
            32: BRUCK,
            256: DOUBLING,
            512: BRUCK,
            4096: DOUBLING,
            ANY: NEIGHBOR,
        },
        4096: {32: BRUCK, 128: DOUBLING, 512: BRUCK, 4096: DOUBLING, ANY: NEIGHBOR},
        ANY: {2: DOUBLING, 8: BRUCK, 16: DOUBLING, 512: BRUCK, 4096: DOUBLING, ANY: NEIGHBOR},
    },
    "allgatherv": {
        3: {2048: RING, 4096: TWO_PROC, 8192: RING, ANY: TWO_PROC},
        8: {256: GATHER_BCAST, 4096: NEIGHBOR, 8192: RING, 16384: NEIGHBOR, 2**18: BRUCK, ANY: NEIGHBOR},
        16: {1024: GATHER_BCAST, ANY: BRUCK},
        32: {128: GATHER_BCAST, 2**18: BRUCK, ANY: RING},
        64: {256: GATHER_BCAST, 8192: BRUCK, ANY: RING},
        128: {256: GATHER_BCAST, 4096: BRUCK, ANY: RING},
        256: {1024: BRUCK, 65536: NEIGHBOR, ANY: RING},
        512: {1024: BRUCK, ANY: RING},
        1024: {512: BRUCK, 1024: GATHER_BCAST, 4096: BRUCK, 2**20: NEIGHBOR, ANY: RING},
        ANY: {4096: BRUCK, ANY: NEIGHBOR},
    },
}


def decision(comm: Comm, call: Call) -> str:
    return decide(_DECISIONS[call.collective], comm.size, call.blocks(comm).total // comm.size)


@algorithm(BOTH, "openmpi.default")
def default(comm: Comm, call: Call) -> None:
    """Open MPI's built-in decision."""
    choose(comm, call, decision(comm, call))


def gather_then_bcast(comm: Comm, call: Call) -> None:
    """Gather to rank 0, then broadcast."""
    nested(comm, call.collective.removeprefix("all"), call)
    nested(comm, "bcast", call.of(call.counts(comm).sum()))


variant("allgather", "openmpi.linear", unless_empty(gather_then_bcast))
variant(BOTH, RING, unless_empty(ring_allgather), sendrecv=openmpi_sendrecv)


@algorithm("allgatherv", GATHER_BCAST)
@unless_empty
def gatherv_bcast(comm: Comm, call: Call) -> None:
    """Gather to rank 0, then broadcast all blocks as one element, which cannot be segmented."""
    nested(comm, "gatherv", call)
    nested(comm, "bcast", call.of(1, element_bytes=call.blocks(comm).total))


@algorithm("allgatherv", BRUCK)
@unless_empty
def bruck_without_rotation(comm: Comm, call: Call) -> None:
    """Bruck: send all that is held 1, 2, 4, ... ranks back."""
    blocks = call.blocks(comm)
    copy_own(comm, blocks)
    bruck_allgather(comm, blocks, openmpi_sendrecv)


@algorithm("allgather", BRUCK)
@unless_empty
def bruck(comm: Comm, call: Call) -> None:
    """Bruck: send all that is held 1, 2, 4, ... ranks back, then rotate the buffer."""
    bruck_without_rotation(comm, call)
    # The rotation takes the blocks from the rank's own onwards through a spare buffer.
    one_buffer(comm, (comm.size - comm.rank) * call.nbytes, where=comm.rank > 0)
    comm.copy((2 * comm.size - comm.rank) * call.nbytes, where=comm.rank > 0)


@algorithm("allgather", DOUBLING)
@unless_empty
def recursive_doubling(comm: Comm, call: Call) -> None:
    """Recursive doubling; Bruck unless the rank count is a power of two."""
    if not POWER_OF_TWO.holds(comm, call):
        fall_back(comm, call, BRUCK)
        return
    comm.copy(call.nbytes)
    double_blocks(comm, call.blocks(comm), openmpi_sendrecv)


@algorithm(BOTH, NEIGHBOR)
@unless_empty
def neighbor(comm: Comm, call: Call) -> None:
    """Swap two blocks with the left and right neighbour in turn; ring if the rank count is odd."""
    if comm.size % 2:
        fall_back(comm, call, RING)
        return
    blocks = call.blocks(comm)
    copy_own(comm, blocks)
    neighbour_exchange(comm, blocks, openmpi_sendrecv)


@algorithm(BOTH, TWO_PROC, TWO_RANKS)
@algorithm("alltoall", TWO_PROC, TWO_RANKS)
@unless_empty
def two_proc(comm: Comm, call: Call) -> None:
    """One exchange."""
    blocks = call.blocks(comm)
    in_turn(comm, blocks, XOR, openmpi_sendrecv)
    copy_own(comm, blocks)


@algorithm(BOTH, "openmpi.sparbit")
@unless_empty
def sparbit(comm: Comm, call: Call) -> None:
    """A binomial tree from every rank, the longest distance first and each block in its own message (from 5.0)."""
    blocks = call.blocks(comm)
    copy_own(comm, blocks)
    for distance in reversed(powers_below(comm.size)):
        # A block arrives when its origin is an odd multiple of the distance behind.
        for i in comm.loop(len(range(distance, comm.size, 2 * distance))):
            outgoing, incoming = (blocks[behind(comm, (2 * i + odd) * distance)] for odd in (0, 1))
            sends = comm.isend(ahead(comm, distance), outgoing, where=outgoing > 0)
            receives = comm.irecv(behind(comm, distance), where=incoming > 0)
        comm.wait(sends, receives)
