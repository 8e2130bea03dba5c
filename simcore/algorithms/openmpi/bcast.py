"""Open MPI's bcast algorithms, and its choice among them."""

from simcore.algorithms.call import ANY, Call, choose, decide, fall_back, unless_empty
from simcore.algorithms.patterns import trees
from simcore.algorithms.patterns.blocks import nearest_elements
from simcore.algorithms.patterns.pipelines import relay, split_relay
from simcore.algorithms.patterns.primitives import openmpi_sendrecv
from simcore.algorithms.patterns.rooted import scatter_then_double, scatter_then_ring, send_to_all
from simcore.algorithms.patterns.trees import from_root
from simcore.algorithms.registry import algorithm, variant
from simcore.schedule import Comm

MAX_CHAINS = 32

LINEAR, CHAIN, PIPE, SPLIT = "basic_linear", "chain", "pipeline", "split_binary_tree"
BINARY, BINOMIAL, KNOMIAL, SCATTER = "binary_tree", "binomial", "knomial", "scatter_allgather"

# Ranks below, then bytes below. From coll_tuned_decision_fixed.c of Open MPI 4.1.4 and 5.0.10.
DECISION: dict[float, dict[float, str]] = {
    4: {
        32: PIPE,
        256: BINARY,
        512: PIPE,
        1024: KNOMIAL,
        2**15: LINEAR,
        2**17: BINARY,
        2**18: CHAIN,
        2**19: LINEAR,
        2**20: BINOMIAL,
        ANY: BINARY,
    },
    8: {64: BINARY, 128: BINOMIAL, 2048: BINARY, 8192: BINOMIAL, 2**20: LINEAR, ANY: CHAIN},
    16: {8: KNOMIAL, 64: BINARY, 4096: KNOMIAL, 2**14: BINARY, 2**15: BINOMIAL, ANY: LINEAR},
    32: {4096: KNOMIAL, 2**20: BINOMIAL, ANY: SCATTER},
    64: {2048: BINOMIAL, ANY: KNOMIAL},
    128: {ANY: KNOMIAL},
    256: {2: BINOMIAL, 2**14: BINARY, 2**15: LINEAR, 2**16: BINARY, ANY: KNOMIAL},
    1024: {2**14: KNOMIAL, 2**15: SPLIT, ANY: KNOMIAL},
    2048: {2**19: KNOMIAL, ANY: SCATTER},
    4096: {2**18: KNOMIAL, ANY: SCATTER},
    ANY: {8192: KNOMIAL, 2**14: BINARY, 2**18: KNOMIAL, ANY: SCATTER},
}


@algorithm("bcast", "openmpi.default")
def default(comm: Comm, call: Call) -> None:
    """Open MPI's own choice, by rank count and size."""
    name = decide(DECISION, comm.size, call.nbytes)
    choose(comm, call, f"openmpi.{name}", **({"fanout": 0} if name == CHAIN else {}))


variant("bcast", "openmpi.basic_linear", unless_empty(send_to_all))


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
        scatter_then_double(comm, call, openmpi_sendrecv, unit=call.element_bytes)


@algorithm("bcast", "openmpi.scatter_allgather_ring")
def scatter_allgather_ring(comm: Comm, call: Call) -> None:
    """Binomial scatter, then ring allgather; linear with fewer elements than ranks."""
    if call.count < comm.size:
        fall_back(comm, call, "openmpi.basic_linear")
    else:
        scatter_then_ring(comm, call, openmpi_sendrecv, unit=call.element_bytes)


def _relay(comm: Comm, call: Call, tree: trees.Tree, segment: int) -> None:
    if call.count:
        relay(from_root(comm, call.root), tree, nearest_elements(call.nbytes, call.element_bytes, segment))
