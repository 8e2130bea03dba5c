"""SimGrid's barrier algorithms."""

from simcore.algorithms.call import Call, below, choose
from simcore.algorithms.openmpi.barrier import DECISION
from simcore.algorithms.patterns import barriers
from simcore.algorithms.registry import TWO_RANKS, algorithm, variant
from simcore.schedule import Comm

RENAMED = {"linear": "basic_linear", "recursive_doubling": "recursivedoubling"}


@algorithm("barrier", "simgrid.ompi")
def ompi(comm: Comm, call: Call) -> None:
    """Open MPI's choice by rank count, among SimGrid's versions of its algorithms."""
    name = below(DECISION, comm.size)
    choose(comm, call, f"simgrid.ompi_{RENAMED.get(name, name)}")


variant("barrier", "simgrid.default", barriers.report_to_first)
variant("barrier", "simgrid.mpich", barriers.disseminate)
variant("barrier", "simgrid.mpich_smp", barriers.by_node, bcast="simgrid.mpich")
variant("barrier", "simgrid.mvapich2_pair", barriers.doubling)
variant("barrier", "simgrid.ompi_basic_linear", barriers.report_to_first)
variant("barrier", "simgrid.ompi_bruck", barriers.disseminate)
variant("barrier", "simgrid.ompi_doublering", barriers.double_ring)
variant("barrier", "simgrid.ompi_recursivedoubling", barriers.doubling)
variant("barrier", "simgrid.ompi_tree", barriers.up_and_down)
variant("barrier", "simgrid.ompi_two_procs", barriers.disseminate, TWO_RANKS)
