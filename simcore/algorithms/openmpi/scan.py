"""Open MPI's scan and exscan algorithms."""

from simcore.algorithms.call import Call, choose, unless_empty
from simcore.algorithms.patterns.hypercube import scan_by_doubling
from simcore.algorithms.patterns.primitives import openmpi_sendrecv
from simcore.algorithms.registry import algorithm
from simcore.schedule import Comm


@algorithm("scan", "openmpi.default")
@algorithm("exscan", "openmpi.default")
def default(comm: Comm, call: Call) -> None:
    """Open MPI's own choice, which is always linear."""
    choose(comm, call, "openmpi.linear")


@algorithm("scan", "openmpi.linear")
@algorithm("exscan", "openmpi.linear")
@unless_empty
def linear(comm: Comm, call: Call) -> None:
    """The sum passes along the ranks in order."""
    rank, inclusive = comm.rank, call.collective == "scan"
    adds = (rank > 0) & (inclusive | (rank < comm.size - 1))
    comm.copy(call.nbytes, where=inclusive or adds)
    comm.recv(rank - 1)
    comm.reduce(call.nbytes, where=adds)
    comm.send(rank + 1, call.nbytes)


@algorithm("scan", "openmpi.recursive_doubling")
@algorithm("exscan", "openmpi.recursive_doubling")
@unless_empty
def recursive_doubling(comm: Comm, call: Call) -> None:
    """Recursive doubling."""
    scan_by_doubling(comm, call.nbytes, openmpi_sendrecv, exclusive=call.collective == "exscan")
