"""Open MPI's reduce_scatter and reduce_scatter_block algorithms."""

from simcore.algorithms.call import ANY, Call, choose, decide, nested, unless_empty
from simcore.algorithms.patterns.primitives import openmpi_sendrecv
from simcore.algorithms.patterns.reduce_scatters import butterfly, doubling, halving, mirrored_halving, round_the_ring
from simcore.algorithms.registry import POWER_OF_TWO, algorithm, variant
from simcore.schedule import Comm

BOTH = "reduce_scatter", "reduce_scatter_block"
ROOT, HALVING, RING, BUTTERFLY = "non_overlapping", "recursive_halving", "ring", "butterfly"
LINEAR, DOUBLING = "basic_linear", "recursive_doubling"

# Ranks below, then bytes of all blocks below. From coll_tuned_decision_fixed.c of Open MPI 4.1.4 and 5.0.10.
DECISION = {
    4: {65536: RING, 131072: BUTTERFLY, ANY: RING},
    8: {8: ROOT, 262144: HALVING, ANY: RING},
    32: {262144: HALVING, ANY: RING},
    64: {64: ROOT, 2048: HALVING, 524288: BUTTERFLY, ANY: RING},
    128: {256: ROOT, 512: HALVING, 2048: BUTTERFLY, 4096: HALVING, ANY: BUTTERFLY},
    256: {256: ROOT, 512: HALVING, ANY: BUTTERFLY},
    512: {256: ROOT, 1024: HALVING, ANY: BUTTERFLY},
    1024: {512: ROOT, 2048: HALVING, 8192: BUTTERFLY, 16384: HALVING, ANY: BUTTERFLY},
    2048: {512: ROOT, 4096: HALVING, 16384: BUTTERFLY, 32768: HALVING, ANY: BUTTERFLY},
    4096: {512: ROOT, 4096: HALVING, ANY: BUTTERFLY},
    ANY: {1024: ROOT, 8192: HALVING, ANY: BUTTERFLY},
}

# Ranks below, then bytes of one block below. From the same file.
BLOCK_DECISION = {
    4: {
        4: DOUBLING,
        8: BUTTERFLY,
        16: HALVING,
        128: BUTTERFLY,
        256: HALVING,
        4096: BUTTERFLY,
        8192: HALVING,
        131072: BUTTERFLY,
        ANY: LINEAR,
    },
    8: {8: HALVING, 32: DOUBLING, 256: BUTTERFLY, 8192: HALVING, 16384: BUTTERFLY, 1048576: HALVING, ANY: LINEAR},
    16: {4: LINEAR, 32: HALVING, 128: BUTTERFLY, 524288: HALVING, 4194304: LINEAR, ANY: BUTTERFLY},
    32: {32: LINEAR, 524288: HALVING, 2097152: LINEAR, 4194304: HALVING, ANY: BUTTERFLY},
    ANY: {4: HALVING, 16: LINEAR, 65536: BUTTERFLY, 262144: LINEAR, ANY: BUTTERFLY},
}


@algorithm("reduce_scatter", "openmpi.default")
def default(comm: Comm, call: Call) -> None:
    """Open MPI's own choice, by rank count and total size."""
    choose(comm, call, f"openmpi.{decide(DECISION, comm.size, call.blocks(comm).total)}")


@algorithm("reduce_scatter_block", "openmpi.default")
def block_default(comm: Comm, call: Call) -> None:
    """Open MPI's own choice, by rank count and block size."""
    choose(comm, call, f"openmpi.{decide(BLOCK_DECISION, comm.size, call.nbytes)}")


@algorithm("reduce_scatter", "openmpi.non_overlapping")
@unless_empty
def non_overlapping(comm: Comm, call: Call) -> None:
    """Reduce to rank 0, then scatterv."""
    nested(comm, "reduce", call.of(call.counts(comm).sum()))
    nested(comm, "scatterv", call)


@algorithm("reduce_scatter_block", "openmpi.basic_linear")
@unless_empty
def basic_linear(comm: Comm, call: Call) -> None:
    """Reduce to rank 0, then scatter."""
    nested(comm, "reduce", call.of(call.count * comm.size))
    nested(comm, "scatter", call)


variant(BOTH, "openmpi.recursive_halving", unless_empty(halving), sendrecv=openmpi_sendrecv)
variant("reduce_scatter_block", "openmpi.recursive_doubling", unless_empty(doubling), sendrecv=openmpi_sendrecv)
variant("reduce_scatter", "openmpi.ring", unless_empty(round_the_ring))
variant("reduce_scatter", "openmpi.butterfly", unless_empty(butterfly), sendrecv=openmpi_sendrecv)


@algorithm("reduce_scatter_block", "openmpi.butterfly")
@unless_empty
def block_butterfly(comm: Comm, call: Call) -> None:
    """Recursive halving from the nearest peer outwards; a swap of blocks follows unless ranks are a power of two."""
    pattern = mirrored_halving if POWER_OF_TWO.holds(comm, call) else butterfly
    pattern(comm, call, openmpi_sendrecv)
