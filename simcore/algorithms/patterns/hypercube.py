"""Exchanges along the dimensions of a hypercube: recursive doubling and halving."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from simcore.algorithms.call import Call
from simcore.algorithms.patterns.blocks import Blocks
from simcore.algorithms.patterns.primitives import Sendrecv, two_buffers
from simcore.arrays import Ints
from simcore.schedule import Comm, Value


class Halving(NamedTuple):
    """One step of a reduce-scatter: the bytes that a rank gives to its peer, and the bytes that it keeps."""

    peer: Ints
    given: Value
    kept: Value


def powers_below(limit: int) -> list[int]:
    """1, 2, 4, ... up to but not including `limit`."""
    return [1 << bit for bit in range(max(limit - 1, 0).bit_length())]


def largest_power_of_two(limit: int) -> int:
    return 1 << (limit.bit_length() - 1)


def surplus_ranks(comm: Comm, *, odd: bool = False) -> tuple[Ints, Ints]:
    """The first even (or odd) ranks, which must leave for a power of two to remain, and the ranks that remain."""
    paired = 2 * (comm.size - largest_power_of_two(comm.size))
    return comm.rank[odd:paired:2], np.concatenate([comm.rank[1 - odd : paired : 2], comm.rank[paired:]])


def surplus_pairs(comm: Comm) -> Comm | None:
    """The pairs (even rank, next rank) of which one must leave."""
    paired = 2 * (comm.size - largest_power_of_two(comm.size))
    return comm.subset(comm.rank[:paired].reshape(-1, 2)) if paired else None


def shrink(comm: Comm, nbytes: int) -> Comm:
    """Each surplus rank hands its vector to the next. Returns the power-of-two communicator of the others."""
    if not (pairs := surplus_pairs(comm)):
        return comm
    pairs.send(pairs.rank + 1, nbytes)
    pairs.recv(pairs.rank - 1)
    pairs.reduce(nbytes, where=pairs.rank == 1)
    return comm.subset(surplus_ranks(comm)[1])


@contextmanager
def power_of_two_core(comm: Comm, nbytes: int) -> Iterator[Comm]:
    """Yields a power-of-two communicator. Each surplus rank hands its vector to the next, and gets the result back."""
    yield shrink(comm, nbytes)
    if pairs := surplus_pairs(comm):
        pairs.send(pairs.rank - 1, nbytes)
        pairs.recv(pairs.rank + 1)


def allreduce_by_doubling(comm: Comm, call: Call, sendrecv: Sendrecv = Comm.sendrecv) -> Comm:
    """Recursive doubling of the whole vector. Returns the power of two of the ranks that took part in it."""
    with power_of_two_core(comm, call.nbytes) as core:
        for distance in powers_below(core.size):
            peer = core.rank ^ distance
            sendrecv(core, peer, call.nbytes, peer)
            core.reduce(call.nbytes)
    return core


def halvings(core: Comm, blocks: Blocks, *, farthest_first: bool = False) -> Iterator[Halving]:
    """The steps of recursive halving, in which the lower rank of a pair keeps the lower half."""
    first: Value = 0
    length = core.size
    for distance in sorted(powers_below(core.size), reverse=farthest_first):
        peer, length = core.rank ^ distance, length // 2
        if not blocks.uniform:
            first = first + length * (core.rank > peer)
        yield Halving(peer, blocks.span(first ^ length, length), blocks.span(first, length))


def halve(core: Comm, steps: Iterable[Halving], sendrecv: Sendrecv = Comm.sendrecv) -> None:
    for peer, given, kept in steps:
        sendrecv(core, peer, given, peer)
        core.reduce(kept)


def double(core: Comm, steps: list[Halving], sendrecv: Sendrecv = Comm.sendrecv) -> None:
    """The allgather that retraces a reduce-scatter."""
    for peer, _, kept in reversed(steps):
        sendrecv(core, peer, kept, peer)


def halve_then_double(core: Comm, blocks: Blocks, sendrecv: Sendrecv = Comm.sendrecv) -> None:
    """Rabenseifner's allreduce: reduce-scatter from the nearest peer outwards, then allgather back in."""
    steps = list(halvings(core, blocks))
    halve(core, steps, sendrecv)
    double(core, steps, sendrecv)


def scan_by_doubling(comm: Comm, call: Call, sendrecv: Sendrecv) -> None:
    """Recursive doubling."""
    # Ranks swap the totals of ever larger subcubes, and add those of lower ones to their result.
    rank, nbytes, exclusive = comm.rank, call.nbytes, call.collective == "exscan"
    two_buffers(comm, nbytes)
    comm.copy(nbytes if exclusive else 2 * nbytes)
    for distance in powers_below(comm.size):
        peer = rank ^ distance
        sendrecv(comm, peer, nbytes, peer, where=peer < comm.size)
        comm.reduce(nbytes, where=peer < comm.size)
        # An exclusive result begins as a copy of the first total from below.
        begins = exclusive & (rank & -rank == distance)
        if exclusive:
            comm.copy(nbytes, where=begins)
        comm.reduce(nbytes, where=(peer < rank) & ~begins)
