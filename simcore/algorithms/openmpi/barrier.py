"""Open MPI's barrier algorithms."""

from simcore.algorithms.call import ANY, Call, below, choose
from simcore.algorithms.patterns import barriers
from simcore.algorithms.patterns.primitives import openmpi_sendrecv
from simcore.algorithms.registry import TWO_RANKS, algorithm, variant
from simcore.schedule import Comm

# Ranks below. From coll_tuned_decision_fixed.c of Open MPI 4.1.4 and 5.0.10.
DECISION = {
    4: "recursive_doubling",
    8: "linear",
    64: "recursive_doubling",
    256: "bruck",
    512: "tree",
    1024: "bruck",
    4096: "tree",
    ANY: "bruck",
}


@algorithm("barrier", "openmpi.default")
def default(comm: Comm, call: Call) -> None:
    """Open MPI's built-in choice, by rank count."""
    choose(comm, call, f"openmpi.{below(DECISION, comm.size)}")


@algorithm("barrier", "openmpi.linear")
def linear(comm: Comm, call: Call) -> None:
    """Every rank reports to rank 0, which then releases them one by one."""
    barriers.report_to_first(comm, call, blocking=True)


@algorithm("barrier", "openmpi.double_ring")
def double_ring(comm: Comm, call: Call) -> None:
    """A token goes round the ring twice, the second time with synchronous sends."""
    barriers.double_ring(comm, call, second_synchronous=True)


@algorithm("barrier", "openmpi.two_proc", TWO_RANKS)
def two_proc(comm: Comm, call: Call) -> None:
    """The two ranks signal each other."""
    barriers.disseminate(comm, call, openmpi_sendrecv)


variant("barrier", "openmpi.bruck", barriers.disseminate, sendrecv=openmpi_sendrecv)
variant("barrier", "openmpi.recursive_doubling", barriers.doubling, sendrecv=openmpi_sendrecv, synchronous=True)
variant("barrier", "openmpi.tree", barriers.up_and_down)
