"""The Swing and Bine allreduces.

De Sensi and others, "Bine Trees: Enhancing Collective Operations by Optimizing Communication Locality", SC 2025.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np

from simcore.algorithms.call import Call, unless_empty
from simcore.algorithms.patterns.blocks import Blocks, balanced
from simcore.algorithms.patterns.digits import digit_places
from simcore.algorithms.patterns.hypercube import double, halve, largest_power_of_two, power_of_two_core
from simcore.algorithms.patterns.primitives import mpich_sendrecv
from simcore.algorithms.patterns.swings import swing_halvings, swing_peer, swing_steps
from simcore.algorithms.registry import POWER_OF_TWO, algorithm
from simcore.arrays import Ints
from simcore.schedule import Comm, Lookup


@algorithm("allreduce", "research.swing_latency")
@algorithm("allreduce", "research.bine_latency")
@unless_empty
def swing_latency(comm: Comm, call: Call) -> None:
    """The whole vector is swapped with partners on alternating sides, a third nearer than in recursive doubling."""
    comm.copy(call.nbytes)
    with power_of_two_core(comm, call.nbytes) as core:
        for step in swing_steps(core.size):
            peer = swing_peer(core.rank, step, core.size)
            mpich_sendrecv(core, peer, call.nbytes, peer)
            core.reduce(call.nbytes)


@algorithm("allreduce", "research.bine_bandwidth")
@unless_empty
def bine_bandwidth(comm: Comm, call: Call) -> None:
    """Reduce-scatter and allgather along Bine trees, on a power of two of the ranks."""
    comm.copy(call.nbytes)
    with power_of_two_core(comm, call.nbytes) as core:
        steps = swing_halvings(core.size, *divmod(call.count, core.size), call.element_bytes)
        halve(core, steps, mpich_sendrecv)
        double(core, steps, mpich_sendrecv)


@algorithm("allreduce", "research.swing_bandwidth")
@unless_empty
def swing_bandwidth(comm: Comm, call: Call) -> None:
    """Reduce-scatter and allgather with partners on alternating sides, at the least volume for any rank count."""
    ring = comm.subset(comm.rank[:-1]) if comm.size % 2 else comm
    steps = swing_halvings(ring.size, *divmod(call.count, comm.size), call.element_bytes)
    comm.copy(call.nbytes)
    if ring is comm:
        halve(ring, steps, mpich_sendrecv)
        double(ring, steps, mpich_sendrecv)
        return
    # An odd last rank swaps blocks with each rank directly: with half of them in the first step, and so on.
    blocks = balanced(call.count, comm.size, call.element_bytes)
    bounds = [ring.size - (ring.size >> step) for step in range(len(steps))] + [ring.size]
    shares = [comm.rank[first:end] for first, end in pairwise(bounds)]
    for step, share in zip(steps, shares, strict=True):
        with _beside_last(comm, share, blocks, reduce=True):
            halve(ring, [step], mpich_sendrecv)
    for step, share in zip(steps[::-1], shares[::-1], strict=True):
        with _beside_last(comm, share, blocks, reduce=False):
            double(ring, [step], mpich_sendrecv)


@contextmanager
def _beside_last(comm: Comm, share: Ints, blocks: Blocks, *, reduce: bool) -> Iterator[None]:
    """Meanwhile the last rank swaps a block with each rank of `share`: the receiver's if they reduce, else its own."""
    last = comm.size - 1
    star = comm.subset(np.append(share, last))
    hub, theirs = star.rank == share.size, Blocks(blocks.values[np.append(share, last)])
    requests = [
        star.irecv(share.size, where=~hub),
        star.isend(share.size, blocks[last] if reduce else theirs[star.rank], where=~hub),
    ]
    for i in star.loop(share.size):
        requests += [star.irecv(i, where=hub), star.isend(i, theirs[i] if reduce else blocks[last], where=hub)]
    yield
    star.wait(requests)
    if reduce:
        star.reduce(theirs[star.rank] * np.where(hub, share.size, 1))


@algorithm("allreduce", "research.swing_torus", POWER_OF_TWO)
@unless_empty
def swing_torus(comm: Comm, call: Call, *, radix: int = 4) -> None:
    """Bandwidth-optimal Swing through all ports of a torus at once; `radix` is its side, rounded to a power of two."""
    side = min(largest_power_of_two(radix), comm.size)
    places = [side**axis for axis in range(len(digit_places(comm.size - 1, side)) + 1)]
    parts = balanced(call.count, 2 * len(places), 1)
    comm.copy(call.nbytes)
    # Two copies start in each dimension, one the mirror image of the other, each on its own part of the vector.
    # A part that does not halve evenly is padded.
    strands = [comm.fork() for _ in range(min(len(parts), call.count))]
    for part, strand in enumerate(strands):
        first, mirrored = divmod(part, 2)
        _swing_dimensions(strand, places[first:] + places[:first], side, mirrored, call.of(parts[part]), part)
    for strand in strands:
        comm.join(strand)


def _swing_dimensions(comm: Comm, places: list[int], side: int, mirrored: int, call: Call, tag: int) -> None:
    """Swing's steps in each dimension in turn. The highest dimension may be shorter than the others."""
    lengths = {place: min(side, comm.size // place) for place in places}
    turns = [(step, place, lengths[place]) for step in swing_steps(side) for place in places]
    turns = [turn for turn in turns if turn[0] in swing_steps(turn[2])]
    columns = [Lookup(column) for column in zip(*turns, strict=True)]
    for reducing in (True, False):
        for i in comm.loop(len(turns)):
            turn = i if reducing else len(turns) - 1 - i
            step, place, length = (column[turn] for column in columns)
            at = comm.rank // place % length
            peer = comm.rank + ((swing_peer(at + mirrored, step, length) - mirrored) % length - at) * place
            nbytes = -(-call.count // (2 << turn)) * call.element_bytes
            comm.wait(comm.irecv(peer, tag=tag), comm.isend(peer, nbytes, tag=tag))
            if reducing:
                comm.reduce(nbytes)
