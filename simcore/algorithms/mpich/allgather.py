"""MPICH's allgather and allgatherv algorithms."""

import numpy as np

from simcore.algorithms.call import Call, choose, unless_empty
from simcore.algorithms.patterns import allgathers
from simcore.algorithms.patterns.alltoalls import ahead, behind, copy_own, radix_rounds
from simcore.algorithms.patterns.blocks import Blocks
from simcore.algorithms.patterns.digits import Proxies, gather_by_digits
from simcore.algorithms.patterns.primitives import mpich_sendrecv, one_buffer
from simcore.algorithms.registry import POWER_OF_TWO, algorithm, variant
from simcore.schedule import Comm, Value

BOTH = "allgather", "allgatherv"


@algorithm(BOTH, "mpich.default")
def default(comm: Comm, call: Call) -> None:
    """MPICH's built-in decision."""
    # The limits are from maint/tuning/coll/mpir/generic.json of MPICH 4.0.2.
    short, limit = ("mpich.recursive_doubling", 2**19) if POWER_OF_TWO.holds(comm, call) else ("mpich.brucks", 81920)
    choose(comm, call, short if call.blocks(comm).total < limit else "mpich.ring")


@algorithm(BOTH, "mpich.brucks")
@unless_empty
def brucks(comm: Comm, call: Call) -> None:
    """Bruck: send all that is held 1, 2, 4, ... ranks back, then rotate the buffer."""
    blocks = call.blocks(comm)
    one_buffer(comm, blocks.total)
    copy_own(comm, blocks)
    allgathers.bruck_allgather(comm, blocks, mpich_sendrecv)
    comm.copy(blocks.total)


@algorithm("allgather", "mpich.k_brucks")
@unless_empty
def k_brucks(comm: Comm, call: Call, *, radix: int = 2) -> None:
    """Bruck with `radix` - 1 messages a round (from 4.1)."""
    comm.copy(call.nbytes)
    for held, peers in radix_rounds(comm.size, radix):
        for i in comm.loop(peers):
            distance = (i + 1) * held
            nbytes = np.minimum(held, comm.size - distance) * call.nbytes
            requests = comm.irecv(ahead(comm, distance)), comm.isend(behind(comm, distance), nbytes)
        comm.wait(requests)
    comm.copy(call.nbytes * comm.size, where=comm.rank > 0)


@algorithm("allgather", "mpich.recursive_doubling", POWER_OF_TWO)
@unless_empty
def recursive_doubling(comm: Comm, call: Call) -> None:
    """Recursive doubling."""
    blocks = call.blocks(comm)
    copy_own(comm, blocks)
    allgathers.double_blocks(comm, blocks, mpich_sendrecv)


@algorithm("allgatherv", "mpich.recursive_doubling", POWER_OF_TWO)
@unless_empty
def packed_doubling(comm: Comm, call: Call) -> None:
    """Recursive doubling in a packed buffer."""
    recursive_doubling(comm, call)
    comm.copy(call.blocks(comm).total)


variant("allgather", "mpich.ring", unless_empty(allgathers.ring_allgather), sendrecv=mpich_sendrecv)


@algorithm("allgatherv", "mpich.ring")
@unless_empty
def pipelined_ring(comm: Comm, call: Call, *, segment: int = 32768) -> None:
    """Every block travels once round a ring, in pieces of `segment` bytes; 0 leaves the blocks whole."""
    blocks = call.blocks(comm)
    copy_own(comm, blocks)
    piece = max(segment // call.element_bytes, 1) * call.element_bytes
    largest = int(blocks.values.max())
    allgathers.ring_in_pieces(comm, blocks, min(piece, largest) if segment else largest, mpich_sendrecv)


@algorithm("allgather", "mpich.recexch_doubling")
@unless_empty
def recexch_doubling(comm: Comm, call: Call, *, radix: int = 2) -> None:
    """Recursive exchange among `radix` ranks a round, the nearest first (from 4.2)."""
    _recursive_exchange(comm, call.nbytes, radix, farthest_first=False)


@algorithm("allgather", "mpich.recexch_halving")
@unless_empty
def recexch_halving(comm: Comm, call: Call, *, radix: int = 2) -> None:
    """Swap blocks with the digit-reversed rank, then recursive exchange, the farthest first (from 4.2)."""
    _recursive_exchange(comm, call.nbytes, radix, farthest_first=True)


def _recursive_exchange(comm: Comm, nbytes: int, radix: int, *, farthest_first: bool) -> None:
    proxies = Proxies(comm, radix)
    core, radix, places = proxies.core, proxies.radix, proxies.places
    core.copy(nbytes)
    comm.send(proxies.proxy, nbytes)
    comm.wait([comm.irecv(client) for client in proxies.each_client()])
    blocks, held = Blocks((proxies.clients[proxies.ranks] + 1) * nbytes), core.rank
    if farthest_first:
        held = allgathers.digits_reversed(core.size, radix)
        mpich_sendrecv(core, held, blocks[core.rank], held, where=held != core.rank)

    def gathered(rounds: int) -> Value:
        return blocks.span(held - held % places[rounds], places[rounds])

    gather_by_digits(core, places[::-1] if farthest_first else places, radix, gathered)
    proxies.hand_back(nbytes * comm.size)
