"""Bcast along Bine trees, whose hops are about a third shorter than a binomial tree's.

De Sensi and others, "Bine Trees: Enhancing Collective Operations by Optimizing Communication Locality", SC 2025.
"""

import numpy as np

from simcore.algorithms.call import Call, unless_empty
from simcore.algorithms.patterns.binomial import from_root
from simcore.algorithms.patterns.hypercube import largest_power_of_two
from simcore.algorithms.patterns.pipelines import pass_down
from simcore.algorithms.patterns.primitives import mpich_sendrecv
from simcore.algorithms.patterns.swings import swing_halvings, swing_peer, swing_steps
from simcore.algorithms.patterns.trees import Tree
from simcore.algorithms.registry import POWER_OF_TWO, algorithm
from simcore.schedule import NOBODY, Comm


@algorithm("bcast", "research.bine")
@unless_empty
def bine(comm: Comm, call: Call) -> None:
    """Bine tree, one child after another, the farthest first."""
    pass_down(from_root(comm, call.root), _bine_tree(comm.size), call.nbytes)


@algorithm("bcast", "research.bine_bandwidth", POWER_OF_TWO)
@unless_empty
def bine_bandwidth(comm: Comm, call: Call) -> None:
    """Scatter along a Bine tree, the nearest child first, then the allgather that retraces it."""
    ring = from_root(comm, call.root)
    steps = swing_halvings(ring.size, *divmod(call.count, ring.size), call.element_bytes)
    holders = [ring.rank == 0]
    for peer, given, _ in steps:
        ring.send(peer, given, where=holders[-1])
        ring.recv(peer, where=holders[-1][peer])
        holders.append(holders[-1] | holders[-1][peer])
    # A rank that gave blocks away in a step still has them.
    for (peer, _, kept), gave in zip(steps[::-1], holders[-2::-1], strict=True):
        mpich_sendrecv(ring, np.where(gave[peer], NOBODY, peer), kept, np.where(gave, NOBODY, peer))


def _bine_tree(size: int) -> Tree:
    """In each step, every rank that has the data serves its partner, unless that has it too.

    Partners need an even ring. Of an odd one, a power of two of the ranks serve the others in a last step.
    """
    ring = largest_power_of_two(size) if size % 2 else size
    parent, served = np.full(size, NOBODY), np.full(size, size)
    holders = np.array([0])
    served[0] = 0
    for turn, step in enumerate(reversed(swing_steps(ring))):
        peer = swing_peer(holders, step, ring)
        new = served[peer] == size
        parent[peer[new]], served[peer[new]] = holders[new], turn
        holders = np.concatenate([holders, peer[new]])
    parent[ring:] = np.arange(size - ring)
    return Tree(parent, served)
