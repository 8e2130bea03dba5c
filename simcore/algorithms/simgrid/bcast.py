"""SimGrid's bcast algorithms, and its copies of Open MPI's and MPICH's choices."""

from simcore.algorithms.call import Call, choose, decide, fall_back, nested, unless_empty
from simcore.algorithms.openmpi.bcast import DECISION
from simcore.algorithms.patterns.blocks import nearest_elements
from simcore.algorithms.patterns.hypercube import powers_below
from simcore.algorithms.patterns.nodes import is_uniform, node_sizes
from simcore.algorithms.patterns.pipelines import pass_down, relay, split_relay, stream
from simcore.algorithms.patterns.primitives import hand_over
from simcore.algorithms.patterns.rooted import binomial_bcast, scatter_then_double, scatter_then_ring, send_to_all
from simcore.algorithms.patterns.trees import Tree, across_then_within, chains, from_root, kary, send_down
from simcore.algorithms.registry import Needs, algorithm, variant
from simcore.algorithms.simgrid.common import AN_ELEMENT, RADIX, full_segments, run_length
from simcore.schedule import Comm

# Otherwise SimGrid sends everything twice, and the copies reach the next call.
SHARED_NODES = Needs("several ranks on a node", lambda comm, call: comm.size == 1 or node_sizes(comm).max() > 1)

STAND_INS = {
    "basic_linear": "NTSL",
    "chain": "ompi_pipeline",
    "pipeline": "ompi_pipeline",
    "split_binary_tree": "ompi_split_bintree",
    "binary_tree": "NTSB",
    "binomial": "binomial_tree",
    "knomial": "mvapich2_knomial_intra_node",
    "scatter_allgather": "scatter_rdb_allgather",
}

# (segment, ranks, ranks per byte): the first line that lies above the rank count gives the segment.
# From bcast-ompi-pipeline.cpp of SimGrid 3.32.
PIPELINE_LINES = ((2**17, 2.1102, 1.6134e-6), (2**16, 1.1787, 2.3679e-6), (2**14, 8.7936, 3.2118e-6))


@algorithm("bcast", "simgrid.ompi")
def ompi(comm: Comm, call: Call) -> None:
    """Open MPI's choice, with SimGrid's stand-in for each algorithm."""
    choose(comm, call, f"simgrid.{STAND_INS[decide(DECISION, comm.size, call.nbytes)]}")


@algorithm("bcast", "simgrid.mpich")
def mpich(comm: Comm, call: Call) -> None:
    """MPICH's choice as SimGrid has it: by node if all hold equally many ranks."""
    # The limits are from smpi_mpich_selector.cpp of SimGrid 3.32.
    if is_uniform(comm):
        choose(comm, call, "simgrid.SMP_binomial")
    elif call.nbytes < 12288 or comm.size <= 8:
        choose(comm, call, "simgrid.binomial_tree")
    else:
        doubling = call.nbytes < 2**19 and comm.size % 2 == 0
        choose(comm, call, "simgrid.scatter_rdb_allgather" if doubling else "simgrid.scatter_LR_allgather")


variant("bcast", "simgrid.default", binomial_bcast)
variant("bcast", "simgrid.binomial_tree", binomial_bcast)
variant("bcast", "simgrid.flattree", send_to_all)
variant("bcast", "simgrid.scatter_LR_allgather", scatter_then_ring)
variant("bcast", "simgrid.scatter_rdb_allgather", unless_empty(scatter_then_double))


@algorithm("bcast", "simgrid.mvapich2_knomial_intra_node")
def mvapich2_knomial_intra_node(comm: Comm, call: Call) -> None:
    """4-nomial tree, to the three children of a level at once."""
    tree = from_root(comm, call.root)
    for distance in reversed(powers_below(comm.size)[::2]):
        level = tree.subset(tree.rank[::distance])
        digit = level.rank % RADIX
        level.recv(level.rank - digit, where=digit > 0)
        level.wait([level.isend(level.rank + k, call.nbytes, where=digit == 0) for k in range(1, RADIX)])


