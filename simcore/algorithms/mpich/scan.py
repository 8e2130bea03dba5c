"""MPICH's scan and exscan algorithms."""

import numpy as np

from simcore.algorithms.call import Call, choose, fall_back, nested, unless_empty
from simcore.algorithms.mpich.allreduce import is_parent
from simcore.algorithms.mpich.bcast import Step, flat_bcast
from simcore.algorithms.patterns.hypercube import scan_by_doubling
from simcore.algorithms.patterns.nodes import is_blocked, leaders, within_nodes
from simcore.algorithms.patterns.primitives import hand_over, mpich_sendrecv
from simcore.algorithms.registry import Needs, algorithm, variant
from simcore.schedule import Comm

BOTH = "scan", "exscan"
FLAG_BYTES = 4

# Forced, MPICH also tries the algorithm on its inner communicators, and falls back there.
CONSECUTIVE = Needs(
    "a node with several ranks, and consecutive ranks on each node",
    lambda comm, call: call.depth > 0 or node_consecutive(comm, call),
)


@algorithm(BOTH, "mpich.default")
def default(comm: Comm, call: Call) -> None:
    """MPICH's own choice: node by node for a scan whose nodes hold consecutive ranks, else recursive doubling."""
    smp = call.collective == "scan" and node_consecutive(comm, call)
    choose(comm, call, "mpich.smp" if smp else "mpich.recursive_doubling")


variant(BOTH, "mpich.recursive_doubling", unless_empty(scan_by_doubling), sendrecv=mpich_sendrecv)


@algorithm("scan", "mpich.smp", CONSECUTIVE)
@unless_empty
def smp(comm: Comm, call: Call) -> None:
    """Scan within each node and among leaders; each leader then broadcasts the sum of the nodes before its own."""
    if not node_consecutive(comm, call):
        fall_back(comm, call, "mpich.default")
        return
    by_node(comm, call, flat_bcast)


def by_node(comm: Comm, call: Call, bcast: Step) -> None:
    nodes, across = within_nodes(comm), leaders(comm)
    for node in nodes:
        if node.size == 1:
            node.copy(call.nbytes)
        nested(node, "scan", call, "mpich.default")
        hand_over(node, node.size - 1, 0, call.nbytes)
    nested(across, "scan", call, "mpich.default")
    if across.size == 1:
        across.copy(2 * call.nbytes)
    across.send(across.rank + 1, call.nbytes)
    across.recv(across.rank - 1)
    # A leader first tells its node whether anything comes before it.
    for node in nodes:
        bcast(node, call.of(1, element_bytes=FLAG_BYTES))
    for node in comm.split(np.where(comm.node > 0, comm.node, -1)):
        bcast(node, call)
        node.reduce(call.nbytes)


def node_consecutive(comm: Comm, call: Call) -> bool:
    return is_parent(comm, call) and is_blocked(comm)
