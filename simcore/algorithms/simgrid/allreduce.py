"""SimGrid's allreduce algorithms: first those that ignore the nodes, then those that work node by node."""

from collections.abc import Iterator
from contextlib import contextmanager

from simcore.algorithms.call import Call, choose, decide, fall_back, nested, unless_empty
from simcore.algorithms.openmpi import allreduce as openmpi
from simcore.algorithms.patterns import hypercube
from simcore.algorithms.patterns.blocks import equal, nearest_elements, rest_in_last
from simcore.algorithms.patterns.nodes import leaders, within_nodes
from simcore.algorithms.patterns.rings import allreduce_in_laps, two_laps
from simcore.algorithms.patterns.trees import reduce_in_turn, send_down
from simcore.algorithms.registry import POWER_OF_TWO, Needs, algorithm, variant
from simcore.algorithms.simgrid.common import AN_ELEMENT, run_length, runs_and_leaders
from simcore.schedule import Comm

RING_SEGMENT = 2**20

FOR_OPENMPI = {
    openmpi.TREES: "simgrid.redbcast",
    openmpi.DOUBLING: "simgrid.rdb",
    openmpi.RING: "simgrid.lr",
    openmpi.SEGMENTED: "simgrid.ompi_ring_segmented",
    openmpi.HALVING: "simgrid.rab_rdb",
}

PIPELINE_ELEMENTS = 4096
SHORT_BYTES = 2048  # from smpi_mpich_selector.cpp of SimGrid 3.32

# Otherwise a node's tree waits for a rank of the next node, and SimGrid deadlocks.
WHOLE_TREES = Needs(
    "a power of two of ranks per node, unless there is one node or nodes are uneven",
    lambda comm, call: (cores := run_length(comm)).bit_count() == 1 or cores == comm.size,
)


@algorithm("allreduce", "simgrid.default")
def default(comm: Comm, call: Call) -> None:
    """The default reduce to rank 0, then the default broadcast."""
    nested(comm, "reduce", call, "simgrid.default")
    nested(comm, "bcast", call, "simgrid.default")


@algorithm("allreduce", "simgrid.ompi")
def ompi(comm: Comm, call: Call) -> None:
    """Open MPI's choice, among SimGrid's algorithms."""
    choose(comm, call, FOR_OPENMPI[decide(openmpi.DECISION, comm.size, call.nbytes)])


variant("allreduce", "simgrid.redbcast", openmpi.reduce_then_bcast)
variant("allreduce", "simgrid.rdb", hypercube.allreduce_by_doubling, summary="Recursive doubling.")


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


@algorithm("allreduce", "simgrid.mpich")
def mpich(comm: Comm, call: Call) -> None:
    """MPICH's choice as SimGrid has it, which is always the two-level algorithm."""
    choose(comm, call, "simgrid.mvapich2_two_level")


@algorithm("allreduce", "simgrid.mvapich2_two_level")
@unless_empty
def mvapich2_two_level(comm: Comm, call: Call) -> None:
    """Allreduce within each node, recursive doubling among leaders, then broadcast within each node."""
    nodes = within_nodes(comm)
    for node in nodes:
        halves = call.nbytes > SHORT_BYTES and call.count >= hypercube.largest_power_of_two(node.size)
        nested(node, "allreduce", call, "simgrid.rab_rdb" if halves else "simgrid.rdb")
    nested(leaders(comm), "allreduce", call, "simgrid.rdb")
    for node in nodes:
        nested(node, "bcast", call)


@algorithm("allreduce", "simgrid.smp_binomial", WHOLE_TREES)
def smp_binomial(comm: Comm, call: Call) -> None:
    """Binomial reduce within nodes and across them, then binomial broadcast back."""
    with _leaders_between_trees(comm, call.nbytes) as across:
        reduce_in_turn(across, call.nbytes)
        send_down(across, call.nbytes)


@algorithm("allreduce", "simgrid.smp_binomial_pipeline", WHOLE_TREES, AN_ELEMENT)
def smp_binomial_pipeline(comm: Comm, call: Call) -> None:
    """The four stages of smp_binomial as a pipeline of 4,096 elements. A shorter last segment is dropped."""
    each = min(PIPELINE_ELEMENTS, call.count)
    segments = call.count // each
    within, across = runs_and_leaders(comm)
    stages = (reduce_in_turn, within), (reduce_in_turn, across), (send_down, across), (send_down, within)
    for i in comm.loop(segments + 3):
        for stage, (sweep, tree) in enumerate(stages):
            sweep(tree, each * call.element_bytes, where=(i >= stage) & (i < segments + stage))


@algorithm("allreduce", "simgrid.smp_rdb", WHOLE_TREES)
def smp_rdb(comm: Comm, call: Call) -> None:
    """Binomial trees within nodes, recursive doubling across them."""
    with _leaders_between_trees(comm, call.nbytes) as across:
        hypercube.allreduce_by_doubling(across, call)


@algorithm("allreduce", "simgrid.smp_rsag", WHOLE_TREES)
def smp_rsag(comm: Comm, call: Call) -> None:
    """Binomial trees within nodes, a ring of equal blocks across them. Elements that remain are dropped."""
    with _leaders_between_trees(comm, call.nbytes) as across:
        blocks = equal(call.count // across.size * call.element_bytes, across.size)
        two_laps(across, blocks)


@algorithm("allreduce", "simgrid.smp_rsag_lr", WHOLE_TREES)
def smp_rsag_lr(comm: Comm, call: Call) -> None:
    """Binomial trees within nodes, a ring across them whose last block takes the elements that remain."""
    with _leaders_between_trees(comm, call.nbytes) as across:
        # With fewer elements than nodes, every block begins where the last one does, and is taken for it.
        few = call.count < across.size
        blocks = equal(call.nbytes, across.size) if few else rest_in_last(call.count, across.size, call.element_bytes)
        two_laps(across, blocks)


@algorithm("allreduce", "simgrid.smp_rsag_rab", POWER_OF_TWO)
def smp_rsag_rab(comm: Comm, call: Call) -> None:
    """Binomial trees within nodes, Rabenseifner across them. Halves are rounded down, which drops elements."""
    with _leaders_between_trees(comm, call.nbytes) as across:
        distances = hypercube.powers_below(across.size)
        for distance in distances:
            peer, nbytes = across.rank ^ distance, call.count // (2 * distance) * call.element_bytes
            across.sendrecv(peer, nbytes, peer)
            across.reduce(nbytes)
        for distance in reversed(distances):
            peer = across.rank ^ distance
            across.sendrecv(peer, call.count // (2 * across.size) * across.size // distance * call.element_bytes, peer)


@contextmanager
def _leaders_between_trees(comm: Comm, nbytes: int) -> Iterator[Comm]:
    within, across = runs_and_leaders(comm)
    reduce_in_turn(within, nbytes)
    yield across
    send_down(within, nbytes)