@algorithm("bcast", "simgrid.flattree_pipeline")
def flattree_pipeline(comm: Comm, call: Call) -> None:
    """The root sends 8 KiB segments to one rank after another, and drops what remains."""
    segments, _ = full_segments(call)
    if not segments.count:
        fall_back(comm, call, "simgrid.flattree")
        return
    for _ in comm.loop(segments.count):
        receives = comm.irecv(call.root, where=comm.rank != call.root)
    for i in comm.loop((comm.size - 1) * segments.count):
        turn = i // segments.count
        comm.send(turn + (turn >= call.root), segments.each, where=comm.rank == call.root)
    comm.wait(receives)


@algorithm("bcast", "simgrid.NTSL")
@algorithm("bcast", "simgrid.NTSL_Isend")
def ntsl(comm: Comm, call: Call) -> None:
    """8 KiB segments along a chain from rank 0."""
    _stream_from_first(comm, call, chains(comm.size), blocking=False)


@algorithm("bcast", "simgrid.NTSB")
def ntsb(comm: Comm, call: Call) -> None:
    """8 KiB segments down a binary tree from rank 0."""
    _stream_from_first(comm, call, kary(comm.size, 2), blocking=False)


@algorithm("bcast", "simgrid.SMP_binary")
def smp_binary(comm: Comm, call: Call) -> None:
    """8 KiB segments down binary trees, across nodes and within them."""
    if cores := _cores(comm, call):
        tree = across_then_within(kary(comm.size // cores, 2), kary(cores, 2))
        _stream_from_first(comm, call, tree, blocking=True)


@algorithm("bcast", "simgrid.SMP_linear", SHARED_NODES)
def smp_linear(comm: Comm, call: Call) -> None:
    """8 KiB segments along chains, across nodes and within them."""
    cores = _cores(comm, call)
    if cores == comm.size:
        fall_back(comm, call, "simgrid.binomial_tree")
    elif cores:
        tree = across_then_within(chains(comm.size // cores), chains(cores))
        _stream_from_first(comm, call, tree, blocking=True)


@algorithm("bcast", "simgrid.SMP_binomial")
def smp_binomial(comm: Comm, call: Call) -> None:
    """Binomial tree across nodes, then within them."""
    if not (cores := _cores(comm, call)):
        return
    hand_over(comm, call.root, 0, call.nbytes)
    send_down(comm.subset(comm.rank[::cores]), call.nbytes)
    # Unless `cores` is a power of two, SimGrid also sends past a node's last rank, where nobody receives.
    local = comm.rank % cores
    for distance in reversed(powers_below(cores)):
        comm.send(comm.rank + distance, call.nbytes, where=local % (2 * distance) == 0)
        comm.recv(comm.rank - distance, where=local % (2 * distance) == distance)


@algorithm("bcast", "simgrid.ompi_pipeline", AN_ELEMENT)
def ompi_pipeline(comm: Comm, call: Call) -> None:
    """One chain, with a segment size that follows the rank count and size."""
    segment = next((s for s, ranks, slope in PIPELINE_LINES if comm.size < ranks + slope * call.nbytes), 2**17)
    segments = nearest_elements(call.nbytes, call.element_bytes, segment)
    relay(from_root(comm, call.root), chains(comm.size), segments)


@algorithm("bcast", "simgrid.ompi_split_bintree")
def ompi_split_bintree(comm: Comm, call: Call) -> None:
    """Half the buffer down each side of a binary tree, then a swap."""
    element = call.element_bytes
    smaller, segment = call.count // 2 * element, max(1024 if call.nbytes < 370728 else 8192, element)
    if smaller < segment:
        fall_back(comm, call, "simgrid.SMP_linear")
        return
    halves = call.nbytes - smaller, smaller
    split_relay(from_root(comm, call.root), halves, segment - segment % element, Comm.sendrecv)


def _stream_from_first(comm: Comm, call: Call, tree: Tree, *, blocking: bool) -> None:
    """The tree hangs from rank 0, whatever the root. What the segments leave gets a bcast of its own."""
    hand_over(comm, call.root, 0, call.nbytes)
    segments, rest = full_segments(call)
    if call.nbytes <= segments.each:
        pass_down(comm, tree, call.nbytes)
        return
    stream(comm, tree, segments, posted=segments.count, blocking=blocking)
    if rest:
        nested(comm, "bcast", call.of(rest, root=call.root))


def _cores(comm: Comm, call: Call) -> int:
    """The ranks per node. If nodes differ, falls back and returns 0."""
    if is_uniform(comm):
        return run_length(comm)
    fall_back(comm, call, "simgrid.mpich")
    return 0
