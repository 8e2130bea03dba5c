"""Open MPI's gather, gatherv, scatter and scatterv algorithms."""

from simcore.algorithms.call import ANY, Call, choose, decide, unless_empty
from simcore.algorithms.patterns import rooted
from simcore.algorithms.patterns.blocks import nearest_elements
from simcore.algorithms.patterns.primitives import one_buffer
from simcore.algorithms.patterns.trees import binomial_levels, from_root, subtree_sizes
from simcore.algorithms.registry import algorithm, variant
from simcore.schedule import Comm

BOTH = "gather", "scatter"
LINEAR, BINOMIAL = "openmpi.basic_linear", "openmpi.binomial"
SYNC, AT_ONCE = "openmpi.linear_sync", "openmpi.linear_nb"

# Ranks below, then bytes of one block below. From coll_tuned_decision_fixed.c of Open MPI 4.1.4 and 5.0.10.
_GATHER_DECISION = {
    4: {2: SYNC, 4: LINEAR, 32768: BINOMIAL, 65536: LINEAR, 131072: BINOMIAL, ANY: SYNC},
    8: {1024: BINOMIAL, 8192: LINEAR, 32768: BINOMIAL, 262144: LINEAR, ANY: SYNC},
    256: {ANY: BINOMIAL},
    512: {2048: BINOMIAL, 8192: LINEAR, ANY: BINOMIAL},
    ANY: {ANY: BINOMIAL},
}
_SCATTER_DECISION = {
    4: {2: AT_ONCE, 131072: LINEAR, 262144: AT_ONCE, ANY: LINEAR},
    8: {2048: BINOMIAL, 4096: LINEAR, 8192: BINOMIAL, 32768: LINEAR, 1048576: AT_ONCE, ANY: LINEAR},
    16: {16384: BINOMIAL, 1048576: AT_ONCE, ANY: LINEAR},
    32: {16384: BINOMIAL, 32768: LINEAR, ANY: AT_ONCE},
    64: {512: BINOMIAL, 8192: AT_ONCE, 16384: BINOMIAL, ANY: AT_ONCE},
    ANY: {512: BINOMIAL, ANY: AT_ONCE},
}


def decision(comm: Comm, call: Call) -> str:
    return decide(_GATHER_DECISION if call.collective == "gather" else _SCATTER_DECISION, comm.size, call.nbytes)


@algorithm(BOTH, "openmpi.default")
@unless_empty
def default(comm: Comm, call: Call) -> None:
    """Open MPI's built-in choice, by rank count and block size."""
    choose(comm, call, decision(comm, call))


variant("gather", LINEAR, unless_empty(rooted.gather_in_turn))
variant("scatter", LINEAR, unless_empty(rooted.scatter_in_turn))


@algorithm("gather", BINOMIAL)
@unless_empty
def binomial_gather(comm: Comm, call: Call) -> None:
    """Blocks climb a binomial tree; a parent receives from its nearest child first."""
    tree = from_root(comm, call.root)
    inner = (tree.rank % 2 == 0) & ((tree.rank > 0) | (call.root > 0))
    # Every inner rank asks for room for all blocks, so its buffer is mapped anew long before its subtree's would be.
    one_buffer(tree, tree.size * call.nbytes, used=subtree_sizes(tree) * call.nbytes, where=inner)
    tree.copy(call.nbytes, where=tree.rank % 2 == 0)
    rooted.gather_up(tree, call.of())
    if call.root:
        tree.copy(call.nbytes * tree.size, where=tree.rank == 0)


@algorithm("gather", SYNC)
@unless_empty
def linear_sync(comm: Comm, call: Call, *, segment: int = 0) -> None:
    """The root asks one rank after another for its block, and moves on after the first segment."""
    rooted.gather_on_request(
        comm, call.nbytes, call.root, nearest_elements(call.nbytes, call.element_bytes, segment).each
    )


@algorithm("gatherv", "openmpi.default")
def gatherv(comm: Comm, call: Call) -> None:
    """The root receives from one rank after another; empty blocks are not sent."""
    rooted.gather_in_turn(comm, call, skip_empty=True)


@algorithm("scatter", BINOMIAL)
@unless_empty
def binomial_scatter(comm: Comm, call: Call) -> None:
    """Blocks go down a binomial tree; a parent sends to its largest subtree first."""
    tree = from_root(comm, call.root)
    # Any root but rank 0 first turns the whole buffer round.
    tree.copy(call.nbytes * (1 + tree.size * (call.root > 0)), where=tree.rank == 0)
    for level in reversed(binomial_levels(tree)):
        level.down(call.nbytes)
        if level.distance > 1:
            one_buffer(level.comm, level.subtree * call.nbytes, where=level.is_child)
            level.comm.copy(call.nbytes, where=level.is_child)


@algorithm("scatter", AT_ONCE)
@unless_empty
def linear_nb(comm: Comm, call: Call, *, requests: int = 0) -> None:
    """The root posts all its sends, then waits; from 2 `requests` up, those to its multiples are blocking."""
    if requests < 2:
        rooted.scatter_at_once(comm, call)
        return
    at_root, sends = comm.rank == call.root, []
    comm.recv(call.root, where=~at_root)
    for peer in rooted.others_and_copy(comm, call.root, call.nbytes):
        blocking = peer % requests == 0
        comm.send(peer, call.nbytes, where=at_root & blocking)
        sends.append(comm.isend(peer, call.nbytes, where=at_root & ~blocking))
    comm.wait(sends)


@algorithm("scatterv", "openmpi.default")
def scatterv(comm: Comm, call: Call) -> None:
    """The root sends to one rank after another; empty blocks are not sent."""
    rooted.scatter_in_turn(comm, call, skip_empty=True)
