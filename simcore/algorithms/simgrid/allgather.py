"""SimGrid's allgather and allgatherv algorithms, the node-aware ones last. `ring` and `pair` are alltoall's."""

import numpy as np

from simcore.algorithms.call import Call, choose, fall_back, nested, unless_empty
from simcore.algorithms.openmpi import allgather as openmpi
from simcore.algorithms.patterns import allgathers
from simcore.algorithms.patterns.alltoalls import FORWARDS, ahead, ascending, at_once, behind, in_turn
from simcore.algorithms.patterns.blocks import equal
from simcore.algorithms.patterns.hypercube import powers_below
from simcore.algorithms.patterns.nodes import is_blocked, is_uniform
from simcore.algorithms.patterns.rings import ring
from simcore.algorithms.patterns.rooted import scatter_in_turn
from simcore.algorithms.registry import POWER_OF_TWO, Needs, algorithm, variant
from simcore.algorithms.simgrid.common import run_length, runs_and_leaders
from simcore.schedule import Comm

BOTH = "allgather", "allgatherv"
_LEAST_PIECE = 2**18

_FOR_OPENMPI = {
    "allgather": {
        openmpi.BRUCK: "simgrid.bruck",
        openmpi.DOUBLING: "simgrid.rdb",
        openmpi.RING: "simgrid.ring",
        openmpi.NEIGHBOR: "simgrid.ompi_neighborexchange",
        openmpi.TWO_PROC: "simgrid.pair",
    },
    "allgatherv": {
        openmpi.GATHER_BCAST: "simgrid.GB",
        openmpi.BRUCK: "simgrid.ompi_bruck",
        openmpi.RING: "simgrid.mpich_ring",
        openmpi.NEIGHBOR: "simgrid.ompi_neighborexchange",
        openmpi.TWO_PROC: "simgrid.pair",
    },
}

_MAX_REQUESTS = 128  # loosely_lr crashes SimGrid with more requests than this within a node
_RUNS = Needs("equally many consecutive ranks on each node", lambda comm, call: is_uniform(comm) and is_blocked(comm))


@algorithm(BOTH, "simgrid.ompi")
def ompi(comm: Comm, call: Call) -> None:
    """Open MPI's decision, with SimGrid's nearest algorithms."""
    choose(comm, call, _FOR_OPENMPI[call.collective][openmpi.decision(comm, call)])


@algorithm("allgather", "simgrid.mpich")
def mpich(comm: Comm, call: Call) -> None:
    """SimGrid's version of MPICH's decision."""
    _choose_by_total(comm, call, call.nbytes * comm.size, "simgrid.rdb", "simgrid.bruck", "simgrid.ring")


@algorithm("allgatherv", "simgrid.mpich")
@unless_empty
def uneven_mpich(comm: Comm, call: Call) -> None:
    """SimGrid's version of MPICH's decision, which counts elements and not bytes."""
    elements = int(call.counts(comm).sum())
    _choose_by_total(comm, call, elements, "simgrid.mpich_rdb", "simgrid.ompi_bruck", "simgrid.mpich_ring")


def _choose_by_total(comm: Comm, call: Call, total: int, doubling: str, short: str, long: str) -> None:
    # The limits are from smpi_mpich_selector.cpp of SimGrid 3.32.
    if POWER_OF_TWO.holds(comm, call) and total < 2**19:
        choose(comm, call, doubling)
    else:
        choose(comm, call, short if total <= 81920 else long)


@algorithm(BOTH, "simgrid.default")
def default(comm: Comm, call: Call) -> None:
    """Post a send and a receive for every other rank, in rank order, then wait."""
    block = call.blocks(comm)[comm.rank]
    for i in comm.loop(comm.size - 1):
        peer = ascending(comm, i + 1)
        requests = comm.isend(peer, block), comm.irecv(peer)
    comm.wait(requests)


@algorithm("allgather", "simgrid.spreading_simple")
def spreading_simple(comm: Comm, call: Call) -> None:
    """Post every receive and every send at once, starting at the next rank."""
    at_once(comm, call.blocks(comm), (ahead, ahead))


variant(BOTH, "simgrid.GB", openmpi.gather_then_bcast)


@algorithm("allgather", "simgrid.NTSLR")
def ntslr(comm: Comm, call: Call) -> None:
    """Logical ring."""
    ring(comm, call.blocks(comm))


@algorithm("allgather", "simgrid.NTSLR_NB")
def ntslr_nb(comm: Comm, call: Call) -> None:
    """Logical ring with all receives posted at the start."""
    for _ in comm.loop(comm.size - 1):
        receives = comm.irecv(behind(comm, 1))
    for _ in comm.loop(comm.size - 1):
        sent = comm.isend(ahead(comm, 1), call.nbytes)
        comm.wait(receives)
        comm.wait(sent)


