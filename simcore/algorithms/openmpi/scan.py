"""Open MPI's scan and exscan algorithms."""

from simcore.algorithms.call import Call, choose, unless_empty
from simcore.algorithms.patterns.hypercube import scan_by_doubling
from simcore.algorithms.patterns.primitives import openmpi_sendrecv
from simcore.algorithms.registry import algorithm, variant
from simcore.schedule import Comm

BOTH = "scan", "exscan"
LINEAR = "openmpi.linear"

variant(BOTH, "openmpi.default", choose, name=LINEAR, summary="Open MPI's own choice, which is always linear.")
variant(BOTH, "openmpi.recursive_doubling", unless_empty(scan_by_doubling), sendrecv=openmpi_sendrecv)


@algorithm(BOTH, LINEAR)
@unless_empty
def linear(comm: Comm, call: Call) -> None:
    """The sum passes along the ranks in order."""
    rank, inclusive = comm.rank, call.collective == "scan"
    adds = (rank > 0) & (inclusive | (rank < comm.size - 1))
    comm.copy(call.nbytes, where=inclusive or adds)
    comm.recv(rank - 1)
    comm.reduce(call.nbytes, where=adds)
    comm.send(rank + 1, call.nbytes)
