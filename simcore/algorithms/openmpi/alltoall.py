"""Open MPI's alltoall and alltoallv algorithms. `two_proc` is allgather's."""

from simcore.algorithms.call import ANY, Call, choose, decide, unless_empty
from simcore.algorithms.patterns import alltoalls
from simcore.algorithms.patterns.primitives import one_buffer, openmpi_sendrecv
from simcore.algorithms.registry import algorithm
from simcore.schedule import Comm

LINEAR, PAIRWISE, BRUCK = "openmpi.linear", "openmpi.pairwise", "openmpi.modified_bruck"
SYNC, TWO_PROC, BASIC_LINEAR = "openmpi.linear_sync", "openmpi.two_proc", "openmpi.basic_linear"

# Ranks below, then bytes of one block below. From coll_tuned_decision_fixed.c of Open MPI 4.1.4 and 5.0.10.
_DECISIONS: dict[str, dict[float, dict[float, str]]] = {
    "alltoall": {
        3: {
            2: PAIRWISE,
            4: TWO_PROC,
            16: PAIRWISE,
            64: TWO_PROC,
            256: PAIRWISE,
            4096: TWO_PROC,
            32768: PAIRWISE,
            2**18: SYNC,
            2**20: TWO_PROC,
            ANY: PAIRWISE,
        },
        8: {8192: SYNC, 16384: LINEAR, 65536: SYNC, 2**19: LINEAR, 2**20: PAIRWISE, ANY: LINEAR},
        16: {2**18: SYNC, ANY: LINEAR},
        32: {4: SYNC, 512: BRUCK, 8192: SYNC, 32768: LINEAR, 2**18: SYNC, 2**19: LINEAR, ANY: SYNC},
        64: {512: BRUCK, 2**19: LINEAR, ANY: SYNC},
        128: {1024: BRUCK, 2048: LINEAR, 4096: SYNC, 2**18: LINEAR, ANY: PAIRWISE},
        256: {1024: BRUCK, 2048: SYNC, 2**18: LINEAR, ANY: PAIRWISE},
        512: {1024: BRUCK, 8192: SYNC, 32768: LINEAR, ANY: PAIRWISE},
        1024: {512: BRUCK, 8192: SYNC, 16384: LINEAR, 2**17: SYNC, 2**18: LINEAR, ANY: PAIRWISE},
        2048: {512: BRUCK, 1024: SYNC, 2048: LINEAR, 16384: SYNC, 2**18: LINEAR, ANY: SYNC},
        4096: {1024: BRUCK, 4096: SYNC, 8192: LINEAR, 2**17: SYNC, ANY: LINEAR},
        ANY: {2048: BRUCK, 8192: SYNC, 16384: LINEAR, 32768: SYNC, 65536: LINEAR, ANY: SYNC},
    },
    "alltoallv": {
        4: {ANY: PAIRWISE},
        64: {ANY: BASIC_LINEAR},
        128: {ANY: PAIRWISE},
        256: {ANY: BASIC_LINEAR},
        1024: {ANY: PAIRWISE},
        ANY: {ANY: BASIC_LINEAR},
    },
}


def decision(comm: Comm, call: Call) -> str:
    return decide(_DECISIONS[call.collective], comm.size, call.nbytes)


@algorithm(("alltoall", "alltoallv"), "openmpi.default")
def default(comm: Comm, call: Call) -> None:
    """Open MPI's built-in decision."""
    choose(comm, call, decision(comm, call))


@algorithm("alltoall", LINEAR)
@unless_empty
def linear(comm: Comm, call: Call) -> None:
    """Post every receive and every send at once."""
    comm.copy(call.nbytes)
    alltoalls.at_once(comm, call.blocks(comm), alltoalls.BACKWARDS)


@algorithm("alltoall", SYNC)
@unless_empty
def linear_sync(comm: Comm, call: Call, *, requests: int = 0) -> None:
    """Keep `requests` receives and as many sends under way; 0 is no limit."""
    if not 0 < requests < comm.size - 1:
        linear(comm, call)
        return
    comm.copy(call.nbytes)
    # Whichever request ends is replaced by the next of its kind, so sends never wait for receives.
    sender = comm.fork()
    for i in comm.loop(comm.size - 1):
        receives = comm.irecv(alltoalls.ahead(comm, i + 1), any_order=True)
        sends = sender.isend(alltoalls.behind(comm, i + 1), call.nbytes, any_order=True)
        comm.wait(receives, lag=requests - 1)
        sender.wait(sends, lag=requests - 1)
    comm.wait(receives)
    sender.wait(sends)
    comm.join(sender)


@algorithm("alltoall", PAIRWISE)
@unless_empty
def pairwise(comm: Comm, call: Call) -> None:
    """In step i, send to the rank i ahead and receive from the rank i behind."""
    alltoalls.in_turn(comm, call.blocks(comm), alltoalls.FORWARDS, openmpi_sendrecv)
    comm.copy(call.nbytes)


@algorithm("alltoall", BRUCK)
@unless_empty
def modified_bruck(comm: Comm, call: Call) -> None:
    """Bruck: in round k, about half of the blocks move 2^k ranks ahead."""
    one_buffer(comm, call.nbytes * comm.size)
    comm.copy(call.nbytes * comm.size)
    for to, nbytes, source in alltoalls.bruck_rounds(comm, call.nbytes):
        openmpi_sendrecv(comm, to, nbytes, source)
        comm.copy(nbytes)
    comm.copy(call.nbytes * comm.size)


# Both alltoallv algorithms send empty blocks, as 4.1 does. 5.0 leaves those out.
@algorithm("alltoallv", BASIC_LINEAR)
def basic_linear(comm: Comm, call: Call) -> None:
    """Post every receive and every send at once, in rank order."""
    blocks = call.blocks(comm)
    alltoalls.copy_own(comm, blocks)
    alltoalls.at_once(comm, blocks, alltoalls.RANK_ORDER)


@algorithm("alltoallv", PAIRWISE)
def uneven_pairwise(comm: Comm, call: Call) -> None:
    """In step i, send to the rank i ahead and receive from the rank i behind."""
    blocks = call.blocks(comm)
    alltoalls.copy_own(comm, blocks)
    alltoalls.in_turn(comm, blocks, alltoalls.FORWARDS, openmpi_sendrecv)
