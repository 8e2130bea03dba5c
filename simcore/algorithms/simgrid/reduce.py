"""SimGrid's reduce algorithms, and its copies of Open MPI's and MPICH's choices."""

import numpy as np

from simcore.algorithms.call import Call, choose, decide, nested, unless_empty
from simcore.algorithms.openmpi import reduce as openmpi
from simcore.algorithms.patterns import rooted
from simcore.algorithms.patterns.blocks import rest_in_last, whole
from simcore.algorithms.patterns.hypercube import largest_power_of_two
from simcore.algorithms.patterns.nodes import leader_ranks, within_nodes
from simcore.algorithms.patterns.pipelines import stream
from simcore.algorithms.patterns.primitives import hand_over
from simcore.algorithms.patterns.trees import chains, from_root, knomial
from simcore.algorithms.registry import Needs, algorithm, variant
from simcore.algorithms.simgrid.common import AN_ELEMENT, RADIX, full_segments
from simcore.schedule import Comm

# SimGrid pads a short vector to an element per rank, but the surplus ranks' peers expect the short one.
NO_PADDED_SURPLUS = Needs(
    "an element per rank, or a power-of-two rank count",
    lambda comm, call: not 0 < call.count < comm.size or comm.size.bit_count() == 1,
)


@algorithm("reduce", "simgrid.default")
def default(comm: Comm, call: Call) -> None:
    """Every rank sends to the root, which has posted all its receives."""
    comm.wait(comm.isend(call.root, call.nbytes, where=comm.rank != call.root))
    for peer in rooted.others(comm, call.root):
        receives = comm.irecv(peer, where=comm.rank == call.root)
    comm.wait(receives)
    comm.reduce(call.nbytes * (comm.size - 1), where=comm.rank == call.root)


@algorithm("reduce", "simgrid.ompi")
def ompi(comm: Comm, call: Call) -> None:
    """Open MPI's choice, with SimGrid's stand-in for each algorithm."""
    name = decide(openmpi.DECISION, comm.size, call.nbytes)
    choose(comm, call, "simgrid.ompi_basic_linear" if name in ("linear", "rabenseifner") else f"simgrid.ompi_{name}")


@algorithm("reduce", "simgrid.mpich")
def mpich(comm: Comm, call: Call) -> None:
    """MPICH's choice as SimGrid has it: always by node."""
    choose(comm, call, "simgrid.mvapich2_two_level")


def _flat_choice(comm: Comm, call: Call) -> None:
    """MPICH's choice within and across nodes, as in smpi_mpich_selector.cpp of SimGrid 3.32."""
    short = call.count < largest_power_of_two(comm.size) or call.nbytes < 2048
    nested(comm, "reduce", call, "simgrid.binomial" if short else "simgrid.scatter_gather")


@algorithm("reduce", "simgrid.mvapich2_two_level")
def mvapich2_two_level(comm: Comm, call: Call) -> None:
    """Within nodes, then across them."""
    leaders, node = leader_ranks(comm), comm.node[call.root]
    if leaders.size > 1:
        for part in within_nodes(comm):
            _flat_choice(part, call.of())
        _flat_choice(comm.subset(leaders), call.of(root=node))
    elif call.nbytes <= 2048:
        rooted.reduce_from_last(comm, call.of())
    else:
        choose(comm, call, "simgrid.mvapich2_knomial")
        return
    hand_over(comm, leaders[node], call.root, call.nbytes)


@algorithm("reduce", "simgrid.mvapich2_knomial")
@unless_empty
def mvapich2_knomial(comm: Comm, call: Call) -> None:
    """4-nomial tree, from all children at once."""
    comm, tree = from_root(comm, call.root), knomial(comm.size, RADIX)
    comm.wait([comm.irecv(child) for child in reversed(tree.children)])
    comm.reduce(call.nbytes * tree.degree, where=tree.degree > 0)
    comm.wait(comm.isend(tree.parent, call.nbytes))


variant("reduce", "simgrid.binomial", unless_empty(rooted.binomial_reduce))
variant("reduce", "simgrid.flat_tree", rooted.reduce_from_last)
variant("reduce", "simgrid.ompi_basic_linear", rooted.reduce_from_last)
variant("reduce", "simgrid.ompi_in_order_binary", openmpi.in_order_binary, AN_ELEMENT)


@algorithm("reduce", "simgrid.NTSL")
def ntsl(comm: Comm, call: Call) -> None:
    """8 KiB segments along a chain; what remains goes straight to the root."""
    line, tree = comm.subset(np.roll(comm.rank, -call.root)[::-1]), chains(comm.size)
    segments, rest = full_segments(call)
    if call.nbytes <= segments.each:
        stream(line, tree, whole(call.nbytes), posted=1, blocking=True, reduce=True)
        return
    stream(line, tree, segments, posted=segments.count, reduce=True)
    if rest:
        default(comm, call.of(rest, root=call.root))


@algorithm("reduce", "simgrid.scatter_gather", NO_PADDED_SURPLUS)
@unless_empty
def scatter_gather(comm: Comm, call: Call) -> None:
    """Reduce-scatter by recursive halving, then binomial gather."""
    blocks = rest_in_last(max(call.count, comm.size), largest_power_of_two(comm.size), call.element_bytes)
    rooted.absorb_odd_ranks(comm, blocks.total)
    rooted.halve_then_gather(comm, blocks, call.root, Comm.sendrecv)


@algorithm("reduce", "simgrid.ompi_chain", AN_ELEMENT)
def ompi_chain(comm: Comm, call: Call) -> None:
    """64 KiB segments along a chain for every two ranks, 32 at most."""
    openmpi.chain(comm, call, segment=2**16, fanout=comm.size // 2)


@algorithm("reduce", "simgrid.ompi_pipeline", AN_ELEMENT)
def ompi_pipeline(comm: Comm, call: Call) -> None:
    """One chain, with a segment size that follows the rank count and size."""
    kib = call.nbytes / 1024  # These lines, and ompi_binomial's, are from reduce-ompi.cpp of SimGrid 3.32.
    segment = 1024 if comm.size > 9.7128 + 0.041 * kib else 2**15 if comm.size > 1.6761 + 0.0033 * kib else 2**16
    openmpi.pipeline(comm, call, segment=segment)


@algorithm("reduce", "simgrid.ompi_binary", AN_ELEMENT)
def ompi_binary(comm: Comm, call: Call) -> None:
    """32 KiB segments up a binary tree."""
    openmpi.binary(comm, call, segment=2**15)


@algorithm("reduce", "simgrid.ompi_binomial", AN_ELEMENT)
def ompi_binomial(comm: Comm, call: Call) -> None:
    """Binomial tree, in 1 KiB segments at middling sizes."""
    segmented = call.nbytes >= (20480 if comm.size < 8 else 2048) and comm.size > 1.3496 + 0.6016 * call.nbytes / 1024
    openmpi.binomial(comm, call, segment=1024 if segmented else 0)
