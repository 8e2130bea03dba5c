"""Open MPI's reduce algorithms, and its choice among them for a commutative operation."""

from simcore.algorithms.call import ANY, Call, choose, decide, fall_back, unless_empty
from simcore.algorithms.openmpi.bcast import MAX_CHAINS
from simcore.algorithms.patterns import trees
from simcore.algorithms.patterns.binomial import from_root
from simcore.algorithms.patterns.blocks import bisected
from simcore.algorithms.patterns.hypercube import largest_power_of_two
from simcore.algorithms.patterns.pipelines import hand_over, reduce_up
from simcore.algorithms.patterns.rooted import absorb_by_halves, halve_then_gather, reduce_from_last, surplus_odd_ranks
from simcore.algorithms.patterns.scratch import two_buffers
from simcore.algorithms.patterns.segments import nearest_elements
from simcore.algorithms.patterns.sendrecv import openmpi_sendrecv
from simcore.algorithms.registry import algorithm
from simcore.schedule import Comm

DECISION: dict[float, dict[float, str]] = {
    4: {
        8: "rabenseifner",
        16: "binary",
        32: "pipeline",
        2**18: "linear",
        2**19: "pipeline",
        2**20: "chain",
        ANY: "pipeline",
    },
    8: {4096: "binary", 2**16: "chain", 2**18: "binomial", 2**19: "linear", 2**20: "binomial", ANY: "linear"},
    16: {8192: "binary", ANY: "binomial"},
    32: {4096: "binary", ANY: "binomial"},
    256: {ANY: "binomial"},
    512: {8192: "binomial", 2**14: "in_order_binary", ANY: "binomial"},
    2048: {ANY: "binomial"},
    4096: {512: "binomial", 1024: "in_order_binary", 8192: "binomial", 2**14: "in_order_binary", ANY: "binomial"},
    ANY: {
        16: "binomial",
        32: "in_order_binary",
        1024: "binomial",
        2048: "in_order_binary",
        8192: "binomial",
        2**14: "in_order_binary",
        ANY: "binomial",
    },
}


@algorithm("reduce", "openmpi.default")
def default(comm: Comm, call: Call) -> None:
    """Open MPI's own choice, by rank count and size."""
    name = decide(DECISION, comm.size, call.nbytes)
    choose(comm, call, f"openmpi.{name}", **({"fanout": 0} if name == "chain" else {}))


@algorithm("reduce", "openmpi.linear")
@unless_empty
def linear(comm: Comm, call: Call) -> None:
    """The root receives from one rank after another."""
    reduce_from_last(comm, call.nbytes, call.root)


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
    _reduce(comm, call, trees.in_order_binary(comm.size), segment, requests)
    hand_over(comm, comm.size - 1, call.root, call.nbytes)


@algorithm("reduce", "openmpi.rabenseifner")
def rabenseifner(comm: Comm, call: Call) -> None:
    """Reduce-scatter by recursive halving, then binomial gather; linear with too few elements to halve."""
    core = largest_power_of_two(comm.size)
    if call.count < core:
        fall_back(comm, call, "openmpi.linear")
        return
    two_buffers(comm, call.nbytes, second_used=call.nbytes // 2)
    comm.copy(call.nbytes)
    if pairs := surplus_odd_ranks(comm):
        absorb_by_halves(pairs, bisected(call.count, 2, call.element_bytes), openmpi_sendrecv)
    halve_then_gather(comm, bisected(call.count, core, call.element_bytes), call.root, openmpi_sendrecv)


def _reduce(comm: Comm, call: Call, tree: trees.Tree, segment: int, requests: int) -> None:
    if call.count:
        reduce_up(comm, tree, nearest_elements(call.nbytes, call.element_bytes, segment), requests=requests)
