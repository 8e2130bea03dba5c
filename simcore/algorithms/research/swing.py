"""Swing, and the Bine trees that share its pairing: partners alternate sides at distances 1, 1, 3, 5, 11, ...

The hops of a Bine tree are about a third shorter than a binomial tree's.

De Sensi, Bonato, Saam and Hoefler, "Swing: Short-cutting Rings for Higher Bandwidth Allreduce", NSDI 2024.
De Sensi and others, "Bine Trees: Enhancing Collective Operations by Optimizing Communication Locality", SC 2025.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np

from simcore.algorithms.call import Call, unless_empty
from simcore.algorithms.patterns.blocks import Blocks, balanced
from simcore.algorithms.patterns.digits import digit_places
from simcore.algorithms.patterns.hypercube import Halving, double, halve, largest_power_of_two, power_of_two_core
from simcore.algorithms.patterns.pipelines import pass_down
from simcore.algorithms.patterns.primitives import mpich_sendrecv
from simcore.algorithms.patterns.trees import Tree, from_root
from simcore.algorithms.registry import POWER_OF_TWO, algorithm
from simcore.arrays import Ints
from simcore.schedule import NOBODY, Comm, Lookup, Value


def swing_steps(size: int) -> range:
    return range((size - 1).bit_length())


def swing_peer(rank: Value, step: Value, size: Value) -> Value:
    """On a ring of an even size, even ranks go 1 - 2 + 4 - ... places ahead, and odd ranks as far back."""
    reach = (1 - (-2) ** (step + 1)) // 3
    return (rank + reach * (1 - 2 * (rank & 1))) % size


def swing_halvings(size: int, count: int, larger: int, element_bytes: int) -> list[Halving]:
    """The reduce-scatter on an even ring whose blocks hold `count` elements, and the first `larger` one more.

    Unless the size is a power of two, some blocks could travel in two steps. They take the later one.
    """
    rank = np.arange(size)
    # Follow block 0 backwards from its owner. Every other block's way is the same, turned or mirrored.
    passed = rank == 0
    steps = []
    for step in reversed(swing_steps(size)):
        peer = swing_peer(rank, step, size)
        senders = np.flatnonzero(passed[peer] & ~passed)
        passed[senders] = True
        given: Value = senders.size * count
        if larger:
            # An even rank r gives the blocks r + offset, an odd one the blocks r - offset.
            offsets = Blocks(np.bincount(np.where(senders & 1, senders, -senders % size), minlength=size))
            given = given + offsets.span(np.where(rank & 1, rank - larger + 1, -rank), larger)
        given = given * element_bytes
        steps.append(Halving(peer, given, given[peer] if np.ndim(given) else given))
    return steps[::-1]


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


@algorithm("bcast", "research.bine")
@unless_empty
def bine_bcast(comm: Comm, call: Call) -> None:
    """Bine tree, one child after another, the farthest first."""
    pass_down(from_root(comm, call.root), _bine_tree(comm.size), call.nbytes)


@algorithm("bcast", "research.bine_bandwidth", POWER_OF_TWO)
@unless_empty
def bine_bandwidth_bcast(comm: Comm, call: Call) -> None:
    """Scatter along a Bine tree, the nearest child first, then the allgather that retraces it."""
    ring = from_root(comm, call.root)
    steps = swing_halvings(ring.size, *divmod(call.count, ring.size), call.element_bytes)
    holders = [ring.rank == 0]
    for peer, given, _ in steps:
        ring.send(peer, given, where=holders[-1])
        ring.recv(peer, where=holders[-1][peer])
        holders.append(holders[-1] | holders[-1][peer])
    # A rank that gave blocks away in a step still has them.
    for (peer, _, kept), gave in zip(steps[::-1], holders[-2::-1], strict=True):
        mpich_sendrecv(ring, np.where(gave[peer], NOBODY, peer), kept, np.where(gave, NOBODY, peer))


def _bine_tree(size: int) -> Tree:
    """In each step, every rank that has the data serves its partner, unless that has it too.

    Partners need an even ring. Of an odd one, a power of two of the ranks serve the others in a last step.
    """
    ring = largest_power_of_two(size) if size % 2 else size
    parent, served = np.full(size, NOBODY), np.full(size, size)
    holders = np.array([0])
    served[0] = 0
    for turn, step in enumerate(reversed(swing_steps(ring))):
        peer = swing_peer(holders, step, ring)
        new = served[peer] == size
        parent[peer[new]], served[peer[new]] = holders[new], turn
        holders = np.concatenate([holders, peer[new]])
    parent[ring:] = np.arange(size - ring)
    return Tree(parent, served)
