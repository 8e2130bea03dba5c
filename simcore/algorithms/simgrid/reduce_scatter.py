"""SimGrid's reduce_scatter algorithms."""

from simcore.algorithms.call import Call, choose, decide, fall_back, nested, unless_empty
from simcore.algorithms.openmpi import reduce_scatter as openmpi
from simcore.algorithms.patterns import reduce_scatters
from simcore.algorithms.patterns.primitives import openmpi_sendrecv
from simcore.algorithms.patterns.reduce_scatters import EQUAL_BLOCKS
from simcore.algorithms.registry import POWER_OF_TWO, algorithm, variant
from simcore.schedule import Comm

LONG_ELEMENTS = 524288  # from smpi_mpich_selector.cpp of SimGrid 3.32

FOR_OPENMPI = {
    openmpi.ROOT: "simgrid.default",
    openmpi.HALVING: "simgrid.ompi_basic_recursivehalving",
    openmpi.RING: "simgrid.ompi_ring",
    openmpi.BUTTERFLY: "simgrid.ompi_butterfly",
}


@algorithm("reduce_scatter", "simgrid.default")
def default(comm: Comm, call: Call) -> None:
    """The default reduce to rank 0, then scatterv; MPICH's choice if blocks are uneven."""
    if not call.blocks(comm).uniform:
        fall_back(comm, call, "simgrid.mpich")
        return
    nested(comm, "reduce", call.of(call.counts(comm).sum()), "simgrid.default")
    nested(comm, "scatterv", call)


@algorithm("reduce_scatter_block", "simgrid.default")
def block_default(comm: Comm, call: Call) -> None:
    """A reduce_scatter of equal blocks."""
    nested(comm, "reduce_scatter", call)


@algorithm("reduce_scatter", "simgrid.ompi")
def ompi(comm: Comm, call: Call) -> None:
    """Open MPI's choice, among SimGrid's algorithms."""
    choose(comm, call, FOR_OPENMPI[decide(openmpi.DECISION, comm.size, call.blocks(comm).total)])


@algorithm("reduce_scatter", "simgrid.mpich")
def mpich(comm: Comm, call: Call) -> None:
    """MPICH's choice as SimGrid has it, by the total of elements."""
    choose(comm, call, "simgrid.mpich_pair" if call.counts(comm).sum() > LONG_ELEMENTS else "simgrid.mpich_rdb")


variant("reduce_scatter", "simgrid.mpich_pair", unless_empty(reduce_scatters.pairwise))
variant("reduce_scatter", "simgrid.mpich_noncomm", reduce_scatters.mirrored_halving, POWER_OF_TWO, EQUAL_BLOCKS)
variant("reduce_scatter", "simgrid.mpich_rdb", reduce_scatters.doubling)
variant("reduce_scatter", "simgrid.ompi_ring", reduce_scatters.round_the_ring)
variant("reduce_scatter", "simgrid.ompi_butterfly", reduce_scatters.butterfly)


@algorithm("reduce_scatter", "simgrid.ompi_basic_recursivehalving")
@unless_empty
def ompi_basic_recursivehalving(comm: Comm, call: Call) -> None:
    """Recursive halving, from the farthest peer inwards."""
    reduce_scatters.halving(comm, call, openmpi_sendrecv, only_swaps=True)
