"""Ways for every rank to send something to every other rank."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from simcore.algorithms.patterns.blocks import Blocks
from simcore.algorithms.patterns.hypercube import powers_below
from simcore.algorithms.patterns.primitives import Sendrecv
from simcore.schedule import Comm, Value

Peer: TypeAlias = Callable[[Comm, Value], Value]
"""Each rank's peer in a step, from 1 to size - 1."""

Pairing: TypeAlias = tuple[Peer, Peer]
"""Whom a rank sends to, and whom it receives from."""


def ahead(comm: Comm, step: Value) -> Value:
    return (comm.rank + step) % comm.size


def behind(comm: Comm, step: Value) -> Value:
    return (comm.rank - step) % comm.size


def across(comm: Comm, step: Value) -> Value:
    return comm.rank ^ step


def ascending(comm: Comm, step: Value) -> Value:
    return step - (step <= comm.rank)


FORWARDS: Pairing = ahead, behind
BACKWARDS: Pairing = behind, ahead
XOR: Pairing = across, across
RANK_ORDER: Pairing = ascending, ascending


def xor_if_possible(comm: Comm) -> Pairing:
    return XOR if comm.size.bit_count() == 1 else FORWARDS


def between(blocks: Blocks, sender: Value, receiver: Value) -> Value:
    """The bytes that one rank has for another. With one block per rank, it has the same for all."""
    return blocks[sender, receiver] if blocks.values.ndim == 2 else blocks[sender]


def copy_own(comm: Comm, blocks: Blocks) -> None:
    """A rank's block for itself goes straight to its receive buffer."""
    comm.copy(between(blocks, comm.rank, comm.rank))


def exchange_step(comm: Comm, blocks: Blocks, pairing: Pairing, step: Value, sendrecv: Sendrecv) -> None:
    to, source = (peer(comm, step) for peer in pairing)
    sendrecv(comm, to, between(blocks, comm.rank, to), source)


def in_turn(comm: Comm, blocks: Blocks, pairing: Pairing, sendrecv: Sendrecv) -> None:
    """One send-receive after another."""
    for i in comm.loop(comm.size - 1):
        exchange_step(comm, blocks, pairing, i + 1, sendrecv)


def at_once(comm: Comm, blocks: Blocks, pairing: Pairing, *, blocking: bool = False) -> None:
    """Posts all receives, then all sends, then waits. With `blocking`, each send ends before the next begins."""
    to, source = pairing
    for i in comm.loop(comm.size - 1):
        receives = comm.irecv(source(comm, i + 1))
    for i in comm.loop(comm.size - 1):
        peer = to(comm, i + 1)
        sends = comm.isend(peer, between(blocks, comm.rank, peer), persistent=blocking)
        if blocking:
            comm.wait(sends)
    comm.wait(receives, sends)


def in_batches(comm: Comm, blocks: Blocks, batch: int, *, to_self: bool = True, empty: bool = True) -> None:
    """Posts `batch` receives and as many sends, and waits for them all before the next batch.

    The first batch begins with the rank itself. `to_self` and `empty` say whether such messages are sent.
    """
    rank, size = comm.rank, comm.size
    batch = min(batch, size)
    batches = -(-size // batch)

    def posted(step: Value, sender: Value, receiver: Value) -> Value:
        return (step < size) & (to_self or step > 0) & (empty or between(blocks, sender, receiver) > 0)

    # Loops do not nest, so the shorter of the two is unrolled.
    outer: Callable[[int], Iterable[Value]] = comm.loop if batches >= batch else range
    inner: Callable[[int], Iterable[Value]] = range if batches >= batch else comm.loop
    for number in outer(batches):
        requests = []
        for i in inner(batch):
            step = number * batch + i
            source = ahead(comm, step)
            requests.append(comm.irecv(source, where=posted(step, source, rank)))
        for i in inner(batch):
            step = number * batch + i
            to = behind(comm, step)
            requests.append(comm.isend(to, between(blocks, rank, to), where=posted(step, rank, to)))
        comm.wait(requests)


def with_digit(size: int, place: int, digit: Value = 1, radix: int = 2) -> Value:
    """How many of the numbers below `size` have `digit` in the position worth `place`."""
    cycles, rest = divmod(size, place * radix)
    return cycles * place + place * (digit < rest // place) + rest % place * (digit == rest // place)


def bruck_rounds(comm: Comm, nbytes: int) -> Iterator[tuple[Value, int, Value]]:
    """Bruck et al. (1997), as send-receives: in round k, blocks whose distance has bit k set move 2^k ranks ahead."""
    for distance in powers_below(comm.size):
        yield ahead(comm, distance), with_digit(comm.size, distance) * nbytes, behind(comm, distance)


def radix_rounds(size: int, radix: int) -> Iterator[tuple[int, int]]:
    """For each digit position of the numbers below `size`: what it is worth, and the highest digit in it."""
    place = 1
    while place < size:
        yield place, min(radix - 1, (size - 1) // place)
        place *= radix
