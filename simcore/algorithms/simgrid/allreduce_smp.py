"""SimGrid's allreduce algorithms that work within nodes, then across them."""

from collections.abc import Iterator
from contextlib import contextmanager

from simcore.algorithms.call import Call, choose, nested, unless_empty
from simcore.algorithms.patterns.binomial import reduce_in_turn, send_down
from simcore.algorithms.patterns.blocks import equal, rest_in_last
from simcore.algorithms.patterns.hypercube import exchange_all, largest_power_of_two, power_of_two_core, powers_below
from simcore.algorithms.patterns.nodes import leaders, within_nodes
from simcore.algorithms.patterns.rings import two_laps
from simcore.algorithms.registry import POWER_OF_TWO, Needs, algorithm
from simcore.algorithms.simgrid.common import AN_ELEMENT, run_length, runs_and_leaders
from simcore.schedule import Comm

PIPELINE_ELEMENTS = 4096
SHORT_BYTES = 2048  # from smpi_mpich_selector.cpp of SimGrid 3.32

# Otherwise a node's tree waits for a rank of the next node, and SimGrid deadlocks.
WHOLE_TREES = Needs(
    "a power of two of ranks per node, unless there is one node or nodes are uneven",
    lambda comm, call: (cores := run_length(comm)).bit_count() == 1 or cores == comm.size,
)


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
        halves = call.nbytes > SHORT_BYTES and call.count >= largest_power_of_two(node.size)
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
    with _leaders_between_trees(comm, call.nbytes) as across, power_of_two_core(across, call.nbytes) as core:
        exchange_all(core, call.nbytes)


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
        distances = powers_below(across.size)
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
