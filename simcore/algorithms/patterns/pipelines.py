"""Segments that flow down a tree from its root, or are reduced on their way up."""

import numpy as np

from simcore.algorithms.patterns.blocks import Segments, cut
from simcore.algorithms.patterns.primitives import Sendrecv, hand_over, one_buffer, two_buffers
from simcore.algorithms.patterns.trees import Tree, interleaved_binary
from simcore.schedule import Comm


def relay(comm: Comm, tree: Tree, segments: Segments) -> None:
    """A rank posts its next receive, then sends a segment to all its children at once and waits for those sends."""
    ahead = int(segments.count > 1)
    for i in comm.loop(segments.count + ahead):
        posts, forwards = (i < segments.count, i > 0) if ahead else (True, True)
        comm.wait(comm.irecv(tree.parent, where=posts), lag=ahead)
        comm.wait([comm.isend(child, segments[i - ahead], where=forwards) for child in tree.children])


def stream(
    comm: Comm, tree: Tree, segments: Segments, *, posted: int, blocking: bool = False, reduce: bool = False
) -> None:
    """A rank posts its first `posted` receives at once, and forwards each segment as it arrives.

    Sends that are not `blocking` are only waited for at the end. With `reduce`, a rank first adds its own segment.
    """
    late = posted < segments.count
    for _ in comm.loop(min(posted, segments.count)):
        receives = comm.irecv(tree.parent)
    for i in comm.loop(segments.count):
        comm.wait(receives, where=late or reduce or tree.degree > 0)
        if late:
            comm.recv(tree.parent, where=i >= posted)
        if reduce:
            comm.reduce(segments[i], where=tree.parent >= 0)
        sends = []
        for child in tree.children:
            sends.append(comm.isend(child, segments[i], persistent=blocking))
            if blocking:
                comm.wait(sends[-1])
    comm.wait(receives, sends)


def pass_down(comm: Comm, tree: Tree, nbytes: int) -> None:
    """A rank receives the whole buffer, then serves its children one by one."""
    comm.recv(tree.parent)
    for child in tree.children:
        comm.send(child, nbytes)


def split_relay(comm: Comm, halves: tuple[int, int], each: int, sendrecv: Sendrecv) -> None:
    """Each half flows down one side of a binary tree, in blocking sends of `each` bytes; then neighbours swap."""
    rank, tree = comm.rank, interleaved_binary(comm.size)
    odd = rank % 2 == 1
    first, second = (cut(half, each) for half in halves)
    for i in comm.loop(first.count + 1):
        received = comm.irecv(tree.parent, where=i < np.where(odd, first.count, second.count))
        comm.wait(received, where=tree.degree == 0)
        comm.wait(received, lag=1)
        for child in tree.children:
            left = child % 2 == 1
            due = (i > 0) & (i <= np.where(left, first.count, second.count))
            comm.send(child, np.where(left, first[i - 1], second[i - 1]), where=due)
    peer = np.where(odd, rank + 1, rank - 1)
    sendrecv(comm, peer, np.where(odd, *halves), peer)
    if comm.size % 2 == 0:
        hand_over(comm, 0, comm.size - 1, halves[1])


def reduce_up(comm: Comm, tree: Tree, segments: Segments, *, requests: int = 0) -> None:
    """A rank takes its children in turn, posting the next receive before it reduces the last.

    With more segments than `requests` (unless 0), leaves keep that many synchronous sends under way.
    """
    degree, windowed = tree.degree, 0 < requests < segments.count
    inner = degree > 0
    # A rank sums into one buffer and receives into others. Those of a true pipeline are too small to count.
    if segments.count == 1:
        two_buffers(comm, segments.each, where=inner)
    else:
        one_buffer(comm, segments.count * segments.each, where=inner & (tree.parent >= 0))
    # Iteration i receives segment i and passes segment i - 1 up.
    for i in comm.loop(segments.count + 1):
        posts, passes = i < segments.count, i > 0
        receives = [comm.irecv(tree.children[0], where=posts)]
        comm.wait()
        # This wait is for the previous iteration's last child, whose receive is only written below.
        last_child = receives[0].block.statements[-1]
        comm.reduce(segments[i - 1], where=inner & passes)
        comm.send(tree.parent, segments[i - 1], where=(inner if windowed else True) & passes)
        if windowed:
            window = comm.isend(tree.parent, segments[i], where=~inner & posts, synchronous=True)
            comm.wait(window, lag=requests - 1)
        for turn, child in enumerate(tree.children[1:], 1):
            receives.append(comm.irecv(child, where=posts))
            comm.wait(receives[-2], where=degree > turn)
            comm.reduce(segments[i], where=(degree > turn) & posts)
        for received in receives:
            received.waits.append((last_child, 1))
    if windowed:
        comm.wait(window)
