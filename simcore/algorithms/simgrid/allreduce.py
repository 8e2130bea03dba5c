"""SimGrid's allreduce algorithms that ignore the nodes."""

from simcore.algorithms.call import Call, choose, decide, fall_back, nested, unless_empty
from simcore.algorithms.openmpi import allreduce as openmpi
from simcore.algorithms.patterns import hypercube
from simcore.algorithms.patterns.blocks import equal, nearest_elements, rest_in_last
from simcore.algorithms.patterns.rings import allreduce_in_laps, two_laps
from simcore.algorithms.registry import POWER_OF_TWO, algorithm
from simcore.algorithms.simgrid.common import AN_ELEMENT
from simcore.schedule import Comm

RING_SEGMENT = 2**20

FOR_OPENMPI = {
    openmpi.TREES: "simgrid.redbcast",
    openmpi.DOUBLING: "simgrid.rdb",
    openmpi.RING: "simgrid.lr",
    openmpi.SEGMENTED: "simgrid.ompi_ring_segmented",
    openmpi.HALVING: "simgrid.rab_rdb",
}


@algorithm("allreduce", "simgrid.default")
def default(comm: Comm, call: Call) -> None:
    """The default reduce to rank 0, then the default broadcast."""
    nested(comm, "reduce", call, "simgrid.default")
    nested(comm, "bcast", call, "simgrid.default")


@algorithm("allreduce", "simgrid.ompi")
def ompi(comm: Comm, call: Call) -> None:
    """Open MPI's choice, among SimGrid's algorithms."""
    choose(comm, call, FOR_OPENMPI[decide(openmpi.DECISION, comm.size, call.nbytes)])


@algorithm("allreduce", "simgrid.redbcast")
def redbcast(comm: Comm, call: Call) -> None:
    """Reduce to rank 0, then broadcast."""
    nested(comm, "reduce", call)
    nested(comm, "bcast", call)


@algorithm("allreduce", "simgrid.lr")
def lr(comm: Comm, call: Call) -> None:
    """Ring reduce-scatter and ring allgather of equal blocks; what remains gets an allreduce of its own."""
    each, rest = divmod(call.count, comm.size)
    if not each:
        fall_back(comm, call, "simgrid.redbcast")
        return
    two_laps(comm, equal(each * call.element_bytes, comm.size))
    if rest:
        nested(comm, "allreduce", call.of(rest))


@algorithm("allreduce", "simgrid.ompi_ring_segmented", AN_ELEMENT)
def ompi_ring_segmented(comm: Comm, call: Call) -> None:
    """Ring reduce-scatter of 1 MiB of each block at a time, then ring allgather."""
    each = nearest_elements(call.nbytes, call.element_bytes, RING_SEGMENT).each // call.element_bytes
    if call.count < comm.size * each:
        fall_back(comm, call, "simgrid.lr")
    else:
        allreduce_in_laps(comm, call.count, call.element_bytes, each, Comm.sendrecv)


@algorithm("allreduce", "simgrid.rdb")
def rdb(comm: Comm, call: Call) -> None:
    """Recursive doubling."""
    with hypercube.power_of_two_core(comm, call.nbytes) as core:
        hypercube.exchange_all(core, call.nbytes)


@algorithm("allreduce", "simgrid.rab_rdb")
def rab_rdb(comm: Comm, call: Call) -> None:
    """Rabenseifner: reduce-scatter by recursive halving, allgather by recursive doubling."""
    with hypercube.power_of_two_core(comm, call.nbytes) as core:
        hypercube.halve_then_double(core, rest_in_last(call.count, core.size, call.element_bytes))


@algorithm("allreduce", "simgrid.mvapich2_rs")
@unless_empty
def mvapich2_rs(comm: Comm, call: Call) -> None:
    """Rabenseifner, or recursive doubling if there are too few elements to halve."""
    choose(comm, call, "simgrid.rdb" if call.count < hypercube.largest_power_of_two(comm.size) else "simgrid.rab_rdb")


@algorithm("allreduce", "simgrid.rab1", POWER_OF_TWO)
def rab1(comm: Comm, call: Call) -> None:
    """Recursive halving of padded blocks, then allgather."""
    block = call.of(-(-call.count // comm.size))
    hypercube.halve(comm, hypercube.halvings(comm, block.blocks(comm), farthest_first=True))
    nested(comm, "allgather", block)


@algorithm("allreduce", "simgrid.rab2")
def rab2(comm: Comm, call: Call) -> None:
    """Alltoall of padded blocks, a local reduction, then allgather."""
    block = call.of(comm.size if 0 < call.count < comm.size else -(-call.count // comm.size))
    nested(comm, "alltoall", block)
    comm.reduce(block.nbytes * (comm.size - 1))
    nested(comm, "allgather", block)
