"""SimGrid's scatter and scatterv algorithms."""

from simcore.algorithms.call import Call, choose, decide, nested, unless_empty
from simcore.algorithms.openmpi.scatter import DECISION
from simcore.algorithms.patterns.binomial import binomial_levels, from_root
from simcore.algorithms.patterns.gathers import scatter_at_once, scatter_in_turn
from simcore.algorithms.patterns.nodes import is_uniform, leader_ranks, leaders, node_sizes, within_nodes
from simcore.algorithms.patterns.primitives import hand_over
from simcore.algorithms.registry import algorithm
from simcore.schedule import Comm


@algorithm("scatter", "simgrid.default")
@algorithm("scatter", "simgrid.ompi_linear_nb")
@algorithm("scatterv", "simgrid.default")
def default(comm: Comm, call: Call) -> None:
    """The root posts all its sends at once."""
    scatter_at_once(comm, call.blocks(comm), call.root)


@algorithm("scatter", "simgrid.ompi")
def ompi(comm: Comm, call: Call) -> None:
    """Open MPI's choice by rank count and block size, among SimGrid's versions of its algorithms."""
    choose(comm, call, decide(DECISION, comm.size, call.nbytes).replace("openmpi.", "simgrid.ompi_"))


@algorithm("scatter", "simgrid.ompi_basic_linear")
def basic_linear(comm: Comm, call: Call) -> None:
    """The root sends to one rank after another."""
    scatter_in_turn(comm, call.blocks(comm), call.root)


@algorithm("scatter", "simgrid.mpich")
@algorithm("scatter", "simgrid.ompi_binomial")
def binomial(comm: Comm, call: Call) -> None:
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
    _two_levels(comm, call, "simgrid.ompi_basic_linear")


@algorithm("scatter", "simgrid.mvapich2_two_level_binomial")
@unless_empty
def two_level_binomial(comm: Comm, call: Call) -> None:
    """Binomial among the nodes' leaders, then within each node."""
    _two_levels(comm, call, "simgrid.ompi_binomial")


def _two_levels(comm: Comm, call: Call, across: str) -> None:
    sizes, home = node_sizes(comm), comm.node[call.root]
    if sizes.size == 1:
        basic_linear(comm, call)
        return
    hand_over(comm, call.root, leader_ranks(comm)[home], call.nbytes * comm.size)
    if is_uniform(comm):
        nested(leaders(comm), "scatter", call.of(call.count * sizes[0], root=home), across)
    else:
        nested(leaders(comm), "scatterv", call.of(root=home, weights=sizes), "simgrid.default")
    for node in within_nodes(comm):
        binomial(node, call.of())
