"""The communicator that algorithms are written against: MPI's calls, made for all ranks at once."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from simcore.arrays import Ints
from simcore.schedule.form import Block, Group, Kind, Schedule, Statement
from simcore.schedule.lazy import ITERATION, Lazy, Value
from simcore.schedule.unrolling import repeat_from

Request = Statement
NOBODY = -1
_STRAND_TAG = -(2**31)


class Comm:
    """Records what each rank does, in program order.

    Every argument is one value for all ranks, an array with an entry per rank, or an expression of a loop's
    iteration. A call acts on the ranks for which `where` is true; a peer outside `0..size-1` is nobody.
    """

    def __init__(self, schedule: Schedule, group: Group, hosts: Ints, strand: int = 0, blocks: bool = True) -> None:
        self._schedule = schedule
        self._group = group
        self._hosts = hosts
        self._strand = strand
        self._blocks = blocks
        self.size: int = group.members.shape[1]
        self.rank: Ints = np.arange(self.size)

    @cached_property
    def node(self) -> Ints:
        """Each rank's node, numbered from 0 in order of first appearance."""
        return _by_appearance(self._hosts[self._group.members[0]])

    def isend(
        self,
        to: Value,
        nbytes: Value,
        *,
        where: Value = True,
        tag: Value = 0,
        synchronous: bool = False,
        persistent: bool = False,
        any_order: bool = False,
    ) -> Request:
        """Posts a send. A persistent one pays the overhead of a blocking send. See `wait` for `any_order`."""
        kinds = (Kind.SEND, Kind.SSEND) if persistent else (Kind.ISEND, Kind.ISSEND)
        return self._add(kinds[synchronous], nbytes, where, to, tag, any_order)

    def irecv(self, source: Value, *, where: Value = True, tag: Value = 0, any_order: bool = False) -> Request:
        """Posts a receive. Its size is that of the send that it matches."""
        return self._add(Kind.RECV, 0, where, source, tag, any_order)

    def wait(self, *requests: Request | Iterable[Request], where: Value = True, lag: int = 0) -> None:
        """Waits for requests that no earlier wait covers.

        Outside a loop this covers all iterations of a request; in iteration i of a loop, its iteration i - lag.
        If the request was posted with `any_order`, the wait for its k-th post ends when any k posts have completed.
        """
        if lag < 0:
            raise ValueError(f"lag is {lag}, but a wait cannot come before its request")
        wait = self._add(Kind.WAIT, 0, where)
        for item in requests:
            for request in [item] if isinstance(item, Statement) else item:
                if request.group is not self._group or request.strand != self._strand:
                    raise ValueError("wait for a request on the communicator that posted it")
                request.waits.append((wait, lag if self._schedule.looping else -1))

    def send(self, to: Value, nbytes: Value, *, where: Value = True, tag: Value = 0, synchronous: bool = False) -> None:
        self.wait(self.isend(to, nbytes, where=where, tag=tag, synchronous=synchronous, persistent=self._blocks))

    def recv(self, source: Value, *, where: Value = True, tag: Value = 0) -> None:
        self.wait(self.irecv(source, where=where, tag=tag))

    def sendrecv(self, to: Value, nbytes: Value, source: Value, *, where: Value = True, tag: Value = 0) -> None:
        """Posts the send, then the receive, and waits for both. With the rank itself as both peers it is a copy."""
        to_self = to == self.rank
        if isinstance(to_self, Lazy) or to_self.any():
            to_self = to_self & (source == self.rank)
            self.copy(nbytes, where=where & to_self)
            where = where & ~to_self
        self.wait(self.isend(to, nbytes, where=where, tag=tag), self.irecv(source, where=where, tag=tag))

    def signal(self, to: Value, *, tag: Value = 0) -> None:
        """Sets a flag in shared memory, which takes no time. The peer waits for it with `recv`."""
        if self.node.any():
            raise ValueError("a signal needs a communicator within one node")
        self._add(Kind.SIGNAL, 0, True, to, tag)

    def reduce(self, nbytes: Value, *, where: Value = True) -> None:
        """Combines `nbytes` of received data with the rank's own."""
        self._add(Kind.REDUCE, nbytes, where)

    def copy(self, nbytes: Value, *, where: Value = True) -> None:
        self._add(Kind.COPY, nbytes, where)

    def allocate(self, nbytes: Value, *, where: Value = True) -> None:
        """First touches `nbytes` of scratch memory, which may be new from the kernel."""
        self._add(Kind.ALLOCATE, nbytes, where)

    def compute(self, flops: Value, *, where: Value = True) -> None:
        self.wait(self._add(Kind.COMPUTE, flops, where))

    def sleep(self, seconds: Value, *, where: Value = True) -> None:
        self._add(Kind.SLEEP, seconds, where)

    def loop(self, iterations: int) -> Iterator[Any]:
        """`for i in comm.loop(n)` runs its body once, with an `i` that stands for all of 0..n-1."""
        schedule = self._schedule
        if schedule.looping:
            raise ValueError("loops do not nest: use range() for the outer one, or one loop with divmod")
        schedule.blocks.append(Block(schedule.slots, max(int(iterations), 0)))
        schedule.looping = True
        yield ITERATION
        schedule.looping = False

    def repeat(self, times: int) -> Iterator[None]:
        """`for _ in comm.repeat(n)` is a loop whose iterations are all alike. Its body may have loops of its own."""
        schedule, first = self._schedule, len(self._schedule.blocks)
        if schedule.looping:
            raise ValueError("comm.repeat() cannot be within comm.loop()")
        schedule.blocks.append(Block(schedule.slots, 1))
        yield
        if times != 1:
            repeat_from(schedule, first, max(int(times), 0))

    def without_blocking_sends(self) -> "Comm":
        """The same ranks, whose `send` pays the overhead of `isend`, as within a non-blocking collective."""
        return Comm(self._schedule, self._group, self._hosts, self._strand, blocks=False)

    def subset(self, ranks: ArrayLike) -> "Comm":
        """The communicator of the listed ranks, or of a mask. Rows of a matrix are communicators side by side."""
        listed = np.asarray(ranks)
        listed = np.flatnonzero(listed) if listed.dtype == bool else listed.astype(np.int64)
        members = self._group.members[:, listed]
        if np.bincount(members.ravel()).max(initial=0) > 1:
            raise ValueError("a subset lists a rank twice")
        group = Group(members.reshape(-1, members.shape[-1]))
        return Comm(self._schedule, group, self._hosts, self._strand, self._blocks)

    def split(self, colour: ArrayLike) -> list["Comm"]:
        """Like MPI_Comm_split; a negative colour stays out. Parts of one size and layout come as one `Comm`."""
        colour = np.asarray(colour, np.int64)
        order = np.argsort(colour, kind="stable")[np.count_nonzero(colour < 0) :]
        _, first, sizes = np.unique(colour[order], return_index=True, return_counts=True)
        parts = []
        for size in np.unique(sizes):
            rows = order[first[sizes == size, None] + np.arange(size)]
            layouts, which = np.unique(_first_alike(self.node[rows]), axis=0, return_inverse=True)
            parts += [self.subset(rows[which.ravel() == k]) for k in range(len(layouts))]
        return parts

    def fork(self) -> "Comm":
        """A second strand of every rank, which starts here and waits on its own until `join`."""
        strand = Comm(self._schedule, self._group, self._hosts, self._schedule.strands, self._blocks)
        self._schedule.strands += 1
        self._signal(strand)
        return strand

    def join(self, strand: "Comm") -> None:
        strand._signal(self)

    def _signal(self, other: "Comm") -> None:
        tag = _STRAND_TAG - len(self._schedule.amounts)
        self._add(Kind.SIGNAL, 0, True, self.rank, tag)
        other.recv(self.rank, tag=tag)

    def _add(
        self, kind: Kind, amount: Value, where: Value, peer: Value = 0, tag: Value = 0, any_order: bool = False
    ) -> Statement:
        for value in (amount, where, peer, tag):
            if isinstance(value, Lazy):
                if not self._schedule.looping:
                    raise ValueError("a loop's iteration is used after its loop")
            elif isinstance(value, list) or getattr(value, "shape", ()) not in ((), (self.size,)):
                raise ValueError(f"expected a number or an array of shape ({self.size},), not {value!r}")
        if isinstance(peer, float) or (isinstance(peer, np.ndarray) and peer.dtype.kind == "f"):
            raise ValueError("a peer must be a whole number: divide with //")
        return self._schedule.add(Statement(kind, self._group, self._strand, where, peer, tag, any_order), amount)


def world(hosts: Ints) -> tuple[Comm, Schedule]:
    """The communicator of all ranks, and the schedule that its calls fill."""
    schedule = Schedule(len(hosts))
    return Comm(schedule, Group(np.arange(len(hosts))[None]), hosts), schedule


def _by_appearance(values: Ints) -> Ints:
    _, first, which = np.unique(values, return_index=True, return_inverse=True)
    return first.argsort().argsort()[which]


def _first_alike(rows: Ints) -> Ints:
    """For each entry, the first column of its row with the same value."""
    keys = rows + np.arange(len(rows))[:, None] * (rows.max() + 1)
    _, first, which = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    columns: Ints = first % rows.shape[1]
    return columns[which].reshape(rows.shape)
