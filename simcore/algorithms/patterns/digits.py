"""Recursive exchange of any radix: in each round, the ranks that differ in one digit talk to each other."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from simcore.arrays import Ints
from simcore.schedule import NOBODY, Comm, Request, Value


def digit_places(size: int, radix: int) -> list[int]:
    """1, radix, radix^2, ...: the digits of the largest power of `radix` that `size` holds."""
    return [radix**digit for digit in range(size.bit_length()) if radix ** (digit + 1) <= size]


def digit_peers(core: Comm, place: int, radix: int) -> Iterator[Value]:
    """A loop over the ranks that differ from each rank in the digit at `place` only, in ascending order."""
    if radix == 2:
        yield core.rank ^ place
        return
    digit = core.rank // place % radix
    for i in core.loop(radix - 1):
        yield core.rank + (i + (i >= digit) - digit) * place


def receive_round(core: Comm, place: int, radix: int) -> list[Request]:
    return [core.irecv(peer) for peer in digit_peers(core, place, radix)]


def send_round(core: Comm, place: int, radix: int, nbytes: Value) -> list[Request]:
    return [core.isend(peer, nbytes) for peer in digit_peers(core, place, radix)]


def posted_in_pairs(core: Comm, places: list[int], radix: int) -> Iterator[list[tuple[int, list[Request]]]]:
    """Posts the receives of two rounds at a time, and yields those rounds' places with their receives."""
    for first in range(0, len(places), 2):
        yield [(place, receive_round(core, place, radix)) for place in places[first : first + 2]]


def gather_by_digits(core: Comm, places: list[int], radix: int, nbytes: Callable[[int], Value]) -> None:
    """The allgather of recursive exchange. `nbytes` gives what a rank holds before each round, counted from 0."""
    for rounds in posted_in_pairs(core, places, radix):
        sends = []
        for place, receives in rounds:
            sends += send_round(core, place, radix, nbytes(places.index(place)))
            core.wait(receives)
        core.wait(sends)


class Proxies:
    """MPICH's way to a power of the radix: the first ranks form runs, and the last rank of a run acts for it."""

    def __init__(self, comm: Comm, radix: int) -> None:
        self.comm = comm
        self.radix = min(radix, comm.size)
        self.places = digit_places(comm.size, self.radix)
        index = np.arange(self.places[-1] * self.radix)
        self.ranks: Ints = np.minimum((index + 1) * self.radix - 1, index + comm.size - index.size)
        self.core = comm.subset(self.ranks) if index.size < comm.size else comm

    @cached_property
    def clients(self) -> Ints:
        """For how many others each rank acts."""
        clients = np.zeros(self.comm.size, np.int64)
        clients[self.ranks] = np.diff(self.ranks, prepend=-1) - 1
        return clients

    @cached_property
    def proxy(self) -> Ints:
        """The rank that acts for each rank, or nobody."""
        rank = self.comm.rank
        proxy = self.ranks[self.ranks.searchsorted(rank)]
        return np.where(proxy == rank, NOBODY, proxy)

    def each_client(self) -> Iterator[Value]:
        """A loop over each proxy's clients, the nearest first. It has no body if there are none."""
        if most := int(self.clients.max()):
            for i in self.comm.loop(most):
                yield np.where(i < self.clients, self.comm.rank - 1 - i, NOBODY)

    def hand_back(self, nbytes: int) -> None:
        """Each proxy sends the result to all its clients at once."""
        self.comm.recv(self.proxy)
        self.comm.wait([self.comm.isend(client, nbytes) for client in self.each_client()])
