"""Open MPI's bcast algorithms, and its choice among them."""

from simcore.algorithms.call import ANY, Call, choose, decide, fall_back, unless_empty
from simcore.algorithms.patterns import trees
from simcore.algorithms.patterns.binomial import from_root
from simcore.algorithms.patterns.blocks import rounded_up
from simcore.algorithms.patterns.pipelines import relay, split_relay
from simcore.algorithms.patterns.rooted import scatter_then_double, scatter_then_ring, send_to_all
from simcore.algorithms.patterns.segments import nearest_elements
from simcore.algorithms.patterns.sendrecv import openmpi_sendrecv
from simcore.algorithms.registry import algorithm
from simcore.schedule import Comm

MAX_CHAINS = 32

DECISION: dict[float, dict[float, str]] = {
    4: {
        32: "pipeline",
        256: "binary_tree",
        512: "pipeline",
        1024: "knomial",
        2**15: "basic_linear",
        2**17: "binary_tree",
        2**18: "chain",
        2**19: "basic_linear",
        2**20: "binomial",
        ANY: "binary_tree",
    },
    8: {64: "binary_tree", 128: "binomial", 2048: "binary_tree", 8192: "binomial", 2**20: "basic_linear", ANY: "chain"},
    16: {
        8: "knomial",
        64: "binary_tree",
        4096: "knomial",
        2**14: "binary_tree",
        2**15: "binomial",
        ANY: "basic_linear",
    },
    32: {4096: "knomial", 2**20: "binomial", ANY: "scatter_allgather"},
    64: {2048: "binomial", ANY: "knomial"},
    128: {ANY: "knomial"},
    256: {2: "binomial", 2**14: "binary_tree", 2**15: "basic_linear", 2**16: "binary_tree", ANY: "knomial"},
    1024: {2**14: "knomial", 2**15: "split_binary_tree", ANY: "knomial"},
    2048: {2**19: "knomial", ANY: "scatter_allgather"},
    4096: {2**18: "knomial", ANY: "scatter_allgather"},
    ANY: {8192: "knomial", 2**14: "binary_tree", 2**18: "knomial", ANY: "scatter_allgather"},
}


@algorithm("bcast", "openmpi.default")
def default(comm: Comm, call: Call) -> None:
    """Open MPI's own choice, by rank count and size."""
    name = decide(DECISION, comm.size, call.nbytes)
    choose(comm, call, f"openmpi.{name}", **({"fanout": 0} if name == "chain" else {}))


@algorithm("bcast", "openmpi.basic_linear")
@unless_empty
def basic_linear(comm: Comm, call: Call) -> None:
    """The root sends to all other ranks at once."""
    send_to_all(comm, call.nbytes, call.root)


@algorithm("bcast", "openmpi.chain")
def chain(comm: Comm, call: Call, *, segment: int = 0, fanout: int = 4) -> None:
    """Several chains that hang from the root; `fanout` 0 is the pipeline."""
    if fanout:
        _relay(comm, call, trees.chains(comm.size, min(fanout, MAX_CHAINS)), segment)
    else:
        fall_back(comm, call, "openmpi.pipeline", segment=segment)


@algorithm("bcast", "openmpi.pipeline")
def pipeline(comm: Comm, call: Call, *, segment: int = 0) -> None:
    """One chain through all ranks."""
    _relay(comm, call, trees.chains(comm.size), segment)


@algorithm("bcast", "openmpi.split_binary_tree")
@unless_empty
def split_binary_tree(comm: Comm, call: Call, *, segment: int = 0) -> None:
    """Half the buffer down each side of a binary tree, then a swap; one chain if a half is under a segment."""
    element = call.element_bytes
    smaller, segment = call.count // 2 * element, segment and max(segment, element)
    if smaller < max(segment, 1):
        fall_back(comm, call, "openmpi.chain", segment=segment, fanout=1)
        return
    halves = call.nbytes - smaller, smaller
    split_relay(from_root(comm, call.root), halves, segment - segment % element, openmpi_sendrecv)


@algorithm("bcast", "openmpi.binary_tree")
def binary_tree(comm: Comm, call: Call, *, segment: int = 0) -> None:
    """Binary tree, to both children at once."""
    _relay(comm, call, trees.interleaved_binary(comm.size), segment)


@algorithm("bcast", "openmpi.binomial")
def binomial(comm: Comm, call: Call, *, segment: int = 0) -> None:
    """Binomial tree, to all children at once."""
    _relay(comm, call, trees.doubling_binomial(comm.size), segment)


@algorithm("bcast", "openmpi.knomial")
def knomial(comm: Comm, call: Call, *, segment: int = 0, radix: int = 4) -> None:
    """K-nomial tree, to all children at once."""
    _relay(comm, call, trees.knomial(comm.size, radix), segment)


@algorithm("bcast", "openmpi.scatter_allgather")
def scatter_allgather(comm: Comm, call: Call) -> None:
    """Binomial scatter, then allgather by recursive doubling; linear with fewer elements than ranks."""
    if call.count < comm.size:
        fall_back(comm, call, "openmpi.basic_linear")
    else:
        scatter_then_double(comm, rounded_up(call.count, comm.size, call.element_bytes), call.root, openmpi_sendrecv)


@algorithm("bcast", "openmpi.scatter_allgather_ring")
def scatter_allgather_ring(comm: Comm, call: Call) -> None:
    """Binomial scatter, then ring allgather; linear with fewer elements than ranks."""
    if call.count < comm.size:
        fall_back(comm, call, "openmpi.basic_linear")
    else:
        scatter_then_ring(comm, rounded_up(call.count, comm.size, call.element_bytes), call.root, openmpi_sendrecv)


def _relay(comm: Comm, call: Call, tree: trees.Tree, segment: int) -> None:
    if call.count:
        relay(from_root(comm, call.root), tree, nearest_elements(call.nbytes, call.element_bytes, segment))
