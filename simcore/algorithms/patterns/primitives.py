"""The libraries' smallest building blocks: single messages, send-receives and scratch buffers.

The send-receives differ in what they post first. `Comm.sendrecv` is SimGrid's.
"""

from typing import Protocol

from simcore.schedule import Comm, Value


class Sendrecv(Protocol):
    def __call__(self, comm: Comm, to: Value, nbytes: Value, source: Value, /, *, where: Value = True) -> None: ...


# glibc keeps one freed buffer of under 32 MiB for the next call. It unmaps a larger one, and trims the heap once twice
# the largest buffer is free, so that a pair goes back too, but for a pad of 128 KiB. Pages that come back from the
# kernel must be faulted in and pinned again, at the price `page_fault_per_byte`.
ALWAYS_MAPPED, HEAP_PAD = 32 << 20, 128 << 10


def openmpi_sendrecv(comm: Comm, to: Value, nbytes: Value, source: Value, *, where: Value = True) -> None:
    """Posts the receive, makes a blocking send, then waits for the receive."""
    received = comm.irecv(source, where=where)
    comm.send(to, nbytes, where=where)
    comm.wait(received)


def mpich_sendrecv(comm: Comm, to: Value, nbytes: Value, source: Value, *, where: Value = True) -> None:
    """Posts the receive, then the send, and waits for both."""
    comm.wait(comm.irecv(source, where=where), comm.isend(to, nbytes, where=where))


def hand_over(comm: Comm, source: int, to: int, nbytes: int) -> None:
    """One message between two ranks, unless they are the same."""
    if source != to:
        pair = comm.subset([source, to])
        pair.send(pair.rank + 1, nbytes)
        pair.recv(pair.rank - 1)


def one_buffer(comm: Comm, nbytes: Value, *, used: Value | None = None, where: Value = True) -> None:
    comm.allocate((nbytes if used is None else used) * (nbytes >= ALWAYS_MAPPED), where=where)


def two_buffers(comm: Comm, nbytes: int, *, second_used: int | None = None, where: Value = True) -> None:
    for used in (nbytes, nbytes if second_used is None else second_used):
        comm.allocate(used * (nbytes > HEAP_PAD), where=where)


def copy_to_halve(comm: Comm, nbytes: int, *, where: Value = True) -> None:
    """Recursive halving sums in a copy of the vector, and receives into half of a second buffer."""
    two_buffers(comm, nbytes, second_used=nbytes // 2)
    comm.copy(nbytes, where=where)
