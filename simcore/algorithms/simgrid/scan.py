"""SimGrid's scan and exscan."""

from simcore.algorithms.call import Call
from simcore.algorithms.registry import algorithm
from simcore.schedule import Comm


@algorithm(("scan", "exscan"), "simgrid.default")
def default(comm: Comm, call: Call) -> None:
    """Every rank sends its vector to all higher ranks at once."""
    rank = comm.rank
    for source in comm.loop(comm.size - 1):
        receives = comm.irecv(source, where=source < rank)
    for i in comm.loop(comm.size - 1):
        sends = comm.isend(rank + i + 1, call.nbytes)
    comm.wait(receives, sends)
    comm.reduce(call.nbytes * (rank if call.collective == "scan" else (rank - 1).clip(0)))
