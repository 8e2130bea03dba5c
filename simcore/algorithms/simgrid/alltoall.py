"""SimGrid's alltoall and alltoallv algorithms. Those on meshes are in meshes.py."""

from simcore.algorithms.call import Call, choose, nested, unless_empty
from simcore.algorithms.openmpi import alltoall as openmpi
from simcore.algorithms.patterns import alltoalls
from simcore.algorithms.patterns.allgathers import double_blocks
from simcore.algorithms.patterns.alltoalls import FORWARDS, XOR, Pairing
from simcore.algorithms.patterns.blocks import equal
from simcore.algorithms.registry import POWER_OF_TWO, algorithm, variant
from simcore.errors import TooLarge
from simcore.schedule import Comm

BOTH = "alltoall", "alltoallv"
_BATCH = 4
_MAX_BARRIERS = 2048

_FOR_OPENMPI = {
    openmpi.LINEAR: "simgrid.basic_linear",
    openmpi.SYNC: "simgrid.basic_linear",
    openmpi.TWO_PROC: "simgrid.basic_linear",
    openmpi.PAIRWISE: "simgrid.pair",
    openmpi.BRUCK: "simgrid.bruck",
    openmpi.BASIC_LINEAR: "simgrid.ompi_basic_linear",
}


@algorithm("alltoall", "simgrid.default")
@algorithm(BOTH, "simgrid.ompi")
def ompi(comm: Comm, call: Call) -> None:
    """Open MPI's decision, with SimGrid's nearest algorithms."""
    choose(comm, call, _FOR_OPENMPI[openmpi.decision(comm, call)])


@algorithm("alltoall", "simgrid.mpich")
def mpich(comm: Comm, call: Call) -> None:
    """SimGrid's version of MPICH's decision."""
    # The limits are from smpi_mpich_selector.cpp of SimGrid 3.32.
    if call.nbytes < 256 and comm.size >= 8:
        choose(comm, call, "simgrid.bruck")
    elif call.nbytes < 32768:
        choose(comm, call, "simgrid.mvapich2_scatter_dest")
    else:
        # SimGrid picks pair for just the rank counts that pair refuses.
        choose(comm, call, "simgrid.pair" if comm.size % 2 else "simgrid.ring")


variant("alltoallv", "simgrid.mpich", choose, name="simgrid.bruck", summary="SimGrid's version of MPICH's decision.")


@algorithm("alltoall", "simgrid.bruck")
def bruck(comm: Comm, call: Call) -> None:
    """Bruck: in round k, about half of the blocks move 2^k ranks ahead."""
    for to, nbytes, source in alltoalls.bruck_rounds(comm, call.nbytes):
        comm.sendrecv(to, nbytes, source)


@algorithm("alltoall", "simgrid.rdb")
def rdb(comm: Comm, call: Call) -> None:
    """Allgather of whole send buffers by recursive doubling."""
    double_blocks(comm, equal(call.nbytes * comm.size, comm.size), Comm.sendrecv)


@algorithm("alltoall", "simgrid.basic_linear")
def basic_linear(comm: Comm, call: Call) -> None:
    """Post every receive and every send at once."""
    alltoalls.at_once(comm, call.blocks(comm), alltoalls.BACKWARDS)


@algorithm("alltoallv", "simgrid.default")
@algorithm("alltoallv", "simgrid.ompi_basic_linear")
def ompi_basic_linear(comm: Comm, call: Call) -> None:
    """Post every receive and every send at once, in rank order."""
    alltoalls.at_once(comm, call.blocks(comm), alltoalls.RANK_ORDER)


@algorithm("alltoall", "simgrid.mvapich2_scatter_dest")
@unless_empty
def scatter_dest(comm: Comm, call: Call) -> None:
    """Batches of four receives and four sends, the first to the rank itself."""
    alltoalls.in_batches(comm, call.blocks(comm), _BATCH)


@algorithm("alltoallv", "simgrid.bruck")
def batches(comm: Comm, call: Call) -> None:
    """Batches of four receives and four sends; despite the name, not Bruck's algorithm."""
    alltoalls.in_batches(comm, call.blocks(comm), _BATCH, to_self=False)


@algorithm(("allgather", "allgatherv", "alltoall"), "simgrid.ring")
def ring(comm: Comm, call: Call) -> None:
    """In step i, send to the rank i ahead and receive from the rank i behind."""
    alltoalls.in_turn(comm, call.blocks(comm), FORWARDS, Comm.sendrecv)


@algorithm(("allgather", "allgatherv", *BOTH), "simgrid.pair", POWER_OF_TWO)
def pair(comm: Comm, call: Call) -> None:
    """In step i, exchange with the rank XOR i."""
    alltoalls.in_turn(comm, call.blocks(comm), XOR, Comm.sendrecv)


@algorithm("alltoallv", "simgrid.ring")
def pair_or_ring(comm: Comm, call: Call) -> None:
    """In step i, send to the rank i ahead, or to the rank XOR i if the rank count is a power of two."""
    alltoalls.in_turn(comm, call.blocks(comm), alltoalls.xor_if_possible(comm), Comm.sendrecv)


def _after_barrier(comm: Comm, call: Call, pairing: Pairing) -> None:
    nested(comm, "barrier", call.of(0))
    alltoalls.in_turn(comm, call.blocks(comm), pairing, Comm.sendrecv)


variant(BOTH, "simgrid.ring_one_barrier", _after_barrier, pairing=FORWARDS, summary="Ring after a barrier.")
variant(BOTH, "simgrid.pair_one_barrier", _after_barrier, POWER_OF_TWO, pairing=XOR, summary="Pair after a barrier.")


@algorithm(BOTH, "simgrid.ring_light_barrier")
def ring_light_barrier(comm: Comm, call: Call) -> None:
    """Ring in which each receiver tells its next sender that it is ready."""
    _with_signals(comm, call, FORWARDS)


@algorithm(BOTH, "simgrid.pair_light_barrier", POWER_OF_TWO)
def pair_light_barrier(comm: Comm, call: Call) -> None:
    """Pair in which partners tell each other that they are ready."""
    _with_signals(comm, call, XOR)


@algorithm(BOTH, "simgrid.ring_mpi_barrier")
def ring_mpi_barrier(comm: Comm, call: Call) -> None:
    """Ring with a barrier before every step."""
    _with_barriers(comm, call, FORWARDS)


@algorithm(BOTH, "simgrid.pair_mpi_barrier", POWER_OF_TWO)
def pair_mpi_barrier(comm: Comm, call: Call) -> None:
    """Pair with a barrier before every step."""
    _with_barriers(comm, call, XOR)


def _with_signals(comm: Comm, call: Call, pairing: Pairing) -> None:
    blocks = call.blocks(comm)
    for i in comm.loop(comm.size - 1):
        to, source = (peer(comm, i + 1) for peer in pairing)
        comm.sendrecv(source, 1, to, where=i > 0)
        comm.sendrecv(to, alltoalls.between(blocks, comm.rank, to), source)


def _with_barriers(comm: Comm, call: Call, pairing: Pairing) -> None:
    # The selector's barrier may hold loops, and loops do not nest: this one is unrolled.
    if comm.size > _MAX_BARRIERS:
        raise TooLarge(f"a barrier in every step is limited to {_MAX_BARRIERS:,} ranks, not {comm.size:,}")
    blocks = call.blocks(comm)
    for step in range(comm.size):
        nested(comm, "barrier", call.of(0))
        alltoalls.exchange_step(comm, blocks, pairing, step, Comm.sendrecv)
