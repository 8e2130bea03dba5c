"""SimGrid's gather, gatherv, scatter and scatterv algorithms."""

from simcore.algorithms.call import Call, choose, nested, unless_empty
from simcore.algorithms.openmpi import gather_scatter as openmpi
from simcore.algorithms.patterns import rooted
from simcore.algorithms.patterns.blocks import nearest_elements
from simcore.algorithms.patterns.nodes import is_uniform, leader_ranks, leaders, node_sizes, within_nodes
from simcore.algorithms.patterns.primitives import hand_over
from simcore.algorithms.patterns.trees import binomial_levels, from_root
from simcore.algorithms.registry import Needs, algorithm, variant
from simcore.schedule import Comm

LONG_BYTES = 92160  # from gather-ompi.cpp of SimGrid 3.32
EVEN_NODES = Needs("equally many ranks on each node", lambda comm, call: is_uniform(comm))
LEADING_ROOT = Needs("a root that is the first rank of its node", lambda comm, call: call.root in leader_ranks(comm))


@algorithm(("gather", "gatherv"), "simgrid.default")
def gather_at_once(comm: Comm, call: Call) -> None:
    """Every rank sends to the root, which has posted all its receives."""
    blocks = call.blocks(comm)
    comm.wait(comm.isend(call.root, blocks[comm.rank], where=comm.rank != call.root))
    rooted.receive_at_once(comm, blocks, call.root)


@algorithm(("gather", "scatter"), "simgrid.ompi")
def ompi(comm: Comm, call: Call) -> None:
    """Open MPI's choice by rank count and block size, among SimGrid's versions of its algorithms."""
    choose(comm, call, openmpi.decision(comm, call).replace("openmpi.", "simgrid.ompi_"))


variant("gather", "simgrid.mpich", rooted.gather_up)
variant("gather", "simgrid.ompi_basic_linear", rooted.gather_in_turn)
variant("gather", "simgrid.ompi_binomial", rooted.gather_up)
variant(("scatter", "scatterv"), "simgrid.default", rooted.scatter_at_once)
variant("scatter", "simgrid.ompi_basic_linear", rooted.scatter_in_turn)
variant("scatter", "simgrid.ompi_linear_nb", rooted.scatter_at_once)


@algorithm("gather", "simgrid.ompi_linear_sync")
def linear_sync(comm: Comm, call: Call) -> None:
    """The root asks one rank after another for its block, and moves on after the first 1 or 32 KiB."""
    segments = nearest_elements(call.nbytes, call.element_bytes, 32768 if call.nbytes > LONG_BYTES else 1024)
    rooted.gather_on_request(comm, call.nbytes, call.root, segments.each)


@algorithm("gather", "simgrid.mvapich2_two_level", EVEN_NODES, LEADING_ROOT)
@unless_empty
def two_level_gather(comm: Comm, call: Call) -> None:
    """Binomial within each node, then the root receives from one node's leader after another."""
    (node,), across, home = within_nodes(comm), leaders(comm), comm.node[call.root]
    rooted.gather_up(node, call.of())
    rooted.gather_in_turn(across, call.of(call.count * node.size, root=home))


@algorithm("scatter", "simgrid.mpich")
@algorithm("scatter", "simgrid.ompi_binomial")
def binomial_scatter(comm: Comm, call: Call) -> None:
    """Blocks go down a binomial tree; a parent sends to its nearest child first."""
    levels = binomial_levels(from_root(comm, call.root))
    for level in levels:
        level.comm.recv(level.comm.rank - level.edges)
    for level in levels:
        level.comm.send(level.comm.rank + level.edges, level.subtree * call.nbytes)


@algorithm("scatter", "simgrid.mvapich2_two_level_direct")
@unless_empty
def two_level_direct(comm: Comm, call: Call) -> None:
    """To one node's leader after another, then binomial within each node."""
    _scatter_by_node(comm, call, "simgrid.ompi_basic_linear")


@algorithm("scatter", "simgrid.mvapich2_two_level_binomial")
@unless_empty
def two_level_binomial(comm: Comm, call: Call) -> None:
    """Binomial among the nodes' leaders, then within each node."""
    _scatter_by_node(comm, call, "simgrid.ompi_binomial")


def _scatter_by_node(comm: Comm, call: Call, across: str) -> None:
    sizes, home = node_sizes(comm), comm.node[call.root]
    if sizes.size == 1:
        rooted.scatter_in_turn(comm, call)
        return
    hand_over(comm, call.root, leader_ranks(comm)[home], call.nbytes * comm.size)
    if is_uniform(comm):
        nested(leaders(comm), "scatter", call.of(call.count * sizes[0], root=home), across)
    else:
        nested(leaders(comm), "scatterv", call.of(root=home, weights=sizes), "simgrid.default")
    for node in within_nodes(comm):
        binomial_scatter(node, call.of())
