"""Open MPI's reduce algorithms, and its choice among them for a commutative operation."""

from simcore.algorithms.call import ANY, Call, choose, decide, fall_back, unless_empty
from simcore.algorithms.openmpi.bcast import MAX_CHAINS
from simcore.algorithms.patterns import trees
from simcore.algorithms.patterns.blocks import bisected, nearest_elements
from simcore.algorithms.patterns.hypercube import largest_power_of_two, surplus_pairs
from simcore.algorithms.patterns.pipelines import reduce_up
from simcore.algorithms.patterns.primitives import copy_to_halve, hand_over, openmpi_sendrecv
from simcore.algorithms.patterns.rooted import absorb_by_halves, halve_then_gather, reduce_from_last
from simcore.algorithms.patterns.trees import from_root
from simcore.algorithms.registry import algorithm
from simcore.schedule import Comm

LINEAR, CHAIN, PIPE, BINARY = "linear", "chain", "pipeline", "binary"
BINOMIAL, ORDERED, HALVING = "binomial", "in_order_binary", "rabenseifner"

# Ranks below, then bytes below. From coll_tuned_decision_fixed.c of Open MPI 4.1.4 and 5.0.10.
DECISION: dict[float, dict[float, str]] = {
    4: {8: HALVING, 16: BINARY, 32: PIPE, 2**18: LINEAR, 2**19: PIPE, 2**20: CHAIN, ANY: PIPE},
    8: {4096: BINARY, 2**16: CHAIN, 2**18: BINOMIAL, 2**19: LINEAR, 2**20: BINOMIAL, ANY: LINEAR},
    16: {8192: BINARY, ANY: BINOMIAL},
    32: {4096: BINARY, ANY: BINOMIAL},
    256: {ANY: BINOMIAL},
    512: {8192: BINOMIAL, 2**14: ORDERED, ANY: BINOMIAL},
    2048: {ANY: BINOMIAL},
    4096: {512: BINOMIAL, 1024: ORDERED, 8192: BINOMIAL, 2**14: ORDERED, ANY: BINOMIAL},
    ANY: {16: BINOMIAL, 32: ORDERED, 1024: BINOMIAL, 2048: ORDERED, 8192: BINOMIAL, 2**14: ORDERED, ANY: BINOMIAL},
}


@algorithm("reduce", "openmpi.default")
def default(comm: Comm, call: Call) -> None:
    """Open MPI's own choice, by rank count and size."""
    name = decide(DECISION, comm.size, call.nbytes)
    choose(comm, call, f"openmpi.{name}", **({"fanout": 0} if name == CHAIN else {}))


@algorithm("reduce", "openmpi.linear")
@unless_empty
def linear(comm: Comm, call: Call) -> None:
    """The root receives from one rank after another."""
    reduce_from_last(comm, call)
    if call.in_place:
        comm.copy(call.nbytes, where=comm.rank == call.root)


@algorithm("reduce", "openmpi.chain")
def chain(comm: Comm, call: Call, *, segment: int = 0, fanout: int = 4, requests: int = 0) -> None:
    """Several chains that end at the root; `fanout` 0 is the pipeline."""
    if fanout:
        _reduce(from_root(comm, call.root), call, trees.chains(comm.size, min(fanout, MAX_CHAINS)), segment, requests)
    else:
        fall_back(comm, call, "openmpi.pipeline", segment=segment, requests=requests)


@algorithm("reduce", "openmpi.pipeline")
def pipeline(comm: Comm, call: Call, *, segment: int = 0, requests: int = 0) -> None:
    """One chain through all ranks."""
    _reduce(from_root(comm, call.root), call, trees.chains(comm.size), segment, requests)


@algorithm("reduce", "openmpi.binary")
def binary(comm: Comm, call: Call, *, segment: int = 0, requests: int = 0) -> None:
    """Binary tree."""
    _reduce(from_root(comm, call.root), call, trees.interleaved_binary(comm.size), segment, requests)


@algorithm("reduce", "openmpi.binomial")
def binomial(comm: Comm, call: Call, *, segment: int = 0, requests: int = 0) -> None:
    """Binomial tree, from two children at a time."""
    _reduce(from_root(comm, call.root), call, trees.knomial(comm.size, 2, nearest_first=True), segment, requests)


@algorithm("reduce", "openmpi.in_order_binary")
@unless_empty
def in_order_binary(comm: Comm, call: Call, *, segment: int = 0, requests: int = 0) -> None:
    """Binary tree in rank order to the last rank, then on to the root."""
    if call.in_place and call.root < comm.size - 1:
        comm.copy(call.nbytes, where=comm.rank == call.root)
    _reduce(comm, call, trees.in_order_binary(comm.size), segment, requests)
    hand_over(comm, comm.size - 1, call.root, call.nbytes)


@algorithm("reduce", "openmpi.rabenseifner")
def rabenseifner(comm: Comm, call: Call) -> None:
    """Reduce-scatter by recursive halving, then binomial gather; linear with too few elements to halve."""
    core = largest_power_of_two(comm.size)
    if call.count < core:
        fall_back(comm, call, "openmpi.linear")
        return
    copy_to_halve(comm, call.nbytes, where=comm.rank != call.root if call.in_place else True)
    if pairs := surplus_pairs(comm):
        absorb_by_halves(pairs, bisected(call.count, 2, call.element_bytes), openmpi_sendrecv)
    halve_then_gather(comm, bisected(call.count, core, call.element_bytes), call.root, openmpi_sendrecv)


def _reduce(comm: Comm, call: Call, tree: trees.Tree, segment: int, requests: int) -> None:
    if call.count:
        reduce_up(comm, tree, nearest_elements(call.nbytes, call.element_bytes, segment), requests=requests)
