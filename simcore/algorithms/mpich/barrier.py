"""MPICH's barrier algorithms."""

from simcore.algorithms.call import Call, choose
from simcore.algorithms.mpich import allreduce
from simcore.algorithms.mpich.bcast import SHARED_NODE
from simcore.algorithms.patterns.barriers import by_node, disseminate
from simcore.algorithms.patterns.digits import digit_places
from simcore.algorithms.patterns.primitives import mpich_sendrecv
from simcore.algorithms.registry import algorithm, variant
from simcore.schedule import Comm, Request


@algorithm("barrier", "mpich.default")
def default(comm: Comm, call: Call) -> None:
    """MPICH's own choice: node by node if ranks share a node."""
    choose(comm, call, "mpich.smp" if SHARED_NODE.holds(comm, call) else "mpich.dissemination")


variant("barrier", "mpich.dissemination", disseminate, sendrecv=mpich_sendrecv)
variant("barrier", "mpich.smp", by_node, SHARED_NODE, bcast="mpich.binomial", sendrecv=mpich_sendrecv)


@algorithm("barrier", "mpich.k_dissemination")
def k_dissemination(comm: Comm, call: Call, *, radix: int = 2) -> None:
    """Dissemination in which a rank signals radix - 1 others in each round (MPICH 4.1)."""
    rank, size, radix = comm.rank, comm.size, min(radix, comm.size)
    if radix == 2:
        disseminate(comm, call, mpich_sendrecv)
        return
    receives: list[Request] = []
    for place in digit_places((size - 1) * radix, radix):
        # The round's first receive is posted before the wait for the round before.
        first = comm.irecv((rank - place) % size)
        comm.wait(receives)
        receives, sends = [first], [comm.isend((rank + place) % size, 0)]
        for i in comm.loop(radix - 2):
            receives.append(comm.irecv((rank - (i + 2) * place) % size))
            sends.append(comm.isend((rank + (i + 2) * place) % size, 0))
        comm.wait(sends)
    comm.wait(receives)


@algorithm("barrier", "mpich.recexch")
def recexch(comm: Comm, call: Call, *, radix: int = 2) -> None:
    """An allreduce of nothing by recursive exchange (MPICH 4.1)."""
    allreduce.recexch(comm, call, radix=radix)
