"""MPICH's barrier algorithms."""

from simcore.algorithms.call import Call, choose, nested
from simcore.algorithms.mpich import allreduce_later
from simcore.algorithms.mpich.bcast import SHARED_NODE
from simcore.algorithms.patterns.barriers import disseminate
from simcore.algorithms.patterns.digits import digit_places
from simcore.algorithms.patterns.nodes import leaders, within_nodes
from simcore.algorithms.patterns.primitives import mpich_sendrecv
from simcore.algorithms.registry import algorithm
from simcore.schedule import Comm, Request


@algorithm("barrier", "mpich.default")
def default(comm: Comm, call: Call) -> None:
    """MPICH's own choice: node by node if ranks share a node."""
    choose(comm, call, "mpich.smp" if SHARED_NODE.holds(comm, call) else "mpich.dissemination")


@algorithm("barrier", "mpich.dissemination")
def dissemination(comm: Comm, call: Call) -> None:
    """Every rank signals the ranks 1, 2, 4, ... ahead of it."""
    disseminate(comm, mpich_sendrecv)


@algorithm("barrier", "mpich.smp", SHARED_NODE)
def smp(comm: Comm, call: Call) -> None:
    """A barrier within each node and one across nodes; then each node's leader broadcasts a byte."""
    nodes = within_nodes(comm)
    for part in [*nodes, leaders(comm)]:
        disseminate(part, mpich_sendrecv)
    for node in nodes:
        nested(node, "bcast", call.of(1, element_bytes=1), "mpich.binomial")


@algorithm("barrier", "mpich.k_dissemination")
def k_dissemination(comm: Comm, call: Call, *, radix: int = 2) -> None:
    """Dissemination in which a rank signals radix - 1 others in each round (MPICH 4.1)."""
    rank, size, radix = comm.rank, comm.size, min(radix, comm.size)
    if radix == 2:
        disseminate(comm, mpich_sendrecv)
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
    allreduce_later.recexch(comm, call, radix=radix)
