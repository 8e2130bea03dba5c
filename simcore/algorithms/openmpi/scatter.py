"""Open MPI's scatter and scatterv algorithms."""

from simcore.algorithms.call import ANY, Call, choose, decide, unless_empty
from simcore.algorithms.patterns.binomial import binomial_levels, from_root
from simcore.algorithms.patterns.gathers import others_and_copy, scatter_at_once, scatter_in_turn
from simcore.algorithms.patterns.primitives import one_buffer
from simcore.algorithms.registry import algorithm
from simcore.schedule import Comm

LINEAR, BINOMIAL, AT_ONCE = "openmpi.basic_linear", "openmpi.binomial", "openmpi.linear_nb"
# Ranks below, then bytes of one block below. From coll_tuned_decision_fixed.c of Open MPI 4.1.4 and 5.0.10.
DECISION = {
    4: {2: AT_ONCE, 131072: LINEAR, 262144: AT_ONCE, ANY: LINEAR},
    8: {2048: BINOMIAL, 4096: LINEAR, 8192: BINOMIAL, 32768: LINEAR, 1048576: AT_ONCE, ANY: LINEAR},
    16: {16384: BINOMIAL, 1048576: AT_ONCE, ANY: LINEAR},
    32: {16384: BINOMIAL, 32768: LINEAR, ANY: AT_ONCE},
    64: {512: BINOMIAL, 8192: AT_ONCE, 16384: BINOMIAL, ANY: AT_ONCE},
    ANY: {512: BINOMIAL, ANY: AT_ONCE},
}


@algorithm("scatter", "openmpi.default")
@unless_empty
def default(comm: Comm, call: Call) -> None:
    """Open MPI's built-in choice, by rank count and block size."""
    choose(comm, call, decide(DECISION, comm.size, call.nbytes))


@algorithm("scatter", LINEAR)
@unless_empty
def basic_linear(comm: Comm, call: Call) -> None:
    """The root sends to one rank after another."""
    scatter_in_turn(comm, call.blocks(comm), call.root)


@algorithm("scatter", BINOMIAL)
@unless_empty
def binomial(comm: Comm, call: Call) -> None:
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
        scatter_at_once(comm, call.blocks(comm), call.root)
        return
    at_root, sends = comm.rank == call.root, []
    comm.recv(call.root, where=~at_root)
    for peer in others_and_copy(comm, call.root, call.nbytes):
        blocking = peer % requests == 0
        comm.send(peer, call.nbytes, where=at_root & blocking)
        sends.append(comm.isend(peer, call.nbytes, where=at_root & ~blocking))
    comm.wait(sends)


@algorithm("scatterv", "openmpi.default")
def scatterv(comm: Comm, call: Call) -> None:
    """The root sends to one rank after another; empty blocks are not sent."""
    scatter_in_turn(comm, call.blocks(comm), call.root, skip_empty=True)
