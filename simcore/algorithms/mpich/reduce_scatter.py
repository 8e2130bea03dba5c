"""MPICH's reduce_scatter and reduce_scatter_block algorithms."""

from simcore.algorithms.call import Call, choose, unless_empty
from simcore.algorithms.patterns.primitives import mpich_sendrecv
from simcore.algorithms.patterns.reduce_scatters import EQUAL_BLOCKS, doubling, halving, mirrored_halving, pairwise
from simcore.algorithms.registry import POWER_OF_TWO, algorithm, variant
from simcore.schedule import Comm

BOTH = "reduce_scatter", "reduce_scatter_block"
LONG_BYTES = 524288  # from maint/tuning/coll/mpir/generic.json of MPICH 4.0.2


@algorithm(BOTH, "mpich.default")
def default(comm: Comm, call: Call) -> None:
    """MPICH's own choice, by total size."""
    choose(comm, call, "mpich.recursive_halving" if call.blocks(comm).total < LONG_BYTES else "mpich.pairwise")


variant(BOTH, "mpich.recursive_halving", unless_empty(halving), sendrecv=mpich_sendrecv)
variant(BOTH, "mpich.pairwise", unless_empty(pairwise), sendrecv=mpich_sendrecv)
variant(BOTH, "mpich.recursive_doubling", unless_empty(doubling), sendrecv=mpich_sendrecv)


@algorithm("reduce_scatter", "mpich.noncommutative", POWER_OF_TWO, EQUAL_BLOCKS)
@algorithm("reduce_scatter_block", "mpich.noncommutative", POWER_OF_TWO)
def noncommutative(comm: Comm, call: Call) -> None:
    """Recursive halving from the nearest peer outwards."""
    if call.count or call.collective == "reduce_scatter":
        mirrored_halving(comm, call, mpich_sendrecv)
