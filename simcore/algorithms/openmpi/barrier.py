"""Open MPI's barrier algorithms."""

from simcore.algorithms.call import ANY, Call, below, choose
from simcore.algorithms.patterns import barriers
from simcore.algorithms.patterns.primitives import openmpi_sendrecv
from simcore.algorithms.registry import TWO_RANKS, algorithm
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
    barriers.report_to_first(comm, blocking=True)


@algorithm("barrier", "openmpi.double_ring")
def double_ring(comm: Comm, call: Call) -> None:
    """A token goes round the ring twice, the second time with synchronous sends."""
    barriers.pass_token(comm)
    barriers.pass_token(comm, synchronous=True)


@algorithm("barrier", "openmpi.recursive_doubling")
def recursive_doubling(comm: Comm, call: Call) -> None:
    """Pairs of ranks at distances 1, 2, 4, ... signal each other."""
    barriers.double_recursively(comm, openmpi_sendrecv, synchronous=True)


@algorithm("barrier", "openmpi.bruck")
def bruck(comm: Comm, call: Call) -> None:
    """Every rank signals the ranks 1, 2, 4, ... ahead of it."""
    barriers.disseminate(comm, openmpi_sendrecv)


@algorithm("barrier", "openmpi.two_proc", TWO_RANKS)
def two_proc(comm: Comm, call: Call) -> None:
    """The two ranks signal each other."""
    barriers.disseminate(comm, openmpi_sendrecv)


@algorithm("barrier", "openmpi.tree")
def tree(comm: Comm, call: Call) -> None:
    """Up a binomial tree to rank 0, and down again."""
    barriers.up_and_down(comm)
