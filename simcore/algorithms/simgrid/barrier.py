"""SimGrid's barrier algorithms."""

from simcore.algorithms.call import Call, below, choose, nested
from simcore.algorithms.openmpi.barrier import DECISION
from simcore.algorithms.patterns import barriers
from simcore.algorithms.patterns.nodes import leaders, within_nodes
from simcore.algorithms.registry import TWO_RANKS, algorithm
from simcore.schedule import Comm

RENAMED = {"linear": "basic_linear", "recursive_doubling": "recursivedoubling"}


@algorithm("barrier", "simgrid.default")
@algorithm("barrier", "simgrid.ompi_basic_linear")
def basic_linear(comm: Comm, call: Call) -> None:
    """Every rank reports to rank 0, which then releases them."""
    barriers.report_to_first(comm)


@algorithm("barrier", "simgrid.ompi")
def ompi(comm: Comm, call: Call) -> None:
    """Open MPI's choice by rank count, among SimGrid's versions of its algorithms."""
    name = below(DECISION, comm.size)
    choose(comm, call, f"simgrid.ompi_{RENAMED.get(name, name)}")


@algorithm("barrier", "simgrid.mpich")
@algorithm("barrier", "simgrid.ompi_bruck")
@algorithm("barrier", "simgrid.ompi_two_procs", TWO_RANKS)
def bruck(comm: Comm, call: Call) -> None:
    """Every rank signals the ranks 1, 2, 4, ... ahead of it."""
    barriers.disseminate(comm, Comm.sendrecv)


@algorithm("barrier", "simgrid.mpich_smp")
def mpich_smp(comm: Comm, call: Call) -> None:
    """A barrier within each node and one across nodes; then each node's leader broadcasts a byte."""
    nodes = within_nodes(comm)
    for part in [*nodes, leaders(comm)]:
        barriers.disseminate(part, Comm.sendrecv)
    for node in nodes:
        nested(node, "bcast", call.of(1, element_bytes=1), "simgrid.mpich")


@algorithm("barrier", "simgrid.mvapich2_pair")
@algorithm("barrier", "simgrid.ompi_recursivedoubling")
def recursive_doubling(comm: Comm, call: Call) -> None:
    """Pairs of ranks at distances 1, 2, 4, ... signal each other."""
    barriers.double_recursively(comm, Comm.sendrecv)


@algorithm("barrier", "simgrid.ompi_doublering")
def double_ring(comm: Comm, call: Call) -> None:
    """A token goes round the ring twice."""
    barriers.pass_token(comm)
    barriers.pass_token(comm)


@algorithm("barrier", "simgrid.ompi_tree")
def tree(comm: Comm, call: Call) -> None:
    """Up a binomial tree to rank 0, and down again."""
    barriers.up_and_down(comm)
