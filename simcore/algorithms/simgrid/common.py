"""What SimGrid's algorithms share across collectives."""

from simcore.algorithms.call import Call
from simcore.algorithms.patterns.blocks import Segments
from simcore.algorithms.patterns.nodes import is_uniform, node_sizes
from simcore.algorithms.registry import Needs
from simcore.schedule import Comm

SEGMENT = 8192
RADIX = 4

AN_ELEMENT = Needs("at least one element", lambda comm, call: call.count > 0)


def full_segments(call: Call) -> tuple[Segments, int]:
    """The buffer's full segments, and how many elements remain."""
    each = max(SEGMENT // call.element_bytes, 1)
    return Segments(call.count // each, each * call.element_bytes), call.count % each


def run_length(comm: Comm) -> int:
    """SimGrid takes that many consecutive ranks for a node, wherever they are."""
    return int(node_sizes(comm)[0]) if is_uniform(comm) else 1


def runs_and_leaders(comm: Comm) -> tuple[Comm, Comm]:
    """What SimGrid takes for the nodes, and their first ranks."""
    runs = comm.rank.reshape(-1, run_length(comm))
    return comm.subset(runs), comm.subset(runs[:, 0])