@algorithm("allgatherv", "simgrid.mpich_ring")
def mpich_ring(comm: Comm, call: Call) -> None:
    """Ring in pieces of 256 KiB, or of the smallest block if that is larger."""
    blocks = call.blocks(comm)
    least = max(_LEAST_PIECE // call.element_bytes, 1) * call.element_bytes
    allgathers.ring_in_pieces(comm, blocks, max(int(blocks.values.min()), least), Comm.sendrecv)


@algorithm("allgather", "simgrid.bruck")
@algorithm("allgatherv", "simgrid.ompi_bruck")
def bruck(comm: Comm, call: Call) -> None:
    """Bruck: send all that is held 1, 2, 4, ... ranks back."""
    allgathers.bruck_allgather(comm, call.blocks(comm), Comm.sendrecv)


@algorithm("allgather", "simgrid.rdb")
def rdb(comm: Comm, call: Call) -> None:
    """Recursive doubling."""
    allgathers.double_blocks(comm, call.blocks(comm), Comm.sendrecv)


variant("allgatherv", "simgrid.mpich_rdb", unless_empty(rdb))


@algorithm("allgather", "simgrid.rhv", POWER_OF_TWO)
def rhv(comm: Comm, call: Call) -> None:
    """Swap blocks with the bit-reversed rank, then double them while halving the distance."""
    mirror = allgathers.digits_reversed(comm.size, 2)
    comm.sendrecv(mirror, call.nbytes, mirror)
    for held in powers_below(comm.size):
        peer = comm.rank ^ (comm.size // (2 * held))
        comm.sendrecv(peer, held * call.nbytes, peer)


@algorithm(BOTH, "simgrid.ompi_neighborexchange")
def neighborexchange(comm: Comm, call: Call) -> None:
    """Swap two blocks with the left and right neighbour in turn; ring if the rank count is odd."""
    if comm.size % 2:
        fall_back(comm, call, "simgrid.ring")
    else:
        allgathers.neighbour_exchange(comm, call.blocks(comm), Comm.sendrecv)


def _fits_requests(comm: Comm, call: Call) -> bool:
    return comm.size - comm.size // run_length(comm) <= _MAX_REQUESTS


@algorithm("allgather", "simgrid.smp_simple")
def smp_simple(comm: Comm, call: Call) -> None:
    """Exchange within nodes, then among their leaders, which send the result to each of their ranks."""
    node, leaders = runs_and_leaders(comm)
    in_turn(node, call.blocks(node), FORWARDS, Comm.sendrecv)
    at_once(leaders, equal(call.nbytes * node.size, leaders.size), FORWARDS)
    scatter_in_turn(node, call.of(call.count * comm.size))


@algorithm("allgather", "simgrid.SMP_NTS")
def smp_nts(comm: Comm, call: Call) -> None:
    """Exchange within nodes, then a ring of their leaders, each feeding a pipeline through its node."""
    node, leaders = runs_and_leaders(comm)
    if leaders.size == 1:
        fall_back(comm, call, "simgrid.default")
        return
    in_turn(node, call.blocks(node), FORWARDS, Comm.sendrecv)
    nbytes, steps = call.nbytes * node.size, leaders.size - 1
    for _ in comm.loop(steps):
        receives = leaders.irecv(behind(leaders, 1))
    first = leaders.isend(ahead(leaders, 1), nbytes)
    for i in comm.loop(steps):
        leaders.wait(receives)
        forwarded = leaders.isend(ahead(leaders, 1), nbytes, where=i < steps - 1)
        node.recv(node.rank - 1)
        node.send(node.rank + 1, nbytes)
    leaders.wait(first, forwarded)


@algorithm("allgather", "simgrid.loosely_lr", Needs(f"at most {_MAX_REQUESTS} more ranks than nodes", _fits_requests))
def loosely_lr(comm: Comm, call: Call) -> None:
    """A ring across nodes for each core; every block that arrives is sent to the rest of its node."""
    cores = run_length(comm)
    nodes, my_core = comm.size // cores, comm.rank % cores
    receives, sends = [], []
    for i in comm.loop(nodes):
        for core in range(cores):
            in_ring, mate = my_core == core, comm.rank - my_core + core
            acts = ~in_ring | (i < nodes - 1)
            receives.append(comm.irecv(np.where(in_ring, behind(comm, cores), mate), where=acts))
            sends.append(comm.isend(np.where(in_ring, ahead(comm, cores), mate), call.nbytes, where=acts))
        for core, received in enumerate(receives):
            comm.wait(received, where=my_core == core)
    comm.wait(receives)
    comm.wait(sends)


@algorithm("allgather", "simgrid.mvapich2_smp", _RUNS)
@unless_empty
def mvapich2_smp(comm: Comm, call: Call) -> None:
    """Gather within nodes, allgather among their leaders as `mpich` decides, broadcast within nodes."""
    node, leaders = runs_and_leaders(comm)
    nested(node, "gather", call)
    nested(leaders, "allgather", call.of(call.count * node.size), "simgrid.mpich")
    nested(node, "bcast", call.of(call.count * comm.size))
