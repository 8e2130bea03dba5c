"""MPICH's scatter and scatterv algorithms. It has one of each."""

from simcore.algorithms.call import Call, choose, unless_empty
from simcore.algorithms.patterns.binomial import binomial_levels, from_root
from simcore.algorithms.patterns.gathers import scatter_at_once
from simcore.algorithms.registry import algorithm
from simcore.schedule import Comm


@algorithm("scatter", "mpich.default")
def default(comm: Comm, call: Call) -> None:
    """MPICH's own choice: always binomial."""
    choose(comm, call, "mpich.binomial")


@algorithm("scatter", "mpich.binomial")
@unless_empty
def binomial(comm: Comm, call: Call) -> None:
    """Blocks go down a binomial tree; a parent sends to its largest subtree first."""
    tree = from_root(comm, call.root)
    if call.root:
        tree.copy(call.nbytes * tree.size, where=tree.rank == 0)
    for level in reversed(binomial_levels(tree)):
        level.down(call.nbytes)
    tree.copy(call.nbytes, where=tree.rank % 2 == 0)


@algorithm("scatterv", "mpich.default")
def scatterv_default(comm: Comm, call: Call) -> None:
    """MPICH's own choice: always linear."""
    choose(comm, call, "mpich.linear")


@algorithm("scatterv", "mpich.linear")
def linear(comm: Comm, call: Call) -> None:
    """The root posts all its sends at once; empty blocks are not sent."""
    scatter_at_once(comm, call.blocks(comm), call.root, skip_empty=True)
