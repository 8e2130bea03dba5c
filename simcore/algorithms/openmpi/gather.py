"""Open MPI's gather and gatherv algorithms."""

from simcore.algorithms.call import ANY, Call, choose, decide, unless_empty
from simcore.algorithms.patterns.binomial import from_root, gather_up, subtree_sizes
from simcore.algorithms.patterns.blocks import nearest_elements
from simcore.algorithms.patterns.gathers import gather_in_turn, gather_on_request
from simcore.algorithms.patterns.primitives import one_buffer
from simcore.algorithms.registry import algorithm
from simcore.schedule import Comm

LINEAR, BINOMIAL, SYNC = "openmpi.basic_linear", "openmpi.binomial", "openmpi.linear_sync"
# Ranks below, then bytes of one block below. From coll_tuned_decision_fixed.c of Open MPI 4.1.4 and 5.0.10.
DECISION = {
    4: {2: SYNC, 4: LINEAR, 32768: BINOMIAL, 65536: LINEAR, 131072: BINOMIAL, ANY: SYNC},
    8: {1024: BINOMIAL, 8192: LINEAR, 32768: BINOMIAL, 262144: LINEAR, ANY: SYNC},
    256: {ANY: BINOMIAL},
    512: {2048: BINOMIAL, 8192: LINEAR, ANY: BINOMIAL},
    ANY: {ANY: BINOMIAL},
}


@algorithm("gather", "openmpi.default")
@unless_empty
def default(comm: Comm, call: Call) -> None:
    """Open MPI's built-in choice, by rank count and block size."""
    choose(comm, call, decide(DECISION, comm.size, call.nbytes))


@algorithm("gather", LINEAR)
@unless_empty
def basic_linear(comm: Comm, call: Call) -> None:
    """The root receives from one rank after another."""
    gather_in_turn(comm, call.blocks(comm), call.root)


@algorithm("gather", BINOMIAL)
@unless_empty
def binomial(comm: Comm, call: Call) -> None:
    """Blocks climb a binomial tree; a parent receives from its nearest child first."""
    tree = from_root(comm, call.root)
    inner = (tree.rank % 2 == 0) & ((tree.rank > 0) | (call.root > 0))
    one_buffer(tree, subtree_sizes(tree) * call.nbytes, where=inner)
    tree.copy(call.nbytes, where=tree.rank % 2 == 0)
    gather_up(tree, call.nbytes)
    if call.root:
        tree.copy(call.nbytes * tree.size, where=tree.rank == 0)


@algorithm("gather", SYNC)
@unless_empty
def linear_sync(comm: Comm, call: Call, *, segment: int = 0) -> None:
    """The root asks one rank after another for its block, and moves on after the first segment."""
    gather_on_request(comm, call.nbytes, call.root, nearest_elements(call.nbytes, call.element_bytes, segment).each)


@algorithm("gatherv", "openmpi.default")
def gatherv(comm: Comm, call: Call) -> None:
    """The root receives from one rank after another; empty blocks are not sent."""
    gather_in_turn(comm, call.blocks(comm), call.root, skip_empty=True)
