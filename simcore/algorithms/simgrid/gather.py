"""SimGrid's gather and gatherv algorithms."""

from simcore.algorithms.call import Call, choose, decide, unless_empty
from simcore.algorithms.openmpi.gather import DECISION
from simcore.algorithms.patterns.binomial import from_root, gather_up
from simcore.algorithms.patterns.blocks import equal, nearest_elements
from simcore.algorithms.patterns.gathers import gather_in_turn, gather_on_request, receive_at_once
from simcore.algorithms.patterns.nodes import is_uniform, leader_ranks, leaders, within_nodes
from simcore.algorithms.registry import Needs, algorithm
from simcore.schedule import Comm

LONG_BYTES = 92160  # from gather-ompi.cpp of SimGrid 3.32
EVEN_NODES = Needs("equally many ranks on each node", lambda comm, call: is_uniform(comm))
LEADING_ROOT = Needs("a root that is the first rank of its node", lambda comm, call: call.root in leader_ranks(comm))


@algorithm("gather", "simgrid.default")
@algorithm("gatherv", "simgrid.default")
def default(comm: Comm, call: Call) -> None:
    """Every rank sends to the root, which has posted all its receives."""
    blocks = call.blocks(comm)
    comm.wait(comm.isend(call.root, blocks[comm.rank], where=comm.rank != call.root))
    receive_at_once(comm, blocks, call.root)


@algorithm("gather", "simgrid.ompi")
def ompi(comm: Comm, call: Call) -> None:
    """Open MPI's choice by rank count and block size, among SimGrid's versions of its algorithms."""
    choose(comm, call, decide(DECISION, comm.size, call.nbytes).replace("openmpi.", "simgrid.ompi_"))


@algorithm("gather", "simgrid.ompi_basic_linear")
def basic_linear(comm: Comm, call: Call) -> None:
    """The root receives from one rank after another."""
    gather_in_turn(comm, call.blocks(comm), call.root)


@algorithm("gather", "simgrid.mpich")
@algorithm("gather", "simgrid.ompi_binomial")
def binomial(comm: Comm, call: Call) -> None:
    """Blocks climb a binomial tree; a parent receives from its nearest child first."""
    gather_up(from_root(comm, call.root), call.nbytes)


@algorithm("gather", "simgrid.ompi_linear_sync")
def linear_sync(comm: Comm, call: Call) -> None:
    """The root asks one rank after another for its block, and moves on after the first 1 or 32 KiB."""
    segments = nearest_elements(call.nbytes, call.element_bytes, 32768 if call.nbytes > LONG_BYTES else 1024)
    gather_on_request(comm, call.nbytes, call.root, segments.each)


@algorithm("gather", "simgrid.mvapich2_two_level", EVEN_NODES, LEADING_ROOT)
@unless_empty
def two_level(comm: Comm, call: Call) -> None:
    """Binomial within each node, then the root receives from one node's leader after another."""
    (node,), across, home = within_nodes(comm), leaders(comm), comm.node[call.root]
    gather_up(node, call.nbytes)
    gather_in_turn(across, equal(call.nbytes * node.size, across.size), home)
