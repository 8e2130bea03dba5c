"""MPICH's alltoall and alltoallv algorithms."""

import numpy as np

from simcore.algorithms.call import ANY, Call, choose, decide, unless_empty
from simcore.algorithms.patterns import alltoalls
from simcore.algorithms.patterns.primitives import mpich_sendrecv
from simcore.algorithms.registry import Needs, algorithm, variant
from simcore.arrays import stored
from simcore.schedule import Comm

_THROTTLE = 32

# Ranks below, then bytes of one block below. From maint/tuning/coll/mpir/generic.json of MPICH 4.0.2.
# It says "comm_size<8", but src/mpi/coll/src/csel.c evaluates that as <= where it follows a test of the call.
_DECISION: dict[float, dict[float, str]] = {
    9: {32769: "mpich.scattered", ANY: "mpich.pairwise"},
    ANY: {257: "mpich.brucks", 32769: "mpich.scattered", ANY: "mpich.pairwise"},
}

SYMMETRIC = Needs(
    "equal blocks in both directions",
    lambda comm, call: call.weights is None or np.array_equal(stored(counts := call.counts(comm)), stored(counts.T)),
)


@algorithm("alltoall", "mpich.default")
def default(comm: Comm, call: Call) -> None:
    """MPICH's built-in decision."""
    choose(comm, call, decide(_DECISION, comm.size, call.nbytes))


variant("alltoallv", "mpich.default", choose, name="mpich.scattered", summary="MPICH's built-in decision.")


@algorithm(("alltoall", "alltoallv"), "mpich.scattered")
@unless_empty
def scattered(comm: Comm, call: Call, *, requests: int = _THROTTLE) -> None:
    """Batches of `requests` receives and as many sends, the first to the rank itself; 0 is no limit."""
    alltoalls.in_batches(comm, call.blocks(comm), requests or comm.size, empty=False)


@algorithm("alltoall", "mpich.pairwise")
@unless_empty
def pairwise(comm: Comm, call: Call) -> None:
    """In step i, send to the rank i ahead, or to the rank XOR i if the rank count is a power of two."""
    comm.copy(call.nbytes)
    alltoalls.in_turn(comm, call.blocks(comm), alltoalls.xor_if_possible(comm), mpich_sendrecv)


@algorithm("alltoallv", "mpich.pairwise_sendrecv_replace", SYMMETRIC)
def sendrecv_replace(comm: Comm, call: Call) -> None:
    """For MPI_IN_PLACE only: swap a block with each rank in rank order, the rank itself included."""
    blocks = call.blocks(comm)
    for peer in comm.loop(comm.size):
        nbytes = alltoalls.between(blocks, comm.rank, peer)
        comm.copy(nbytes)
        mpich_sendrecv(comm, peer, nbytes, peer)


variant("alltoall", "mpich.pairwise_sendrecv_replace", unless_empty(sendrecv_replace))


@algorithm("alltoall", "mpich.brucks")
@unless_empty
def brucks(comm: Comm, call: Call) -> None:
    """Bruck: in round k, about half of the blocks move 2^k ranks ahead."""
    comm.copy(call.nbytes * comm.size)
    for to, nbytes, source in alltoalls.bruck_rounds(comm, call.nbytes):
        comm.copy(nbytes)
        mpich_sendrecv(comm, to, nbytes, source)
    _restore_order(comm, call)


@algorithm("alltoall", "mpich.k_brucks")
@unless_empty
def k_brucks(comm: Comm, call: Call, *, radix: int = 2) -> None:
    """Bruck with `radix` - 1 messages a round, one for each digit of the distance (from 4.1)."""
    size, radix = comm.size, min(radix, comm.size)
    comm.copy(call.nbytes * size)
    for place, digits in alltoalls.radix_rounds(size, radix):
        for i in comm.loop(digits):
            distance, nbytes = (i + 1) * place, alltoalls.with_digit(size, place, i + 1, radix) * call.nbytes
            comm.copy(nbytes)
            requests = comm.irecv(alltoalls.behind(comm, distance)), comm.isend(alltoalls.ahead(comm, distance), nbytes)
        comm.wait(requests)
        comm.copy((size - alltoalls.with_digit(size, place, 0, radix)) * call.nbytes)
    _restore_order(comm, call)


def _restore_order(comm: Comm, call: Call) -> None:
    """Bruck's rounds leave the blocks rotated and reversed, which takes a pass over the buffer each."""
    comm.copy(2 * call.nbytes * comm.size)
