"""MPICH's reduce_scatter and reduce_scatter_block algorithms."""

from simcore.algorithms.call import Call, choose, unless_empty
from simcore.algorithms.patterns import reduce_scatters
from simcore.algorithms.patterns.primitives import mpich_sendrecv
from simcore.algorithms.registry import POWER_OF_TWO, algorithm
from simcore.schedule import Comm

LONG_BYTES = 524288  # from maint/tuning/coll/mpir/generic.json of MPICH 4.0.2


@algorithm("reduce_scatter", "mpich.default")
@algorithm("reduce_scatter_block", "mpich.default")
def default(comm: Comm, call: Call) -> None:
    """MPICH's own choice, by total size."""
    choose(comm, call, "mpich.recursive_halving" if call.blocks(comm).total < LONG_BYTES else "mpich.pairwise")


@algorithm("reduce_scatter", "mpich.recursive_halving")
@algorithm("reduce_scatter_block", "mpich.recursive_halving")
@unless_empty
def recursive_halving(comm: Comm, call: Call) -> None:
    """Recursive halving, from the farthest peer inwards."""
    reduce_scatters.recursive_halving(comm, call.blocks(comm), mpich_sendrecv)


@algorithm("reduce_scatter", "mpich.pairwise")
@algorithm("reduce_scatter_block", "mpich.pairwise")
@unless_empty
def pairwise(comm: Comm, call: Call) -> None:
    """Pairwise exchange of blocks."""
    reduce_scatters.pairwise(comm, call.blocks(comm), mpich_sendrecv)


@algorithm("reduce_scatter", "mpich.recursive_doubling")
@algorithm("reduce_scatter_block", "mpich.recursive_doubling")
@unless_empty
def recursive_doubling(comm: Comm, call: Call) -> None:
    """Recursive doubling of all but the blocks of a rank's own subcube."""
    reduce_scatters.recursive_doubling(comm, call.blocks(comm), mpich_sendrecv)


@algorithm("reduce_scatter", "mpich.noncommutative", POWER_OF_TWO, reduce_scatters.EQUAL_BLOCKS)
@algorithm("reduce_scatter_block", "mpich.noncommutative", POWER_OF_TWO)
def noncommutative(comm: Comm, call: Call) -> None:
    """Recursive halving from the nearest peer outwards."""
    if call.count or call.collective == "reduce_scatter":
        reduce_scatters.mirrored_halving(comm, call.blocks(comm), mpich_sendrecv)
